//! What the options let the compiler do to float arithmetic, and what keeps a kernel's results exact all the same.

use wavefit::{Constant, Scalar};

use super::values::whole_number;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Arithmetic {
    /// Every operation is rounded as it is written.
    Strict,
    /// A product may go unrounded into a sum, so the only products are exact ones.
    Fused,
    /// Under fast math, the only arithmetic on floats is on small whole numbers, which is exact in any order.
    Fast,
}

impl Arithmetic {
    /// The operators that take any two values of this type and give one.
    pub fn operators(self, ty: Scalar) -> &'static [&'static str] {
        match (ty, self) {
            (Scalar::Bool, _) => &["^", "&", "|"],
            _ if ty.is_integer() => &["+", "-", "*", "^", "&", "|", "+", "-", "*", "/", "%", "<<", ">>"],
            _ if ty.is_storage_only() => &[],
            (_, Arithmetic::Strict) => &["+", "-", "*", "+", "-", "*", "+", "*", "/", "/", "%"],
            (_, Arithmetic::Fused) => &["+", "-", "+", "-", "+", "/", "/", "%"],
            (_, Arithmetic::Fast) => &[],
        }
    }

    /// The value, or under fast math a small whole number in place of a float.
    pub fn admit(self, value: Constant) -> Constant {
        if self != Arithmetic::Fast || !value.ty().is_float() {
            return value;
        }
        whole_number(value.ty(), (value.bits() % 101) as i64 - 50)
    }
}
