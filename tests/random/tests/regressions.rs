//! Faults that random kernels found, each in its smallest form.

mod common;

use common::{array, case};
use wavefit_random::{Case, check};

#[track_caller]
fn assert_passes(case: &Case) {
    check(case).unwrap_or_else(|failure| panic!("{failure}\n{case}"));
}

#[test]
fn a_loop_that_never_repeats_prints_as_it_reads_back() {
    for body in [
        "loop { if x[0] > 0 { v = 2; break; } break; }",
        "for k in 0..x[0] { x[1] = v; v = 2; x[2] = v; return; }",
        "'outer: for j in 0..2 { for k in 0..x[0] { v += 2; x[1] = v; continue 'outer; } }",
    ] {
        let source = format!("kernel main(x: mut [i32; 3]) {{ var v = 1i32; {body} x[0] = v; }}");
        for first in [0, 1] {
            assert_passes(&case("gfx942", &source, [array([first, 0, 0])]));
        }
    }
}

#[test]
fn an_offset_keeps_its_top_bits_where_the_access_scales_it() {
    let hashed =
        "kernel main(h: [u64; n], x: mut [i32; 33]) { parallel for i in 0..n { atomic_add(x[h[i] % 33], 1); } }";
    assert_passes(&case("gfx1250", hashed, [array([17939080324997163890u64, 65537, u64::MAX]), array([0; 33])]));
    let masked = "kernel main(h: [u32; n], x: mut [i32; m]) { parallel for i in 0..n { x[h[i] & 0x3fffffff] = 1; } }";
    assert_passes(&case("gfx1250", masked, [array([0xc000_0001u32, 0x4000_0000]), array([0; 2])]));
    let from_the_end = "kernel main(y: [i32; m], x: mut [i32; n]) { x[(n - 2) * m] = y[m - 2] + 1; }";
    assert_passes(&case("gfx1250", from_the_end, [array([4, 5]), array([0; 3])]));
}

#[test]
fn a_product_rounded_to_16_bits_keeps_a_negative_zero() {
    for target in ["gfx906", "gfx942", "gfx1100", "gfx1250"] {
        for ty in ["f16", "bf16"] {
            let source = format!(
                "kernel main(bits: mut [u16; n], x: [f32; n], y: [f32; n]) {{
                    parallel for i in 0..n {{ bits[i] = to_bits((x[i] * y[i]) as {ty}); }}
                }}"
            );
            assert_passes(&case(target, &source, [array([1u16; 2]), array([-1.0f32, -0.0]), array([0.0f32, 2.0])]));
        }
    }
}
