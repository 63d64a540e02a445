//! The CUDA loader: a [`Driver`](crate::driver::Driver) for NVIDIA GPUs.
//!
//! It opens the driver's own library at run time, so it needs no toolkit. It works in each device's primary context, as
//! CUDA's runtime does, so memory and streams can be shared with PyTorch and CuPy. What CUDA shares with HIP is in `gpu`.

mod device;
mod module;
mod raw;

pub use device::Cuda;
