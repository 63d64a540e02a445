//! Tells a launch what the variants of a parallel task can do: how many iterations a thread should take, and which
//! atomics a block can privatise. The launch chooses among them by its sizes and its arrays.

use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId};
use wavefit_ir::op::{Effect, Level, Op};
use wavefit_ir::plan::{ArgumentSource, Range, TABLE_ITERATIONS};

use super::TaskIr;
use crate::analysis::{Definitions, Interval, Linear, Reductions, Variance, repeats, sees_block};
use crate::traits::Traits;
use crate::{Options, Pass};

/// The operations that a widened body may have. Past that, memory is not what it waits for, and registers run short.
const MOST_OPERATIONS: u32 = 400;
/// What a division counts for. A math function counts for its square.
const LONG_OPERATION: u32 = 8;
/// The private array that each of a thread's iterations may have.
const MOST_PRIVATE_BYTES: u64 = 32;
/// The iterations of a thread whose block has a reduction to finish.
const REDUCING_WIDTH: u32 = 8;
/// Those of a thread whose wave shares an atomic among them. Atomics on one address are made one by one.
const COUNTING_WIDTH: u32 = 16;

pub fn offer_variants(task: &mut TaskIr, range: &mut Range, options: &Options, traits: Traits) {
    let function = &task.function;
    (range.claims_spans, range.width) = (traits.claims_spans, 1);
    let Some((parallel, body)) = function.parallel_loop() else { return };
    let bounds = function.parallel(parallel, body).bounds;
    if !range.axes.is_empty() {
        task.small_intervals.extend(bounds.as_flattened().iter().map(|&bound| (bound, Interval::BOUND)));
    }
    let reductions =
        if options.runs(Pass::Reduce) { Reductions::find(function, parallel, false) } else { Reductions::default() };
    range.can_reduce = reductions.all.iter().any(|reduction| reduction.indices.is_some());
    if let Some(schedule) = &task.schedule {
        let (tile, threads) = schedule.block(bounds.len());
        (range.tile, range.block) = (tile, vec![threads]);
        range.wants_alignment = traits.aligns_accesses && schedule.is_aligned();
        return;
    }
    let parameter =
        |array: ValueId| if let ArgumentSource::Address(place) = task.sources[&array] { Some(place) } else { None };
    range.tables = reductions.tables().filter_map(parameter).collect();
    if traits.claims_spans {
        return;
    }

    let has_loop = function.walk(&[parallel]).any(|inst| is_long_loop(function, inst));
    range.spread_below = if has_loop && reductions.all.is_empty() { traits.resident_threads } else { 0 };
    range.may_shorten = range.block.is_empty() && traits.short_blocks && options.runs(Pass::ShortBlocks);
    // A stated block has one iteration a thread, unless that would waste a reduction and the code cannot tell.
    if !range.block.is_empty() && (reductions.all.is_empty() || sees_block(function)) {
        range.wants_alignment = traits.aligns_accesses && task.has_fragments();
        return;
    }
    let variance = Variance::of(function);
    let wide = |inst| Some((inst, variance.wide_iterations(function, inst)?));
    let (consecutive, iterations): (Vec<_>, Vec<_>) = function.walk(&[parallel]).filter_map(wide).unzip();
    let is_counter = |inst| is_counter(function, &variance, inst) && !reductions.sites.contains_key(&inst);
    // Other atomics are what such a loop waits for, and neighbouring lanes' are the likeliest to share a line.
    let scatters = function.walk(&[parallel]).any(|inst| {
        function.kind(inst).effect() == Some(Effect::Atomic)
            && !reductions.sites.contains_key(&inst)
            && !is_counter(inst)
    });
    let wishes = [
        iterations.into_iter().min().filter(|_| !scatters),
        range.can_reduce.then_some(REDUCING_WIDTH),
        (!range.tables.is_empty()).then_some(TABLE_ITERATIONS),
        (options.runs(Pass::Reduce) && function.walk(&[parallel]).any(is_counter)).then_some(COUNTING_WIDTH),
    ];
    let wanted = wishes.into_iter().flatten().max().unwrap_or(1);
    range.width = 1 << wanted.min(affordable_width(function, body)).min(options.width).max(1).ilog2();
    range.wants_alignment =
        traits.aligns_accesses && range.width > 1 && stay_aligned(function, &consecutive, range.width);
}

fn is_long_loop(function: &Function, inst: InstId) -> bool {
    match function.kind(inst) {
        InstKind::For(_) => true,
        InstKind::Loop(body) => repeats(function, body),
        _ => false,
    }
}

/// Whether every iteration adds the same integer to the same element.
fn is_counter(function: &Function, variance: &Variance, inst: InstId) -> bool {
    let operands = function.operands(inst);
    matches!(function.kind(inst), InstKind::Op(Op::AtomicAdd | Op::AtomicSub))
        && function.ty(operands[0]).is_integer()
        && operands.iter().all(|&operand| variance.level(operand) == Level::Launch)
}

fn affordable_width(function: &Function, body: RegionId) -> u32 {
    let cost = |inst: InstId| match function.kind(inst) {
        InstKind::Print(_) => None,
        InstKind::Local => (function.array_bytes(function.results(inst)[0]) <= MOST_PRIVATE_BYTES).then_some(1),
        InstKind::Op(
            Op::Div | Op::Rem | Op::Sqrt | Op::Rsqrt | Op::Exp | Op::Exp2 | Op::Log | Op::Log2 | Op::Log10,
        )
        | InstKind::Assert(_) => Some(LONG_OPERATION),
        InstKind::Op(op) if op.is_library_function() => Some(LONG_OPERATION * LONG_OPERATION),
        kind => (!is_long_loop(function, inst)).then_some((!kind.is_terminator()).into()),
    };
    let total: Option<u32> = function.walk(&function.regions[body].insts).map(cost).sum();
    total.map_or(1, |total| MOST_OPERATIONS / total.max(1))
}

/// Whether there are such accesses, and a thread's first one is aligned in a row that is.
fn stay_aligned(function: &Function, accesses: &[InstId], width: u32) -> bool {
    let Some((parallel, body)) = function.parallel_loop() else { return false };
    let (definitions, indices) = (Definitions::of(function), &function.regions[body].params);
    let Some(start) = function.constant(function.parallel(parallel, body).bounds[indices.len() - 1][0]) else {
        return false;
    };
    let is_aligned = |&access: &InstId| {
        let place = function.place(access).1;
        let form = Linear::of(function, &definitions, place[place.len() - 1]);
        form.terms[..] == [(indices[indices.len() - 1], 1)]
            && form.constant.wrapping_add(start.to_i64()) % i64::from(width) == 0
    };
    !accesses.is_empty() && accesses.iter().all(is_aligned)
}
