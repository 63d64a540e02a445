//! A differential tester: random kernels run on the emulator, and must do what the reference interpreter does.
//!
//! [`generate()`] turns a sequence of [`Choices`] into a [`Case`], a kernel and a launch whose results the language
//! defines. [`check()`] runs it both ways. Every sequence gives a valid case, so [`shrink()`] can make a failing one
//! small by editing its sequence. [`run_seeds`] does all three for a range of seeds.
//!
//! ```
//! use wavefit_random::{Choices, Kind, check, generate};
//!
//! let case = generate(&mut Choices::from_seed(Kind::Program, 7));
//! assert!(check(&case).is_ok(), "{case}");
//! ```

#![deny(unsafe_code)]

mod campaign;
mod case;
mod check;
mod choices;
mod effects;
mod feature;
mod generate;
pub mod gradients;
mod shrink;
mod threads;

pub use campaign::{Finding, run_seeds};
pub use case::{Appended, Buffer, Case, Configuration, KERNEL, Launch};
pub use check::{Failure, Passed, Stage, check, check_against};
pub use choices::{Choices, Kind};
pub use feature::Feature;
pub use generate::generate;
pub use shrink::shrink;
