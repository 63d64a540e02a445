//! Makes each private array that lives in the state buffer a parameter, which is zeroed where it was declared.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstKind, Space, Values};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{ArgumentSource, ROW_ALIGNMENT};

use super::draft::name_of;
use super::{Draft, Job};
use crate::transform::rewrite;

const WORD_BYTES: u64 = 4;

pub fn move_to_state(Draft { function, inputs, .. }: &mut Draft, job: &Job<'_>) {
    let words = inputs.memory(function, "state_words", ArgumentSource::State(0), Scalar::U32);
    rewrite(function, |cursor, inst| {
        let array = *cursor.function.results(inst).first().filter(|_| cursor.function.kind(inst) == InstKind::Local)?;
        let &offset = job.task.in_state.get(&array)?;
        cursor.function.array_mut(array)?.space = Space::Parameter;
        inputs.add(cursor.function, name_of(cursor.function, array), ArgumentSource::State(offset), array);

        // The widest stores, since one thread makes them all.
        let end = offset + cursor.function.array_bytes(array);
        let bounds = [offset, end].map(|byte| cursor.number(Scalar::U64, byte.div_ceil(WORD_BYTES)));
        cursor.stride(bounds, ROW_ALIGNMENT / WORD_BYTES, |cursor, index| {
            let [alignment, zero] = [ROW_ALIGNMENT, 0].map(|number| cursor.number(Scalar::U32, number));
            cursor.effect(Op::StoreWide, &[words, index, alignment, zero, zero, zero, zero]);
        });
        Some(Values::new())
    });
}
