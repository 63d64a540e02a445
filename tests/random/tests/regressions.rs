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
