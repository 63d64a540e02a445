//! Capturing work, and replaying it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wavefit::Scalar;
use wavefit_hip_stand_in::StandIn;

use crate::support::*;

#[test]
fn a_graph_runs_only_when_replayed_and_keeps_what_it_uses() {
    on_each_device(|device| {
        let (stream, host) = (device.create_stream().unwrap(), device.pinned(Scalar::I32, &[3]).unwrap());
        let graph = stream.capture(|| {
            // Compiling, allocating and freeing do not spoil a capture.
            let x = upload(device, &[0; 3]);
            drop(upload(device, &[0]));
            stream.upload(&x, &host)?;
            kernel(device, SCALE).launch_on(&stream, &[2.into(), (&x).into()])?;
            kernel(device, SUBTRACT_FIRST).launch_on(&stream, &[(&x).into()])?;
            stream.download(&host, &x)
        });
        let graph = graph.unwrap();
        for (first, stream) in [(1, &stream), (5, &device.default_stream())] {
            host.lock().unwrap().copy_from_slice(&[first, 10, 20]);
            graph.launch(stream).unwrap();
            assert_eq!(*host.lock::<i32>().unwrap(), [0, 20 - 2 * first, 40 - 2 * first]);
        }
        let guard = host.lock::<i32>().unwrap();
        assert_fails(graph.launch(&stream), "is locked");
        drop(guard);
        graph.launch(&stream).unwrap();
    });
}

#[test]
fn a_replay_is_one_call_and_has_a_state_of_its_own() {
    let hip = StandIn::new("gfx942");
    let (device, mut graphs) = (open(&hip), Vec::new());
    let [first, second, third] = [(); 3].map(|()| device.create_stream().unwrap());
    let (subtract, [x, y, z]) = (kernel(&device, SUBTRACT_FIRST), [1, 2, 3].map(|own| upload(&device, &[own, 10])));
    for array in [&x, &y] {
        graphs.push(first.capture(|| subtract.launch_on(&first, &[array.into()]).map(drop)).unwrap());
    }
    assert_eq!(values(&x), [1, 10]);
    subtract.launch_on(&first, &[(&z).into()]).unwrap();
    let before = hip.all_calls();
    graphs[0].launch(&second).unwrap();
    graphs[1].launch(&third).unwrap();
    assert_eq!((hip.all_calls() - before, hip.calls("hipGraphLaunch")), (2, 2));
    assert_eq!([&x, &y, &z].map(values), [[0, 9], [0, 8], [0, 7]]);

    // Two replays of one graph would share its state, so they take turns.
    graphs[0].launch(&second).unwrap();
    graphs[0].launch(&third).unwrap();
    assert!(second.is_done().unwrap());
}

#[test]
fn what_would_wait_is_refused_and_leaves_the_capture_as_it_was() {
    on_each_device(|device| {
        let (stream, x, scale) = (device.create_stream().unwrap(), upload(device, &[1, 1]), kernel(device, SCALE));
        let (event, empty) = (stream.record().unwrap(), stream.capture(|| Ok(())).unwrap());
        let launch = |text| kernel(device, text).launch_on(&stream, &[(&x).into()]);
        stream.begin_capture().unwrap();
        scale.launch_on(&stream, &[3.into(), (&x).into()]).unwrap();
        assert_fails(launch(REPORT), "`report`, which makes the host wait for a `print`");
        assert_fails(
            launch("kernel k(x: [i32; n]) { assert(x[0] > 0); }"),
            "is not possible while the stream is being",
        );
        let late = "kernel late(x: mut [i32; n]) -> i32 { parallel for i in 0..n { x[i] = 0; } return x[0]; }";
        assert_fails(launch(late), "`late`, which makes the host wait for a result");
        assert_eq!(launch("kernel length(x: [i32; n]) -> i64 { return n; }").unwrap(), [2i64.into()]);
        let others = [stream.synchronize(), stream.wait(&event), stream.record().map(drop), stream.is_done().map(drop)];
        for outcome in others.into_iter().chain([stream.begin_capture(), empty.launch(&stream)]) {
            assert_fails(outcome, "is not possible while the stream is being captured");
        }
        stream.end_capture().unwrap().launch(&stream).unwrap();
        empty.launch(&stream).unwrap();
        assert_eq!(values(&x), [3, 3]);
        assert_fails(stream.end_capture(), "the stream is not being captured");
    });
}

