//! An emulator that executes linked AMDGPU code objects, and stops where a GPU would silently go wrong.
//!
//! [`Emulator`] is a [`Driver`](wavefit_runtime::driver::Driver) like a GPU's. It shares no arithmetic with the
//! compiler or the interpreter, so that it is an independent check of both. `docs/emulator.md` says what it checks and
//! what it does not model.
//! [`packet`] is a second way in, for code that a real HIP has loaded.
//!
//! A launch (`launch`) sets waves up (`state`) and takes turns among them. Each instruction is decoded when a wave
//! first reaches it, from the text that LLVM's disassembler gives, into a form that all families share (`isa`).
//! Beside that, `pipeline` follows what each wave would still have in flight on a GPU.
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

mod device;
mod fault;
mod isa;
mod launch;
mod memory;
mod number;
pub mod packet;
mod pipeline;
mod simd;
mod state;

pub use device::{Emulator, EmulatorOptions};
pub use launch::addresses_in;
