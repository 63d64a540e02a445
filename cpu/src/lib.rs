//! This machine's processor as a device: host memory, code linked by LLVM's ORC, and a pool of threads.
//!
//! A launch has ended when it returns. The launching thread enters the kernel at once, and only when that asks for its
//! first span of the range is it decided whether others are to help.
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

mod claims;
mod device;
mod float_mode;
mod image;
mod launch;
mod linker;
mod memory;
mod pool;
mod shares;
mod symbols;

pub use device::Cpu;
