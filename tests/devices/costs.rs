//! What a launch costs the host, in calls and in memory.

use std::process::Command;
use std::{env, fs};

use wavefit_hip_stand_in::StandIn;

use crate::heap;
use crate::support::*;

#[test]
fn a_repeated_launch_is_one_call_a_task_and_allocates_nothing_on_any_stream() {
    let hip = StandIn::idle("gfx942");
    let device = open(&hip);
    let (subtract, x) = (kernel(&device, SUBTRACT_FIRST), upload(&device, &[0; 1000]));
    let (default, created) = (device.default_stream(), device.create_stream().unwrap());
    // SAFETY: the stream is never destroyed.
    let borrowed = unsafe { device.borrow_stream(hosts_stream(&hip)) }.unwrap();
    for streams in [&[&default][..], &[&created], &[&borrowed], &[&default, &created]] {
        let round = || streams.iter().for_each(|stream| drop(subtract.launch_on(stream, &[(&x).into()]).unwrap()));
        round();
        let (calls, allocations) = (hip.all_calls(), heap::allocations());
        (0..100).for_each(|_| round());
        assert_eq!((heap::allocations() - allocations, hip.all_calls() - calls), (0, 200 * streams.len()));
    }
}

/// Says whether this is a process that runs only this test. If not, it runs the test in one, since memory is a process's.
fn is_alone(test: &str) -> bool {
    if env::var_os("RUNS_ALONE").is_some() {
        return true;
    }
    let output =
        Command::new(env::current_exe().unwrap()).args(["--exact", test]).env("RUNS_ALONE", "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("1 passed"), "{text}");
    false
}

/// Runs `step` this often, after a tenth as many to settle, and expects neither the heap nor the process to grow.
fn assert_no_growth(count: usize, step: impl Fn(usize)) {
    let resident_pages =
        || fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse::<isize>().unwrap();
    (0..count / 10).for_each(&step);
    let (pages, bytes) = (resident_pages(), heap::live_bytes());
    (0..count).for_each(&step);
    assert_eq!(heap::live_bytes() - bytes, 0);
    assert!(resident_pages() - pages < 256, "from {pages} to {} pages", resident_pages());
}

#[test]
fn a_million_launches_do_not_grow_memory() {
    if is_alone("costs::a_million_launches_do_not_grow_memory") {
        let hip = StandIn::idle("gfx942");
        let device = open(&hip);
        let (scale, streams) = (kernel(&device, SCALE), [device.default_stream(), device.create_stream().unwrap()]);
        let arrays = [256, 1000, 4096].map(|length| upload(&device, &vec![0; length]));
        let launch = |step: usize| scale.launch_on(&streams[step % 2], &[2.into(), (&arrays[step / 10 % 3]).into()]);
        assert_no_growth(1_000_000, |step| drop(launch(step).unwrap()));
        assert_eq!(hip.calls("hipModuleLaunchKernel") + hip.calls("hipExtModuleLaunchKernel"), 1_100_000);
    }
}

#[test]
fn ten_thousand_loads_and_unloads_do_not_grow_memory() {
    if is_alone("costs::ten_thousand_loads_and_unloads_do_not_grow_memory") {
        let hip = StandIn::idle("gfx942");
        let device = open(&hip);
        let x = upload(&device, &[0; 2]);
        assert_no_growth(10_000, |_| {
            let (stream, subtract) = (device.create_stream().unwrap(), kernel(&device, SUBTRACT_FIRST));
            stream.capture(|| subtract.launch_on(&stream, &[(&x).into()]).map(drop)).unwrap().launch(&stream).unwrap();
        });
        assert_eq!(
            (hip.calls("hipModuleLoadData"), hip.calls("hipModuleUnload"), hip.live_objects()),
            (11_000, 11_000, 3),
            "what is left is the array, and the pool's stream of each kind"
        );
    }
}

#[test]
fn a_repeated_launch_takes_new_scalars_and_new_arrays() {
    on_each_device(|device| {
        let text =
            "kernel k(a: u8, d: i32, x: mut [i32; n]) { parallel for i in 0..n { x[i] = x[i] / d + (a as i32); } }";
        let (divide, x, y) = (kernel(device, text), upload(device, &[900, 90]), upload(device, &[70, 7]));
        for (a, d, array) in [(0u8, 3, &x), (1, 10, &x), (2, 7, &y), (3, 1, &x)] {
            divide.launch(&[a.into(), d.into(), array.into()]).unwrap();
        }
        assert_eq!([values(&x), values(&y)], [[34, 7], [12, 3]]);
    });
}
