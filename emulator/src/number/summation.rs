//! How each family's matrix unit adds products to an accumulator.
//!
//! Most take a few products in a step, cut them to the bits that fit beside the largest, add them exactly, and round.
//! Every value on the way fits a double, so cutting is rounding to a multiple of a power of two. `docs/emulator.md`
//! says which of these were held to results of real chips.

use crate::number::minifloat::{BF16, F16};
use crate::number::{Float, power_of_two};
use crate::simd::accelerated;

/// An element of A or B.
#[derive(Clone, Copy, Default)]
pub struct Factor {
    value: f64,
    /// The power of two that its exponent field stands for, by which products are aligned. A zero has none.
    scale: f64,
}

impl Factor {
    #[inline(always)]
    pub fn new(value: f64, least_normal: f64) -> Self {
        Factor { value, scale: if value == 0.0 { 0.0 } else { binade(value).max(least_normal) } }
    }
}

/// The format of RDNA's accumulator, to which every step rounds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    Single,
    Half,
    Brain,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Summation {
    Integer,
    /// Saturates after every two products, as gfx11 does, or every eight, as gfx120x does.
    SaturatingPairs,
    SaturatingOctets,
    /// Chains of fused multiply-adds.
    Double,
    Single,
    /// The same, with each subnormal sum flushed.
    FlushedSingle,
    /// gfx90a, with two or four products in a step.
    Cdna2Pairs,
    Cdna2Quads,
    /// gfx942, for xf32, for 16 bits and for 8 bits.
    Cdna3Xf32,
    Cdna3,
    Cdna3Bytes,
    Rdna3(Precision),
    Rdna4(Precision),
    Rdna4Bytes,
}

impl Summation {
    /// Adds A times B to `sums`, a square stored by rows. `a` holds rows and `b` columns, each of `depth` factors.
    pub fn accumulate(self, a: &[Factor], b: &[Factor], depth: usize, sums: &mut [f64]) {
        macro_rules! in_steps {
            ($products:literal, |$step:ident, $c:ident| $sum:expr) => {
                accelerated(
                    #[inline(always)]
                    || {
                        for (row, sums) in a.chunks(depth).zip(sums.chunks_mut(b.len() / depth)) {
                            for (index, a) in row.as_chunks::<$products>().0.iter().enumerate() {
                                for (column, sum) in b.chunks(depth).zip(&mut *sums) {
                                    let ($step, $c) = (Step { a, b: &column.as_chunks().0[index] }, *sum);
                                    *sum = $sum;
                                }
                            }
                        }
                    },
                )
            };
        }
        match self {
            Summation::Integer => in_steps!(4, |step, c| c + step.sum()),
            Summation::SaturatingPairs => in_steps!(2, |step, c| saturated(c + step.sum())),
            Summation::SaturatingOctets => in_steps!(8, |step, c| saturated(c + step.sum())),
            Summation::Double => in_steps!(1, |step, c| step.a[0].value.mul_add(step.b[0].value, c)),
            Summation::Single => in_steps!(1, |step, c| step.fused(c).into()),
            Summation::FlushedSingle => in_steps!(1, |step, c| step.fused(c).flushed().into()),
            Summation::Cdna2Pairs => in_steps!(2, |step, c| flushed_sum(c, step.flushed_pair(0))),
            Summation::Cdna2Quads => {
                in_steps!(4, |step, c| flushed_sum(c, flushed_sum(step.flushed_pair(0), step.flushed_pair(2))))
            }
            Summation::Cdna3Xf32 => in_steps!(4, |step, c| step.cdna3(c)),
            Summation::Cdna3 => in_steps!(8, |step, c| step.cdna3(c)),
            Summation::Cdna3Bytes => in_steps!(16, |step, c| step.cdna3(c)),
            Summation::Rdna3(precision) => in_steps!(2, |step, c| step.rdna3(c, precision)),
            Summation::Rdna4(precision) => in_steps!(4, |step, c| step.rdna4(c, precision)),
            Summation::Rdna4Bytes => in_steps!(8, |step, c| step.rdna4(c, Precision::Single)),
        }
    }
}

