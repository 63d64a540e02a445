//! Looks at a float before its atomic minimum or maximum, where that is a loop of swaps. Most would change nothing.
//!
//! ```text
//! atomic_max(y[0], v)        becomes        let seen = atomic_load(y[0]); if max(seen, v) is not seen { atomic_max(y[0], v) }
//! ```

use wavefit_ir::function::{InstKind, Space, Values};
use wavefit_ir::op::Op;

use super::{Draft, Job};
use crate::transform::rewrite;

pub fn look_before_extremes(Draft { function, .. }: &mut Draft, _: &Job<'_>) {
    rewrite(function, |cursor, inst| {
        let InstKind::Op(op @ (Op::AtomicMin | Op::AtomicMax)) = cursor.function.kind(inst) else { return None };
        let operands = Values::from(cursor.function.operands(inst));
        let (&value, place) = operands.split_last()?;
        if !cursor.ty(value).is_float() || cursor.function.space(place[0]) == Some(Space::Private) {
            return None;
        }
        let seen = cursor.op(Op::AtomicLoad, place);
        let wanted = cursor.op(op.commuting()?, &[seen, value]);
        let [wanted_bits, seen_bits] = [wanted, seen].map(|float| cursor.bits(float));
        let changes = cursor.ne(wanted_bits, seen_bits);
        Some(Values::from_slice(&[cursor.choose(changes, |cursor| cursor.op(op, &operands), seen)]))
    });
}
