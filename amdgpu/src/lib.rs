//! AMD GPU targets and code objects: what the compiler, the runtime and the emulator must agree on.
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

mod code_object;
mod descriptor;
mod dual_issue;
mod lines;
mod link;
#[cfg(feature = "llvm")]
mod listing;
#[cfg(feature = "llvm")]
pub mod llvm;
mod long_jumps;
mod offload;
mod processor;
mod resources;
mod spirv;
mod target;
#[cfg(feature = "llvm")]
mod translation_waits;

pub use code_object::{Argument, CodeObject, CodeObjectError, Function, Kernel, Segment};
pub use descriptor::Descriptor;
pub use dual_issue::split_hazardous_pairs;
pub use lines::{have_same_code, line_at};
pub use link::{LinkError, link};
#[cfg(feature = "llvm")]
pub use listing::Listing;
pub use long_jumps::has_broken_long_jump;
pub use offload::{
    OffloadEntry, OffloadError, embedded_offload_bundles, is_offload_bundle, read_offload_bundle, wrap_spirv,
    write_offload_bundle,
};
pub use processor::{Family, Fp8, Processor};
pub use resources::Resources;
pub use spirv::spirv_entry_points;
pub use target::{Target, TargetError};
#[cfg(feature = "llvm")]
pub use translation_waits::restore_translation_waits;
