//! Copies instructions within their function.

use hashbrown::HashMap;
use wavefit_ir::function::{Array, InstId, InstKind, RegionId, ValueId, Values};

use super::Cursor;

/// What stands for each value and each jump in one copy. Whatever it has not been told of stands for itself.
#[derive(Clone, Default)]
pub struct Cloner {
    values: HashMap<ValueId, ValueId>,
    jumps: HashMap<InstKind, InstKind>,
}

impl Cloner {
    pub fn bind(&mut self, old: &[ValueId], new: &[ValueId]) {
        self.values.extend(old.iter().copied().zip(new.iter().copied()));
    }

    pub fn redirect(&mut self, old: InstKind, new: InstKind) {
        self.jumps.insert(old, new);
    }

    pub fn value(&self, old: ValueId) -> ValueId {
        self.values.get(&old).copied().unwrap_or(old)
    }

    pub fn values(&self, old: &[ValueId]) -> Values {
        old.iter().map(|&value| self.value(value)).collect()
    }

    pub fn inst(&mut self, cursor: &mut Cursor<'_>, inst: InstId) {
        let operands = self.values(cursor.function.operands(inst));
        let kind = match cursor.function.kind(inst) {
            InstKind::If(then, otherwise) => InstKind::If(self.region(cursor, then), self.region(cursor, otherwise)),
            InstKind::For(body) => InstKind::For(self.region(cursor, body)),
            InstKind::Loop(body) => InstKind::Loop(self.region(cursor, body)),
            InstKind::Parallel(body) => InstKind::Parallel(self.region(cursor, body)),
            InstKind::Map(body) => InstKind::Map(self.region(cursor, body)),
            kind => self.jumps.get(&kind).copied().unwrap_or(kind),
        };
        let results = self.define(cursor, Values::from(cursor.function.results(inst)));
        let at = cursor.function.location(inst).cloned();
        cursor.function.append(cursor.region, kind, &operands, &results, at.as_ref());
    }

    /// Copies a loop's body from one of its instructions on, as straight code. Gives what it hands to the next iteration,
    /// which has the types of `carried`.
    pub fn iteration(&mut self, cursor: &mut Cursor<'_>, body: RegionId, from: usize, carried: &[ValueId]) -> Values {
        let (insts, next) = (cursor.function.regions[body].insts[from..].to_vec(), InstKind::Continue(body));
        let first_end = cursor.function.walk(&insts).find(|&inst| cursor.function.kind(inst) == next);
        if let Some((&last, others)) = insts.split_last().filter(|&(&last, _)| first_end == Some(last)) {
            others.iter().for_each(|&inst| self.inst(cursor, inst));
            return self.values(cursor.function.operands(last));
        }
        let mut once = cursor.nested(&[]);
        let region = once.region;
        self.redirect(next, InstKind::Break(region));
        insts.iter().for_each(|&inst| self.inst(&mut once, inst));
        let results = cursor.new_values(carried);
        cursor.push(InstKind::Loop(region), &[], &results);
        results
    }

    fn define(&mut self, cursor: &mut Cursor<'_>, old: Values) -> Values {
        let function = &mut *cursor.function;
        let like = |&value: &ValueId| match function.array(value) {
            Some(array) => function.new_array(Array { dims: self.values(&array.dims), ..array.clone() }),
            None => function.new_value(function.whole_type(value)),
        };
        let new: Values = old.iter().map(like).collect();
        self.bind(&old, &new);
        new
    }

    fn region(&mut self, cursor: &mut Cursor<'_>, old: RegionId) -> RegionId {
        let original = cursor.function.regions[old].clone();
        let params = self.define(cursor, original.params);
        let mut inside = cursor.nested(&params);
        self.redirect(InstKind::Break(old), InstKind::Break(inside.region));
        self.redirect(InstKind::Continue(old), InstKind::Continue(inside.region));
        original.insts.iter().for_each(|&inst| self.inst(&mut inside, inst));
        inside.region
    }
}
