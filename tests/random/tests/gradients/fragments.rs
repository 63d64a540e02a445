//! Derivatives of operations on fragments.

use wavefit::Device;
use wavefit_random::gradients::Problem;

use super::holds_for;

fn holds(body: &str, devices: &[Device]) {
    let source = format!(
        "kernel k(a: [f64; n, n], b: [f64; n, n], c: mut [f64; n, n], scale: f64) {{
            parallel for (i, t) in (0..(n + 15) / 16, 0..wave_size()) block(1, wave_size()) {{ {body} }} }}"
    );
    holds_for(&Problem { source, size: 18, arrays_are_apart: true, same: None, seed: 1 }, devices);
}

#[test]
fn a_product_that_crosses_the_edges() {
    let body = "var sum = fragment_splat(scale, 16, 16);
        for step in 0..(n + 15) / 16 {
            sum = fragment_mma(fragment_load(a[16 * i, 16 * step], 16, 16), fragment_load(b[16 * step, 3], 16, 16), sum);
        }
        fragment_store(c[16 * i, 3], sin(sum));";
    holds(body, &["cpu", "emu:gfx942"].map(|name| Device::open(name).unwrap()));
}

#[test]
fn maps_reductions_and_a_transpose() {
    let body = "let scores = fragment_transpose(fragment_load(a[0, 2 * i], 16, 16)) * scale;
        let weights = exp(scores - fragment_max(scores, 1));
        let mixed = fragment_map(weights, fragment_sum(weights, 1), |r, s, w, total| w / total * b[r, s]);
        fragment_store(c[16 * i, 0], mixed * fragment_load(c[16 * i, 0], 16, 16) + fragment_min(scores, 0));";
    holds(body, &[]);
}
