//! What a tape needs: to see each launch, to make it again, and to make its reverse.

use std::collections::HashMap;
use std::sync::atomic::{AtomicIsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use wavefit::{Argument, Constant, Differentiation, Mode, Scalar};

use crate::buffer::Buffer;
use crate::errors::{OrRaise, bad_argument, detached};
use crate::matching::Flat;
use crate::module::Kernels;
use crate::numbers::{to_constant, to_python};
use crate::program::Program;
use crate::stream::Stream;

/// The tapes that are recording, in any thread. While there is none, a launch runs no Python code.
static RECORDERS: AtomicIsize = AtomicIsize::new(0);

#[pyfunction]
pub fn count_recorders(change: isize) {
    RECORDERS.fetch_add(change, Ordering::Relaxed);
}

/// Hands a launch to this thread's tape, which makes it. `None` if there is no such tape.
pub fn record(
    py: Python<'_>,
    program: &Py<Program>,
    on: &Stream,
    flats: &[Flat<'_>],
) -> PyResult<Option<Vec<Constant>>> {
    if RECORDERS.load(Ordering::Relaxed) == 0 {
        return Ok(None);
    }
    let argument = |flat: &Flat<'_>| match flat {
        Flat::Number(number) => to_python(py, *number).map(Bound::unbind),
        Flat::Device(buffer) => Ok(buffer.clone().into_any().unbind()),
        Flat::Host(host) => Ok(host.object.clone().unbind()),
    };
    let arguments = flats.iter().map(argument).collect::<PyResult<Vec<_>>>()?;
    let recording = py.import("wavefit._memory.recording")?;
    let results = recording.call_method1("launch", (program, &on.device.info().id, arguments))?;
    let Some(results) = results.extract::<Option<Vec<Bound<'_, PyAny>>>>()? else { return Ok(None) };
    results
        .iter()
        .zip(&program.get().signature.results)
        .map(|(own, &ty)| number(own, ty))
        .collect::<PyResult<_>>()
        .map(Some)
}

fn number(value: &Bound<'_, PyAny>, ty: Scalar) -> PyResult<Constant> {
    to_constant(value, ty).ok_or_else(|| bad_argument(format!("this is no number that fits {ty}")))
}

/// A program's reverse kernels with places of parameters, by what was asked.
pub type Reverses = Mutex<HashMap<Differentiation, (Py<Program>, Places)>>;
/// Those whose adjoints a reverse kernel takes, and those whose contents it needs.
type Places = (Vec<usize>, Vec<usize>);

/// Launches a program on the arguments of its IR, where no tape sees it.
#[pyclass(frozen, module = "wavefit._native")]
pub struct Launcher(Py<Program>);

#[pymethods]
impl Launcher {
    #[new]
    fn new(program: Py<Program>) -> Launcher {
        Launcher(program)
    }

    #[getter]
    fn program(&self) -> &Py<Program> {
        &self.0
    }

    #[getter]
    fn name(&self) -> &str {
        &self.0.get().signature.kernel
    }

    #[getter]
    fn written(&self) -> Vec<bool> {
        self.0.get().signature.parameters.iter().map(|own| own.mutable).collect()
    }

    #[getter]
    fn returns_floats(&self) -> bool {
        self.0.get().signature.results.iter().any(|ty| ty.is_float())
    }

    /// The kernel that the way back takes in its place, if that is another.
    #[getter]
    fn twin(&self, py: Python<'_>) -> PyResult<Option<Launcher>> {
        self.0.get().twin.as_ref().map(|make| Ok(Launcher(make.call0(py)?.extract(py)?))).transpose()
    }

    /// Whether another launch might write something else. Of stored code that is not known.
    fn depends_on_order(&self) -> bool {
        *self.0.get().depends_on_order.get_or_init(|| match &self.0.get().module {
            Kernels::Source(module) => module.depends_on_order(self.name()).unwrap_or(true),
            Kernels::Compiled(_) => true,
        })
    }

    fn reverse(&self, py: Python<'_>, constants: Vec<usize>, arrays_are_apart: bool) -> PyResult<(Launcher, Places)> {
        let (program, mut request) = (self.0.get(), Differentiation::new(Mode::Reverse));
        let constants = constants.iter().filter_map(|&place| program.signature.parameters.get(place));
        request.constants = constants.map(|own| own.name.clone()).collect();
        (request.arrays_are_apart, request.checks_overlap) = (arrays_are_apart, false);
        let made = || program.reverses.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((reverse, parameters)) = made().get(&request) {
            return Ok((Launcher(reverse.clone_ref(py)), parameters.clone()));
        }
        let module = program.module.source()?;
        let derivative = detached(py, || Ok(wavefit::differentiate(module, &program.signature.kernel, &request)?))?;
        let signature = derivative.module.signature(&derivative.kernel).or_raise()?;
        let reverse = Program::of(Kernels::Source(Arc::new(derivative.module)), signature, program.options.clone());
        let reverse = Py::new(py, reverse)?;
        let places = (derivative.parameters, derivative.needed);
        made().insert(request, (reverse.clone_ref(py), places.clone()));
        Ok((Launcher(reverse), places))
    }

    /// Scalars that are missing at the end, as the adjoints of results are, count as zero.
    #[pyo3(signature = (stream, arguments, prints = false))]
    fn launch<'py>(
        &self,
        py: Python<'py>,
        stream: &Stream,
        arguments: Vec<Bound<'py, PyAny>>,
        prints: bool,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let program = self.0.get();
        let mut all: Vec<Argument<'_>> = Vec::new();
        for (place, parameter) in program.signature.parameters.iter().enumerate() {
            all.push(match arguments.get(place).map(|own| own.cast::<Buffer>().map_err(|_| own)) {
                Some(Ok(buffer)) => (&buffer.get().array).into(),
                Some(Err(value)) => number(value, parameter.ty)?.into(),
                None => Constant::from_bits(parameter.ty, 0).into(),
            });
        }
        program.launch(py, stream, &all, prints)?.into_iter().map(|result| to_python(py, result)).collect()
    }
}
