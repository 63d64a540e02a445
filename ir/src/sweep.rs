//! Removes what nothing needs, by marking from the instructions that have an effect. The cost is linear.

use cranelift_entity::{EntitySet, SecondaryMap};
use hashbrown::HashMap;
use smallvec::SmallVec;

use crate::function::{Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use crate::op::Op;

/// Removes the carried values and the results of `if`s and loops that no instruction uses. Unused splats go too,
/// since the printer starts variables with them.
pub(crate) fn drop_unused_flows(function: &mut Function) {
    sweep(function, |function, inst| function.kind(inst) != InstKind::Op(Op::FragmentSplat));
}

/// Also removes operations with unused results and no effect, `if`s and `for`s with nothing left in them, and
/// private and provided arrays that are never accessed. A `loop` stays, since it may never end.
pub fn drop_dead_code(function: &mut Function) {
    sweep(function, |function, inst| match function.kind(inst) {
        InstKind::Op(op) => !op.effect().is_removable(),
        InstKind::Local => {
            !matches!(function.space(function.results(inst)[0]), Some(Space::Private | Space::Provided(_)))
        }
        InstKind::If(..) | InstKind::For(_) => false,
        _ => true,
    });
}

#[derive(Clone, Copy)]
enum Node {
    Value(ValueId),
    Inst(InstId),
}

/// What each value and instruction needs in order to exist.
#[derive(Default)]
struct Graph {
    sources: SecondaryMap<ValueId, SmallVec<[Node; 2]>>,
    parents: SecondaryMap<InstId, Option<InstId>>,
    owners: HashMap<RegionId, InstId>,
    roots: Vec<Node>,
}

impl Graph {
    /// The values that the last operands of `inst` are handed to.
    fn receivers<'a>(&self, function: &'a Function, inst: InstId) -> &'a [ValueId] {
        let carried = |owner: InstId| match function.kind(owner) {
            InstKind::For(body) => &function.regions[body].params[1..],
            InstKind::Loop(body) => &function.regions[body].params,
            _ => &[],
        };
        match function.kind(inst) {
            InstKind::Yield if self.ends_map(function, inst) => &[],
            InstKind::Yield => self.parents[inst].map_or(&[], |owner| function.results(owner)),
            InstKind::Break(body) => function.results(self.owners[&body]),
            InstKind::Continue(body) => carried(self.owners[&body]),
            _ => carried(inst),
        }
    }

    fn ends_map(&self, function: &Function, inst: InstId) -> bool {
        self.parents[inst].is_some_and(|owner| matches!(function.kind(owner), InstKind::Map(_)))
    }

    fn add(&mut self, function: &Function, inst: InstId, is_root: bool) {
        let kind = function.kind(inst);
        for region in kind.regions() {
            self.owners.insert(region, inst);
            function.regions[region].insts.iter().for_each(|&nested| self.parents[nested] = Some(inst));
        }
        for (&receiver, &value) in self.receivers(function, inst).iter().rev().zip(function.operands(inst).iter().rev())
        {
            self.sources[receiver].push(Node::Value(value));
        }
        function.results(inst).iter().for_each(|&result| self.sources[result].push(Node::Inst(inst)));
        if let InstKind::For(body) = kind {
            // A `for` has one list for both, so its carried values and its results stay or go in pairs.
            for (&param, &result) in function.regions[body].params[1..].iter().zip(function.results(inst)) {
                self.sources[param].push(Node::Value(result));
                self.sources[result].push(Node::Value(param));
            }
        }
        let ends_normally = (kind == InstKind::Yield && !self.ends_map(function, inst))
            || matches!(kind, InstKind::Continue(body) if self.parents[inst] == Some(self.owners[&body]));
        if is_root && !ends_normally {
            self.roots.push(Node::Inst(inst));
        }
    }
}

fn sweep(function: &mut Function, is_root: impl Fn(&Function, InstId) -> bool) {
    let insts: Vec<_> = function.all_insts().collect();
    let mut graph = Graph::default();
    insts.iter().for_each(|&inst| graph.add(function, inst, is_root(function, inst)));

    let (mut live_values, mut live_insts) = (EntitySet::new(), EntitySet::new());
    let mut pending = std::mem::take(&mut graph.roots);
    while let Some(node) = pending.pop() {
        match node {
            Node::Value(value) if live_values.insert(value) => pending.extend_from_slice(&graph.sources[value]),
            Node::Inst(inst) if live_insts.insert(inst) => {
                let operands = function.operands(inst);
                let used = &operands[..operands.len() - graph.receivers(function, inst).len()];
                pending.extend(used.iter().copied().map(Node::Value).chain(graph.parents[inst].map(Node::Inst)));
            }
            _ => {}
        }
    }

    // Operands first: they are matched with receivers that the second loop removes.
    for &inst in &insts {
        let receivers = graph.receivers(function, inst);
        if receivers.iter().any(|&receiver| !live_values.contains(receiver)) {
            let (used, handed) = function.operands(inst).split_at(function.operands(inst).len() - receivers.len());
            let kept = handed.iter().zip(receivers).filter(|&(_, &receiver)| live_values.contains(receiver));
            let operands: Values = used.iter().chain(kept.map(|(value, _)| value)).copied().collect();
            function.rewrite(inst, function.kind(inst), &operands);
        }
    }
    let mut regions = vec![function.body];
    for &inst in &insts {
        let kind = function.kind(inst);
        regions.extend(kind.regions());
        let (body, indices) = match kind {
            InstKind::If(then, _) => (then, 0),
            InstKind::For(body) => (body, 1),
            InstKind::Loop(body) => (body, 0),
            _ => continue,
        };
        let params = &mut function.regions[body].params;
        let carried: Values = params.drain(indices..).filter(|&param| live_values.contains(param)).collect();
        params.extend(carried);
        let results: Values =
            function.results(inst).iter().copied().filter(|&result| live_values.contains(result)).collect();
        function.set_results(inst, &results);
    }
    for region in regions {
        let mut kept = std::mem::take(&mut function.regions[region].insts);
        kept.retain(|&inst| live_insts.contains(inst) || function.kind(inst).is_terminator());
        function.regions[region].insts = kept;
    }
}
