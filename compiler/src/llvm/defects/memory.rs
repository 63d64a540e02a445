//! The rewrites of accesses to memory.

use hashbrown::HashSet;
use inkwell::values::BasicValue;
use inkwell::values::InstructionOpcode::{Add, AtomicRMW, GetElementPtr, Load, Mul, Or, Phi, Shl};

use super::rewriter::{Inst, Rewriter, is_call_of};
use crate::llvm::amdgpu::{GLOBAL_SPACE, SHARED_SPACE};
use crate::llvm::{Val, raw};

fn is_in(pointer: Val<'_>, space: u16) -> bool {
    pointer.into_pointer_value().get_type().get_address_space() == space.into()
}

/// Whether a number follows from IDs, arguments and loop variables by exact sums and products, and so has no mask.
fn is_plain_position(value: Val<'_>, depth: u32) -> bool {
    let Some(inst) = value.as_instruction_value() else { return true };
    match inst.get_opcode() {
        Add | Mul | Shl | Or if raw::never_wraps(inst) => {
            depth > 0 && raw::operands(inst).all(|operand| is_plain_position(operand, depth - 1))
        }
        Phi => true,
        _ => is_call_of(inst, &["amdgcn.workitem.id", "amdgcn.workgroup.id"]),
    }
}

/// Hides each offset into global memory but a thread's own position. One that is known to be below 2^31 is hidden in
/// 32 bits, where an access can still take it beside a scalar base.
pub fn hide_offsets(kernel: &Rewriter<'_, '_>) {
    for address in kernel.with_opcode(&[GetElementPtr]) {
        let place = address.get_num_operands() - 1;
        let offset = raw::operand(address, place);
        if raw::is_constant(offset) || !is_in(raw::operand(address, 0), GLOBAL_SPACE) {
            continue;
        }
        let widened = offset.as_instruction_value().filter(|&inst| raw::extends_non_negative(inst));
        let is_in_bytes = address.get_gep_source_element_type() == Ok(kernel.emit.int_type(8));
        match widened.filter(|_| is_in_bytes).map(|widened| (widened, raw::operand(widened, 0))) {
            Some((_, bytes)) if is_plain_position(bytes, 8) || kernel.is_hidden(bytes) => {}
            Some((widened, _)) => kernel.hide_operand(widened, 0),
            None => kernel.hide_operand(address, place),
        }
    }
}

/// Atomics whose result is unused may be added in any order, so those are still merged.
pub fn keep_float_atomics_apart(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[AtomicRMW]) {
        if inst.get_type().is_float_type() && inst.get_first_use().is_some() {
            let emit = kernel.before(inst);
            let zero = emit.resize(kernel.divergent_zero(), 64, false);
            inst.set_operand(0, emit.offset(emit.int_type(8), raw::operand(inst, 0), zero));
        }
    }
}

pub fn keep_idle_atomics(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[AtomicRMW]) {
        let is_idle = matches!(raw::operand(inst, 1), Val::IntValue(value) if value.is_null());
        if is_idle && is_in(raw::operand(inst, 0), SHARED_SPACE) {
            kernel.hide_operand(inst, 1);
        }
    }
}

/// LLVM never runs assembly without a lane, so a block that has some keeps its branch.
pub fn keep_scalar_loads_guarded(kernel: &Rewriter<'_, '_>) {
    let per_lane = kernel.surely_per_lane();
    let forks = kernel.function.get_basic_block_iter().filter(|&block| raw::successors(block).count() > 1);
    let arms = HashSet::<_>::from_iter(forks.flat_map(raw::successors));
    for block in kernel.function.get_basic_block_iter().filter(|block| arms.contains(block)) {
        let is_global_load = |inst: &Inst<'_>| inst.get_opcode() == Load && is_in(raw::operand(*inst, 0), GLOBAL_SPACE);
        let loads = Vec::from_iter(block.get_instructions().filter(is_global_load));
        // A vector load is too slow for its branch to be dropped, and so is a branch within the block.
        let may_lose_its_branch =
            !loads.iter().any(|load| per_lane.contains(load)) && raw::successors(block).count() == 1;
        if let Some(terminator) = block.get_terminator().filter(|_| may_lose_its_branch && !loads.is_empty()) {
            // LLVM takes any assembly to end a clause of loads, which under XNACK some instruction really must.
            kernel.before(terminator).idle_assembly(if kernel.processor().has_xnack { "s_nop 0" } else { "" });
        }
    }
}
