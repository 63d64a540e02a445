//! The rewrites of integer arithmetic.

use hashbrown::HashSet;
use inkwell::IntPredicate;
use inkwell::values::BasicValue;
use inkwell::values::InstructionOpcode::{
    AShr, Add, And, BitCast, ExtractElement, Freeze, ICmp, InsertElement, LShr, Load, Mul, Or, Phi, SDiv, SExt, SRem,
    Select, Shl, Store, Sub, Trunc, UDiv, URem, Xor, ZExt,
};

use super::rewriter::{Inst, Rewriter, is_call_of, made_by, redirect};
use crate::llvm::{Val, raw};

/// The width of a scalar integer.
fn width(value: Val<'_>) -> Option<u32> {
    value.is_int_value().then(|| value.into_int_value().get_type().get_bit_width())
}

fn constant(value: Val<'_>) -> Option<u64> {
    value.is_int_value().then(|| value.into_int_value().get_zero_extended_constant())?
}

/// What an integer was before it was extended.
fn unextended(value: Val<'_>) -> Val<'_> {
    made_by(value, &[SExt, ZExt]).map_or(value, |extension| raw::operand(extension, 0))
}

/// With another use, which has no code, the `and` stays.
pub fn keep_tested_bits(kernel: &Rewriter<'_, '_>) {
    let mut tests = kernel.with_opcode(&[And]);
    tests.retain(|&inst| constant(raw::operand(inst, 1)).is_some_and(u64::is_power_of_two));
    if tests.is_empty() {
        return;
    }
    let per_lane = kernel.surely_per_lane();
    for inst in tests.into_iter().filter(|inst| !per_lane.contains(inst)) {
        kernel.after(inst).use_without_code(inst);
    }
}

/// Hides whatever may become an arithmetic shift, if only moves of bits lie between it and a place where bytes are joined.
pub fn hide_sign_bytes<'c>(kernel: &Rewriter<'_, 'c>) {
    let joins = |&inst: &Inst<'c>| match inst.get_opcode() {
        Or => true,
        // Narrow elements are packed into words, and neighbouring stores are made one.
        InsertElement => width(raw::operand(inst, 1)).is_some_and(|bits| bits < 32),
        Store => !raw::operand(inst, 0).is_vector_value() && kernel.emit.bits(raw::operand(inst, 0).get_type()) < 32,
        _ => is_call_of(inst, &["fshl", "fshr", "bswap"]),
    };
    let (mut pending, mut seen, mut sources) =
        (Vec::from_iter(kernel.insts().filter(joins)), HashSet::new(), Vec::new());
    while let Some(user) = pending.pop() {
        for inst in raw::operands(user).filter_map(|operand| operand.as_instruction_value()) {
            if !seen.insert(inst) {
                continue;
            }
            let by_constant = || raw::is_constant(raw::operand(inst, 1));
            match inst.get_opcode() {
                AShr | SDiv if by_constant() => sources.push(inst),
                SExt if width(raw::operand(inst, 0)) > Some(1) => sources.push(inst),
                Shl | LShr | And if by_constant() => pending.push(inst),
                Trunc | ZExt | BitCast | Freeze | ExtractElement => pending.push(inst),
                _ => {}
            }
        }
    }
    sources.into_iter().filter(|inst| inst.get_type().is_int_type()).for_each(|inst| kernel.hide_result(inst));
}

/// Whether a comparison may be done by the carry out of a sum or a difference.
fn is_carry_tested(inst: Inst<'_>) -> bool {
    let (result, a, b) = (raw::result(inst), raw::operand(inst, 0), raw::operand(inst, 1));
    let tests_carry = |comparison: &Inst<'_>| {
        use IntPredicate::{SGE, SGT, SLE, SLT};
        let is_term = |value| [result, a, b].contains(&value) || (raw::is_constant(value) && raw::is_constant(b));
        comparison.get_opcode() == ICmp
            && !matches!(comparison.get_icmp_predicate(), Some(SGE | SGT | SLE | SLT))
            && raw::operands(*comparison).all(is_term)
    };
    [result, a, b]
        .into_iter()
        .filter(|&value| !raw::is_constant(value))
        .flat_map(raw::users)
        .any(|user| tests_carry(&user))
}

