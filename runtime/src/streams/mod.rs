//! Streams, events, graphs and pinned memory, for every device.
//!
//! A GPU supplies them through [`Queues`](crate::queues::Queues). On any other device a stream's work is done at once,
//! an event is a moment of the host's clock, and a graph is a list that is gone through again.
//!
//! Capturing only writes that list, on a GPU too. The vendor's own capture lasts just as long as it takes to hand the
//! list over, so compiling, allocating and freeing during a capture cannot spoil it.

mod event;
mod graph;
mod loan;
mod pinned;
mod stream;

pub use event::Event;
pub(crate) use graph::{Command, Recording};
pub use graph::{Graph, Replay};
pub(crate) use loan::Loan;
pub use loan::return_loans;
pub use pinned::{PinnedArray, PinnedGuard};
pub(crate) use stream::Order;
pub use stream::Stream;
