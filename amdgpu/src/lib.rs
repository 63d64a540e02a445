//! AMD GPU targets and code objects: what the compiler, the runtime and the emulator must agree on.
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

mod code_object;
mod descriptor;
mod link;
#[cfg(feature = "llvm")]
mod listing;
#[cfg(feature = "llvm")]
pub mod llvm;
mod offload;
mod processor;
mod resources;
mod spirv;
mod target;

pub use code_object::{Argument, CodeObject, CodeObjectError, Function, Kernel, Segment};
pub use descriptor::Descriptor;
pub use link::{LinkError, link};
#[cfg(feature = "llvm")]
pub use listing::Listing;
pub use offload::{
    OffloadEntry, OffloadError, embedded_offload_bundles, is_offload_bundle, read_offload_bundle, wrap_spirv,
    write_offload_bundle,
};
pub use processor::{Family, Fp8, Processor};
pub use resources::Resources;
pub use spirv::spirv_entry_points;
pub use target::{Target, TargetError};
