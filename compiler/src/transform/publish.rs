//! Adds what was combined in private to an element that others share.

use wavefit_ir::function::ValueId;
use wavefit_ir::op::{Effect, Op};

use super::Cursor;

/// The atomic of a combiner, on an array and its indices.
pub fn update(cursor: &mut Cursor<'_>, combiner: Op, place: &[ValueId], value: ValueId) {
    let is_own = |op: &&Op| op.effect() == Effect::Atomic && op.facts().combiner == Some(combiner);
    cursor.op(*Op::ALL.iter().find(is_own).expect("it is an atomic's combiner"), &[place, &[value]].concat());
}

/// Makes the update unless the value is an identity. Arithmetic need not keep the bits of one: any NaN may come of a
/// NaN, and under fast math either zero of a zero.
pub fn publish(cursor: &mut Cursor<'_>, combiner: Op, place: &[ValueId], value: ValueId, fast_math: bool) {
    let ty = cursor.ty(value);
    let has_effect = match combiner {
        Op::Min | Op::Max if ty.is_float() => cursor.eq(value, value),
        _ if ty.is_float() && fast_math => cursor.ne(value, 0),
        _ => {
            let identity = cursor.identity(combiner, ty);
            let [bits, identity] = [value, identity].map(|value| cursor.bits(value));
            cursor.ne(bits, identity)
        }
    };
    cursor.when(has_effect, |cursor| update(cursor, combiner, place, value));
}
