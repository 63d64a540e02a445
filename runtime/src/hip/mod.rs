//! The HIP loader: a [`Driver`](crate::driver::Driver) for AMD GPUs.
//!
//! `libamdhip64` is opened at run time, so a program builds and starts without ROCm, and one build serves HIP 5, 6
//! and 7. What HIP shares with CUDA is in `gpu`.
//!
//! Each call makes its device the thread's current one and then restores the host's choice, so a program may use HIP
//! itself beside this loader. What HIP would misread instead of refusing, such as a truncated image or a grid that
//! wraps, is refused before it gets there.

mod causes;
mod device;
mod launch;
mod module;
mod properties;
mod raw;
mod search;
mod versions;

pub use causes::has_driver;
pub use device::Hip;
