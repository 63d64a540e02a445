//! The identities of integers, `bool`s and conversions.

use wavefit_ir::function::{ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::{Constant, Scalar};

use super::Simplifier;
use crate::analysis::Interval;

impl Simplifier<'_> {
    /// The value that a pure operation gives, if there is one already. Else it may give the operation better operands.
    pub(super) fn reduce(&mut self, op: Op, operands: &mut Values, ty: Scalar) -> Option<ValueId> {
        use Op::{Add, AddExact, And, Eq, Max, Min, Mul, MulExact, Ne, Or, Xor};
        let is_exact = |value: ValueId| !self.function.ty(value).is_float();
        match (op, &operands[..]) {
            (Op::Cast, &[value]) => operands[0] = self.earliest_source(value, ty),
            // A constant goes last, which is where the rules look for it.
            (Add | AddExact | Mul | MulExact | And | Or | Xor | Min | Max | Eq | Ne, &[a, _])
                if is_exact(a) && self.function.constant(a).is_some() =>
            {
                operands.swap(0, 1)
            }
            _ => {}
        }
        if let Some(folded) = self.function.fold(op, operands, ty) {
            return Some(folded);
        }
        match (op, &operands[..]) {
            (Op::Select, &[_, a, b]) if a == b => Some(a),
            (Op::Select, &[condition, a, b]) if ty == Scalar::Bool => {
                ((self.truth(a), self.truth(b)) == (Some(true), Some(false))).then_some(condition)
            }
            (_, &[a, ..]) if self.function.ty(a).is_float() => None,
            (Op::Not | Op::Neg, &[a]) => {
                self.definitions.op(self.function, a).filter(|own| own.0 == op).map(|own| own.1[0])
            }
            (_, &[a, b]) if let Some(holds) = self.compare(op, a, b) => Some(self.function.intern(holds)),
            (And | Or | Min | Max, &[a, b]) if a == b => Some(a),
            (Op::Sub | Op::SubExact | Xor, &[a, b]) if a == b => Some(self.function.zero(ty)),
            (_, &[_, b]) => self.with_constant(op, operands, self.function.constant(b)?),
            _ => None,
        }
    }

    /// Makes one sum or difference of two with constants, so that `(i + 2) - 1` meets `i + 1`.
    pub(super) fn join_offsets(&mut self, op: Op, operands: &mut Values) -> Op {
        let offset = |op: Op, operands: &[ValueId]| {
            let constant = self.function.constant(*operands.get(1)?).filter(|own| own.ty().is_integer())?.to_i64();
            [(Op::Add, constant), (Op::Sub, constant.wrapping_neg())]
                .into_iter()
                .find(|own| own.0 == op)
                .map(|own| own.1)
        };
        let Some(outer) = offset(op, operands) else { return op };
        let inner = self.definitions.op(self.function, operands[0]);
        let Some((base, inner)) = inner.and_then(|(op, operands)| Some((*operands.first()?, offset(op, operands)?)))
        else {
            return op;
        };
        let sum = outer.wrapping_add(inner);
        (operands[0], operands[1]) =
            (base, self.function.intern(Constant::from_bits(self.function.ty(base), sum.unsigned_abs())));
        if sum < 0 { Op::Sub } else { Op::Add }
    }

    fn with_constant(&mut self, op: Op, operands: &mut Values, mut constant: Constant) -> Option<ValueId> {
        let ty = self.function.ty(operands[0]);
        if let Some((inner, &[a, b])) = self.definitions.op(self.function, operands[0])
            && inner == op
            && matches!(op, Op::Add | Op::Mul)
            && let Some(joined) = self.function.fold(op, &[b, operands[1]], ty)
        {
            (operands[0], operands[1], constant) = (a, joined, self.function.constant(joined)?);
        }
        let (bits, ones) = (constant.bits(), Constant::from_bits(ty, u64::MAX).bits());
        match op {
            Op::Add | Op::AddExact | Op::Sub | Op::SubExact | Op::Or | Op::Xor | Op::Shl | Op::Shr if bits == 0 => {
                Some(operands[0])
            }
            Op::Mul | Op::MulExact | Op::Div if bits == 1 => Some(operands[0]),
            Op::And if bits == ones => Some(operands[0]),
            Op::Mul | Op::MulExact | Op::And if bits == 0 => Some(operands[1]),
            Op::Or if bits == ones => Some(operands[1]),
            _ => None,
        }
    }

    /// What a conversion to `to` may as well start from. It passes over a conversion of integers that changes no bit
    /// that it keeps.
    pub(super) fn earliest_source(&self, mut value: ValueId, to: Scalar) -> ValueId {
        while let Some((Op::Cast, &[source])) = self.definitions.op(self.function, value) {
            let (from, through) = (self.function.ty(source), self.function.ty(value));
            let keeps_low_bits = to.is_integer() && to.bits() <= through.bits();
            if !(from.is_integer() && through.is_integer() && (keeps_low_bits || self.fits(source, through))) {
                break;
            }
            value = source;
        }
        value
    }

    pub(super) fn fits(&self, value: ValueId, ty: Scalar) -> bool {
        self.intervals.get(self.function, value).is_within(Interval::of_type(ty))
    }
}
