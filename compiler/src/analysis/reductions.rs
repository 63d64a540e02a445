//! Finds the atomics of a parallel loop that can be privatised: combined within a block before they reach global memory.
//!
//! An atomic whose result is unused may be put off to the end of its block, if nothing in the task can tell: the array
//! is accessed by nothing else, its atomics on an element all commute, and there is no fence or barrier. That no other
//! array overlaps it is a fact of the launch.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::TABLE_ELEMENTS;

use super::free_values;

/// Each takes vector registers for the whole loop.
const MOST_ACCUMULATORS: usize = 16;
const MOST_TABLES: usize = 2;

/// An element or an array of which a block has its own copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reduction {
    pub array: ValueId,
    /// The pure operation that combines its updates.
    pub op: Op,
    /// Its element, which each thread accumulates in a register. `None` for a copy of the array in shared memory.
    pub indices: Option<Values>,
}

#[derive(Debug, Default)]
pub struct Reductions {
    pub all: Vec<Reduction>,
    /// The reduction that each atomic belongs to.
    pub sites: HashMap<InstId, usize>,
}

impl Reductions {
    /// With `is_scheduled`, the barriers and wave operations are a schedule's, which no atomic can observe.
    pub fn find(task: &Function, parallel: InstId, is_scheduled: bool) -> Reductions {
        let mut used = HashSet::<ValueId>::new();
        let mut accesses: HashMap<ValueId, Vec<InstId>> = HashMap::new();
        for inst in task.all_insts() {
            used.extend(task.operands(inst));
            match task.kind(inst).effect() {
                Some(Effect::Fence | Effect::Block | Effect::Wave) if !is_scheduled => return Reductions::default(),
                Some(effect) if effect.has_place() => accesses.entry(task.operands(inst)[0]).or_default().push(inst),
                _ => {}
            }
        }
        let outer: HashSet<_> = free_values(task, &[parallel]).into_iter().collect();

        let mut found = Reductions::default();
        for param in &task.params {
            let Some(sites) = accesses.get(&param.value) else { continue };
            let op = |inst: InstId| match task.kind(inst) {
                InstKind::Op(op) => op.commuting().filter(|_| !used.contains(&task.results(inst)[0])),
                _ => None,
            };
            let Some(ops) = sites.iter().map(|&inst| op(inst)).collect::<Option<Vec<_>>>() else { continue };
            let is_one_op = ops.iter().all(|&op| op == ops[0]);
            if !is_one_op && !is_one_op_an_element(task, sites, &ops) {
                continue;
            }
            for (&inst, op) in sites.iter().zip(ops) {
                let (array, indices, _) = task.place(inst);
                let is_fixed = indices.iter().all(|&index| outer.contains(&index) || task.constant(index).is_some());
                if is_fixed || (is_one_op && may_be_table(task, array)) {
                    found.add(inst, Reduction { array, op, indices: is_fixed.then(|| indices.into()) });
                }
            }
        }
        found
    }

    fn add(&mut self, site: InstId, reduction: Reduction) {
        let alike = self.all.iter().filter(|other| other.indices.is_some() == reduction.indices.is_some()).count();
        if !self.all.contains(&reduction)
            && alike < if reduction.indices.is_some() { MOST_ACCUMULATORS } else { MOST_TABLES }
        {
            self.all.push(reduction.clone());
        }
        self.sites.extend(self.all.iter().position(|other| *other == reduction).map(|place| (site, place)));
    }

    /// The arrays that have a copy in shared memory.
    pub fn tables(&self) -> impl Iterator<Item = ValueId> {
        self.all.iter().filter(|reduction| reduction.indices.is_none()).map(|reduction| reduction.array)
    }
}

/// Whether every index is a constant, and no element has atomics of two kinds.
fn is_one_op_an_element(task: &Function, sites: &[InstId], ops: &[Op]) -> bool {
    let mut kinds = HashMap::new();
    sites.iter().zip(ops).all(|(&inst, &op)| {
        let element: Option<Vec<_>> =
            task.place(inst).1.iter().map(|&index| Some(task.constant(index)?.integer())).collect();
        element.is_some_and(|element| *kinds.entry(element).or_insert(op) == op)
    })
}

fn may_be_table(task: &Function, array: ValueId) -> bool {
    let has_own_shared_memory = task.arrays.values().any(|array| array.space == Space::Shared);
    !has_own_shared_memory && task.array_bytes(array) <= TABLE_ELEMENTS * task.ty(array).bytes() as u64
}
