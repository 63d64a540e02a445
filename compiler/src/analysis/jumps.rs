//! Where control can go from inside an instruction.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Values};

/// The jumps inside an instruction that lead out of it, other than by its end.
pub fn escapes(function: &Function, inst: InstId) -> Vec<InstId> {
    let mut inner = HashSet::new();
    let leaves = |&inst: &InstId| {
        inner.extend(function.kind(inst).regions());
        match function.kind(inst) {
            InstKind::Break(body) | InstKind::Continue(body) => !inner.contains(&body),
            kind => kind == InstKind::Return,
        }
    };
    function.walk(&[inst]).filter(leaves).collect()
}

/// Whether a loop's body can run twice. That of an inlined function cannot.
pub fn repeats(function: &Function, body: RegionId) -> bool {
    function.walk(&function.regions[body].insts).any(|inst| function.kind(inst) == InstKind::Continue(body))
}

/// For each loop and each terminator that hands values on, those that take its last operands.
pub fn flows(function: &Function) -> HashMap<InstId, Values> {
    let (mut owners, mut flows) = (HashMap::new(), HashMap::new());
    let carried = |owner: InstId| match function.kind(owner) {
        InstKind::For(body) => &function.regions[body].params[1..],
        InstKind::Loop(body) => &function.regions[body].params[..],
        _ => &[],
    };
    for inst in function.all_insts() {
        let kind = function.kind(inst);
        owners.extend(kind.regions().map(|region| (region, inst)));
        let ends = kind.regions().filter_map(|region| function.regions[region].insts.last().copied());
        let yields = ends.filter(|&end| matches!((kind, function.kind(end)), (InstKind::If(..), InstKind::Yield)));
        flows.extend(yields.map(|end| (end, Values::from(function.results(inst)))));
        let receivers = match kind {
            InstKind::Break(body) => function.results(owners[&body]),
            InstKind::Continue(body) => carried(owners[&body]),
            _ => carried(inst),
        };
        flows.extend((!receivers.is_empty()).then(|| (inst, receivers.into())));
    }
    flows
}
