//! One launch of a task, and the functions through which its code asks for work and for memory.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use wavefit_runtime::driver::DeviceError;
use wavefit_runtime::interruption;

use crate::float_mode::DefaultMode;
use crate::memory::Allocation;
use crate::pool::{Helpers, Work};
use crate::shares::{Shares, Span};

/// The work, in seconds, that makes another thread worth its waking.
const WORK_OF_A_THREAD: f64 = 4e-6;
/// The share of the estimated cost that one cheaper launch leaves. A dearer one counts at once.
const MEMORY: f64 = 0.75;
/// The updates for each four bytes from which on a thread's own copy of an array is worth filling and adding up.
const UPDATES_OF_A_WORD: u64 = 2;
const MOST_TABLE_BYTES: u64 = 64 << 20;
/// A thread that can be interrupted first takes a sample of its share. If it has run for long, it takes small pieces.
const SAMPLES_OF_A_SHARE: u64 = 256;
const PIECES_OF_A_SHARE: u64 = 1024;
const MOST_UNITS_OF_A_PIECE: u64 = 1 << 20;
const LONG: Duration = Duration::from_millis(1);

/// A kernel, which takes its packed arguments.
pub type Entry = unsafe extern "C" fn(*const u8);

pub struct Task {
    entry: Entry,
    /// The bits of an `f64`: the seconds that a unit of its range is expected to take. Zero before the first launch.
    unit_cost: AtomicU64,
}

/// What the threads of a launch have in common.
struct Job {
    entry: Entry,
    arguments: *const u8,
    shares: Shares,
    is_watched: bool,
    is_interrupted: AtomicBool,
}

/// A thread's part in a launch.
struct Part<'a> {
    role: Role<'a>,
    /// The range's units once they are known, and those that this thread has claimed.
    units: Cell<Option<u64>>,
    claimed: Cell<u64>,
    emptied_shares: Cell<usize>,
    /// Where it can be interrupted: when it first claimed, and what is left of its last span.
    start: Cell<Option<Instant>>,
    rest: Cell<Option<Span>>,
    /// Whether the kernel has been told that nothing is left. If it returns before, an assert has failed.
    is_drained: Cell<bool>,
    borrowed: RefCell<Vec<Allocation>>,
    /// The bytes that the kernel needed and did not get.
    lacking: Cell<Option<u64>>,
}

enum Role<'a> {
    Leader(&'a Leader<'a>),
    Helper(&'a Job, usize),
}

/// What only the launching thread has. The helpers come before their job, so that they are waited for before it goes.
struct Leader<'a> {
    task: &'a Task,
    arguments: &'a [u8],
    most_threads: usize,
    start: Cell<Option<Instant>>,
    is_interrupted: Cell<bool>,
    helpers: OnceCell<Helpers>,
    job: OnceCell<Job>,
}

thread_local! {
    static PART: Cell<*const Part<'static>> = const { Cell::new(std::ptr::null()) };
}

impl Task {
    pub fn new(entry: Entry) -> Task {
        Task { entry, unit_cost: AtomicU64::new(0) }
    }

    /// # Safety
    /// The code is loaded, and these are its arguments, whose memory is live.
    pub unsafe fn launch(&self, arguments: &[u8], most_threads: usize) -> Result<(), DeviceError> {
        let (start, is_interrupted, helpers, job) = Default::default();
        let leader = Leader { task: self, arguments, most_threads, start, is_interrupted, helpers, job };
        let part = Part::new(Role::Leader(&leader));
        // SAFETY: the caller makes the same promise.
        unsafe { part.run(self.entry, arguments.as_ptr()) };
        if let Some(start) = leader.start.get().filter(|_| part.claimed.get() > 0) {
            let cost = (start.elapsed().as_secs_f64() / part.claimed.get() as f64).max(MEMORY * self.unit_cost());
            self.unit_cost.store(cost.to_bits(), Relaxed);
        }
        leader.helpers.get().inspect(|helpers| helpers.wait(|| _ = part.is_interrupted()));
        if leader.is_interrupted.get() {
            return Err(DeviceError::Interrupted);
        }
        part.lacking.get().map_or(Ok(()), |bytes| Err(DeviceError::OutOfMemory { bytes }))
    }

    fn unit_cost(&self) -> f64 {
        f64::from_bits(self.unit_cost.load(Relaxed))
    }
}

impl Leader<'_> {
    /// Calls helpers, if the range is worth it and they are free.
    fn begin(&self, units: u64) {
        if units <= 1 || self.most_threads <= 1 {
            return;
        }
        let cost = self.task.unit_cost();
        let worth = if cost == 0.0 { units } else { (cost * units as f64 / WORK_OF_A_THREAD) as u64 };
        let threads = worth.min(units).min(self.most_threads as u64) as usize;
        if let Some(helpers) = (threads > 1).then(|| Helpers::hold(threads - 1)).flatten() {
            let (entry, arguments) = (self.task.entry, self.arguments.as_ptr());
            let (shares, is_watched) = (Shares::new(units, threads), interruption::is_watched());
            let job =
                self.job.get_or_init(|| Job { entry, arguments, shares, is_watched, is_interrupted: false.into() });
            // SAFETY: the job stays where it is until the helpers are dropped, and they only read it or use its atomics.
            unsafe { self.helpers.get_or_init(|| helpers).offer(Work(help, std::ptr::from_ref(job).cast())) };
        }
        self.start.set(Some(Instant::now()));
    }
}

