//! The arrays that a launch provides by itself.

use std::sync::Arc;

use crate::{Location, Scalar};

/// An array that tasks use and no caller passes. A [`Step::Provide`](super::Step::Provide) gives it its shape.
#[derive(Clone, Debug)]
pub struct Provided {
    /// Its name in the source.
    pub name: String,
    /// The type of its elements.
    pub ty: Scalar,
    /// How many axes it has.
    pub rank: usize,
    /// Where it is declared.
    pub location: Option<Location>,
    /// Where its memory comes from.
    pub provider: Provider,
}

/// Where the memory of a provided array comes from.
#[derive(Clone, Debug)]
pub enum Provider {
    /// The device's pool, until the run ends. Its contents are unspecified.
    Pool,
    /// A copy of these elements' bits.
    Table(Arc<[u64]>),
    /// The array at this earlier place, whose bytes it has.
    Alias(usize),
    /// Likewise. No byte of a row is accessed through two fields of one array.
    Field(usize),
}
