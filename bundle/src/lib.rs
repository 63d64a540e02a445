//! The file format of bundles, which docs/bundles.md describes. Any bytes give an error or a plan that is safe to follow.
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

#![forbid(unsafe_code)]

mod archive;
mod check;
pub mod envelope;
mod error;
mod select;
mod wire;

pub use archive::{Archive, Entry, KernelCode, write};
pub use error::BundleError;
pub use select::{preference, select};
