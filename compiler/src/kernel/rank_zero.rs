//! Gives each array of rank 0 in a task an axis of length 1, so that every later pass finds an index.

use wavefit_ir::Scalar;
use wavefit_ir::function::Function;
use wavefit_ir::op::Effect;

pub fn add_axes(task: &mut Function) {
    if task.arrays.values().all(|array| !array.dims.is_empty()) {
        return;
    }
    let (zero, one) = (task.zero(Scalar::I64), task.intern(1i64));
    for inst in Vec::from_iter(task.all_insts()) {
        let (kind, operands) = (task.kind(inst), task.operands(inst));
        if kind.effect().is_some_and(Effect::has_place) && task.rank(operands[0]) == 0 {
            task.rewrite(inst, kind, &[&[operands[0], zero], &operands[1..]].concat());
        }
    }
    task.arrays.values_mut().filter(|array| array.dims.is_empty()).for_each(|array| array.dims.push(one));
}
