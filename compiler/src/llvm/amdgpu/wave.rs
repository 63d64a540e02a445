//! Moves values between the lanes of a wave, by DPP and the lane permutes.
//!
//! DPP works within rows of 16 lanes. To cross rows, gfx8 and gfx9 have row broadcasts, and later chips
//! `v_permlanex16` and a lane read.

use inkwell::IntPredicate;

use wavefit_ir::op::Op;
use wavefit_ir::{Scalar, eval};

use super::{Amdgpu, SHARED_SPACE, wave_barrier};
use crate::llvm::translate::Translator;
use crate::llvm::{Emitter, Val};

/// DPP controls, as the ISA manuals number them.
const OWN_LANE: u64 = 0xe4;
const ROW_SHIFT_RIGHT: u64 = 0x110;
const BROADCAST_LANE_15: u64 = 0x142;
const BROADCAST_LANE_31: u64 = 0x143;

/// The rows that a DPP move writes.
const ALL_ROWS: u64 = 0xf;
const ODD_ROWS: u64 = 0xa;
const UPPER_ROWS: u64 = 0xc;

/// A lane outside `rows`, or one whose source does not exist, gets `fallback`.
fn dpp<'c>(emit: &Emitter<'_, 'c>, value: Val<'c>, fallback: Val<'c>, control: u64, rows: u64) -> Val<'c> {
    emit.by_words([fallback, value], |[fallback, value]| {
        // The instruction can give a zero by itself, which saves setting the register.
        let gives_zero = rows == ALL_ROWS && fallback == emit.int(32, 0);
        let fallback = if gives_zero { emit.context.i32_type().get_poison().into() } else { fallback };
        emit.intrinsic(
            "amdgcn.update.dpp",
            &[
                fallback,
                value,
                emit.int(32, control),
                emit.int(32, rows),
                emit.int(32, 0xf),
                emit.int(1, gives_zero.into()),
            ],
        )
    })
}

fn read_lane<'c>(emit: &Emitter<'_, 'c>, value: Val<'c>, lane: Val<'c>) -> Val<'c> {
    emit.by_words([value], |[word]| emit.intrinsic("amdgcn.readlane", &[word, lane]))
}

/// The word of the lane that each lane names. On RDNA it stays within 32 lanes.
pub fn permute<'c>(emit: &Emitter<'_, 'c>, word: Val<'c>, lane: Val<'c>) -> Val<'c> {
    emit.call("llvm.amdgcn.ds.bpermute", emit.int_type(32), &[emit.shl(lane, emit.int(32, 2)), word])
}

