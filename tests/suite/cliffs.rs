//! Small changes to a kernel must not lose what the passes gain on it. The figures are the emulator's counts.

use wavefit::{Argument, Device, Executed, Observer, Scalar, TaskLaunch};

use crate::support::{emulator, kernel, options};

const LENGTH: usize = 1 << 16;

#[derive(Default)]
struct Total(Executed);

impl Observer for Total {
    fn launched(&mut self, launch: &TaskLaunch<'_>) {
        self.0 += launch.executed.unwrap();
    }
}

fn executed(device: &Device, text: &str, arguments: &[Argument<'_>]) -> Executed {
    let mut total = Total::default();
    kernel(device, text, &options(|options| options.fast_math = true)).launch_observed(arguments, &mut total).unwrap();
    total.0
}

/// Each loop must give what the first does, for at most a quarter more instructions.
fn assert_as_cheap(loops: &[&str]) {
    for device in ["gfx942", "gfx1100"].map(emulator) {
        let x = device.upload(&Vec::from_iter((0..LENGTH).map(|i| (i % 7) as f32)), &[LENGTH]).unwrap();
        let run = |code: &str| {
            let text = format!(
                "fn axpy(on: bool, x: [f32; n], y: mut [f32; n], i: i64) {{ if !on {{ return; }} y[i] = 2.0 * x[i] + y[i]; }}
                kernel k(on: bool, x: [f32; n], y: mut [f32; n]) {{ parallel for i in {code} }}"
            );
            let y = device.upload(&vec![1.0f32; LENGTH], &[LENGTH]).unwrap();
            (
                executed(&device, &text, &[true.into(), (&x).into(), (&y).into()]).instructions,
                y.to_vec::<f32>().unwrap(),
            )
        };
        let (plain, expected) = run(loops[0]);
        for code in &loops[1..] {
            let (instructions, got) = run(code);
            assert!(4 * instructions <= 5 * plain, "{code}: {instructions} instructions, and not about {plain}");
            assert!(got == expected, "{code}");
        }
    }
}

#[test]
fn saxpy_in_other_words() {
    assert_as_cheap(&[
        "0..n { y[i] = 2.0 * x[i] + y[i]; }",
        "0..n { if on { y[i] = 2.0 * x[i] + y[i]; } }",
        "0..n { if on && n > 5 { y[i] = 2.0 * x[i] + y[i]; } else { y[i] = 0.0; } }",
        "0..n { if !on { continue; } y[i] = 2.0 * x[i] + y[i]; }",
        "0..n { if i >= n { continue; } y[i] = 2.0 * x[i] + y[i]; }",
        "0..n { axpy(on, x, y, i); }",
        "0..n { let j = i as i32; y[j] = 2.0 * x[j] + y[j]; }",
        "0..n { let j = n - 1 - i; y[j] = 2.0 * x[j] + y[j]; }",
        "1..n + 1 { y[i - 1] = 2.0 * x[i - 1] + y[i - 1]; }",
        "0..n { var sum = 0.0; for k in 0..2 { sum += x[i]; } y[i] += sum; }",
        "0..n / 2 { for k in 0..2 { y[2 * i + k] += 2.0 * x[2 * i + k]; } }",
    ]);
}

#[test]
fn a_dot_product_in_other_words() {
    assert_as_cheap(&[
        "0..n { atomic_add(y[0], x[i] * x[i]); }",
        "0..n { for k in 0..1 { atomic_add(y[0], x[i + k] * x[i]); } }",
        "0..n block(256) { atomic_add(y[0], x[i] * x[i]); }",
        "0..n { if on { atomic_add(y[0], x[n - 1 - i] * x[n - 1 - i]); } }",
    ]);
}

#[test]
fn a_histogram_in_other_words() {
    for device in ["gfx942", "gfx1100"].map(emulator) {
        let x = device.upload(&Vec::from_iter((0..LENGTH).map(|i| (i * 7) as u8)), &[LENGTH]).unwrap();
        let atomics = |code: &str| {
            let text = format!("kernel k(x: [u8; n], y: mut [u32; 256]) {{ parallel for i in {code} }}");
            let y = device.zeros(Scalar::U32, &[256]).unwrap();
            let atomics = executed(&device, &text, &[(&x).into(), (&y).into()]).atomics;
            assert_eq!(y.to_vec::<u32>().unwrap(), [256; 256], "{code}");
            atomics
        };
        let plain = atomics("0..n { atomic_add(y[x[i]], 1); }");
        for code in [
            "0..n block(256) { atomic_add(y[x[i]], 1); }",
            "0..n block(256) { atomic_add(y[x[block_id(0) * 256 + thread_id(0)]], 1); }",
            "0..n / 4 { for c in 0..4 { atomic_add(y[x[4 * i + c]], 1); } }",
            "0..n { for c in 0..n / 65536 { atomic_add(y[x[i + c]], 1); } }",
        ] {
            assert!(atomics(code) <= 4 * plain, "{code}");
        }
    }
}
