//! What the host runs, and so knows.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId};
use wavefit_ir::op::Effect;

use crate::analysis::free_values;

/// Whether an instruction is a parallel loop or has one inside.
pub fn launches(function: &Function, inst: InstId) -> bool {
    function.walk(&[inst]).any(|inst| matches!(function.kind(inst), InstKind::Parallel(_)))
}

/// Whether it is a pure operation, or a branch between such. It can neither fail nor take long.
pub fn only_computes(function: &Function, inst: InstId) -> bool {
    let is_pure = |inst| function.kind(inst).effect() == Some(Effect::Pure);
    function
        .walk(&[inst])
        .all(|inst| is_pure(inst) || matches!(function.kind(inst), InstKind::If(..) | InstKind::Yield))
}

/// Some of the values that the host has anyway: the arguments, those of its own control flow, and what follows from them.
pub fn host_values(kernel: &Function) -> HashSet<ValueId> {
    fn visit(kernel: &Function, region: RegionId, on_host: &mut HashSet<ValueId>) {
        on_host.extend(&kernel.regions[region].params);
        for &inst in &kernel.regions[region].insts {
            let steers = launches(kernel, inst);
            if steers && !matches!(kernel.kind(inst), InstKind::Parallel(_)) {
                kernel.kind(inst).regions().for_each(|nested| visit(kernel, nested, on_host));
            }
            if steers
                || (only_computes(kernel, inst)
                    && free_values(kernel, &[inst]).iter().all(|value| on_host.contains(value)))
            {
                on_host.extend(kernel.results(inst));
            }
        }
    }
    let mut on_host = kernel.inputs().map(|input| input.value).collect();
    visit(kernel, kernel.body, &mut on_host);
    on_host
}
