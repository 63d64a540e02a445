//! Lets Ctrl-C stop a launch. No handler runs meanwhile, since one might launch the kernel whose lock is held.

use pyo3::ffi;
use pyo3::prelude::*;

/// A handler of the program's own may want the kernel to end first.
fn raises_on_interrupt(py: Python<'_>) -> PyResult<bool> {
    let signal = py.import("signal")?;
    Ok(signal.call_method1("getsignal", (signal.getattr("SIGINT")?,))?.is(signal.getattr("default_int_handler")?))
}

/// Whether a `KeyboardInterrupt` is due. It still is afterwards.
pub fn is_pending() -> bool {
    let ask = |py: Python<'_>| {
        // SAFETY: this thread is attached. The first call clears the signal's flag, and the second sets it again.
        unsafe {
            let is_tripped = ffi::PyOS_InterruptOccurred() != 0;
            let stops = is_tripped && raises_on_interrupt(py).unwrap_or(false);
            if is_tripped {
                ffi::PyErr_SetInterrupt();
            }
            stops
        }
    };
    Python::try_attach(ask).unwrap_or(false)
}
