//! The rewrites of float arithmetic.

use inkwell::FloatPredicate;
use inkwell::module::Module;
use inkwell::values::BasicValue;
use inkwell::values::InstructionOpcode::{FAdd, FCmp, FDiv, FNeg, FPTrunc, FSub, SIToFP, Select, UIToFP};

use super::rewriter::{Inst, Rewriter, is_call_of, made_by, redirect};
use crate::llvm::{Val, raw};

const MINIMA: [&str; 2] = ["minimumnum", "minnum"];
const MAXIMA: [&str; 2] = ["maximumnum", "maxnum"];
/// Those that the language's minima and maxima are lowered to.
const EXTREMES: [&str; 2] = ["minimumnum", "maximumnum"];

fn is_result_of(value: Val<'_>, intrinsics: &[&str]) -> bool {
    value.as_instruction_value().is_some_and(|inst| is_call_of(inst, intrinsics))
}

pub fn has_doubles(module: &Module<'_>) -> bool {
    let blocks = module.get_functions().flat_map(|function| function.get_basic_block_iter());
    blocks
        .flat_map(|block| block.get_instructions())
        .any(|inst| inst.get_type() == module.get_context().f64_type().into())
}

pub fn hide_before_rounding(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[FPTrunc]) {
        if raw::operand(inst, 0).get_type() == kernel.emit.f32_type() {
            kernel.hide_operand(inst, 0);
        }
    }
}

pub fn hide_zeros(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[FAdd, FSub]).into_iter().filter(|&inst| !raw::ignores_signed_zeros(inst)) {
        let is_zero = |place: &u32| match raw::operand(inst, *place) {
            Val::FloatValue(value) => value.get_constant().is_some_and(|(constant, _)| constant.to_bits() == 0),
            _ => false,
        };
        (0..2).filter(is_zero).for_each(|place| kernel.hide_operand(inst, place));
    }
}

pub fn keep_doubling_rounded(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[FAdd]) {
        // Only fast math ignores the signs of zeros, and it may reorder.
        if raw::operand(inst, 0) == raw::operand(inst, 1) && !raw::ignores_signed_zeros(inst) {
            kernel.hide_operand(inst, 1);
        }
    }
}

/// The bound is infinite as an `f16` too, and has too many significant bits to look exact.
pub fn clamp_before_halves(kernel: &Rewriter<'_, '_>) {
    const BOUND: u64 = 65_535;
    let half = kernel.emit.context.f16_type().into();
    for narrowing in kernel.with_opcode(&[FPTrunc]).into_iter().filter(|inst| inst.get_type() == half) {
        let Some(conversion) = made_by(raw::operand(narrowing, 0), &[SIToFP, UIToFP]) else { continue };
        let (emit, integer) = (kernel.before(narrowing), raw::operand(conversion, 0));
        let bounded = |name: &str, value, bound: u64| emit.intrinsic(name, &[value, emit.int_like(value, bound)]);
        let clamped = match conversion.get_opcode() {
            _ if emit.bits(integer.get_type()) <= 16 => continue,
            SIToFP => bounded("smin", bounded("smax", integer, BOUND.wrapping_neg()), BOUND),
            _ => bounded("umin", integer, BOUND),
        };
        narrowing.set_operand(0, emit.cast(conversion.get_opcode(), clamped, raw::result(conversion).get_type()));
    }
}

pub fn copy_half_signs_as_bits(kernel: &Rewriter<'_, '_>) {
    let half = kernel.emit.context.f16_type().into();
    for inst in kernel.calls_of(&["copysign"]).into_iter().filter(|&inst| raw::result(inst).get_type() == half) {
        let emit = kernel.before(inst);
        let part = |place, mask| emit.and(emit.encode(raw::operand(inst, place), 32), emit.int(32, mask));
        let joined = emit.decode(emit.or(part(0, 0x7fff), part(1, 0x8000)), half);
        redirect(&raw::users(raw::result(inst)), raw::result(inst), joined);
    }
}

/// `v_div_fixup_f64` gives the special cases their results.
pub fn fix_up_fast_quotients(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.with_opcode(&[FDiv]) {
        let (quotient, users) = (raw::result(inst), raw::users(raw::result(inst)));
        if quotient.get_type() == kernel.emit.f64_type() && raw::ignores_signed_zeros(inst) {
            let operands = [quotient, raw::operand(inst, 1), raw::operand(inst, 0)];
            redirect(&users, quotient, kernel.after(inst).intrinsic("amdgcn.div.fixup", &operands));
        }
    }
}

/// Hides the floor in `min(x - floor(x), constant)`.
pub fn hide_floors(kernel: &Rewriter<'_, '_>) {
    for minimum in kernel.calls_of(&["minimumnum"]).into_iter().filter(|&inst| raw::is_constant(raw::operand(inst, 1)))
    {
        let difference = made_by(raw::operand(minimum, 0), &[FSub]);
        if let Some(difference) = difference.filter(|&inst| is_result_of(raw::operand(inst, 1), &["floor"])) {
            kernel.hide_operand(difference, 1);
        }
    }
}

