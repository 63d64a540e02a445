//! The target-neutral passes, which turn a kernel into tasks and a launch plan.

mod bounds;
mod copy;
mod escapes;
mod outline;
mod split;

pub use outline::TaskCode;

use wavefit_ir::function::Function;
use wavefit_ir::plan::Plan;
use wavefit_ir::{Module, Result, sweep, verify};

use crate::Options;

type Pass = fn(&mut Function);

/// Runs the pipeline. `observe` sees the kernel after each pass, with the pass's name.
pub fn run(
    module: &Module,
    kernel: &Function,
    options: &Options,
    mut observe: impl FnMut(&'static str, &Function),
) -> Result<(Plan, Vec<TaskCode>)> {
    let mut kernel = copy::inline_calls(module, kernel);
    // A constant argument can make a callee's code wrong, as an axis that the block lacks does.
    verify::verify(module, &kernel)?;
    observe("inline", &kernel);

    let passes: [(&'static str, bool, Pass); 3] = [
        ("check-bounds", options.checked, bounds::check_bounds),
        ("dead-code", true, sweep::drop_dead_code),
        ("contain-escapes", true, escapes::contain_escapes),
    ];
    for (name, _, pass) in passes.into_iter().filter(|&(_, enabled, _)| enabled) {
        pass(&mut kernel);
        if cfg!(debug_assertions) {
            verify::verify(module, &kernel)?;
        }
        observe(name, &kernel);
    }

    let (plan, tasks) = outline::outline(module, &kernel, split::split(&kernel));
    for task in &tasks {
        if cfg!(debug_assertions) {
            verify::verify(module, &task.function)?;
        }
        observe("split", &task.function);
    }
    Ok((plan, tasks))
}
