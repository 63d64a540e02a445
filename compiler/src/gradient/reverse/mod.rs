//! Reverse mode.
//!
//! Each region is reversed alike. It starts with memory as the original had it on entry, and leaves memory so. A sweep
//! forwards works out what the partial derivatives need, and saves what that overwrites. A sweep backwards puts it back
//! and moves adjoints, and reverses each branch and loop in the same way when it comes to it.
//!
//! ```text
//! y[i] = a * x[i];        becomes        let d = y_adjoint[i]; y_adjoint[i] = 0.0;
//!                                        a_adjoint += d * x[i]; x_adjoint[i] += d * a;
//! ```
//!
//! So nothing passes from the original's launch to this kernel but its arguments.

mod checkpoints;
mod demands;
mod log;
mod loops;
mod recipes;
mod state;
mod stencils;
mod sums;
mod tasks;
mod transposes;

use hashbrown::{HashMap, HashSet};
use wavefit_ir::Result;
use wavefit_ir::function::{Array, Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::activity::Activity;
use super::replay::Replay;
use super::rules::{Applied, chain};
use super::slice::Slice;
use super::tree::Tree;
use super::{Mode, add_parameter, arrays, emptied, parameter_name};
use crate::analysis::{Definitions, free_values};
use crate::transform::{Cursor, access_plainly};
use demands::Demands;
use state::Saved;
use tasks::Task;

/// Gives the arrays whose contents it needs, too.
pub fn reverse(source: &Function, tree: &Tree, activity: &Activity, inputs: &[ValueId]) -> Result<(Function, Values)> {
    let demands = Demands::of(source, tree, activity);
    demands.check()?;
    let (mut derived, mut shadows) = (emptied(source, "reverse"), HashMap::new());
    derived.results.clear();
    for &input in inputs {
        let shadow = derived.new_array(Array::new("", source.ty(input), source.dims(input), Space::Parameter));
        add_parameter(&mut derived, format!("{}_adjoint", parameter_name(source, input)), shadow);
        shadows.insert(input, shadow);
    }
    let (&end, insts) = source.regions[source.body].insts.split_last().expect("a region has a terminator");
    let mut seeds = Vec::new();
    for (place, &result) in source.operands(end).iter().enumerate().filter(|&(_, &own)| source.ty(own).is_float()) {
        let seed = derived.new_scalar(source.ty(result));
        add_parameter(&mut derived, format!("result_{place}_adjoint"), seed);
        seeds.push((result, seed));
    }

    let (replay, definitions) = (Replay::new(source, tree), Definitions::of(source));
    let (adjoints, postponed, task) = Default::default();
    let mut reverser =
        Reverser { source, tree, activity, demands: &demands, definitions, replay, shadows, adjoints, postponed, task };
    let cursor = &mut Cursor { region: derived.body, function: &mut derived, at: source.location.clone() };
    reverser.region(cursor, insts, &seeds);
    for input in inputs {
        if let Some(adjoint) = reverser.adjoints.remove(input) {
            access_plainly(cursor, Op::AtomicAdd, &[reverser.shadows[input], adjoint]);
        }
    }
    cursor.push(InstKind::Return, &[], &[]);
    Ok((derived, demands.slice(insts).read().collect()))
}

struct Reverser<'a> {
    source: &'a Function,
    tree: &'a Tree,
    activity: &'a Activity,
    demands: &'a Demands<'a>,
    definitions: Definitions,
    replay: Replay<'a>,
    /// The array of each array's adjoints.
    shadows: HashMap<ValueId, ValueId>,
    /// The adjoint so far of each scalar, in the region that is being built. Any other is zero.
    adjoints: HashMap<ValueId, ValueId>,
    /// The loads whose adjoints the loop around them sums first.
    postponed: HashSet<InstId>,
    /// What is being reversed, if that is one thread's work.
    task: Option<Task>,
}

/// How to put back what an instruction overwrote.
enum Undo {
    Nothing,
    /// A place, and its old value.
    Element(Values, ValueId),
    State(Saved),
}

