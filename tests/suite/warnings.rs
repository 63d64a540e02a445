//! A barrier that surely only some threads reach gets a warning with its place, and no other does. So does a lost update.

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

#[test]
fn an_update_that_iterations_race_for_is_named() {
    assert_eq!(lines("\nx[0] += 1.0;"), [3]);
    assert_eq!(lines("if x[i] > 0.0 {\nx[n - 1] = max(x[n - 1], 2.0); }"), [3]);
    for body in [
        "x[i] += 1.0;",
        "x[0] = 1.0;",
        "atomic_add(x[0], 1.0);",
        "if i != 7 { continue; } x[0] += 1.0;",
        "x[t] *= 2.0;",
    ] {
        assert!(lines(body).is_empty(), "{body}");
    }
}

#[test]
fn contended_atomics_are_listed() {
    let module = parse(
        "kernel k(x: mut [f32; n], y: mut [f32; n, 2], at: [i64; n]) {
            parallel for i in 0..n { atomic_add(x[n - 1 - i], y[0, 0]); atomic_add(y[i, at[i]], 1.0); }
            parallel for i in 1..n { atomic_add(x[i], 1.0); atomic_add(y[i, 0], 1.0);
                atomic_max(x[i - 1], 1.0); }
            parallel for (i, j) in (0..n, 0..2) { atomic_add(y[i, j], 1.0); atomic_add(x[i], 1.0); }
            parallel for i in 0..n { let row = y[i]; atomic_add(row[0], 1.0); } }",
    );
    let found = wavefit::contended_atomics(&module, "k").unwrap();
    assert_eq!(Vec::from_iter(found.iter().map(|(_, at)| at.as_ref().unwrap().line())), [3, 4, 5, 6]);
    assert!(found[..3].iter().all(|(name, _)| name == "x"));
}
