//! A scalar value with its type.

use std::fmt;

use crate::Scalar;
use crate::float::Format;

/// A scalar value with its type: a literal, a kernel's argument or its result.
///
/// Two constants are equal when their types and bits are, so a NaN equals itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Constant {
    ty: Scalar,
    bits: u64,
}

impl Constant {
    /// The value of type `ty` that the low bits of `bits` encode.
    pub fn from_bits(ty: Scalar, bits: u64) -> Constant {
        Constant { ty, bits: bits & ty.mask() }
    }

    /// Reads a number as the kernel language does a literal, with an optional sign.
    pub fn parse(ty: Scalar, text: &str) -> crate::Result<Constant> {
        crate::parse::literal::parse_alone(ty, text)
    }

    /// Its type.
    pub fn ty(self) -> Scalar {
        self.ty
    }

    /// Its encoding, extended with zeros.
    pub fn bits(self) -> u64 {
        self.bits
    }

    /// Its value as an `f64`, rounded only if it is an integer past 2^53.
    pub fn to_f64(self) -> f64 {
        match self.ty {
            Scalar::F32 => f32::from_bits(self.bits as u32).into(),
            Scalar::F64 => f64::from_bits(self.bits),
            ty => Format::of(ty).map_or_else(|| self.integer() as f64, |format| format.decode(self.bits)),
        }
    }

    /// Its value as `as i64` gives it.
    pub fn to_i64(self) -> i64 {
        self.cast(Scalar::I64).bits as i64
    }

    /// Converts as the kernel language's `as` does. To `bool`, all but zero is true.
    pub fn cast(self, to: Scalar) -> Constant {
        let bits = match (self.ty.is_float(), to) {
            _ if self.ty == to => self.bits,
            (_, Scalar::Bool) => (self.to_f64() != 0.0).into(),
            (true, to) if to.is_float() => return Constant::round(to, self.to_f64()),
            (true, to) => {
                let (least, greatest) = to.integer_range();
                (self.to_f64() as i128).clamp(least, greatest) as u64
            }
            (false, to) if to.is_float() => return Constant::round_integer(to, self.integer()),
            (false, _) => self.integer() as u64,
        };
        Constant::from_bits(to, bits)
    }

    /// The value of an integer or a `bool`.
    #[doc(hidden)]
    pub fn integer(self) -> i128 {
        let unused = 64 - self.ty.bits();
        if self.ty.is_signed() { ((self.bits << unused) as i64 >> unused).into() } else { self.bits.into() }
    }

    /// The float of type `ty` nearest to `value`.
    pub(crate) fn round(ty: Scalar, value: f64) -> Constant {
        let bits = match Format::of(ty) {
            Some(format) => format.encode(value),
            None if ty == Scalar::F32 => (value as f32).to_bits().into(),
            None => value.to_bits(),
        };
        Constant { ty, bits }
    }

    /// The float of type `ty` nearest to an integer.
    pub(crate) fn round_integer(ty: Scalar, value: i128) -> Constant {
        let near = value as f64;
        Constant::round_sum(ty, near, (value - near as i128) as f64)
    }

    /// The float of type `ty` nearest to `near + error`, where `near` is the `f64` nearest to that sum.
    pub(crate) fn round_sum(ty: Scalar, near: f64, error: f64) -> Constant {
        // An inexact value with an odd last bit cannot pass for a tie in the second rounding.
        let nudge = ty != Scalar::F64 && error.abs() > 0.0 && near.to_bits() & 1 == 0;
        let odd = if error > 0.0 { near.next_up() } else { near.next_down() };
        Constant::round(ty, if nudge { odd } else { near })
    }
}

macro_rules! from_rust {
    ($($rust:ty => $ty:ident, $bits:expr;)*) => {$(
        impl From<$rust> for Constant {
            fn from(value: $rust) -> Constant {
                Constant::from_bits(Scalar::$ty, $bits(value) as u64)
            }
        }
    )*};
}

from_rust! {
    bool => Bool, u8::from;
    i8 => I8, i64::from;
    i16 => I16, i64::from;
    i32 => I32, i64::from;
    i64 => I64, i64::from;
    u8 => U8, u64::from;
    u16 => U16, u64::from;
    u32 => U32, u64::from;
    u64 => U64, u64::from;
    f32 => F32, f32::to_bits;
    f64 => F64, f64::to_bits;
}

/// The value as `print` shows it. A float has the fewest digits that read back as the same `f32` or `f64`.
impl fmt::Display for Constant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Scalar::Bool => write!(out, "{}", self.bits != 0),
            ty if ty.is_integer() => write!(out, "{}", self.integer()),
            _ if self.to_f64().is_nan() => out.write_str("nan"),
            Scalar::F64 => write!(out, "{:?}", self.to_f64()),
            _ => write!(out, "{:?}", self.to_f64() as f32),
        }
    }
}

impl fmt::Debug for Constant {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self}: {}", self.ty)
    }
}
