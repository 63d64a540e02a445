//! Every atomic, on global memory and LDS, natively or by the loops and wave-wide reductions that LLVM makes of it.

use std::fmt::Write;

use crate::cases::Number;
use crate::support::{Chip, Device, GFX942, GFX1100, chip, compile_hip};
use crate::{arguments, on_every_family};

const THREADS: usize = 150;

/// Each thread applies the atomic to one of three cells in LDS and three in global memory, and to a fourth of each
/// that all share, which LLVM reduces across the wave first.
const PRELUDE: &str = r#"
#include "device.h"
#define FETCH(name) __scoped_atomic_fetch_##name(cell, value, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE)
#define ATOMIC(name, T, ...) KERNEL(BLOCK) name(const T *in, T *out) { \
    SHARED T cells[4]; \
    auto apply = [](T *cell, T value) { __VA_ARGS__; }; \
    if (thread_x() < 4) cells[thread_x()] = out[thread_x()]; \
    barrier(); \
    T value = in[thread_x()]; \
    apply(cells + thread_x() % 3, value), apply(out + thread_x() % 3, value); \
    apply(cells + 3, value), apply(out + 3, value); \
    barrier(); \
    if (thread_x() < 4) out[4 + thread_x()] = cells[thread_x()]; \
}
"#;

type Check = Box<dyn Fn(&Device)>;

#[derive(Default)]
struct Atomics {
    source: String,
    checks: Vec<Check>,
}

impl Atomics {
    /// `combine` must give the same result in any order.
    fn add<T: Number>(&mut self, statement: &'static str, values: Vec<T>, combine: fn(T, T) -> T) {
        let name = format!("atomic{}", self.checks.len());
        writeln!(self.source, "ATOMIC({name}, {}, {statement})", T::C).unwrap();
        self.checks.push(Box::new(move |device| {
            let out = device.upload(&[values[THREADS]; 8]);
            device.run(&name, [1, 1], [THREADS as u32, 1], &arguments![device.upload(&values), out]);
            for (cell, actual) in device.download::<T>(out, 8).into_iter().enumerate() {
                let threads = (0..THREADS).filter(|thread| cell % 4 == 3 || thread % 3 == cell % 4);
                let expected = threads.map(|thread| values[thread]).fold(values[THREADS], combine);
                assert_eq!(
                    actual.distance(expected),
                    0,
                    "{}: {statement} of {}, cell {cell}: {actual:?}",
                    device.chip,
                    T::C
                );
            }
        }));
    }

    fn check(self, chip: Chip) {
        let image = compile_hip(chip, &format!("{PRELUDE}{}", self.source), &["-fatomic-ignore-denormal-mode"]);
        let device = Device::with_options(chip, &image, |options| options.shuffle_seed = Some(5));
        self.checks.iter().for_each(|check| check(&device));
    }
}

fn values<T>(make: impl Fn(u64) -> T) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(2);
    (0..=THREADS).map(|_| make(random.u64(..))).collect()
}

macro_rules! of_width {
    ($atomics:ident, $unsigned:ident, $signed:ident, $float:ident) => {
        let (any, one_bit) = (|bits| bits as $unsigned, |bits| (1 as $unsigned).rotate_left(bits as u32) & !0x1010);
        $atomics.add("FETCH(add)", values(any), $unsigned::wrapping_add);
        $atomics.add("FETCH(sub)", values(any), $unsigned::wrapping_sub);
        $atomics.add("FETCH(xor)", values(any), |a, b| a ^ b);
        $atomics.add("FETCH(or)", values(one_bit), |a, b| a | b);
        $atomics.add("FETCH(and)", values(|bits| !one_bit(bits)), |a, b| a & b);
        $atomics.add("FETCH(min)", values(any), $unsigned::min);
        $atomics.add("FETCH(max)", values(any), $unsigned::max);
        $atomics.add("FETCH(min)", values(|bits| bits as $signed), $signed::min);
        $atomics.add("FETCH(max)", values(|bits| bits as $signed), $signed::max);
        let multiply = "auto old = value; while (!__atomic_compare_exchange_n(cell, &old, old * value, false, 0, 0))";
        $atomics.add(multiply, values(|bits| any(bits) | 1), $unsigned::wrapping_mul);
        let exchange = "FETCH(add); value = __atomic_exchange_n(cell, 0, 0); FETCH(add)";
        $atomics.add(exchange, values(any), $unsigned::wrapping_add);

        let with_nans = |bits: u64| if bits % 5 == 0 { $float::NAN } else { $float::from(bits as i16) };
        $atomics.add("FETCH(add)", values(|bits| $float::from(bits as i16)), |a, b| a + b);
        $atomics.add("FETCH(min)", values(with_nans), $float::min);
        $atomics.add("FETCH(max)", values(with_nans), $float::max);
    };
}

fn check(chip: Chip) {
    let mut atomics = Atomics::default();
    of_width!(atomics, u32, i32, f32);
    of_width!(atomics, u64, i64, f64);
    atomics.check(chip);
}

on_every_family!(check);

#[test]
fn a_float_add_on_global_memory_flushes_denormals_before_gfx12() {
    let source =
        "#include \"device.h\"\nKERNEL(1) add(float *sum, float value) { atomic_add(sum + thread_x(), value); }";
    for (chip, expected) in [(GFX942, 0), (GFX1100, 0), (chip("gfx1201", 32), 7)] {
        let device = Device::new(chip, &compile_hip(chip, source, &[]));
        let sum = device.upload(&[3u32]);
        device.run("add", [1, 1], [1, 1], &arguments![sum, 4u32]);
        assert_eq!(device.download::<u32>(sum, 1), [expected], "{chip}");
    }
}
