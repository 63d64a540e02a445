//! Math. The commonest functions are series with no branches, which LLVM can vectorise; the others are calls.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

use inkwell::FloatPredicate as Float;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::values::InstructionOpcode as Opcode;
use wavefit_ir::op::Op;

use crate::llvm::{Emitter, Val};

/// What `LN_2` lacks of the logarithm of two.
const LN_2_REST: f64 = 2.319_046_813_846_299_6e-17;
/// What `FRAC_PI_2` lacks of a right angle.
const RIGHT_ANGLE_REST: [f64; 2] = [6.123_233_995_736_766e-17, -1.497_384_904_859_169_8e-33];
/// Below this, the number of right angles in an angle has at most 20 bits.
pub const LARGE_ANGLE: f64 = 1_048_576.0;

pub fn call<'c>(emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>]) -> Val<'c> {
    let x = arguments[0];
    let series = Series { emit, like: x, is_single: x.get_type() == emit.f32_type() };
    match op {
        Op::Rsqrt => emit.binary(Opcode::FDiv, series.float(1.0), emit.intrinsic("sqrt", arguments)),
        Op::Exp | Op::Exp2 => series.exponential(x, op == Op::Exp2),
        Op::Log | Op::Log2 => series.logarithm(x, op == Op::Log2),
        Op::Sin | Op::Cos => series.periodic(x, op),
        Op::Rem => emit.binary(Opcode::FRem, x, arguments[1]),
        // As intrinsics, these become calls only after the loop around them is vectorised.
        Op::Tan | Op::Asin | Op::Acos | Op::Atan | Op::Atan2 => emit.intrinsic(op.spelling(), arguments),
        Op::Sinh | Op::Cosh | Op::Tanh | Op::Log10 | Op::Pow => emit.intrinsic(op.spelling(), arguments),
        _ => {
            let name = format!("wavefit_{}_{}", op.spelling(), emit.suffix(x.get_type()));
            let result = emit.call(&name, x.get_type(), arguments);
            let function = emit.module.get_function(&name).expect("the call declared it");
            for promise in ["memory", "nounwind", "willreturn"].map(Attribute::get_named_enum_kind_id) {
                function.add_attribute(AttributeLoc::Function, emit.context.create_enum_attribute(promise, 0));
            }
            result
        }
    }
}

struct Series<'e, 'm, 'c> {
    emit: &'e Emitter<'m, 'c>,
    like: Val<'c>,
    is_single: bool,
}

impl<'c> Series<'_, '_, 'c> {
    fn either<T>(&self, single: T, double: T) -> T {
        if self.is_single { single } else { double }
    }

