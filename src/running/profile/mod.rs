//! Where a device's time goes, by kernel.

mod recorder;
mod table;
mod trace;

use std::time::Duration;

pub(crate) use recorder::{Profiler, Stopwatch};

/// What a device did between [`Device::start_profile`](crate::Device::start_profile) and
/// [`Device::finish_profile`](crate::Device::finish_profile). It displays as a table.
#[derive(Clone, Debug)]
pub struct Profile {
    device: String,
    kernels: Vec<KernelProfile>,
    spans: Vec<Span>,
    /// The launches that are in the sums but not in `spans`.
    untraced: u64,
}

/// The launches of all the kernels of one name. The replays of graphs count as the kernel `(graphs)`.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KernelProfile {
    /// The name.
    pub name: String,
    /// How often it was launched.
    pub calls: u64,
    /// How often a launch needed code that had to be compiled.
    pub compiles: u64,
    /// How often a launch needed code, and the cache or a bundle had it.
    pub cache_hits: u64,
    /// The host's time for both.
    pub compile_time: Duration,
    /// Each variant of a task that ran, in the order of their first launches.
    pub tasks: Vec<TaskProfile>,
}

/// The launches of one variant of one task.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TaskProfile {
    /// Its name in the code object.
    pub symbol: String,
    /// The variant, for people: its shape, its block, and what else it relies on.
    pub variant: String,
    /// How often it was launched.
    pub launches: u64,
    /// The sum of the times between the events before and after each launch. The emulator has none.
    pub time: Option<Duration>,
    /// What the emulator executed: one for each wave and instruction.
    pub instructions: Option<u64>,
    /// All of the emulator's counts, such as that of memory traffic.
    pub executed: Option<crate::Executed>,
}

/// One bar of the trace.
#[derive(Clone, Copy, Debug)]
struct Span {
    /// A place in `kernels`.
    kernel: usize,
    /// From the start of the profile.
    start: Duration,
    length: Option<Duration>,
    what: Activity,
}

#[derive(Clone, Copy, Debug)]
enum Activity {
    Launch { task: usize, stream: usize },
    Compile,
    CacheHit,
}

impl Profile {
    /// The kernels, in the order of their first launches.
    pub fn kernels(&self) -> &[KernelProfile] {
        &self.kernels
    }
}

impl KernelProfile {
    /// The device's time for all its tasks. The emulator has none.
    pub fn time(&self) -> Option<Duration> {
        self.tasks.iter().filter_map(|task| task.time).reduce(|sum, time| sum + time)
    }
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/timing.md")]
struct Manual;
