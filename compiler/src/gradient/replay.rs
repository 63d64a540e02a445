//! Copies a slice of the original into the derived kernel.

use hashbrown::HashMap;
use wavefit_ir::function::{Array, Function, InstId, InstKind, Provision, RegionId, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::slice::Slice;
use super::tree::Tree;
use crate::transform::Cursor;

/// Sees each write and barrier with its new operands, before it is copied. Says whether it has taken its place.
pub type Hook<'h> = &'h mut dyn FnMut(&mut Cursor<'_>, InstId, &[ValueId]) -> bool;

pub struct Replay<'a> {
    source: &'a Function,
    tree: &'a Tree,
    /// What stands for each value in its latest copy. Any other stands for itself.
    values: HashMap<ValueId, ValueId>,
    regions: HashMap<RegionId, RegionId>,
}

impl<'a> Replay<'a> {
    pub fn new(source: &'a Function, tree: &'a Tree) -> Self {
        Replay { source, tree, values: HashMap::new(), regions: HashMap::new() }
    }

    pub fn bind(&mut self, old: &[ValueId], new: &[ValueId]) {
        self.values.extend(old.iter().copied().zip(new.iter().copied()));
    }

    pub fn value(&self, old: ValueId) -> ValueId {
        self.values.get(&old).copied().unwrap_or(old)
    }

    pub fn values(&self, old: &[ValueId]) -> Values {
        old.iter().map(|&value| self.value(value)).collect()
    }

    pub fn insts(&mut self, cursor: &mut Cursor<'_>, insts: &[InstId], slice: &Slice<'_>, hook: Hook<'_>) {
        insts.iter().for_each(|&inst| self.inst(cursor, inst, slice, hook));
    }

    pub fn inst(&mut self, cursor: &mut Cursor<'_>, inst: InstId, slice: &Slice<'_>, hook: Hook<'_>) {
        let source = self.source;
        let (kind, receivers) = (source.kind(inst), self.tree.receivers(source, inst));
        if !slice.keeps(inst) && !kind.is_terminator() {
            return;
        }
        let (used, handed) = source.operands(inst).split_at(source.operands(inst).len() - receivers.len());
        let needed = |values: &[ValueId], by: &[ValueId]| -> Values {
            values.iter().zip(by).filter(|&(_, &own)| slice.needs(own)).map(|(&value, _)| value).collect()
        };
        let operands = self.values(&[used, &needed(handed, receivers)].concat());
        let results = match kind {
            InstKind::For(_) => needed(source.results(inst), receivers),
            InstKind::If(..) | InstKind::Loop(_) => needed(source.results(inst), source.results(inst)),
            _ => source.results(inst).into(),
        };
        cursor.at = source.location(inst).cloned();
        let is_seen = matches!(kind, InstKind::Op(op) if op.effect().writes() || op == Op::Barrier);
        if is_seen && hook(cursor, inst, &operands) {
            return;
        }
        let mut copy = |region| self.region(cursor, region, receivers, slice, hook);
        let kind = match kind {
            InstKind::If(then, otherwise) => InstKind::If(copy(then), copy(otherwise)),
            InstKind::For(body) => InstKind::For(copy(body)),
            InstKind::Loop(body) => InstKind::Loop(copy(body)),
            InstKind::Parallel(body) => InstKind::Parallel(copy(body)),
            InstKind::Break(body) => InstKind::Break(self.regions[&body]),
            InstKind::Continue(body) => InstKind::Continue(self.regions[&body]),
            kind => kind,
        };
        let results = self.define(cursor, &results);
        cursor.push(kind, &operands, &results);
    }

    /// New values that stand for these from now on.
    pub fn define(&mut self, cursor: &mut Cursor<'_>, old: &[ValueId]) -> Values {
        let like = |&value: &ValueId| match self.source.array(value) {
            Some(array) => {
                // A checkpoint copies a whole array, so none may be undefined.
                let space =
                    if array.space == Space::Provided(Provision::Temporary) { Space::Private } else { array.space };
                cursor.function.new_array(Array { dims: self.values(&array.dims), space, ..array.clone() })
            }
            None => cursor.function.new_scalar(self.source.ty(value)),
        };
        let new: Values = old.iter().map(like).collect();
        self.bind(old, &new);
        new
    }

    fn region(
        &mut self,
        cursor: &mut Cursor<'_>,
        old: RegionId,
        carried: &[ValueId],
        slice: &Slice<'_>,
        hook: Hook<'_>,
    ) -> RegionId {
        let original = &self.source.regions[old];
        let is_kept = |param: &ValueId| slice.needs(*param) || !carried.contains(param);
        let params = self.define(cursor, &Values::from_iter(original.params.iter().copied().filter(is_kept)));
        let mut inside = cursor.nested(&params);
        self.regions.insert(old, inside.region);
        self.insts(&mut inside, &original.insts, slice, hook);
        inside.region
    }
}
