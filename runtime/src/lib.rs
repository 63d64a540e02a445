//! Devices, memory and launches. This crate links no LLVM and knows no compiler.
//!
//! It is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

mod array;
mod buffer;
pub mod driver;
mod element;
mod error;
mod facts;
mod geometry;
pub mod hip;
mod host;
mod launcher;
mod predict;
mod reports;

pub use array::{Array, Grain};
pub use element::Element;
pub use error::{ArrayError, RunError};
pub use launcher::{Argument, Code, Launched, Launcher, Session};
pub use predict::{Choice, predict};
