//! The entry points through which tests set the library up and look inside it.

use std::ffi::{CStr, c_char};
use std::{panic, slice};

use super::{CALLS, STATE, lock};
use crate::idle;
use crate::state::State;
use crate::status::Status;

#[unsafe(no_mangle)]
extern "C" fn wavefitStandInIdle() {
    idle::begin();
}

/// Sets the devices up from a C string in place of the environment, unless a call has done so already.
#[unsafe(no_mangle)]
unsafe extern "C" fn wavefitStandInSetTargets(targets: *const c_char) {
    // SAFETY: the caller gives a C string.
    let targets = unsafe { CStr::from_ptr(targets) }.to_string_lossy();
    let initialise = || panic::catch_unwind(|| State::new(&targets, super::DEFAULT_VERSION));
    lock(&STATE).get_or_insert_with(|| initialise().unwrap_or_else(|_| Err(Status::Unknown.because("it panicked"))));
}

#[unsafe(no_mangle)]
extern "C" fn wavefitStandInSetVersion(version: i32) {
    lock(&STATE).iter_mut().flatten().for_each(|state| state.version = version);
}

/// How often the entry point that a C string names has been called. The empty name counts all.
#[unsafe(no_mangle)]
unsafe extern "C" fn wavefitStandInCalls(name: *const c_char) -> usize {
    // SAFETY: the caller gives a C string.
    let (name, calls) = (unsafe { CStr::from_ptr(name) }.to_string_lossy(), lock(&CALLS));
    idle::calls(&name) + if name.is_empty() { calls.total } else { calls.by_name.get(&*name).copied().unwrap_or(0) }
}

/// Lets this many calls pass, and has the next fail with the unknown error and no effect.
#[unsafe(no_mangle)]
extern "C" fn wavefitStandInFailAfter(passing: usize) {
    let mut calls = lock(&CALLS);
    (calls.to_fail, calls.failed) = (Some(calls.total + passing + 1), None);
}

/// Copies the name of the call that was made to fail, if one was, and lets no other fail.
#[unsafe(no_mangle)]
unsafe extern "C" fn wavefitStandInStopFailing(out: *mut u8, room: usize) -> usize {
    let mut calls = lock(&CALLS);
    calls.to_fail = None;
    // SAFETY: the caller gives this much room.
    unsafe { copy_text(calls.failed.take().unwrap_or_default(), out, room) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn wavefitStandInLastLaunch(out: *mut u8, room: usize) -> usize {
    // SAFETY: the caller gives this much room.
    sum(|state| unsafe { copy_text(&state.last_launch, out, room) })
}

#[unsafe(no_mangle)]
extern "C" fn wavefitStandInLiveAllocations() -> usize {
    sum(|state| state.devices.iter().map(|device| device.allocations.len()).sum())
}

#[unsafe(no_mangle)]
extern "C" fn wavefitStandInLiveModules() -> usize {
    sum(|state| state.modules.len())
}

/// Streams, events, graphs and pinned allocations.
#[unsafe(no_mangle)]
extern "C" fn wavefitStandInLiveOthers() -> usize {
    sum(|state| state.streams.len() + state.events.len() + state.graphs.len() + state.pinned.len())
}

#[unsafe(no_mangle)]
extern "C" fn wavefitStandInPending() -> usize {
    sum(|state| state.devices.iter().map(|device| device.queue.len()).sum())
}

fn sum(count: impl Fn(&State) -> usize) -> usize {
    lock(&STATE).iter().flatten().map(count).sum()
}

/// Gives the bytes copied.
///
/// # Safety
/// `out` has `room` bytes.
unsafe fn copy_text(text: &str, out: *mut u8, room: usize) -> usize {
    let length = text.len().min(room);
    // SAFETY: the caller vouches for the room.
    unsafe { slice::from_raw_parts_mut(out, length) }.copy_from_slice(&text.as_bytes()[..length]);
    length
}
