//! A repeated launch through Wavefit, and the bare HIP call that it ends in.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ptr::{self, null_mut};

use wavefit::{Argument, Array, Constant, Device, Dim, Kernel, Observer, Stream, TaskLaunch};
use wavefit_hip_stand_in::StandIn;

use super::compiling;

/// A kernel with two arrays, and one with fifteen.
pub const KERNELS: [&str; 2] = ["saxpy", "rigid_step"];

/// Every size of a launch whose cost on the host is measured.
pub const LENGTH: usize = 256;

enum Owned {
    Scalar(Constant),
    Array(Array),
}

/// An example kernel with its arguments, on a device.
pub struct Call {
    pub kernel: Kernel,
    owned: Vec<Owned>,
}

impl Call {
    /// Its arrays are zeros, and each of their sizes is `length`.
    pub fn new(device: &Device, name: &str, length: usize) -> Call {
        let example = compiling::examples().into_iter().find(|example| example.name == name).expect("an example");
        let kernel = Kernel::new(device, &example.parse(), name, &compiling::options()).unwrap();
        let extent = |dim: &Dim| match *dim {
            Dim::Constant(fixed) => fixed as usize,
            _ => length,
        };
        let owned = kernel.signature().parameters.iter().map(|parameter| match parameter.is_array() {
            true => {
                Owned::Array(device.zeros(parameter.ty, &Vec::from_iter(parameter.dims.iter().map(extent))).unwrap())
            }
            false => Owned::Scalar(Constant::from(1).cast(parameter.ty)),
        });
        Call { owned: owned.collect(), kernel }
    }

    /// Makes the first launch, which compiles, and gives what repeats it.
    pub fn repeated(&self) -> impl Fn() {
        let arguments = self.arguments();
        let launch = move || drop(self.kernel.launch(black_box(&arguments)).unwrap());
        launch();
        launch
    }

    /// As [`Call::repeated`], on a stream.
    pub fn repeated_on(&self, stream: Stream) -> impl Fn() {
        let arguments = self.arguments();
        let launch = move || drop(self.kernel.launch_on(&stream, black_box(&arguments)).unwrap());
        launch();
        launch
    }

    /// What a host that has its arguments packed already would do for the same launch.
    ///
    /// # Safety
    /// The library is an idle one, since the call names no function.
    pub unsafe fn bare(&self, hip: &StandIn) -> impl Fn() + use<> {
        type Handle = *mut c_void;
        type Launch =
            unsafe extern "C" fn(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut Handle, *mut Handle) -> c_int;

        let mut seen = Dispatches(Vec::new());
        self.kernel.launch_observed(&self.arguments(), &mut seen).unwrap();
        // SAFETY: this is the function's type.
        let launch: Launch = unsafe { hip.function("hipModuleLaunchKernel") };
        move || {
            for &([gx, gy, gz], [bx, by, bz], ref kernarg) in black_box(&seen.0) {
                let (mut length, marker) = (kernarg.len(), ptr::without_provenance_mut);
                let mut extra: [Handle; 5] =
                    [marker(1), kernarg.as_ptr().cast_mut().cast(), marker(2), (&raw mut length).cast(), marker(3)];
                // SAFETY: an idle library reads none of its arguments.
                let status = unsafe {
                    launch(null_mut(), gx, gy, gz, bx, by, bz, 0, null_mut(), null_mut(), extra.as_mut_ptr())
                };
                assert_eq!(status, 0);
            }
        }
    }

    fn arguments(&self) -> Vec<Argument<'_>> {
        self.owned
            .iter()
            .map(|owned| match owned {
                Owned::Scalar(value) => (*value).into(),
                Owned::Array(array) => array.into(),
            })
            .collect()
    }
}

/// The grid, the block and a kernarg segment of each task.
struct Dispatches(Vec<([u32; 3], [u32; 3], Vec<u8>)>);

impl Observer for Dispatches {
    fn launched(&mut self, launch: &TaskLaunch<'_>) {
        let kernarg = vec![0; launch.code.resources().unwrap().kernarg_bytes as usize];
        self.0.push((launch.grid, launch.code.block(), kernarg));
    }
}
