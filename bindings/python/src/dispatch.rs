//! The call of a kernel. One whose code is ready, with arrays that its device can use as they are, never leaves Rust.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;
use wavefit::{Argument, Array, Constant};

use crate::buffer::borrow_host;
use crate::errors::bad_argument;
use crate::gradients;
use crate::matching::{Flat, Flats, Found, Guard, Matcher};
use crate::numbers::to_python;
use crate::overlap::Footprint;
use crate::program::Program;
use crate::stream::Stream;

static DEFAULT_STREAM: Mutex<Option<Py<Stream>>> = Mutex::new(None);

/// Sets where a kernel runs if neither its arrays nor a `with` say.
#[pyfunction]
pub fn set_default_stream(stream: Py<Stream>) {
    let _before = lock(&DEFAULT_STREAM).replace(stream);
}

/// No Python code runs while one of these is held.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Two guards whose values are arrays, and how they overlapped when the kernel was read, which its code relies on.
#[derive(FromPyObject)]
struct Overlap(usize, usize, String);

impl Overlap {
    fn holds(&self, found: &Found<'_>) -> bool {
        let footprint = |guard: usize| Footprint::of(found.get(guard)?);
        footprint(self.0).zip(footprint(self.1)).is_some_and(|(a, b)| a.overlap(&b) == self.2)
    }
}

/// A kernel as it was read for some kinds of arguments, and for what it found on the host.
#[pyclass(frozen, module = "wavefit._native")]
pub struct Specialization {
    #[pyo3(get)]
    program: Py<Program>,
    matchers: Vec<Matcher>,
    guards: Vec<Guard>,
    checks: Vec<Py<PyAny>>,
    overlaps: Vec<Overlap>,
    /// The guards whose values follow the arguments, and how each is passed.
    passed: Vec<usize>,
    passed_matchers: Vec<Matcher>,
    /// Makes the result from its numbers, unless it is `None` or a single number.
    finish: Option<Py<PyAny>>,
    /// What Python knows of it.
    #[pyo3(get)]
    reading: Py<PyAny>,
}

impl Specialization {
    fn flatten<'py>(&self, arguments: &Bound<'py, PyTuple>) -> Option<Flats<'py>> {
        let mut flats = Flats::new();
        (arguments.len() == self.matchers.len()).then_some(())?;
        self.matchers
            .iter()
            .zip(arguments.iter_borrowed())
            .try_for_each(|(own, value)| own.take(&value, &mut flats))?;
        Some(flats)
    }

    /// The values of its guards, if they and all else that it has built in still hold.
    fn follow<'py>(&self, arguments: &Bound<'py, PyTuple>) -> Option<Found<'py>> {
        let (py, found) = (arguments.py(), Guard::follow(&self.guards, arguments)?);
        let holds = |check: &Py<PyAny>| check.call0(py).and_then(|holds| holds.is_truthy(py)).unwrap_or(false);
        (self.overlaps.iter().all(|overlap| overlap.holds(&found)) && self.checks.iter().all(holds)).then_some(found)
    }

    fn passed_of<'a, 'py>(&'a self, found: &'a Found<'py>) -> impl Iterator<Item = &'a Bound<'py, PyAny>> {
        self.passed.iter().filter_map(|&guard| found.get(guard))
    }

    /// Launches, unless an array has to be copied or wrapped first, or the device has yet to be settled.
    fn run<'a, 'py: 'a>(
        &self,
        py: Python<'py>,
        mut flats: Flats<'py>,
        passed: impl Iterator<Item = &'a Bound<'py, PyAny>>,
        chosen: Option<&Stream>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let program = self.program.get();
        if self.passed_matchers.iter().zip(passed).any(|(own, value)| own.take(value, &mut flats).is_none()) {
            return Ok(None);
        }
        let mut homes = flats
            .iter()
            .filter_map(|flat| if let Flat::Device(own) = flat { Some(own.get().home.get()) } else { None });
        let default;
        let stream = match chosen.or_else(|| homes.next()) {
            Some(stream) => stream,
            None => {
                default = lock(&DEFAULT_STREAM).as_ref().map(|stream| stream.clone_ref(py));
                let Some(default) = &default else { return Ok(None) };
                default.get()
            }
        };
        if !homes.all(|home| home.shares_device(stream)) {
            return Ok(None);
        }
        let mut borrowed: Vec<Array> = Vec::new();
        for (flat, parameter) in flats.iter().zip(&program.signature.parameters) {
            let is_writable = match flat {
                Flat::Number(_) => true,
                Flat::Device(buffer) => buffer.get().writable,
                Flat::Host(host) => {
                    let Some(array) = borrow_host(stream, host)? else { return Ok(None) };
                    borrowed.push(array);
                    host.is_writable()
                }
            };
            if parameter.mutable && !is_writable {
                return Err(bad_argument(format!("the kernel writes `{}`, which is read-only", parameter.name)));
            }
        }
        program.warn_of_serial_loops(py, stream, &|place, axis| match flats.get(place)? {
            Flat::Number(number) => Some(number.to_i64()),
            Flat::Device(buffer) => buffer.get().array.shape().get(axis).map(|&length| length as i64),
            Flat::Host(_) => None,
        })?;
        if let Some(results) = gradients::record(py, &self.program, stream, &flats)? {
            return self.result(py, &results).map(Some);
        }
        let mut borrowed = borrowed.iter();
        let arguments = flats.iter().filter_map(|flat| match flat {
            Flat::Number(number) => Some(Argument::from(*number)),
            Flat::Device(buffer) => Some((&buffer.get().array).into()),
            Flat::Host(_) => borrowed.next().map(Into::into),
        });
        let results = program.launch(py, stream, &arguments.collect::<SmallVec<[_; 12]>>(), true)?;
        self.result(py, &results).map(Some)
    }

    fn result<'py>(&self, py: Python<'py>, results: &[Constant]) -> PyResult<Bound<'py, PyAny>> {
        let all = || PyTuple::new(py, results.iter().map(|&own| to_python(py, own)).collect::<PyResult<Vec<_>>>()?);
        match (&self.finish, results) {
            (Some(finish), _) => finish.bind(py).call1((all()?,)),
            (None, []) => Ok(py.None().into_bound(py)),
            (None, &[only]) => to_python(py, only),
            (None, _) => Ok(all()?.into_any()),
        }
    }
}

