//! Carries a task's [`Schedule`] out. The parallel loop then has one iteration for each block, whose threads find their
//! own work by their ids.
//!
//! ```text
//! parallel for i in 0..n { body }    becomes    parallel for b in 0..ceil(n / 256) { i = min(256 * b + id, n - 1); ... }
//! ```
//!
//! Threads past the range's end stay, since the others' barriers and shuffles need them. They repeat a real iteration
//! and have no effect. Indices are `i64` here, and `narrow` makes them what they can be.

mod equal_elements;
mod exchange;
mod matrices;
mod neighbours;
mod operand_tables;
mod places;
mod spread;
mod staging;
mod tile;

use wavefit_ir::function::{Function, InstId, InstKind, NO_GRID_CAP, Region, RegionId, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{self, Facts, SMALL_LENGTH, Shape};
use wavefit_ir::{Constant, Scalar};

use super::block::local_id;
use super::{Draft, Job};
use crate::analysis::Nest;
use crate::schedule::{Schedule, WHOLE_RUNS};
use crate::transform::{Cursor, rewrite};
use places::Span;

/// What a schedule's code is built from.
pub struct Site<'a> {
    job: &'a Job<'a>,
    nest: &'a Nest,
    /// The block's part of each axis.
    spans: Vec<Span>,
    /// The thread's number in its block.
    thread: ValueId,
}

impl Site<'_> {
    fn knows(&self, condition: u32) -> bool {
        self.job.variant.conditions & condition != 0
    }

    /// Whether a run of neighbours can be one access.
    fn has_wide_accesses(&self, is_aligned: bool) -> bool {
        !self.job.traits.aligns_accesses
            || (is_aligned && self.job.variant.has(Facts::ALIGNED) && self.knows(WHOLE_RUNS))
    }

    /// The most iterations that a loop can have. In a small variant, one that steps through an array would leave it.
    fn most_trips(&self, function: &Function, body: RegionId) -> u64 {
        let Region { params, insts } = &function.regions[body];
        let steps = |&inst: &InstId| {
            function.kind(inst).effect().is_some_and(Effect::has_place)
                && function.place(inst).1.iter().any(|&own| own == params[0] && function.ty(own).bits() >= 32)
        };
        if self.job.variant.has(Facts::SMALL) && insts.iter().any(steps) { SMALL_LENGTH } else { 1 << 62 }
    }

    fn lanes(&self) -> u32 {
        self.job.traits.lanes()
    }
}

pub fn apply_schedule(Draft { function, pinned_loads, .. }: &mut Draft, job: &Job<'_>) {
    let (Some(nest), Some(schedule), Some(range)) = (Nest::of(function), &job.task.schedule, &job.planned.range) else {
        return;
    };
    let bounds = nest.bounds(function);
    rewrite(function, |cursor, inst| {
        if inst != nest.parallel {
            return None;
        }
        let (mut operands, mut spans) = (Values::new(), Vec::new());
        for (axis, (&[start, end], &length)) in bounds.iter().zip(&range.tile).enumerate() {
            let extent = cursor.sub(end, start);
            // No empty range is launched.
            let extent = cursor.binary(Op::Max, extent, 1);
            let rounded_up = cursor.add(extent, length - 1);
            operands.extend([cursor.number(Scalar::I64, 0), cursor.div(rounded_up, length)]);
            let is_exact = job.variant.shapes[plan::hardware_axis(axis, bounds.len())] == Shape::Exact;
            let number = cursor.function.new_scalar(Scalar::I64);
            spans.push(Span { start, extent, number, length, may_be_cut: length > 1 && !is_exact });
        }
        operands.push(cursor.function.intern(NO_GRID_CAP));

        let mut inside = cursor.nested(&Values::from_iter(spans.iter().map(|span| span.number)));
        let thread = local_id(&mut inside, job, 0);
        let site = Site { job, nest: &nest, spans, thread: inside.cast(thread, Scalar::I64) };
        match schedule {
            Schedule::Spread(schedule) => {
                pinned_loads.extend(&schedule.work.exchanged);
                spread::spread(&mut inside, &site, schedule)
            }
            Schedule::Tile(schedule) => tile::tile(&mut inside, &site, schedule),
        }
        let body = inside.region;
        inside.push(InstKind::Continue(body), &[], &[]);
        cursor.push(InstKind::Parallel(body), &operands, &[]);
        Some(Values::new())
    });
}

/// The iterations of a `for` loop, as an `i64`. No right kernel has more than `most`.
fn trips(cursor: &mut Cursor<'_>, [start, end]: [ValueId; 2], most: u64) -> ValueId {
    let end = cursor.op(Op::Max, &[end, start]);
    let trips = cursor.sub(end, start);
    let trips = cursor.cast(trips, cursor.ty(start).unsigned());
    let trips = cursor.binary(Op::Min, trips, most.min(Constant::from_bits(cursor.ty(trips), u64::MAX).bits()));
    cursor.cast(trips, Scalar::I64)
}

/// The index of a `for` loop so many iterations after its start.
fn index_at(cursor: &mut Cursor<'_>, start: ValueId, offset: ValueId) -> ValueId {
    let wide = cursor.cast(start, Scalar::I64);
    let index = cursor.add(offset, wide);
    cursor.cast(index, cursor.ty(start))
}
