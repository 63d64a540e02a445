//! Wave and block operations, for any wave size and any block, all from the back end's scan over a wave.
//!
//! A block combines its waves' totals through shared memory. Every thread adds them in the same order, so all get
//! the same bits. Operations use two sets of totals in turn, so one barrier is enough for each: a set is written again
//! only after the next operation's barrier, which no thread reaches while it still reads.

use inkwell::IntPredicate;
use inkwell::values::InstructionOpcode;
use wavefit_ir::function::{InstId, InstKind, ValueId};
use wavefit_ir::op::Op;
use wavefit_ir::{Constant, Scalar};

use super::Lowering;
use super::range::Position;
use crate::llvm::Val;

/// Where the waves of a block leave their totals.
#[derive(Clone, Copy)]
pub(super) struct Partials<'c> {
    /// Two sets, in shared memory.
    sets: Val<'c>,
    /// The thread's note of where the next operation's set starts.
    turn: Val<'c>,
}

/// An operation, on a value of a type.
pub(super) type Combining<'c> = (Op, Scalar, Val<'c>);

/// What a block operation combines its threads' values with.
fn combiner(kind: InstKind) -> Option<Op> {
    match kind {
        InstKind::Op(Op::BlockSum | Op::BlockScanAdd) => Some(Op::Add),
        InstKind::Op(Op::BlockMin) => Some(Op::Min),
        InstKind::Op(Op::BlockMax) => Some(Op::Max),
        _ => None,
    }
}

/// A value scanned within each wave, and for each wave the total up to its end.
#[derive(Clone)]
pub(super) struct Scan<'c> {
    of: Combining<'c>,
    scanned: Val<'c>,
    totals: Vec<Val<'c>>,
}

