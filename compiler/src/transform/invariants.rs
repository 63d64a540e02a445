//! Moves the integer arithmetic that is the same in every iteration out of a task's parallel loop.
//!
//! ```text
//! parallel for i in 0..n { atomic_add(y[m + 1], 1); }    becomes    let k = m + 1; parallel for i in 0..n { atomic_add(y[k], 1); }
//! ```
//!
//! Later passes can then name such an element before or after the loop.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind};
use wavefit_ir::op::{Effect, Op};

use crate::analysis::free_values;

pub fn move_invariants(task: &mut Function) {
    let Some((parallel, _)) = task.parallel_loop() else { return };
    let mut outer: HashSet<_> = free_values(task, &[parallel]).into_iter().collect();
    let is_invariant = |&inst: &InstId| {
        // A division is too long to be done where a branch might have skipped it.
        let is_cheap = matches!(task.kind(inst), InstKind::Op(op) if op.effect() == Effect::Pure && op != Op::Div && op != Op::Rem);
        is_cheap
            && task.ty(task.results(inst)[0]).is_integer()
            && task.operands(inst).iter().all(|&value| outer.contains(&value) || task.constant(value).is_some())
            && outer.insert(task.results(inst)[0])
    };
    let invariants: Vec<_> = task.walk(&[parallel]).filter(is_invariant).collect();
    let moved: HashSet<_> = invariants.iter().copied().collect();
    task.regions.values_mut().for_each(|region| region.insts.retain(|inst| !moved.contains(inst)));
    let (body, place) = (task.body, task.position(parallel));
    task.regions[body].insts.splice(place..place, invariants);
}
