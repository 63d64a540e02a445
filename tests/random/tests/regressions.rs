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

const FAMILIES: [&str; 6] = ["gfx803", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];

/// `y[i] = expression`, with `a`, `b` and `c` going through all triples of `values`.
#[track_caller]
fn assert_triples_pass<T: Copy + Into<wavefit::Constant>>(values: &[T], expression: &str) {
    let (ty, count) = (values[0].into().ty(), values.len());
    let source = format!(
        "kernel main(x: [{ty}; n], y: mut [u32; m]) {{ parallel for i in 0..m {{
            let (a, b, c) = (x[i % n], x[i / n % n], x[i / n / n]);
            y[i] = to_bits({expression}) as u32;
        }} }}"
    );
    for target in FAMILIES {
        assert_passes(&case(target, &source, [array(values.iter().copied()), array(vec![0u32; count.pow(3)])]));
    }
}

#[test]
fn a_sum_with_zero_is_no_change_of_sign() {
    for ty in ["f32", "f16"] {
        for form in [
            "(0.0 - A) * B",
            "(A + 0.0) * B",
            "fma(0.0 - A, B, C)",
            "(0.0 - abs(A)) * B",
            "-(A + 0.0) * B",
            "(-A + 0.0) * B",
        ] {
            let cast = |name: &str| format!("({name} as {ty})");
            assert_triples_pass(
                &[0.0f32, -0.0, 1.0],
                &form.replace('A', &cast("a")).replace('B', &cast("b")).replace('C', &cast("c")),
            );
        }
    }
}

#[test]
fn a_float_made_of_a_signed_field_keeps_its_high_bits() {
    let values = [0x1234_5678, 0xc0a0_80f0u32 as i32, -1];
    for field in ["a >> 16", "a >> 24", "a as i8 as i32", "a as i16 as i32"] {
        let float = format!("f32_from_bits(({field}) as u32)");
        assert_triples_pass(&values, &format!("select({float} < f32_from_bits(b as u32), 1.0f32, 2.0)"));
        assert_triples_pass(&values, &format!("select(is_nan({float} * 3.0), 1.0f32, 2.0)"));
        assert_triples_pass(&values, &format!("max({float}, -5.0)"));
    }
}

#[test]
fn nested_extremes_ignore_a_signalling_nan() {
    let values = [0x7f80_0001u32, 0x3f80_0000, 0xc000_0000, 0x4040_0000];
    for form in
        ["max(max(A, B), C)", "min(A, min(B, C))", "max(min(A, B), C)", "clamp(A, -1.5, 2.5)", "min(max(A, B), 2.0)"]
    {
        let form =
            form.replace('A', "f32_from_bits(a)").replace('B', "f32_from_bits(b)").replace('C', "f32_from_bits(c)");
        assert_triples_pass(&values, &format!("select(is_nan({form}), 9.0f32, {form})"));
    }
}

#[test]
fn a_saturated_integer_is_not_taken_for_its_float() {
    let values = [f32::NAN, 3e9, -3e9, 5e9, -1.5, f32::INFINITY];
    for form in [
        "a as i32 as f32",
        "a as u32 as f32",
        "a as f16 as i32 as f32",
        "a as i16 as f32 as u32 as f32",
        "a as f64 as i32 as f32",
    ] {
        assert_triples_pass(&values, form);
    }
}

#[test]
fn an_atomic_that_changes_nothing_is_no_race() {
    let gathered =
        "kernel main(x: mut [i32; 2]) { parallel for i in 0..1025 { atomic_or(x[i & 1], (i & 1) as i32); } }";
    assert_passes(&case("gfx942", gathered, [array([4, 4])]));
    for idle in ["atomic_add(t[0], 0)", "atomic_and(t[0], -1)", "atomic_max(t[0], -0x80000000)"] {
        let source = format!(
            "kernel main(x: mut [i32; 1]) {{ parallel for i in 0..128 block(128) {{
                shared t: [i32; 1];
                if i == 0 {{ t[0] = 0; }}
                barrier();
                {idle};
                atomic_add(t[0], 1);
                barrier();
                if i == 0 {{ x[0] = t[0]; }}
            }} }}"
        );
        assert_passes(&case("gfx942", &source, [array([0])]));
    }
}

#[test]
fn a_dividend_of_24_bits_is_divided_exactly() {
    let values = [-11, 6, -1, 7, -2, 0x7f_fff1, 3];
    for ty in ["u32", "i32", "u64", "i64"] {
        for divisor in ["b & 0xff", "b & 0xffffff"] {
            for operator in ["/", "%"] {
                let result = format!("((a & 0xffffff) as {ty}) {operator} (({divisor}) as {ty})");
                assert_triples_pass(&values, &format!("({result}) as f32"));
            }
        }
    }
    assert_triples_pass(&values, "((a << 8 >> 8) / (b << 8 >> 8)) as f32");
}

#[test]
fn a_wide_product_of_24_bit_factors_keeps_their_masks() {
    let values = [-11, 6, 0x1234_5678, 0x80_0001];
    for product in [
        "(a & 0xffffff) as i64 * 3",
        "(a & 0xffffff) as i64 * (b & 0xffffff) as i64",
        "(a << 8 >> 8) as i64 * (b << 8 >> 8) as i64",
        "(a << 8 >> 8) as i64 * b as i8 as i64",
        "(((a & 0xffffff) as i64 + i) as u64 % 3) as i64 * 3",
    ] {
        assert_triples_pass(&values, &format!("({product} + c as i64 * 0x100000001) as f32"));
        assert_triples_pass(&values, &format!("f32_from_bits((({product} + c as i64) >> 20) as u32 & 0xfffffff)"));
    }
}
