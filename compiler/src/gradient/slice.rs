//! The part of some code that must run to give certain values: its backward slice.
//!
//! A load that is needed needs each write to its class that can come before it. Any other write is left out, so an array
//! that is only written, or only summed into, is neither saved nor written again.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, ValueId};
use wavefit_ir::op::Effect;

use super::structure::Trip;
use super::tree::{Class, Tree};

pub struct Slice<'a> {
    function: &'a Function,
    tree: &'a Tree,
    /// The positions of the code. What it takes from outside is needed, but not followed.
    scope: Range<usize>,
    values: HashSet<ValueId>,
    insts: HashSet<InstId>,
    /// For each class, the position before which its writes are kept.
    horizons: HashMap<Class, usize>,
}

#[derive(Clone, Copy)]
pub enum Need {
    Value(ValueId),
    /// An operation, or what steers a branch or a loop.
    Inst(InstId),
    /// What the arrays of a class hold at the end.
    Contents(Class),
}

impl<'a> Slice<'a> {
    /// That of neighbouring instructions. It has all their barriers, but for those of a parallel loop that it lacks.
    pub fn of(function: &'a Function, tree: &'a Tree, insts: &[InstId], needs: impl IntoIterator<Item = Need>) -> Self {
        let (scope, (values, kept, horizons)) = (tree.span_of(insts), Default::default());
        let mut slice = Slice { function, tree, scope: scope.clone(), values, insts: kept, horizons };
        let mut pending = Vec::from_iter(needs);
        if insts.first().is_some_and(|&first| tree.task(first).is_some()) {
            pending.extend(tree.barriers(scope.clone()).map(Need::Inst));
        }
        while let Some(need) = pending.pop() {
            match need {
                Need::Value(value) => slice.add_value(value, &mut pending),
                Need::Inst(inst) => slice.add_inst(inst, &mut pending),
                Need::Contents(class) => slice.observe(class, scope.end, &mut pending),
            }
        }
        slice
    }

    pub fn needs(&self, value: ValueId) -> bool {
        self.values.contains(&value)
    }

    pub fn keeps(&self, inst: InstId) -> bool {
        self.insts.contains(&inst)
    }

    /// The writes that it keeps within an instruction.
    pub fn writes(&self, inst: InstId) -> impl Iterator<Item = InstId> {
        let writes = |&own: &InstId| self.function.kind(own).effect().is_some_and(Effect::writes) && self.keeps(own);
        self.tree.nested(inst).iter().copied().filter(writes)
    }

    /// The arrays whose elements it needs, some more than once. An alias counts as the array whose bytes it has.
    pub fn read(&self) -> impl Iterator<Item = ValueId> {
        let function = self.function;
        let gives_element = move |&inst: &InstId| {
            function.kind(inst).effect().is_some_and(Effect::has_place)
                && function.results(inst).iter().any(|&result| self.needs(result))
        };
        self.insts.iter().copied().filter(gives_element).map(|inst| self.tree.base(function.operands(inst)[0]))
    }

    /// The arrays from outside an instruction that those write, each once.
    pub fn written(&self, inst: InstId) -> Vec<ValueId> {
        let mut arrays = Vec::from_iter(self.writes(inst).map(|write| self.function.operands(write)[0]));
        arrays.retain(|&array| !self.tree.is_defined_in(array, inst));
        arrays.sort_unstable();
        arrays.dedup();
        arrays
    }

    /// What the rest of this slice needs of one of its outermost instructions.
    pub fn narrowed(&self, inst: InstId) -> Slice<'a> {
        let results = self.function.results(inst).iter().filter(|&&result| self.needs(result));
        let is_read_later = |class: &Class| self.horizons.get(class).is_some_and(|&own| own > self.tree.span(inst).end);
        let classes = self.written(inst).into_iter().map(|array| self.tree.class(array)).filter(is_read_later);
        let needs = results.map(|&result| Need::Value(result)).chain(classes.map(Need::Contents));
        Slice::of(self.function, self.tree, &[inst], needs)
    }

    /// An atomic whose result it needs, or one that it keeps and that does not commute. Another run could differ there.
    pub fn race(&self) -> Option<InstId> {
        self.tree.order[self.scope.clone()].iter().copied().find(|&inst| match self.function.kind(inst) {
            InstKind::Op(op) if op.effect().is_atomic() && self.keeps(inst) => {
                op.commuting().is_none() || self.function.results(inst).iter().any(|&result| self.needs(result))
            }
            _ => false,
        })
    }

    fn is_in_scope(&self, inst: InstId) -> bool {
        self.scope.contains(&self.tree.span(inst).start)
    }

    fn add_value(&mut self, value: ValueId, pending: &mut Vec<Need>) {
        let (function, tree) = (self.function, self.tree);
        let is_new = self.values.insert(value);
        let Some(inst) = tree.definer(value).filter(|&inst| is_new && self.is_in_scope(inst)) else { return };
        pending.push(Need::Inst(inst));
        pending.extend(tree.sources(value).iter().copied().map(Need::Value));
        if function.kind(inst).effect().is_some_and(Effect::has_place) {
            // What a loop writes after the load comes before it in the next iteration.
            let repeats = |&own: &InstId| matches!(function.kind(own), InstKind::For(_) | InstKind::Loop(_));
            let outermost = tree.ancestors(inst).take_while(|&own| self.is_in_scope(own)).filter(repeats).last();
            self.observe(tree.class(function.operands(inst)[0]), tree.span(outermost.unwrap_or(inst)).end, pending);
        }
    }

    fn observe(&mut self, class: Class, end: usize, pending: &mut Vec<Need>) {
        let horizon = self.horizons.entry(class).or_insert(self.scope.start);
        pending.extend(self.tree.writes(class, *horizon..end).map(Need::Inst));
        *horizon = end.max(*horizon);
    }

    fn add_inst(&mut self, inst: InstId, pending: &mut Vec<Need>) {
        let (function, tree) = (self.function, self.tree);
        if !self.is_in_scope(inst) || !self.insts.insert(inst) {
            return;
        }
        let operands = function.operands(inst);
        let used = &operands[..operands.len() - tree.receivers(function, inst).len()];
        pending.extend(used.iter().copied().map(Need::Value).chain(tree.parent(inst).map(Need::Inst)));
        match function.kind(inst) {
            InstKind::Parallel(_) => pending.extend(tree.barriers(tree.span(inst)).map(Need::Inst)),
            InstKind::For(body) | InstKind::Loop(body) if Trip::of(function, inst, body).exit.is_some() => {
                let insts = &function.regions[body].insts;
                pending.push(Need::Inst(insts[insts.len() - 2]));
            }
            _ => {}
        }
    }
}