pub fn hide_compared_constants(kernel: &Rewriter<'_, '_>) {
    for comparison in kernel.with_opcode(&[FCmp]) {
        let compared = raw::operand(comparison, 1);
        let chooses_it =
            |user: &Inst<'_>| user.get_opcode() == Select && raw::operands(*user).any(|arm| arm == compared);
        if matches!(comparison.get_fcmp_predicate(), Some(FloatPredicate::ONE | FloatPredicate::UEQ))
            && raw::is_constant(compared)
            && raw::users(raw::result(comparison)).iter().any(chooses_it)
        {
            kernel.hide_operand(comparison, 1);
        }
    }
}

/// A float without the changes of its sign, and whether the result's sign bit is set when that float's is clear and set.
fn unsigned(value: Val<'_>) -> (Val<'_>, [bool; 2]) {
    match value.as_instruction_value() {
        Some(inst) if inst.get_opcode() == FNeg => {
            let (inner, signs) = unsigned(raw::operand(inst, 0));
            (inner, signs.map(|is_set| !is_set))
        }
        Some(inst) if is_call_of(inst, &["fabs"]) => (unsigned(raw::operand(inst, 0)).0, [false; 2]),
        _ => (value, [false, true]),
    }
}

/// The greater or the lesser of two floats that differ at most in sign is one of `x`, `-x`, `|x|` and `-|x|`.
pub fn fold_extremes_of_one_value(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.calls_of(&EXTREMES) {
        let ((value, first), (other, second)) = (unsigned(raw::operand(inst, 0)), unsigned(raw::operand(inst, 1)));
        if value != other {
            continue;
        }
        let (emit, is_minimum) = (kernel.before(inst), is_call_of(inst, &MINIMA));
        let signs =
            [0, 1].map(|case| if is_minimum { first[case] || second[case] } else { first[case] && second[case] });
        let chosen = if signs[0] == signs[1] { emit.intrinsic("fabs", &[value]) } else { value };
        raw::replace(inst, if signs[0] { emit.fneg(chosen) } else { chosen });
    }
}

/// A median is a maximum of two minima, or the other way round.
pub fn hide_medians(kernel: &Rewriter<'_, '_>) {
    for (outer, inner) in [(MAXIMA, MINIMA), (MINIMA, MAXIMA)] {
        for inst in kernel.calls_of(&outer) {
            if (0..2).all(|place| is_result_of(raw::operand(inst, place), &inner)) {
                kernel.hide_operand(inst, 0);
            }
        }
    }
}

pub fn quiet_extremes(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.calls_of(&EXTREMES) {
        for place in 0..2 {
            let operand = raw::operand(inst, place);
            if !raw::is_constant(operand) && !is_result_of(operand, &EXTREMES) {
                inst.set_operand(place, kernel.before(inst).intrinsic("canonicalize", &[operand]));
            }
        }
    }
}

/// Deals with NaNs before a scalar minimum or maximum. That still orders the zeros, as earlier passes may have assumed.
pub fn select_past_nans(kernel: &Rewriter<'_, '_>) {
    for inst in kernel.calls_of(&EXTREMES).into_iter().filter(|inst| inst.get_type().is_float_type()) {
        let (emit, a, b) = (kernel.before(inst), raw::operand(inst, 0), raw::operand(inst, 1));
        let name = if is_call_of(inst, &MINIMA) { "minimumnum" } else { "maximumnum" };
        let of_numbers = emit.with_float_flags(emit.intrinsic(name, &[a, b]), llvm_sys::LLVMFastMathNoNaNs);
        let is_nan = |value| emit.fcmp(FloatPredicate::UNO, value, value);
        raw::replace(inst, emit.select(is_nan(a), b, emit.select(is_nan(b), a, of_numbers)));
    }
}

/// Hides the comparison from a `select` that chooses one of the floats compared.
pub fn hide_comparisons(kernel: &Rewriter<'_, '_>) {
    let is_of_order = |comparison: &Inst<'_>| {
        use FloatPredicate::{OGE, OGT, OLE, OLT, UGE, UGT, ULE, ULT};
        matches!(comparison.get_fcmp_predicate(), Some(OGE | OGT | OLE | OLT | UGE | UGT | ULE | ULT))
    };
    let chooses_compared = |&inst: &Inst<'_>| {
        let is_chosen = |compared| raw::operands(inst).any(|chosen| chosen == compared);
        let comparison = made_by(raw::operand(inst, 0), &[FCmp]);
        comparison.filter(is_of_order).is_some_and(|comparison| raw::operands(comparison).any(is_chosen))
    };
    for inst in kernel.with_opcode(&[Select]).into_iter().filter(chooses_compared) {
        let condition = raw::operand(inst, 0);
        kernel.before(inst);
        inst.set_operand(0, kernel.disguised(condition));
    }
}
