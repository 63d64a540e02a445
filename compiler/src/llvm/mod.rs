//! The back end that uses LLVM. Only this folder names its types, and all of this crate's `unsafe` is in here.

mod amdgpu;
mod backend;
#[cfg(feature = "cpu")]
mod cpu;
mod crash;
mod defects;
mod diagnostics;
mod emitter;
mod externals;
mod fork;
mod gate;
mod growth;
mod jobs;
mod library;
mod lines;
mod machine;
#[cfg(feature = "nvptx")]
mod nvptx;
mod raw;
mod sizes;
mod spirv;
mod target;
mod translate;
mod vectors;

pub use backend::backend_for;
pub use defects::{DEFECTS, Defect};

use diagnostics::Diagnostics;
use emitter::{Emitter, Ty, Val, int_type};
use fork::in_forked_copy;
use gate::without_passes;
use jobs::{run_alone, run_jobs};
use library::{link_library, missing_functions};
use machine::{Machine, MachineKey};
