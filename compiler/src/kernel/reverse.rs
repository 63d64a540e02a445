//! Runs a parallel loop backwards if most of its accesses go that way, so that their addresses need no subtraction.
//!
//! ```text
//! parallel for i in 0..n { y[n - 1 - i] = i; }        becomes        parallel for j in 0..n { y[j] = n - 1 - j; }
//! ```

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use crate::analysis::{Definitions, Linear, Variance};
use crate::transform::{Cursor, rewrite};

pub fn reverse_descending_loops(kernel: &mut Function) {
    let variance = Variance::of(kernel);
    let descending = |inst| match kernel.kind(inst) {
        InstKind::Parallel(body) if descends(kernel, &variance, inst, body) => Some((inst, body)),
        _ => None,
    };
    let loops: Vec<_> = kernel.all_insts().filter_map(descending).collect();
    if loops.is_empty() {
        return;
    }
    let indices: Vec<_> = loops.into_iter().map(|(inst, body)| reverse(kernel, inst, body)).collect();
    let definitions = Definitions::of(kernel);
    rewrite(kernel, |cursor, inst| {
        let kind = cursor.function.kind(inst);
        kind.effect().filter(|effect| effect.has_place())?;
        let mut operands = Values::from(cursor.function.operands(inst));
        for operand in &mut operands[1..=cursor.function.place(inst).1.len()] {
            *operand = rebuilt(cursor, &definitions, *operand, &indices).unwrap_or(*operand);
        }
        cursor.function.rewrite(inst, kind, &operands);
        None
    });
}

/// The order of prints and atomics is free too, but users read the one and see the other in a sum's last bits.
fn descends(kernel: &Function, variance: &Variance, parallel: InstId, body: RegionId) -> bool {
    let mut balance = 0;
    for inst in kernel.walk(&kernel.regions[body].insts) {
        match (kernel.kind(inst), kernel.kind(inst).effect()) {
            (_, Some(Effect::Read | Effect::Write)) => balance += variance.stride(kernel, inst).unwrap_or(0).signum(),
            (InstKind::Print(_) | InstKind::Assert(_), _) => return false,
            (_, Some(effect)) if effect != Effect::Pure => return false,
            _ => {}
        }
    }
    balance < 0 && kernel.parallel(parallel, body).block.is_empty()
}

/// Gives the new last index.
fn reverse(kernel: &mut Function, parallel: InstId, body: RegionId) -> ValueId {
    let (axis, new) = (kernel.regions[body].params.len() - 1, kernel.new_scalar(Scalar::I64));
    let [start, end] = kernel.parallel(parallel, body).bounds[axis];
    let old = std::mem::replace(&mut kernel.regions[body].params[axis], new);
    let (rest, at) = (std::mem::take(&mut kernel.regions[body].insts), kernel.location(parallel).cloned());
    let mut cursor = Cursor { function: kernel, region: body, at };
    let last = cursor.sub(end, 1);
    let sum = cursor.add(last, start);
    cursor.push(InstKind::Op(Op::Sub), &[sum, new], &[old]);
    kernel.regions[body].insts.extend(rest);
    new
}

/// An index that rises with a new one, as the plain sum that it now is.
fn rebuilt(cursor: &mut Cursor<'_>, definitions: &Definitions, index: ValueId, new: &[ValueId]) -> Option<ValueId> {
    let mut form = Linear::of(cursor.function, definitions, index);
    let rising = form.terms.iter().position(|&(value, factor)| factor > 0 && new.contains(&value))?;
    // It comes last, so that the host can add up the rest.
    let rising = form.terms.remove(rising);
    let ty = cursor.ty(index);
    let mut sum = cursor.number(ty, form.constant);
    for (value, factor) in form.terms.into_iter().chain([rising]) {
        let value = cursor.cast(value, ty);
        let term = cursor.mul(value, factor);
        sum = cursor.add(sum, term);
    }
    Some(sum)
}
