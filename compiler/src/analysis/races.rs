//! Finds the plain updates of a parallel task that several iterations surely make of one element.

use wavefit_ir::function::{Function, InstId, InstKind, Space, ValueId};
use wavefit_ir::op::Op;

use super::{Nest, with_sources};

/// The stores, such as `x[0] = x[0] + v`.
pub fn lost_updates(task: &Function) -> Vec<InstId> {
    let Some((parallel, body)) = task.parallel_loop() else { return Vec::new() };
    let (insts, indices) = (Vec::from_iter(task.walk(&[parallel]).skip(1)), &task.regions[body].params);
    let is_suspect = |&inst: &InstId| {
        task.kind(inst) == InstKind::Op(Op::Store)
            && task.space(task.operands(inst)[0]) == Some(Space::Parameter)
            && indices.iter().any(|index| !task.place(inst).1.contains(index))
    };
    let suspects = Vec::from_iter((0..insts.len()).filter(|&place| is_suspect(&insts[place])));
    let Some(nest) = suspects.first().and_then(|_| Nest::of(task)) else { return Vec::new() };
    let axes = indices.iter().zip(nest.bounds(task)).filter(|&(_, bounds)| task.constant_extent(bounds) != Some(1));
    let indices = Vec::from_iter(axes.map(|(&index, _)| index));

    let is_lost = |&place: &usize| {
        let (store, earlier) = (insts[place], &insts[..place]);
        let element = task.operands(store).split_last().expect("a store has a value").1;
        let is_shared_along = |&index: &ValueId| {
            let singles_out = |&own: &InstId| {
                matches!(task.kind(own), InstKind::If(..)) && may_hold_once(task, &nest, task.operands(own)[0], index)
            };
            element[1..].iter().all(|&own| !nest.follows(own, index) && !nest.sees_writes(own))
                && !earlier.iter().any(singles_out)
        };
        let is_own_load = |own: &InstId| task.kind(*own) == InstKind::Op(Op::Load) && task.operands(*own) == element;
        indices.iter().any(is_shared_along) && with_sources(task, &insts, [store].into_iter()).iter().any(is_own_load)
    };
    suspects.into_iter().filter(is_lost).map(|place| insts[place]).collect()
}

/// Whether a condition that follows an index is of a kind that may hold in only one iteration, as `i == 0` does.
fn may_hold_once(task: &Function, nest: &Nest, condition: ValueId, index: ValueId) -> bool {
    nest.follows(condition, index)
        && match nest.definitions.op(task, condition) {
            Some((Op::Lt | Op::Le | Op::Gt | Op::Ge, &[a, _])) => !task.ty(a).is_float(),
            _ => true,
        }
}
