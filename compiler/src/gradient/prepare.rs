//! Brings a kernel to the form that differentiation starts from: no calls, views or fragments, and short loops written out.

use wavefit_ir::function::{Function, InstId, InstKind, Provision, Space, Values};
use wavefit_ir::op::Op;
use wavefit_ir::{ErrorKind, Module, Result, sweep};

use super::{Differentiation, Mode};
use crate::analysis::Aliasing;
use crate::kernel::{resolve_views, spell_out_fragments};
use crate::transform::{inline_calls, rewrite, simplify, unroll_short_loops};

/// A loop that is written out needs no checkpoints. These are its most iterations, and the operations that it may become.
const MOST_TRIPS: u64 = 4;
const MOST_OPERATIONS: u64 = 2000;

pub fn prepare(module: &Module, original: &Function, request: &Differentiation) -> Result<Function> {
    let mut kernel = inline_calls(module, original, &[], None)?;
    resolve_views(&mut kernel, false)?;
    kernel.all_insts().try_for_each(|inst| check_supported(&kernel, inst))?;
    spell_out_fragments(&mut kernel);
    stop_at_constants(&mut kernel, &request.constants);
    unroll_short_loops(&mut kernel, MOST_TRIPS, MOST_OPERATIONS);

    // A load that is made once has its adjoint added once. Simplification takes an alias to overlap nothing.
    let may_overlap = |space: Space| {
        space == Space::Provided(Provision::Alias)
            || (space == Space::Provided(Provision::Field) && !request.arrays_are_apart)
    };
    if !kernel.arrays.values().any(|array| may_overlap(array.space)) {
        let distinct = kernel.params.iter().map(|param| param.value).filter(|_| request.arrays_are_apart).collect();
        simplify(&mut kernel, &[], &Aliasing { distinct });
    }
    sweep::drop_dead_code(&mut kernel);
    if request.mode == Mode::Reverse {
        lift_shared_arrays(&mut kernel)?;
    }
    Ok(kernel)
}

fn check_supported(kernel: &Function, inst: InstId) -> Result<()> {
    let InstKind::Op(Op::Lend | Op::LendMut | Op::CallExternal) = kernel.kind(inst) else { return Ok(()) };
    let (what, reason) = ("an external function that is not `pure`", "what it does to memory is unknown");
    Err(ErrorKind::not_differentiable(what, reason).at(kernel.location(inst)))
}

/// Keeps simplification from handing what is stored in a constant array, with its derivative, to a later load.
fn stop_at_constants(kernel: &mut Function, constants: &[String]) {
    let is_written = |value| kernel.array(value).is_some_and(|array| array.mutable);
    let params = kernel.params.iter().filter(|param| constants.contains(&param.name) && is_written(param.value));
    let mut arrays = Values::from_iter(params.map(|param| param.value));
    rewrite(kernel, |cursor, inst| {
        let (kind, mut operands) = (cursor.function.kind(inst), Values::from(cursor.function.operands(inst)));
        let &array = operands.first().filter(|array| arrays.contains(array))?;
        if kind == InstKind::Local {
            arrays.extend_from_slice(cursor.function.results(inst));
        } else if kind == InstKind::Op(Op::Store) && Op::StopGradient.facts().class.admits(cursor.ty(array)) {
            let stored = operands.pop()?;
            operands.push(cursor.op(Op::StopGradient, &[stored]));
            cursor.function.rewrite(inst, kind, &operands);
        }
        None
    });
}

/// Declares shared arrays where the whole block is, so that it can zero their adjoints together.
fn lift_shared_arrays(kernel: &mut Function) -> Result<()> {
    for parallel in Vec::from_iter(kernel.all_insts()) {
        let InstKind::Parallel(body) = kernel.kind(parallel) else { continue };
        let is_shared =
            |&inst: &InstId| kernel.results(inst).first().and_then(|&own| kernel.space(own)) == Some(Space::Shared);
        let (lifted, others): (Vec<_>, Vec<_>) =
            kernel.walk(&[parallel]).filter(is_shared).partition(|&inst| kernel.operands(inst).is_empty());
        let straight = kernel.regions[body].insts.iter().take_while(|&&own| kernel.kind(own).regions().count() == 0);
        if let Some(&inst) = others.iter().find(|&inst| straight.clone().all(|own| own != inst)) {
            let reason = "its shape is no constant, so declare it before the loop's first branch or inner loop";
            return Err(ErrorKind::not_differentiable("this shared array", reason).at(kernel.location(inst)));
        }
        for region in Vec::from_iter(kernel.walk(&[parallel]).flat_map(|inst| kernel.kind(inst).regions())) {
            kernel.regions[region].insts.retain(|inst| !lifted.contains(inst));
        }
        kernel.regions[body].insts.splice(..0, lifted);
    }
    Ok(())
}