impl<'a> Reverser<'a> {
    /// Reverses instructions. `seeds` are values, each with an adjoint that it starts with.
    fn region(&mut self, cursor: &mut Cursor<'_>, insts: &[InstId], seeds: &[(ValueId, ValueId)]) {
        let slice = self.demands.slice(insts);
        let undos = Vec::from_iter(insts.iter().map(|&inst| self.forwards(cursor, inst, &slice)));
        seeds.iter().for_each(|&(value, seed)| self.accumulate(cursor, value, seed));
        for (&inst, undo) in insts.iter().zip(undos).rev() {
            cursor.at = self.source.location(inst).cloned();
            match undo {
                Undo::Nothing => {}
                Undo::Element(place, old) => arrays::store(cursor, &place, old),
                Undo::State(saved) => saved.restore_only(cursor),
            }
            if self.demands.involves(inst) && !self.postponed.contains(&inst) {
                self.backwards(cursor, inst);
            }
        }
    }

    fn forwards(&mut self, cursor: &mut Cursor<'_>, inst: InstId, slice: &Slice<'a>) -> Undo {
        if !slice.keeps(inst) {
            return Undo::Nothing;
        }
        cursor.at = self.source.location(inst).cloned();
        match self.source.kind(inst) {
            InstKind::Op(op) if op.effect().writes() => {
                let operands = self.replay.values(self.source.operands(inst));
                let old = access_plainly(cursor, op, &operands);
                Undo::Element(operands[..=self.source.place(inst).1.len()].into(), old)
            }
            kind if kind.regions().next().is_some() => {
                let slice = slice.narrowed(inst);
                if !slice.keeps(inst) {
                    return Undo::Nothing;
                }
                let saved = self.save_only(cursor, inst, &slice);
                self.run(cursor, &[inst], &slice, &saved);
                Undo::State(saved)
            }
            kind => {
                self.replay.inst(cursor, inst, slice, &mut |_, _, _| false);
                if kind == InstKind::Local {
                    self.declared(cursor, inst, slice);
                }
                Undo::Nothing
            }
        }
    }

    /// Declares the adjoints of an array that has just been declared.
    fn declared(&mut self, cursor: &mut Cursor<'_>, inst: InstId, slice: &Slice<'_>) {
        let (source, mut undefined) = (self.source, Values::new());
        let array = source.results(inst)[0];
        if self.demands.involves(inst) {
            let base = Some(self.tree.base(array)).filter(|&base| base != array).map(|base| self.shadows[&base]);
            let shadow = arrays::declare_beside(cursor, self.replay.value(array), "adjoint", base);
            self.shadows.insert(array, shadow);
            undefined.push(shadow);
        }
        if let (Some(Space::Shared), Some(task)) = (source.space(array), &self.task) {
            // What a write overwrites is saved, so it must be defined.
            let is_written = slice.writes(task.inst).any(|write| source.operands(write)[0] == array);
            undefined.extend(is_written.then(|| self.replay.value(array)));
            undefined.into_iter().for_each(|own| task.zero_shared(cursor, own));
        }
    }

    fn backwards(&mut self, cursor: &mut Cursor<'_>, inst: InstId) {
        match self.source.kind(inst) {
            InstKind::Op(Op::Barrier) => cursor.effect(Op::Barrier, &[]),
            InstKind::Op(op) if op.effect().has_place() => self.access(cursor, inst, op),
            InstKind::Op(op) => self.operation(cursor, inst, op),
            InstKind::Parallel(body) => self.parallel(cursor, inst, body),
            InstKind::Local => {}
            _ if self.task.is_none() && !self.tree.launches(inst) => self.serial_task(cursor, inst),
            InstKind::If(then, otherwise) => self.branch(cursor, inst, [then, otherwise]),
            InstKind::For(body) | InstKind::Loop(body) => self.serial_loop(cursor, inst, body),
            kind => unreachable!("{kind:?} has no adjoint"),
        }
    }

    fn accumulate(&mut self, cursor: &mut Cursor<'_>, value: ValueId, part: ValueId) {
        if self.activity.is_active(value) && cursor.known(part) != Some(0) {
            let sum = self.adjoints.get(&value).map_or(part, |&sum| cursor.add(sum, part));
            self.adjoints.insert(value, sum);
        }
    }