/// Hides the operands whose high word may be a 32-bit sum, where the carry out of 64 bits is used.
pub fn hide_carried_sums(kernel: &Rewriter<'_, '_>) {
    const CARRYING: [&str; 4] = ["uadd.sat", "usub.sat", "uadd.with.overflow", "usub.with.overflow"];
    let is_computed = |inst, place| {
        let source = raw::operand(inst, place).as_instruction_value();
        source.is_some_and(|source| !matches!(source.get_opcode(), Phi | Load | ZExt | SExt))
    };
    let mut sums = kernel.with_opcode(&[Add, Sub]);
    sums.extend(kernel.calls_of(&CARRYING));
    sums.retain(|&inst| {
        width(raw::operand(inst, 0)) == Some(64)
            && (0..2).any(|place| is_computed(inst, place))
            && (is_call_of(inst, &CARRYING) || is_carry_tested(inst))
    });
    for inst in sums {
        (0..2).filter(|&place| is_computed(inst, place)).for_each(|place| kernel.hide_operand(inst, place));
    }
}

pub fn replace_wide_ors(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[Or]) {
        let (a, b) = (raw::operand(inst, 0), raw::operand(inst, 1));
        // The bits of a disjoint `or` are all ones only where the other operand's are known to be zeros.
        if width(a) == Some(64) && !raw::is_disjoint(inst) && !raw::is_constant(a) && !raw::is_constant(b) {
            let emit = kernel.before(inst);
            raw::replace(inst, emit.xor(emit.xor(a, b), emit.and(a, b)));
        }
    }
}

/// Only logic sets the bits of idle lanes. Its `bool` is widened by a `select`, of a one that shows too late for a carry.
pub fn widen_logic_by_selects(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[ZExt, SExt]) {
        let condition = raw::operand(inst, 0);
        if width(condition) == Some(1) && made_by(condition, &[And, Or, Xor, Select]).is_some() {
            let emit = kernel.before(inst);
            let lanes = emit.call("llvm.amdgcn.wavefrontsize", emit.int_type(32), &[]);
            let one = emit.resize(emit.intrinsic("ctpop", &[lanes]), emit.bits(raw::result(inst).get_type()), false);
            let zero = emit.int_like(one, 0);
            let set = if inst.get_opcode() == SExt { emit.sub(zero, one) } else { one };
            raw::replace(inst, emit.select(condition, set, zero));
        }
    }
}

/// A bit that a 24-bit integer does not have, and a 32-bit one of either sign does.
const HIGH_BIT: u64 = 1 << 30;

pub fn hide_widths_of_dividends(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[SDiv, SRem, UDiv, URem]) {
        let (dividend, divisor) = (raw::operand(inst, 0), raw::operand(inst, 1));
        // Up to 32 bits, a constant divisor always becomes a product.
        let may_be_floats = !raw::is_constant(divisor) || width(divisor) == Some(64);
        if may_be_floats && width(unextended(dividend)) > Some(16) {
            let zero = kernel.late_zero();
            let emit = kernel.before(inst);
            let unknown = emit.resize(emit.and(zero, emit.int(32, HIGH_BIT)), emit.bits(dividend.get_type()), false);
            inst.set_operand(0, emit.xor(dividend, unknown));
        }
    }
}

pub fn hide_widths_of_factors(kernel: &Rewriter<'_, '_>) {
    let is_any_number = |factor| {
        let factor = unextended(factor);
        let is_input = factor.as_instruction_value().is_none_or(|source| source.get_opcode() == Load);
        is_input && !raw::is_constant(factor) && width(factor) > Some(24)
    };
    for inst in kernel.with_opcode(&[Mul]) {
        let factor = raw::operand(inst, 0);
        if width(factor) == Some(64) && !raw::operands(inst).any(is_any_number) {
            kernel.before(inst);
            inst.set_operand(0, kernel.disguised(factor));
        }
    }
}

