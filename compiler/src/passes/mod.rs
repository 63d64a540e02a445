//! The target-neutral passes, which turn a kernel into tasks and a launch plan.

mod bounds;
mod copy;
mod escapes;
mod hoist;
mod merge;
mod outline;
mod split;

pub use escapes::escapes;
pub use outline::TaskCode;

use wavefit_ir::function::Function;
use wavefit_ir::plan::Plan;
use wavefit_ir::{Module, Result, sweep, verify};

use crate::toolchain::Profile;
use crate::{Options, Pass};

type Stage<'a> = (&'static str, bool, &'a dyn Fn(&mut Function));

/// Runs the pipeline. `observe` sees the kernel after each pass, with the pass's name.
pub fn run(
    module: &Module,
    kernel: &Function,
    options: &Options,
    profile: Profile,
    mut observe: impl FnMut(&'static str, &Function),
) -> Result<(Plan, Vec<TaskCode>)> {
    let mut kernel = copy::inline_calls(module, kernel, &options.pinned)?;
    // A constant argument can make a callee's code wrong, as an axis that the block lacks does.
    verify::verify(module, &kernel)?;
    observe("inline", &kernel);

    let passes: [Stage<'_>; 5] = [
        ("check-bounds", options.checked, &bounds::check_bounds),
        ("dead-code", true, &sweep::drop_dead_code),
        ("contain-escapes", true, &escapes::contain_escapes),
        ("merge", options.runs(Pass::Merge), &merge::merge_stores),
        ("hoist", options.runs(Pass::Hoist), &|kernel| hoist::hoist(kernel, options.fast_math)),
    ];
    for (name, _, pass) in passes.into_iter().filter(|&(_, enabled, _)| enabled) {
        pass(&mut kernel);
        if cfg!(debug_assertions) {
            verify::verify(module, &kernel)?;
        }
        observe(name, &kernel);
    }

    let (plan, tasks) =
        outline::outline(module, &kernel, split::split(&kernel, options.runs(Pass::Merge)), options, profile);
    for task in &tasks {
        if cfg!(debug_assertions) {
            verify::verify(module, &task.function)?;
        }
        observe("split", &task.function);
    }
    Ok((plan, tasks))
}
