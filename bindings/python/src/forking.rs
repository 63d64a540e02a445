//! Makes `os.fork` safe while other threads are in Wavefit. A child has none of those threads, so a lock that one of
//! them held would stay locked in it.
//!
//! A fork therefore waits for the calls under way, and holds new ones back. A kernel on the CPU may run for any time,
//! or even wait for the forking thread, so a fork leaves it behind after a while. All that it holds by then is its own
//! `Kernel`, and the child makes another.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

const PATIENCE: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_micros(200);

// Counters, since they must not be a lock themselves.
static CALLS: AtomicUsize = AtomicUsize::new(0);
static CPU_LAUNCHES: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);
static GENERATION: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Other hooks of a fork run on its thread, and may use Wavefit.
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
}

/// A call that is under way without the interpreter.
pub struct Busy(&'static AtomicUsize);

impl Busy {
    pub fn begin() -> Busy {
        loop {
            CALLS.fetch_add(1, SeqCst);
            let busy = Busy(&CALLS);
            if FORKS.load(SeqCst) == 0 || IS_FORKING.get() {
                return busy;
            }
            drop(busy);
            while FORKS.load(SeqCst) != 0 {
                thread::sleep(NAP);
            }
        }
    }

    /// Lets a fork leave the rest of this call behind.
    pub fn into_cpu_launch(self) -> Busy {
        CPU_LAUNCHES.fetch_add(1, SeqCst);
        Busy(&CPU_LAUNCHES)
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Changes when a fork has left a launch behind. A `Kernel` from before may be locked for ever.
pub fn generation() -> usize {
    GENERATION.load(SeqCst)
}

#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    IS_FORKING.set(true);
    FORKS.fetch_add(1, SeqCst);
    let start = Instant::now();
    py.detach(|| {
        while CALLS.load(SeqCst) != 0 || (CPU_LAUNCHES.load(SeqCst) != 0 && start.elapsed() < PATIENCE) {
            thread::sleep(NAP);
        }
    });
}

#[pyfunction]
pub fn after_fork_in_parent() {
    IS_FORKING.set(false);
    FORKS.fetch_sub(1, SeqCst);
}

#[pyfunction]
pub fn after_fork_in_child() {
    IS_FORKING.set(false);
    FORKS.store(0, SeqCst);
    CALLS.store(0, SeqCst);
    if CPU_LAUNCHES.swap(0, SeqCst) != 0 {
        GENERATION.fetch_add(1, SeqCst);
    }
}
