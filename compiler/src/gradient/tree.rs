//! Where each instruction of a kernel stands, where its values come from, and which of its arrays may share memory.

use std::ops::Range;

use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;
use wavefit_ir::function::{Function, InstId, InstKind, Provision, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use crate::analysis::flows;

/// Two arrays may overlap only if they have the same class. That of parameters which may overlap is `None`.
pub type Class = Option<ValueId>;

#[derive(Default)]
pub struct Tree {
    /// Every instruction, each before those in its regions. A position is an index into this.
    pub order: Vec<InstId>,
    /// Whether no parameter overlaps another.
    pub are_apart: bool,
    spans: SecondaryMap<InstId, Range<usize>>,
    parents: SecondaryMap<InstId, Option<InstId>>,
    tasks: SecondaryMap<InstId, Option<InstId>>,
    /// The instruction of which a value is a result, or whose region takes it.
    definers: SecondaryMap<ValueId, Option<InstId>>,
    sources: SecondaryMap<ValueId, Values>,
    receivers: HashMap<InstId, Values>,
    bases: HashMap<ValueId, ValueId>,
    classes: SecondaryMap<ValueId, Class>,
    /// The positions of the writes to each class, in order.
    writes: HashMap<Class, Vec<usize>>,
    barriers: Vec<usize>,
    parallel_loops: Vec<usize>,
}

/// The part of an ordered list of positions that is in a span.
fn within(positions: &[usize], span: Range<usize>) -> &[usize] {
    let [first, end] = [span.start, span.end.max(span.start)].map(|edge| positions.partition_point(|&own| own < edge));
    &positions[first..end]
}

impl Tree {
    pub fn of(function: &Function, are_apart: bool) -> Tree {
        let mut tree =
            Tree { order: function.all_insts().collect(), are_apart, receivers: flows(function), ..Tree::default() };
        for param in &function.params {
            tree.classes[param.value] = are_apart.then_some(param.value);
        }
        for position in 0..tree.order.len() {
            tree.add(function, position);
        }
        for &inst in tree.order.iter().rev() {
            if let Some(parent) = tree.parents[inst] {
                tree.spans[parent].end = tree.spans[parent].end.max(tree.spans[inst].end);
            }
        }
        tree
    }

    fn add(&mut self, function: &Function, position: usize) {
        let inst = self.order[position];
        let (kind, operands, results) = (function.kind(inst), function.operands(inst), function.results(inst));
        self.spans[inst] = position..position + 1;
        results.iter().for_each(|&result| self.definers[result] = Some(inst));
        let task = if let InstKind::Parallel(_) = kind { Some(inst) } else { self.tasks[inst] };
        for region in kind.regions().map(|region| &function.regions[region]) {
            region.params.iter().for_each(|&param| self.definers[param] = Some(inst));
            region.insts.iter().for_each(|&nested| (self.parents[nested], self.tasks[nested]) = (Some(inst), task));
        }
        for (&receiver, &value) in self.receivers.get(&inst).into_iter().flatten().rev().zip(operands.iter().rev()) {
            self.sources[receiver].push(value);
        }
        match kind {
            InstKind::For(body) => {
                let carried = results.iter().zip(&function.regions[body].params[1..]);
                carried.for_each(|(&result, &param)| self.sources[result].push(param));
            }
            InstKind::Local => {
                let (array, base) = (results[0], operands.first().filter(|&&own| function.array(own).is_some()));
                let is_field = function.space(array) == Some(Space::Provided(Provision::Field));
                let class = base.map_or(Some(array), |&base| self.classes[base]);
                self.classes[array] = class.map(|class| if is_field { array } else { class });
                self.bases.extend(base.map(|&base| (array, base)));
            }
            InstKind::Parallel(_) => self.parallel_loops.push(position),
            InstKind::Op(Op::Barrier) => self.barriers.push(position),
            _ if kind.effect().is_some_and(Effect::writes) => {
                self.writes.entry(self.classes[operands[0]]).or_default().push(position)
            }
            _ => {}
        }
    }

    /// The positions of an instruction and of all in it.
    pub fn span(&self, inst: InstId) -> Range<usize> {
        self.spans[inst].clone()
    }

    /// Those of neighbouring instructions.
    pub fn span_of(&self, insts: &[InstId]) -> Range<usize> {
        insts.first().zip(insts.last()).map_or(0..0, |(&first, &last)| self.spans[first].start..self.spans[last].end)
    }

    /// An instruction and all in it.
    pub fn nested(&self, inst: InstId) -> &[InstId] {
        &self.order[self.span(inst)]
    }

    pub fn parent(&self, inst: InstId) -> Option<InstId> {
        self.parents[inst]
    }

    /// The instructions around one, from the innermost.
    pub fn ancestors(&self, inst: InstId) -> impl Iterator<Item = InstId> {
        std::iter::successors(self.parents[inst], |&own| self.parents[own])
    }

    /// The parallel loop around an instruction.
    pub fn task(&self, inst: InstId) -> Option<InstId> {
        self.tasks[inst]
    }

    pub fn definer(&self, value: ValueId) -> Option<InstId> {
        self.definers[value]
    }

    pub fn is_defined_in(&self, value: ValueId, inst: InstId) -> bool {
        self.definers[value].is_some_and(|own| self.spans[inst].contains(&self.spans[own].start))
    }

    /// The values that are handed to a carried value, or to the result of a branch or a loop.
    pub fn sources(&self, value: ValueId) -> &[ValueId] {
        &self.sources[value]
    }

    /// The values that take the last operands of a loop or a terminator. A `for` has one list for its carried values and
    /// its results, so for its `break` these are the carried values.
    pub fn receivers(&self, function: &Function, inst: InstId) -> &[ValueId] {
        let counted = match function.kind(inst) {
            InstKind::Break(body) => self.ancestors(inst).find(|&own| function.kind(own) == InstKind::For(body)),
            _ => None,
        };
        self.receivers.get(&counted.unwrap_or(inst)).map_or(&[], |receivers| receivers)
    }

    /// The array whose bytes an alias has. Any other value is its own.
    pub fn base(&self, array: ValueId) -> ValueId {
        self.bases.get(&array).copied().unwrap_or(array)
    }

    pub fn class(&self, array: ValueId) -> Class {
        self.classes[array]
    }

    pub fn writes(&self, class: Class, span: Range<usize>) -> impl Iterator<Item = InstId> {
        let all = self.writes.get(&class).map_or(&[][..], |positions| positions);
        within(all, span).iter().map(|&position| self.order[position])
    }

    pub fn barriers(&self, span: Range<usize>) -> impl Iterator<Item = InstId> {
        within(&self.barriers, span).iter().map(|&position| self.order[position])
    }

    pub fn has_barrier(&self, inst: InstId) -> bool {
        self.barriers(self.span(inst)).next().is_some()
    }

    /// Whether an instruction is a parallel loop, or has one in it.
    pub fn launches(&self, inst: InstId) -> bool {
        !within(&self.parallel_loops, self.span(inst)).is_empty()
    }
}
