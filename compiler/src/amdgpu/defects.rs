//! Steers the final IR around miscompilations in LLVM 22's AMDGPU back end.

use hashbrown::HashSet;
use inkwell::basic_block::BasicBlock;
use inkwell::values::{BasicValue, FunctionValue, InstructionOpcode, InstructionValue, PhiValue};

use super::SHARED_SPACE;
use crate::llvm::raw::{self, Called};
use crate::llvm::{Emitter, Val};

/// Products of bytes in a sum become `v_dot4`, which takes any other operation between them for an addition too.
pub const AVOIDED_FEATURES: &str = "-dot1-insts,-dot8-insts";

/// On gfx125x LLVM first drops what only clears an offset's top bits, which its scaling shifts out, and then lets the
/// access scale in 64 bits, where they count. With a zero added that LLVM does not know, the scaling stays as it is.
pub fn keep_scaling_apart<'c>(emit: &Emitter<'_, 'c>, bytes: Val<'c>) -> Val<'c> {
    let zero = emit.pure_assembly("s_mov_b32 $0, 0", "=s", emit.int_type(32), &[]);
    emit.add(bytes, emit.resize(zero, emit.bits(bytes.get_type()), false))
}

pub fn avoid<'c>(emit: &Emitter<'_, 'c>, kernel: FunctionValue<'c>, generation: u32, wave_size: u32) {
    use InstructionOpcode::{
        And, AtomicRMW, BitCast, Call, FAdd, FPTrunc, FSub, Mul, Or, SDiv, SExt, SRem, UDiv, URem, ZExt,
    };
    let (headers, per_lane) = (loop_headers(kernel), surely_per_lane(kernel));
    for block in kernel.get_basic_blocks() {
        for inst in block.get_instructions().collect::<Vec<_>>() {
            match (inst.get_opcode(), PhiValue::try_from(inst)) {
                // A plain loop's variables are left as they are, for LLVM to see how they step.
                (_, Ok(phi)) if phi.count_incoming() > 2 || !headers.contains(&block) => pin_incoming(emit, phi),
                (And, _) if !per_lane.contains(&inst) => keep_tested_bit(emit, inst),
                (Or, _) => replace_wide_or(emit, inst),
                (ZExt | SExt, _) => hide_carry(emit, inst, wave_size),
                (AtomicRMW, _) => keep_idle_atomic(emit, inst),
                (SDiv | SRem | UDiv | URem, _) => keep_division_exact(emit, inst),
                (Mul, _) => keep_factors_masked(emit, inst),
                (FPTrunc, _) => keep_rounding_apart(emit, inst),
                (FAdd | FSub, _) => hide_zero(emit, inst),
                (BitCast, _) if generation < 11 => keep_sign_extension(emit, inst),
                (Call, _) if generation < 12 => quiet_extremes(emit, inst),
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

/// Some of what LLVM keeps in vector registers: whatever follows from a thread's ID, other than through a call.
fn surely_per_lane(kernel: FunctionValue<'_>) -> HashSet<InstructionValue<'_>> {
    let mut found = HashSet::new();
    for inst in kernel.get_basic_block_iter().flat_map(|block| block.get_instructions()) {
        let mut sources = inst.get_operands().flatten().filter_map(|operand| operand.value()?.as_instruction_value());
        let is_per_lane = match raw::called(inst) {
            Some(called) => matches!(called, Called::Function(name) if name.starts_with("llvm.amdgcn.workitem.id")),
            None => sources.any(|source| found.contains(&source)),
        };
        found.extend(is_per_lane.then_some(inst));
    }
    found
}

/// A uniform `x & bit` that is only compared becomes `s_bitcmp`, with the sense of its last comparison for all of them.
/// A choice between two elements makes one of each sense. With another use, which has no code, the `and` stays.
fn keep_tested_bit<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>) {
    let (Val::IntValue(mask), Some(next)) = (raw::operand(inst, 1), inst.get_next_instruction()) else { return };
    if mask.get_zero_extended_constant().is_some_and(u64::is_power_of_two) {
        emit.builder.position_before(&next);
        emit.use_without_code(inst);
    }
}

/// A condition that is true, but only from instruction selection on. A `select` on it lasts until then, and costs nothing.
fn late_truth<'c>(emit: &Emitter<'_, 'c>) -> Val<'c> {
    emit.call("llvm.allow.ubsan.check", emit.int_type(1), &[emit.int(8, 0)])
}

/// What an integer was before it was extended.
fn unextended(value: Val<'_>) -> Val<'_> {
    let extension = value
        .as_instruction_value()
        .filter(|inst| matches!(inst.get_opcode(), InstructionOpcode::SExt | InstructionOpcode::ZExt));
    extension.map_or(value, |extension| raw::operand(extension, 0))
}

/// Keeps the passes on IR from knowing that an operand fits 24 bits. They still know if it fits 32.
fn hide_width<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>, place: u32) {
    let operand = raw::operand(inst, place);
    emit.builder.position_before(&inst);
    let top = emit.int_like(operand, 1 << (emit.bits(operand.get_type()).min(32) - 2));
    inst.set_operand(place, emit.select(late_truth(emit), operand, emit.binary(InstructionOpcode::Xor, operand, top)));
}

/// Integers that are known to fit 24 bits are divided as floats, which near that width gives one too many.
fn keep_division_exact<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>) {
    let dividend = unextended(raw::operand(inst, 0));
    if dividend.is_int_value() && emit.bits(dividend.get_type()) > 16 && !raw::is_constant(raw::operand(inst, 1)) {
        hide_width(emit, inst, 0);
    }
}

/// A 64-bit product of 24-bit integers loses what cut them to that width, and with a sum becomes a 32-bit multiply-add.
fn keep_factors_masked<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>) {
    let is_any_number = |place: u32| {
        let factor = unextended(raw::operand(inst, place));
        let is_input =
            factor.as_instruction_value().is_none_or(|source| source.get_opcode() == InstructionOpcode::Load);
        is_input && !raw::is_constant(factor) && emit.bits(factor.get_type()) > 24
    };
    if raw::operand(inst, 0).get_type() == emit.int_type(64) && !(0..2).any(is_any_number) {
        hide_width(emit, inst, 0);
    }
}

/// `StructurizeCFG` hoists a free instruction that feeds a phi, and can then lose its value or leak it to another
/// path. It does not hoist a `select`.
fn pin_incoming<'c>(emit: &Emitter<'_, 'c>, phi: PhiValue<'c>) {
    // A block that is a predecessor twice must give the same value each time.
    let mut pinned = Vec::new();
    for (position, (value, block)) in (0..).zip(phi.get_incomings().collect::<Vec<_>>()) {
        let Some(terminator) = block.get_terminator().filter(|_| !raw::is_constant(value)) else { continue };
        let known = pinned.iter().find(|&&(earlier, _)| earlier == block).map(|&(_, value)| value);
        let value = known.unwrap_or_else(|| {
            emit.builder.position_before(&terminator);
            emit.select(late_truth(emit), value, value.get_type().const_zero())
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
    let condition = Some(raw::operand(inst, 0)).filter(|value| value.get_type() == emit.int_type(1));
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
    if raw::operand(inst, 0).get_type() == emit.f32_type() {
        hide_operand(emit, inst, 0);
    }
}

/// `0 - x` and `x + 0` become a source modifier of the next instruction, which gives a zero the wrong sign.
fn hide_zero<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>) {
    let is_zero = |place: &u32| match raw::operand(inst, *place) {
        Val::FloatValue(value) => value.get_constant().is_some_and(|(constant, _)| constant.to_bits() == 0),
        _ => false,
    };
    if !raw::ignores_signed_zeros(inst) {
        (0..2).filter(is_zero).for_each(|place| hide_operand(emit, inst, place));
    }
}

/// A signed field that a float instruction reads becomes an SDWA operand, which for a float is never extended.
fn keep_sign_extension<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>) {
    use InstructionOpcode::{AShr, Freeze, SExt, Trunc};
    let mut source = raw::operand(inst, 0).as_instruction_value();
    while let Some(passing) = source.filter(|source| matches!(source.get_opcode(), Trunc | Freeze)) {
        source = raw::operand(passing, 0).as_instruction_value();
    }
    if inst.get_type().is_float_type() && source.is_some_and(|source| matches!(source.get_opcode(), AShr | SExt)) {
        hide_operand(emit, inst, 0);
    }
}

/// Two minima or maxima become one instruction of three operands, and lose the quieting of a signalling NaN.
fn quiet_extremes<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>) {
    let is_extreme = |inst| matches!(raw::called(inst), Some(Called::Function(name)) if name.contains("imumnum."));
    for place in (0..2).filter(|_| is_extreme(inst)) {
        let operand = raw::operand(inst, place);
        if !raw::is_constant(operand) && !operand.as_instruction_value().is_some_and(is_extreme) {
            emit.builder.position_before(&inst);
            inst.set_operand(place, emit.intrinsic("canonicalize", &[operand]));
        }
    }
}

/// An atomic that changes nothing becomes a load. That is right, but in shared memory it looks like a race to any checker.
fn keep_idle_atomic<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>) {
    let is_shared = raw::operand(inst, 0).into_pointer_value().get_type().get_address_space() == SHARED_SPACE.into();
    let is_idle = match raw::operand(inst, 1) {
        Val::IntValue(value) => value.get_zero_extended_constant() == Some(0),
        _ => false,
    };
    if is_shared && is_idle {
        hide_operand(emit, inst, 1);
    }
}

/// Passes an operand through a vector register, where LLVM cannot see what it is.
pub fn hide_operand<'c>(emit: &Emitter<'_, 'c>, inst: InstructionValue<'c>, place: u32) {
    let operand = raw::operand(inst, place);
    emit.builder.position_before(&inst);
    inst.set_operand(place, emit.pure_assembly("", "=v,0", operand.get_type(), &[operand]));
}
