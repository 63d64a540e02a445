//! The call of a kernel. One whose code is ready, with arrays that its device can use as they are, never leaves Rust.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;
use wavefit::{Argument, Array, Constant, Scalar};

use crate::buffer::{Buffer, borrow_host};
use crate::errors::bad_argument;
use crate::ndarray::NdArray;
use crate::numbers::{scalar_type, to_constant, to_python};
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

/// A value that was built into the code.
#[derive(FromPyObject)]
struct Expected(Py<PyAny>, bool);

impl Expected {
    fn is_met_by(&self, value: &Bound<'_, PyAny>) -> bool {
        let Expected(own, equal_will_do) = self;
        value.is(own) || (*equal_will_do && is_alike(own.bind(value.py()), value))
    }
}

/// Equality that tells `(1,)` from `(1.0,)`, and `0.0` from `-0.0`.
fn is_alike(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> bool {
    if !a.get_type().is(b.get_type()) {
        return false;
    }
    match (a.cast::<PyTuple>(), b.cast::<PyTuple>(), a.cast::<pyo3::types::PyFloat>()) {
        (Ok(a), Ok(b), _) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(&a, &b)),
        (.., Ok(a)) => b.extract::<f64>().is_ok_and(|b| a.value().to_bits() == b.to_bits()),
        _ => a.is(b) || a.eq(b).unwrap_or(false),
    }
}

/// What one argument must be.
enum Matcher {
    /// With a class, if the type was inferred from that.
    Number(Scalar, Option<Py<PyType>>),
    /// A sequence, likewise.
    Items(Vec<Matcher>, Option<Py<PyType>>),
    /// A type and a rank, and the shape of an element unless an annotation has settled that.
    Array(Scalar, usize, Option<Vec<usize>>),
    Constant(Expected),
}

/// An argument as the IR's kernel takes it.
enum Flat<'py> {
    Number(Constant),
    Device(Bound<'py, Buffer>),
    Host(NdArray<'py>),
}

type Flats<'py> = SmallVec<[Flat<'py>; 6]>;

fn flat_array<'py>(value: &Bound<'py, PyAny>) -> Option<(Flat<'py>, Scalar, usize)> {
    if let Ok(buffer) = value.cast::<Buffer>() {
        let array = &buffer.get().array;
        return Some((Flat::Device(buffer.clone()), array.ty(), array.shape().len()));
    }
    let host = NdArray::of(value)?;
    let (ty, rank) = (host.ty, host.shape.len());
    Some((Flat::Host(host), ty, rank))
}

impl Matcher {
    fn new(description: &Bound<'_, PyAny>) -> PyResult<Matcher> {
        let (kind, first, second): (PyBackedStr, Bound<'_, PyAny>, Bound<'_, PyAny>) = description.extract()?;
        let ty = || scalar_type(&first.extract::<PyBackedStr>()?);
        Ok(match &*kind {
            "number" => Matcher::Number(ty()?, second.extract()?),
            "array" => {
                let (rank, element_shape) = second.extract()?;
                Matcher::Array(ty()?, rank, element_shape)
            }
            "items" => Matcher::Items(
                first.try_iter()?.map(|item| Matcher::new(&item?)).collect::<PyResult<_>>()?,
                second.extract()?,
            ),
            _ => Matcher::Constant(Expected(first.unbind(), second.extract()?)),
        })
    }

    fn take<'py>(&self, value: &Bound<'py, PyAny>, flats: &mut Flats<'py>) -> Option<()> {
        match self {
            Matcher::Number(_, Some(class)) | Matcher::Items(_, Some(class)) if !value.get_type().is(class) => {
                return None;
            }
            Matcher::Number(ty, _) => flats.push(Flat::Number(to_constant(value, *ty)?)),
            Matcher::Array(ty, rank, element_shape) => {
                let (flat, ..) = flat_array(value).filter(|own| (own.1, own.2) == (*ty, *rank))?;
                let found = if let Flat::Device(buffer) = &flat { buffer.get().element_shape() } else { &[] };
                element_shape.as_ref().is_none_or(|wanted| wanted == found).then_some(())?;
                flats.push(flat);
            }
            Matcher::Constant(expected) => expected.is_met_by(value).then_some(())?,
            Matcher::Items(items, _) => {
                (value.len().ok()? == items.len()).then_some(())?;
                items.iter().zip(value.try_iter().ok()?).try_for_each(|(own, item)| own.take(&item.ok()?, flats))?;
            }
        }
        Some(())
    }
}

/// An array that an [`Overlap`] is about.
#[derive(FromPyObject)]
enum Operand {
    Argument(usize),
    Captured(Py<PyAny>),
}

/// How two arrays overlapped when the kernel was read, which its code relies on.
#[derive(FromPyObject)]
struct Overlap(Operand, Operand, String);

impl Overlap {
    fn holds(&self, arguments: &Bound<'_, PyTuple>) -> bool {
        let footprint = |operand: &Operand| match operand {
            Operand::Argument(place) => Footprint::of(&arguments.get_item(*place).ok()?),
            Operand::Captured(array) => Footprint::of(array.bind(arguments.py())),
        };
        footprint(&self.0).zip(footprint(&self.1)).is_some_and(|(a, b)| a.overlap(&b) == self.2)
    }
}

