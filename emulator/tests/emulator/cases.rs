//! Runs C expressions over edge and random values, and compares each result with a Rust function's.
//!
//! Each expression is compiled three ways, since LLVM picks other instructions for each: with a value for each lane,
//! with values that are uniform, and with neighbouring elements that it can pack.

use std::fmt::{Debug, Write};

use half::{bf16, f16};

use crate::arguments;
use crate::support::{Chip, Device, Plain, compile_hip};

const ELEMENTS: usize = 2048;

pub trait Number: Plain + Debug + 'static {
    const C: &'static str;
    fn edges() -> Vec<Self>;
    /// How many representable values lie between two, or zero if both are NaN.
    fn distance(self, other: Self) -> u64;

    fn random(random: &mut fastrand::Rng) -> Self {
        Self::from_bytes(&random.u64(..).to_le_bytes()[..size_of::<Self>()])
    }
}

macro_rules! integers {
    ($($type:ident $c:literal),*) => {$(
        impl Number for $type {
            const C: &'static str = $c;
            fn edges() -> Vec<Self> {
                let powers = [1i128, 8, 128, 1 << 15, 1 << 24, 1 << 31, 1 << 32, 1 << 53, 1 << 63];
                let edges = powers.into_iter().flat_map(|power| [power - 1, power, power + 1, -power]);
                edges.map(|edge| edge as Self).collect()
            }
            fn distance(self, other: Self) -> u64 {
                self.abs_diff(other).into()
            }
        }
    )*};
}

integers!(i8 "signed char", u8 "unsigned char", i16 "short", u16 "unsigned short", i32 "int", u32 "unsigned");
integers!(i64 "long", u64 "unsigned long");

macro_rules! floats {
    ($($type:ident $c:literal $narrow:expr),*) => {$(
        impl Number for $type {
            const C: &'static str = $c;
            fn edges() -> Vec<Self> {
                let ordinary =
                    [0.0, 0.3, 0.5, 1.0, 1.5, 2.5, 3.0, 127.5, 255.9, 65504.0, 2147483648.0, 1.8e19, f64::INFINITY];
                let least_normal = Self::MIN_POSITIVE.to_bits();
                let extreme = [1, 3, least_normal - 1, least_normal, Self::MAX.to_bits()].map(Self::from_bits);
                let positive = ordinary.map($narrow).into_iter().chain(extreme);
                positive.flat_map(|edge| [edge, -edge]).chain([Self::NAN]).collect()
            }
            fn distance(self, other: Self) -> u64 {
                let rank = |value: Self| match value.is_sign_negative() {
                    true => -1 - i128::from((-value).to_bits()),
                    false => value.to_bits().into(),
                };
                match (self.is_nan(), other.is_nan()) {
                    (false, false) => rank(self).abs_diff(rank(other)) as u64,
                    (ours, theirs) => if ours == theirs { 0 } else { u64::MAX },
                }
            }
            fn random(random: &mut fastrand::Rng) -> Self {
                match random.bool() {
                    true => Self::from_bits(random.u64(..) as _),
                    false => $narrow((random.f64() - 0.5) * [2.0, 20.0, 2000.0][random.usize(..3)]),
                }
            }
        }
    )*};
}

floats!(f16 "_Float16" f16::from_f64, bf16 "__bf16" bf16::from_f64, f32 "float" |x| x as f32, f64 "double" |x| x);

/// Every pair of edge values, then random ones.
fn inputs<T: Number>() -> [Vec<T>; 3] {
    let (edges, mut random) = (T::edges(), fastrand::Rng::with_seed(1));
    let count = edges.len();
    [1, count, 0].map(|period| {
        let edge = |index: usize| edges[index.checked_div(period).unwrap_or(index * 7 + index / count * 3) % count];
        let pairs: Vec<_> = (0..count * count).map(edge).collect();
        pairs.into_iter().chain(std::iter::repeat_with(|| T::random(&mut random))).take(ELEMENTS).collect()
    })
}

