//! Devices, and what lives and runs on them.

mod array;
mod device;
mod kernel;
mod open;
mod pinned;
mod profile;
mod stream;

pub use array::Array;
pub use device::Device;
pub use kernel::{Argument, Kernel, Observer, TaskLaunch};
pub use pinned::PinnedArray;
pub use profile::{KernelProfile, Profile, TaskProfile};
pub use stream::{Event, Graph, Stream};

#[cfg(feature = "emulator")]
pub use wavefit_emulator::EmulatorOptions;
pub use wavefit_runtime::driver::{DeviceError, DeviceInfo, Executed, FaultKind};
pub use wavefit_runtime::{ArrayError, Element, Grain, PinnedGuard};
