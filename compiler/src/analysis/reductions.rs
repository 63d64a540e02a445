//! Finds the atomics of a parallel loop that a block can gather before it touches global memory.
//!
//! An atomic whose result is unused may be put off to the end of its block, if nothing in the task can tell: the array
//! is accessed by nothing else, its atomics on an element all commute, and there is no fence or barrier. That no other
//! array overlaps it is a fact of the launch.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::TABLE_ELEMENTS;

/// Each takes vector registers for the whole loop.
const MOST_ACCUMULATORS: usize = 16;
const MOST_TABLES: usize = 2;

/// What a block gathers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reduction {
    pub array: ValueId,
    /// The atomic that it ends in. A subtraction counts as a sum.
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

fn commuting(kind: InstKind) -> Option<Op> {
    match kind {
        InstKind::Op(Op::AtomicSub) => Some(Op::AtomicAdd),
        InstKind::Op(
            op @ (Op::AtomicAdd | Op::AtomicMin | Op::AtomicMax | Op::AtomicAnd | Op::AtomicOr | Op::AtomicXor),
        ) => Some(op),
        _ => None,
    }
}

impl Reductions {
    pub fn find(task: &Function, body: RegionId) -> Reductions {
        let (mut used, mut inner) = (HashSet::<ValueId>::new(), HashSet::<ValueId>::new());
        let mut accesses: HashMap<ValueId, Vec<InstId>> = HashMap::new();
        for inst in task.all_insts() {
            used.extend(task.operands(inst));
            match task.kind(inst).effect() {
                Some(Effect::Fence | Effect::Block | Effect::Wave) => return Reductions::default(),
                Some(effect) if effect.has_place() => accesses.entry(task.operands(inst)[0]).or_default().push(inst),
                _ => {}
            }
        }
        inner.extend(&task.regions[body].params);
        for inst in task.walk(&task.regions[body].insts) {
            inner.extend(
                task.results(inst)
                    .iter()
                    .chain(task.kind(inst).regions().flat_map(|region| &task.regions[region].params)),
            );
        }

        let mut found = Reductions::default();
        for param in &task.params {
            let Some(sites) = accesses.get(&param.value) else { continue };
            let op = |inst: InstId| commuting(task.kind(inst)).filter(|_| !used.contains(&task.results(inst)[0]));
            let Some(ops) = sites.iter().map(|&inst| op(inst)).collect::<Option<Vec<_>>>() else { continue };
            let is_one_op = ops.iter().all(|&op| op == ops[0]);
            if !is_one_op && !is_one_op_an_element(task, sites, &ops) {
                continue;
            }
            for (&inst, op) in sites.iter().zip(ops) {
                let (array, indices, _) = task.place(inst);
                let is_fixed = indices.iter().all(|index| !inner.contains(index));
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
