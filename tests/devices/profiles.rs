//! The profile by kernel.

use std::time::Duration;

use serde_json::Value;
use wavefit::{Device, Kernel, Module, Options};
use wavefit_hip_stand_in::StandIn;

use crate::support::*;

#[test]
fn a_profile_counts_calls_variants_and_replays() {
    on_each_device(|device| {
        let (stream, x, is_timed) =
            (device.create_stream().unwrap(), upload(device, &[1; 512]), !device.info().emulated);
        let (scale, subtract) = (kernel(device, SCALE), kernel(device, SUBTRACT_FIRST));
        subtract.launch(&[(&x).into()]).unwrap();
        assert_fails(device.finish_profile(), "no profile was started");

        device.start_profile().unwrap();
        for array in [&x, &x.slice(0, 0..512, 2).unwrap(), &x] {
            scale.launch(&[1.into(), array.into()]).unwrap();
        }
        subtract.launch_on(&stream, &[(&x).into()]).unwrap();
        stream
            .capture(|| scale.launch_on(&stream, &[1.into(), (&x).into()]).map(drop))
            .unwrap()
            .launch(&stream)
            .unwrap();
        let profile = device.finish_profile().unwrap();

        let launches = |tasks: &[wavefit::TaskProfile]| Vec::from_iter(tasks.iter().map(|task| task.launches));
        let found = profile
            .kernels()
            .iter()
            .map(|own| (&*own.name, own.calls, own.compiles + own.cache_hits, launches(&own.tasks)));
        let expected = [("scale", 3, 2, vec![2, 1]), ("subtract_first", 1, 0, vec![1, 1]), ("(graphs)", 1, 0, vec![1])];
        assert_eq!(Vec::from_iter(found), expected);
        let strided = &profile.kernels()[0].tasks[1];
        assert!(strided.variant.contains(" strided") && profile.to_string().contains(&strided.variant), "{profile}");
        assert_eq!((strided.time > Some(Duration::ZERO), strided.instructions.is_none()), (is_timed, is_timed));
        assert_eq!(profile.to_string().contains("total ms"), is_timed);

        let trace: Value = serde_json::from_str(&profile.chrome_trace()).unwrap();
        let bars =
            Vec::from_iter(trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "launch"));
        assert_eq!((bars.len(), &bars[1]["args"]["variant"]), (6, &Value::from(&*strided.variant)));
        assert!(bars.iter().all(|bar| bar["dur"].is_number() == is_timed));
        assert!(bars[0]["ts"].as_f64() < bars[2]["ts"].as_f64());
        assert_eq!(bars[0]["tid"] == bars[5]["tid"], stream.raw() == 0);
    });
}

#[test]
fn a_profile_tells_compiling_from_the_cache() {
    let (device, module) = (Device::open("emu").unwrap(), Module::parse("test.wf", SCALE).unwrap());
    let x = upload(&device, &[1]);
    let launch = |cache| {
        let mut options = Options::default();
        options.cache = cache;
        Kernel::new(&device, &module, "scale", &options).unwrap().launch(&[1.into(), (&x).into()]).unwrap();
    };
    launch(true);
    device.start_profile().unwrap();
    [true, false, true].into_iter().for_each(launch);
    let profile = device.finish_profile().unwrap();
    assert_eq!((profile.kernels()[0].compiles, profile.kernels()[0].cache_hits), (1, 2));
}

#[test]
fn a_long_profile_keeps_few_events() {
    let hip = StandIn::idle("gfx942");
    let device = open(&hip);
    let (scale, x) = (kernel(&device, SCALE), upload(&device, &[1]));
    device.start_profile().unwrap();
    (0..3000).for_each(|_| drop(scale.launch(&[1.into(), (&x).into()]).unwrap()));
    assert!(hip.live_objects() < 2100);
    assert_eq!(device.finish_profile().unwrap().kernels()[0].tasks[0].launches, 3000);
    assert_eq!(hip.live_objects(), 2);
}
