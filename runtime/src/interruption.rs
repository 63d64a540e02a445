//! Lets the thread that launches stop what runs on the host's processors: a plan's loops, the CPU and the emulator.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// Asking may be slow, as it is where that takes Python's lock.
const INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
struct Watch {
    ask: fn() -> bool,
    last_asked: Option<Instant>,
    is_requested: bool,
}

thread_local! {
    static WATCH: Cell<Option<Watch>> = const { Cell::new(None) };
}

/// Runs `work`, whose long launches call `ask` now and then on this thread. Once that says yes they fail with
/// [`Interrupted`](crate::driver::DeviceError::Interrupted), and leave their arrays as far as they have come.
#[inline]
pub fn interruptible<T>(ask: fn() -> bool, work: impl FnOnce() -> T) -> T {
    let outer = WATCH.replace(Some(Watch { ask, last_asked: None, is_requested: false }));
    let outcome = work();
    WATCH.set(outer);
    outcome
}

/// Whether this thread's work can be interrupted.
pub fn is_watched() -> bool {
    WATCH.get().is_some()
}

/// Whether this thread is to stop. It costs a look at the clock.
pub fn is_requested() -> bool {
    let Some(mut watch) = WATCH.get() else { return false };
    let now = Instant::now();
    if !watch.is_requested && now - *watch.last_asked.get_or_insert(now) >= INTERVAL {
        (watch.is_requested, watch.last_asked) = ((watch.ask)(), Some(now));
    }
    WATCH.set(Some(watch));
    watch.is_requested
}
