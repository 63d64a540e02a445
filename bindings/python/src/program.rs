//! A kernel with its options, on whatever devices it is launched on.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use smallvec::SmallVec;
use wavefit::{Argument, Array, Constant, Device, Kernel, Known, Observer, Options, Signature, Warning};

use crate::code::Code;
use crate::errors::{OrRaise, bad_argument, detached};
use crate::forking::{self, Busy};
use crate::module::{Kernels, Module};
use crate::numbers::to_constant;
use crate::options;
use crate::stream::Stream;

#[pyclass(frozen, module = "wavefit._native")]
pub struct Program {
    module: Kernels,
    pub signature: Signature,
    options: Options,
    /// How many of the last parameters are arrays of constant shape that the caller does not pass.
    scratch_count: usize,
    loaded: Mutex<Vec<Loaded>>,
}

#[derive(Clone)]
struct Loaded {
    device: Arc<Device>,
    kernel: Arc<Kernel>,
    /// Launches on different streams may overlap, so each stream has scratch arrays of its own.
    stream: usize,
    scratch: Arc<[Array]>,
    generation: usize,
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
    pub fn launch(&self, py: Python<'_>, on: &Stream, arguments: &[Argument<'_>]) -> PyResult<Vec<Constant>> {
        let (mut printed, mut warnings) = (Printed::default(), Vec::new());
        let results = py.detach(|| {
            let busy = Busy::begin();
            let Loaded { kernel, scratch, .. } = self.loaded_on(on, &mut warnings)?;
            let _busy = if on.device.info().host_memory { busy.into_cpu_launch() } else { busy };
            let all: SmallVec<[_; 12]> = arguments.iter().copied().chain(scratch.iter().map(Into::into)).collect();
            kernel.launch_observed_on(&on.stream, &all, &mut printed)
        });
        warn(py, &warnings)?;
        if !printed.lines.is_empty() || printed.dropped > 0 {
            py.import("wavefit._host.printing")?.call_method1("show", (printed.lines, printed.dropped))?;
        }
        results.or_raise()
    }

    /// `warnings` are those of a kernel that is new on its device.
    fn loaded_on(&self, on: &Stream, warnings: &mut Vec<Warning>) -> wavefit::Result<Loaded> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let stream = if self.scratch_count == 0 { 0 } else { on.stream.raw() };
        let generation = forking::generation();
        let on_device =
            || loaded.iter().filter(|own| Arc::ptr_eq(&own.device, &on.device) && own.generation == generation);
        if let Some(found) = on_device().find(|own| own.stream == stream) {
            return Ok(found.clone());
        }
        let kernel = match on_device().next() {
            Some(other) => Arc::clone(&other.kernel),
            None => {
                let kernel = self.module.prepare(&on.device, &self.signature.kernel, &self.options)?;
                *warnings = kernel.warnings();
                Arc::new(kernel)
            }
        };
        let scratch = self.signature.parameters.iter().rev().take(self.scratch_count).rev().map(|parameter| {
            let length =
                |dim: &wavefit::Dim| if let wavefit::Dim::Constant(length) = dim { *length as usize } else { 0 };
            on.device.allocate(parameter.ty, &parameter.dims.iter().map(length).collect::<Vec<_>>())
        });
        let scratch = scratch.collect::<Result<_, _>>()?;
        let new = Loaded { device: Arc::clone(&on.device), kernel, stream, scratch, generation };
        loaded.push(new.clone());
        Ok(new)
    }
}

#[pymethods]
impl Program {
    #[new]
    fn new(
        module: &Module,
        kernel: &str,
        scratch_count: usize,
        settings: &Bound<'_, PyDict>,
        pins: &Bound<'_, PyDict>,
    ) -> PyResult<Program> {
        let signature = module.0.signature(kernel)?;
        let options = options::with_pins(settings, &signature, pins)?;
        Ok(Program { module: module.0.clone(), signature, options, scratch_count, loaded: Mutex::default() })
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
