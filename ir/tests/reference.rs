//! The reference admits what the language leaves open, and nothing else.

use wavefit_ir::interpret::{Argument, Coverage, Liberties, Observed, Reference, View};
use wavefit_ir::{Module, Scalar};

const STRICT: Liberties = Liberties { fuse: false, fast_math: false, flushes_factors: false, wave_size: Some(32) };
const FUSED: Liberties = Liberties { fuse: true, ..STRICT };
const FAST: Liberties = Liberties { fast_math: true, ..FUSED };

fn bytes(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// How many elements are unknown, if a device may leave `y`, which starts as zeros, like this.
fn judge(liberties: Liberties, body: &str, x: &[f32], y: &[f32]) -> Option<u64> {
    let text = format!(
        "fn sign(a: f32) -> f32 {{ if a > 0 {{ return 1; }} return -1; }}
        kernel k(x: [f32; n], y: mut [f32; m]) {{ {body} }}"
    );
    let module = Module::parse("k.wf", &text).unwrap();
    let arguments =
        [(0, x), (1, y)].map(|(buffer, own)| Argument::Array(View::row_major(buffer, Scalar::F32, &[own.len()])));
    let before = [bytes(x), vec![0; 4 * y.len()]];
    let reference = Reference::new(&module, module.kernel("k").unwrap(), &arguments, &before, liberties).unwrap();
    let observed = Observed { outcome: Ok(Vec::new()), buffers: vec![bytes(x), bytes(y)], printed: Some(Vec::new()) };
    reference.judge(observed).ok().map(|Coverage { unknown, .. }| unknown)
}

/// A product that its sum cancels, all but what rounding lost.
const CANCELLING: [f32; 3] = [0.1, 0.7, -(0.1 * 0.7)];

#[test]
fn a_fused_product_is_allowed_its_rounding_error_and_no_more() {
    let ([a, b, c], body) = (CANCELLING, "y[0] = x[0] * x[1] + x[2]; y[1] = x[0] * x[1];");
    let fused = a.mul_add(b, c);
    assert_eq!([STRICT, FUSED].map(|own| judge(own, body, &CANCELLING, &[0.0, a * b])), [Some(0); 2]);
    assert_eq!([STRICT, FUSED].map(|own| judge(own, body, &CANCELLING, &[fused, a * b])), [None, Some(0)]);
    assert_eq!(judge(FUSED, body, &CANCELLING, &[2.0 * fused, a * b]), None);
    assert_eq!(judge(FUSED, body, &CANCELLING, &[0.0, (a * b).next_up()]), None);
}

#[test]
fn what_rounding_may_tip_is_unknown_and_the_rest_is_still_judged() {
    for tipped in [
        "y[0] = sign(d);",
        "y[0] = 1 / d;",
        "y[0] = x[(d * 1e20) as i64 & 1];",
        "var s = 0.0; for j in 0..5 { if d > 0 { break; } s += 1; } y[0] = s;",
    ] {
        let body = format!("let d = x[0] * x[1] + x[2]; {tipped} y[1] = sign(d + 1);");
        assert_eq!(judge(FUSED, &body, &CANCELLING, &[42.0, 1.0]), Some(1), "{tipped}");
        assert_eq!(judge(FUSED, &body, &CANCELLING, &[42.0, -1.0]), None, "{tipped}");
        assert_eq!(judge(STRICT, &body, &CANCELLING, &[42.0, 1.0]), None, "{tipped}");
    }
    let skipped = "parallel for i in 0..m { if x[0] * x[1] + x[2] == 0 { continue; } y[i] = 5; }";
    assert_eq!(judge(FUSED, skipped, &CANCELLING, &[5.0, 5.0]), Some(2));
}

#[test]
fn atomics_may_come_in_any_order() {
    let sum = "parallel for i in 0..n { atomic_add(y[0], x[i]); }";
    assert_eq!(
        [0.0, 1.0, 100.0].map(|total| judge(STRICT, sum, &[1e8, 1.0, -1e8], &[total])),
        [Some(0), Some(0), None]
    );
    assert_eq!([6.0, 6f32.next_up()].map(|total| judge(STRICT, sum, &[1.0, 2.0, 3.0], &[total])), [Some(0), None]);

    let tickets = "parallel for i in 0..2 { y[1 + i] = atomic_add(y[0], 1); }";
    assert_eq!([[2.0, 1.0, 0.0], [3.0, 1.0, 0.0]].map(|y| judge(STRICT, tickets, &[], &y)), [Some(2), None]);
    let alone = "parallel for i in 0..2 { y[2 + i] = atomic_add(y[i], 1); }";
    assert_eq!(judge(STRICT, alone, &[], &[1.0, 1.0, 0.0, 1.0]), None);
    assert_eq!(judge(STRICT, "parallel for i in 0..n { atomic_store(y[0], x[i]); }", &[1.0, 2.0], &[1.0]), Some(1));
}

#[test]
fn zeros_and_math_functions_have_their_stated_latitude() {
    assert_eq!([STRICT, FAST].map(|own| judge(own, "y[0] = x[0] * 2;", &[0.0], &[-0.0])), [None, Some(0)]);
    assert_eq!([0.0, -0.0].map(|zero| judge(STRICT, "y[0] = min(x[0], x[1]);", &[0.0, -0.0], &[zero])), [Some(0); 2]);
    let off_by = |ulps: u32| [f32::from_bits(1f32.exp().to_bits() + ulps)];
    assert_eq!([3, 30].map(|ulps| judge(STRICT, "y[0] = exp(x[0]);", &[1.0], &off_by(ulps))), [Some(0), None]);
    assert_eq!([30, 1 << 16].map(|ulps| judge(FAST, "y[0] = exp(x[0]);", &[1.0], &off_by(ulps))), [Some(0), None]);
}
