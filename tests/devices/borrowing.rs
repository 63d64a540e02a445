//! Streams and memory that belong to the host application.

use std::sync::{Arc, Weak};

use wavefit::{Array, Device, Grain, Scalar};
use wavefit_hip_stand_in::StandIn;

use crate::support::*;

/// An array that borrows new memory, and what shows whether the memory's owner still lives.
fn lend(device: &Device, values: &[i32]) -> (Array, Weak<Array>) {
    let owner = Arc::new(upload(device, values));
    let (address, watch) = (owner.address(), Arc::downgrade(&owner));
    // SAFETY: the owner holds the memory.
    (unsafe { device.borrow_owned(address, Scalar::I32, &[values.len()], &[1], Grain::Coarse, owner) }.unwrap(), watch)
}

#[test]
fn an_owner_lives_as_long_as_views_and_graphs_of_its_memory() {
    on_each_device(|device| {
        let (stream, (x, owner)) = (device.create_stream().unwrap(), lend(device, &[1, 2]));
        let view = x.slice(0, 1..2, 1).unwrap();
        drop(x);
        let graph = stream.capture(|| stream.zero(&view)).unwrap();
        drop(view);
        graph.launch(&stream).unwrap();
        assert_eq!(values(&owner.upgrade().unwrap()), [1, 0]);
        drop(graph);
        assert_eq!(owner.strong_count(), 0);
    });
}

#[test]
fn borrowing_for_one_launch_does_not_wait_and_the_owner_outlives_the_launch() {
    let hip = StandIn::new("gfx942");
    let (device, raw) = (open(&hip), hosts_stream(&hip));
    let scale = kernel(&device, SCALE);
    for drops_stream_first in [false, true] {
        let (x, owner) = lend(&device, &[1, 2]);
        // SAFETY: the stream is never destroyed.
        let stream = unsafe { device.borrow_stream(raw) }.unwrap();
        scale.launch_on(&stream, &[3.into(), (&x).into()]).unwrap();
        assert!(hip.last_launch().contains(&format!(" on {raw:#x}: ")) && stream.raw() == raw);
        if drops_stream_first {
            drop((stream, x))
        } else {
            drop((x, stream))
        }
        assert!(hip.pending() > 0);
        let memory = owner.upgrade().expect("the launch has not run");
        // A copy waits for the host's streams too.
        assert_eq!(values(&memory), [3, 6]);
        drop(memory);
        device.synchronize().unwrap();
        assert_eq!(owner.strong_count(), 0);
    }
    assert_eq!(hip.calls("hipStreamDestroy"), 0);
}

#[test]
fn a_copy_waits_for_a_stream_that_another_opening_of_the_gpu_borrowed() {
    let hip = StandIn::new("gfx942");
    let (x, again) = (upload(&open(&hip), &[1]), open(&hip));
    // SAFETY: the stream is never destroyed.
    unsafe { again.borrow_stream(hosts_stream(&hip)) }.unwrap().zero(&x).unwrap();
    assert_eq!(values(&x), [0]);
}

#[test]
fn an_owner_is_dropped_if_its_memory_is_refused() {
    let (device, owner) = (Device::open("emu").unwrap(), Arc::new(()));
    // SAFETY: it is refused, since it is not aligned.
    assert_fails(unsafe { device.borrow_owned(1, Scalar::I32, &[1], &[1], Grain::Fine, owner.clone()) }, "not aligned");
    assert_eq!(Arc::strong_count(&owner), 1);
    // SAFETY: it is refused too.
    assert_fails(unsafe { device.borrow_stream(7) }, "emu:gfx942 is no GPU, so it has no raw stream but 0");
}

#[test]
fn the_cpu_works_in_the_hosts_own_memory() {
    let (device, mut numbers) = (Device::open("cpu").unwrap(), [1, 2, 3]);
    assert!(device.info().host_memory && !Device::open("emu").unwrap().info().host_memory);
    // SAFETY: the numbers outlive the array.
    let x = unsafe { device.borrow(numbers.as_mut_ptr() as u64, Scalar::I32, &[3], &[1], Grain::Coarse) }.unwrap();
    kernel(&device, SCALE).launch(&[2.into(), (&x).into()]).unwrap();
    assert_eq!(numbers, [2, 4, 6]);
}

#[test]
fn the_host_can_capture_launches_on_its_own_stream() {
    let hip = StandIn::new("gfx942");
    let (device, raw, [mut template, mut graph]) = (open(&hip), hosts_stream(&hip), [0usize; 2]);
    let (scale, report, x) = (kernel(&device, SCALE), kernel(&device, REPORT), upload(&device, &[1; 1000]));
    let (subtract, y) = (kernel(&device, SUBTRACT_FIRST), upload(&device, &[1, 5]));
    // SAFETY: these are the functions' types, and the stream is never destroyed.
    unsafe {
        let stream = device.borrow_stream(raw).unwrap();
        assert_eq!(hip.function::<extern "C" fn(usize, u32) -> i32>("hipStreamBeginCapture")(raw, 0), 0);
        scale.launch_on(&stream, &[2.into(), (&x).into()]).unwrap();
        subtract.launch_on(&stream, &[(&y).into()]).unwrap();
        assert_fails(report.launch_on(&stream, &[(&x).into()]), "which makes the host wait");
        assert_eq!(
            hip.function::<extern "C" fn(usize, &mut usize) -> i32>("hipStreamEndCapture")(raw, &mut template),
            0
        );
        // The state in the host's graph must outlast those of any number of later streams.
        for _ in 0..40 {
            subtract.launch_on(&device.create_stream().unwrap(), &[(&upload(&device, &[0])).into()]).unwrap();
        }
        let instantiate: extern "C" fn(&mut usize, usize, u64) -> i32 = hip.function("hipGraphInstantiateWithFlags");
        assert_eq!(instantiate(&mut graph, template, 0), 0);
        assert_eq!(hip.function::<extern "C" fn(usize, usize) -> i32>("hipGraphLaunch")(graph, raw), 0);
    }
    assert_eq!((values(&x), values(&y)), (vec![2; 1000], vec![0, 4]));
}
