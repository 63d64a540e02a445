//! Streams, events and graphs.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::profile::Profiler;
use crate::{Array, PinnedArray, Result};

/// A queue of a device's work, which runs in the order in which it is given. A [`crate::Device`] makes one.
///
/// On the CPU and the emulator, work has ended when its call returns. Clones are the same stream, and dropping the last
/// of a created one waits for its work.
#[derive(Clone)]
pub struct Stream(pub(crate) wavefit_runtime::Stream, pub(crate) Arc<Profiler>);

impl Stream {
    /// Its `hipStream_t` or `CUstream`. It is 0 for the default stream, and on a device that is no GPU.
    pub fn raw(&self) -> usize {
        self.0.handle()
    }

    /// Waits for its work, and reports what failed.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.0.synchronize()?)
    }

    /// Whether all its work has ended.
    pub fn is_done(&self) -> Result<bool> {
        Ok(self.0.is_done()?)
    }

    /// An event that happens when the work given so far has ended.
    pub fn record(&self) -> Result<Event> {
        Ok(Event(self.0.record()?))
    }

    /// Holds its later work back until an event. The host waits only if the event is another device's.
    pub fn wait(&self, event: &Event) -> Result<()> {
        Ok(self.0.wait(&event.0)?)
    }

    /// Holds its later work back until the work that `other` has been given so far has ended.
    pub fn wait_for(&self, other: &Stream) -> Result<()> {
        self.wait(&other.record()?)
    }

    /// Starts a copy to the device. Both sides have one type and shape, and are row-major without gaps.
    pub fn upload(&self, to: &Array, from: &PinnedArray) -> Result<()> {
        Ok(self.0.upload(&to.0, &from.0)?)
    }

    /// Starts a copy from the device, under the rules of [`Stream::upload`].
    pub fn download(&self, to: &PinnedArray, from: &Array) -> Result<()> {
        Ok(self.0.download(&to.0, &from.0)?)
    }

    /// Starts a copy between arrays of its device that do not overlap, under the rules of [`Stream::upload`].
    pub fn copy(&self, to: &Array, from: &Array) -> Result<()> {
        Ok(self.0.copy(&to.0, &from.0)?)
    }

    /// Starts setting an array to zero. It is row-major without gaps.
    pub fn zero(&self, array: &Array) -> Result<()> {
        Ok(self.0.zero(&array.0)?)
    }

    /// Makes a graph of the launches and copies that `work` gives this stream, none of which is run now.
    ///
    /// Scalar arguments are fixed in the graph, and arrays are read when it is replayed. What would make the host wait is
    /// an error, which leaves the capture as it was: a kernel with a `print`, an `assert`, or a result, bound or branch
    /// that comes from device memory; an event; and `synchronize`. But a graph may hold a kernel whose loop ends on the
    /// device, if it returns and reports nothing. Each replay then waits until that loop has ended.
    pub fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<Graph> {
        struct Abandon<'a>(&'a Stream);

        impl Drop for Abandon<'_> {
            fn drop(&mut self) {
                self.0.0.abandon_capture();
            }
        }

        self.begin_capture()?;
        let on_failure = Abandon(self);
        work()?;
        std::mem::forget(on_failure);
        self.end_capture()
    }

    /// The first half of [`Stream::capture`], for a caller that has no closure.
    pub fn begin_capture(&self) -> Result<()> {
        Ok(self.0.begin_capture()?)
    }

    /// The second half of [`Stream::capture`]. The capture is over even if this fails.
    pub fn end_capture(&self) -> Result<Graph> {
        Ok(Graph(self.0.end_capture()?))
    }
}

/// A point in a stream's work, from [`Stream::record`].
#[derive(Clone)]
pub struct Event(pub(crate) wavefit_runtime::Event);

impl Event {
    /// Waits for it.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.0.synchronize()?)
    }

    /// Whether it has happened.
    pub fn is_done(&self) -> Result<bool> {
        Ok(self.0.is_done()?)
    }

    /// Waits for both events, and gives the time from `start` to this one, or zero if this one came first.
    ///
    /// A GPU's events are timed by the GPU, and the CPU's by the host's clock. The emulator's are an error.
    pub fn elapsed_since(&self, start: &Event) -> Result<Duration> {
        Ok(self.0.elapsed_since(&start.0)?)
    }
}

/// Launches and copies that are replayed with one call, from [`Stream::capture`].
///
/// It keeps their code and arrays alive. Dropping it waits for its replays.
pub struct Graph(wavefit_runtime::Graph);

impl Graph {
    /// Starts its work on any stream of its device.
    pub fn launch(&self, stream: &Stream) -> Result<()> {
        let mut stopwatch = stream.1.stopwatch("(graphs)", &stream.0);
        stopwatch.iter_mut().for_each(|stopwatch| stopwatch.start());
        self.0.launch(&stream.0)?;
        stopwatch.iter_mut().for_each(|stopwatch| stopwatch.stop(None, None));
        Ok(())
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Stream({:#x})", self.raw())
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Event")
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Graph({} launches and copies)", self.0.node_count())
    }
}
