//! Checks that what a launch must know beforehand has become constant, once the target and the pinned values are in.

use wavefit_ir::function::{Function, InstKind, RegionId};
use wavefit_ir::op::Op;
use wavefit_ir::{ErrorKind, Result};

pub fn check_blocks(kernel: &Function) -> Result<()> {
    check_region(kernel, kernel.body)
}

fn check_region(kernel: &Function, region: RegionId) -> Result<()> {
    for &inst in &kernel.regions[region].insts {
        let refuse = |kind: ErrorKind| Err(kind.at(kernel.location(inst)));
        match kernel.kind(inst) {
            InstKind::Op(Op::WaveSize) => {
                let rule = "needs a loop with `block(...)` around it on this target, where only the device knows it";
                return refuse(ErrorKind::misplaced("`wave_size`", rule));
            }
            InstKind::Parallel(body) if !kernel.parallel(inst, body).block.is_empty() => {
                if kernel.parallel(inst, body).block.iter().any(|&number| kernel.constant(number).is_none()) {
                    let expected = "a constant, or follow from `wave_size()` and pinned arguments";
                    return refuse(ErrorKind::bad_value("a number in `block(...)`", expected));
                }
            }
            kind => kind.regions().try_for_each(|nested| check_region(kernel, nested))?,
        }
    }
    Ok(())
}
