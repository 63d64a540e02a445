//! The threads that help a launch. The process has one pool, which serves one launch at a time.
//!
//! Each helper has a seat, where it is offered work. An offer that it has not taken by the time the work is done is
//! withdrawn, so a launch never waits for a helper to wake.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};
use std::sync::{LazyLock, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

const THREADS_VARIABLE: &str = "WAVEFIT_CPU_THREADS";
const MOST_THREADS: usize = 1024;
/// How long a thread polls before it sleeps. It covers the host's work between the launches of a simulation.
const POLLING: Duration = Duration::from_micros(100);
/// How often the launching thread looks after that, while a helper ends its last span.
const NAP: Duration = Duration::from_micros(50);
/// Kernels keep large arrays elsewhere, but a very long one spills many registers.
const STACK_BYTES: usize = 16 << 20;

const IDLE: u8 = 0;
const OFFERED: u8 = 1;
const WORKING: u8 = 2;

/// The threads that may run a launch, the launching one included.
pub fn threads() -> Result<usize, String> {
    static THREADS: LazyLock<Result<usize, String>> = LazyLock::new(|| {
        let Some(text) = std::env::var_os(THREADS_VARIABLE).filter(|text| !text.is_empty()) else {
            return Ok(thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS));
        };
        let count = text.to_str().and_then(|text| text.parse().ok()).filter(|count| (1..=MOST_THREADS).contains(count));
        count.ok_or_else(|| format!("{THREADS_VARIABLE} is {text:?}, but must be a number from 1 to {MOST_THREADS}"))
    });
    THREADS.clone()
}

/// A function, which also gets the helper's number from 1 on, and its argument.
#[derive(Clone, Copy)]
pub struct Work(pub unsafe fn(*const (), usize), pub *const ());

#[derive(Default)]
#[repr(align(128))]
struct Seat {
    state: AtomicU8,
    work: std::cell::UnsafeCell<Option<Work>>,
    /// `None` if its thread could not be started.
    helper: OnceLock<Option<Thread>>,
}

// SAFETY: only the holder of the pool writes `work`, while the seat is idle, and only its helper reads it, while working.
unsafe impl Sync for Seat {}

struct Pool {
    /// A forked child has none of its parent's threads, and so makes a pool of its own.
    process: u32,
    is_held: AtomicBool,
    seats: Vec<Seat>,
}

fn pool() -> &'static Pool {
    static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());
    let process = std::process::id();
    loop {
        let known = POOL.load(Acquire);
        // SAFETY: a pool that was stored is never freed.
        if let Some(pool) = unsafe { known.as_ref() }.filter(|pool| pool.process == process) {
            return pool;
        }
        let seats = (1..threads().unwrap_or(1)).map(|_| Seat::default()).collect();
        let new = Box::into_raw(Box::new(Pool { process, is_held: AtomicBool::new(false), seats }));
        if POOL.compare_exchange(known, new, AcqRel, Acquire).is_err() {
            // SAFETY: no other thread has seen it.
            drop(unsafe { Box::from_raw(new) });
        }
    }
}

/// The sole use of some of the pool's helpers. Dropping it waits for those that work.
pub struct Helpers {
    pool: &'static Pool,
    count: usize,
}

impl Helpers {
    /// `None` while another launch has the pool.
    pub fn hold(count: usize) -> Option<Helpers> {
        let pool = pool();
        (!pool.is_held.swap(true, Acquire)).then(|| Helpers { pool, count: count.min(pool.seats.len()) })
    }

    /// # Safety
    /// It is called once, and until this is dropped the work can be done from any thread.
    pub unsafe fn offer(&self, work: Work) {
        for (number, seat) in (1..).zip(&self.pool.seats[..self.count]) {
            // SAFETY: the seat is idle, and this thread holds the pool.
            unsafe { seat.work.get().write(Some(work)) };
            seat.state.store(OFFERED, Release);
            let start = || {
                let builder = thread::Builder::new().name(format!("wavefit-cpu-{number}")).stack_size(STACK_BYTES);
                builder.spawn(move || seat.serve(number)).ok().map(|handle| handle.thread().clone())
            };
            seat.helper.get_or_init(start).iter().for_each(Thread::unpark);
        }
    }

    /// Withdraws the offers that are still open, and waits for the helpers that work.
    pub fn wait(&self, meanwhile: impl Fn()) {
        for seat in &self.pool.seats[..self.count] {
            let is_idle = || seat.state.load(Acquire) == IDLE;
            if seat.state.compare_exchange(OFFERED, IDLE, Acquire, Acquire) == Err(WORKING) && !poll(is_idle) {
                while !is_idle() {
                    meanwhile();
                    thread::sleep(NAP);
                }
            }
        }
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.wait(|| ());
        self.pool.is_held.store(false, Release);
    }
}

impl Seat {
    fn serve(&self, number: usize) {
        loop {
            // A helper that wakes too late for one offer polls again, and so is in time for the next.
            if !poll(|| self.state.load(Relaxed) == OFFERED) {
                thread::park();
            } else if self.state.compare_exchange(OFFERED, WORKING, Acquire, Relaxed).is_ok() {
                // SAFETY: the offer was taken in time, so its maker waits, and has vouched for the work.
                unsafe { self.work.get().read().inspect(|Work(run, argument)| run(*argument, number)) };
                self.state.store(IDLE, Release);
            }
        }
    }
}

/// Whether something comes about soon.
fn poll(is_so: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !is_so() {
        if start.elapsed() > POLLING {
            return false;
        }
        std::hint::spin_loop();
    }
    true
}
