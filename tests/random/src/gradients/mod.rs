//! Holds derivatives to each other and to differences, on kernels in `f64`.
//!
//! Along a random direction, forward mode must give what central differences of the original do. Reverse mode must be
//! the transpose of that, and leave its arrays as they were. Forward mode of the reverse kernel is held to differences in
//! the same way. All that runs on the interpreter, and each device must then agree with it.

mod check;
mod expressions;
mod generate;
mod run;
mod values;

use std::fmt;

pub use check::{Checked, check};
pub use generate::{MOST_STATEMENTS, generate, generate_within};
pub use values::check_values;

/// A kernel called `k`, and how to launch it. Its floats are `f64`, and its structs have only those.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    /// Its module's text.
    pub source: String,
    /// The value of every size and every integer parameter. An array of integers holds random numbers below it.
    pub size: usize,
    /// Two parameters that are one array.
    pub same: Option<[&'static str; 2]>,
    /// Whether differentiation is told that no arrays overlap.
    pub arrays_are_apart: bool,
    /// The seed of the arguments and the directions.
    pub seed: u64,
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Problem { source, size, same, arrays_are_apart, seed } = self;
        write!(out, "// seed {seed}, size {size}, same array {same:?}, apart {arrays_are_apart}\n{source}")
    }
}
