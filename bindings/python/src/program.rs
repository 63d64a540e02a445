//! A kernel with its options, on whatever devices it is launched on.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavefit::{Argument, Constant, Device, Kernel, Known, Observer, Options, Signature, Warning};

use crate::code::Code;
use crate::errors::{bad_argument, detached, or_interrupted};
use crate::forking::{self, Busy};
use crate::gradients::Reverses;
use crate::module::{Kernels, Module};
use crate::numbers::to_constant;
use crate::stream::Stream;
use crate::{interrupts, options};

/// The iterations from which on one thread of a GPU is far slower than the host would be.
pub const LONG_SERIAL_LOOP: i64 = 10_000;

#[pyclass(frozen, module = "wavefit._native")]
pub struct Program {
    pub module: Kernels,
    pub signature: Signature,
    pub options: Options,
    serial_loops: Vec<SerialLoop>,
    loaded: Mutex<Vec<Loaded>>,
    pub reverses: Reverses,
    /// Gives the program that is differentiated in its place.
    pub twin: Option<Py<PyAny>>,
    pub depends_on_order: OnceLock<bool>,
}

struct Loaded {
    device: Arc<Device>,
    kernel: Arc<Kernel>,
    generation: usize,
}

/// A loop that one thread runs. Its length is about that of an argument's axis, or an argument itself, or else is long.
/// The function warns of it, once.
#[derive(FromPyObject)]
struct SerialLoop(Option<usize>, usize, Py<PyAny>);

impl SerialLoop {
    fn is_long(&self, lengths: &dyn Fn(usize, usize) -> Option<i64>) -> bool {
        self.0.is_none_or(|place| lengths(place, self.1).is_some_and(|length| length >= LONG_SERIAL_LOOP))
    }
}

#[derive(Default)]
struct Printed {
    lines: Vec<String>,
    dropped: u64,
}

impl Observer for Printed {
    fn printed(&mut self, line: &str) {
        self.lines.push(line.into());
    }

    fn dropped_prints(&mut self, count: u64) {
        self.dropped += count;
    }
}

fn warn(py: Python<'_>, warnings: &[Warning]) -> PyResult<()> {
    for warning in warnings {
        let (file, line) = warning.location().map_or(("<kernel>", 0), |at| (at.source().name(), at.line()));
        let arguments = (warning.message(), py.get_type::<PyRuntimeWarning>(), file, line);
        py.import("warnings")?.call_method1("warn_explicit", arguments)?;
    }
    Ok(())
}

impl Program {
    pub fn of(module: Kernels, signature: Signature, options: Options) -> Program {
        let (serial_loops, loaded, reverses, twin, depends_on_order) = Default::default();
        Program { module, signature, options, serial_loops, loaded, reverses, twin, depends_on_order }
    }

    /// `lengths` gives a number that is passed, or the length of an array's axis.
    pub fn warn_of_serial_loops(
        &self,
        py: Python<'_>,
        on: &Stream,
        lengths: &dyn Fn(usize, usize) -> Option<i64>,
    ) -> PyResult<()> {
        let is_slow = |own: &&SerialLoop| !on.device.info().host_memory && own.is_long(lengths);
        self.serial_loops.iter().filter(is_slow).try_for_each(|own| own.2.call0(py).map(drop))
    }

    pub fn launch(
        &self,
        py: Python<'_>,
        on: &Stream,
        arguments: &[Argument<'_>],
        prints: bool,
    ) -> PyResult<Vec<Constant>> {
        let (mut printed, mut warnings) = (Printed::default(), Vec::new());
        let results = py.detach(|| {
            let busy = Busy::begin();
            let kernel = self.loaded_on(on, &mut warnings)?;
            let _busy = if on.device.info().host_memory { busy.into_cpu_launch() } else { busy };
            wavefit::interruptible(interrupts::is_pending, || {
                kernel.launch_observed_on(&on.stream, arguments, &mut printed)
            })
        });
        let results = or_interrupted(py, results);
        warn(py, &warnings)?;
        if prints && (!printed.lines.is_empty() || printed.dropped > 0) {
            py.import("wavefit._printing")?.call_method1("show", (printed.lines, printed.dropped))?;
        }
        results
    }

    /// `warnings` are those of a kernel that is new on its device.
    fn loaded_on(&self, on: &Stream, warnings: &mut Vec<Warning>) -> wavefit::Result<Arc<Kernel>> {
        let (mut loaded, generation) =
            (self.loaded.lock().unwrap_or_else(PoisonError::into_inner), forking::generation());
        if let Some(found) =
            loaded.iter().find(|own| Arc::ptr_eq(&own.device, &on.device) && own.generation == generation)
        {
            return Ok(Arc::clone(&found.kernel));
        }
        let kernel = Arc::new(self.module.prepare(&on.device, &self.signature.kernel, &self.options)?);
        *warnings = kernel.warnings();
        loaded.push(Loaded { device: Arc::clone(&on.device), kernel: Arc::clone(&kernel), generation });
        Ok(kernel)
    }
}

#[pymethods]
impl Program {
    #[new]
    #[pyo3(signature = (module, kernel, serial_loops, settings, pins, twin = None))]
    fn new(
        module: &Module,
        kernel: &str,
        serial_loops: Vec<SerialLoop>,
        settings: &Bound<'_, PyDict>,
        pins: &Bound<'_, PyDict>,
        twin: Option<Py<PyAny>>,
    ) -> PyResult<Program> {
        let signature = module.0.signature(kernel)?;
        let options = options::with_pins(settings, &signature, pins)?;
        Ok(Program { serial_loops, twin, ..Program::of(module.0.clone(), signature, options) })
    }

    /// The code that a launch would pick. `given` has a number, a shape or `None` for each of the first parameters.
    fn compile(&self, py: Python<'_>, target: &str, given: Vec<Bound<'_, PyAny>>) -> PyResult<Code> {
        let mut known = Known::new();
        for (parameter, value) in self.signature.parameters.iter().zip(given).filter(|(_, value)| !value.is_none()) {
            if !parameter.is_array() {
                let unfit =
                    || bad_argument(format!("`{}` must be a number that fits {}", parameter.name, parameter.ty));
                known = known.scalar(&parameter.name, to_constant(&value, parameter.ty).ok_or_else(unfit)?);
                continue;
            }
            for (dim, length) in parameter.dims.iter().zip(value.extract::<Vec<usize>>()?) {
                if let wavefit::Dim::Size(size) = dim {
                    known = known.size(&self.signature.sizes[*size], length);
                }
            }
        }
        let module = self.module.source()?;
        let compile = || wavefit::compile(module, &self.signature.kernel, target.parse()?, &self.options, &known);
        detached(py, compile).map(Code)
    }
}
