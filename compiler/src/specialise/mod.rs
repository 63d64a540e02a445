//! Turns a task into thread IR, for one variant on one target. Each pass is a file, and this is their order.

mod addresses;
mod arguments;
mod block;
mod collectives;
mod combine;
mod counters;
mod defer;
mod divide;
mod draft;
mod extremes;
mod gate;
mod grid;
mod halves;
mod ids;
mod narrow;
mod prefetch;
mod privatise;
mod reports;
mod resets;
mod scatter;
mod schedules;
mod state;
mod widen;

use std::sync::Arc;

use wavefit_ir::external::Externals;
use wavefit_ir::plan::{Facts, Guesses, Task, Variant};
use wavefit_ir::{Result, verify};

use crate::kernel::{Observer, TaskIr};
use crate::schedule::Schedule;
use crate::thread::Thread;
use crate::traits::Traits;
use crate::{Options, Pass};
use draft::Draft;

/// What to specialise, and for what.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub task: &'a TaskIr,
    pub planned: &'a Task,
    pub guesses: Option<Guesses>,
    pub externals: &'a Arc<Externals>,
    pub variant: Variant,
    pub traits: Traits,
    pub options: &'a Options,
}

/// A pass's name, whether it runs, and the pass.
type Row = (&'static str, bool, fn(&mut Draft, &Job<'_>));

pub fn specialise(job: &Job<'_>, symbol: String, observe: Observer<'_>) -> Result<Thread> {
    let Job { variant, traits, options, .. } = *job;
    let is_parallel = job.planned.range.is_some();
    let (is_grid, is_wide) = (is_parallel && !traits.claims_spans, variant.width > 1);
    let is_scheduled = job.task.schedule.is_some();
    let prefetches = is_grid && traits.prefetches && !is_scheduled;
    let multiplies =
        (is_grid && job.task.has_fragments()) || job.task.schedule.as_ref().is_some_and(Schedule::has_matrices);
    let joins_additions = traits.adds_vectors
        && variant.has(Facts::COARSE)
        && options.runs(Pass::Reduce)
        && job.planned.arrays.iter().any(|usage| usage.atomic);
    let passes: [Row; 27] = [
        ("state", !job.task.in_state.is_empty(), state::move_to_state),
        ("schedule", is_scheduled, schedules::apply_schedule),
        ("simplify", is_scheduled, Draft::simplify),
        ("ids", is_parallel, ids::gather_ids),
        ("divide", options.runs(Pass::Hoist), divide::divide_by_arguments),
        ("narrow", true, narrow::narrow),
        ("privatise", variant.reduces || variant.has_tables, privatise::privatise),
        ("grid", is_grid, grid::map_to_grid),
        ("simplify", is_wide, Draft::simplify),
        ("widen", is_wide, widen::widen),
        ("counters", is_wide && traits.votes && options.runs(Pass::Reduce), counters::share_counters),
        ("unroll-barriers", prefetches, prefetch::unroll_loops_with_barriers),
        ("collectives", is_grid, collectives::expand_collectives),
        ("simplify", traits.prefetches || traits.claims_spans, Draft::simplify),
        ("prefetch", prefetches, prefetch::start_loads_early),
        ("extremes", traits.swaps_for_extremes, extremes::look_before_extremes),
        ("halves", halves::has_halves(&job.task.function), halves::expand_half_atomics),
        ("reports", !job.planned.reports.is_empty(), reports::write_reports),
        ("addresses", true, addresses::flatten_arrays),
        ("narrow-arguments", true, arguments::narrow_arguments),
        // The CPU's loops over lanes must each work their own addresses out, for the vectoriser to see them.
        ("simplify", !traits.claims_spans, Draft::simplify),
        ("combine", is_wide || is_scheduled || (is_grid && job.task.has_fragments()), combine::combine_accesses),
        ("scatter", joins_additions, scatter::join_additions),
        ("resets", traits.stalls_early_stores, resets::delay_resets),
        ("defer", multiplies && !traits.loads_matrices, defer::defer_loads),
        ("gate", job.planned.is_gated, gate::add_gate),
        ("arguments", true, arguments::drop_unused),
    ];
    let mut draft = Draft::new(job, symbol);
    for (name, _, pass) in passes.into_iter().filter(|&(_, runs, _)| runs) {
        pass(&mut draft, job);
        if cfg!(debug_assertions) {
            verify::verify_thread(&draft.function)?;
        }
        observe(name, &draft.function);
    }
    Ok(arguments::lay_out(draft, job))
}
