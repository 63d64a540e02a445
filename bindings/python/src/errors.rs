//! Wavefit's errors as the package's exceptions.

use pyo3::prelude::*;
use wavefit::{Error, KernelErrorKind, Location};

use crate::forking::Busy;
use crate::interrupts;

/// Converts the error of a call of the `wavefit` crate.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| raise(error.into()))
    }
}

pub fn raise(error: Error) -> PyErr {
    let (text, prefix) = (error.to_string(), error.location().map(|at| format!("{at}: ")).unwrap_or_default());
    exception(class_of(&error), text.strip_prefix(&prefix).unwrap_or(&text), error.location())
}

fn class_of(error: &Error) -> &'static str {
    use KernelErrorKind::{Argument, Failed, PartialBlock};
    match error {
        Error::Kernel(error) => match error.kind() {
            Argument(_) | PartialBlock { .. } => "ArgumentError",
            Failed { .. } => "KernelAssertionError",
            _ => "CompileError",
        },
        Error::Compile(_) | Error::Miscompiled { .. } | Error::NotKnown { .. } => "CompileError",
        Error::Array(_) | Error::Bundle { .. } | Error::Target(_) => "ArgumentError",
        _ => "DeviceError",
    }
}

pub fn bad_argument(message: impl AsRef<str>) -> PyErr {
    exception("ArgumentError", message.as_ref(), None)
}

#[cold]
fn exception(class: &str, message: &str, location: Option<&Location>) -> PyErr {
    let place = location.map(|at| {
        let text = at.source().text().split('\n').nth(at.line().saturating_sub(1) as usize).unwrap_or_default();
        (at.source().name(), at.line(), at.column(), at.length(), text)
    });
    Python::attach(|py| {
        let made = py.import("wavefit._errors")?.call_method1("from_native", (class, message, place))?;
        Ok(PyErr::from_value(made))
    })
    .unwrap_or_else(|error: PyErr| error)
}

/// Runs what may compile or wait, while other Python threads go on.
pub fn detached<T: Send>(py: Python<'_>, work: impl Send + FnOnce() -> wavefit::Result<T>) -> PyResult<T> {
    let outcome = py.detach(|| {
        let _busy = Busy::begin();
        wavefit::interruptible(interrupts::is_pending, work)
    });
    or_interrupted(py, outcome)
}

/// An error that Ctrl-C has caused gives way to the `KeyboardInterrupt`.
pub fn or_interrupted<T>(py: Python<'_>, outcome: wavefit::Result<T>) -> PyResult<T> {
    outcome.map_err(|error| py.check_signals().err().unwrap_or_else(|| raise(error)))
}