const LEAST_SINGLE: f64 = f32::MIN_POSITIVE as f64;
/// The scale of a group of zeros: below that of any product, and still safe to divide by.
const NO_SCALE: f64 = LEAST_SINGLE * LEAST_SINGLE * LEAST_SINGLE;
const INVALID: f64 = f64::from_bits(0xfff8 << 48);

/// The greatest power of two that is not above the magnitude.
#[inline(always)]
fn binade(value: f64) -> f64 {
    f64::from_bits(value.to_bits() & f64::INFINITY_BITS)
}

/// One over a power of two, without a division.
#[inline(always)]
fn inverse(unit: f64) -> f64 {
    f64::from_bits((2046u64 << 52).wrapping_sub(unit.to_bits()))
}

#[inline(always)]
fn floor_to(value: f64, unit: f64) -> f64 {
    (value * inverse(unit)).floor() * unit
}

#[inline(always)]
fn trunc_to(value: f64, unit: f64) -> f64 {
    (value * inverse(unit)).trunc() * unit
}

#[inline(always)]
fn saturated(sum: f64) -> f64 {
    sum.clamp(i32::MIN.into(), i32::MAX.into())
}

#[inline(always)]
fn flushed_sum(x: f64, y: f64) -> f64 {
    (x as f32 + y as f32).flushed().into()
}

impl Precision {
    #[inline(always)]
    fn least_normal(self) -> f64 {
        if self == Precision::Half { F16.least_normal() } else { LEAST_SINGLE }
    }

    /// A bfloat16 is the upper half of the rounded single. A sum that rounds to zero is positive.
    #[inline(always)]
    fn round(self, sum: f64) -> f64 {
        let single = sum as f32 + 0.0;
        match self {
            Precision::Single => single.into(),
            Precision::Brain => f32::from_bits(single.to_bits() & 0xffff_0000).into(),
            Precision::Half => F16.widen(F16.narrow(sum)) + 0.0,
        }
    }

    /// What RDNA gives for a factor that is NaN, whatever its payload.
    fn nan_of_factor(self) -> f64 {
        match self {
            Precision::Single => f32::from_bits(0xffc0_0a3d).into(),
            Precision::Half => F16.widen(0xfe3d),
            Precision::Brain => BF16.widen(0xfffd),
        }
    }
}

/// The products that are added at once.
#[derive(Clone, Copy)]
struct Step<'a, const N: usize> {
    a: &'a [Factor; N],
    b: &'a [Factor; N],
}

