//! A barrier that surely only some threads reach gets a warning with its place, and no other does.

use wavefit::{Known, Options};

use crate::support::{compile, parse};

/// The lines that are warned of. The body starts on line 2.
fn lines(body: &str) -> Vec<u32> {
    let text = format!(
        "kernel k(on: bool, x: mut [f32; n]) {{ parallel for i in 0..n block(128) {{ let t = thread_id(0);\n{body} }} }}"
    );
    let code = compile(&parse(&text), "gfx942", &Options::default(), &Known::new().size("n", 256)).unwrap();
    code.warnings().iter().map(|warning| warning.location().unwrap().line()).collect()
}

#[test]
fn a_surely_divergent_barrier_is_named() {
    assert_eq!(lines("if t < 64 {\nbarrier(); }\nbarrier();"), [3]);
    assert_eq!(lines("if i % 2 == 0 { continue; }\nx[i] = block_sum(x[i]);"), [3]);
    assert_eq!(lines("for k in 0..t / 64 + 1 {\nbarrier(); }"), [3]);
    assert_eq!(lines("if t == 0 {\nbarrier(); } else {\nbarrier(); }"), [3, 4]);
    assert_eq!(lines("for k in 0..3 { if lane_id() > k {\nbarrier(); } }"), [3]);
}

#[test]
fn one_that_all_or_none_may_reach_is_not() {
    for body in [
        "if on { barrier(); }",
        "if x[i] > 0.0 { barrier(); }",
        "if i < n { barrier(); }",
        "if i / 128 == 1 { barrier(); }",
        "if block_id(0) == 0 { barrier(); }",
        "if t < 64 { x[i] = 1.0; } barrier();",
        "for k in t..t + 40 { barrier(); }",
        "for k in 0..n { if t > k { break; } x[i] = 1.0; } barrier();",
    ] {
        assert!(lines(body).is_empty(), "{body}");
    }
}
