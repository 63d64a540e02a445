//! Devices and kernels for the tests.

use std::fmt::Debug;

use wavefit::{Array, Device, Kernel, Module, Options, Result};
use wavefit_hip_stand_in::StandIn;

pub const SCALE: &str = "kernel scale(a: i32, x: mut [i32; n]) { parallel for i in 0..n { x[i] *= a; } }";

/// Its first task hands `first` on to the second through the kernel's state.
pub const SUBTRACT_FIRST: &str = "kernel subtract_first(x: mut [i32; n]) {
    let first = x[0];
    x[0] = 0;
    parallel for i in 1..n { x[i] -= first; }
}";

/// It prints, and its result comes from device memory.
pub const REPORT: &str = r#"kernel report(x: mut [i32; n]) -> i32 { x[0] += 1; print("{}", x[0]); return x[0]; }"#;

pub fn kernel(device: &Device, text: &str) -> Kernel {
    try_kernel(device, text).unwrap()
}

pub fn try_kernel(device: &Device, text: &str) -> Result<Kernel> {
    let module = Module::parse("test.wf", text)?;
    Kernel::new(device, &module, module.kernels().next().unwrap(), &Options::default())
}

pub fn open(hip: &StandIn) -> Device {
    Device::open_hip_library(hip.path(), 0).unwrap()
}

/// Runs a test on each kind of device that runs kernels, and checks that HIP gets back all that it gave.
///
/// `WAVEFIT_TEST_DEVICE` adds a device, such as a real GPU.
pub fn on_each_device(test: impl Fn(&Device)) {
    for name in ["emu".into(), "cpu".into()].into_iter().chain(std::env::var("WAVEFIT_TEST_DEVICE")) {
        test(&Device::open(&name).unwrap());
    }
    let hip = StandIn::new("gfx942");
    test(&open(&hip));
    assert_eq!(hip.live_objects(), 0);
}

pub fn upload(device: &Device, values: &[i32]) -> Array {
    device.upload(values, &[values.len()]).unwrap()
}

pub fn values(array: &Array) -> Vec<i32> {
    array.to_vec().unwrap()
}

#[track_caller]
pub fn assert_fails<T: Debug>(outcome: Result<T>, part: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(part), "{message}");
}

/// Keeps what a kernel prints.
#[derive(Default)]
pub struct Lines(pub Vec<String>);

impl wavefit::Observer for Lines {
    fn printed(&mut self, line: &str) {
        self.0.push(line.into());
    }
}

/// A stream that a host made with HIP's own calls, and that does not take turns with the null stream.
pub fn hosts_stream(hip: &StandIn) -> usize {
    let mut stream = 0;
    // SAFETY: this is the function's type.
    let create: extern "C" fn(&mut usize, u32) -> i32 = unsafe { hip.function("hipStreamCreateWithFlags") };
    assert_eq!(create(&mut stream, 1), 0);
    stream
}