impl<const N: usize> Step<'_, N> {
    #[inline(always)]
    fn product(self, k: usize) -> f64 {
        self.a[k].value * self.b[k].value
    }

    #[inline(always)]
    fn sum(self) -> f64 {
        (0..N).fold(0.0, |sum, k| sum + self.product(k))
    }

    #[inline(always)]
    fn fused(self, c: f64) -> f32 {
        (self.a[0].value as f32).mul_add(self.b[0].value as f32, c as f32)
    }

    #[inline(always)]
    fn flushed_pair(self, k: usize) -> f64 {
        let single = |k| f64::from((self.product(k) as f32).flushed());
        flushed_sum(single(k), single(k + 1))
    }

    /// The largest scale of `count` products, `stride` apart.
    #[inline(always)]
    fn scale(self, first: usize, stride: usize, count: usize) -> f64 {
        let mut largest = NO_SCALE;
        for k in (0..count).map(|index| first + index * stride) {
            let scale = self.a[k].scale * self.b[k].scale;
            largest = if scale > largest { scale } else { largest };
        }
        largest
    }

    /// The sum of such a group, each cut to 24 bits below the group's scale, and that scale.
    #[inline(always)]
    fn aligned_sum<const FLOOR: bool>(self, first: usize, stride: usize, count: usize) -> (f64, f64) {
        let scale = self.scale(first, stride, count);
        let (unit, mut sum) = (scale * power_of_two(-24), 0.0);
        for index in 0..count {
            let product = self.product(first + index * stride);
            sum += if FLOOR { floor_to(product, unit) } else { trunc_to(product, unit) };
        }
        (sum, scale)
    }

    /// Products are cut toward zero, and all else toward minus infinity, before the sum is rounded to nearest.
    #[inline(always)]
    fn cdna3(self, c: f64) -> f64 {
        let of_bytes = N == 16;
        let (sum, scale) = if of_bytes {
            let (even, odd) = (self.aligned_sum::<false>(0, 2, N / 2), self.aligned_sum::<false>(1, 2, N / 2));
            let scale = even.1.max(odd.1);
            let unit = scale * power_of_two(-24);
            (floor_to(even.0, unit) + floor_to(odd.0, unit), scale)
        } else {
            self.aligned_sum::<false>(0, 1, N)
        };
        if (!(sum + c).is_finite() || scale >= power_of_two(127))
            && let Some(result) = self.cdna3_not_finite(c)
        {
            return result;
        }
        let own_scale = binade(c).max(LEAST_SINGLE);
        let scale = scale.max(own_scale);
        let c = if of_bytes && own_scale < scale * power_of_two(-25) { 0.0 } else { c };
        let total = floor_to(sum, scale * power_of_two(-32)) + floor_to(c, scale * power_of_two(-24));
        let total = floor_to(total, binade(total).max(LEAST_SINGLE) * power_of_two(-31));
        ((total + 0.0) as f32).into()
    }

    /// A product beyond the range of a single is infinite, even where another would cancel it.
    #[cold]
    fn cdna3_not_finite(self, c: f64) -> Option<f64> {
        let bounded = |product: f64| if product.abs() >= power_of_two(128) { product * f64::INFINITY } else { product };
        let sum = (0..N).fold(c, |sum, k| sum + bounded(self.product(k)));
        (!sum.is_finite()).then_some(if sum.is_nan() { INVALID } else { sum })
    }

    /// A product whose sign is not the accumulator's is negated by inverting its bits, which leaves it one unit too
    /// large, even if it is zero. So sums of small integers are not exact.
    #[inline(always)]
    fn rdna3(self, c: f64, precision: Precision) -> f64 {
        if !(self.sum() + c).is_finite() {
            return self.rdna_not_finite(c, precision);
        }
        let c = f64::from((c as f32).flushed());
        let scale = self.scale(0, 1, N);
        if scale == NO_SCALE && c == 0.0 {
            return 0.0;
        }
        let own_scale = if precision == Precision::Half { binade(c).max(F16.least_normal()) } else { binade(c) };
        let unit = (scale * power_of_two(-24)).max(own_scale * power_of_two(-26));
        let mut total = trunc_to(c, unit);
        for k in 0..N {
            let product = self.product(k);
            let opposes = product.is_sign_negative() != c.is_sign_negative();
            total += trunc_to(product, unit) + if opposes { unit.copysign(product) } else { 0.0 };
        }
        // It is flushed after rounding to 24 bits, so what lies within half a unit of the least normal survives.
        if total.abs() < LEAST_SINGLE * (1.0 - power_of_two(-25)) { 0.0 } else { precision.round(total) }
    }

    /// Each half of the products is added apart. All cuts are toward minus infinity.
    #[inline(always)]
    fn rdna4(self, c: f64, precision: Precision) -> f64 {
        let (low, high) = (self.aligned_sum::<true>(0, 1, N / 2), self.aligned_sum::<true>(N / 2, 1, N / 2));
        if !(low.0 + high.0 + c).is_finite() {
            return self.rdna_not_finite(c, precision);
        }
        let least = precision.least_normal();
        let unit = (low.1.max(high.1) * power_of_two(-24)).max(binade(c).max(least) * power_of_two(-26));
        // An accumulator with no bit left is dropped, where rounding down would make a unit of a negative one.
        let c = if c.abs() < unit && unit > least { 0.0 } else { c };
        precision.round(floor_to(c, unit) + floor_to(low.0, unit) + floor_to(high.0, unit))
    }

    /// A NaN among the factors wins over an invalid sum of products, and that over a NaN in the accumulator.
    #[cold]
    fn rdna_not_finite(self, c: f64, precision: Precision) -> f64 {
        let of_bytes = N == 8;
        let invalid = if of_bytes { precision.nan_of_factor() } else { INVALID };
        match self.sum() {
            _ if self.a.iter().chain(self.b).any(|factor| factor.value.is_nan()) => precision.nan_of_factor(),
            sum if sum.is_nan() => invalid,
            _ if c.is_nan() => c.quieted(),
            sum if (sum + c).is_nan() => invalid,
            sum => sum + c,
        }
    }
}
