//! What cannot be differentiated is an error at its line.

use wavefit::{KernelErrorKind, Mode};

use super::{derive, gradient};

fn source(statements: &str) -> String {
    format!(
        "extern pure fn outside(a: f32) -> f32; extern fn touch(a: mut [f32]);
        kernel k(x: [f32; n], y: mut [f32; n], z: mut [f32; n], count: mut [i32; 1], tiny: mut [f8e4m3; n], m: [f32; n, n]) {{
            parallel for i in 0..n block(64) {{
                {statements}
            }}
        }}"
    )
}

#[test]
fn each_names_its_line_and_its_reason() {
    let (both, reverse) = (&[Mode::Forward, Mode::Reverse][..], &[Mode::Reverse][..]);
    for (modes, statements, reason) in [
        (both, "y[i] = outside(x[i]);", "its code is unknown"),
        (both, "touch(&y[i]);", "what it does to memory"),
        (both, "y[i] = f32_from_bits(to_bits(x[i]) ^ 1);", "another's bits"),
        (both, "y[i] = f32_from_bits((x as [u32])[i]);", "another type too"),
        (both, "tiny[i] = x[i] as f8e4m3;", "8-bit float"),
        (both, "z[i] = atomic_add(y[0], x[i]);", "the derivative needs what it gives"),
        (both, "z[i] = atomic_max(y[0], x[i]);", "the derivative needs what it gives"),
        (both, "atomic_store(y[0], x[i]);", "depends on their order"),
        (both, "atomic_cas(y[0], 0.0, x[i]);", "depends on their order"),
        (both, "atomic_max(y[0], x[i]); atomic_add(y[1], x[i]);", "in another way too"),
        (both, "atomic_max(y[0], x[i]); atomic_min(z[0], x[i]);", "not promised to be apart"),
        (both, "shared s: [f32; 1]; atomic_max(s[0], x[i]); barrier(); y[i] = s[0];", "is shared"),
        (reverse, "y[atomic_add(count[0], 1)] = x[i];", "the derivative needs what it gives"),
        (
            reverse,
            "atomic_store(count[0], i as i32); } parallel for i in 0..n { y[i] = x[count[0]];",
            "gives or leaves",
        ),
        (reverse, "shared s: [f32; 1]; atomic_add(s[0], x[i]); barrier(); y[i] = sin(s[0]);", "has a barrier"),
        (reverse, "if i >= 0 && n > 1 { shared s: [f32; wave_size()]; s[0] = x[i]; y[i] = s[1]; }", "no constant"),
    ] {
        for &mode in modes {
            let error = derive(&source(statements), mode, false).expect_err(statements);
            assert!(matches!(error.kind(), KernelErrorKind::NotDifferentiable { .. }), "{statements}: {error}");
            assert!(error.to_string().contains(reason), "{statements}: {error}");
            // An external function is named where it is declared.
            let line = if statements.contains("outside") || statements.contains("touch") { 1 } else { 4 };
            assert_eq!(error.location().map(|at| at.line()), Some(line), "{statements}");
        }
    }
}

#[test]
fn the_same_are_taken_where_no_derivative_passes() {
    for statements in [
        "y[i] = x[i] * outside(i as f32);",
        "y[i] = with_slope(outside(stop_gradient(x[i])), x[i], outside(1.0));",
        "y[i] = x[i] * f32_from_bits(to_bits(stop_gradient(x[i])) ^ 1);",
        "y[i] = x[i] * tiny[i] as f32;",
        "count[0] = to_bits(x[i]) as i32;",
        "atomic_store(y[i], atomic_load(y[i]) * x[i]);",
        "atomic_max(y[0], x[i]); atomic_min(z[0], x[i]);",
        "atomic_add(count[0], 1); y[i] = x[i];",
    ] {
        for mode in [Mode::Forward, Mode::Reverse] {
            let derivative =
                derive(&source(statements), mode, true).unwrap_or_else(|error| panic!("{statements}: {error}"));
            wavefit::Module::parse("derived.wf", &derivative.module.to_string()).expect(statements);
        }
    }
}

#[test]
fn threads_that_cooperate_in_only_some_iterations_fail_the_launch() {
    let body = "var total: [f64]; parallel for i in 0..n block(2) {
        var p = x[i];
        for j in 0..i + 1 { p *= p; if j == 0 { p = block_sum(p); } }
        atomic_add(total[], p); } return total[];";
    let error = gradient(body, &[1.0, 2.0]).unwrap_err().to_string();
    assert!(error.contains("equally many iterations") && error.contains("k.wf:3"), "{error}");
}

#[test]
fn very_many_early_exits_are_an_error() {
    let exits = String::from_iter((0..400).map(|number| format!("if x[i] > {number}.0 {{ continue; }} y[i] *= x[i];")));
    let error = derive(&source(&exits), Mode::Reverse, true).unwrap_err();
    assert!(matches!(error.kind(), KernelErrorKind::Limit { .. }), "{error}");
}
