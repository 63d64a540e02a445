//! Wavefit's compiler: a kernel becomes tasks and a launch plan, and each variant of a task a linked code object.
//!
//! ```text
//! passes -> tasks + plan -> lower -> LLVM's passes -> attributes -> machine code -> link
//! ```
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

mod amdgpu;
mod analysis;
mod cpu;
mod error;
mod llvm;
mod lower;
#[cfg(feature = "nvptx")]
mod nvptx;
mod object;
mod options;
mod passes;
mod program;
mod toolchain;

pub use error::{CompileError, Error};
pub use options::{Options, Pass};
pub use program::{Compiled, Entry, Program, Stages};
