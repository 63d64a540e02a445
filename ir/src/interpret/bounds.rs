//! Running error analysis: how far a correct device's value may be from the interpreter's.
//!
//! Most operations are monotonic in each operand, rounding included, so the corners of the operands' intervals bound
//! the result. An integer or a `bool` is exact or unknown. Fast math promises no bound, and gets a wide allowance.

use smallvec::SmallVec;

use crate::eval::evaluate;
use crate::float::Format;
use crate::op::Op;
use crate::{Constant, Scalar};

/// The radius of a zero whose sign is open.
const TINY: f64 = f64::from_bits(1);
/// OpenCL's bounds on math functions, in units in the last place, and one for the interpreter's own.
const LIBRARY_ULPS: f64 = 7.0;
const POWER_ULPS: f64 = 17.0;
/// OpenCL's under relaxed math, for a function and for a quotient.
const RELAXED_ULPS: f64 = 8192.0;
const RELAXED_QUOTIENT_ULPS: f64 = 4.0;

/// What a matrix unit may lose for each term, in the last place of the sum of their magnitudes.
const MATRIX_ULPS: f64 = 2.0;

/// What a device may do otherwise than the interpreter.
#[derive(Clone, Copy, Debug)]
pub struct Liberties {
    /// It may round `a * b + c` once.
    pub fuse: bool,
    /// It may reorder, approximate, and lose subnormals and the sign of zero.
    pub fast_math: bool,
    /// Its matrix units take subnormals of `f16` for zeros. Any may do so with those of `bf16`.
    pub flushes_factors: bool,
    /// The lanes of its waves, if they are known.
    pub wave_size: Option<u32>,
}

/// What is known of a value's error. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Bound {
    pub radius: f64,
    /// For a sum in free order: that of its terms' magnitudes, and their number. Any other value has no terms.
    magnitude: f64,
    terms: u32,
    /// Two to this power divides every term.
    grain: i32,
}

/// The interpreter's value, and its bound.
pub(super) type Bounded = (Constant, Bound);

impl Bound {
    pub const UNKNOWN: Bound = Bound::within(f64::INFINITY);

    const fn within(radius: f64) -> Bound {
        Bound { radius: if radius.is_nan() { f64::INFINITY } else { radius }, magnitude: 0.0, terms: 0, grain: 0 }
    }

    pub fn unless(is_exact: bool) -> Bound {
        if is_exact { Bound::default() } else { Bound::UNKNOWN }
    }

    pub fn is_exact(self) -> bool {
        self.radius == 0.0
    }

    pub fn is_unknown(self) -> bool {
        self.radius == f64::INFINITY
    }

    /// Whether it says no more than the default.
    pub fn is_trivial(self) -> bool {
        self.is_exact() && self.terms == 0
    }

    pub fn admits(self, expected: Constant, found: Constant) -> bool {
        distance(expected, found) <= self.radius
    }

    /// How far apart two orders of its terms can be. Each errs by at most (n - 1) u times their magnitudes (Jeannerod
    /// and Rump, "Improved Error Bounds for Inner Products in Floating-Point Arithmetic").
    fn reordering(self, ty: Scalar) -> f64 {
        let (digits, least) = precision(ty);
        if self.grain >= least && self.magnitude <= libm::ldexp(1.0, digits.saturating_add(self.grain)) {
            return 0.0;
        }
        // Some chips' atomic sums flush subnormals.
        f64::from(self.terms - 1) * (libm::ldexp(self.magnitude, 1 - digits) + libm::ldexp(2.0, least))
    }
}

/// The digits of a float, and the exponent of its least normal value.
fn precision(ty: Scalar) -> (i32, i32) {
    match Format::of(ty) {
        Some(format) => (format.mantissa_bits as i32 + 1, 1 - format.bias),
        None if ty == Scalar::F32 => (24, -126),
        None => (53, -1022),
    }
}

/// At least a unit in the last place of any float up to this size.
fn ulp(ty: Scalar, size: f64) -> f64 {
    let (digits, least) = precision(ty);
    libm::ldexp(size.abs().max(libm::ldexp(1.0, least)), 1 - digits)
}

