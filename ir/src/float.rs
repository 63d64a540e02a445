//! The float formats of 16 bits and fewer.
//!
//! The `half` and `float8` crates round an `f64` twice and lack the FNUZ formats, while the language rounds once.

use crate::Scalar;

/// The layout of a small float: a sign, then the exponent, then the mantissa.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// The bits of a value.
    pub bits: u32,
    /// The stored bits of the mantissa.
    pub mantissa_bits: u32,
    /// What is added to the exponent.
    pub bias: i32,
    /// The encoding of the greatest finite value.
    pub greatest: u64,
    /// The encoding that a conversion gives for NaN.
    pub nan: u64,
    /// Whether the encoding after `greatest` is infinity. Otherwise any that remain are NaN.
    pub has_infinity: bool,
}

impl Format {
    /// The format of `ty`, unless it is `f32`, `f64` or no float.
    pub fn of(ty: Scalar) -> Option<Format> {
        let (mantissa_bits, bias, greatest, nan, has_infinity) = match ty {
            Scalar::F16 => (10, 15, 0x7bff, 0x7e00, true),
            Scalar::BF16 => (7, 127, 0x7f7f, 0x7fc0, true),
            Scalar::F8E4M3 => (3, 7, 0x7e, 0x7f, false),
            Scalar::F8E5M2 => (2, 15, 0x7b, 0x7e, true),
            Scalar::F8E4M3Fnuz => (3, 8, 0x7f, 0x80, false),
            Scalar::F8E5M2Fnuz => (2, 16, 0x7f, 0x80, false),
            _ => return None,
        };
        Some(Format { bits: ty.bits(), mantissa_bits, bias, greatest, nan, has_infinity })
    }

    /// The sign bit.
    pub fn sign(&self) -> u64 {
        1 << (self.bits - 1)
    }

    /// Whether NaN takes the place of negative zero.
    pub fn is_fnuz(&self) -> bool {
        self.nan == self.sign()
    }

    /// The value of an encoding.
    pub fn decode(&self, bits: u64) -> f64 {
        let magnitude = bits & (self.sign() - 1);
        let value = if self.has_infinity && magnitude == self.greatest + 1 {
            f64::INFINITY
        } else if bits == self.nan || magnitude > self.greatest {
            return f64::NAN;
        } else {
            let exponent = (magnitude >> self.mantissa_bits).max(1);
            let steps = magnitude - ((exponent - 1) << self.mantissa_bits);
            libm::ldexp(steps as f64, exponent as i32 - self.bias - self.mantissa_bits as i32)
        };
        if bits & self.sign() == 0 { value } else { -value }
    }

    /// Rounds to nearest, ties to even. An 8-bit format saturates, and a wider one overflows to infinity.
    pub fn encode(&self, value: f64) -> u64 {
        if value.is_nan() {
            return self.nan;
        }
        let ceiling = if self.bits == 8 { self.greatest } else { self.greatest + 1 };
        let magnitude = self.round(value.abs()).min(ceiling);
        let negative = value.is_sign_negative() && !(magnitude == 0 && self.is_fnuz());
        magnitude | if negative { self.sign() } else { 0 }
    }

    /// The encoding nearest to a magnitude, were the exponent unbounded.
    pub(crate) fn round(&self, magnitude: f64) -> u64 {
        if magnitude.is_infinite() {
            return u64::MAX;
        }
        let exponent = libm::ilogb(magnitude).max(1 - self.bias);
        let steps = libm::ldexp(magnitude, self.mantissa_bits as i32 - exponent).round_ties_even() as u64;
        (((exponent + self.bias - 1) as u64) << self.mantissa_bits) + steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format(ty: Scalar) -> Format {
        Format::of(ty).unwrap()
    }

    #[test]
    fn sixteen_bit_formats_agree_with_the_half_crate() {
        let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        for bits in 0..=u16::MAX {
            assert!(same(format(Scalar::F16).decode(bits.into()), half::f16::from_bits(bits).to_f64()));
            assert!(same(format(Scalar::BF16).decode(bits.into()), half::bf16::from_bits(bits).to_f64()));
        }
        for value in (0..=u32::MAX).step_by(0x1000).map(f32::from_bits).filter(|value| !value.is_nan()) {
            assert_eq!(format(Scalar::F16).encode(value.into()), u64::from(half::f16::from_f32(value).to_bits()));
            assert_eq!(format(Scalar::BF16).encode(value.into()), u64::from(half::bf16::from_f32(value).to_bits()));
        }
    }

    #[test]
    fn a_double_is_rounded_once() {
        let just_past_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-50);
        assert_eq!(format(Scalar::F16).encode(just_past_a_tie), 0x3c01);
    }

    #[test]
    fn eight_bit_formats_have_their_published_ranges() {
        for (ty, least, greatest, nans) in [
            (Scalar::F8E4M3, -9, 448.0, 2),
            (Scalar::F8E5M2, -16, 57344.0, 6),
            (Scalar::F8E4M3Fnuz, -10, 240.0, 1),
            (Scalar::F8E5M2Fnuz, -17, 57344.0, 1),
        ] {
            let format = format(ty);
            assert_eq!(format.decode(1), 2f64.powi(least));
            assert_eq!(format.decode(format.encode(f64::NEG_INFINITY)), -greatest);
            assert_eq!((0..256).filter(|&bits| format.decode(bits).is_nan()).count(), nans);
            for bits in (0..256).filter(|&bits| format.decode(bits).is_finite()) {
                assert_eq!(format.encode(format.decode(bits)), bits);
            }
        }
        assert_eq!(format(Scalar::F8E4M3Fnuz).encode(-1e-9), 0);
    }
}
