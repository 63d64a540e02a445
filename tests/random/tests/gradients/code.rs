//! What derived kernels cost, as their text shows.

use wavefit::{Known, Mode, Module, Options};

use super::{derive, holds};

fn reverse(parameters: &str, body: &str) -> String {
    let source = format!("kernel k({parameters}) {{ parallel for i in 0..n {{ {body} }} }}");
    let text = derive(&source, Mode::Reverse, true).unwrap().module.to_string();
    text[text.find("kernel k_reverse").unwrap()..].into()
}

fn stores_nothing(text: &str) -> bool {
    !["checkpoint", "saved", "log"].iter().any(|word| text.contains(word))
}

#[test]
fn a_sum_stores_nothing_even_if_it_is_used_afterwards() {
    let parameters = "x: [f32; n], y: mut [f32; n]";
    for body in [
        "var s: f32 = 0.0; for j in 0..n { s += sin(x[i] * x[j]); } y[i] = sqrt(s);",
        "var s: f32 = 0.0; for j in 0..n { if x[j] < 0.0 { break; } s += x[j] * x[j]; } y[i] = s * s;",
        "for j in 0..n { y[i] += sin(x[j]); }",
    ] {
        assert!(stores_nothing(&reverse(parameters, body)), "{body}");
    }
    assert!(!stores_nothing(&reverse(parameters, "var s = x[i]; for j in 0..n { s = sin(s); } y[i] = s;")));
}

#[test]
fn adjoints_are_plain_stores_where_the_index_is_one_to_one() {
    let is_plain =
        |body| !reverse("x: [f32; m], p: [f32; n, 3], at: [i64; n], y: mut [f32; n]", body).contains("atomic");
    for body in [
        "y[i] = x[i] * x[i];",
        "y[i] = x[n - 1 - i];",
        "y[i] = x[2 * i] * x[2 * i + 1];",
        "y[i] = p[i, at[i]];",
        "if i > 0 { y[i] = x[i - 1] * x[i + 1]; }",
    ] {
        assert!(is_plain(body), "{body}");
    }
    for body in
        ["y[i] = x[at[i]];", "y[i] = x[i / 2];", "y[i] = x[0];", "y[i] = x[i] * x[n - 1 - i];", "y[i] = x[i as u8];"]
    {
        assert!(!is_plain(body), "{body}");
    }
}

#[test]
fn stencils_are_gathered() {
    let source = "kernel k(x: [f64; n, n, 2], y: mut [f64; n, n]) { parallel for (i, j) in (1..n - 1, 0..n) {
        y[i, j] = x[i - 1, j, 0] + x[i + 1, j, 0] + x[i, j, 1] * x[i, j, 0];
        if j >= 2 { y[i, j] *= x[i + 1, j - 2, 1]; }
        if j > n { y[i, j] += x[i, j, 2]; } } }";
    assert!(!derive(source, Mode::Reverse, true).unwrap().module.to_string().contains("atomic"));
    holds(source, 5);
}

#[test]
fn sums_over_pairs_are_transposed() {
    let pairs = "kernel k(x: [f64; n, 2], mass: [f64; n], y: mut [f64; n]) { parallel for i in 1..n {
        let (own, is_odd) = (sin(x[i, 0]), i % 2 == 1);
        var pull = own;
        for j in 1..n { if j != i || is_odd { pull += mass[j] * tanh(x[j - 1, 0] * own - x[j, 1] * x[i, 1]); } }
        y[i] *= sin(pull); } }";
    let product = "kernel k(a: [f64; n, n], b: [f64; n, n], c: mut [f64; n, n]) { parallel for (i, j) in (0..n, 0..n) {
        var sum: f64 = 0.0;
        for l in 0..n { sum += a[i, l] * b[l, j]; }
        c[i, j] = sin(sum); } }";
    for (source, loops) in [(pairs, 2), (product, 3)] {
        let text = derive(source, Mode::Reverse, true).unwrap().module.to_string();
        assert_eq!(text[text.find("k_reverse").unwrap()..].matches("parallel").count(), loops, "{text}");
        holds(source, 6);
    }
}

#[test]
fn a_slope_costs_nothing_where_it_is_not_differentiated() {
    let code = |value: &str| {
        let source =
            format!("kernel k(x: mut [f32; n]) {{ parallel for i in 0..n {{ let a = x[i]; x[i] = {value}; }} }}");
        let module = Module::parse("k.wf", &source).unwrap();
        let code =
            wavefit::compile(&module, "k", "gfx942".parse().unwrap(), &Options::default(), &Known::new()).unwrap();
        code.thread_ir().unwrap()
    };
    assert_eq!(code("with_slope(stop_gradient(a * a), a, exp(a))"), code("a * a"));
}

#[test]
fn cheap_parts_of_a_stencil_need_no_temporary() {
    for (value, has_temporary) in [
        ("x[i - 1] + 0.5 * x[i + 1]", false),
        ("x[i - 1] * x[i + 1] * y[i]", false),
        ("sin(x[i - 1] + x[i + 1])", true),
    ] {
        let source =
            format!("kernel k(x: [f64; n], y: mut [f64; n]) {{ parallel for i in 1..n - 1 {{ y[i] = {value}; }} }}");
        let text = derive(&source, Mode::Reverse, true).unwrap().module.to_string();
        assert_eq!((text.contains("x_parts"), text.contains("atomic")), (has_temporary, false), "{text}");
        holds(&source, 6);
    }
    // The second part is of an adjoint that the first has changed.
    holds("kernel k(x: [f64; n], y: mut [f64; n]) { parallel for i in 1..n { y[i] = x[i - 1]; y[i] *= x[i]; } }", 5);
}

#[test]
fn reverse_mode_tells_which_arrays_it_needs() {
    let needed = |body: &str| {
        let parameters = "x: [f32; n], at: [i64; n], y: mut [f32; n], a: f32";
        let source = format!("kernel k({parameters}) {{ parallel for i in 0..n {{ {body} }} }}");
        derive(&source, Mode::Reverse, true).unwrap().needed
    };
    assert_eq!(needed("y[i] += 2.0 * x[i];"), [0; 0]);
    assert_eq!(needed("y[i] = x[at[i]];"), [1]);
    assert_eq!(needed("y[i] = a * x[i];"), [0]);
    assert_eq!(needed("if y[i] > 0.0 { y[i] = x[i]; }"), [2]);
}

#[test]
fn a_softened_distance_needs_no_guard_against_its_pole() {
    let is_guarded = |value| reverse("x: [f32; n], y: mut [f32; n]", &format!("y[i] = {value};")).contains("select");
    assert!(!is_guarded("rsqrt(x[i] * x[i] + 0.01)") && !is_guarded("x[i] / sqrt(1.0 + exp(x[i]))"));
    assert!(is_guarded("rsqrt(x[i] * x[i])") && is_guarded("rsqrt(x[i] + 0.01)"));
}
