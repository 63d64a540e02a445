//! Operations that all float formats share.

use crate::number::minifloat::{BF16, F16};

/// An IEEE half.
#[derive(Clone, Copy)]
pub struct Half(pub u16);

/// A bfloat16.
#[derive(Clone, Copy)]
pub struct Brain(pub u16);

/// What a minimum or maximum does with a NaN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NanRule {
    /// Ignores it, if the other operand is a number.
    Ignore,
    /// Ignores a quiet one and returns a signalling one, as chips before gfx12 do in IEEE mode.
    IgnoreQuiet,
    Propagate,
}

/// `2^exponent`, for the exponents of normal doubles.
#[inline(always)]
pub fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// `value * 2^exponent`, rounded once.
pub fn scale(value: f64, exponent: i32) -> f64 {
    let (fraction, own) = split(value);
    // The first factor leaves the value normal, so only the second can round.
    let total = own.saturating_add(exponent).clamp(-1100, 1100);
    fraction * power_of_two(total / 2) * power_of_two(total - total / 2)
}

/// A fraction of magnitude in [0.5, 1) and an exponent. Zero, infinity and NaN are their own fractions.
fn split(value: f64) -> (f64, i32) {
    if value == 0.0 || !value.is_finite() {
        return (value, 0);
    }
    let (normal, offset) = if value.is_subnormal() { (value * power_of_two(64), 64) } else { (value, 0) };
    let fraction = f64::from_bits(normal.to_bits() & !(0x7ff << 52) | 1022 << 52);
    (fraction, normal.exponent_field() - 1022 - offset)
}

/// A binary float format.
///
/// A sum, product, quotient or root computed on [`Float::wide`] values and then narrowed is correctly rounded, since a
/// double has more than twice the precision of the narrower formats.
pub trait Float: Copy + Send + Sync + 'static {
    const BITS: u32;
    const MANTISSA_BITS: u32;
    const SIGN: u64 = 1 << (Self::BITS - 1);
    const INFINITY_BITS: u64 = Self::SIGN - (1 << Self::MANTISSA_BITS);
    const QUIET: u64 = 1 << (Self::MANTISSA_BITS - 1);

    fn bits(self) -> u64;
    fn with_bits(bits: u64) -> Self;
    fn wide(self) -> f64;
    fn narrow(value: f64) -> Self;

    fn fma(self, factor: Self, addend: Self) -> Self {
        // The product is exact. Rounding the sum to odd keeps what the second rounding needs.
        let (product, addend) = (self.wide() * factor.wide(), addend.wide());
        let sum = product + addend;
        let rounded_addend = sum - product;
        let error = (product - (sum - rounded_addend)) + (addend - rounded_addend);
        Self::narrow(match sum.to_bits() & 1 {
            0 if error > 0.0 => sum.next_up(),
            0 if error < 0.0 => sum.next_down(),
            _ => sum,
        })
    }

    #[inline(always)]
    fn map(self, function: impl Fn(f64) -> f64) -> Self {
        Self::narrow(function(self.wide()))
    }

    #[inline(always)]
    fn magnitude(self) -> u64 {
        self.bits() & !Self::SIGN
    }

    #[inline(always)]
    fn exponent_field(self) -> i32 {
        (self.magnitude() >> Self::MANTISSA_BITS) as i32
    }

    #[inline(always)]
    fn nan(self) -> bool {
        self.magnitude() > Self::INFINITY_BITS
    }

    #[inline(always)]
    fn signalling(self) -> bool {
        self.nan() && self.bits() & Self::QUIET == 0
    }

    #[inline(always)]
    fn quieted(self) -> Self {
        Self::with_bits(self.bits() | Self::QUIET)
    }

    /// A subnormal becomes the zero of its sign.
    #[inline(always)]
    fn flushed(self) -> Self {
        if self.exponent_field() == 0 { Self::with_bits(self.bits() & Self::SIGN) } else { self }
    }

    /// The larger or the smaller, with -0 below +0.
    #[inline(always)]
    fn extreme(self, other: Self, larger: bool, rule: NanRule) -> Self {
        let rank = |value: Self| {
            if value.bits() & Self::SIGN == 0 { value.magnitude() as i64 } else { !(value.magnitude() as i64) }
        };
        let wins = |value: Self| match rule {
            NanRule::Ignore => false,
            NanRule::IgnoreQuiet => value.signalling(),
            NanRule::Propagate => value.nan(),
        };
        if wins(self) || (self.nan() && other.nan() && !wins(other)) {
            self.quieted()
        } else if wins(other) {
            other.quieted()
        } else if other.nan() || (!self.nan() && (rank(self) > rank(other)) == larger) {
            self
        } else {
            other
        }
    }

    /// The number of the bit that stands for this value in the mask of `v_cmp_class`.
    fn class(self) -> u32 {
        let distance_from_zero = match self.magnitude() {
            _ if self.nan() => return u32::from(!self.signalling()),
            0 => 0,
            _ if self.exponent_field() == 0 => 1,
            magnitude if magnitude < Self::INFINITY_BITS => 2,
            _ => 3,
        };
        if self.bits() & Self::SIGN == 0 { 6 + distance_from_zero } else { 5 - distance_from_zero }
    }

    fn frexp(self) -> (Self, i32) {
        let (fraction, exponent) = split(self.wide());
        (Self::narrow(fraction), exponent)
    }

    /// `self - floor(self)`, which stays below one however it rounds.
    fn fraction(self) -> Self {
        let (fraction, one) = (self.map(|value| value - value.floor()), Self::narrow(1.0));
        if fraction.bits() == one.bits() { Self::with_bits(one.bits() - 1) } else { fraction }
    }
}

macro_rules! host_float {
    ($float:ident, $bits:ident) => {
        impl Float for $float {
            const BITS: u32 = $bits::BITS;
            const MANTISSA_BITS: u32 = $float::MANTISSA_DIGITS - 1;

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }
            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                $float::from_bits(bits as $bits)
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as $float
            }
            #[inline(always)]
            fn fma(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }
        }
    };
}

host_float!(f32, u32);
host_float!(f64, u64);

macro_rules! short_float {
    ($float:ident, $format:ident, $mantissa_bits:literal) => {
        impl Float for $float {
            const BITS: u32 = 16;
            const MANTISSA_BITS: u32 = $mantissa_bits;

            fn bits(self) -> u64 {
                self.0.into()
            }
            fn with_bits(bits: u64) -> Self {
                $float(bits as u16)
            }
            #[inline(never)]
            fn wide(self) -> f64 {
                $format.widen(self.0.into())
            }
            #[inline(never)]
            fn narrow(value: f64) -> Self {
                $float($format.narrow(value) as u16)
            }
        }
    };
}

short_float!(Half, F16, 10);
short_float!(Brain, BF16, 7);