/// # Safety
/// `job` is a [`Job`] whose launch has not returned.
unsafe fn help(job: *const (), number: usize) {
    // SAFETY: the caller says so, and that launch's caller has vouched for the code and its arguments.
    unsafe {
        let job = &*job.cast::<Job>();
        Part::new(Role::Helper(job, number)).run(job.entry, job.arguments);
    }
}

impl<'a> Part<'a> {
    fn new(role: Role<'a>) -> Self {
        let (units, claimed, emptied_shares, start, rest, is_drained, borrowed, lacking) = Default::default();
        Part { role, units, claimed, emptied_shares, start, rest, is_drained, borrowed, lacking }
    }

    /// # Safety
    /// As for [`Task::launch`].
    unsafe fn run(&self, entry: Entry, arguments: *const u8) {
        let _mode = DefaultMode::enter();
        PART.set(std::ptr::from_ref(self).cast());
        // SAFETY: the caller vouches for it, and the functions that it calls find this part.
        unsafe { entry(arguments) };
        PART.set(std::ptr::null());
        // A helper that got no memory has claimed nothing, and leaves its share to the others.
        if let Some((shares, _)) = self.shares().filter(|_| self.claimed.get() > 0 && !self.is_drained.get()) {
            shares.cancel();
        }
    }

    /// With this thread's number, unless it is alone.
    fn shares(&self) -> Option<(&'a Shares, usize)> {
        match self.role {
            Role::Leader(leader) => leader.job.get().map(|job| (&job.shares, 0)),
            Role::Helper(job, number) => Some((&job.shares, number)),
        }
    }

    fn claim(&self, units: u64) -> Span {
        let is_first = self.units.replace(Some(units)).is_none();
        if let (Role::Leader(leader), true) = (&self.role, is_first) {
            leader.begin(units);
        }
        let mut emptied = self.emptied_shares.get();
        let span = self.rest.take().unwrap_or_else(|| match self.shares() {
            Some((shares, number)) => shares.claim(number, &mut emptied),
            None if is_first => Span { first: 0, end: units },
            None => Span::NONE,
        });
        let span = if span != Span::NONE && self.is_watched() { self.piece_of(span, units) } else { span };
        self.emptied_shares.set(emptied);
        self.claimed.set(self.claimed.get() + (span.end - span.first));
        self.is_drained.set(span == Span::NONE);
        span
    }

    fn is_watched(&self) -> bool {
        if let Role::Helper(job, _) = self.role { job.is_watched } else { interruption::is_watched() }
    }

    /// Only the launching thread can ask, so it tells the others.
    fn is_interrupted(&self) -> bool {
        match self.role {
            Role::Leader(leader) if interruption::is_requested() => {
                leader.job.get().inspect(|job| job.is_interrupted.store(true, Relaxed));
                leader.is_interrupted.set(true);
                true
            }
            Role::Leader(_) => false,
            Role::Helper(job, _) => job.is_interrupted.load(Relaxed),
        }
    }

    /// As much of a span as is likely to end soon.
    fn piece_of(&self, span: Span, units: u64) -> Span {
        let pieces = match self.start.get() {
            None => SAMPLES_OF_A_SHARE,
            Some(start) if start.elapsed() < LONG => 1,
            Some(_) if self.is_interrupted() => return Span::NONE,
            Some(_) => PIECES_OF_A_SHARE,
        };
        self.start.set(self.start.get().or_else(|| Some(Instant::now())));
        let threads = self.shares().map_or(1, |(shares, _)| shares.threads()) as u64;
        let (piece, rest) = span.split((units / threads / pieces).min(MOST_UNITS_OF_A_PIECE));
        self.rest.set(Some(rest).filter(|&rest| rest != Span::NONE));
        piece
    }

    /// Memory until the kernel returns.
    fn borrow(&self, bytes: u64) -> Option<*mut u8> {
        let memory = Allocation::new(bytes)?;
        let start = memory.start();
        self.borrowed.borrow_mut().push(memory);
        Some(start)
    }
}

/// # Safety
/// A kernel that [`Part::run`] started on this thread is the caller.
unsafe fn part<'a>() -> &'a Part<'a> {
    // SAFETY: then the part is set, and outlives the kernel.
    unsafe { &*PART.get().cast() }
}

/// The next span of a range of these units for this thread to run. It is empty when none is left.
pub unsafe extern "C" fn claim(units: u64) -> Span {
    // SAFETY: only kernels call this.
    unsafe { part() }.claim(units)
}

/// Whether the kernel is to return at once.
pub unsafe extern "C" fn poll() -> u32 {
    // SAFETY: only kernels call this.
    unsafe { part() }.is_interrupted().into()
}

/// Memory for arrays that are too large for the stack. If it is null the kernel returns, and the launch fails.
pub unsafe extern "C" fn scratch(bytes: u64) -> *mut u8 {
    // SAFETY: only kernels call this.
    let part = unsafe { part() };
    part.borrow(bytes).unwrap_or_else(|| {
        part.lacking.set(Some(bytes));
        std::ptr::null_mut()
    })
}

/// The address of memory for this thread's copy of an array, or 0 if its share of the updates is not worth that.
pub unsafe extern "C" fn table(bytes: u64, updates: u64) -> u64 {
    // SAFETY: only kernels call this.
    let part = unsafe { part() };
    let threads = part.shares().map_or(1, |(shares, _)| shares.threads()) as u64;
    let pays = updates / threads / UPDATES_OF_A_WORD >= bytes / 4 && bytes <= MOST_TABLE_BYTES;
    pays.then(|| part.borrow(bytes)).flatten().map_or(0, |start| start.expose_provenance() as u64)
}
