//! Wavefit is a JIT kernel compiler for AMD GPUs.
//!
//! A [`Module`] holds kernels, parsed from the kernel language or made with a [`Builder`]. A [`Kernel`] is one of them
//! on a [`Device`]: a GPU through HIP, or the emulator, which executes the same machine code. Each launch checks the
//! sizes and strides that it is given, and compiles the leanest code that is right for them if it has not yet.
//!
//! ```
//! use wavefit::{Device, Kernel, Module, Options};
//!
//! let module = Module::parse("saxpy.wf", "
//!     kernel saxpy(a: f32, x: [f32; n], y: mut [f32; n]) {
//!         parallel for i in 0..n {
//!             y[i] = a * x[i] + y[i];
//!         }
//!     }")?;
//! let device = Device::open("emu:gfx942")?;
//! let saxpy = Kernel::new(&device, &module, "saxpy", &Options::default())?;
//!
//! let x = device.upload(&[1.0f32, 2.0, 3.0], &[3])?;
//! let y = device.upload(&[10.0f32, 20.0, 30.0], &[3])?;
//! saxpy.launch(&[2.0f32.into(), (&x).into(), (&y).into()])?;
//! assert_eq!(y.to_vec::<f32>()?, [12.0, 24.0, 36.0]);
//! # Ok::<(), wavefit::Error>(())
//! ```
//!
//! [`compile`] builds the code for a [`Target`] with no device, to look at or to measure.

#![deny(unsafe_code)]

#[cfg(feature = "jit")]
mod algorithms;
mod bundle;
mod code;
mod code_source;
mod cpu;
#[cfg(all(feature = "jit", feature = "emulator"))]
mod emulated;
mod error;
#[cfg(feature = "jit")]
mod jit;
mod running;
#[cfg(feature = "jit")]
mod shadows;
#[cfg(feature = "jit")]
mod transposed;
#[cfg(feature = "jit")]
mod verify;

#[cfg(feature = "jit")]
pub use algorithms::{Algorithms, Order, Reduction};
pub use bundle::*;
pub use code::TaskCode;
pub use error::{Error, Result};
#[cfg(feature = "jit")]
pub use jit::{Code, Known, compile};
pub use running::*;

pub use wavefit_amdgpu::Resources;
#[cfg(feature = "jit")]
#[doc(hidden)]
pub use wavefit_compiler::settings;
#[cfg(feature = "jit")]
pub use wavefit_compiler::{
    CompileError, Derivative, Differentiation, Mode, Options, Pass, Stages, contended_atomics, differentiate,
};
pub use wavefit_ir::plan::Shape;
pub use wavefit_ir::{ArgumentError, Error as KernelError, ErrorKind as KernelErrorKind, Result as KernelResult};
pub use wavefit_ir::{ArrayKind, Builder, Callee, Effects, Loop, Module, ParallelRange, Slice, Value, Variable};
pub use wavefit_ir::{
    Constant, Dim, Field, Fragment, Location, Parameter, Scalar, Signature, Source, Struct, Type, Vector, Warning,
};
#[doc(hidden)]
pub use wavefit_runtime::interruption::interruptible;
pub use wavefit_targets::{Target, TargetError};

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../docs/gradients.md")]
struct GradientsManual;
