//! The operations that the lanes of a batch do together, as loops from their operands' slots to their result's.
//!
//! A wave or a block reaches such an operation whole or not at all. What is worked out for one that did not is never
//! read, so only an atomic asks which lanes are active.

use wavefit_ir::function::{InstId, InstKind, ValueId};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::{Scalar, eval};

use super::lanes::{Batch, Counted, ROLLED};
use super::slots::Slot;
use super::spans::RangeLoop;
use crate::llvm::Val;
use crate::llvm::translate::Scope;

type IsActive<'f, 'c> = Option<&'f dyn Fn(Val<'c>) -> Val<'c>>;

impl<'c> RangeLoop<'_, '_, 'c> {
    pub(super) fn collective(
        &self,
        batch: &Batch<'c>,
        inst: InstId,
        operands: &[(ValueId, Slot<'c>)],
        result: Option<Slot<'c>>,
        is_active: IsActive<'_, 'c>,
    ) {
        // The end of a loop over the lanes is all that a barrier needs.
        let (InstKind::Op(op), Some(result)) = (self.function.kind(inst), result) else { return };
        let (emit, ty, input) = (self.emit, self.function.ty(operands[0].0), operands[0].1);
        if op == Op::AtomicAdd {
            return self.add_once(batch, inst, input, result, is_active);
        }
        let wave_size = wavefit_targets::Target::CPU.wave_size().filter(|_| op.effect() == Effect::Wave);
        let (lanes, whole) = (batch.lanes(), wave_size.unwrap_or(batch.lanes()));
        let (groups, most) =
            (Counted::open(emit, emit.int(32, lanes.div_ceil(whole).into())), emit.int(32, whole.into()));
        let lane = |member: Val<'c>| emit.mul_add_exactly(groups.counter(), most, member);
        // The last wave may be short.
        let left = || emit.sub(emit.int(32, lanes.into()), lane(emit.int(32, 0)));
        let size = if lanes.is_multiple_of(whole) { most } else { emit.intrinsic("umin", &[most, left()]) };
        let operand = |member: Val<'c>| input.load(emit, lane(member));
        let give = |value: &dyn Fn(Val<'c>) -> Val<'c>| {
            self.rolled(size, |member| result.store(emit, lane(member), value(member)))
        };
        let reduce = |op: Op, ty: Scalar, term: &dyn Fn(Val<'c>) -> Val<'c>| {
            let total = self.fold(size, &[ROLLED.into()], self.identity(op, ty), |sum, member| {
                self.accumulate(op, ty, sum, term(member))
            });
            give(&|_| total);
        };
        match op {
            Op::WaveBallot => reduce(Op::Or, Scalar::U64, &|member| {
                emit.shl(emit.encode(operand(member), 64), emit.encode(member, 64))
            }),
            Op::WaveShuffle => give(&|member| {
                let source = emit.resize(operands[1].1.load(emit, lane(member)), 32, false);
                operand(emit.urem(emit.and(source, emit.sub(most, emit.int(32, 1))), size))
            }),
            Op::BlockScanAdd => {
                self.fold(size, &[ROLLED.into()], self.identity(Op::Add, ty), |sum, member| {
                    let sum = self.combine(Op::Add, ty, sum, operand(member));
                    result.store(emit, lane(member), sum);
                    sum
                });
            }
            _ => reduce(op.facts().combiner.expect("every other collective is a reduction"), ty, &operand),
        }
        self.describe_loop(groups.close(emit), &[ROLLED.into()]);
    }

    /// The lanes' additions to one integer as one, with the old values that they would have had in their order.
    fn add_once(
        &self,
        batch: &Batch<'c>,
        inst: InstId,
        input: Slot<'c>,
        result: Slot<'c>,
        is_active: IsActive<'_, 'c>,
    ) {
        let (emit, array) = (self.emit, self.function.operands(inst)[0]);
        let (ty, lanes) = (self.function.ty(array), emit.int(32, batch.lanes().into()));
        let (zero, is_active) = (self.constant(ty, 0), |lane| is_active.map_or(emit.int(1, 1), |test| test(lane)));
        let any = self.fold_lanes(batch, emit.int(1, 0), |any, lane| {
            input.store(emit, lane, emit.select(is_active(lane), input.load(emit, lane), zero));
            emit.or(any, is_active(lane))
        });
        emit.when(any, || {
            let total = self.fold_lanes(batch, zero, |sum, lane| {
                result.store(emit, lane, sum);
                emit.add(sum, input.load(emit, lane))
            });
            let old = self.atomic(Op::AtomicAdd, ty, self.address(inst), total, Scope::Device);
            self.rolled(lanes, |lane| result.store(emit, lane, emit.add(old, result.load(emit, lane))));
        });
    }

    pub(super) fn identity(&self, combiner: Op, ty: Scalar) -> Val<'c> {
        self.constant(ty, eval::identity(combiner, ty).bits())
    }

    fn rolled(&self, count: Val<'c>, visit: impl FnOnce(Val<'c>)) {
        let counted = Counted::open(self.emit, count);
        visit(counted.counter());
        self.describe_loop(counted.close(self.emit), &[ROLLED.into()]);
    }
}