/// Zero only for the same bits, or two NaNs.
fn distance(a: Constant, b: Constant) -> f64 {
    let (x, y) = (a.to_f64(), b.to_f64());
    match (x - y).abs() {
        _ if a == b || (x.is_nan() && y.is_nan()) => 0.0,
        apart if a.ty().is_float() && !apart.is_nan() => apart.max(TINY),
        _ => f64::INFINITY,
    }
}

/// The least and the greatest value that a device can hold.
fn ends((value, bound): Bounded) -> [Constant; 2] {
    if bound.is_exact() {
        return [value; 2];
    }
    [-bound.radius, bound.radius].map(|error| Constant::round(value.ty(), value.to_f64() + error))
}

fn at_corners(op: Op, operands: &[Bounded], result: Constant) -> f64 {
    if operands.iter().all(|(_, bound)| bound.is_exact()) {
        return 0.0;
    }
    let ends: SmallVec<[_; 3]> = operands.iter().map(|&operand| ends(operand)).collect();
    let at_corner = |corner: usize| {
        let values: SmallVec<[_; 3]> = ends.iter().enumerate().map(|(place, own)| own[corner >> place & 1]).collect();
        evaluate(op, &values, result.ty()).map_or(f64::INFINITY, |value| distance(result, value))
    };
    (0..1 << operands.len()).map(at_corner).fold(0.0, f64::max)
}

/// The bound of a result that may be off by `radius`, and so perhaps overflows.
fn around(result: Constant, radius: f64) -> Bound {
    let is_finite = Constant::round(result.ty(), result.to_f64().abs() + radius).to_f64().is_finite();
    Bound::within(if is_finite || radius == 0.0 { radius } else { f64::INFINITY })
}

impl Liberties {
    /// The bound of a pure operation's result.
    pub(super) fn bound(self, op: Op, operands: &[Bounded], result: Constant) -> Bound {
        if op == Op::Select && operands[0].1.is_exact() {
            return self.loosened(operands[if operands[0].0 == true.into() { 1 } else { 2 }]).1;
        }
        if operands.iter().any(|(_, bound)| bound.is_unknown()) {
            return Bound::UNKNOWN;
        }
        if op == Op::Pack {
            return Bound::unless(operands.iter().all(|(_, bound)| bound.is_exact()));
        }
        if !result.ty().is_float() && operands.iter().all(|(value, _)| !value.ty().is_float()) {
            return Bound::default();
        }
        let operands: SmallVec<[_; 3]> = operands.iter().map(|&operand| self.loosened(operand)).collect();
        self.loosened((result, self.of_floats(op, &operands, result))).1
    }

    /// The bound of `a + b` or `a - b`, as part of a sum whose terms may be added in any order.
    pub(super) fn sum(self, operands: [Bounded; 2], result: Constant) -> Bound {
        let ty = result.ty();
        if !ty.is_float() || operands.iter().any(|(_, bound)| bound.is_unknown()) {
            return Bound::unless(operands.iter().all(|(_, bound)| bound.is_exact()));
        }
        let [a, b] = operands.map(|operand| as_sum(self.loosened(operand)));
        let (magnitude, terms) = (a.magnitude + b.magnitude, a.terms.saturating_add(b.terms));
        let mut sum = Bound { radius: 0.0, magnitude, terms, grain: a.grain.min(b.grain) };
        let growth = (sum.reordering(ty) - a.reordering(ty) - b.reordering(ty)).max(0.0);
        sum.radius = if result.to_f64().is_finite() { a.radius + b.radius + growth } else { 0.0 };
        let may_overflow = !Constant::round(ty, magnitude + sum.radius).to_f64().is_finite();
        if may_overflow || terms == u32::MAX { Bound::UNKNOWN } else { self.loosened((result, sum)).1 }
    }

