//! Which values and arrays have derivatives: those that vary with an input, and that an output depends on.
//!
//! An array is one node of the graph, whatever its index and wherever it is accessed. So an array that is a parameter
//! needs no analysis of overlap: its derivative overlaps as it does.

use cranelift_entity::{EntitySet, SecondaryMap};
use wavefit_ir::function::{Function, InstId, InstKind, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::poles::far_from_poles;
use super::rules::rule;
use super::tree::Tree;

#[derive(Default)]
struct Graph(SecondaryMap<ValueId, Values>);

impl Graph {
    fn reach(&self, roots: impl IntoIterator<Item = ValueId>) -> EntitySet<ValueId> {
        let (mut found, mut pending) = (EntitySet::new(), Vec::from_iter(roots));
        while let Some(value) = pending.pop() {
            if found.insert(value) {
                pending.extend_from_slice(&self.0[value]);
            }
        }
        found
    }
}

pub struct Activity {
    active: EntitySet<ValueId>,
    surely_used: EntitySet<ValueId>,
    far_from_poles: EntitySet<ValueId>,
    /// A float that an output depends on, and that is made from the bits of one that varies.
    pub from_bits: Option<InstId>,
}

impl Activity {
    /// `inputs` are the parameters that have derivatives.
    pub fn of(function: &Function, tree: &Tree, inputs: &[ValueId], constants: &[String]) -> Activity {
        let is_constant = |value| function.params.iter().any(|own| own.value == value && constants.contains(&own.name));
        let (mut forwards, mut backwards, mut bits) = <(Graph, Graph, Graph)>::default();
        for &inst in &tree.order {
            for (from, to) in edges(function, tree, inst) {
                let (types, [from, to]) =
                    ([from, to].map(|own| function.ty(own)), [from, to].map(|own| tree.base(own)));
                if types.iter().all(|ty| ty.is_float()) && !(function.array(to).is_some() && is_constant(to)) {
                    forwards.0[from].push(to);
                    backwards.0[to].push(from);
                } else if types.iter().all(|ty| ty.is_integer()) {
                    bits.0[from].push(to);
                }
            }
        }
        let of_kind = |kind| tree.order.iter().copied().filter(move |&inst| function.kind(inst) == kind);
        let is_written = |&value: &ValueId| function.array(value).is_some_and(|array| array.mutable);
        let written = function.params.iter().map(|param| param.value).filter(is_written);
        let returned = of_kind(InstKind::Return).flat_map(|inst| function.operands(inst)).copied();
        let (varied, useful) = (forwards.reach(inputs.iter().copied()), backwards.reach(written.chain(returned)));

        let mut active = EntitySet::new();
        for (value, _) in function.values() {
            let node = tree.base(value);
            let has_floats = function.ty(value).is_float() || (function.array(value).is_some() && node == value);
            if (varied.contains(node) && useful.contains(node) && has_floats) || inputs.contains(&value) {
                active.insert(value);
            }
        }
        let encoded = of_kind(InstKind::Op(Op::ToBits)).filter(|&inst| varied.contains(function.operands(inst)[0]));
        let encoded = bits.reach(encoded.map(|inst| function.results(inst)[0]));
        let from_bits = of_kind(InstKind::Op(Op::FromBits))
            .find(|&inst| encoded.contains(function.operands(inst)[0]) && useful.contains(function.results(inst)[0]));
        let far_from_poles = far_from_poles(function, &tree.order);
        Activity { active, surely_used: surely_used(function, tree), far_from_poles, from_bits }
    }

    /// Whether a float or an array has a derivative. An array of bytes has one if it holds floats that do.
    pub fn is_active(&self, value: ValueId) -> bool {
        self.active.contains(value)
    }

    /// Whether an operation gives a float that has a derivative, or writes one.
    pub fn concerns(&self, function: &Function, inst: InstId) -> bool {
        let writes = function.kind(inst).effect().is_some_and(Effect::writes);
        let values = if writes { &function.operands(inst)[..1] } else { function.results(inst) };
        values.iter().any(|&value| self.is_active(value) && function.ty(value).is_float())
    }

    pub fn may_meet_pole(&self, result: ValueId) -> bool {
        !self.far_from_poles.contains(result)
    }

    /// Whether a value may be worked out, and then reach no array and no result.
    pub fn may_be_discarded(&self, value: ValueId) -> bool {
        !self.surely_used.contains(value)
    }
}

/// The pairs of a value and one that an instruction makes follow from it.
fn edges(function: &Function, tree: &Tree, inst: InstId) -> Vec<(ValueId, ValueId)> {
    let (kind, operands, results) = (function.kind(inst), function.operands(inst), function.results(inst));
    let InstKind::Op(op) = kind else {
        let defined = results.iter().chain(kind.regions().flat_map(|region| &function.regions[region].params));
        return defined.flat_map(|&to| tree.sources(to).iter().map(move |&from| (from, to))).collect();
    };
    if op.effect().has_place() {
        let (array, _, written) = function.place(inst);
        return written.iter().map(|&from| (from, array)).chain(results.iter().map(|&to| (array, to))).collect();
    }
    let follows = |&(place, &from): &(usize, &ValueId)| rule(op).follows(place) || function.ty(from).is_integer();
    let followed = operands.iter().enumerate().filter(follows);
    followed.flat_map(|(_, &from)| results.iter().map(move |&to| (from, to))).collect()
}

/// The values that reach an array or a result through no choice, and without entering a branch or a loop.
fn surely_used(function: &Function, tree: &Tree) -> EntitySet<ValueId> {
    let (mut graph, mut roots) = (Graph::default(), Vec::new());
    for &inst in &tree.order {
        let (kind, operands, parent) = (function.kind(inst), function.operands(inst), tree.parent(inst));
        let is_near =
            |&value: &ValueId| tree.definer(value).is_none_or(|own| Some(own) == parent || tree.parent(own) == parent);
        let near = operands.iter().copied().filter(is_near);
        match kind {
            InstKind::Op(op)
                if matches!(op.facts().combiner.unwrap_or(op), Op::Select | Op::Clamp | Op::Min | Op::Max) => {}
            _ if kind == InstKind::Return || kind.effect().is_some_and(Effect::writes) => roots.extend(near),
            InstKind::Op(_) => function.results(inst).iter().for_each(|&to| graph.0[to].extend(near.clone())),
            _ => {
                let handed = tree.receivers(function, inst).iter().rev().zip(operands.iter().rev());
                handed.filter(|(_, from)| is_near(from)).for_each(|(&to, &from)| graph.0[to].push(from));
                if let InstKind::For(_) = kind {
                    function.results(inst).iter().for_each(|&to| graph.0[to].extend_from_slice(tree.sources(to)));
                }
            }
        }
    }
    graph.reach(roots)
}
