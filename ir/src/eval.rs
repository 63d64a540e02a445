//! The arithmetic of the pure operations, for the folder, the interpreter and the host's part of a launch.

use std::cmp::Ordering;

use crate::op::{Effect, Op};
use crate::{Constant, Scalar};

/// The result, of type `result`, of a well-typed operation. `None` if the operation is not pure.
pub fn evaluate(op: Op, operands: &[Constant], result: Scalar) -> Option<Constant> {
    let a = *operands.first()?;
    let (b, c) = (*operands.get(1).unwrap_or(&a), *operands.get(2).unwrap_or(&a));
    let bits = |bits: u64| Constant::from_bits(result, bits);
    let float = |value: f64| Constant::round(result, value);
    let unary = |function: fn(f64) -> f64| float(function(a.to_f64()));
    let binary = |function: fn(f64, f64) -> f64| float(function(a.to_f64(), b.to_f64()));
    // An `f64` has over twice the digits of the narrower floats, so rounding its sums, products, quotients and
    // square roots again gives the correctly rounded result.
    let number = |integers: fn(i128, i128) -> i128, floats: fn(f64, f64) -> f64| {
        if result.is_float() { binary(floats) } else { bits(integers(a.integer(), b.integer()) as u64) }
    };
    let is = |wanted: fn(Ordering) -> bool| Constant::from(compare(a, b).is_some_and(wanted));
    let width = a.ty().bits();
    let sign = 1 << (width - 1);
    let count = b.bits() % u64::from(width);

    Some(match op {
        Op::Add => number(|a, b| a + b, |a, b| a + b),
        Op::Sub => number(|a, b| a - b, |a, b| a - b),
        Op::Mul => number(i128::wrapping_mul, |a, b| a * b),
        Op::Div => number(|a, b| a.checked_div(b).unwrap_or(0), |a, b| a / b),
        Op::Rem => number(|a, b| a.checked_rem(b).unwrap_or(a), libm::fmod),
        Op::Shl => bits(a.bits() << count),
        Op::Shr => bits((a.integer() >> count) as u64),
        Op::And => bits(a.bits() & b.bits()),
        Op::Xor => bits(a.bits() ^ b.bits()),
        Op::Or => bits(a.bits() | b.bits()),
        Op::Eq => is(Ordering::is_eq),
        Op::Ne => Constant::from(compare(a, b) != Some(Ordering::Equal)),
        Op::Lt => is(Ordering::is_lt),
        Op::Le => is(Ordering::is_le),
        Op::Gt => is(Ordering::is_gt),
        Op::Ge => is(Ordering::is_ge),
        Op::Neg if result.is_float() => bits(a.bits() ^ sign),
        Op::Neg => bits(a.bits().wrapping_neg()),
        Op::Not => bits(!a.bits()),
        Op::Cast => a.cast(result),
        Op::Select if a.bits() != 0 => b,
        Op::Select => c,
        Op::Abs if result.is_float() => bits(a.bits() & !sign),
        Op::Abs => bits(a.integer().unsigned_abs() as u64),
        Op::Min => extreme(a, b, Ordering::Less),
        Op::Max => extreme(a, b, Ordering::Greater),
        Op::Clamp => extreme(extreme(a, b, Ordering::Greater), c, Ordering::Less),
        Op::Fma => fused(result, a.to_f64(), b.to_f64(), c.to_f64()),
        Op::Sqrt => unary(f64::sqrt),
        Op::Rsqrt => unary(|a| a.sqrt().recip()),
        Op::Cbrt => unary(libm::cbrt),
        Op::Floor => unary(f64::floor),
        Op::Ceil => unary(f64::ceil),
        Op::Trunc => unary(f64::trunc),
        Op::Round => unary(f64::round_ties_even),
        Op::Exp => unary(libm::exp),
        Op::Exp2 => unary(libm::exp2),
        Op::Expm1 => unary(libm::expm1),
        Op::Log => unary(libm::log),
        Op::Log2 => unary(libm::log2),
        Op::Log10 => unary(libm::log10),
        Op::Log1p => unary(libm::log1p),
        Op::Pow => binary(libm::pow),
        Op::Sin => unary(libm::sin),
        Op::Cos => unary(libm::cos),
        Op::Tan => unary(libm::tan),
        Op::Asin => unary(libm::asin),
        Op::Acos => unary(libm::acos),
        Op::Atan => unary(libm::atan),
        Op::Atan2 => binary(libm::atan2),
        Op::Sinh => unary(libm::sinh),
        Op::Cosh => unary(libm::cosh),
        Op::Tanh => unary(libm::tanh),
        Op::Erf => unary(libm::erf),
        Op::Hypot => binary(libm::hypot),
        Op::Copysign => bits(a.bits() & !sign | b.bits() & sign),
        Op::StopGradient | Op::WithSlope => a,
        Op::IsNan => Constant::from(a.to_f64().is_nan()),
        Op::IsInf => Constant::from(a.to_f64().is_infinite()),
        Op::CountOnes => bits(a.bits().count_ones().into()),
        Op::LeadingZeros => bits((a.bits().leading_zeros() - (64 - width)).into()),
        Op::TrailingZeros => bits(a.bits().trailing_zeros().min(width).into()),
        Op::ToBits | Op::FromBits => bits(a.bits()),
        Op::Pack => bits(operands.iter().rev().fold(0, |word, value| word << width | value.bits())),
        Op::AddExact => exact(a, b, i128::wrapping_add),
        Op::SubExact => exact(a, b, i128::wrapping_sub),
        Op::MulExact => exact(a, b, i128::wrapping_mul),
        _ => {
            assert_ne!(op.effect(), Effect::Pure, "`{}` has no arithmetic", op.spelling());
            return None;
        }
    })
}

