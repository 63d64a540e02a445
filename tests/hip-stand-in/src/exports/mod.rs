//! The C interface: HIP's and CUDA's entry points, and the `wavefitStandIn` ones through which tests look inside.
//!
//! Each `unsafe` function has the contract that its vendor's header gives it; a null pointer is refused.

mod cuda;
mod hip;
mod inside;
mod shared;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::env;
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::state::State;
use crate::status::{Result, Status};

const DEFAULT_TARGETS: &str = "gfx942:sramecc+:xnack-";
/// HIP 6.4, the first that loads all our kinds of code.
const DEFAULT_VERSION: i32 = 60_400_000;

/// Made by the first call, as HIP initialises itself.
static STATE: Mutex<Option<Result<State>>> = Mutex::new(None);
static CALLS: Mutex<Calls> = Mutex::new(Calls { by_name: BTreeMap::new(), total: 0, to_fail: None, failed: None });

struct Calls {
    by_name: BTreeMap<&'static str, usize>,
    total: usize,
    /// The number of a call that is to fail and do nothing.
    to_fail: Option<usize>,
    failed: Option<&'static str>,
}

thread_local! {
    static LAST_ERROR: Cell<Status> = const { Cell::new(Status::Success) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn from_environment() -> Result<State> {
    let version = env::var("WAVEFIT_STAND_IN_VERSION").ok().and_then(|version| version.parse().ok());
    let targets = env::var("WAVEFIT_STAND_IN_TARGETS").unwrap_or(DEFAULT_TARGETS.into());
    State::new(&targets, version.unwrap_or(DEFAULT_VERSION))
}

/// Counts a call, and says whether it is the one to fail.
fn count(name: &'static str) -> bool {
    let mut calls = lock(&CALLS);
    *calls.by_name.entry(name).or_default() += 1;
    calls.total += 1;
    let fails = calls.to_fail == Some(calls.total);
    if fails {
        calls.failed = Some(name);
    }
    fails
}

/// Counts a call and runs it. A panic becomes the unknown error.
fn enter(name: &'static str, call: impl FnOnce(&mut State) -> Result) -> Status {
    if count(name) {
        LAST_ERROR.set(Status::Unknown);
        return Status::Unknown;
    }
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        call(lock(&STATE).get_or_insert_with(from_environment).as_mut().map_err(|refusal| refusal.clone())?)
    }));
    let Err(refusal) = outcome.unwrap_or_else(|_| Err(Status::Unknown.because("it panicked"))) else {
        return Status::Success;
    };
    if !matches!(refusal.status, Status::NoDevice | Status::NotReady) {
        // Not `eprintln!`, which panics if standard error is closed.
        writeln!(io::stderr(), "HIP stand-in: {name}: {}", refusal.reason).ok();
    }
    LAST_ERROR.set(refusal.status);
    refusal.status
}

fn not_null<T>(pointer: *const T) -> Result {
    Status::InvalidValue.unless(!pointer.is_null(), "a pointer is null")
}

/// Gives a result through a pointer. C's pointers that may be null arrive as `Option`s.
fn give<T>(out: Option<&mut T>, value: impl FnOnce() -> Result<T>) -> Result {
    let out = out.ok_or_else(|| Status::InvalidValue.because("the pointer for the result is null"))?;
    value().map(|value| *out = value)
}

/// Runs a call whose result goes through a pointer.
fn answer<T>(name: &'static str, out: Option<&mut T>, call: impl FnOnce(&mut State) -> Result<T>) -> Status {
    enter(name, |state| give(out, || call(state)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_and_later_calls_work() {
        assert_eq!(enter("hipInit", |_| panic!("a defect in the emulator")), Status::Unknown);
        assert_eq!(enter("hipInit", |_| Ok(())), Status::Success);
    }
}