    /// The adjoints of values, which start at zero again.
    fn take(&mut self, cursor: &mut Cursor<'_>, values: &[ValueId]) -> Values {
        let take =
            |value: &ValueId| self.adjoints.remove(value).unwrap_or_else(|| cursor.function.zero(cursor.ty(*value)));
        values.iter().map(take).collect()
    }

    /// The active scalars that the regions of an instruction take from outside it.
    fn captured(&self, inst: InstId) -> Values {
        let regions = self.source.kind(inst).regions().flat_map(|region| &self.source.regions[region].insts);
        let is_captured = |&value: &ValueId| {
            self.activity.is_active(value)
                && self.source.array(value).is_none()
                && !self.tree.is_defined_in(value, inst)
        };
        free_values(self.source, &Vec::from_iter(regions.copied())).into_iter().filter(is_captured).collect()
    }

    /// Reverses instructions in a region of their own, and gives the adjoints that `wanted` then have.
    fn nested(
        &mut self,
        cursor: &mut Cursor<'_>,
        insts: &[InstId],
        seeds: &[(ValueId, ValueId)],
        wanted: &[ValueId],
    ) -> Values {
        let (outer, at) = (std::mem::take(&mut self.adjoints), cursor.at.clone());
        self.region(cursor, insts, seeds);
        let found = self.take(cursor, wanted);
        (self.adjoints, cursor.at) = (outer, at);
        found
    }

    fn operation(&mut self, cursor: &mut Cursor<'_>, inst: InstId, op: Op) {
        let (operands, result) = (self.source.operands(inst), self.source.results(inst)[0]);
        let Some(seed) = self.adjoints.remove(&result) else { return };
        let applied = Applied {
            op,
            operands: self.replay.values(operands),
            result: self.replay.value(result),
            may_be_discarded: self.activity.may_be_discarded(result),
            may_meet_pole: self.activity.may_meet_pole(result),
        };
        for (place, &operand) in operands.iter().enumerate() {
            if self.activity.is_active(operand)
                && let Some(part) = chain(cursor, Mode::Reverse, &applied, place, seed)
            {
                self.accumulate(cursor, operand, part);
            }
        }
    }

    fn access(&mut self, cursor: &mut Cursor<'_>, inst: InstId, op: Op) {
        let (array, indices, written) = self.source.place(inst);
        let place = [&[self.shadows[&array]], &self.replay.values(indices)[..]].concat();
        if op == Op::Load {
            let Some(adjoint) = self.adjoints.remove(&self.source.results(inst)[0]) else { return };
            if self.task.as_mut().is_some_and(|task| {
                task.elsewhere.contains(&inst) || task.stencils.take(cursor, inst, &task.position, adjoint)
            }) {
                return;
            }
            let operands = [&place[..], &[adjoint]].concat();
            match self.task.as_ref().is_some_and(|task| task.contended.contains(&array)) {
                true => cursor.op(Op::AtomicAdd, &operands),
                false => access_plainly(cursor, Op::AtomicAdd, &operands),
            };
            return;
        }
        let mut adjoint = cursor.op(Op::Load, &place);
        if op == Op::Store {
            let zero = cursor.function.zero(cursor.ty(adjoint));
            arrays::store(cursor, &place, zero);
        } else if op == Op::AtomicSub {
            adjoint = cursor.op(Op::Neg, &[adjoint]);
        }
        self.accumulate(cursor, written[0], adjoint);
    }

    fn branch(&mut self, cursor: &mut Cursor<'_>, inst: InstId, arms: [RegionId; 2]) {
        let (source, captured) = (self.source, self.captured(inst));
        let (before, given) = (self.take(cursor, &captured), self.take(cursor, source.results(inst)));
        let after = cursor.branch(self.replay.value(source.operands(inst)[0]), |arm, holds| {
            let (&end, insts) =
                source.regions[arms[usize::from(!holds)]].insts.split_last().expect("it has a terminator");
            let seeds = pairs(&captured, &before).chain(pairs(source.operands(end), &given));
            self.nested(arm, insts, &Vec::from_iter(seeds), &captured)
        });
        self.adjoints.extend(pairs(&captured, &after));
    }
}

fn pairs<'v>(values: &'v [ValueId], others: &'v [ValueId]) -> impl Iterator<Item = (ValueId, ValueId)> + use<'v> {
    values.iter().copied().zip(others.iter().copied())
}
