//! What the compiler adds to the emulator's checks: the source line of a fault, and guards that machine code lacks.

use wavefit_amdgpu::CodeObject;
use wavefit_compiler::{PARTLY_REACHED, Program};
use wavefit_runtime::Argument as Given;

use crate::{Argument, DeviceError, Error, FaultKind, Kernel, KernelErrorKind, Location, Observer, Result, TaskCode};

/// The arrays that a guarded run needs copies of may have this many bytes together.
const MOST_COPIED_BYTES: u64 = 1 << 30;

/// The place of the instruction that faulted. That of an earlier one which is to blame too is added to the message.
pub(crate) fn locate(program: &Program, task: usize, code: &TaskCode, error: &mut DeviceError) -> Option<Location> {
    let DeviceError::Fault { detail, .. } = error else { return None };
    let start = CodeObject::parse(&code.image).ok()?.kernel(&code.symbol)?.code.start;
    let offsets = wavefit_emulator::addresses_in(detail).into_iter().map(|address| address.wrapping_sub(start));
    let mut places = program.locate((task, code.variant), &Vec::from_iter(offsets)).into_iter();
    let own = places.next()?;
    if let Some(earlier) = places.next().flatten() {
        *detail += &format!("; the earlier instruction comes from {earlier}");
    }
    own
}

struct Silent;

impl Observer for Silent {
    fn printed(&mut self, _line: &str) {}
    fn dropped_prints(&mut self, _count: u64) {}
}

/// A kernel with guards, which runs on copies of its arrays before the real one does.
pub(crate) struct Guarded {
    pub kernel: Kernel,
    /// In checked mode the real kernel reports its own indices.
    pub guards_indices: bool,
}

impl Guarded {
    /// Fails only if a guard does. Any other error is for the real launch to meet.
    pub fn run(&self, arguments: &[Argument<'_>]) -> Result<()> {
        let signature = self.kernel.signature();
        let array = |argument: &Argument<'_>| match (*argument).into() {
            Given::Array(array) => Some(array.clone()),
            Given::Scalar(_) => None,
        };
        let arrays = arguments.iter().zip(&signature.parameters);
        let arrays: Vec<_> = arrays.filter_map(|(given, parameter)| Some((array(given)?, parameter.mutable))).collect();
        let Ok(Some(copies)) = wavefit_runtime::Array::stand_ins(&arrays, MOST_COPIED_BYTES) else { return Ok(()) };
        let copies: Vec<_> = copies.into_iter().map(crate::Array).collect();
        let mut copies = copies.iter();
        let copy = |given: &Argument<'_>| array(given).and_then(|_| copies.next()).map(Argument::from);
        let arguments: Vec<_> =
            arguments.iter().map(copy).zip(arguments).map(|(copy, &given)| copy.unwrap_or(given)).collect();

        let Err(Error::Kernel(error)) = self.kernel.launch_observed(&arguments, &mut Silent) else { return Ok(()) };
        let KernelErrorKind::Failed { message, .. } = error.kind() else { return Ok(()) };
        let (kind, detail) = match message.strip_prefix("assertion failed: ") {
            Some(detail @ PARTLY_REACHED) => (FaultKind::DivergentBarrier, detail),
            Some(detail) if self.guards_indices && detail.contains("] is out of bounds for `") => {
                (FaultKind::BadAccess, detail)
            }
            _ => return Ok(()),
        };
        let fault = DeviceError::Fault { symbol: signature.kernel.clone(), kind, detail: detail.into() };
        Err(wavefit_runtime::RunError::Task(fault, error.location().cloned()).into())
    }
}
