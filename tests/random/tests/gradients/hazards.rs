//! The shapes of kernel for which other differentiating compilers are reported to give a wrong gradient, to overflow a
//! stack, or to refuse.

use wavefit::Device;
use wavefit_random::gradients::Problem;

use super::{gradient, holds, holds_for};

/// A kernel whose parallel loop has this body.
fn each(body: &str) -> String {
    format!("kernel k(x: [f64; n], y: mut [f64; n], counts: mut [i64; n]) {{ parallel for i in 0..n {{ {body} }} }}")
}

fn assert_near(found: &[f64], expected: &[f64]) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * b.abs();
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{found:?} is not {expected:?}");
}

#[test]
fn a_running_product_in_a_loop_of_run_time_length() {
    let body = "var product: f64 = 1.0; for j in 0..n { product *= x[j]; } return product;";
    assert_eq!(gradient(body, &[2.0, 3.0, 5.0]).unwrap(), [15.0, 10.0, 6.0]);
    // Dividing the factors out again would fail here.
    assert_eq!(gradient(body, &[2.0, 0.0, 5.0]).unwrap(), [0.0, 10.0, 0.0]);
}

#[test]
fn an_inner_loop_of_any_length_needs_no_stack_size() {
    let body = "var total: [f64]; parallel for i in 0..1 {
        var power: f64 = 1.0; for j in 0..x[1] as i64 { power *= x[0]; } total[] = power; } return total[];";
    for trips in [0, 1, 2, 30, 31, 32, 33, 34, 100, 147, 5_000, 300_000] {
        let (base, length) = (1.000_001f64, f64::from(trips));
        assert_near(&gradient(body, &[base, length]).unwrap(), &[length * base.powi(trips - 1), 0.0]);
    }
}

#[test]
fn rounds_of_tasks_of_any_number() {
    let body = "var u: [f64; 2]; u[0] = 1.0; u[1] = 1.0;
        for round in 0..x[1] as i64 { parallel for i in 0..2 { u[i] *= x[0]; } } return u[0] + u[1];";
    for trips in [0, 1, 16, 17, 18, 500] {
        let (base, length) = (1.001f64, f64::from(trips));
        assert_near(&gradient(body, &[base, length]).unwrap(), &[2.0 * length * base.powi(trips - 1), 0.0]);
    }
}

#[test]
fn two_forms_of_one_sum_have_one_gradient() {
    let x = [1.0, 2.0, 3.0];
    for sum in [
        "var s: f64 = 0.0; for j in 0..n { s += x[j] * x[j]; } total[] = s;",
        "for j in 0..n { total[] += x[j] * x[j]; }",
        "for j in 0..n { total[] = total[] + x[j] * x[j]; }",
        "parallel for j in 0..n { atomic_add(total[], x[j] * x[j]); }",
    ] {
        let body = format!("var total: [f64]; {sum} return total[] * total[];");
        assert_eq!(gradient(&body, &x).unwrap(), [56.0, 112.0, 168.0], "{sum}");
    }
}

#[test]
fn statements_may_stand_between_loops() {
    holds(
        &each(
            "var s = x[i]; for j in 0..n { s += x[j] * x[i]; } s = sin(s); for j in 0..n { s *= cos(x[j]); } y[i] = s;",
        ),
        6,
    );
}

#[test]
fn a_while_that_ends_on_data() {
    holds(
        &each(
            "var r = 2.0 + x[i]; while abs(r * r - 3.0 - x[i]) > 1e-3 { r = 0.5 * (r + (3.0 + x[i]) / r); } y[i] = r;",
        ),
        6,
    );
}

#[test]
fn a_bound_that_is_overwritten_afterwards() {
    holds(&each("var p = x[i]; for j in 0..counts[i] { p *= cos(p); } counts[i] = 0; y[i] = p * p;"), 9);
}