const PRELUDE: &str = r#"
#include "device.h"
#define E(name) __builtin_elementwise_##name
#define CASE(n, In, Out, ...) \
    namespace case##n { using T = In; DEVICE Out f(T a, T b, T c) { return __VA_ARGS__; } } \
    KERNEL(BLOCK) each##n(PARAMETERS(In, Out)) { AT(n, element()); } \
    KERNEL(BLOCK) uniform##n(PARAMETERS(In, Out)) { AT(n, block_x()); } \
    KERNEL(BLOCK) packed##n(PARAMETERS(In, Out)) { long i = 2L * element(); AT(n, i); AT(n, i + 1); }
#define PARAMETERS(In, Out) const In *ALIGNED a, const In *ALIGNED b, const In *ALIGNED c, Out *ALIGNED out
#define ALIGNED __restrict__ __attribute__((align_value(16)))
#define AT(n, i) out[i] = case##n::f(a[i], b[i], c[i])
"#;

type Check = Box<dyn Fn(&Device) -> Result<(), String>>;

pub struct Cases {
    source: String,
    checks: Vec<Check>,
}

impl Cases {
    /// `declarations` come before the expressions.
    pub fn new(declarations: &str) -> Self {
        Cases { source: format!("{PRELUDE}{declarations}\n"), checks: Vec::new() }
    }

    /// `expression` has the operands `a`, `b` and `c`, of the type `T`.
    pub fn exact<T: Number, R: Number>(&mut self, expression: &str, reference: impl Fn(T, T, T) -> R + 'static) {
        self.within(0, expression, move |a, b, c| Some(reference(a, b, c)));
    }

    /// A result may be `ulps` from the reference's, or anything where that gives `None`.
    pub fn within<T: Number, R: Number>(
        &mut self,
        ulps: u64,
        expression: &str,
        reference: impl Fn(T, T, T) -> Option<R> + 'static,
    ) {
        let number = self.checks.len();
        writeln!(self.source, "CASE({number}, {}, {}, {expression})", T::C, R::C).unwrap();
        let name = format!("`{expression}` from {} to {}", T::C, R::C);
        self.checks.push(Box::new(move |device| {
            let inputs @ [a, b, c] = &inputs::<T>();
            let (count, pointers) = (a.len() as u32, inputs.each_ref().map(|values| device.upload(values)));
            for (form, blocks, threads) in
                [("each", count / 256, 256), ("uniform", count, 1), ("packed", count / 512, 256)]
            {
                let out = device.upload(&vec![0x5au8; a.len() * size_of::<R>()]);
                let arguments = arguments![pointers[0], pointers[1], pointers[2], out];
                device
                    .launch(&format!("{form}{number}"), blocks, threads, &arguments)
                    .map_err(|error| format!("{name}: {error}"))?;
                for (index, actual) in device.download::<R>(out, a.len()).into_iter().enumerate() {
                    let operands @ (a, b, c) = (a[index], b[index], c[index]);
                    if let Some(expected) = reference(a, b, c).filter(|expected| expected.distance(actual) > ulps) {
                        return Err(format!("{name}, {form}, of {operands:?} gives {actual:?}, not {expected:?}"));
                    }
                }
            }
            Ok(())
        }));
    }

    pub fn check(&self, chip: Chip, flags: &[&str]) {
        let strict = [
            "-fwrapv",
            "-ffp-contract=off",
            "-fno-strict-float-cast-overflow",
            "-fno-gpu-flush-denormals-to-zero",
            "-w",
        ];
        let device = Device::new(chip, &compile_hip(chip, &self.source, &[&strict, flags].concat()));
        let failures: Vec<_> = self.checks.iter().filter_map(|check| check(&device).err()).collect();
        assert!(failures.is_empty(), "{chip}:\n{}", failures.join("\n"));
    }
}
