//! Streams, events and pinned copies.

use std::thread;
use std::time::Duration;

use wavefit::{Device, Scalar};
use wavefit_hip_stand_in::StandIn;

use crate::support::*;

#[test]
fn copies_and_launches_run_in_a_streams_order() {
    on_each_device(|device| {
        let (stream, scale) = (device.create_stream().unwrap(), kernel(device, SCALE));
        let (host, x, y) =
            (device.pinned(Scalar::I32, &[3]).unwrap(), upload(device, &[0; 3]), upload(device, &[0; 3]));
        assert_eq!(*host.lock::<i32>().unwrap(), [0; 3]);
        host.lock().unwrap().copy_from_slice(&[1, 2, 3]);
        stream.upload(&x, &host).unwrap();
        // The lock waits for the upload, so this comes too late to be in it.
        host.lock().unwrap().fill(-1);
        scale.launch_on(&stream, &[10.into(), (&x).into()]).unwrap();
        stream.copy(&y, &x).unwrap();
        stream.zero(&x.slice(0, 1..2, 1).unwrap()).unwrap();
        stream.download(&host, &y).unwrap();
        assert_eq!(*host.lock::<i32>().unwrap(), [10, 20, 30]);
        assert_eq!(values(&x), [10, 0, 30]);
        assert!(stream.is_done().unwrap());
    });
}

#[test]
fn a_stream_does_not_make_the_host_wait_and_an_event_orders_two() {
    let hip = StandIn::new("gfx942");
    let device = open(&hip);
    let [first, second] = [(); 2].map(|()| device.create_stream().unwrap());
    let (scale, x, host) = (kernel(&device, SCALE), upload(&device, &[7]), device.pinned(Scalar::I32, &[1]).unwrap());
    scale.launch_on(&first, &[2.into(), (&x).into()]).unwrap();
    let scaled = first.record().unwrap();
    assert!(!scaled.is_done().unwrap() && !first.is_done().unwrap() && second.is_done().unwrap());

    second.download(&host, &x).unwrap();
    assert_eq!(*host.lock::<i32>().unwrap(), [7], "with no event, the second stream does not wait");
    second.wait(&scaled).unwrap();
    second.download(&host, &x).unwrap();
    assert_eq!(*host.lock::<i32>().unwrap(), [14]);
    assert!(scaled.is_done().unwrap());
    assert_eq!(hip.calls("hipDeviceSynchronize"), 0);
}

#[test]
fn one_kernel_on_two_streams_keeps_their_states_apart() {
    let hip = StandIn::new("gfx942");
    let device = open(&hip);
    let subtract = kernel(&device, SUBTRACT_FIRST);
    // More streams than a kernel keeps states for.
    let runs = Vec::from_iter((0..40).map(|first| (device.create_stream().unwrap(), upload(&device, &[first, 100]))));
    for (stream, x) in &runs {
        subtract.launch_on(stream, &[x.into()]).unwrap();
    }
    assert_eq!(hip.calls("hipModuleLaunchKernel") + hip.calls("hipExtModuleLaunchKernel"), 2 * runs.len());
    device.synchronize().unwrap();
    for (first, (_, x)) in (0..).zip(&runs) {
        assert_eq!(values(x), [0, 100 - first]);
    }
    assert_eq!(hip.live_allocations(), runs.len() + 32);
}

#[test]
fn prints_and_results_wait_for_their_own_stream() {
    on_each_device(|device| {
        let (stream, x, mut lines) = (device.create_stream().unwrap(), upload(device, &[4]), Lines::default());
        let (scale, report) = (kernel(device, SCALE), kernel(device, REPORT));
        scale.launch_on(&stream, &[10.into(), (&x).into()]).unwrap();
        assert_eq!(report.launch_observed_on(&stream, &[(&x).into()], &mut lines).unwrap(), [41.into()]);
        assert_eq!(lines.0, ["41"]);
    });
}

#[test]
fn nothing_is_freed_under_work_that_uses_it() {
    on_each_device(|device| {
        let (stream, kept) = (device.create_stream().unwrap(), upload(device, &[0; 2]));
        let (host, x) = (device.pinned(Scalar::I32, &[2]).unwrap(), upload(device, &[0; 2]));
        host.lock().unwrap().fill(3);
        stream.upload(&x, &host).unwrap();
        drop(host);
        kernel(device, SCALE).launch_on(&stream, &[5.into(), (&x).into()]).unwrap();
        stream.copy(&kept, &x).unwrap();
        drop((x, stream));
        assert_eq!(values(&kept), [15; 2]);
    });
}