#[pymethods]
impl Specialization {
    #[new]
    fn new(program: Py<Program>, reading: &Bound<'_, PyAny>) -> PyResult<Specialization> {
        Ok(Specialization {
            program,
            matchers: Matcher::all(&reading.getattr("matchers")?)?,
            guards: reading.getattr("guards")?.try_iter()?.map(|own| Guard::new(&own?)).collect::<PyResult<_>>()?,
            checks: reading.getattr("checks")?.extract()?,
            overlaps: reading.getattr("overlaps")?.extract()?,
            passed: reading.getattr("passed")?.extract()?,
            passed_matchers: Matcher::all(&reading.getattr("passed_matchers")?)?,
            finish: reading.getattr("finish")?.extract()?,
            reading: reading.clone().unbind(),
        })
    }

    /// Launches with arrays that are all on the stream's device.
    fn launch<'py>(
        &self,
        stream: &Stream,
        arguments: &Bound<'py, PyTuple>,
        passed: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let run = |flats| self.run(arguments.py(), flats, passed.iter(), Some(stream));
        self.flatten(arguments)
            .map(run)
            .transpose()?
            .flatten()
            .ok_or_else(|| bad_argument("the arguments do not suit the kernel"))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        let mut all =
            self.guards.iter().flat_map(Guard::objects).chain(&self.checks).chain(&self.finish).chain([&self.reading]);
        all.try_for_each(|object| visit.call(object))
    }
}

/// The base of `wavefit.Kernel`, whose `_call_slowly` takes the calls that this cannot.
#[pyclass(frozen, subclass, module = "wavefit._native")]
pub struct Dispatcher {
    /// Gives the stream that a `with` has chosen, or `None`.
    chosen_stream: Py<PyAny>,
    specializations: Mutex<Arc<[Py<Specialization>]>>,
}

impl Dispatcher {
    fn find<'py, T>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        then: impl FnOnce(&Py<Specialization>, Flats<'py>, Found<'py>) -> T,
    ) -> Option<T> {
        let all = Arc::clone(&lock(&self.specializations));
        for own in all.iter() {
            if let Some(flats) = own.get().flatten(arguments)
                && let Some(found) = own.get().follow(arguments)
            {
                return Some(then(own, flats, found));
            }
        }
        None
    }
}

#[pymethods]
impl Dispatcher {
    #[new]
    fn new(chosen_stream: Py<PyAny>) -> Dispatcher {
        Dispatcher { chosen_stream, specializations: Mutex::default() }
    }

    #[pyo3(signature = (*arguments, **named))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        if named.is_none_or(|named| named.is_empty()) {
            let chosen = this.get().chosen_stream.bind(py).call0()?;
            let chosen = chosen.cast_exact::<Stream>().ok().map(Bound::get);
            let run =
                |own: &Py<Specialization>, flats, found| own.get().run(py, flats, own.get().passed_of(&found), chosen);
            if let Some(result) = this.get().find(arguments, run).transpose()?.flatten() {
                return Ok(result);
            }
        }
        this.call_method1(intern!(py, "_call_slowly"), (arguments, named))
    }

    /// The specialization that suits, and the values that it passes after the arguments.
    fn _find<'py>(&self, arguments: &Bound<'py, PyTuple>) -> Option<(Py<Specialization>, Vec<Bound<'py, PyAny>>)> {
        self.find(arguments, |own, _, found| {
            (own.clone_ref(arguments.py()), own.get().passed_of(&found).cloned().collect())
        })
    }

    /// Puts a specialization first, and keeps at most `most`.
    fn _add(&self, py: Python<'_>, new: Py<Specialization>, most: usize) {
        let _dropped_after_the_lock = {
            let mut all = lock(&self.specializations);
            let kept = [new].into_iter().chain(all.iter().map(|own| own.clone_ref(py))).take(most).collect();
            std::mem::replace(&mut *all, kept)
        };
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        // While a call holds the list too, its references are not this object's alone.
        let all = self.specializations.try_lock().ok().filter(|all| Arc::strong_count(all) == 1);
        all.iter().flat_map(|all| all.iter()).try_for_each(|own| visit.call(own))
    }

    fn __clear__(&self) {
        let _dropped_after_the_lock = { std::mem::take(&mut *lock(&self.specializations)) };
    }
}
