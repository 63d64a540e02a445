//! The hardware's conversions of a float to a 32-bit integer saturate, and give zero for a NaN, as the language does.
//! LLVM 22 does not know that, and adds three comparisons.

use inkwell::values::{FunctionValue, InstructionOpcode};

use super::defects::hide_operand;
use crate::llvm::Emitter;
use crate::llvm::raw::{self, Called};

pub fn use_native<'c>(emit: &Emitter<'_, 'c>, kernel: FunctionValue<'c>) {
    let insts: Vec<_> = kernel.get_basic_block_iter().flat_map(|block| block.get_instructions()).collect();
    for inst in insts {
        let Some(Called::Function(name)) = raw::called(inst) else { continue };
        let opcode = match name.as_str() {
            "llvm.fptosi.sat.i32.f32" | "llvm.fptosi.sat.i32.f64" => InstructionOpcode::FPToSI,
            "llvm.fptoui.sat.i32.f32" | "llvm.fptoui.sat.i32.f64" => InstructionOpcode::FPToUI,
            _ => continue,
        };
        // To LLVM the plain conversion is poison out of range, so it must see neither what goes in nor what comes out.
        hide_operand(emit, inst, 0);
        raw::replace(inst, emit.freeze(emit.cast(opcode, raw::operand(inst, 0), emit.int_type(32))));
    }
}
