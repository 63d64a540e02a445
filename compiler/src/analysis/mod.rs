//! What can be known of a function without running it.

mod aliasing;
mod divergence;
mod intervals;
mod jumps;
mod linear;
mod nest;
mod ownership;
mod races;
mod recurrences;
mod reductions;
mod uses;
mod variance;

pub use aliasing::{Aliasing, written_arrays};
pub use divergence::divergent_barriers;
pub use intervals::{Interval, Intervals};
pub use jumps::{escapes, flows, repeats};
pub use linear::{Linear, trailing_zeros};
pub use nest::{
    Motion, Nest, accesses, accesses_by_array, for_loops, is_private, runs_whole, writes, writes_shared_memory,
};
pub use ownership::{Ownership, contended_atomics};
pub use races::lost_updates;
pub use recurrences::{Recurrence, Selection, recurrences};
pub use reductions::{Reduction, Reductions};
pub use uses::{Definitions, free_values, has_effect, sees_block, with_sources};
pub use variance::Variance;