pub fn hide_narrow_counts(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.calls_of(&["ctlz", "cttz"]) {
        if width(raw::operand(inst, 0)).is_some_and(|bits| bits < 32) {
            kernel.hide_result(inst);
        }
    }
}

pub fn count_in_halves(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.calls_of(&["ctlz", "cttz"]).into_iter().filter(|&inst| width(raw::operand(inst, 0)) == Some(64))
    {
        let (emit, value) = (kernel.before(inst), raw::operand(inst, 0));
        let [low, high] = [value, emit.lshr(value, emit.int(64, 32))].map(|half| emit.resize(half, 32, false));
        let (name, near, far) = if is_call_of(inst, &["ctlz"]) { ("ctlz", high, low) } else { ("cttz", low, high) };
        let count = |half| emit.intrinsic(name, &[half, emit.int(1, 0)]);
        let total = emit.select(emit.equals(near, 0), emit.add(count(far), emit.int(32, 32)), count(near));
        raw::replace(inst, emit.resize(total, 64, false));
    }
}

pub fn saturate_by_extremes(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.calls_of(&["uadd.sat.i32", "usub.sat.i32"]) {
        let (emit, a, b) = (kernel.before(inst), raw::operand(inst, 0), raw::operand(inst, 1));
        let result = match is_call_of(inst, &["uadd.sat"]) {
            true => emit.add(emit.intrinsic("umin", &[a, emit.not(b)]), b),
            false => emit.sub(emit.intrinsic("umax", &[a, b]), b),
        };
        raw::replace(inst, result);
        // Or instruction selection would know the idiom again.
        kernel.hide_operand(result.as_instruction_value().expect("its operand is a call"), 0);
    }
}

pub fn separate_resizes(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[SExt, Trunc, ZExt]) {
        let operand = raw::operand(inst, 0);
        if made_by(operand, &[SExt, Trunc, ZExt]).is_some() {
            let emit = kernel.before(inst);
            inst.set_operand(0, emit.or(operand, emit.int_like(operand, 0)));
        }
    }
}

/// Hides what a minimum and a maximum clamp to the range of a byte.
pub fn hide_before_saturating_bytes(kernel: &Rewriter<'_, '_>) {
    const EXTREMES: [&str; 3] = ["smin", "smax", "umin"];
    let has_top = |inst: Inst<'_>| matches!(constant(raw::operand(inst, 1)), Some(127 | 255));
    for outer in kernel.calls_of(&EXTREMES) {
        let inner = unextended(raw::operand(outer, 0)).as_instruction_value().filter(|&own| is_call_of(own, &EXTREMES));
        if let Some(inner) = inner.filter(|&inner| has_top(inner) || has_top(outer)) {
            kernel.hide_operand(inner, 0);
        }
    }
}

/// Gives `x >> count & mask` its scale before instruction selection does, which then finds equal sums in time.
pub fn scale_masked_shifts(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[And]) {
        let Some((shift, mask)) = made_by(raw::operand(inst, 0), &[LShr]).zip(constant(raw::operand(inst, 1))) else {
            continue;
        };
        let (source, scale, result) = (raw::operand(shift, 0), u64::from(mask.trailing_zeros()), raw::result(inst));
        let Some((count, bits @ (32 | 64))) = constant(raw::operand(shift, 1)).zip(width(result)) else { continue };
        if (1..=3).contains(&scale) && count + scale < bits.into() {
            let emit = kernel.before(inst);
            let index = emit.and(emit.lshr(source, emit.int(bits, count + scale)), emit.int(bits, mask >> scale));
            redirect(&raw::users(result), result, emit.shl(index, emit.int(bits, scale)));
            inst.erase_from_basic_block();
        }
    }
}
