//! Interleaves copies of a loop's body, instruction by instruction: the second half of unroll and jam.
//!
//! What has the same operands in several copies is done once, and so is a branch or a loop on which all agree. A copy
//! may be inactive: a stand-in, at some real iteration's indices, for one past the range's end. It then changes nothing.

use hashbrown::HashMap;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::Effect;

use super::{Cloner, Cursor};
use crate::analysis::{Nest, free_values, has_effect, runs_whole};

#[derive(Clone)]
pub struct Iteration {
    pub values: Cloner,
    /// A `bool`.
    pub is_active: ValueId,
}

#[derive(Clone)]
pub struct Jam {
    pub copies: Vec<Iteration>,
}

/// What a pass adds to the plain interleaving.
pub trait Rules {
    /// Builds an instruction in its own way, and gives its results in each copy in turn.
    fn special(&self, _: &mut Jam, _: &mut Cursor<'_>, _: InstId) -> Option<Values> {
        None
    }

    /// Whether a value may follow from memory that is written. An inactive copy reads none, so it has no true value.
    fn sees_writes(&self, _: ValueId) -> bool {
        false
    }
}

/// The rules where nothing is special.
impl Rules for Nest {
    fn sees_writes(&self, value: ValueId) -> bool {
        Nest::sees_writes(self, value)
    }
}

impl Jam {
    /// What stands for some values in each copy in turn.
    pub fn in_each(&self, values: &[ValueId]) -> Values {
        self.copies.iter().flat_map(|copy| copy.values.values(values)).collect()
    }

    /// The inverse of [`Jam::in_each`].
    pub fn bind(&mut self, old: &[ValueId], new: &[ValueId]) {
        self.copies.iter_mut().zip(new.chunks(old.len().max(1))).for_each(|(copy, own)| copy.values.bind(old, own));
    }

    pub fn bind_in_all(&mut self, old: &[ValueId], new: &[ValueId]) {
        self.copies.iter_mut().for_each(|copy| copy.values.bind(old, new));
    }

    pub fn insts(&mut self, cursor: &mut Cursor<'_>, rules: &dyn Rules, insts: &[InstId]) {
        for &inst in insts {
            cursor.at = cursor.function.location(inst).cloned().or(cursor.at.take());
            let values = rules.special(self, cursor, inst).unwrap_or_else(|| self.plainly(cursor, rules, inst));
            self.bind(cursor.function.results(inst), &values);
        }
    }

    /// Builds a region that has no other jump than its terminator, and gives that one's operands in each copy.
    pub fn region(&mut self, cursor: &mut Cursor<'_>, rules: &dyn Rules, region: RegionId) -> Values {
        let insts = cursor.function.regions[region].insts.clone();
        let (&end, others) = insts.split_last().expect("a region has a terminator");
        self.insts(cursor, rules, others);
        self.in_each(cursor.function.operands(end))
    }

    /// One loop for all copies, which start with these carried values.
    pub fn repeat(
        &mut self,
        cursor: &mut Cursor<'_>,
        rules: &dyn Rules,
        body: RegionId,
        bounds: [ValueId; 2],
        carried: &[ValueId],
    ) -> Values {
        let params = cursor.function.regions[body].params.clone();
        cursor.repeat(bounds, carried, |cursor, index, carried| {
            self.bind_in_all(&params[..1], &[index]);
            self.bind(&params[1..], carried);
            self.region(cursor, rules, body)
        })
    }

    /// The values, if they are the same in every copy and true in each.
    fn agreed(&self, rules: &dyn Rules, values: &[ValueId]) -> Option<Values> {
        let first = self.copies[0].values.values(values);
        let is_same = self.copies.iter().all(|copy| copy.values.values(values) == first);
        (is_same && !values.iter().any(|&value| rules.sees_writes(value))).then_some(first)
    }

    fn plainly(&mut self, cursor: &mut Cursor<'_>, rules: &dyn Rules, inst: InstId) -> Values {
        let function = &*cursor.function;
        let operands = function.operands(inst);
        let is_shared_whole = || {
            self.copies.len() > 1
                && can_share(function, inst)
                && self.agreed(rules, &free_values(function, &[inst])).is_some()
        };
        match function.kind(inst) {
            InstKind::If(then, otherwise)
                if both_yield(function, [then, otherwise])
                    && let Some(condition) = self.agreed(rules, operands)
                    && !is_shared_whole() =>
            {
                cursor.branch(condition[0], |cursor, holds| {
                    self.region(cursor, rules, if holds { then } else { otherwise })
                })
            }
            InstKind::For(body)
                if runs_whole(function, body)
                    && let Some(bounds) = self.agreed(rules, &operands[..2])
                    && !is_shared_whole() =>
            {
                let carried = self.in_each(&operands[2..]);
                self.repeat(cursor, rules, body, [bounds[0], bounds[1]], &carried)
            }
            _ => self.one_by_one(cursor, rules, inst),
        }
    }

    /// Copies an instruction whole, for each. Neighbours that are active together share one guard.
    pub fn one_by_one(&mut self, cursor: &mut Cursor<'_>, rules: &dyn Rules, inst: InstId) -> Values {
        let function = &*cursor.function;
        let (free, results) = (free_values(function, &[inst]), Values::from(function.results(inst)));
        let (is_guarded, is_shared) = (needs_guard(function, rules, inst), can_share(function, inst));
        let mut all = Values::new();
        for copies in self.copies.chunk_by_mut(|a, b| !is_guarded || a.is_active == b.is_active) {
            let is_active = if is_guarded { copies[0].is_active } else { cursor.function.intern(true) };
            let (mut made, count) = (HashMap::<Values, Values>::new(), copies.len());
            all.extend(cursor.guarded(is_active, &results.repeat(count), |cursor| {
                let mut build = |values: &mut Cloner| {
                    values.inst(cursor, inst);
                    values.values(&results)
                };
                let own = |Iteration { values, .. }: &mut Iteration| match is_shared {
                    true => made.entry(values.values(&free)).or_insert_with(|| build(values)).clone(),
                    false => build(values),
                };
                copies.iter_mut().flat_map(own).collect()
            }));
        }
        all
    }
}

pub fn both_yield(function: &Function, arms: [RegionId; 2]) -> bool {
    arms.iter().all(|&arm| function.regions[arm].insts.last().is_some_and(|&end| function.kind(end) == InstKind::Yield))
}

fn can_share(function: &Function, inst: InstId) -> bool {
    function.walk(&[inst]).all(|own| match function.kind(own) {
        InstKind::Op(op) => matches!(op.effect(), Effect::Pure | Effect::Read),
        InstKind::Local | InstKind::Print(_) | InstKind::Assert(_) => false,
        _ => true,
    })
}

/// Whether an inactive copy must skip an instruction: it has an effect, or it might go astray on untrue values.
pub fn needs_guard(function: &Function, rules: &dyn Rules, inst: InstId) -> bool {
    let may_stray = function.walk(&[inst]).any(|own| {
        matches!(function.kind(own), InstKind::For(_) | InstKind::Loop(_))
            || function.kind(own).effect() == Some(Effect::Read)
    });
    has_effect(function, &[inst], |effect| !effect.is_removable())
        || (may_stray && free_values(function, &[inst]).into_iter().any(|value| rules.sees_writes(value)))
}
