//! Each call of the vendor's library fails in turn.

use std::collections::BTreeSet;

use wavefit::{Device, DeviceError, Error, Grain, Result, Scalar};
use wavefit_hip_stand_in::StandIn;

use crate::support::*;

/// Uses all that a device offers, and gives the numbers that came of it.
fn work(device: &Device) -> Result<Vec<i32>> {
    device.start_profile()?;
    let (stream, host) = (device.create_stream()?, device.pinned(Scalar::I32, &[2])?);
    let (x, y) = (device.upload(&[1, 10], &[2])?, device.zeros(Scalar::I32, &[2])?);
    // SAFETY: the owner holds the memory.
    let lent = unsafe { device.borrow_owned(x.address(), Scalar::I32, &[2], &[1], Grain::Coarse, x.clone()) }?;
    let (subtract, start) = (try_kernel(device, SUBTRACT_FIRST)?, stream.record()?);
    let graph = stream.capture(|| subtract.launch_on(&stream, &[(&x).into()]).and(stream.copy(&y, &x)))?;
    graph.launch(&stream)?;
    stream.download(&host, &y)?;
    host.lock::<i32>()?[0] = 4;
    stream.upload(&lent, &host)?;
    drop(lent);
    device.default_stream().wait_for(&stream)?;
    subtract.launch(&[(&x).into()])?;
    try_kernel(device, REPORT)?.launch_observed_on(&stream, &[(&x).into()], &mut Lines::default())?;
    stream.record()?.elapsed_since(&start)?;
    device.finish_profile()?;
    x.to_vec()
}

/// Gives the names of the calls that were made to fail. `check` is given the numbers of each run that went well.
fn fail_each_call(library: &StandIn, open: impl Fn() -> Result<Device>, check: impl Fn(&[i32])) -> BTreeSet<String> {
    let mut failed_calls = BTreeSet::new();
    for passing in 0.. {
        library.fail_after(passing);
        let opened = open();
        let outcome = opened.clone().and_then(|device| {
            let numbers = work(&device);
            drop(device.finish_profile());
            // What fails while something is dropped is reported here. The first wait may drop more.
            let waited = device.synchronize().and(device.synchronize());
            numbers.and_then(|numbers| waited.map(|()| numbers))
        });
        let Some(failed) = library.stop_failing() else {
            check(&outcome.unwrap());
            break;
        };
        match outcome {
            Ok(_) => panic!("{failed} ({passing}) failed unnoticed"),
            Err(Error::Device { error, .. }) => match error {
                DeviceError::Hip { call, code: 999, .. } | DeviceError::Cuda { call, code: 999, .. } => {
                    assert!(call == failed && !error.is_fatal(), "{failed} ({passing}): {error}");
                }
                error => panic!("{failed} ({passing}): {error}"),
            },
            Err(error) => panic!("{failed} ({passing}): {error}"),
        }
        let device = opened.or_else(|_| open()).unwrap();
        drop(device.synchronize());
        assert_eq!((library.live_allocations(), library.live_modules()), (0, 0), "after {failed} ({passing})");
        if failed_calls.insert(failed.clone()) {
            check(&work(&device).unwrap());
        }
        device.synchronize().unwrap();
        drop(device);
        assert_eq!(library.live_objects(), 0, "after {failed} ({passing})");
    }
    failed_calls
}

#[test]
fn each_failure_of_hip_is_typed_leaks_nothing_and_leaves_the_device_usable() {
    let hip = StandIn::new("gfx942");
    let failed =
        fail_each_call(&hip, || Device::open_hip_library(hip.path(), 0), |numbers| assert_eq!(numbers, [1, 5]));
    let expected = "DeviceSynchronize EventCreateWithFlags EventDestroy EventElapsedTime EventQuery EventRecord \
        EventSynchronize ExtModuleLaunchKernel Free GetDeviceCount GetDevicePropertiesR0600 GraphDestroy GraphExecDestroy \
        GraphInstantiateWithFlags GraphLaunch HostFree HostMalloc Init Malloc MemcpyDtoDAsync MemcpyDtoH MemcpyDtoHAsync \
        MemcpyHtoD MemcpyHtoDAsync MemsetAsync ModuleGetFunction ModuleLaunchKernel ModuleLoadData ModuleUnload \
        RuntimeGetVersion StreamBeginCapture StreamCreateWithFlags StreamEndCapture StreamQuery \
        StreamSynchronize StreamWaitEvent";
    assert_eq!(failed, expected.split(' ').map(|name| format!("hip{name}")).collect());
}

#[test]
fn so_is_each_failure_on_a_second_gpu() {
    let hip = StandIn::new("gfx90a,gfx942");
    // SAFETY: this is the function's type.
    let select: extern "C" fn(i32) -> i32 = unsafe { hip.function("hipSetDevice") };
    let open = || Device::open_hip_library(hip.path(), 1);
    // A failure to put the host's device back leaves ours current, and each round should start alike.
    let failed = fail_each_call(&hip, open, |numbers| assert_eq!((numbers, select(0)), (&[1, 5][..], 0)));
    assert!(failed.contains("hipGetDevice") && failed.contains("hipSetDevice"));
}

#[test]
fn so_is_each_failure_of_cuda() {
    let cuda = StandIn::new("sm_90=gfx942");
    // The stand-in runs no PTX, so only the copies have an effect.
    let failed =
        fail_each_call(&cuda, || Device::open_cuda_library(cuda.path(), 0), |numbers| assert_eq!(numbers, [4, 10]));
    assert!(["cuLaunchKernel", "cuGraphLaunch", "cuCtxPopCurrent_v2"].iter().all(|&name| failed.contains(name)));
}

#[test]
fn after_a_fault_the_device_says_that_it_is_lost_and_all_is_still_given_back() {
    let hip = StandIn::new("gfx942");
    {
        let device = open(&hip);
        let (stream, x) = (device.create_stream().unwrap(), upload(&device, &[0]));
        let wild = kernel(&device, "kernel wild(x: mut [i32; n]) { x[n] = 1; }");
        let graph = stream.capture(|| wild.launch_on(&stream, &[(&x).into()]).map(drop)).unwrap();
        graph.launch(&stream).unwrap();
        for outcome in [stream.synchronize(), x.to_bytes().map(drop), work(&device).map(drop)] {
            assert!(matches!(&outcome, Err(Error::Device { error, .. }) if error.is_fatal()));
            assert_fails(outcome, "hipErrorIllegalAddress (700); this process cannot use the GPU any more");
        }
    }
    assert_eq!(hip.live_objects(), 0);
}
