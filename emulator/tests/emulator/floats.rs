//! Float arithmetic and conversions, which must be correctly rounded, subnormals included.

use half::{bf16, f16};

use crate::cases::{Cases, Number};
use crate::on_every_family;
use crate::support::{Chip, GFX942, GFX1100, chip};

/// A float whose values a double holds.
pub trait Real: Number + Into<f64> {
    fn nearest(value: f64) -> Self;
}

/// Narrows so that a second rounding, to 16 bits, gives what a single one would.
fn round_to_odd(value: f64) -> f32 {
    let single = value as f32;
    match single.to_bits() & 1 {
        0 if f64::from(single) < value => single.next_up(),
        0 if f64::from(single) > value => single.next_down(),
        _ => single,
    }
}

impl Real for f16 {
    fn nearest(value: f64) -> Self {
        f16::from_f32(round_to_odd(value))
    }
}

impl Real for bf16 {
    fn nearest(value: f64) -> Self {
        bf16::from_f32(round_to_odd(value))
    }
}

impl Real for f32 {
    fn nearest(value: f64) -> Self {
        value as f32
    }
}

impl Real for f64 {
    fn nearest(value: f64) -> Self {
        value
    }
}

fn arithmetic<T: Real>(cases: &mut Cases) {
    let mut exact = |expression: &str, reference: fn(f64, f64, f64) -> f64| {
        cases.exact(expression, move |a: T, b, c| T::nearest(reference(a.into(), b.into(), c.into())));
    };
    exact("a + b", |a, b, _| a + b);
    exact("E(abs)(a) - b", |a, b, _| a.abs() - b);
    exact("-a * b", |a, b, _| -a * b);
    exact("a * T(0.5)", |a, _, _| a * 0.5);
    exact("a / b", |a, b, _| a / b);
    exact("E(sqrt)(a)", |a, _, _| a.sqrt());
    exact("c < 0 ? E(floor)(a) : E(ceil)(b)", |a, b, c| if c < 0.0 { a.floor() } else { b.ceil() });
    exact("c >= b ? E(trunc)(a) : E(roundeven)(a)", |a, b, c| if c >= b { a.trunc() } else { a.round_ties_even() });
    exact("E(copysign)(a, b != b ? T(1) : b)", |a, b, _| a.copysign(if b.is_nan() { 1.0 } else { b }));
    // Adding zero hides which zero won a tie.
    exact("E(minimumnum)(a, E(maximumnum)(b, c)) + T(0)", |a, b, c| a.min(b.max(c)) + 0.0);
    exact("E(minimumnum)(E(maximumnum)(a, T(0)), T(1)) + T(0)", |a, _, _| if a > 0.0 { a.min(1.0) } else { 0.0 });
    exact("E(maximum)(a, b) + T(0)", |a, b, _| if a.is_nan() || b.is_nan() { f64::NAN } else { a.max(b) + 0.0 });
    cases.exact("(a == b) + 2 * !(a > c) + 4 * bool(__builtin_isinf(b)) + 8 * __builtin_isfinite(c)", |a: T, b, c| {
        let [a, b, c]: [f64; 3] = [a, b, c].map(T::into);
        let tests = [a == b, a <= c || a.is_nan() || c.is_nan(), b.is_infinite(), c.is_finite()];
        tests.iter().rev().fold(0, |bits, &test| bits << 1 | u32::from(test))
    });
}

macro_rules! integer_conversions {
    ($cases:ident, $float:ident: $($integer:ident)*) => {$(
        $cases.exact("a", |a: $float, _, _| f64::from(a) as $integer);
        // A 64-bit integer must round once, not through a double.
        $cases.exact("a", |a: $integer, _, _| match size_of::<$float>() {
            4 => $float::nearest((a as f32).into()),
            _ => $float::nearest(a as f64),
        });
    )*};
}

fn conversion<T: Real, R: Real>(cases: &mut Cases) {
    cases.exact("a", |a: T, _, _| R::nearest(a.into()));
}

