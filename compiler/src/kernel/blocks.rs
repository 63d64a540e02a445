//! Checks that what a launch must know beforehand has become constant, once the target and the pinned values are in.

use wavefit_ir::function::{Function, InstId, InstKind, RegionId};
use wavefit_ir::op::Op;
use wavefit_ir::{ErrorKind, Result, verify};

const CONSTANT: &str = "a constant, or follow from `wave_size()` and pinned arguments";

pub fn check_blocks(kernel: &Function, wave_size: Option<u32>) -> Result<()> {
    check_region(kernel, kernel.body)?;
    for parallel in kernel.all_insts() {
        let InstKind::Parallel(body) = kernel.kind(parallel) else { continue };
        let mut locals = kernel.walk(&[parallel]).filter(|&inst| kernel.kind(inst) == InstKind::Local);
        locals.try_for_each(|inst| check_shape(kernel, inst).map_err(|kind| kind.at(kernel.location(inst))))?;
        if kernel.walk(&[parallel]).any(|inst| kernel.kind(inst).is_on_fragments()) {
            // Code for any wave size needs whole waves at the largest.
            let threads = kernel.block(kernel.parallel(parallel, body)).iter().product();
            let are_whole = ErrorKind::check_whole_waves(threads, wave_size.unwrap_or(64));
            are_whole.map_err(|kind| kind.at(kernel.location(parallel)))?;
        }
    }
    Ok(())
}

fn check_shape(kernel: &Function, local: InstId) -> std::result::Result<(), ErrorKind> {
    let array = kernel.results(local)[0];
    if kernel.dims(array).iter().any(|&dim| kernel.constant(dim).is_none()) {
        let name = kernel.array(array).map_or("", |own| &own.name);
        return Err(ErrorKind::bad_value(format_args!("in a parallel loop, a dimension of `{name}`"), CONSTANT));
    }
    verify::local_size(kernel, array)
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
                    return refuse(ErrorKind::bad_value("a number in `block(...)`", CONSTANT));
                }
            }
            kind => kind.regions().try_for_each(|nested| check_region(kernel, nested))?,
        }
    }
    Ok(())
}