impl Amdgpu {
    pub(super) fn wave_operation<'c>(
        &self,
        to: &Translator<'_, 'c>,
        op: Op,
        ty: Scalar,
        operands: &[Val<'c>],
    ) -> Val<'c> {
        let emit = to.emit;
        match op {
            Op::WaveBallot => self.ballot(emit, operands[0]),
            Op::ActiveLanes => self.ballot(emit, emit.int(1, 1)),
            Op::Vote => self.ballot(emit, operands[1]),
            Op::FirstLane => emit.by_words([operands[1]], |[word]| emit.intrinsic("amdgcn.readfirstlane", &[word])),
            Op::LanesBelow => self.count_below(emit, operands[0]),
            Op::WaveBroadcast => read_lane(emit, operands[0], operands[1]),
            Op::WavePermute => self.shuffle(to, operands[0], operands[1], operands[2]),
            _ => {
                let combiner = op.facts().combiner.expect("all else that the passes leave is a scan");
                // Where a zero may lose its sign, the one that DPP gives by itself lets a move and its sum be one instruction.
                let is_zero = combiner == Op::Add && self.fast_math;
                let identity = to.constant(ty, if is_zero { 0 } else { eval::identity(combiner, ty).bits() });
                self.scan(emit, operands[0], identity, |a, b| to.combine(combiner, ty, a, b))
            }
        }
    }

    fn ballot<'c>(&self, emit: &Emitter<'_, 'c>, condition: Val<'c>) -> Val<'c> {
        let name = format!("llvm.amdgcn.ballot.i{}", self.wave_size);
        emit.resize(emit.call(&name, emit.int_type(self.wave_size), &[condition]), 64, false)
    }

    fn count_below<'c>(&self, emit: &Emitter<'_, 'c>, bits: Val<'c>) -> Val<'c> {
        let halves = [("lo", 0), ("hi", 32)].into_iter().take(self.wave_size as usize / 32);
        halves.fold(emit.int(32, 0), |count, (half, shift)| {
            let word = emit.resize(emit.lshr(bits, emit.int_like(bits, shift)), 32, false);
            emit.call(&format!("llvm.amdgcn.mbcnt.{half}"), emit.int_type(32), &[word, count])
        })
    }

    /// Each lane takes only from lower ones, so missing lanes at the end of a block do no harm.
    fn scan<'c>(
        &self,
        emit: &Emitter<'_, 'c>,
        value: Val<'c>,
        identity: Val<'c>,
        combine: impl Fn(Val<'c>, Val<'c>) -> Val<'c>,
    ) -> Val<'c> {
        let add = |sum: Val<'c>, source: Val<'c>, control: u64, rows: u64| {
            combine(dpp(emit, source, identity, control, rows), sum)
        };
        let sum =
            [1, 2, 4, 8].into_iter().fold(value, |sum, distance| add(sum, sum, ROW_SHIFT_RIGHT + distance, ALL_ROWS));
        if self.processor.has_dpp_broadcast() {
            let sum = add(sum, sum, BROADCAST_LANE_15, ODD_ROWS);
            return add(sum, sum, BROADCAST_LANE_31, UPPER_ROWS);
        }
        let (last_lane, off) = (emit.int(32, u64::MAX), emit.int(1, 0));
        let other_row = emit.by_words([sum], |[word]| {
            emit.intrinsic("amdgcn.permlanex16", &[word, word, last_lane, last_lane, off, off])
        });
        let sum = add(sum, other_row, OWN_LANE, ODD_ROWS);
        if self.wave_size == 64 { add(sum, read_lane(emit, sum, emit.int(32, 31)), OWN_LANE, UPPER_ROWS) } else { sum }
    }

    fn shuffle<'c>(&self, to: &Translator<'_, 'c>, value: Val<'c>, lane: Val<'c>, thread: Val<'c>) -> Val<'c> {
        let (emit, threads) = (to.emit, to.thread.block.iter().product::<u32>());
        let permute = |word| permute(emit, word, lane);
        if self.wave_size == 32 || self.processor.permutes_across_halves() {
            return emit.by_words([value], |[word]| permute(word));
        }
        if self.processor.has_permlane64() {
            let half = |lane: Val<'c>| emit.and(lane, emit.int(32, 32));
            let is_same_half = emit.icmp(IntPredicate::EQ, half(lane), half(thread));
            return emit.by_words([value], |[word]| {
                emit.select(is_same_half, permute(word), permute(emit.intrinsic("amdgcn.permlane64", &[word])))
            });
        }
        // On gfx10 only memory joins the halves of a 64-lane wave.
        let name = "wave.exchange";
        let exchange = emit.module.get_global(name).map(|known| known.as_pointer_value().into());
        let exchange = exchange.unwrap_or_else(|| emit.module_array(name, emit.int_type(32), threads, SHARED_SPACE));
        let slot = |number: Val<'c>| emit.offset(emit.int_type(32), exchange, number);
        let order = || wave_barrier(emit, "wavefront");
        emit.by_words([value], |[word]| {
            emit.store(slot(thread), word);
            order();
            let taken = emit.load(emit.int_type(32), slot(emit.or(emit.and(thread, emit.int(32, !63)), lane)));
            order();
            taken
        })
    }
}
