//! The hardware's conversions of a float to a 32-bit integer saturate, and give zero for a NaN, as the language does.
//! LLVM 22 does not know that, and adds three comparisons.

use inkwell::values::InstructionOpcode;

use crate::llvm::defects::Rewriter;
use crate::llvm::raw;

pub fn use_native(kernel: &Rewriter<'_, '_>) {
    for (name, opcode) in [("fptosi.sat.i32", InstructionOpcode::FPToSI), ("fptoui.sat.i32", InstructionOpcode::FPToUI)]
    {
        for inst in kernel.calls_of(&[name]) {
            let source = raw::operand(inst, 0).get_type();
            if source != kernel.emit.f32_type() && source != kernel.emit.f64_type() {
                continue;
            }
            // To LLVM the plain conversion is poison out of range, so it must see neither what goes in nor what comes out.
            kernel.hide_operand(inst, 0);
            let emit = kernel.before(inst);
            raw::replace(inst, emit.freeze(emit.cast(opcode, raw::operand(inst, 0), emit.int_type(32))));
        }
    }
}