fn check(chip: Chip) {
    let mut cases = Cases::new("");
    arithmetic::<f16>(&mut cases);
    arithmetic::<f32>(&mut cases);
    arithmetic::<f64>(&mut cases);
    cases.exact("E(fma)(a, b, -c)", |a: f16, b, c| f16::nearest(a.to_f64().mul_add(b.into(), -c.to_f64())));
    cases.exact("E(fma)(a, b, -c)", |a: f32, b, c| a.mul_add(b, -c));
    cases.exact("E(fma)(a, 3.7, E(fma)(a, b, -c))", |a: f64, b, c| a.mul_add(3.7, a.mul_add(b, -c)));
    cases.exact("E(fma)(float(a), -float(b), float(c))", |a: f16, b, c| a.to_f32().mul_add(-b.to_f32(), c.into()));
    // For gfx1250, LLVM 22 multiplies by a multiply-add with +0, which loses the sign of a zero.
    cases.within(0, "float(a) * float(b)", |a: bf16, b, _| Some(a * b).filter(|product| *product != bf16::ZERO));
    cases.exact("float(a) + float(b)", |a: bf16, b, _| a + b);
    cases
        .exact("({ int e; float f = __builtin_frexpf(a, &e); __builtin_ldexpf(f, e - 9); })", |a: f32, _, _| a / 512.0);
    cases.exact("({ int e; double f = __builtin_frexp(a, &e); __builtin_ldexp(f, e - 9); })", |a: f64, _, _| a / 512.0);

    integer_conversions!(cases, f16: i8 u8 i16 u16 i32 u64);
    integer_conversions!(cases, f32: i8 u8 i16 u16 i32 u32 i64 u64);
    integer_conversions!(cases, f64: i16 i32 u32 i64 u64);
    for add in [conversion::<f16, f32>, conversion::<f16, f64>, conversion::<bf16, f32>, conversion::<f32, f64>] {
        add(&mut cases);
    }
    for add in [conversion::<f32, f16>, conversion::<f64, f16>, conversion::<f32, bf16>, conversion::<f64, f32>] {
        add(&mut cases);
    }
    cases.check(chip, &[]);
}

on_every_family!(check);

/// Random bits seldom give a quotient near the ends of the range, so these operands are made to.
#[test]
fn division_is_correctly_rounded_where_it_underflows_and_overflows() {
    macro_rules! near_the_ends {
        ($cases:ident, $float:ident) => {
            for factor in [
                $float::MIN_POSITIVE / 4096.0,
                $float::MIN_POSITIVE / 3.0,
                $float::MIN_POSITIVE * 1e7,
                $float::MAX / 9.0,
            ] {
                $cases.exact(&format!("a * T({factor:e}) / b"), move |a: $float, b, _| a * factor / b);
                $cases.exact(&format!("a / (b * T({factor:e}))"), move |a: $float, b, _| a / (b * factor));
            }
        };
    }
    let mut cases = Cases::new("");
    near_the_ends!(cases, f32);
    near_the_ends!(cases, f64);
    cases.check(GFX942, &[]);
}

#[test]
fn single_precision_denormals_are_flushed_if_the_descriptor_says_so() {
    let flush = |value: f32| if value.is_subnormal() { 0f32.copysign(value) } else { value };
    let mut cases = Cases::new("");
    cases.exact("a * b", move |a: f32, b, _| flush(flush(a) * flush(b)));
    cases.exact("a + b", move |a: f32, b, _| flush(flush(a) + flush(b)));
    // Division turns denormals on for its middle steps.
    cases.exact("a / b", move |a: f32, b, _| flush(flush(a) / flush(b)));
    cases.exact("a * b", |a: f64, b, _| a * b);
    for chip in [chip("gfx900", 64), GFX942, GFX1100, chip("gfx1250", 32)] {
        cases.check(chip, &["-fgpu-flush-denormals-to-zero"]);
    }
}

/// The finite values of an 8-bit float that are not negative, in the order of their codes.
fn eight_bit_values(mantissa_bits: i32, bias: i32, count: i32) -> Vec<f32> {
    let value = |code: i32| {
        let (exponent, fraction) =
            (code >> mantissa_bits, (code % (1 << mantissa_bits)) as f32 / (1 << mantissa_bits) as f32);
        (fraction + exponent.min(1) as f32) * 2f32.powi(exponent.max(1) - bias)
    };
    (0..count).map(value).collect()
}

#[test]
fn eight_bit_floats_have_the_encoding_of_their_chip() {
    let fnuz = [("fp8", eight_bit_values(3, 8, 128)), ("bf8", eight_bit_values(2, 16, 128))];
    let ocp = [("fp8", eight_bit_values(3, 7, 127)), ("bf8", eight_bit_values(2, 15, 124))];
    for (chip, formats) in
        [(GFX942, &fnuz), (chip("gfx950", 64), &ocp), (chip("gfx1201", 32), &ocp), (chip("gfx1250", 32), &ocp)]
    {
        let mut cases = Cases::new("");
        for (name, values) in formats {
            for byte in 0..4 {
                let values = values.clone();
                let widen = format!("__builtin_amdgcn_cvt_f32_{name}(a & 0x7f7f7f7f, {byte})");
                cases.within(0, &widen, move |a: u32, _, _| {
                    values.get(usize::from(a.to_le_bytes()[byte] & 0x7f)).copied()
                });
            }
            let values = values.clone();
            let nearest = move |value: f32| {
                let distance =
                    |code: usize| ((f64::from(values[code]) - f64::from(value.abs())).abs().to_bits(), code % 2);
                (value.abs() <= values[values.len() - 1])
                    .then(|| (0..values.len()).min_by_key(|&code| distance(code)).unwrap() as u32)
            };
            let narrow = format!("__builtin_amdgcn_cvt_pk_{name}_f32(E(abs)(a), E(abs)(b), 0x1234, true)");
            cases.within(0, &narrow, move |a: f32, b, _| Some(nearest(b)? << 24 | nearest(a)? << 16 | 0x1234));
        }
        cases.check(chip, &[]);
    }
}
