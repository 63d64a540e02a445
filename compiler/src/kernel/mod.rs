//! Turns a kernel into tasks and a launch plan. No pass here knows a launch's facts.

mod aliases;
mod blocks;
mod bounds;
mod escapes;
mod fragments;
mod guards;
mod hoist;
mod merge;
mod outline;
mod permute;
mod placement;
mod ranges;
mod rank_zero;
mod reverse;
mod slopes;
mod split;
mod task;
mod temporaries;
mod unswitch;
mod views;

pub use fragments::spell_out_fragments;
pub use guards::{PARTLY_REACHED, add_guards};
pub use permute::AxisOrder;
pub use ranges::offer_variants;
pub use task::{Origin, TaskIr};
pub use views::resolve_views;

use wavefit_ir::function::Function;
use wavefit_ir::plan::{Plan, Step};
use wavefit_ir::{Module, Result, sweep, verify};

use crate::analysis::for_loops;
use crate::traits::Traits;
use crate::{Options, Pass, transform};

/// Sees the code after each pass, with the pass's name.
pub type Observer<'a> = &'a mut dyn FnMut(&'static str, &Function);

/// A pass's name, whether it runs, and the pass.
type Row<'a, T> = (&'static str, bool, &'a dyn Fn(&mut T));

/// The iterations of a loop that may be written out, and the least of one that threads might share instead.
const MOST_TRIPS: u64 = 32;
const LEAST_SHARED_TRIPS: u64 = 8;

pub fn divide(
    module: &Module,
    kernel: &Function,
    (options, orders): (&Options, &[AxisOrder]),
    traits: Traits,
    observe: Observer<'_>,
) -> Result<(Plan, Vec<TaskIr>)> {
    let mut kernel = transform::inline_calls(module, kernel, &options.pinned, traits.wave_size)?;
    // A constant argument can make a callee's code wrong, as an axis that the block lacks does.
    verify::verify(module, &kernel)?;
    observe("inline", &kernel);
    if resolve_views(&mut kernel, options.checked)? {
        observe("views", &kernel);
    }
    blocks::check_blocks(&kernel, traits.wave_size)?;

    let has_fragments = fragments::has_fragments(&kernel, &kernel.regions[kernel.body].insts);
    let passes: [Row<'_, Function>; 11] = [
        ("slopes", slopes::has_slopes(&kernel), &slopes::drop_slopes),
        ("temporaries", temporaries::has_outer_arrays(&kernel), &temporaries::provide_arrays),
        ("fragments", has_fragments, &|kernel| fragments::lower_fragments(kernel, traits)),
        ("check-bounds", options.checked, &bounds::check_bounds),
        ("permute", !orders.is_empty(), &|kernel| permute::permute_axes(kernel, orders)),
        ("dead-code", true, &sweep::drop_dead_code),
        ("contain-escapes", true, &escapes::contain_escapes),
        ("merge", options.runs(Pass::Merge), &merge::merge_stores),
        ("reverse", true, &reverse::reverse_descending_loops),
        ("unswitch", options.runs(Pass::Hoist), &unswitch::unswitch),
        ("hoist", options.runs(Pass::Hoist), &|kernel| hoist::hoist(kernel, options.fast_math)),
    ];
    for (name, _, pass) in passes.into_iter().filter(|&(_, runs, _)| runs) {
        pass(&mut kernel);
        // What fragments have become is no longer in the language.
        match (cfg!(debug_assertions), has_fragments) {
            (true, true) => verify::verify_thread(&kernel)?,
            (true, false) => _ = verify::verify(module, &kernel)?,
            (false, _) => {}
        }
        observe(name, &kernel);
    }

    let split = split::split(&kernel, options.runs(Pass::Merge));
    let (mut plan, mut tasks) = outline::outline(module, &kernel, split, options, traits);
    for (planned, task) in plan.tasks.iter_mut().zip(&mut tasks) {
        let is_parallel = planned.range.is_some();
        let rolled = (is_parallel && options.runs(Pass::Map)).then(|| rolled(task, traits)).flatten();
        let passes: [Row<'_, TaskIr>; 4] = [
            ("split", true, &|_| {}),
            ("unroll", is_parallel, &|task| {
                transform::unroll_short_loops(&mut task.function, MOST_TRIPS, traits.unrolled_operations)
            }),
            ("simplify", true, &TaskIr::simplify),
            ("invariants", is_parallel, &|task| transform::move_invariants(&mut task.function)),
        ];
        for (name, _, pass) in passes.into_iter().filter(|&(_, runs, _)| runs) {
            pass(task);
            if cfg!(debug_assertions) {
                verify::verify_thread(&task.function)?;
            }
            observe(name, &task.function);
        }
        task.rolled = rolled.filter(|rolled| loops(rolled) > loops(task)).map(Box::new);
        (planned.arrays, planned.reports) = (task.array_uses(), task.reports());
        if let Some(range) = &mut planned.range {
            offer_variants(task, range, options, traits);
        }
    }
    skip_idle_tasks(&mut plan, &tasks);
    Ok((plan, tasks))
}

fn loops(task: &TaskIr) -> usize {
    for_loops(&task.function, &task.function.regions[task.function.body].insts).count()
}

/// The task after its passes, but with only the shortest loops written out. `None` if it has no others that would be.
fn rolled(task: &TaskIr, traits: Traits) -> Option<TaskIr> {
    let function = &task.function;
    let trips = |(inst, _)| function.constant_extent([0, 1].map(|bound| function.operands(inst)[bound]));
    let mut all = for_loops(function, &function.regions[function.body].insts).filter_map(trips);
    let is_wanted = !traits.claims_spans && all.any(|trips| (LEAST_SHARED_TRIPS..=MOST_TRIPS).contains(&trips));
    let mut rolled = is_wanted.then(|| task.clone())?;
    transform::unroll_short_loops(&mut rolled.function, LEAST_SHARED_TRIPS - 1, traits.unrolled_operations);
    rolled.simplify();
    transform::move_invariants(&mut rolled.function);
    Some(rolled)
}

/// Simplification can leave a loop with nothing to do. One whose threads cooperate still has its sizes checked.
fn skip_idle_tasks(plan: &mut Plan, tasks: &[TaskIr]) {
    let is_idle = |task: usize| {
        let function = &tasks[task].function;
        plan.tasks[task].range.as_ref().is_some_and(|range| !range.needs_whole_blocks)
            && function.parallel_loop().is_some_and(|(_, body)| function.regions[body].insts.len() == 1)
    };
    for (place, step) in plan.steps.iter_mut().enumerate() {
        if matches!(*step, Step::Launch(task) if is_idle(task)) {
            *step = Step::Jump(place + 1);
        }
    }
}
