//! Wavefit's intermediate representation and its text form, the kernel language.
//!
//! A [`Module`] is made by [`Module::parse`] or through a [`Builder`]. Either way its functions are verified before
//! they are added, so every module is valid. [`function`] defines the form, [`op`] the operations, and [`interpret`]
//! their meaning. [`plan`] is what the compiler hands to the runtime.
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

#![forbid(unsafe_code)]

mod aggregate;
mod builder;
mod constant;
mod error;
pub mod eval;
pub mod external;
pub mod float;
pub mod function;
pub mod interpret;
pub mod limits;
pub mod matrix;
mod message;
mod module;
pub mod op;
mod parse;
pub mod plan;
mod print;
mod rules;
mod scalar;
mod signature;
mod source;
pub mod ssa;
pub mod sweep;
mod types;
pub mod verify;
pub mod views;

pub use aggregate::{Field, Struct, Vector};
pub use builder::{ArrayKind, Builder, Loop, ParallelRange, Slice, Value, Variable};
pub use constant::Constant;
pub use error::{Error, ErrorKind, Result};
pub use external::Effects;
pub use message::Message;
pub use module::{Callee, Module};
pub use print::Printed;
pub use scalar::Scalar;
pub use signature::{ArgumentError, Dim, Given, Parameter, Signature};
pub use source::{Location, Source, Warning, render};
pub use types::{Fragment, Type};
