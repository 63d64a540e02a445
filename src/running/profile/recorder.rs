//! Gathers a profile while launches go on.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use wavefit_ir::plan::{Facts, Layout, Variant};
use wavefit_runtime::{Event, Stream};

use super::{Activity, KernelProfile, Profile, Span, TaskProfile};
use crate::{DeviceError, DeviceInfo, Executed, Result, Target, TaskCode};

/// With more launches than this untimed, the host waits for the oldest, so that events do not pile up.
const MOST_PENDING: usize = 1024;
/// A trace of this many is about as much as a viewer opens. Later ones only add to the sums.
const MOST_SPANS: usize = 1 << 20;

type Outcome<T> = std::result::Result<T, DeviceError>;

/// A device's profile, if one is being taken.
#[derive(Default)]
pub(crate) struct Profiler {
    is_on: AtomicBool,
    log: Mutex<Option<Log>>,
}

struct Log {
    profile: Profile,
    /// The places of the profile's kernels by name, and of their tasks by kernel, symbol and variant.
    kernels: HashMap<String, usize>,
    tasks: HashMap<(usize, String, Option<Variant>), usize>,
    /// The same moment on the host's clock and, unless it is the emulator, on the device's.
    origin: (Instant, Option<Event>),
    pending: VecDeque<(Span, [Event; 2])>,
    /// A profile must not fail a launch, so its first failure waits for its end.
    failure: Option<DeviceError>,
}

/// Times the launches of one call of a kernel, or one replay of a graph.
pub(crate) struct Stopwatch<'a> {
    profiler: &'a Profiler,
    kernel: &'a str,
    stream: &'a Stream,
    /// `None` under capture, when nothing runs. Code may still be compiled then.
    start: Option<Option<Outcome<Event>>>,
}

impl Profiler {
    pub fn start(&self, info: &DeviceInfo, stream: &Stream) -> Result<()> {
        let event = (!info.emulated).then(|| stream.record()).transpose()?;
        event.as_ref().map_or(Ok(()), Event::synchronize)?;
        let device = format!("{} ({})", info.name, info.id);
        *self.log() = Some(Log {
            profile: Profile { device, kernels: Vec::new(), spans: Vec::new(), untraced: 0 },
            kernels: HashMap::new(),
            tasks: HashMap::new(),
            origin: (Instant::now(), event),
            pending: VecDeque::new(),
            failure: None,
        });
        self.is_on.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub fn finish(&self) -> Result<Profile> {
        self.is_on.store(false, Ordering::Relaxed);
        let mut log = self.log().take().ok_or(DeviceError::NotProfiling)?;
        log.settle(0);
        log.failure.map_or(Ok(log.profile), |failure| Err(failure.into()))
    }

    /// Counts a call, if a profile is being taken.
    #[inline]
    pub fn stopwatch<'a>(&'a self, kernel: &'a str, stream: &'a Stream) -> Option<Stopwatch<'a>> {
        self.is_on.load(Ordering::Relaxed).then(|| self.count_call(kernel, stream))
    }

    #[cold]
    fn count_call<'a>(&'a self, kernel: &'a str, stream: &'a Stream) -> Stopwatch<'a> {
        let runs = stream.capture().is_none() && stream.is_captured_by_host() == Ok(false);
        if let Some(log) = self.log().as_mut().filter(|_| runs) {
            let kernel = log.kernel(kernel);
            log.profile.kernels[kernel].calls += 1;
        }
        Stopwatch { profiler: self, kernel, stream, start: runs.then_some(None) }
    }

    fn log(&self) -> MutexGuard<'_, Option<Log>> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stopwatch<'_> {
    /// Notes that code was asked for at `start`, and has just come.
    pub fn loaded(&self, start: Instant, compiled: bool) {
        let (length, mut log) = (start.elapsed(), self.profiler.log());
        let Some(log) = log.as_mut() else { return };
        let kernel = log.kernel(self.kernel);
        let sums = &mut log.profile.kernels[kernel];
        *if compiled { &mut sums.compiles } else { &mut sums.cache_hits } += 1;
        sums.compile_time += length;
        let what = if compiled { Activity::Compile } else { Activity::CacheHit };
        log.trace(Span { kernel, start: start.saturating_duration_since(log.origin.0), length: Some(length), what });
    }

    pub fn start(&mut self) {
        if let Some(start) = &mut self.start {
            *start = Some(self.stream.record());
        }
    }

    /// There is no code for a graph.
    pub fn stop(&mut self, code: Option<&TaskCode>, executed: Option<Executed>) {
        let Some(start) = self.start.as_mut().and_then(Option::take) else { return };
        let (events, mut log) = (start.and_then(|start| Ok([start, self.stream.record()?])), self.profiler.log());
        let Some(log) = log.as_mut() else { return };
        let kernel = log.kernel(self.kernel);
        let task = log.task(kernel, code);
        let sums = &mut log.profile.kernels[kernel].tasks[task];
        sums.launches += 1;
        if let Some(executed) = executed {
            *sums.instructions.get_or_insert(0) += executed.instructions;
            *sums.executed.get_or_insert_default() += executed;
        }
        let what = Activity::Launch { task, stream: self.stream.handle() };
        let span = Span { kernel, start: log.origin.0.elapsed(), length: None, what };
        match events {
            Ok(events) if log.origin.1.is_some() => log.pending.push_back((span, events)),
            Ok(_) => log.trace(span),
            Err(error) => _ = log.failure.get_or_insert(error),
        }
        log.settle(MOST_PENDING);
    }
}