impl<'c> Lowering<'_, 'c> {
    pub(super) fn position(&self) -> &Position<'c> {
        self.position.as_ref().expect("the verifier keeps block operations inside a parallel loop")
    }

    /// The id along an axis that may be known only at run time. One that the block lacks gives zero.
    pub(super) fn id_along(&self, ids: &[Val<'c>], axis: ValueId) -> Val<'c> {
        let (emit, axis) = (&self.emit, self.integer(axis, 64));
        (0..).zip(ids).fold(emit.int(64, 0), |other, (number, &id)| emit.select(emit.equals(axis, number), id, other))
    }

    pub(super) fn lane(&self) -> Val<'c> {
        self.emit.and(self.position().thread.number, self.last_lane())
    }

    pub(super) fn wave(&self) -> Val<'c> {
        self.emit.udiv(self.position().thread.number, self.job.backend.lanes(&self.emit))
    }

    pub(super) fn last_lane(&self) -> Val<'c> {
        self.emit.sub(self.job.backend.lanes(&self.emit), self.emit.int(32, 1))
    }

    /// The value that changes nothing when it is combined with another.
    pub(super) fn identity(&self, op: Op, ty: Scalar) -> Val<'c> {
        let float = match op {
            Op::And => return self.constant(ty, u64::MAX),
            Op::Add | Op::Or | Op::Xor => -0.0,
            _ if ty.is_float() => f64::NAN,
            Op::Min => f64::INFINITY,
            _ => f64::NEG_INFINITY,
        };
        self.constant(ty, Constant::from(float).cast(ty).bits())
    }

    pub(super) fn wave_scan(&self, op: Op, ty: Scalar, value: Val<'c>) -> Val<'c> {
        let combine = |a, b| self.combine(op, ty, a, b);
        self.job.backend.wave_scan(&self.emit, value, self.identity(op, ty), &combine, self.position().thread)
    }

    pub(super) fn wave_reduce(&self, op: Op, ty: Scalar, value: Val<'c>) -> Val<'c> {
        let (emit, thread) = (&self.emit, self.position().thread);
        let (last_lane, last_thread) = (self.last_lane(), emit.int(32, u64::from(thread.count) - 1));
        let last = emit.select(emit.icmp(IntPredicate::ULT, last_thread, last_lane), last_thread, last_lane);
        self.job.backend.wave_broadcast(emit, self.wave_scan(op, ty, value), last, thread)
    }

    /// The most waves that the block can have.
    pub(super) fn waves(&self) -> u32 {
        self.position().thread.count.div_ceil(self.job.backend.wave_size().unwrap_or(32))
    }

    /// What each wave left in `totals`, and the identity for those that a larger wave size leaves out.
    pub(super) fn load_totals(&self, totals: Val<'c>, identity: Val<'c>) -> Vec<Val<'c>> {
        let (emit, ty) = (&self.emit, identity.get_type());
        let threads = emit.int(32, self.position().thread.count.into());
        let total = |wave: Val<'c>| {
            let total = emit.load(ty, emit.offset(ty, totals, wave));
            if self.job.backend.wave_size().is_some() {
                return total;
            }
            let exists = emit.icmp(IntPredicate::ULT, emit.mul(wave, self.job.backend.lanes(emit)), threads);
            emit.select(exists, total, identity)
        };
        (0..self.waves()).map(|wave| total(emit.int(32, wave.into()))).collect()
    }

    /// Whether the thread is the last of its wave.
    pub(super) fn ends_wave(&self) -> Val<'c> {
        let (emit, thread, lanes) = (&self.emit, self.position().thread, self.job.backend.wave_size().unwrap_or(64));
        let is_last_lane = emit.icmp(IntPredicate::EQ, self.lane(), self.last_lane());
        if thread.count.is_multiple_of(lanes) {
            is_last_lane
        } else {
            emit.or(is_last_lane, emit.equals(thread.number, u64::from(thread.count) - 1))
        }
    }

    pub(super) fn begin_block_operations(&mut self) {
        let (emit, function) = (&self.emit, self.function);
        if self.waves() > 1 && function.all_insts().any(|inst| combiner(function.kind(inst)).is_some()) {
            let space = self.job.backend.shared_space();
            let sets = emit.module_array("block.partials", emit.int_type(64), 2 * self.set_length(), space);
            let turn = emit.stack_array(emit.int_type(32), 1);
            emit.store(turn, emit.int(32, 0));
            self.partials = Some(Partials { sets, turn });
        }
    }

    /// A power of two, so that one bit tells the sets apart.
    fn set_length(&self) -> u32 {
        self.waves().next_power_of_two()
    }

    /// Gives every thread the last scanned value of each wave.
    fn wave_totals(&self, scanned: Val<'c>, identity: Val<'c>) -> Vec<Val<'c>> {
        let (emit, backend) = (&self.emit, self.job.backend);
        let Partials { sets, turn } = self.partials.expect("a task with block operations has their memory");
        let length = emit.int(32, self.set_length().into());
        // The mask changes nothing, but shows LLVM how the set is aligned.
        let start = emit.and(emit.load(emit.int_type(32), turn), length);
        emit.store(turn, emit.binary(InstructionOpcode::Xor, start, length));
        let partials = emit.offset(emit.int_type(64), sets, start);
        emit.when(self.ends_wave(), || _ = emit.store(emit.offset(scanned.get_type(), partials, self.wave()), scanned));
        backend.barrier(emit);
        self.load_totals(partials, identity)
    }

    /// Does the waves' own part of those block operations among `insts` whose values are `ready`. It needs no barrier,
    /// so several iterations' parts can overlap.
    pub(super) fn scan_early(&mut self, insts: &[InstId], ready: &[(ValueId, Val<'c>)]) {
        for &inst in insts {
            let Some(op) = combiner(self.function.kind(inst)).filter(|_| self.waves() > 1) else { continue };
            let Some(&(id, value)) = ready.iter().find(|(id, _)| *id == self.function.operands(inst)[0]) else {
                continue;
            };
            let of = (op, self.function.ty(id), value);
            if !self.early_scans.iter().any(|(known, _)| *known == of) {
                self.early_scans.push((of, self.wave_scan(op, of.1, value)));
            }
        }
    }

    /// A sum and a scan of one value share their work.
    fn scan_waves(&self, op: Op, ty: Scalar, value: Val<'c>) -> Scan<'c> {
        let known = self.scans.borrow().iter().find(|scan| scan.of == (op, ty, value)).cloned();
        known.unwrap_or_else(|| {
            let early = self.early_scans.iter().find(|(of, _)| *of == (op, ty, value));
            let scanned = early.map_or_else(|| self.wave_scan(op, ty, value), |&(_, scanned)| scanned);
            let mut totals = self.wave_totals(scanned, self.identity(op, ty));
            for wave in 1..totals.len() {
                totals[wave] = self.combine(op, ty, totals[wave - 1], totals[wave]);
            }
            let scan = Scan { of: (op, ty, value), scanned, totals };
            self.scans.borrow_mut().push(scan.clone());
            scan
        })
    }

    pub(super) fn block_reduce(&self, op: Op, ty: Scalar, value: Val<'c>) -> Val<'c> {
        if self.waves() == 1 {
            return self.wave_reduce(op, ty, value);
        }
        let totals = self.scan_waves(op, ty, value).totals;
        totals[totals.len() - 1]
    }

    pub(super) fn block_scan(&self, op: Op, ty: Scalar, value: Val<'c>) -> Val<'c> {
        if self.waves() == 1 {
            return self.wave_scan(op, ty, value);
        }
        let (emit, identity, Scan { scanned, totals, .. }) =
            (&self.emit, self.identity(op, ty), self.scan_waves(op, ty, value));
        // Chosen by the bits of the wave's number, which takes fewer conditions than a comparison for each wave.
        let (mut before, mut bit) = ([&[identity], &totals[..totals.len() - 1]].concat(), 1);
        while before.len() > 1 {
            let is_even = emit.equals(emit.and(self.wave(), emit.int(32, bit)), 0);
            let either = |pair: &[Val<'c>]| pair.get(1).map_or(pair[0], |&odd| emit.select(is_even, pair[0], odd));
            (before, bit) = (before.chunks(2).map(either).collect(), 2 * bit);
        }
        self.combine(op, ty, before[0], scanned)
    }
}
