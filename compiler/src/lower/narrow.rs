//! Integer arithmetic that is cheaper than its type says: in 32 bits where the intervals allow, and division by an
//! argument as a product with the reciprocal that the host passes.

use inkwell::IntPredicate;
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, ValueId};
use wavefit_ir::op::Op;
use wavefit_ir::plan::ArgumentSource;

use super::Lowering;
use crate::llvm::Val;

impl<'c> Lowering<'_, 'c> {
    /// The 32-bit type that holds all of these 64-bit integers, if one does.
    pub(super) fn narrow_type(&self, values: impl IntoIterator<Item = ValueId>) -> Option<Scalar> {
        values.into_iter().try_fold(Scalar::U32, |narrow, value| {
            let (ty, interval) = (self.function.ty(value), self.intervals.get(value));
            (ty.is_integer() && ty.bits() == 64 && interval.is_narrow()).then_some(if interval.0 < 0 {
                Scalar::I32
            } else {
                narrow
            })
        })
    }

    /// A 64-bit integer from its low half, where it is known to fit that.
    pub(super) fn widen_as(&self, value: ValueId, low: Val<'c>) -> Val<'c> {
        self.emit.resize(low, self.function.ty(value).bits(), self.intervals.get(value).0 < 0)
    }

    /// The result of an operation, if there is a cheaper way to it.
    pub(super) fn cheaply(&self, op: Op, inst: InstId) -> Option<Val<'c>> {
        let (operands, &result) = (self.function.operands(inst), self.function.results(inst).first()?);
        let ty = self.function.ty(result);
        let halves = || operands.iter().map(|&value| self.integer(value, 32)).collect::<Vec<_>>();
        match op {
            Op::Div | Op::Rem
                if ty.is_integer()
                    && let Some(low) = self.divide_by_argument(op, operands[0], operands[1]) =>
            {
                Some(self.widen_as(result, low))
            }
            Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Rem | Op::Min | Op::Max => {
                let narrow = self.narrow_type(operands.iter().copied().chain([result]))?;
                let low = self.operation_on(op, inst, narrow, &halves())?;
                Some(self.widen_as(result, self.emit.never_wrapping(low, narrow == Scalar::U32)))
            }
            Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge => {
                self.operation_on(op, inst, self.narrow_type(operands.iter().copied())?, &halves())
            }
            Op::Cast if ty.is_float() => self.operation_on(op, inst, self.narrow_type([operands[0]])?, &halves()),
            _ => None,
        }
    }

    /// The low 32 bits of the quotient or the remainder. See [`wavefit_ir::plan::reciprocal`].
    fn divide_by_argument(&self, op: Op, a: ValueId, b: ValueId) -> Option<Val<'c>> {
        let (emit, ty, interval) = (&self.emit, self.function.ty(a), self.intervals.get(a));
        let &ArgumentSource::Register(register) = self.job.code.sources.get(&b)? else { return None };
        if !self.job.code.divisors.contains(&b) || !(interval.is_narrow() || ty == Scalar::I32) {
            return None;
        }
        let is_negative = |value: ValueId| match self.intervals.get(value).0 < 0 {
            true => emit.icmp(IntPredicate::SLT, self.value(value), self.constant(ty, 0)),
            false => emit.int(1, 0),
        };
        let with_sign =
            |negative: Val<'c>, value: Val<'c>| emit.select(negative, self.negate(Scalar::I32, value), value);
        let [multiplier, shift] = [ArgumentSource::Multiplier(register, ty), ArgumentSource::Shift(register, ty)]
            .map(|source| emit.resize(self.argument(source), 64, false));
        let dividend = self.integer(a, 32);
        let product = emit.mul(emit.resize(with_sign(is_negative(a), dividend), 64, false), multiplier);
        let quotient = with_sign(
            emit.icmp(IntPredicate::NE, is_negative(a), is_negative(b)),
            emit.resize(emit.lshr(product, shift), 32, false),
        );
        Some(if op == Op::Div { quotient } else { emit.sub(dividend, emit.mul(quotient, self.integer(b, 32))) })
    }
}
