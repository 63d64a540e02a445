//! Keeps a serial loop on the device when it can jump to the host's control flow.
//!
//! The host must follow any jump that ends the kernel or steers a loop around tasks. Were it to run each loop that
//! holds such a jump, a search would cost a launch an iteration. So the loop only notes which way it left:
//!
//! ```text
//! for i in 0..n {                        (way, found) = loop {
//!     if x[i] > 0 { return i; }              for i in 0..n { if x[i] > 0 { break (1, i); } }
//! }                                          break (0, 0);
//!                                        }
//!                                        if way == 1 { return found; }
//! ```

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Values};
use wavefit_ir::op::Op;

use super::placement::launches;
use crate::analysis::escapes;

pub fn contain_escapes(kernel: &mut Function) {
    visit(kernel, kernel.body);
}

fn visit(kernel: &mut Function, region: RegionId) {
    for inst in std::mem::take(&mut kernel.regions[region].insts) {
        match kernel.kind(inst) {
            InstKind::For(_) | InstKind::Loop(_) if !launches(kernel, inst) => {
                let jumps = escapes(kernel, inst);
                if !jumps.is_empty() {
                    contain(kernel, region, inst, &jumps);
                    continue;
                }
            }
            InstKind::Parallel(_) => {}
            kind => kind.regions().for_each(|nested| visit(kernel, nested)),
        }
        kernel.regions[region].insts.push(inst);
    }
}

fn contain(kernel: &mut Function, region: RegionId, inst: InstId, jumps: &[InstId]) {
    let at = kernel.location(inst).cloned();
    let at = at.as_ref();
    let way = kernel.new_scalar(Scalar::U32);
    // What the wrapper gives: the way out, the loop's own results, and the values for each other destination.
    let mut results: Values = [way].iter().chain(kernel.results(inst)).copied().collect();
    let own = 1..results.len();
    let mut destinations: Vec<(InstKind, std::ops::Range<usize>)> = Vec::new();
    for &jump in jumps {
        if destinations.iter().all(|(kind, _)| *kind != kernel.kind(jump)) {
            let start = results.len();
            results
                .extend(Values::from(kernel.operands(jump)).iter().map(|&value| kernel.new_scalar(kernel.ty(value))));
            destinations.push((kernel.kind(jump), start..results.len()));
        }
    }
    let zeros: Values = results.iter().map(|&result| kernel.zero(kernel.ty(result))).collect();

    let once = kernel.new_region(&[]);
    kernel.append(region, InstKind::Loop(once), &[], &results, at);
    for (number, (kind, places)) in (1u32..).zip(destinations) {
        let number = kernel.intern(number);
        for &jump in jumps {
            if kernel.kind(jump) == kind {
                let mut operands = zeros.clone();
                operands[0] = number;
                operands[places.clone()].copy_from_slice(kernel.operands(jump));
                kernel.rewrite(jump, InstKind::Break(once), &operands);
            }
        }
        let taken = kernel.compute(region, Op::Eq, &[way, number], Scalar::Bool, at);
        let (then, otherwise) = (kernel.new_region(&[]), kernel.new_region(&[]));
        kernel.append(then, kind, &results[places], &[], at);
        kernel.append(otherwise, InstKind::Yield, &[], &[], at);
        kernel.append(region, InstKind::If(then, otherwise), &[taken], &[], at);
    }

    let mut operands = zeros;
    operands[own.clone()].iter_mut().for_each(|value| *value = kernel.new_scalar(kernel.ty(*value)));
    kernel.set_results(inst, &operands[own]);
    kernel.regions[once].insts.push(inst);
    kernel.append(once, InstKind::Break(once), &operands, &[], at);
}
