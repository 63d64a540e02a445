//! Saves a launch where stores stand just before a loop of one block: its first thread does them.
//!
//! ```text
//! x[0] = 0;                                      parallel for i in 0..256 block(256) {
//! parallel for i in 0..256 block(256) { ... }        if i == 0 { x[0] = 0; } barrier(); ... }
//! ```
//!
//! With more blocks there is nothing for the others to wait on. Loads are folded in by [`super::split`].

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space};
use wavefit_ir::op::Op;

pub fn merge_stores(kernel: &mut Function) {
    let regions: Vec<_> = kernel.regions.keys().collect();
    for region in regions {
        let mut kept: Vec<InstId> = Vec::new();
        for inst in std::mem::take(&mut kernel.regions[region].insts) {
            if let InstKind::Parallel(body) = kernel.kind(inst) {
                let is_store = |&inst: &InstId| {
                    kernel.kind(inst) == InstKind::Op(Op::Store)
                        && kernel.array(kernel.operands(inst)[0]).is_some_and(|array| array.space == Space::Parameter)
                };
                let first_store = kept.iter().rposition(|inst| !is_store(inst)).map_or(0, |other| other + 1);
                let operands = kernel.parallel(inst, body);
                let is_one_block = matches!((operands.bounds, &kernel.block(operands)[..]), (&[bounds], &[threads]) if kernel.constant_extent(bounds) == Some(threads.into()));
                if is_one_block && first_store < kept.len() {
                    prepend(kernel, inst, body, kept.split_off(first_store));
                }
            }
            kept.push(inst);
        }
        kernel.regions[region].insts = kept;
    }
}

fn prepend(kernel: &mut Function, parallel: InstId, body: RegionId, stores: Vec<InstId>) {
    let rest = std::mem::take(&mut kernel.regions[body].insts);
    let index_and_start = [kernel.regions[body].params[0], kernel.operands(parallel)[0]];
    let is_first = kernel.compute(body, Op::Eq, &index_and_start, Scalar::Bool, None);
    let branches = [stores, Vec::new()].map(|insts| {
        let region = kernel.new_region(&[]);
        kernel.regions[region].insts = insts;
        kernel.append(region, InstKind::Yield, &[], &[], None);
        region
    });
    kernel.append(body, InstKind::If(branches[0], branches[1]), &[is_first], &[], None);
    kernel.append(body, InstKind::Op(Op::Barrier), &[], &[], None);
    kernel.regions[body].insts.extend(rest);
}
