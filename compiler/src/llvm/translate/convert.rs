//! `as`. Every conversion to a float rounds once: where the way leads through a wider float, that step rounds to odd.

use inkwell::values::InstructionOpcode as Opcode;
use inkwell::{FloatPredicate, IntPredicate};
use wavefit_ir::Scalar;
use wavefit_ir::float::Format;

use super::Translator;
use crate::llvm::Val;

const F32_MANTISSA_BITS: u32 = 23;
const F32_BIAS: i32 = 127;

impl<'c> Translator<'_, 'c> {
    pub fn convert(&self, value: Val<'c>, from: Scalar, to: Scalar) -> Val<'c> {
        let emit = self.emit;
        let is_small = |ty: Scalar| Format::of(ty).is_some();
        match (from.is_float(), to.is_float()) {
            _ if from == to => value,
            (false, false) => emit.resize(value, to.bits(), from.is_signed()),
            (true, _) if is_small(from) => self.convert(self.widen(value, from), Scalar::F32, to),
            (_, true) if is_small(to) => self.narrow(self.odd_f32(value, from, to), to),
            (true, true) => {
                emit.cast(if to == Scalar::F64 { Opcode::FPExt } else { Opcode::FPTrunc }, value, self.ty(to))
            }
            (false, true) => {
                emit.cast(if from.is_signed() { Opcode::SIToFP } else { Opcode::UIToFP }, value, self.ty(to))
            }
            (true, false) => {
                let name = format!("llvm.fpto{}i.sat.i{}.{from}", if to.is_signed() { 's' } else { 'u' }, to.bits());
                self.isa.saturate(emit, value, from, to).unwrap_or_else(|| emit.call(&name, self.ty(to), &[value]))
            }
        }
    }

    /// Given a rounded value and what the rounding lost, the neighbour with an odd last bit, if anything was lost.
    pub fn nudge_to_odd(&self, near: Val<'c>, error: Val<'c>) -> Val<'c> {
        let emit = self.emit;
        let is_negative = |value: Val<'c>| {
            let bits = emit.encode(value, emit.bits(value.get_type()));
            emit.icmp(IntPredicate::SLT, bits, emit.int_like(bits, 0))
        };
        let bits = emit.encode(near, emit.bits(near.get_type()));
        let overshot = emit.icmp(IntPredicate::NE, is_negative(near), is_negative(error));
        let truncated = emit.sub(bits, emit.resize(overshot, emit.bits(bits.get_type()), false));
        let is_inexact = emit.fcmp(FloatPredicate::ONE, error, emit.float_like(error, 0.0));
        emit.select(is_inexact, emit.decode(emit.or(truncated, emit.int_like(bits, 1)), near.get_type()), near)
    }

    /// An `f32` that rounds to the small float `to` as the value itself does.
    fn odd_f32(&self, value: Val<'c>, from: Scalar, to: Scalar) -> Val<'c> {
        let emit = self.emit;
        // An integer too long for an `f32` is past the range of every small float but `bf16`.
        if from == Scalar::F32 || (!from.is_float() && (from.bits() <= 16 || to != Scalar::BF16)) {
            return self.convert(value, from, Scalar::F32);
        }
        let mut value = value;
        if from.is_integer() && from.bits() == 64 {
            // Fold the bits that an `f64` cannot hold into the lowest that it can.
            let (low, magnitude) = (
                emit.int(64, 0x7ff),
                if from.is_signed() { emit.intrinsic("abs", &[value, emit.int(1, 0)]) } else { value },
            );
            let sticky = emit.and(emit.or(value, emit.add(emit.and(value, low), low)), emit.not(low));
            value = emit.select(emit.icmp(IntPredicate::UGT, magnitude, emit.int(64, 1 << 53)), sticky, value);
        }
        let exact = self.convert(value, from, Scalar::F64);
        let near = emit.cast(Opcode::FPTrunc, exact, emit.f32_type());
        self.nudge_to_odd(near, emit.fsub(exact, emit.cast(Opcode::FPExt, near, emit.f64_type())))
    }

    /// A small float as an `f32`, which is exact.
    fn widen(&self, value: Val<'c>, from: Scalar) -> Val<'c> {
        let emit = self.emit;
        match (from, Format::of(from)) {
            (Scalar::F16, _) | (_, None) => emit.cast(Opcode::FPExt, value, emit.f32_type()),
            (Scalar::BF16, _) => emit.decode(emit.shl(emit.encode(value, 32), emit.int(32, 16)), emit.f32_type()),
            (_, Some(format)) => {
                self.isa.widen_fp8(emit, value, from).unwrap_or_else(|| self.decode_fp8(value, format))
            }
        }
    }

    fn narrow(&self, value: Val<'c>, to: Scalar) -> Val<'c> {
        let emit = self.emit;
        match (to, Format::of(to)) {
            (Scalar::F16, _) | (_, None) => emit.cast(Opcode::FPTrunc, value, self.ty(to)),
            (Scalar::BF16, _) if self.isa.is_portable() => {
                let rounded = emit.resize(self.round_off(emit.encode(value, 32), 16), 16, false);
                emit.select(emit.fcmp(FloatPredicate::UNO, value, value), emit.int(16, 0x7fc0), rounded)
            }
            (Scalar::BF16, _) => emit.encode(emit.cast(Opcode::FPTrunc, value, emit.context.bf16_type().into()), 16),
            (_, Some(format)) => {
                let greatest = format.decode(format.greatest);
                let above_least = emit.intrinsic("maxnum", &[value, emit.float_like(value, -greatest)]);
                let clamped = emit.intrinsic("minnum", &[above_least, emit.float_like(value, greatest)]);
                let encoded =
                    self.isa.narrow_to_fp8(emit, clamped, to).unwrap_or_else(|| self.encode_fp8(clamped, format));
                // Chips differ in which NaN they give.
                emit.select(emit.fcmp(FloatPredicate::UNO, value, value), emit.int(8, format.nan), encoded)
            }
        }
    }

    fn decode_fp8(&self, value: Val<'c>, format: Format) -> Val<'c> {
        let emit = self.emit;
        let int = |value: u64| emit.int(32, value);
        let bits = emit.encode(value, 32);
        let magnitude = emit.and(bits, int(format.sign() - 1));
        let shifted = emit.shl(magnitude, int((F32_MANTISSA_BITS - format.mantissa_bits).into()));
        let normal = emit.add(shifted, int(((F32_BIAS - format.bias) as u64) << F32_MANTISSA_BITS));
        let steps = emit.cast(Opcode::UIToFP, magnitude, emit.f32_type());
        let subnormal = emit.encode(emit.fmul(steps, emit.float_like(steps, format.decode(1))), 32);
        let mut wide =
            emit.select(emit.icmp(IntPredicate::ULT, magnitude, int(1 << format.mantissa_bits)), subnormal, normal);

        let is_nan = if format.is_fnuz() {
            emit.equals(bits, format.nan)
        } else {
            emit.icmp(IntPredicate::UGT, magnitude, int(format.greatest))
        };
        wide = emit.select(is_nan, int(f32::NAN.to_bits().into()), wide);
        if format.has_infinity {
            wide = emit.select(emit.equals(magnitude, format.greatest + 1), int(f32::INFINITY.to_bits().into()), wide);
        }
        emit.decode(emit.or(wide, emit.shl(emit.and(bits, int(format.sign())), int(24))), emit.f32_type())
    }

    /// An `i32` without its low bits, rounded to the nearest and at a tie to even.
    fn round_off(&self, bits: Val<'c>, dropped: u32) -> Val<'c> {
        let (emit, shift) = (self.emit, self.emit.int(32, dropped.into()));
        let parity = emit.and(emit.lshr(bits, shift), emit.int(32, 1));
        emit.lshr(emit.add(bits, emit.add(emit.int(32, (1 << (dropped - 1)) - 1), parity)), shift)
    }

    /// `value` is within the format's range.
    fn encode_fp8(&self, value: Val<'c>, format: Format) -> Val<'c> {
        let emit = self.emit;
        let int = |value: u64| emit.int(32, value);
        let magnitude = emit.intrinsic("fabs", &[value]);
        let rounded = self.round_off(emit.encode(magnitude, 32), F32_MANTISSA_BITS - format.mantissa_bits);
        let normal = emit.sub(rounded, int(((F32_BIAS - format.bias) as u64) << format.mantissa_bits));

        // Beside a number whose last bit is worth one subnormal step, the adder does the rounding.
        let anchor = emit.float_like(value, format.decode(1) * f64::from(1 << F32_MANTISSA_BITS));
        let subnormal = emit.sub(emit.encode(emit.fadd(magnitude, anchor), 32), emit.encode(anchor, 32));
        let least_normal = emit.float_like(value, format.decode(1 << format.mantissa_bits));
        let encoded = emit.select(emit.fcmp(FloatPredicate::OLT, magnitude, least_normal), subnormal, normal);

        let signed = emit.or(encoded, emit.and(emit.lshr(emit.encode(value, 32), int(24)), int(format.sign())));
        emit.resize(
            if format.is_fnuz() { emit.select(emit.equals(encoded, 0), encoded, signed) } else { signed },
            8,
            false,
        )
    }
}
