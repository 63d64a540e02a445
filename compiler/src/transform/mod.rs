//! The means of changing a function, and the passes that serve every stage.

mod clone;
mod cursor;
mod early_exits;
mod inline;
mod invariants;
mod jam;
mod matrices;
mod plain;
mod publish;
mod simplify;
mod unroll;

pub use clone::Cloner;
pub use cursor::{Cursor, rewrite};
pub use inline::{Copier, inline_calls};
pub use invariants::move_invariants;
pub use jam::{Iteration, Jam, Rules, both_yield, needs_guard};
pub use matrices::{Factor, StoredFactor, move_bits, multiply, pack, unpack};
pub use plain::access_plainly;
pub use publish::{publish, update};
pub use simplify::simplify;
pub use unroll::{operations, unroll_short_loops};
