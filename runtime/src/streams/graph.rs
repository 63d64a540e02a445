//! Work that was written down once, and is replayed.

use std::sync::{Arc, Mutex};

use super::stream::start_transfer;
use super::{Order, PinnedArray, Stream};
use crate::buffer::Buffer;
use crate::driver::{DeviceError, Dispatch, Driver, LoadedFunction};
use crate::queues::{Handle, Resource, Transfer};
use crate::{Pool, RunError, lock};

/// Runs a kernel whose launches cannot be written down, on the stream of a replay.
pub type Replay = Box<dyn Fn(&Stream) -> Result<(), RunError> + Send + Sync>;

pub(crate) enum Command {
    /// The dispatch's own arguments are empty.
    Launch {
        function: Arc<dyn LoadedFunction>,
        dispatch: Dispatch<'static>,
        arguments: Box<[u8]>,
    },
    Transfer(Transfer),
    Replay(Replay),
}

/// Commands, with all the memory that they name.
#[derive(Default)]
pub(crate) struct Recording {
    pub commands: Vec<Command>,
    pub buffers: Vec<Arc<Buffer>>,
    pub pinned: Vec<PinnedArray>,
    /// Whether tasks hand values on through memory that is the graph's own, so that two replays must not overlap.
    pub has_state: bool,
    /// The memory of its temporaries.
    pub pool: Arc<Pool>,
}

impl Recording {
    pub fn append(&mut self, other: Recording) {
        self.commands.extend(other.commands);
        self.buffers.extend(other.buffers);
        self.pinned.extend(other.pinned);
        self.has_state |= other.has_state;
    }
}

/// # Safety
/// The stream is a live one of the device that the commands are for, and their recording is alive.
unsafe fn enqueue(commands: &[Command], driver: &dyn Driver, stream: Handle) -> Result<(), DeviceError> {
    // SAFETY: each command was right when it was written down, and the recording has kept what it names.
    commands.iter().try_for_each(|command| unsafe {
        match command {
            Command::Launch { function, dispatch, arguments } => {
                function.launch_on(stream, &Dispatch { arguments, ..*dispatch }).map(drop)
            }
            Command::Transfer(transfer) => start_transfer(driver, stream, *transfer),
            Command::Replay(_) => unreachable!("each is a stretch of its own"),
        }
    })
}

/// A graph's commands, parted where the host must take a hand.
fn stretches(commands: &[Command]) -> impl Iterator<Item = &[Command]> {
    commands.chunk_by(|a, b| ![a, b].iter().any(|own| matches!(own, Command::Replay(_))))
}

/// A sequence of launches and copies. It keeps their code and memory alive.
pub struct Graph {
    driver: Arc<dyn Driver>,
    recording: Recording,
    /// For each of its stretches, the vendor's graph if there is one.
    natives: Vec<Option<Handle>>,
    /// Of the last replay. Its lock also keeps threads from sharing the vendor's graph, which none allows.
    last_order: Mutex<Option<Order>>,
}

impl Graph {
    pub(super) fn build(driver: &Arc<dyn Driver>, mut recording: Recording) -> Result<Graph, DeviceError> {
        recording.buffers.sort_by_key(Arc::as_ptr);
        recording.buffers.dedup_by_key(|buffer| Arc::as_ptr(buffer));
        recording.pinned.sort_by_key(PinnedArray::address);
        recording.pinned.dedup_by_key(|array| array.address());
        let mut graph =
            Graph { driver: Arc::clone(driver), recording, natives: Vec::new(), last_order: Mutex::new(None) };
        for commands in stretches(&graph.recording.commands) {
            let zeroes = commands.iter().any(|command| matches!(command, Command::Transfer(Transfer::Zero { .. })));
            let is_fixed = !matches!(commands, [Command::Replay(_)]);
            graph.natives.push(match driver.queues().filter(|gpu| is_fixed && (!zeroes || gpu.captures_zeroing())) {
                // SAFETY: the stream that is handed over is live.
                Some(queues) => queues.build_graph(&|stream| unsafe { enqueue(commands, &**driver, stream) })?,
                None => None,
            });
        }
        Ok(graph)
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
        let start =
            |(commands, &native): (&[Command], &Option<Handle>)| match (commands, self.driver.queues().zip(native)) {
                ([Command::Replay(replay)], _) => replay(stream),
                // SAFETY: the stream is live and this device's, and dropping the graph waits for its work.
                (_, Some((queues, graph))) => Ok(unsafe { queues.launch_graph(graph, stream.handle()) }?),
                // SAFETY: likewise.
                (_, None) => Ok(unsafe { enqueue(commands, &*self.driver, stream.handle()) }?),
            };
        PinnedArray::use_all(&self.recording.pinned, stream, || {
            stretches(&self.recording.commands).zip(&self.natives).try_for_each(start)
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        for (queues, graph) in self.natives.iter().filter_map(|&native| self.driver.queues().zip(native)) {
            // SAFETY: this was the graph's only owner.
            unsafe { queues.release(Resource::Graph(graph)) };
        }
    }
}
