//! The idle mode, for measuring what a caller adds to a launch: the calls of a launch are counted, and that is all.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

static IS_IDLE: AtomicBool = AtomicBool::new(false);

const NAMES: [&str; 3] = ["hipModuleLaunchKernel", "hipExtModuleLaunchKernel", "hipGetDevice"];
static CALLS: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; _];

/// In the order of `NAMES`.
pub(crate) enum Call {
    Launch,
    ExtLaunch,
    GetDevice,
}

pub(crate) fn begin() {
    IS_IDLE.store(true, Relaxed);
}

/// Whether the library is idle, in which case the call has now been counted.
pub(crate) fn absorbs(call: Call) -> bool {
    let is_idle = IS_IDLE.load(Relaxed);
    if is_idle {
        CALLS[call as usize].fetch_add(1, Relaxed);
    }
    is_idle
}

/// The empty name counts all.
pub(crate) fn calls(name: &str) -> usize {
    let named = NAMES.iter().zip(&CALLS).filter(|(known, _)| name.is_empty() || **known == name);
    named.map(|(_, calls)| calls.load(Relaxed)).sum()
}