/// The order of two values of one type. `None` if one is NaN.
pub fn compare(a: Constant, b: Constant) -> Option<Ordering> {
    if a.ty().is_float() { a.to_f64().partial_cmp(&b.to_f64()) } else { Some(a.integer().cmp(&b.integer())) }
}

/// How many iterations `start..end` has.
pub fn extent(start: i64, end: i64) -> u64 {
    if start < end { end.abs_diff(start) } else { 0 }
}

/// Where it wraps, it gives a value that is surely noticed if it is used.
fn exact(a: Constant, b: Constant, apply: fn(i128, i128) -> i128) -> Constant {
    let (ty, result) = (a.ty(), apply(a.integer(), b.integer()));
    let greatest = (1 << (ty.bits() - 1)) - 1;
    let fits = (ty.integer_range().0..=greatest).contains(&result) && a.integer().max(b.integer()) <= greatest;
    Constant::from_bits(ty, if fits || result == 0 { result as u64 } else { 0x5a5a_5a5a_5a5a_5a5a })
}

/// The value that changes no other when a sum, a minimum, a maximum or a bitwise operation combines them.
pub fn identity(combiner: Op, ty: Scalar) -> Constant {
    let float = match combiner {
        Op::And => return Constant::from_bits(ty, u64::MAX),
        Op::Or | Op::Xor => return Constant::from_bits(ty, 0),
        Op::Add => -0.0,
        Op::Mul => 1.0,
        Op::Min | Op::Max if ty.is_float() => f64::NAN,
        Op::Min => f64::INFINITY,
        Op::Max => f64::NEG_INFINITY,
        _ => unreachable!("`{}` has no identity", combiner.spelling()),
    };
    Constant::from(float).cast(ty)
}

fn extreme(a: Constant, b: Constant, wanted: Ordering) -> Constant {
    match compare(b, a) {
        Some(order) if order == wanted => b,
        None if a.to_f64().is_nan() => b,
        _ => a,
    }
}

fn fused(ty: Scalar, a: f64, b: f64, c: f64) -> Constant {
    if ty == Scalar::F64 {
        return Constant::round(ty, libm::fma(a, b, c));
    }
    // The product of narrower floats is exact, and Knuth's two-sum recovers what the sum loses.
    let product = a * b;
    let sum = product + c;
    let from_c = sum - product;
    Constant::round_sum(ty, sum, (product - (sum - from_c)) + (c - from_c))
}
