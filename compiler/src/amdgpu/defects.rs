//! Steers the final IR around miscompilations in LLVM 22's AMDGPU back end. Each has a test that fails without it.

use hashbrown::HashSet;
use inkwell::basic_block::BasicBlock;
use inkwell::values::{BasicValue, FunctionValue, InstructionOpcode, InstructionValue, PhiValue};

use crate::llvm::{Emitter, Val, raw};

/// On gfx125x LLVM first drops what only clears an offset's top bits, which its scaling shifts out, and then lets the
/// access scale in 64 bits, where they count. With a zero added that LLVM does not know, the scaling stays as it is.
pub fn keep_scaling_apart<'c>(emit: &Emitter<'_, 'c>, bytes: Val<'c>) -> Val<'c> {
    let zero = emit.pure_assembly("s_mov_b32 $0, 0", "=s", emit.int_type(32), &[]);
    emit.add(bytes, emit.resize(zero, emit.bits(bytes.get_type()), false))
}

pub fn avoid<'c>(emit: &Emitter<'_, 'c>, kernel: FunctionValue<'c>, wave_size: u32) {
    let headers = loop_headers(kernel);
    for block in kernel.get_basic_blocks() {
        for inst in block.get_instructions().collect::<Vec<_>>() {
            match PhiValue::try_from(inst) {
                // A plain loop's variables are left as they are, for LLVM to see how they step.
                Ok(phi) if phi.count_incoming() > 2 || !headers.contains(&block) => pin_incoming(emit, phi),
                _ if inst.get_opcode() == InstructionOpcode::Or => replace_wide_or(emit, inst),
                _ if matches!(inst.get_opcode(), InstructionOpcode::ZExt | InstructionOpcode::SExt) => {
                    hide_carry(emit, inst, wave_size)
                }
                _ if inst.get_opcode() == InstructionOpcode::FPTrunc => keep_rounding_apart(emit, inst),
                _ => {}
            }
        }
    }
}

/// The blocks that an edge leads back to, in a depth-first walk.
fn loop_headers(kernel: FunctionValue<'_>) -> HashSet<BasicBlock<'_>> {
    let (mut seen, mut open, mut headers) = (HashSet::new(), HashSet::new(), HashSet::new());
    let mut pending: Vec<_> = kernel.get_first_basic_block().map(|entry| (entry, false)).into_iter().collect();
    while let Some((block, is_done)) = pending.pop() {
        if is_done {
            open.remove(&block);
        } else if seen.insert(block) {
            open.insert(block);
            pending.push((block, true));
            headers.extend(raw::successors(block).filter(|next| open.contains(next)));
            pending.extend(raw::successors(block).map(|next| (next, false)));
        }
    }
    headers
}

/// `StructurizeCFG` hoists a free instruction that feeds a phi, and can then lose its value or leak it to another
/// path. It does not hoist a `select`. This one's condition is true, but only from instruction selection on, so it
/// lasts just long enough and costs nothing.
fn pin_incoming<'c>(emit: &Emitter<'_, 'c>, phi: PhiValue<'c>) {
    // A block that is a predecessor twice must give the same value each time.
    let mut pinned = Vec::new();
    for (position, (value, block)) in (0..).zip(phi.get_incomings().collect::<Vec<_>>()) {
        let Some(terminator) = block.get_terminator().filter(|_| !raw::is_constant(value)) else { continue };
        let known = pinned.iter().find(|&&(earlier, _)| earlier == block).map(|&(_, value)| value);
        let value = known.unwrap_or_else(|| {
            emit.builder.position_before(&terminator);
            let holds = emit.call("llvm.allow.ubsan.check", emit.int_type(1), &[emit.int(8, 0)]);
            emit.select(holds, value, value.get_type().const_zero())
        });
        pinned.push((block, value));
        phi.as_instruction().set_operand(position, value);
    }
}

/// `SIFoldOperands` folds `x | -1` to `x`. It meets one when a 64-bit `or` is split and one half of an operand is
/// all ones, which only another block shows.
fn replace_wide_or<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>) {
    let operands: Vec<_> = inst.get_operands().flatten().filter_map(|operand| operand.value()).collect();
    // The bits of a disjoint `or` are all ones only where the other operand's are known to be zeros.
    if operands[0].get_type() == emit.int_type(64)
        && !raw::is_disjoint(inst)
        && !operands.iter().any(|&value| raw::is_constant(value))
    {
        emit.builder.position_before(&inst);
        let either = emit.binary(InstructionOpcode::Xor, operands[0], operands[1]);
        raw::replace(inst, emit.binary(InstructionOpcode::Xor, either, emit.and(operands[0], operands[1])));
    }
}

/// A uniform `bool` that is added to a number becomes a carry, which is set if any bit of its lane mask is. After an
/// `xor`, idle lanes' bits can be. So a `bool` from logic is widened by a `select`, of a one that shows too late for that.
fn hide_carry<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>, wave_size: u32) {
    use InstructionOpcode::{And, Or, Select, Xor};
    let condition =
        inst.get_operand(0).and_then(|operand| operand.value()).filter(|value| value.get_type() == emit.int_type(1));
    let is_logic = |value: &Val<'c>| {
        value.as_instruction_value().is_some_and(|source| matches!(source.get_opcode(), And | Or | Xor | Select))
    };
    let Some(condition) = condition.filter(is_logic) else { return };
    emit.builder.position_before(&inst);
    let one = emit
        .lshr(emit.call("llvm.amdgcn.wavefrontsize", emit.int_type(32), &[]), emit.int(32, wave_size.ilog2().into()));
    let one = emit.resize(one, inst.get_type().into_int_type().get_bit_width(), false);
    let zero = emit.int_like(one, 0);
    raw::replace(
        inst,
        emit.select(
            condition,
            if inst.get_opcode() == InstructionOpcode::SExt { emit.sub(zero, one) } else { one },
            zero,
        ),
    );
}

/// A product that is then narrowed to 16 bits becomes `v_fma_mixlo a, b, 0`, which turns -0 into +0.
fn keep_rounding_apart<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>) {
    if let Some(wide) =
        inst.get_operand(0).and_then(|operand| operand.value()).filter(|wide| wide.get_type() == emit.f32_type())
    {
        emit.builder.position_before(&inst);
        inst.set_operand(0, emit.pure_assembly("", "=v,0", emit.f32_type(), &[wide]));
    }
}