    /// The bound of a sum of products from a matrix unit, which may truncate each term beside the greatest.
    pub(super) fn dot(self, addend: Bounded, pairs: impl Iterator<Item = [Bounded; 2]> + Clone) -> Bound {
        let ty = addend.0.ty();
        let is_sure = |(value, bound): Bounded| !bound.is_unknown() && value.to_f64().is_finite();
        if !ty.is_float() || !is_sure(addend) || !pairs.clone().flatten().all(is_sure) {
            return Bound::unless(!ty.is_float() && is_sure(addend) && pairs.flatten().all(is_sure));
        }
        let sized = |value: Bounded| {
            let (value, bound) = self.flushed(self.loosened(value));
            (value.to_f64().abs(), bound.radius)
        };
        let ((mut magnitude, mut radius), mut terms) = (sized(addend), 1.0);
        for [(a, a_radius), (b, b_radius)] in pairs.map(|pair| pair.map(sized)) {
            (magnitude, terms) = (magnitude + a * b, terms + 1.0);
            radius += a * b_radius + b * a_radius + a_radius * b_radius;
        }
        let least_normal = libm::ldexp(1.0, precision(ty).1);
        radius += terms * (MATRIX_ULPS * ulp(ty, magnitude + radius) + least_normal);
        around(Constant::round(ty, magnitude), radius)
    }

    fn flushed(self, (value, mut bound): Bounded) -> Bounded {
        let size = value.to_f64().abs();
        let flushes = value.ty() == Scalar::BF16 || (value.ty() == Scalar::F16 && self.flushes_factors);
        if flushes && size - bound.radius < libm::ldexp(1.0, precision(value.ty()).1) {
            bound.radius = bound.radius.max(size);
        }
        (value, bound)
    }

    /// Under fast math a zero may have either sign, and what is subnormal as an `f32` may become one.
    fn loosened(self, (value, mut bound): Bounded) -> Bounded {
        let size = value.to_f64().abs();
        let least = if value.ty() == Scalar::F64 { TINY } else { f32::MIN_POSITIVE.into() };
        if self.fast_math && value.ty().is_float() && size - bound.radius < least {
            bound.radius = bound.radius.max(size).max(TINY);
        }
        // Any product may then be a matrix unit's.
        if self.fast_math { self.flushed((value, bound)) } else { (value, bound) }
    }

    fn of_floats(self, op: Op, operands: &[Bounded], result: Constant) -> Bound {
        let (ty, size) = (result.ty(), result.to_f64().abs());
        let (a, b) = (operands[0], operands[operands.len() - 1]);
        let is_exact = operands.iter().all(|&operand| distance(ends(operand)[0], ends(operand)[1]) == 0.0);
        let ([a_low, a_high], [b_low, b_high]) = (ends(a).map(Constant::to_f64), ends(b).map(Constant::to_f64));
        let (a_may_vanish, b_may_vanish) = (a_low <= 0.0 && 0.0 <= a_high, b_low <= 0.0 && 0.0 <= b_high);
        let are_finite = operands.iter().all(|(value, _)| value.to_f64().is_finite());
        let is_ordinary = |(value, _): &Bounded| value.to_f64().is_finite() && value.to_f64() != 0.0;
        let radius = match op {
            // Reordering can cancel the two values that make a NaN, as in `a + x - x`.
            Op::Add | Op::Sub | Op::Mul | Op::Div
                if self.fast_math && size.is_nan() && !operands.iter().any(is_ordinary) =>
            {
                f64::INFINITY
            }
            Op::Add | Op::Sub if self.fast_math => return self.sum([a, b], result),
            Op::Fma if self.fast_math => {
                let product = Constant::round(ty, a.0.to_f64() * operands[1].0.to_f64());
                return self.sum([(product, self.bound(Op::Mul, &operands[..2], product)), b], result);
            }
            Op::Neg | Op::StopGradient | Op::WithSlope => return a.1,
            // An operand may be a product that was never rounded, and so lie beyond its ends.
            Op::Add | Op::Sub if self.fuse && are_finite && a.1.radius + b.1.radius > 0.0 => {
                let radius = a.1.radius + b.1.radius;
                return around(result, radius + ulp(ty, size + radius));
            }
            // The sign and the payload of a NaN are unspecified, and either zero may win a tie.
            Op::ToBits | Op::Copysign if b.0.to_f64().is_nan() => f64::INFINITY,
            Op::Min | Op::Max | Op::Clamp if size == 0.0 => {
                let ties = operands.iter().any(|&(value, _)| value.to_f64() == 0.0 && value != result);
                at_corners(op, operands, result).max(if ties { TINY } else { 0.0 })
            }
            Op::Rem if self.fast_math => f64::INFINITY,
            _ if is_exact => 0.0,
            // These are not monotonic, or only away from a pole or a cut.
            Op::Eq | Op::Ne if a_low == a_high && b_low == b_high => 0.0,
            Op::Eq | Op::Ne if a_low <= b_high && b_low <= a_high => f64::INFINITY,
            Op::Sin | Op::Cos => a.1.radius,
            Op::Hypot if are_finite => a.1.radius + b.1.radius,
            Op::Tan if a.1.radius > 0.5 || libm::tan(a_low) > libm::tan(a_high) => f64::INFINITY,
            Op::Div if b_may_vanish => f64::INFINITY,
            Op::Pow if a_may_vanish || (a_low < 0.0 && b_low != b_high) => f64::INFINITY,
            Op::Atan2 if a_may_vanish && b_low <= 0.0 => f64::INFINITY,
            Op::Rem => f64::INFINITY,
            _ => at_corners(op, operands, result),
        };
        // Such a product also passes through whatever may be simplified away, as `abs` or a conversion can.
        let passes = |(value, _): &&Bounded| self.fuse && ty.is_float() && value.to_f64().abs() == size;
        let radius = operands.iter().filter(passes).fold(radius, |radius, (_, bound)| radius.max(bound.radius));
        let own = self.own_error(op, operands, result, size + radius);
        if own == 0.0 || (!size.is_finite() && (size.is_nan() || !are_finite)) {
            Bound::within(radius)
        } else {
            around(result, radius + own)
        }
    }

