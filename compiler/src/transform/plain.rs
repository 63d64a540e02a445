//! What an atomic is where no other thread contends for its element.

use wavefit_ir::function::ValueId;
use wavefit_ir::op::Op;

use super::Cursor;

/// Does what an atomic or a store does, by plain accesses. Gives the element's old value.
pub fn access_plainly(cursor: &mut Cursor<'_>, op: Op, operands: &[ValueId]) -> ValueId {
    let (place, values) = operands.split_at(1 + cursor.function.rank(operands[0]));
    let old = cursor.op(Op::Load, place);
    let new = match (op.facts().combiner, values) {
        (Some(combiner), &[value]) => cursor.op(combiner, &[old, value]),
        (None, &[value]) => value,
        (_, &[expected, value]) => {
            let [found, expected] = [old, expected].map(|own| cursor.bits(own));
            let swaps = cursor.eq(found, expected);
            cursor.select(swaps, value, old)
        }
        _ => return old,
    };
    cursor.effect(Op::Store, &[place, &[new]].concat());
    old
}
