//! Finds the counters that all the iterations of a wave can advance with one atomic.
//!
//! Such an atomic adds an integer to an element, and both are the same in every iteration. It stands in the loop's own
//! body, or in a branch there that only computes and reads before it. So each iteration's part is known from the
//! branch's condition, and the atomic can go ahead of the branch.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId};
use wavefit_ir::op::{Effect, Op};

use super::Reductions;

#[derive(Debug)]
pub struct Counter {
    pub atomic: InstId,
    /// The instruction of the loop's body that is the atomic, or has it.
    pub within: InstId,
    /// The branch's condition, and what that is where the atomic runs.
    pub condition: Option<(ValueId, bool)>,
    /// The arrays that the branch reads first, none of which may overlap the counter.
    pub overtaken: Vec<ValueId>,
}

impl Counter {
    pub fn find(task: &Function, body: RegionId, reductions: &Reductions) -> Vec<Counter> {
        let region = &task.regions[body];
        // A fence orders a thread's own atomics, and not those that another lane makes for it.
        if task.all_insts().any(|inst| task.kind(inst).effect() == Some(Effect::Fence)) {
            return Vec::new();
        }
        let results = task.walk(&region.insts).flat_map(|inst| task.results(inst));
        let inner: HashSet<ValueId> = results.chain(&region.params).copied().collect();
        let is_counter = |inst: InstId| {
            let operands = task.operands(inst);
            matches!(task.kind(inst), InstKind::Op(Op::AtomicAdd | Op::AtomicSub))
                && task.array(operands[0]).is_some_and(|array| array.space == Space::Parameter)
                && task.ty(operands[0]).is_integer()
                && operands.iter().all(|operand| !inner.contains(operand))
                && !reductions.sites.contains_key(&inst)
        };

        let mut found = Vec::new();
        for &within in &region.insts {
            if is_counter(within) {
                found.push(Counter { atomic: within, within, condition: None, overtaken: Vec::new() });
            }
            let InstKind::If(then, otherwise) = task.kind(within) else { continue };
            for (branch, holds) in [(then, true), (otherwise, false)] {
                let (insts, effect) = (&task.regions[branch].insts, |inst| task.kind(inst).effect());
                let first = insts.iter().position(|&inst| !matches!(effect(inst), Some(Effect::Pure | Effect::Read)));
                if let Some(first) = first.filter(|&first| is_counter(insts[first])) {
                    let reads = insts[..first].iter().filter(|&&inst| effect(inst) == Some(Effect::Read));
                    let overtaken = reads.map(|&inst| task.operands(inst)[0]).collect();
                    let condition = Some((task.operands(within)[0], holds));
                    found.push(Counter { atomic: insts[first], within, condition, overtaken });
                }
            }
        }
        found
    }
}