    fn float(&self, value: f64) -> Val<'c> {
        self.emit.float_like(self.like, value)
    }

    fn int(&self, value: u64) -> Val<'c> {
        self.emit.int(self.either(32, 64), value)
    }

    fn bits(&self, value: Val<'c>) -> Val<'c> {
        self.emit.encode(value, self.either(32, 64))
    }

    fn mantissa_bits(&self) -> u64 {
        self.either(23, 52)
    }

    fn mul_add(&self, a: Val<'c>, b: Val<'c>, c: Val<'c>) -> Val<'c> {
        self.emit.intrinsic("fmuladd", &[a, b, c])
    }

    /// The coefficients start with the constant one.
    fn polynomial(&self, x: Val<'c>, coefficients: impl DoubleEndedIterator<Item = f64>) -> Val<'c> {
        let terms = coefficients.rev().map(|coefficient| self.float(coefficient));
        terms.reduce(|sum, term| self.mul_add(sum, x, term)).expect("a polynomial has a term")
    }

    /// The logarithm of two as a sum, whose first part is so short that its product with an exponent is exact.
    fn ln_2(&self) -> [f64; 2] {
        let high = cut(LN_2, self.either(12, 32));
        [high, LN_2 - high + LN_2_REST]
    }

    /// `2^n * e^r` for a whole `n` and a small `r`.
    fn exponential(&self, x: Val<'c>, is_binary: bool) -> Val<'c> {
        let emit = self.emit;
        // Past this the result is zero or infinite anyway. A NaN passes both tests.
        let limit = self.either(160.0, 1100.0) * if is_binary { 1.0 } else { LN_2 };
        let bound = |x, test, limit| emit.select(emit.fcmp(test, x, self.float(limit)), self.float(limit), x);
        let x = bound(bound(x, Float::OGT, limit), Float::OLT, -limit);
        // Added to this, a number is rounded to a whole one, which the sum's low bits then hold.
        let anchor = self.float(1.5 * 2f64.powi(self.mantissa_bits() as i32));
        let shifted = if is_binary { emit.fadd(x, anchor) } else { self.mul_add(x, self.float(LOG2_E), anchor) };
        let n = emit.fsub(shifted, anchor);
        let r = match is_binary {
            true => emit.fmul(emit.fsub(x, n), self.float(LN_2)),
            false => self.ln_2().into_iter().fold(x, |rest, part| self.mul_add(n, self.float(-part), rest)),
        };
        let power = self.polynomial(r, (0..self.either(8, 14)).map(inverse_factorial));

        // In two factors, each a normal number, so that a subnormal result is rounded only once.
        let twice_biased = emit.add(emit.sub(self.bits(shifted), self.bits(anchor)), self.int(self.either(254, 2046)));
        let half = emit.lshr(twice_biased, self.int(1));
        [half, emit.sub(twice_biased, half)].into_iter().fold(power, |product, exponent| {
            emit.fmul(product, emit.decode(emit.shl(exponent, self.int(self.mantissa_bits())), x.get_type()))
        })
    }

    /// For `x = 2^e * (1 + f)` with a small `f`, by the series of `2 * atanh(f / (2 + f))`.
    fn logarithm(&self, x: Val<'c>, is_binary: bool) -> Val<'c> {
        let (emit, shift) = (self.emit, self.int(self.mantissa_bits()));
        let is_tiny = emit.fcmp(Float::OLT, x, self.float(self.either(f32::MIN_POSITIVE.into(), f64::MIN_POSITIVE)));
        let scaled = self.bits(emit.fmul(x, emit.select(is_tiny, self.float(2f64.powi(64)), self.float(1.0))));
        let exponent = emit.binary(Opcode::AShr, emit.sub(scaled, self.bits(self.float(FRAC_1_SQRT_2))), shift);
        let f = emit.fsub(emit.decode(emit.sub(scaled, emit.shl(exponent, shift)), x.get_type()), self.float(1.0));
        let e = emit.cast(Opcode::SIToFP, emit.resize(exponent, 32, true), x.get_type());
        let e = emit.fsub(e, emit.select(is_tiny, self.float(64.0), self.float(0.0)));

        let s = emit.binary(Opcode::FDiv, f, emit.fadd(f, self.float(2.0)));
        let z = emit.fmul(s, s);
        let tail = self.polynomial(z, (1..self.either(5, 11)).map(|term| 2.0 / f64::from(2 * term + 1)));
        // As `2 * s` is `f - s * f`, the leading term is exact.
        let near = self.mul_add(s, self.mul_add(z, tail, emit.fneg(f)), f);
        let result = match is_binary {
            true => self.mul_add(near, self.float(LOG2_E), e),
            false => self.ln_2().into_iter().rfold(near, |sum, part| self.mul_add(e, self.float(part), sum)),
        };

        let (zero, infinity) = (self.float(0.0), self.float(f64::INFINITY));
        let low = emit.select(emit.fcmp(Float::OEQ, x, zero), self.float(f64::NEG_INFINITY), self.float(f64::NAN));
        let high = emit.select(emit.fcmp(Float::OEQ, x, infinity), infinity, result);
        emit.select(emit.fcmp(Float::OGT, x, zero), high, low)
    }

    /// The sine or the cosine, for `x` as `n` right angles and a small `r`.
    fn periodic(&self, x: Val<'c>, op: Op) -> Val<'c> {
        let emit = self.emit;
        let wide = emit.cast(Opcode::FPExt, x, emit.f64_type());
        let double = |value: f64| emit.float_like(wide, value);
        let anchor = double(1.5 * 2f64.powi(52));
        let shifted = self.mul_add(wide, double(FRAC_2_PI), anchor);
        let n = emit.fsub(shifted, anchor);
        // Parts of 33 bits, whose products with `n` are exact.
        let [rest, last_rest] = RIGHT_ANGLE_REST;
        let first = cut(FRAC_PI_2, 32);
        let second = cut(FRAC_PI_2 - first + rest, 65);
        let third = FRAC_PI_2 - first - second + rest + last_rest;
        let parts = self.either(vec![first, second + third], vec![first, second, third]);
        let r = parts.into_iter().fold(wide, |rest, part| self.mul_add(n, double(-part), rest));
        let r = emit.cast(Opcode::FPTrunc, r, x.get_type());

        let z = emit.fmul(r, r);
        let alternating = |lowest: u32, terms: u32| {
            self.polynomial(z, (0..terms).map(|term| (-1f64).powi(term as i32) * inverse_factorial(lowest + 2 * term)))
        };
        let (sine, cosine) = (emit.fmul(r, alternating(1, self.either(5, 9))), alternating(0, self.either(6, 9)));
        let quadrant = emit.add(self.bits(shifted), self.int((op == Op::Cos).into()));
        let unsigned = emit.select(emit.equals(emit.and(quadrant, self.int(1)), 0), sine, cosine);
        let sign = emit.shl(emit.and(quadrant, self.int(2)), self.int(self.either(30, 62)));
        let result = emit.decode(emit.binary(Opcode::Xor, self.bits(unsigned), sign), x.get_type());

        let is_large = emit.fcmp(Float::OGE, emit.intrinsic("fabs", &[x]), self.float(LARGE_ANGLE));
        emit.select(is_large, emit.intrinsic(op.spelling(), &[x]), result)
    }
}

/// A number without what is past this many bits after the point.
fn cut(number: f64, bits: i32) -> f64 {
    (number * 2f64.powi(bits)).floor() / 2f64.powi(bits)
}

fn inverse_factorial(n: u32) -> f64 {
    1.0 / (1..=n).map(f64::from).product::<f64>()
}
