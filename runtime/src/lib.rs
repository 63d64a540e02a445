//! Devices, memory and launches. This crate links no LLVM and knows no compiler.
//!
//! It is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

pub mod driver;
pub mod hip;
