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
pub mod menu;
mod predict;
mod reports;
mod session;

pub use array::{Array, Grain};
pub use element::Element;
pub use error::{ArrayError, RunError};
pub use launcher::Launcher;
pub use predict::{Choice, predict};
pub use session::{Argument, Code, Entry, Launched, Session};
