//! HSA's signals, through which queues and the host wait for each other.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};

use crate::events::Events;
use crate::memory::View;

/// `amd_signal_t`, whose address is the signal's handle.
#[repr(C)]
struct Signal {
    kind: AtomicI64,
    value: AtomicI64,
    mailbox: AtomicU64,
    event_id: AtomicU32,
    start: AtomicU64,
    end: AtomicU64,
}

/// The GPUs' clock, in nanoseconds. It is the one that ROCr reads on the host.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the time is ours to write.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn find<'a>(memory: &'a View<'_>, handle: u64) -> Result<&'a Signal, String> {
    // SAFETY: a signal is made of atomic integers.
    unsafe { memory.at(handle) }.map_err(|reason| format!("the signal at {reason}"))
}

pub fn value(memory: &View<'_>, handle: u64) -> Result<i64, String> {
    Ok(find(memory, handle)?.value.load(Acquire))
}

/// Tells a packet's completion signal that the packet, which began at `start`, has ended.
pub fn complete(memory: &View<'_>, events: &Events, handle: u64, start: u64) -> Result<(), String> {
    let signal = find(memory, handle)?;
    // The host may destroy the signal as soon as it sees the new value.
    let (mailbox, event) = (signal.mailbox.load(Relaxed), signal.event_id.load(Relaxed));
    signal.start.store(start, Relaxed);
    signal.end.store(now(), Relaxed);
    signal.value.fetch_sub(1, Release);
    if mailbox != 0 {
        // Only the driver reads the mailbox. An interrupt for an event that has gone is dropped.
        let _ = events.set(event);
    }
    Ok(())
}
