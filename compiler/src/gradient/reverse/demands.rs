//! Which instructions move adjoints, and which of the original's values that takes.

use cranelift_entity::{EntitySet, SecondaryMap};
use wavefit_ir::Result;
use wavefit_ir::function::{Function, InstId, InstKind, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use crate::analysis::free_values;
use crate::gradient::Mode;
use crate::gradient::activity::Activity;
use crate::gradient::refusals::{DEPENDS_ON_ORDER, refuse};
use crate::gradient::rules::{Applied, chain};
use crate::gradient::slice::{Need, Slice};
use crate::gradient::tree::Tree;
use crate::transform::Cursor;

pub struct Demands<'a> {
    source: &'a Function,
    tree: &'a Tree,
    involved: EntitySet<InstId>,
    values: SecondaryMap<InstId, Values>,
}

impl<'a> Demands<'a> {
    pub fn of(source: &'a Function, tree: &'a Tree, activity: &Activity) -> Self {
        let mut demands = Demands { source, tree, involved: EntitySet::new(), values: SecondaryMap::new() };
        let mut scratch = source.clone();
        for &inst in &tree.order {
            let is_active = |values: &[ValueId]| values.iter().any(|&value| activity.is_active(value));
            demands.values[inst] = match source.kind(inst) {
                InstKind::Op(_) if !activity.concerns(source, inst) => continue,
                InstKind::Op(op) if op.effect().has_place() => source.place(inst).1.into(),
                InstKind::Op(op) => used_by_partials(&mut scratch, activity, inst, op),
                InstKind::Local if is_active(source.results(inst)) => source.results(inst).into(),
                _ if is_active(source.results(inst)) || is_active(tree.receivers(source, inst)) => Values::new(),
                _ => continue,
            };
            demands.involve(inst);
        }
        // Adjoints pass between threads wherever values did.
        for barrier in tree.barriers(0..tree.order.len()) {
            if tree.task(barrier).is_some_and(|task| demands.involves(task)) {
                demands.involve(barrier);
            }
        }
        demands
    }

    fn involve(&mut self, inst: InstId) {
        for own in [inst].into_iter().chain(self.tree.ancestors(inst)) {
            if !self.involved.insert(own) {
                return;
            }
        }
    }

    pub fn involves(&self, inst: InstId) -> bool {
        self.involved.contains(inst)
    }

    /// What must run again to reverse neighbouring instructions.
    pub fn slice(&self, insts: &[InstId]) -> Slice<'a> {
        let involved = self.tree.order[self.tree.span_of(insts)].iter().filter(|&&inst| self.involves(inst));
        let needs = involved.flat_map(|&inst| {
            let steering = self.source.kind(inst).regions().next().map(|_| Need::Inst(inst));
            self.values[inst].iter().copied().map(Need::Value).chain(steering)
        });
        Slice::of(self.source, self.tree, insts, needs)
    }

    /// Refuses a kernel in which what must run again might not run the same, or could not be undone.
    pub fn check(&self) -> Result<()> {
        let source = self.source;
        if let Some(inst) = self.slice(&source.regions[source.body].insts).race() {
            return Err(refuse(source, inst, DEPENDS_ON_ORDER));
        }
        for &task in &self.tree.order {
            if matches!(source.kind(task), InstKind::Parallel(_)) && self.involves(task) && self.tree.has_barrier(task)
            {
                let is_atomic = |&inst: &InstId| source.kind(inst).effect() == Some(Effect::Atomic);
                if let Some(inst) = self.slice(&[task]).writes(task).find(is_atomic) {
                    let reason =
                        "its loop has a barrier, and the derivative needs a later load that may see what it wrote";
                    return Err(refuse(source, inst, reason));
                }
            }
        }
        Ok(())
    }
}

/// Builds an operation's adjoints aside, to see what they use.
fn used_by_partials(scratch: &mut Function, activity: &Activity, inst: InstId, op: Op) -> Values {
    let (operands, result) = (Values::from(scratch.operands(inst)), scratch.results(inst)[0]);
    let (seed, region) = (scratch.new_scalar(scratch.ty(result)), scratch.new_region(&[]));
    let applied = Applied { op, operands, result, may_be_discarded: false, may_meet_pole: true };
    let cursor = &mut Cursor { function: scratch, region, at: None };
    for place in (0..applied.operands.len()).filter(|&place| activity.is_active(applied.operands[place])) {
        chain(cursor, Mode::Reverse, &applied, place, seed);
    }
    free_values(scratch, &scratch.regions[region].insts).into_iter().filter(|&value| value != seed).collect()
}
