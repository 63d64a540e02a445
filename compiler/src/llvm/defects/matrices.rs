//! The rewrites of matrix instructions. They add the pauses that LLVM leaves out.

use hashbrown::HashSet;
use inkwell::module::Module;
use inkwell::values::BasicValue;
use inkwell::values::InstructionOpcode::{Call, FDiv, FRem, Load, Phi, SDiv, SRem, UDiv, URem};

use super::flow;
use super::rewriter::{Inst, Rewriter, is_call_of, redirect};
use crate::llvm::raw::{self, Called};

/// The operand that an MFMA adds its products to.
const ADDEND: u32 = 2;

/// Whether an MFMA of another kind may give this one's addend.
fn follows_another_kind(mfma: Inst<'_>) -> bool {
    let (mut pending, mut seen) = (vec![raw::operand(mfma, ADDEND)], HashSet::new());
    while let Some(value) = pending.pop() {
        let Some(inst) = value.as_instruction_value().filter(|&inst| seen.insert(inst)) else { continue };
        match inst.get_opcode() {
            Call if is_call_of(inst, &["amdgcn.mfma"]) && raw::called(inst) != raw::called(mfma) => return true,
            Call | Load => {}
            _ => pending.extend(raw::operands(inst)),
        }
    }
    false
}

pub fn pause_between_kinds(kernel: &Rewriter<'_, '_>) {
    let mut mfmas = kernel.calls_of(&["amdgcn.mfma"]);
    if mfmas.iter().all(|&mfma| raw::called(mfma) == raw::called(mfmas[0])) {
        return;
    }
    mfmas.retain(|&mfma| follows_another_kind(mfma));
    for mfma in mfmas {
        // A fragment's longest instruction on `f32` sums needs ten wait states.
        let addend = raw::operand(mfma, ADDEND);
        mfma.set_operand(ADDEND, kernel.before(mfma).pure_assembly("s_nop 9", "=v,0", addend.get_type(), &[addend]));
    }
}

/// Lets the matrix instructions of each block end before another block begins, but for the next round of its own loop.
pub fn pause_between_blocks(kernel: &Rewriter<'_, '_>) {
    for block in kernel.function.get_basic_blocks() {
        let products = block.get_instructions().filter(|&inst| is_call_of(inst, &["amdgcn.mfma", "amdgcn.wmma"]));
        let Some(longest) = products.map(wait_states).max() else { continue };
        let places = if raw::successors(block).any(|next| next == block) {
            let exits = raw::successors(block).filter(|&next| next != block);
            exits.filter_map(|exit| exit.get_instructions().find(|inst| inst.get_opcode() != Phi)).collect()
        } else {
            Vec::from_iter(block.get_terminator().filter(|_| raw::successors(block).next().is_some()))
        };
        for place in places {
            let emit = kernel.before(place);
            let keep_order = || emit.invoke("llvm.amdgcn.sched.barrier", None, &[emit.int(32, 0)]);
            keep_order();
            if kernel.processor().generation() == 9 {
                for states in [longest / 2, longest - longest / 2] {
                    emit.invoke("llvm.amdgcn.s.nop", None, &[emit.int(16, states - 1)]);
                }
            } else {
                emit.inline_assembly(&"v_nop\n".repeat(longest as usize));
            }
            keep_order();
        }
    }
}

/// The most that any use of its result needs. A WMMA's must be vector instructions.
fn wait_states(product: Inst<'_>) -> u64 {
    match raw::called(product) {
        Some(Called::Function(name)) if name.contains("wmma") => {
            if name.contains("iu8") {
                9
            } else {
                5
            }
        }
        Some(Called::Function(name)) if name.contains("f32.16x16") || name.contains("i32.16x16") => 12,
        _ => 20,
    }
}

pub fn has_wmma(module: &Module<'_>) -> bool {
    module.get_functions().any(|function| function.get_name().to_bytes().starts_with(b"llvm.amdgcn.wmma."))
}

fn may_be_transcendental(inst: Inst<'_>) -> bool {
    const PLAIN: [&str; 10] = ["sqrt", "exp", "exp2", "exp10", "log", "log2", "log10", "sin", "cos", "pow"];
    const OWN: [&str; 8] = [
        "amdgcn.rcp",
        "amdgcn.rsq",
        "amdgcn.sqrt",
        "amdgcn.exp2",
        "amdgcn.log",
        "amdgcn.sin",
        "amdgcn.cos",
        "amdgcn.tanh",
    ];
    match inst.get_opcode() {
        FDiv | FRem => true,
        SDiv | SRem | UDiv | URem => !raw::is_constant(raw::operand(inst, 1)),
        _ => is_call_of(inst, &PLAIN) || is_call_of(inst, &OWN),
    }
}

/// Follows each WMMA with as many `v_nop` as can run beside it, if a transcendental can come after any.
pub fn pause_before_transcendentals(kernel: &Rewriter<'_, '_>) {
    let wmmas = kernel.calls_of(&["amdgcn.wmma"]);
    if !flow::reachable_from(wmmas.iter().copied()).into_iter().any(may_be_transcendental) {
        return;
    }
    for wmma in wmmas.into_iter().filter(|&wmma| !is_call_of(wmma, &["amdgcn.wmma.f32.16x16x4"])) {
        let (sum, users) = (raw::result(wmma), raw::users(raw::result(wmma)));
        let pause = "v_nop\n".repeat(if is_call_of(wmma, &["amdgcn.wmma.i32"]) { 8 } else { 4 });
        // The factors are operands too, so that their registers are not used again before it ends.
        let factors = raw::operands(wmma).filter(|operand| operand.is_vector_value()).take(2);
        let operands = Vec::from_iter([sum].into_iter().chain(factors));
        redirect(&users, sum, kernel.after(wmma).pure_assembly(&pause, "=v,0,v,v", sum.get_type(), &operands));
    }
}