#[test]
fn a_failure_or_a_panic_ends_the_capture() {
    on_each_device(|device| {
        let (stream, x) = (device.create_stream().unwrap(), upload(device, &[1]));
        assert_fails(stream.capture(|| stream.zero(&x).and(stream.synchronize())), "being captured");
        assert!(catch_unwind(AssertUnwindSafe(|| stream.capture(|| std::panic::resume_unwind(Box::new(()))))).is_err());
        stream.capture(|| Ok(())).unwrap().launch(&stream).unwrap();
        assert_eq!(values(&x), [1]);
    });
}

#[test]
fn graphs_are_hips_and_have_short_blocks_only_where_that_is_safe() {
    for (major, minor, short, short_in_graph, graph_launches) in
        [(5, 6, 0, 0, 0), (5, 7, 1, 0, 0), (6, 2, 1, 0, 0), (6, 3, 1, 0, 1), (7, 0, 1, 0, 1), (7, 1, 1, 1, 1)]
    {
        let hip = StandIn::new("gfx942").version(major, minor);
        let device = open(&hip);
        let (stream, scale, x) = (device.create_stream().unwrap(), kernel(&device, SCALE), upload(&device, &[1; 1000]));
        let launch = || scale.launch_on(&stream, &[2.into(), (&x).into()]).map(drop);
        launch().unwrap();
        let short_outside = hip.calls("hipExtModuleLaunchKernel");
        assert_eq!(short_outside, short);
        stream.capture(launch).unwrap().launch(&stream).unwrap();
        launch().unwrap();
        assert_eq!(values(&x), [8; 1000]);
        assert_eq!(hip.calls("hipExtModuleLaunchKernel"), 2 * short_outside + short_in_graph, "{major}.{minor}");
        assert_eq!(hip.calls("hipGraphLaunch"), graph_launches);
    }
}

/// The environment is the process's, so the test runs itself again with each value.
#[test]
fn a_variable_turns_the_librarys_graphs_off() {
    let Ok(setting) = std::env::var("WAVEFIT_NATIVE_GRAPHS") else {
        for setting in ["0", "1", "no"] {
            let mut again = std::process::Command::new(std::env::current_exe().unwrap());
            again.args(["--exact", "graphs::a_variable_turns_the_librarys_graphs_off"]);
            let output = again.env("WAVEFIT_NATIVE_GRAPHS", setting).output().unwrap();
            assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
        }
        return;
    };
    let hip = StandIn::new("gfx942").version(7, 2);
    let device = open(&hip);
    let (stream, scale, x) = (device.create_stream().unwrap(), kernel(&device, SCALE), upload(&device, &[1]));
    let graph = stream.capture(|| scale.launch_on(&stream, &[3.into(), (&x).into()]).map(drop));
    let Ok(graph_launches) = setting.parse() else { return assert_fails(graph.map(drop), "is `no`, and not 0 or 1") };
    graph.unwrap().launch(&stream).unwrap();
    assert_eq!((values(&x), hip.calls("hipGraphLaunch")), (vec![3], graph_launches));
}

#[test]
fn a_library_without_graphs_replays_launch_by_launch_and_one_without_streams_says_so() {
    let device = open(&StandIn::without("gfx942", &["hipGraph", "hipStreamCreate", "hipMemset"]));
    let (stream, scale, x) = (device.default_stream(), kernel(&device, SCALE), upload(&device, &[1]));
    let graph = stream.capture(|| scale.launch_on(&stream, &[3.into(), (&x).into()]).map(drop)).unwrap();
    (0..2).for_each(|_| graph.launch(&stream).unwrap());
    assert_eq!([values(&x), values(&device.zeros(Scalar::I32, &[1]).unwrap())], [[9], [0]]);
    assert_fails(device.create_stream(), "it lacks `hipStreamCreateWithFlags`");
}
