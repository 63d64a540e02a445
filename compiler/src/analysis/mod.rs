//! What can be known of a task without running it. The lowering acts on these where a launch's facts allow.

mod counters;
mod intervals;
mod reductions;
mod unrolling;
mod wide;

pub use counters::Counter;
pub use intervals::{Interval, Intervals};
pub use reductions::{Reduction, Reductions};
pub use unrolling::{Unrolling, early_instructions};
pub use wide::Widening;