#[test]
fn an_element_that_is_read_and_then_written() {
    holds(&each("let old = y[i]; y[i] = old * old * x[i]; y[i] = sin(y[i]) * old;"), 5);
}

#[test]
fn products_and_quotients_in_place() {
    holds(
        &each("y[i] *= x[i]; y[i] /= 2.0 + x[i]; for j in 0..n { y[i] *= 1.0 + 0.3 * x[j]; y[i] /= 2.0 + y[i]; }"),
        5,
    );
}

#[test]
fn a_local_that_is_summed_in_a_loop_and_then_used() {
    let body = "var g: [f64; 3];
        for q in 0..n { for c in 0..3 { g[c] += x[(q + c) % n] * x[i]; } }
        y[i] = sqrt(1.0 + g[0] * g[0] + g[1] * g[2] * g[1] * g[2]);";
    holds(&each(body), 27);
}

#[test]
fn nested_loops_of_run_time_lengths() {
    let body = "var a = x[i];
        for j in 0..counts[i] { var b = a; for l in 0..j + 1 { b = sin(b) * x[l] + 0.5; } a = 0.5 * a + b * cos(a); }
        y[i] = a;";
    holds(&each(body), 9);
}

#[test]
fn continue_and_break() {
    let body = "var p: f64 = 1.0;
        'rows: for j in 0..n { if x[j] < 0.0 { continue; }
            for l in 0..n { if l > j { continue 'rows; } if p < 0.2 { break 'rows; } p *= cos(x[l] * x[i]); } }
        y[i] = p;";
    holds(&each(body), 9);
}

#[test]
fn state_that_each_step_overwrites() {
    let source = "kernel k(x: mut [f64; n], v: mut [f64; n], dt: f64, steps: i64) {
        for step in 0..5 * steps {
            parallel for i in 0..n { v[i] -= 0.1 * dt * sin(x[i] - x[(i + 1) % n]); }
            parallel for i in 0..n { x[i] += 0.1 * dt * v[i]; }
        }
    }";
    holds(source, 8);
}

#[test]
fn one_array_for_input_and_output() {
    let source = "kernel k(a: [f64; n], b: mut [f64; n], c: mut [f64; n]) {
        parallel for i in 0..n { b[i] = a[i] * a[i]; c[i] = sin(a[i]) * b[i]; }
    }";
    let problem = Problem { source: source.into(), size: 5, same: Some(["a", "b"]), arrays_are_apart: false, seed: 2 };
    holds_for(&problem, &[Device::open("cpu").unwrap()]);
}

#[test]
fn more_threads_than_65536_each_with_a_loop() {
    let body = "var total: [f64]; parallel for i in 0..n {
        var p: f64 = 1.0; for j in 0..i % 3 + 1 { p *= x[i]; } atomic_add(total[], p); } return total[];";
    let expected = Vec::from_iter((0..70_000).map(|index| [1.0, 4.0, 12.0][index % 3]));
    assert_eq!(gradient(body, &vec![2.0; 70_000]).unwrap(), expected);
}

#[test]
fn tiles_in_shared_memory() {
    let source = "kernel k(a: [f64; n, n], b: [f64; n, n], c: mut [f64; n, n]) {
        parallel for (i, j) in (0..n, 0..n) block(4, 4) {
            shared left: [f64; 4, 4];
            shared right: [f64; 4, 4];
            let (row, column) = (thread_id(0), thread_id(1));
            var sum: f64 = 0.0;
            for tile in 0..n / 4 {
                left[row, column] = a[i, 4 * tile + column];
                right[row, column] = b[4 * tile + row, j];
                barrier();
                for l in 0..4 { sum += left[row, l] * right[l, column]; }
                barrier();
            }
            c[i, j] = sin(sum);
        }
    }";
    let problem = Problem { source: source.into(), size: 12, same: None, arrays_are_apart: true, seed: 3 };
    holds_for(&problem, &["cpu", "emu:gfx942"].map(|name| Device::open(name).unwrap()));
}