#[test]
fn threads_share_a_device_and_a_kernel() {
    on_each_device(|device| {
        let (subtract, scale) = (&kernel(device, SUBTRACT_FIRST), &kernel(device, SCALE));
        thread::scope(|scope| {
            for first in 1..=4 {
                scope.spawn(move || {
                    let stream = if first == 1 { device.default_stream() } else { device.create_stream().unwrap() };
                    for round in 0..20 {
                        let x = upload(device, &[first, round]);
                        let graph = stream.capture(|| scale.launch_on(&stream, &[2.into(), (&x).into()]).map(drop));
                        subtract.launch_on(&stream, &[(&x).into()]).unwrap();
                        graph.as_ref().unwrap().launch(&stream).unwrap();
                        assert_eq!(values(&x), [0, 2 * (round - first)]);
                    }
                });
            }
        });
        device.synchronize().unwrap();
    });
}

#[test]
fn events_give_times_but_not_on_the_emulator() {
    on_each_device(|device| {
        let (stream, scale, x) = (device.create_stream().unwrap(), kernel(device, SCALE), upload(device, &[1; 4096]));
        let start = stream.record().unwrap();
        scale.launch_on(&stream, &[1.into(), (&x).into()]).unwrap();
        let end = stream.record().unwrap();
        if device.info().emulated {
            return assert_fails(end.elapsed_since(&start), "the emulator has no clock");
        }
        assert!(end.elapsed_since(&start).unwrap() > Duration::ZERO);
        assert_eq!(start.elapsed_since(&end).unwrap(), Duration::ZERO);
    });
}

#[test]
fn wrong_copies_are_refused() {
    on_each_device(|device| {
        let (stream, x) = (device.default_stream(), upload(device, &[1, 2, 3, 4]));
        let (host, slice) = (device.pinned(Scalar::I32, &[2]).unwrap(), |range, step| x.slice(0, range, step).unwrap());
        assert_fails(stream.upload(&x, &host), "one side is i32[4] and the other i32[2]");
        assert_fails(stream.download(&device.pinned(Scalar::U32, &[4]).unwrap(), &x), "the other u32[4]");
        assert_fails(stream.upload(&slice(0..4, 2), &host), "not row-major without gaps");
        assert_fails(stream.copy(&slice(0..2, 1), &slice(0..4, 2)), "not row-major without gaps");
        assert_fails(stream.copy(&slice(0..2, 1), &slice(1..3, 1)), "overlap");
        assert_fails(host.lock::<f32>(), "holds `i32`, not `f32`");
        assert_fails(device.pinned(Scalar::F64, &[1 << 62]), "too large");

        let guard = host.lock::<i32>().unwrap();
        assert_fails(stream.download(&host, &slice(0..2, 1)), "is locked");
        assert_fails(host.lock_bytes(), "is locked");
        drop(guard);
        stream.upload(&slice(0..0, 1), &device.pinned(Scalar::I32, &[0]).unwrap()).unwrap();
        assert_eq!(values(&x), [1, 2, 3, 4]);
    });
}

#[test]
fn any_byte_is_a_valid_bool_once_it_is_locked() {
    let host = Device::open("emu").unwrap().pinned(Scalar::Bool, &[3]).unwrap();
    host.lock_bytes().unwrap().copy_from_slice(&[0, 1, 200]);
    assert_eq!(Vec::from_iter(host.lock::<bool>().unwrap().iter().map(|&flag| flag as u8)), [0, 1, 1]);
}

#[test]
fn each_of_several_gpus_has_its_own_streams() {
    let hip = StandIn::new("gfx942,gfx1100");
    let [first, second] = [0, 1].map(|index| Device::open_hip_library(hip.path(), index).unwrap());
    let [near, far] = [&first, &second].map(|device| device.create_stream().unwrap());
    let (scale, x) = (kernel(&second, SCALE), upload(&second, &[3]));
    assert_fails(scale.launch_on(&near, &[2.into(), (&x).into()]), "the stream belongs to another device");
    assert_fails(near.zero(&x), "the array belongs to another device");
    assert_fails(far.upload(&x, &first.pinned(Scalar::I32, &[1]).unwrap()), "the pinned array belongs to another");
    assert_fails(near.record().unwrap().elapsed_since(&far.record().unwrap()), "the event belongs to another device");
    assert_fails(far.capture(|| far.zero(&x)).unwrap().launch(&near), "the stream belongs to another device");

    scale.launch_on(&far, &[2.into(), (&x).into()]).unwrap();
    near.wait_for(&far).unwrap();
    assert!(far.is_done().unwrap());
    // The same GPU, opened again, shares arrays and streams.
    let again = Device::open_hip_library(hip.path(), 1).unwrap().create_stream().unwrap();
    scale.launch_on(&again, &[2.into(), (&x).into()]).unwrap();
    assert_eq!(values(&x), [12]);
}

#[test]
fn the_list_of_devices_starts_with_the_one_that_auto_takes() {
    let ids = Vec::from_iter(Device::all().unwrap().iter().map(|device| device.info().id.clone()));
    assert_eq!(ids[0], Device::open("auto").unwrap().info().id);
    assert_eq!(ids[ids.len() - 2..], ["cpu", "emu:gfx942"]);
}
