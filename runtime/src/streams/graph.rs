//! Work that was written down once, and is replayed.

use std::sync::{Arc, Mutex};

use super::stream::start_transfer;
use super::{Order, PinnedArray, Stream};
use crate::buffer::Buffer;
use crate::driver::{DeviceError, Dispatch, Driver, LoadedFunction};
use crate::queues::{Handle, Resource, Transfer};
use crate::{RunError, lock};

pub(crate) enum Command {
    /// The dispatch's own arguments are empty.
    Launch {
        function: Arc<dyn LoadedFunction>,
        dispatch: Dispatch<'static>,
        arguments: Box<[u8]>,
    },
    Transfer(Transfer),
}

/// Commands, with all the memory that they name.
#[derive(Default)]
pub(crate) struct Recording {
    pub commands: Vec<Command>,
    pub buffers: Vec<Arc<Buffer>>,
    pub pinned: Vec<PinnedArray>,
    /// Whether tasks hand values on through memory that is the graph's own, so that two replays must not overlap.
    pub has_state: bool,
}

impl Recording {
    pub fn append(&mut self, other: Recording) {
        self.commands.extend(other.commands);
        self.buffers.extend(other.buffers);
        self.pinned.extend(other.pinned);
        self.has_state |= other.has_state;
    }

    /// # Safety
    /// The stream is a live one of the device that the commands are for.
    unsafe fn enqueue(&self, driver: &dyn Driver, stream: Handle) -> Result<(), DeviceError> {
        // SAFETY: each command was right when it was written down, and the recording has kept what it names.
        self.commands.iter().try_for_each(|command| unsafe {
            match command {
                Command::Launch { function, dispatch, arguments } => {
                    function.launch_on(stream, &Dispatch { arguments, ..*dispatch }).map(drop)
                }
                Command::Transfer(transfer) => start_transfer(driver, stream, *transfer),
            }
        })
    }
}

/// A sequence of launches and copies. It keeps their code and memory alive.
pub struct Graph {
    driver: Arc<dyn Driver>,
    recording: Recording,
    /// The vendor's graph, if there is one.
    native: Option<Handle>,
    /// Of the last replay. Its lock also keeps threads from sharing the vendor's graph, which none allows.
    last_order: Mutex<Option<Order>>,
}

impl Graph {
    pub(super) fn build(driver: &Arc<dyn Driver>, mut recording: Recording) -> Result<Graph, DeviceError> {
        recording.buffers.sort_by_key(Arc::as_ptr);
        recording.buffers.dedup_by_key(|buffer| Arc::as_ptr(buffer));
        recording.pinned.sort_by_key(PinnedArray::address);
        recording.pinned.dedup_by_key(|array| array.address());
        let zeroes =
            recording.commands.iter().any(|command| matches!(command, Command::Transfer(Transfer::Zero { .. })));
        let queues =
            driver.queues().filter(|gpu| !recording.commands.is_empty() && (!zeroes || gpu.captures_zeroing()));
        let native = match queues {
            // SAFETY: the stream that is handed over is live.
            Some(queues) => queues.build_graph(&|stream| unsafe { recording.enqueue(&**driver, stream) })?,
            None => None,
        };
        Ok(Graph { driver: Arc::clone(driver), recording, native, last_order: Mutex::new(None) })
    }

    /// Its launches of tasks and its copies.
    pub fn node_count(&self) -> usize {
        self.recording.commands.len()
    }

    /// Starts its work on a stream.
    pub fn launch(&self, stream: &Stream) -> Result<(), RunError> {
        stream.check_device(&self.driver)?;
        stream.refuse_under_capture("replaying a graph")?;
        let (mut last_order, order) = (lock(&self.last_order), stream.order());
        // CUDA keeps the replays of a graph in turn, but HIP does not promise to.
        if self.recording.has_state && last_order.is_some_and(|last| last != order) {
            self.driver.synchronize()?;
        }
        *last_order = Some(order);
        self.recording.buffers.iter().for_each(|buffer| buffer.note_use(stream));
        // SAFETY: the stream is live and this device's, and dropping the graph waits for its work.
        PinnedArray::use_all(&self.recording.pinned, stream, || unsafe {
            match self.driver.queues().zip(self.native) {
                Some((queues, graph)) => queues.launch_graph(graph, stream.handle()),
                None => self.recording.enqueue(&*self.driver, stream.handle()),
            }
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Some((queues, graph)) = self.driver.queues().zip(self.native) {
            // SAFETY: this was the graph's only owner.
            unsafe { queues.release(Resource::Graph(graph)) };
        }
    }
}