/// A kernel as it was read for some kinds of arguments, and for the values that the names outside it had.
#[pyclass(frozen, module = "wavefit._native")]
pub struct Specialization {
    #[pyo3(get)]
    program: Py<Program>,
    matchers: Vec<Matcher>,
    entries: Vec<(Py<PyDict>, Py<PyString>, Expected)>,
    attributes: Vec<(Py<PyAny>, Py<PyString>, Expected)>,
    checks: Vec<Py<PyAny>>,
    overlaps: Vec<Overlap>,
    /// The places of some integer arguments, and whether each was negative.
    signs: Vec<(usize, bool)>,
    /// The arrays that it names, which follow the arguments.
    captured: Py<PyTuple>,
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

    fn is_current(&self, arguments: &Bound<'_, PyTuple>) -> bool {
        let py = arguments.py();
        let is_negative = |place: usize| arguments.get_item(place)?.lt(0);
        let is_met = |found: Option<Bound<'_, PyAny>>, own: &Expected| found.is_some_and(|value| own.is_met_by(&value));
        self.entries.iter().all(|(names, name, own)| is_met(names.bind(py).get_item(name).ok().flatten(), own))
            && self.attributes.iter().all(|(holder, name, own)| is_met(holder.bind(py).getattr(name).ok(), own))
            && self.overlaps.iter().all(|overlap| overlap.holds(arguments))
            && self.signs.iter().all(|&(place, was)| is_negative(place).is_ok_and(|is| is == was))
            && self.checks.iter().all(|check| check.call0(py).and_then(|holds| holds.is_truthy(py)).unwrap_or(false))
    }

    /// Launches, unless an array has to be copied or wrapped first, or the device has yet to be settled.
    fn run<'py>(
        &self,
        mut flats: Flats<'py>,
        captured: &Bound<'py, PyTuple>,
        chosen: Option<&Stream>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, program) = (captured.py(), self.program.get());
        for array in captured.iter_borrowed() {
            let Some((flat, ..)) = flat_array(&array) else { return Ok(None) };
            flats.push(flat);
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
        let mut borrowed = borrowed.iter();
        let arguments = flats.iter().filter_map(|flat| match flat {
            Flat::Number(number) => Some(Argument::from(*number)),
            Flat::Device(buffer) => Some((&buffer.get().array).into()),
            Flat::Host(_) => borrowed.next().map(Into::into),
        });
        let results = program.launch(py, stream, &arguments.collect::<SmallVec<[_; 12]>>())?;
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
        let matchers = reading.getattr("matchers")?.try_iter()?.map(|own| Matcher::new(&own?));
        Ok(Specialization {
            program,
            matchers: matchers.collect::<PyResult<_>>()?,
            entries: reading.getattr("entries")?.extract()?,
            attributes: reading.getattr("attributes")?.extract()?,
            checks: reading.getattr("checks")?.extract()?,
            overlaps: reading.getattr("overlaps")?.extract()?,
            signs: reading.getattr("signs")?.extract()?,
            captured: reading.getattr("captured")?.extract()?,
            finish: reading.getattr("finish")?.extract()?,
            reading: reading.clone().unbind(),
        })
    }

    /// Launches with arrays that are all on the stream's device.
    fn launch<'py>(
        &self,
        stream: &Stream,
        arguments: &Bound<'py, PyTuple>,
        captured: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let result = self.flatten(arguments).map(|flats| self.run(flats, captured, Some(stream))).transpose()?;
        result.flatten().ok_or_else(|| bad_argument("the arguments do not suit the kernel"))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        fn constants<'a>(matcher: &'a Matcher, all: &mut Vec<&'a Py<PyAny>>) {
            match matcher {
                Matcher::Constant(expected) => all.push(&expected.0),
                Matcher::Items(items, _) => items.iter().for_each(|item| constants(item, all)),
                Matcher::Number(..) | Matcher::Array(..) => {}
            }
        }
        let mut all = vec![&self.reading, self.captured.as_any()];
        all.extend(self.checks.iter().chain(&self.finish));
        all.extend(self.entries.iter().flat_map(|(names, _, expected)| [names.as_any(), &expected.0]));
        all.extend(self.attributes.iter().flat_map(|(holder, _, expected)| [holder, &expected.0]));
        for operand in self.overlaps.iter().flat_map(|Overlap(a, b, _)| [a, b]) {
            if let Operand::Captured(array) = operand {
                all.push(array);
            }
        }
        self.matchers.iter().for_each(|matcher| constants(matcher, &mut all));
        all.into_iter().try_for_each(|object| visit.call(object))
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
        then: impl FnOnce(&Py<Specialization>, Flats<'py>) -> T,
    ) -> Option<T> {
        let all = Arc::clone(&lock(&self.specializations));
        let suits = |own: &Specialization| own.flatten(arguments).filter(|_| own.is_current(arguments));
        all.iter().find_map(|own| suits(own.get()).map(|flats| (own, flats))).map(|(own, flats)| then(own, flats))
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
            let run = |own: &Py<Specialization>, flats| own.get().run(flats, own.get().captured.bind(py), chosen);
            if let Some(result) = this.get().find(arguments, run).transpose()?.flatten() {
                return Ok(result);
            }
        }
        this.call_method1(intern!(py, "_call_slowly"), (arguments, named))
    }

    fn _find(&self, arguments: &Bound<'_, PyTuple>) -> Option<Py<Specialization>> {
        self.find(arguments, |own, _| own.clone_ref(arguments.py()))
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
