//! Ends a task at once if the host launched it on a wrong guess.
//!
//! ```text
//! body        becomes        if state[slot] >= first_open { return; } body
//! ```

use wavefit_ir::Scalar;
use wavefit_ir::function::InstKind;
use wavefit_ir::op::Op;
use wavefit_ir::plan::{ArgumentSource, Guesses};

use super::{Draft, Job};
use crate::transform::Cursor;

pub fn add_gate(Draft { function, inputs, aliasing, .. }: &mut Draft, job: &Job<'_>) {
    let Guesses { slot, first_open, .. } = job.guesses.expect("a plan with gated tasks has guesses");
    let wrong = inputs.memory(function, "wrong_guess", ArgumentSource::State(8 * slot as u64), Scalar::U64);
    // Only a serial task writes the slot.
    aliasing.distinct.extend(job.planned.range.as_ref().map(|_| wrong));
    let first_open = inputs.scalar(function, "first_open".into(), ArgumentSource::Register(first_open), Scalar::U64);
    Cursor::insert(function, 0, |cursor| {
        let number = cursor.load(wrong, 0);
        let is_open = cursor.binary(Op::Ge, number, first_open);
        cursor.leave_if(is_open, InstKind::Return, &[]);
    });
}
