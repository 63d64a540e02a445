//! The rewrites of a kernel's control flow and of its entry.

use hashbrown::HashMap;
use inkwell::values::{BasicValue, InstructionOpcode, PhiValue};

use super::flow;
use super::rewriter::{Inst, Rewriter};
use crate::llvm::{Val, raw};

/// `global_wb` and `v_nop`, with which LLVM 23.1 starts every kernel for gfx125x.
const ENTRY_SEQUENCE: [u32; 4] = [0xee0b_007c, 0, 0, 0x7e00_0000];

pub fn add_entry_sequence(kernel: &Rewriter<'_, '_>) {
    let bytes: Vec<_> = ENTRY_SEQUENCE.into_iter().flat_map(u32::to_le_bytes).collect();
    raw::set_prologue(kernel.emit.context, kernel.function, &bytes);
}

/// Whether LLVM may count a value's instruction as free.
fn may_be_free(value: Val<'_>) -> bool {
    use InstructionOpcode::{FAdd, FDiv, FMul, FSub, Load, Phi, Select};
    let is_costly = |inst: Inst<'_>| matches!(inst.get_opcode(), FAdd | FDiv | FMul | FSub | Load | Phi | Select);
    value.as_instruction_value().is_some_and(|inst| !is_costly(inst))
}

/// The same value, from an instruction that stays in this block. None is hoisted that has an operand from there.
fn pin<'c>(kernel: &Rewriter<'_, 'c>, value: Val<'c>, terminator: Inst<'c>) -> Val<'c> {
    let emit = kernel.before(terminator);
    let disguised = kernel.disguised(value);
    if value.is_int_value() {
        return kernel.disguised(disguised);
    }
    emit.use_without_code(disguised.as_instruction_value().expect("it is a `select`"));
    disguised
}

pub fn pin_incoming(kernel: &Rewriter<'_, '_>) {
    let headers = flow::loop_headers(kernel.function);
    for inst in kernel.with_opcode(&[InstructionOpcode::Phi]) {
        let phi = PhiValue::try_from(inst).expect("it is a phi");
        // A plain loop's variables are left as they are, for LLVM to see how they step.
        if phi.count_incoming() <= 2 && inst.get_parent().is_some_and(|block| headers.contains(&block)) {
            continue;
        }
        // A block that is a predecessor twice must give the same value each time.
        let mut pinned = HashMap::new();
        for (position, (value, block)) in (0..).zip(phi.get_incomings().collect::<Vec<_>>()) {
            let Some(terminator) = block.get_terminator().filter(|_| may_be_free(value)) else { continue };
            let value = pinned.entry(block).or_insert_with(|| pin(kernel, value, terminator));
            inst.set_operand(position, *value);
        }
    }
}
