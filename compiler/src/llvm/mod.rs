//! The layer over LLVM. All of this crate's `unsafe` is in here.

mod emitter;
mod failures;
mod fork;
mod library;
mod machine;
pub mod raw;

pub use emitter::{Emitter, Stride, Ty, Val, int_type};
pub use failures::{Diagnostics, Isolated};
pub use fork::in_forked_copy;
pub use library::{link_library, missing_functions};
pub use machine::{Machine, MachineKey};
