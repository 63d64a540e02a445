//! The three instructions around the Newton-Raphson steps of a correctly rounded division.
//!
//! The manuals' pseudocode has slips that would make division wrong. Where it does, the comments here say what is
//! followed instead; the test of the whole sequence is that it agrees with the host's division.

use crate::number::{Float, power_of_two, scale};

/// The power of two by which operands are moved away from the ends of the range.
fn step<T: Float>() -> i32 {
    T::BITS as i32 * 2
}

fn bias<T: Float>() -> i32 {
    T::narrow(1.0).exponent_field()
}

/// `v_div_scale`: `value`, which is one of the other two, scaled, and whether the quotient must be scaled back.
pub fn prescale<T: Float>(value: T, denominator: T, numerator: T) -> (T, bool) {
    let (up, down) = (value.map(|x| x * power_of_two(step::<T>())), value.map(|x| x * power_of_two(-step::<T>())));
    let only = |operand: T, scaled: T| (if value.wide() == operand.wide() { scaled } else { value }, true);
    let underflows = |quotient: f64| quotient.abs() < power_of_two(1 - bias::<T>());
    let (tiny_reciprocal, tiny_quotient) =
        (underflows(1.0 / denominator.wide()), underflows(numerator.wide() / denominator.wide()));

    if numerator.magnitude() == 0 || denominator.magnitude() == 0 {
        (T::narrow(f64::NAN), false)
    } else if numerator.exponent_field() - denominator.exponent_field() >= (bias::<T>() + 1) / 4 * 3 {
        only(denominator, up)
    } else if denominator.exponent_field() == 0 {
        (up, false)
    } else if tiny_reciprocal && tiny_quotient {
        // The manuals scale up here, which would overflow so large a denominator.
        only(denominator, down)
    } else if tiny_reciprocal {
        (down, false)
    } else if tiny_quotient {
        only(numerator, up)
    } else if numerator.exponent_field() <= if T::BITS == 32 { 23 } else { 53 } {
        (up, false)
    } else {
        (value, false)
    }
}

/// `v_div_fmas`: `a * b + quotient`, scaled back if asked, and rounded once.
///
/// The manuals give one factor, half the step. But [`prescale`] moves a quotient by a whole step, toward one.
pub fn fma_and_postscale<T: Float>(a: T, b: T, quotient: T, scale_back: bool) -> T {
    let sum = a.fma(b, quotient);
    if !scale_back {
        return sum;
    }
    if quotient.exponent_field() >= bias::<T>() {
        return sum.map(|x| x * power_of_two(step::<T>()));
    }
    let scale_down = |x: f64| T::narrow(x * power_of_two(-step::<T>()));
    let result = scale_down(sum.wide());

    // Rounding a second time is wrong only if the first rounding landed midway between two subnormals.
    let half_spacing = power_of_two(step::<T>() - bias::<T>() - T::MANTISSA_BITS as i32);
    let midway = (scale(result.wide(), step::<T>()) - sum.wide()).abs() == half_spacing;
    let error = a.wide().mul_add(b.wide(), quotient.wide() - sum.wide());
    if midway && error != 0.0 { scale_down(sum.wide() + half_spacing.copysign(error)) } else { result }
}

/// `v_div_fixup`: the quotient, or what IEEE 754 gives for special operands.
pub fn fix_up<T: Float>(quotient: T, denominator: T, numerator: T) -> T {
    let signed = |magnitude: u64| T::with_bits((numerator.bits() ^ denominator.bits()) & T::SIGN | magnitude);
    let infinity = T::INFINITY_BITS;
    let exponent = numerator.exponent_field() - denominator.exponent_field();
    match (numerator.magnitude(), denominator.magnitude()) {
        _ if numerator.nan() => numerator.quieted(),
        _ if denominator.nan() => denominator.quieted(),
        (above, below) if above == below && (above == 0 || above == infinity) => {
            T::with_bits(T::SIGN | infinity | T::QUIET)
        }
        (above, below) if below == 0 || above == infinity => signed(infinity),
        (above, below) if below == infinity || above == 0 => signed(0),
        _ if T::BITS > 16 && exponent < -bias::<T>() - T::MANTISSA_BITS as i32 => signed(0),
        // The steps overflowed. The manuals test the denominator here, which cannot be infinite any more.
        _ if T::BITS > 16 && quotient.nan() => signed(infinity),
        _ => signed(quotient.magnitude()),
    }
}
