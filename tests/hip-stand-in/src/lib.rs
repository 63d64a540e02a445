//! HIP's C interface over the emulator, so that tests run kernels through the very loader that users get.
//!
//! The shared library stands in for `libamdhip64`. `WAVEFIT_STAND_IN_TARGETS` gives its devices, as target IDs with
//! commas between: by default one `gfx942:sramecc+:xnack-`, and none if it is empty.
//!
//! It refuses what any of HIP 5 to 7 refuses. Where real HIP would abort or go wrong silently it refuses too: a
//! grid that wraps, too few argument bytes, a stale handle, a module used under another device, or one unloaded under
//! a launch that nothing has waited for. Each refusal is explained on standard error. A kernel's fault is reported by
//! the next call that waits, and by every one after it, since a faulted GPU context does not recover.
//!
//! Work runs only when the host waits for it, so a missing wait always shows. Each device has an address space of its own.
//! `WAVEFIT_STAND_IN_VERSION` is what `hipRuntimeGetVersion` gives, by default that of 6.4.
//!
//! The same library stands in for `libcuda`. It checks the launches of PTX, and of SPIR-V under HIP, and runs neither.
//!
//! As a Rust library it offers [`library_path`], for a program that a test starts, and [`StandIn`], for a test that
//! opens HIP itself.

mod device;
mod exports;
mod foreign;
mod harness;
mod idle;
mod image;
mod launch;
mod queue;
mod state;
mod status;
mod streams;

pub use harness::{StandIn, library_path};
