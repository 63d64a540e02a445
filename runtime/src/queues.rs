//! What a device whose work runs behind the host's back must offer beside [`Driver`](crate::driver::Driver).
//!
//! A device that has ended each operation when its call returns needs none of this: [`crate::Stream`] gives it
//! streams, events and graphs all the same.

use std::time::Duration;

use crate::driver::DeviceError;

/// A stream, an event or a graph, as the vendor's library names it. The stream 0 is the device's default one.
pub type Handle = usize;

/// Bytes to move. Host memory is given by its exposed address.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are addresses and a length")]
pub enum Transfer {
    /// From the host to the device.
    Upload { to: u64, from: usize, bytes: usize },
    /// From the device to the host.
    Download { to: usize, from: u64, bytes: usize },
    /// Within the device. The two runs do not overlap.
    Copy { to: u64, from: u64, bytes: usize },
    /// Zeros, to the device.
    Zero { to: u64, bytes: usize },
}

/// Something that [`Queues`] made, to be given back.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it")]
pub enum Resource {
    Stream(Handle),
    Event(Handle),
    Graph(Handle),
    Pinned(usize),
}

/// Puts work on the stream that it is given.
pub type Enqueue<'a> = &'a dyn Fn(Handle) -> Result<(), DeviceError>;

/// A GPU's streams, events, graphs and pinned memory.
///
/// # Safety
/// The `unsafe` methods share one contract: each handle is a live one of this device and of the kind that is asked
/// for, and memory stays live until the work that names it has ended.
#[allow(clippy::missing_safety_doc, reason = "the trait gives the contract once")]
pub trait Queues: Send + Sync {
    /// Makes a stream that runs beside the other streams, but takes turns with the default one.
    fn create_stream(&self) -> Result<Handle, DeviceError>;
    /// Hears that work may go to a stream of the host's, which need not take turns with the default one.
    fn expect_foreign_streams(&self);
    /// Waits for a stream's work.
    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<(), DeviceError>;
    /// Whether a stream's work has all ended.
    unsafe fn is_idle(&self, stream: Handle) -> Result<bool, DeviceError>;
    /// Whether the host is capturing a stream into a graph of its own.
    unsafe fn is_captured(&self, stream: Handle) -> Result<bool, DeviceError>;
    /// Starts a transfer.
    unsafe fn transfer(&self, stream: Handle, transfer: Transfer) -> Result<(), DeviceError>;

    /// Makes an event that happens when the stream's work so far has ended.
    unsafe fn record(&self, stream: Handle) -> Result<Handle, DeviceError>;
    /// Holds a stream's later work back until an event.
    unsafe fn wait(&self, stream: Handle, event: Handle) -> Result<(), DeviceError>;
    /// Waits for an event.
    unsafe fn synchronize_event(&self, event: Handle) -> Result<(), DeviceError>;
    /// Whether an event has happened.
    unsafe fn has_happened(&self, event: Handle) -> Result<bool, DeviceError>;
    /// The time between two events that have happened, or zero if `end` came first.
    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration, DeviceError>;

    /// Whether a graph keeps a launch's short last block.
    fn captures_short_blocks(&self) -> bool;
    /// Whether a graph can be trusted with a [`Transfer::Zero`].
    fn captures_zeroing(&self) -> bool;
    /// Makes a graph of some work. `None` if the library cannot be trusted with graphs.
    fn build_graph(&self, enqueue: Enqueue<'_>) -> Result<Option<Handle>, DeviceError>;
    /// Starts a graph.
    unsafe fn launch_graph(&self, graph: Handle, stream: Handle) -> Result<(), DeviceError>;

    /// Allocates page-locked host memory, and gives its exposed address.
    fn allocate_pinned(&self, bytes: usize) -> Result<usize, DeviceError>;

    /// Keeps a failure that nobody can be told of now for the next call that waits.
    fn defer(&self, error: DeviceError);
    /// Waits for the whole device, and says whether nothing can be running any more. A failure is deferred.
    fn drain(&self) -> bool;

    /// Gives something back, once the work that uses it has ended. A later call that waits reports a failure.
    unsafe fn release(&self, resource: Resource);
}
