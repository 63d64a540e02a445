//! What differs between HIP's versions, and what its errors say.

use wavefit::{Device, DeviceError, Error};
use wavefit_hip_stand_in::StandIn;

use crate::support::*;

#[test]
fn a_hip_that_cannot_load_our_code_is_refused_at_opening() {
    let hip = StandIn::new("gfx90a").version(5, 5);
    let outcome = Device::open_hip_library(hip.path(), 0);
    assert!(matches!(outcome, Err(Error::Device { error: DeviceError::TooOld { .. }, .. })));
    assert_fails(outcome, &format!("needs HIP 5.6 or later, and this is HIP 5.5 ({})", hip.path().display()));

    let device = open(&hip.version(5, 6));
    let x = upload(&device, &[3]);
    kernel(&device, SCALE).launch(&[2.into(), (&x).into()]).unwrap();
    assert_eq!(values(&x), [6]);
}

#[test]
fn an_error_names_the_target_the_library_and_the_likely_cause() {
    let hip = StandIn::new("gfx1100").version(6, 4);
    let device = open(&hip);
    let x = upload(&device, &[0]);
    kernel(&device, "kernel wild(x: mut [i32; n]) { x[n] = 1; }").launch(&[(&x).into()]).unwrap();
    let error = device.synchronize().unwrap_err();
    let expected = format!(
        "hipDeviceSynchronize failed with hipErrorIllegalAddress (700); this process cannot use the GPU any more\n  \
         target: gfx1100\n  library: HIP 6.4 ({})\n  likely cause: an earlier kernel reached outside its arrays",
        hip.path().display()
    );
    assert!(error.to_string().starts_with(&expected), "{error}");
    // A program that looks inside finds HIP's own words.
    let Error::Device { error: DeviceError::Hip { call, code, name }, .. } = error else { panic!("{error:?}") };
    assert_eq!((call, code, &*name), ("hipDeviceSynchronize", 700, "hipErrorIllegalAddress"));
}

#[test]
fn on_hip_7_0_no_graph_is_trusted_to_zero() {
    for (major, minor, graph_launches) in [(6, 4, 1), (7, 0, 0), (7, 1, 1)] {
        let hip = StandIn::new("gfx942").version(major, minor);
        let device = open(&hip);
        let (stream, x) = (device.create_stream().unwrap(), upload(&device, &[5]));
        stream.capture(|| stream.zero(&x)).unwrap().launch(&stream).unwrap();
        assert_eq!((values(&x), hip.calls("hipGraphLaunch")), (vec![0], graph_launches), "{major}.{minor}");
    }

    let hip = StandIn::new("gfx942").version(7, 0);
    let (device, raw) = (open(&hip), hosts_stream(&hip));
    // SAFETY: the stream is live, and this is the function's type.
    let (stream, begin) = unsafe {
        (device.borrow_stream(raw).unwrap(), hip.function::<extern "C" fn(usize, i32) -> i32>("hipStreamBeginCapture"))
    };
    let x = upload(&device, &[5]);
    stream.zero(&x).unwrap();
    assert_eq!((values(&x), begin(raw, 2)), (vec![0], 0));
    assert_fails(stream.zero(&x), "zeroing on a stream that HIP is capturing needs HIP 7.1 or later");
}

#[test]
fn streams_are_used_again_and_destroyed_only_with_the_device() {
    let hip = StandIn::new("gfx942");
    let (device, other_opening) = (open(&hip), open(&hip));
    for _ in 0..5 {
        let (streams, x) = ([(); 2].map(|()| device.create_stream().unwrap()), upload(&device, &[1]));
        assert_ne!(streams[0].raw(), streams[1].raw());
        streams[0].capture(|| streams[0].zero(&x)).unwrap().launch(&streams[1]).unwrap();
        // A stream that does not take turns with the default one would show here.
        assert_eq!(values(&x), [0]);
    }
    drop(device);
    assert_eq!((hip.calls("hipStreamCreateWithFlags"), hip.calls("hipStreamDestroy")), (3, 0));
    drop(other_opening);
    assert_eq!(hip.live_objects(), 0);
}
