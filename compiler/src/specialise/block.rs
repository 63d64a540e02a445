//! Builds what the threads of a GPU's block do together, for any wave size and any block. All numbers are `u32`.

use wavefit_ir::Scalar;
use wavefit_ir::function::ValueId;
use wavefit_ir::op::{Effect, Level, Op};

use super::Job;
use crate::traits::{Scans, Traits};
use crate::transform::Cursor;

/// A thread's view of its block. Its values serve in the region where it was made.
#[derive(Clone, Copy)]
pub struct Block {
    traits: Traits,
    pub threads: u32,
    /// The thread's row-major number.
    pub number: ValueId,
    lanes: ValueId,
    pub last_lane: ValueId,
}

/// The thread's place along x, y or z.
pub fn local_id(cursor: &mut Cursor<'_>, job: &Job<'_>, axis: usize) -> ValueId {
    let [zero, number] = [0, axis as u32].map(|number| cursor.number(Scalar::U32, number));
    if job.variant.block[axis] == 1 { zero } else { cursor.op(Op::LocalId, &[number]) }
}

/// The indices for an atomic that only one lane makes, so that the code generator does not try to combine it.
pub fn alone(cursor: &mut Cursor<'_>, job: &Job<'_>, place: &mut [ValueId]) {
    if let Some(last) = place.last_mut().filter(|_| job.traits.combines_atomics) {
        *last = cursor.op(Op::PerLane, &[*last]);
    }
}

impl Block {
    pub fn new(cursor: &mut Cursor<'_>, job: &Job<'_>) -> Block {
        let mut number = local_id(cursor, job, 2);
        for axis in [1, 0] {
            let (outer, id) = (cursor.mul_exact(number, job.variant.block[axis]), local_id(cursor, job, axis));
            number = cursor.add_exact(outer, id);
        }
        let lanes = match job.traits.wave_size {
            Some(lanes) => cursor.number(Scalar::U32, lanes),
            None => cursor.op(Op::WaveSize, &[]),
        };
        let lanes = cursor.cast(lanes, Scalar::U32);
        Block { traits: job.traits, threads: job.variant.threads(), number, lanes, last_lane: cursor.sub(lanes, 1) }
    }

    /// The most waves that it can have.
    pub fn waves(&self) -> u32 {
        self.threads.div_ceil(self.traits.wave_size.unwrap_or(32))
    }

    pub fn wave(&self, cursor: &mut Cursor<'_>) -> ValueId {
        cursor.div(self.number, self.lanes)
    }

    fn lane(&self, cursor: &mut Cursor<'_>) -> ValueId {
        cursor.and(self.number, self.last_lane)
    }

    /// Whether the thread is the last of its wave.
    pub fn ends_wave(&self, cursor: &mut Cursor<'_>) -> ValueId {
        let lane = self.lane(cursor);
        let is_last_lane = cursor.eq(lane, self.last_lane);
        if self.has_whole_waves() {
            return is_last_lane;
        }
        let is_last_thread = cursor.eq(self.number, self.threads - 1);
        cursor.or(is_last_lane, is_last_thread)
    }

    /// The inclusive scan over the wave. Each lane takes only from lower ones, so the last lanes may be missing.
    pub fn scan(&self, cursor: &mut Cursor<'_>, combiner: Op, mut sum: ValueId) -> ValueId {
        if self.traits.scans == Scans::Native {
            let is_scan = |op: &&Op| {
                let facts = op.facts();
                (facts.effect, facts.combiner, facts.uniformity) == (Effect::Wave, Some(combiner), Some(Level::Lane))
            };
            return cursor.op(*Op::INTERNAL.iter().find(is_scan).expect("each combiner has a scan"), &[sum]);
        }
        let lane = self.lane(cursor);
        for step in 0..self.traits.wave_size.unwrap_or(64).min(self.threads).next_power_of_two().ilog2() {
            let distance = cursor.number(Scalar::U32, 1 << step);
            let lower = if self.traits.scans == Scans::Shifts {
                cursor.op(Op::WaveShiftUp, &[sum, distance])
            } else {
                let below = cursor.sub(lane, distance);
                self.permute(cursor, sum, below)
            };
            let (exists, combined) = (cursor.binary(Op::Ge, lane, distance), cursor.op(combiner, &[lower, sum]));
            sum = cursor.select(exists, combined, sum);
        }
        sum
    }

    /// The value of the lane that each lane names, modulo the wave's size.
    pub fn permute(&self, cursor: &mut Cursor<'_>, value: ValueId, lane: ValueId) -> ValueId {
        let lane = cursor.cast(lane, Scalar::U32);
        let lane = cursor.and(lane, self.last_lane);
        cursor.op(Op::WavePermute, &[value, lane, self.number])
    }

    /// As that, and then modulo the lanes that a short wave has.
    pub fn shuffle(&self, cursor: &mut Cursor<'_>, value: ValueId, lane: ValueId) -> ValueId {
        if self.has_whole_waves() {
            return self.permute(cursor, value, lane);
        }
        let (lane, last) = (cursor.cast(lane, Scalar::U32), self.last_present(cursor));
        let (lane, present) = (cursor.and(lane, self.last_lane), cursor.add(last, 1));
        let lane = cursor.rem(lane, present);
        cursor.op(Op::WavePermute, &[value, lane, self.number])
    }

    fn has_whole_waves(&self) -> bool {
        self.threads.is_multiple_of(self.traits.wave_size.unwrap_or(64))
    }

    /// The last lane that the thread's wave has.
    fn last_present(&self, cursor: &mut Cursor<'_>) -> ValueId {
        let mut last_thread = cursor.number(Scalar::U32, self.threads - 1);
        if !self.has_whole_waves() && self.waves() > 1 {
            let lane = self.lane(cursor);
            let first = cursor.sub(self.number, lane);
            last_thread = cursor.sub(last_thread, first);
        }
        cursor.binary(Op::Min, self.last_lane, last_thread)
    }

    pub fn reduce_wave(&self, cursor: &mut Cursor<'_>, combiner: Op, value: ValueId) -> ValueId {
        let (scanned, last) = (self.scan(cursor, combiner, value), self.last_present(cursor));
        cursor.op(Op::WaveBroadcast, &[scanned, last])
    }

    /// What each wave left in `totals` from `start` on, and the identity for those that a larger wave size leaves out.
    pub fn load_totals(&self, cursor: &mut Cursor<'_>, totals: ValueId, start: ValueId, combiner: Op) -> Vec<ValueId> {
        let total = |wave: u32| {
            let (place, first_thread) = (cursor.add_exact(start, wave), cursor.mul(self.lanes, wave));
            let (exists, total) = (cursor.lt(first_thread, self.threads), cursor.load(totals, place));
            let identity = cursor.identity(combiner, cursor.ty(total));
            cursor.select(exists, total, identity)
        };
        (0..self.waves()).map(total).collect()
    }
}
