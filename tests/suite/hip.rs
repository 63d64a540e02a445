//! Kernels through the HIP loader that users get, on the library that stands in for HIP.

use wavefit::{Device, DeviceError, Error, Kernel, Options, Scalar, Shape};
use wavefit_hip_stand_in::StandIn;

use crate::support::{example, kernel, trace};

#[test]
fn a_repeated_launch_is_one_hip_call_and_nothing_leaks() {
    let hip = StandIn::new("gfx90a:sramecc+:xnack-");
    {
        let device = Device::open_hip_library(hip.path(), 0).unwrap();
        assert_eq!(device.info().target.to_string(), "gfx90a:sramecc+:xnack-");
        let saxpy = Kernel::new(&device, &example("saxpy"), "saxpy", &Options::default()).unwrap();
        let (x, y) = (device.upload(&[1f32; 1024], &[1024]).unwrap(), device.zeros(Scalar::F32, &[1024]).unwrap());
        let counts = || {
            [
                "hipModuleLaunchKernel",
                "hipModuleLoadData",
                "hipModuleGetFunction",
                "hipMalloc",
                "hipMemcpyHtoD",
                "hipDeviceSynchronize",
            ]
            .map(|name| hip.calls(name))
        };
        let before = counts();
        for _ in 0..10 {
            saxpy.launch(&[2f32.into(), (&x).into(), (&y).into()]).unwrap();
        }
        assert_eq!(
            Vec::from_iter(counts().iter().zip(before).map(|(after, before)| after - before)),
            [10, 1, 1, 0, 0, 0]
        );
        assert_eq!(y.to_vec::<f32>().unwrap(), [20.0; 1024]);
    }
    assert_eq!((hip.live_allocations(), hip.live_modules()), (0, 0));
}

#[test]
fn results_prints_and_host_loops_work_on_each_of_several_gpus() {
    let hip = StandIn::new("gfx942,gfx1201");
    let text = r#"kernel halve(x: mut [i32; n]) -> i64 {
        var rounds = 0;
        while x[0] > 0 { parallel for i in 0..n { x[i] /= 2; } rounds += 1; }
        print("{}", x[1]);
        return rounds;
    }"#;
    for index in [1, 0] {
        let device = Device::open_hip_library(hip.path(), index).unwrap();
        let (halve, x) = (kernel(&device, text, &Options::default()), device.upload(&[9, 1000], &[2]).unwrap());
        assert_eq!(trace(&halve, &[(&x).into()]).lines, ["62"]);
        x.copy_from(&[2, 0]).unwrap();
        assert_eq!(
            halve.launch_observed(&[(&x).into()], &mut crate::support::Trace::default()).unwrap(),
            [2i64.into()]
        );
    }
}

#[test]
fn a_fault_on_the_gpu_is_an_error() {
    let hip = StandIn::new("gfx942");
    let device = Device::open_hip_library(hip.path(), 0).unwrap();
    let x = device.zeros(Scalar::I32, &[4]).unwrap();
    kernel(&device, "kernel k(x: mut [i32; n]) { x[n] = 1; }", &Options::default()).launch(&[(&x).into()]).unwrap();
    assert!(matches!(device.synchronize(), Err(Error::Device { error: DeviceError::Hip { .. }, .. })));
}

#[test]
fn gfx1250_loses_no_iteration_to_a_short_last_block() {
    let hip = StandIn::new("gfx1250");
    let device = Device::open_hip_library(hip.path(), 0).unwrap();
    let fill = "kernel fill(x: mut [i32; n]) { parallel for i in 0..n { x[i] = 1; } }";
    let x = device.zeros(Scalar::I32, &[1000]).unwrap();
    assert_eq!(trace(&kernel(&device, fill, &Options::default()), &[(&x).into()]).shapes, [Shape::Guard]);
    assert_eq!(x.to_vec::<i32>().unwrap(), [1; 1000]);
}
