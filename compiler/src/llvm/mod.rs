//! The layer over LLVM. All of this crate's `unsafe` is in here.

mod emitter;
mod failures;
mod machine;
pub mod raw;

pub use emitter::{Emitter, Stride, Ty, Val, int_type};
pub use failures::{Diagnostics, Isolated};
pub use machine::{Machine, MachineKey};
