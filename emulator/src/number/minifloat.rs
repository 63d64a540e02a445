//! Floats of 16 and 8 bits: exact widening, and narrowing that rounds once.

use crate::number::power_of_two;

/// What the codes with the largest exponent mean.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Specials {
    /// Infinity and the NaNs.
    Ieee,
    /// Numbers, but for the last, which is NaN.
    LastIsNan,
    /// Numbers. The only NaN has the code of negative zero.
    NegativeZeroIsNan,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Format {
    bits: u32,
    mantissa_bits: u32,
    bias: i32,
    specials: Specials,
}

pub const F16: Format = Format { bits: 16, mantissa_bits: 10, bias: 15, specials: Specials::Ieee };
pub const BF16: Format = Format { bits: 16, mantissa_bits: 7, bias: 127, specials: Specials::Ieee };
pub const E4M3: Format = Format { bits: 8, mantissa_bits: 3, bias: 7, specials: Specials::LastIsNan };
pub const E5M2: Format = Format { bits: 8, mantissa_bits: 2, bias: 15, specials: Specials::Ieee };
pub const E4M3_FNUZ: Format = Format { bits: 8, mantissa_bits: 3, bias: 8, specials: Specials::NegativeZeroIsNan };
pub const E5M2_FNUZ: Format = Format { bits: 8, mantissa_bits: 2, bias: 16, specials: Specials::NegativeZeroIsNan };

impl Format {
    fn sign(self) -> u32 {
        1 << (self.bits - 1)
    }

    fn mantissa_mask(self) -> u32 {
        (1 << self.mantissa_bits) - 1
    }

    fn largest_finite(self) -> u32 {
        match self.specials {
            Specials::Ieee => self.sign() - 2 - self.mantissa_mask(),
            Specials::LastIsNan => self.sign() - 2,
            Specials::NegativeZeroIsNan => self.sign() - 1,
        }
    }

    #[inline(always)]
    pub fn least_normal(self) -> f64 {
        power_of_two(1 - self.bias)
    }

    /// The value of the low bits of `code`. A NaN comes out quiet.
    pub fn widen(self, code: u32) -> f64 {
        let (negative, magnitude) = (code & self.sign() != 0, code & (self.sign() - 1));
        let (exponent, mantissa) = (magnitude >> self.mantissa_bits, magnitude & self.mantissa_mask());
        let value = if magnitude > self.largest_finite() {
            let payload = u64::from(mantissa) << (52 - self.mantissa_bits);
            if mantissa == 0 { f64::INFINITY } else { f64::from_bits(f64::NAN.to_bits() | payload) }
        } else if self.specials == Specials::NegativeZeroIsNan && negative && magnitude == 0 {
            f64::NAN
        } else {
            let significand = if exponent == 0 { mantissa } else { mantissa | 1 << self.mantissa_bits };
            f64::from(significand) * power_of_two(exponent.max(1) as i32 - self.bias - self.mantissa_bits as i32)
        };
        if negative { -value } else { value }
    }

    /// Rounds to nearest, ties to even. What is too large becomes infinity, or NaN if the format has none.
    pub fn narrow(self, value: f64) -> u32 {
        let magnitude = self.round(value, f64::round_ties_even);
        let sign = if value.is_sign_negative() { self.sign() } else { 0 };
        let too_large = magnitude > self.largest_finite();
        match self.specials {
            Specials::NegativeZeroIsNan if too_large => self.sign(),
            Specials::NegativeZeroIsNan if magnitude == 0 => 0,
            Specials::Ieee if value.is_nan() => {
                let payload = (value.to_bits() >> (52 - self.mantissa_bits)) as u32 & self.mantissa_mask();
                sign | (self.largest_finite() + 1) | 1 << (self.mantissa_bits - 1) | payload
            }
            _ => sign | magnitude.min(self.largest_finite() + 1),
        }
    }

    pub fn narrow_toward_zero(self, value: f64) -> u32 {
        if !value.is_finite() {
            return self.narrow(value);
        }
        self.narrow(self.widen(self.round(value, f64::trunc).min(self.largest_finite())).copysign(value))
    }

    /// The code of the magnitude, as if the exponent had no upper limit.
    fn round(self, value: f64, to_integer: fn(f64) -> f64) -> u32 {
        let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).max(1 - self.bias);
        if exponent > 2 * self.bias {
            return u32::MAX;
        }
        let significand = to_integer(value.abs() * power_of_two(self.mantissa_bits as i32 - exponent)) as u32;
        // The significand's leading one, and any carry out of it, add themselves to the exponent field.
        (((exponent + self.bias - 1) as u32) << self.mantissa_bits) + significand
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sixteen_bit_formats_agree_with_the_half_crate() {
        for code in 0..=u16::MAX {
            let same = |ours: f64, theirs: f64| ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan();
            assert!(same(F16.widen(code.into()), half::f16::from_bits(code).to_f64()), "{code:#x}");
            assert!(same(BF16.widen(code.into()), half::bf16::from_bits(code).to_f64()), "{code:#x}");
        }
        let ties = (0..1 << 20).map(|high| high << 12);
        for value in ties.flat_map(|bits: u32| [bits, bits + 1]).map(f32::from_bits).filter(|value| !value.is_nan()) {
            assert_eq!(F16.narrow(value.into()), half::f16::from_f32(value).to_bits().into(), "{value:e}");
            assert_eq!(BF16.narrow(value.into()), half::bf16::from_f32(value).to_bits().into(), "{value:e}");
        }
    }

    #[test]
    fn eight_bit_formats_have_the_published_ranges() {
        let formats = [(E4M3, 448.0, -9, 0x7f), (E5M2, 57344.0, -16, 0x7c), (E4M3_FNUZ, 240.0, -10, 0x80)];
        for (format, largest, least_exponent, overflow) in formats.into_iter().chain([(E5M2_FNUZ, 57344.0, -17, 0x80)])
        {
            let finite = (0..256).filter(|&code| format.widen(code).is_finite());
            assert_eq!(finite.clone().map(|code| format.widen(code)).fold(0.0, f64::max), largest);
            assert_eq!(format.widen(1), 2f64.powi(least_exponent));
            assert_eq!(format.narrow(largest * 1.25), overflow);
            finite.for_each(|code| assert_eq!(format.narrow(format.widen(code)), code));
        }
    }
}
