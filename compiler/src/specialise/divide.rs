//! Divides a 32-bit integer by an argument as a product with the reciprocal that the host passes.
//!
//! ```text
//! i / m        becomes        (i as u64 * m_multiplier) >> m_shift
//! ```
//!
//! See [`wavefit_ir::plan::reciprocal`].

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstKind, ValueId};
use wavefit_ir::op::Op;
use wavefit_ir::plan::ArgumentSource;

use super::draft::name_of;
use super::{Draft, Job};
use crate::analysis::Intervals;
use crate::transform::{Cursor, rewrite};

pub fn divide_by_arguments(Draft { function, inputs, given, .. }: &mut Draft, _: &Job<'_>) {
    let intervals = Intervals::of(function, given);
    rewrite(function, |cursor, inst| {
        let function = &*cursor.function;
        let (InstKind::Op(op @ (Op::Div | Op::Rem)), &[a, b]) = (function.kind(inst), function.operands(inst)) else {
            return None;
        };
        let (ty, result) = (function.ty(a), function.results(inst)[0]);
        let &ArgumentSource::Register(register) = inputs.sources.get(&b)? else { return None };
        if !ty.is_integer() || !(intervals.get(function, a).is_narrow() || ty == Scalar::I32) {
            return None;
        }
        let name = name_of(function, b);
        let parts =
            [("multiplier", ArgumentSource::Multiplier(register, ty)), ("shift", ArgumentSource::Shift(register, ty))];
        let [multiplier, shift] =
            parts.map(|(part, source)| inputs.scalar(cursor.function, format!("{name}_{part}"), source, Scalar::U32));
        let [is_a_negative, is_b_negative] = [a, b].map(|value| match intervals.get(cursor.function, value).0 < 0 {
            true => cursor.lt(value, 0),
            false => cursor.function.intern(false),
        });

        let dividend = cursor.cast(a, Scalar::U32);
        let magnitude = with_sign(cursor, is_a_negative, dividend);
        let [magnitude, multiplier] = [magnitude, multiplier].map(|factor| cursor.cast(factor, Scalar::U64));
        let product = cursor.mul(magnitude, multiplier);
        let quotient = cursor.op(Op::Shr, &[product, shift]);
        let (quotient, is_negative) = (cursor.cast(quotient, Scalar::U32), cursor.ne(is_a_negative, is_b_negative));
        let mut low = with_sign(cursor, is_negative, quotient);
        if op == Op::Rem {
            let divisor = cursor.cast(b, Scalar::U32);
            let whole = cursor.mul(low, divisor);
            low = cursor.sub(dividend, whole);
        }
        let interval = intervals.get(cursor.function, result);
        let low = cursor.cast(low, if interval.0 < 0 { Scalar::I32 } else { Scalar::U32 });
        // The instruction keeps its result, and later passes what was known of that.
        cursor.function.rewrite(inst, InstKind::Op(Op::Cast), &[low]);
        given.push((result, interval));
        None
    });
}

fn with_sign(cursor: &mut Cursor<'_>, is_negative: ValueId, value: ValueId) -> ValueId {
    let negated = cursor.op(Op::Neg, &[value]);
    cursor.select(is_negative, negated, value)
}
