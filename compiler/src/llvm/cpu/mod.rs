//! The back end for the processor that compiles. A thread runs a batch of iterations at once, as its lanes.

mod collectives;
mod entry;
mod guard;
mod host;
mod invariants;
mod lanes;
mod lockstep;
mod math;
mod rounding;
mod schedule;
mod slots;
mod spans;

pub use host::Host;
