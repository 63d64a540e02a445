//! Wavefit's compiler: a kernel becomes tasks and a launch plan, and each variant of a task a linked code object.
//!
//! ```text
//! kernel IR -> kernel -> tasks + plan -> mapping -> specialise -> thread IR -> llvm -> object
//! ```
//!
//! Each stage uses only those before it, and all use `analysis` and `transform`. `docs/design.md` follows a kernel
//! through them.
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

mod analysis;
mod backend;
mod error;
mod gradient;
mod kernel;
mod limits;
mod llvm;
mod mapping;
mod options;
mod program;
mod schedule;
pub mod settings;
mod specialise;
mod thread;
mod traits;
mod transform;

pub use analysis::contended_atomics;
pub use error::{CompileError, Error};
pub use gradient::{Derivative, Differentiation, Mode, differentiate};
pub use kernel::{AxisOrder, Origin, PARTLY_REACHED};
pub use llvm::{DEFECTS, Defect};
pub use options::{Options, Pass};
pub use program::{Compiled, Entry, Inlined, Program, Stages};
pub use thread::Thread;
