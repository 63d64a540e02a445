//! AMD GPU targets and code objects: what the compiler, the runtime and the emulator must agree on.
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

mod code_object;
mod descriptor;
#[cfg(feature = "llvm")]
pub mod llvm;
mod processor;
mod resources;
mod target;

pub use code_object::{Argument, CodeObject, CodeObjectError, Kernel, Segment};
pub use descriptor::Descriptor;
pub use processor::{Family, Fp8, Processor};
pub use resources::Resources;
pub use target::{Target, TargetError};
