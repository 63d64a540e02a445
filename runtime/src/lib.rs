//! Devices, memory and launches. This crate links no LLVM and knows no compiler.
//!
//! It is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

mod array;
mod buffer;
#[cfg(feature = "cuda")]
pub mod cuda;
mod device_error;
pub mod driver;
mod element;
mod error;
mod facts;
mod geometry;
mod gpu;
pub mod hip;
mod host;
pub mod interruption;
mod launcher;
mod pool;
mod predict;
pub mod queues;
mod reports;
mod session;
mod streams;
pub mod variant_set;

pub use array::{Array, Grain};
pub use element::Element;
pub use error::{ArrayError, RunError};
pub use launcher::{Launcher, Rehearsal};
pub use pool::Pool;
pub use predict::{Pick, predict};
pub use session::{Argument, Code, Entry, Launched, Session};
pub use streams::{Event, Graph, PinnedArray, PinnedGuard, Replay, Stream, return_loans};

/// Nothing that this crate guards is left half done by a panic.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