    /// What an operation adds to the errors of its operands, for a result of at most `size`.
    fn own_error(self, op: Op, operands: &[Bounded], result: Constant, size: f64) -> f64 {
        let (ty, a, b) = (result.ty(), operands[0].0.to_f64(), operands[operands.len() - 1].0.to_f64());
        let working = if ty == Scalar::F64 { ty } else { Scalar::F32 };
        let approximately = |ulps: f64, of: f64| ulps * ulp(working, of) + ulp(ty, size);
        match op {
            Op::Mul if self.fast_math => 2.0 * ulp(ty, size),
            Op::Mul if self.fuse && operands.iter().all(|(_, bound)| bound.is_exact()) && size.is_finite() => {
                let lost = libm::fma(a, b, -result.to_f64()).abs();
                // Near underflow, what is lost is itself rounded.
                if size < 1e-290 && a != 0.0 && b != 0.0 { lost + TINY } else { lost }
            }
            Op::Mul if self.fuse => (ulp(ty, size) / 2.0).max(TINY),
            // A reciprocal can overflow, or be flushed, where the quotient is not.
            Op::Div if self.fast_math && libm::log2(b.abs()).abs() >= f64::from(-precision(ty).1) => f64::INFINITY,
            Op::Div | Op::Sqrt | Op::Rsqrt if self.fast_math => approximately(RELAXED_QUOTIENT_ULPS, size),
            _ if !op.is_library_function() => 0.0,
            Op::Sin | Op::Cos if self.fast_math => approximately(RELAXED_ULPS, a.abs().max(1.0)),
            Op::Tan if self.fast_math => approximately(RELAXED_ULPS, a.abs().max(1.0) * (1.0 + size * size)),
            _ if self.fast_math => approximately(RELAXED_ULPS, size.max(1.0)),
            Op::Pow | Op::Erf => approximately(POWER_ULPS, size),
            _ => approximately(LIBRARY_ULPS, size),
        }
    }
}

/// A value's bound as that of a sum, if need be of one term.
fn as_sum((value, bound): Bounded) -> Bound {
    if bound.terms > 0 {
        return bound;
    }
    let size = Some(value.to_f64().abs()).filter(|size| size.is_finite()).unwrap_or(0.0);
    let (fraction, exponent) = libm::frexp(size);
    let grain = match size {
        _ if bound.radius > TINY => i32::MIN,
        0.0 => i32::MAX,
        _ => exponent - 53 + (libm::ldexp(fraction, 53) as u64).trailing_zeros() as i32,
    };
    Bound { radius: bound.radius, magnitude: size + bound.radius, terms: 1, grain }
}
