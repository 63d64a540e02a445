//! Rounds to `bf16` with integer arithmetic. LLVM would call a helper, or use an instruction that flushes subnormals.

use inkwell::FloatPredicate;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::types::AnyType;
use inkwell::values::{InstructionOpcode, InstructionValue};

use crate::llvm::{Emitter, raw};

pub fn round_to_bf16_in_software<'c>(context: &'c Context, module: &Module<'c>) {
    let bf16 = context.bf16_type();
    let rounds = |inst: &InstructionValue<'c>| {
        inst.get_opcode() == InstructionOpcode::FPTrunc && inst.get_type() == bf16.as_any_type_enum()
    };
    for function in module.get_functions() {
        let found: Vec<_> =
            function.get_basic_block_iter().flat_map(|block| block.get_instructions()).filter(rounds).collect();
        for inst in found {
            let Some(value) = inst.get_operand(0).and_then(|operand| operand.value()) else { continue };
            let emit = Emitter::new(context, module, function);
            emit.builder.position_before(&inst);
            let (bits, int) = (emit.encode(value, 32), |value| emit.int(32, value));
            let below_half_and_parity = emit.add(int(0x7fff), emit.and(emit.lshr(bits, int(16)), int(1)));
            let is_nan = emit.fcmp(FloatPredicate::UNO, value, value);
            let rounded = emit.select(is_nan, emit.or(bits, int(1 << 22)), emit.add(bits, below_half_and_parity));
            raw::replace(inst, emit.decode(emit.lshr(rounded, int(16)), bf16.into()));
        }
    }
}
