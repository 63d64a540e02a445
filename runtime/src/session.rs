//! What passes between a launcher and its caller.

use std::sync::Arc;

use wavefit_ir::plan::{KernelArgument, Variant};
use wavefit_ir::{Constant, Location};

use crate::driver::{DeviceError, Executed};
use crate::{Array, Rehearsal, RunError};

/// An argument of a kernel.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// A scalar.
    Scalar(Constant),
    /// An array.
    Array(&'a Array),
}

/// Variants, ready to load.
pub struct Code<T> {
    /// The linked code object.
    pub image: Arc<[u8]>,
    /// An entry point for each variant asked for.
    pub entries: Vec<Entry<T>>,
}

/// A variant of a task in a code object.
pub struct Entry<T> {
    /// Its name.
    pub symbol: String,
    /// What its kernarg segment holds, in order.
    pub arguments: Vec<KernelArgument>,
    /// Whatever the session wants back with each launch of it.
    pub tag: T,
}

/// A launch of a task that took place.
pub struct Launched<'a, T> {
    /// The tag of its code.
    pub tag: &'a T,
    /// Its blocks along x, y and z.
    pub grid: [u32; 3],
    /// What the emulator executed.
    pub executed: Option<Executed>,
}

/// The launcher's caller, for the length of one run of the plan.
pub trait Session<T> {
    /// Its errors.
    type Error: From<RunError>;

    /// Supplies variants that have not been loaded yet, each asked for with its task's number.
    fn code(&mut self, variants: &[(usize, Variant)]) -> Result<Code<T>, Self::Error>;
    /// Checks a variant before its first launch, if the launcher rehearses. With `false` its next launch is checked too.
    fn verify(&mut self, _rehearsal: &Rehearsal<'_, T>) -> Result<bool, Self::Error> {
        Ok(true)
    }
    /// The place of the candidate that an earlier process found fastest, for the launches that have this key.
    fn recall(&mut self, _key: &[u64]) -> Option<usize> {
        None
    }
    /// Keeps such a place.
    fn remember(&mut self, _key: &[u64], _place: usize) {}
    /// Hears that a task is about to be launched.
    fn launching(&mut self) {}
    /// Hears that the host has waited for the device.
    fn waited(&mut self) {}
    /// Hears of each launch.
    fn launched(&mut self, launch: Launched<'_, T>);
    /// Finds the place in the source at which a launch of a task failed, and may add to the error.
    fn locate(&mut self, _task: usize, _tag: &T, _error: &mut DeviceError) -> Option<Location> {
        None
    }
    /// Takes the lines that a task printed, and the number of those that did not fit.
    fn printed(&mut self, lines: &[String], dropped: u64);
}
