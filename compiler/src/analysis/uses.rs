//! What code defines and uses.

use cranelift_entity::SecondaryMap;
use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, Space, ValueId};
use wavefit_ir::op::{Effect, Op};

/// The instruction that defines each result.
#[derive(Default)]
pub struct Definitions(SecondaryMap<ValueId, Option<InstId>>);

impl Definitions {
    pub fn of(function: &Function) -> Definitions {
        let mut definitions = Definitions::default();
        function.all_insts().for_each(|inst| definitions.add(function, inst));
        definitions
    }

    pub fn add(&mut self, function: &Function, inst: InstId) {
        for &result in function.results(inst) {
            self.0[result] = Some(inst);
        }
    }

    pub fn get(&self, value: ValueId) -> Option<InstId> {
        self.0[value]
    }

    /// The operation that gives a value, with its operands.
    pub fn op<'f>(&self, function: &'f Function, value: ValueId) -> Option<(Op, &'f [ValueId])> {
        let inst = self.get(value)?;
        if let InstKind::Op(op) = function.kind(inst) { Some((op, function.operands(inst))) } else { None }
    }
}

/// The values, other than constants, that instructions use and do not define, in the order of their first use.
pub fn free_values(function: &Function, insts: &[InstId]) -> Vec<ValueId> {
    let (mut seen, mut free) = (HashSet::new(), Vec::new());
    for inst in function.walk(insts) {
        free.extend(
            function.operands(inst).iter().filter(|&&value| function.constant(value).is_none() && seen.insert(value)),
        );
        seen.extend(function.results(inst));
        seen.extend(function.kind(inst).regions().flat_map(|region| &function.regions[region].params));
    }
    free
}

/// Whether any operation among these instructions, nested ones too, has such an effect.
pub fn has_effect(function: &Function, insts: &[InstId], is_wanted: impl Fn(Effect) -> bool) -> bool {
    function.walk(insts).any(|inst| function.kind(inst).effect().is_some_and(&is_wanted))
}

/// Whether a task can tell what block it is in.
pub fn sees_block(task: &Function) -> bool {
    task.arrays.values().any(|array| array.space == Space::Shared)
        || has_effect(task, &task.regions[task.body].insts, Effect::needs_block)
}

/// The wanted instructions, and those of `all` that they need.
pub fn with_sources(function: &Function, all: &[InstId], wanted: impl Iterator<Item = InstId>) -> HashSet<InstId> {
    let (mut found, mut needed) = (HashSet::from_iter(wanted), HashSet::<ValueId>::new());
    for &inst in all.iter().rev() {
        if found.contains(&inst) || function.results(inst).iter().any(|result| needed.contains(result)) {
            found.insert(inst);
            needed.extend(free_values(function, &[inst]));
        }
    }
    found
}
