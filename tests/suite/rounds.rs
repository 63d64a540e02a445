//! Loops that end on the device: how seldom the host waits, and graphs of them. `tests/language/rounds.wf` has their meaning.

use wavefit::{Device, Options};

use crate::support::{cpu, emulator, hardware, kernel, options, trace};

const HALVING: &str = "kernel halve(limit: f32, x: mut [f32; n], peak: mut [f32; 1]) {
    peak[0] = inf;
    while peak[0] > limit {
        peak[0] = 0.0;
        parallel for i in 0..n { x[i] *= 0.9; atomic_max(peak[0], x[i]); }
    }
}";

/// The first value at or below the limit, and the rounds that lead to it.
fn halved(limit: f32) -> (f32, usize) {
    std::iter::successors(Some(0.9f32), |x| Some(x * 0.9)).zip(1..).find(|&(x, _)| x <= limit).unwrap()
}

fn check_waits_and_graphs(device: &Device) {
    let halve = kernel(device, HALVING, &Options::default());
    let (x, peak) = (device.upload(&[1.0f32; 300], &[300]).unwrap(), device.upload(&[0f32], &[1]).unwrap());
    let (last, rounds) = halved(1e-9);
    let arguments = [1e-9f32.into(), (&x).into(), (&peak).into()];
    let traced = trace(&halve, &arguments);
    assert_eq!((rounds, x.to_vec::<f32>().unwrap()), (197, vec![last; 300]));
    assert!((1..=25).contains(&traced.waits), "{} waits", traced.waits);
    assert!(traced.shapes.len() <= 2 * (rounds + 32), "{} launches", traced.shapes.len());

    let (stream, copy) = (device.create_stream().unwrap(), device.upload(&[0f32], &[1]).unwrap());
    let graph = stream.capture(|| {
        stream.zero(&copy)?;
        halve.launch_on(&stream, &[0.01f32.into(), (&x).into(), (&peak).into()])?;
        stream.copy(&copy, &peak)
    });
    drop(halve);
    for first in [1.0f32, 0.001] {
        x.copy_from(&[first; 300]).unwrap();
        graph.as_ref().unwrap().launch(&stream).unwrap();
        assert_eq!(copy.to_vec::<f32>().unwrap(), [if first == 1.0 { halved(0.01).0 } else { first * 0.9 }]);
    }
}

#[test]
fn the_host_seldom_waits_and_a_graph_holds_the_loop() {
    [cpu(), emulator("gfx942"), emulator("gfx1100")].iter().for_each(check_waits_and_graphs);
}

#[test]
#[ignore = "needs a GPU, named by WAVEFIT_TEST_DEVICE"]
fn on_hardware() {
    check_waits_and_graphs(&hardware());
}

#[test]
fn a_value_that_a_counted_loop_carries_needs_no_wait() {
    let text = "kernel k(x: mut [f32; n]) {
        var scale = 1.0;
        for round in 0..50 { parallel for i in 1..n { x[i] += scale; } scale = x[0]; }
    }";
    let device = emulator("gfx942");
    let x = device.upload(&[2.0f32, 0.0], &[2]).unwrap();
    assert_eq!(trace(&kernel(&device, text, &Options::default()), &[(&x).into()]).waits, 0);
    assert_eq!(x.to_vec::<f32>().unwrap(), [2.0, 99.0]);
}

#[test]
fn a_failure_in_a_round_that_happens_is_reported_and_the_next_launch_is_right() {
    let text = "kernel k(x: mut [i32; 1], last: i32, whole: i64) {
        var round = 0;
        while x[0] < last {
            parallel for i in 0..select(round < whole, 64, 65) block(64) {
                let one = block_sum(1i32) / 64;
                if i == 0 { x[0] += one; }
            }
            round += 1;
        }
    }";
    let device = emulator("gfx942");
    for verifies in [false, true] {
        let own = kernel(&device, text, &options(|own| own.verify = verifies));
        for (last, fails) in [(3, true), (2, false), (9, true), (0, false), (1, false)] {
            let x = device.upload(&[0], &[1]).unwrap();
            let outcome = own.launch(&[(&x).into(), last.into(), 2i64.into()]);
            assert_eq!((outcome.is_err(), x.to_vec::<i32>().unwrap()), (fails, vec![last.min(2)]));
        }
    }
}

#[test]
fn a_graph_cannot_hold_one_that_returns_a_result() {
    let device = cpu();
    let text =
        "kernel k(x: mut [i32; 1]) -> i32 { while x[0] < 3 { parallel for i in 0..1 { x[i] += 1; } } return x[0]; }";
    let (own, x, stream) =
        (kernel(&device, text, &Options::default()), device.upload(&[0], &[1]).unwrap(), device.default_stream());
    let error = stream.capture(|| own.launch_on(&stream, &[(&x).into()]).map(drop)).unwrap_err();
    assert!(error.to_string().contains("makes the host wait"), "{error}");
    assert_eq!(own.launch(&[(&x).into()]).unwrap(), [3.into()]);
}