impl Log {
    fn kernel(&mut self, name: &str) -> usize {
        self.kernels.get(name).copied().unwrap_or_else(|| {
            self.kernels.insert(name.into(), self.profile.kernels.len());
            self.profile.kernels.push(KernelProfile { name: name.into(), ..KernelProfile::default() });
            self.profile.kernels.len() - 1
        })
    }

    fn task(&mut self, kernel: usize, code: Option<&TaskCode>) -> usize {
        let (symbol, variant) = (code.map_or("replay", TaskCode::symbol), code.map(|code| code.variant));
        let tasks = &mut self.profile.kernels[kernel].tasks;
        *self.tasks.entry((kernel, symbol.into(), variant)).or_insert_with(|| {
            let variant = code.map(describe).unwrap_or_default();
            tasks.push(TaskProfile { symbol: symbol.into(), variant, ..TaskProfile::default() });
            tasks.len() - 1
        })
    }

    fn trace(&mut self, span: Span) {
        if self.profile.spans.len() < MOST_SPANS {
            self.profile.spans.push(span);
        } else {
            self.profile.untraced += 1;
        }
    }

    /// Reads the times of the oldest launches, until this many are left.
    fn settle(&mut self, left: usize) {
        while self.pending.len() > left {
            let (Some((span, [start, end])), Some(origin)) = (self.pending.pop_front(), &self.origin.1) else { return };
            match end.elapsed_since(&start).and_then(|length| Ok((start.elapsed_since(origin)?, length))) {
                Ok((start, length)) => {
                    if let Activity::Launch { task, .. } = span.what {
                        *self.profile.kernels[span.kernel].tasks[task].time.get_or_insert(Duration::ZERO) += length;
                    }
                    self.trace(Span { start, length: Some(length), ..span });
                }
                Err(error) => _ = self.failure.get_or_insert(error),
            }
        }
    }
}

/// Such as `guard 256 wide:4 reduces`. What holds of new arrays of a usual size is left unsaid.
fn describe(code: &TaskCode) -> String {
    let variant = code.variant;
    let axes = variant.block.iter().rposition(|&threads| threads != 1).unwrap_or(0) + 1;
    let block = Vec::from_iter(variant.block[..axes].iter().map(u32::to_string)).join("x");
    let wide = format!("wide:{}", variant.width);
    let traits = [
        (variant.width > 1, &*wide),
        (variant.ragged, "ragged"),
        (variant.short, "short"),
        (variant.layout == Layout::Rows, "rows"),
        (variant.layout == Layout::Strided, "strided"),
    ];
    // The CPU has one kind of memory.
    let facts = if code.target == Target::CPU { variant.facts | Facts::COARSE } else { variant.facts };
    let lacking = Facts::ROWS.iter().filter_map(|fact| Some((!facts.contains(fact.alone), fact.lack?)));
    let privatised = [(variant.reduces, "reduces"), (variant.has_tables, "tabulates")];
    let traits = traits.into_iter().chain(lacking).chain(privatised).filter(|(holds, _)| *holds);
    traits.fold(format!("{} {block}", variant.shape()), |text, (_, name)| text + " " + name)
}
