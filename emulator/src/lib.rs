//! An emulator that executes linked AMDGPU code objects, and stops where a GPU would silently go wrong.
//!
//! [`Emulator`] is a [`Driver`](wavefit_runtime::driver::Driver) like a GPU's. It shares no arithmetic with the
//! compiler or the interpreter, so that it is an independent check of both. `docs/emulator.md` says what it checks and
//! what it does not model.
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

mod device;
mod launch;
mod memory;

pub use device::{Emulator, EmulatorOptions};
