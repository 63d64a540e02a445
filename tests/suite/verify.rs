//! `Options::verify` passes right code, at no cost after the first launch. `src/verify.rs` has more wrong code for it.

use wavefit::{Device, Kernel, Scalar};
use wavefit_hip_stand_in::StandIn;

use crate::language::{for_each_kernel, shape};
use crate::support::{LANGUAGE_FILES, Trace, cpu, emulator, kernel, options, trace};

#[test]
fn the_languages_kernels_pass_and_run_once() {
    let hip = StandIn::new("gfx1100");
    for device in [cpu(), Device::open_hip_library(hip.path(), 0).unwrap()] {
        for_each_kernel(&LANGUAGE_FILES, |module, name, expected| {
            let kernel = Kernel::new(&device, module, name, &options(|options| options.verify = true)).unwrap();
            let zeros = |array: &wavefit::Parameter| device.zeros(array.ty, &shape(array)).unwrap();
            let arrays = Vec::from_iter(kernel.signature().parameters.iter().map(zeros));
            assert_eq!(trace(&kernel, &Vec::from_iter(arrays.iter().map(Into::into))).lines, expected, "{name}");
        });
    }
}

#[test]
fn views_that_overlap_are_verified_as_they_lie_and_only_once() {
    let hip = StandIn::new("gfx942");
    let device = Device::open_hip_library(hip.path(), 0).unwrap();
    let text = "kernel k(a: mut [i32; n], b: mut [i32; n]) { a[0] += 1; b[n - 1] += a[0]; a[1] = a[0] + b[n - 1]; }";
    let (kernel, whole) =
        (kernel(&device, text, &options(|options| options.verify = true)), device.zeros(Scalar::I32, &[6]).unwrap());
    let [a, b] = [2, -2].map(|step| whole.slice(0, 1..6, step).unwrap());
    let (stream, arguments) = (device.create_stream().unwrap(), [(&a).into(), (&b).into()]);
    let refusal = stream.capture(|| kernel.launch_on(&stream, &arguments).map(drop)).unwrap_err().to_string();
    assert!(refusal.contains("to verify code that has not run yet"), "{refusal}");

    kernel.launch(&arguments).unwrap();
    let reads = hip.calls("hipMemcpyDtoH");
    stream.capture(|| kernel.launch_on(&stream, &arguments).map(drop)).unwrap().launch(&stream).unwrap();
    assert_eq!(hip.calls("hipMemcpyDtoH"), reads);
    assert_eq!(whole.to_vec::<i32>().unwrap(), [0, 6, 0, 12, 0, 0]);
}

#[test]
fn a_kernels_own_faults_are_reported_as_such() {
    for device in [cpu(), emulator("gfx942")] {
        let (x, mut seen) = (device.zeros(Scalar::I32, &[4]).unwrap(), Trace::default());
        let mut failure = |body: &str| {
            let kernel = kernel(
                &device,
                &format!("kernel k(x: mut [i32; n]) {{\n{body} }}"),
                &options(|options| options.verify = true),
            );
            kernel.launch_observed(&[(&x).into()], &mut seen).unwrap_err().to_string()
        };
        assert_eq!(
            failure("x[n << 40] = 1;"),
            "test.wf:2:1: index [4398046511104] is out of bounds for `x`, whose shape is [4]"
        );
        assert_eq!(failure("print(\"before\");\nassert(x[0] > 0, \"zero\");"), "test.wf:3:1: assertion failed: zero");
        assert_eq!(seen.lines, ["before"]);
    }
}

#[test]
fn a_real_defect_of_llvms_is_caught() {
    let device = emulator("gfx942");
    let text =
        "kernel k(a: mut [u32; n], b: [u8; n]) { parallel for i in 0..n { a[i] = (a[i] & 0xffffff) / b[i] as u32; } }";
    let (a, b) = (device.upload(&[14_235_887u32; 64], &[64]).unwrap(), device.upload(&[3u8; 64], &[64]).unwrap());
    let launch = |defect| {
        let options = options(|options| (options.verify, options.exposed_defect) = (true, defect));
        kernel(&device, text, &options).launch(&[(&a).into(), (&b).into()])
    };
    let message = launch(Some("division_of_24_bits")).unwrap_err().to_string();
    assert!(message.ends_with("`a[0]` is 4745296, but the interpreter gives 4745295"), "{message}");
    launch(None).unwrap();
    assert_eq!(a.to_vec::<u32>().unwrap(), [4_745_295; 64]);
}
