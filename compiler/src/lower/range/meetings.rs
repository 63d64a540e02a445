//! The operations at which the lanes of a gang meet, as loops from their operands' slots to their result's.
//!
//! A wave or a block reaches such an operation whole or not at all. What is worked out for one that did not is never
//! read, so only an atomic asks which lanes are active.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, ValueId};
use wavefit_ir::op::{Effect, Op};

use super::lanes::{Counted, Gang, ROLLED};
use super::slots::Slot;
use crate::llvm::Val;
use crate::lower::{Lowering, Scope};

type IsActive<'f, 'c> = Option<&'f dyn Fn(Val<'c>) -> Val<'c>>;

impl<'c> Lowering<'_, 'c> {
    pub(super) fn meet(
        &self,
        gang: &Gang<'c>,
        inst: InstId,
        operands: &[(ValueId, Slot<'c>)],
        result: Option<Slot<'c>>,
        is_active: IsActive<'_, 'c>,
    ) {
        // The end of a loop over the lanes is all that a barrier needs.
        let (InstKind::Op(op), Some(result)) = (self.function.kind(inst), result) else { return };
        let (emit, ty, input) = (&self.emit, self.function.ty(operands[0].0), operands[0].1);
        if op == Op::AtomicAdd {
            return self.add_once(gang, inst, input, result, is_active);
        }
        let size =
            if op.effect() == Effect::Wave { self.job.backend.lanes(emit) } else { emit.int(32, gang.lanes().into()) };
        let groups = Counted::open(emit, emit.udiv(emit.int(32, gang.lanes().into()), size));
        let lane = |member: Val<'c>| emit.mul_add_exactly(groups.counter(), size, member);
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
            Op::BlockSum | Op::WaveSum => reduce(Op::Add, ty, &operand),
            Op::BlockMin | Op::WaveMin => reduce(Op::Min, ty, &operand),
            Op::BlockMax | Op::WaveMax => reduce(Op::Max, ty, &operand),
            Op::WaveAny => reduce(Op::Or, ty, &operand),
            Op::WaveAll => reduce(Op::And, ty, &operand),
            Op::WaveBallot => reduce(Op::Or, Scalar::U64, &|member| {
                emit.shl(emit.encode(operand(member), 64), emit.encode(member, 64))
            }),
            Op::WaveShuffle => give(&|member| {
                let source = emit.resize(operands[1].1.load(emit, lane(member)), 32, false);
                operand(emit.and(source, self.last_lane()))
            }),
            Op::BlockScanAdd => {
                self.fold(size, &[ROLLED.into()], self.identity(Op::Add, ty), |sum, member| {
                    let sum = self.combine(Op::Add, ty, sum, operand(member));
                    result.store(emit, lane(member), sum);
                    sum
                });
            }
            _ => unreachable!("lanes do not meet at `{}`", op.spelling()),
        }
        self.describe_loop(groups.close(emit), &[ROLLED.into()]);
    }

    /// The lanes' additions to one integer as one, with the old values that they would have had in their order.
    fn add_once(&self, gang: &Gang<'c>, inst: InstId, input: Slot<'c>, result: Slot<'c>, is_active: IsActive<'_, 'c>) {
        let (emit, (array, indices, _)) = (&self.emit, self.function.place(inst));
        let (ty, lanes) = (self.function.ty(array), emit.int(32, gang.lanes().into()));
        let (zero, is_active) = (self.constant(ty, 0), |lane| is_active.map_or(emit.int(1, 1), |test| test(lane)));
        let any = self.fold_lanes(gang, emit.int(1, 0), |any, lane| {
            input.store(emit, lane, emit.select(is_active(lane), input.load(emit, lane), zero));
            emit.or(any, is_active(lane))
        });
        emit.when(any, || {
            let total = self.fold_lanes(gang, zero, |sum, lane| {
                result.store(emit, lane, sum);
                emit.add(sum, input.load(emit, lane))
            });
            let old = self.atomic(Op::AtomicAdd, ty, self.element_address(array, indices), total, Scope::Device);
            self.rolled(lanes, |lane| result.store(emit, lane, emit.add(old, result.load(emit, lane))));
        });
    }

    fn rolled(&self, count: Val<'c>, visit: impl FnOnce(Val<'c>)) {
        let counted = Counted::open(&self.emit, count);
        visit(counted.counter());
        self.describe_loop(counted.close(&self.emit), &[ROLLED.into()]);
    }
}
