//! What a call's arguments, and the objects that a kernel reaches from them, must be for its code to be used again.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyFloat, PyTuple, PyType};
use smallvec::SmallVec;
use wavefit::{Constant, Scalar};

use crate::buffer::Buffer;
use crate::errors::bad_argument;
use crate::ndarray::NdArray;
use crate::numbers::{scalar_type, to_constant};

/// Equality that tells `(1,)` from `(1.0,)`, and `0.0` from `-0.0`.
fn is_alike(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> bool {
    if a.is(b) || !a.get_type().is(b.get_type()) {
        return a.is(b);
    }
    match (a.cast::<PyTuple>(), b.cast::<PyTuple>(), a.cast::<PyFloat>()) {
        (Ok(a), Ok(b), _) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_alike(&a, &b)),
        (.., Ok(a)) => b.extract::<f64>().is_ok_and(|b| a.value().to_bits() == b.to_bits()),
        _ => a.eq(b).unwrap_or(false),
    }
}

/// What one value must be. Numbers and arrays are passed to the kernel.
pub enum Matcher {
    Any,
    Same(Py<PyAny>),
    Alike(Py<PyAny>),
    Class(Py<PyType>),
    /// With a class, if the type was inferred from that.
    Number(Scalar, Option<Py<PyType>>),
    /// A sequence, likewise.
    Items(Vec<Matcher>, Option<Py<PyType>>),
    /// A type and a rank, and the shape of an element unless an annotation has settled that.
    Array(Scalar, usize, Option<Vec<usize>>),
}

/// An argument as the IR's kernel takes it.
pub enum Flat<'py> {
    Number(Constant),
    Device(Bound<'py, Buffer>),
    Host(NdArray<'py>),
}

pub type Flats<'py> = SmallVec<[Flat<'py>; 6]>;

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
    /// From a kind and two details.
    pub fn new(description: &Bound<'_, PyAny>) -> PyResult<Matcher> {
        let (kind, first, second): (PyBackedStr, Bound<'_, PyAny>, Bound<'_, PyAny>) = description.extract()?;
        let ty = || scalar_type(&first.extract::<PyBackedStr>()?);
        Ok(match &*kind {
            "any" => Matcher::Any,
            "same" => Matcher::Same(first.unbind()),
            "alike" => Matcher::Alike(first.unbind()),
            "class" => Matcher::Class(first.extract()?),
            "number" => Matcher::Number(ty()?, second.extract()?),
            "array" => {
                let (rank, element_shape) = second.extract()?;
                Matcher::Array(ty()?, rank, element_shape)
            }
            "items" => Matcher::Items(Matcher::all(&first)?, second.extract()?),
            _ => return Err(bad_argument(format!("`{kind}` is no kind of matcher: a fault in Wavefit"))),
        })
    }

    pub fn all(descriptions: &Bound<'_, PyAny>) -> PyResult<Vec<Matcher>> {
        descriptions.try_iter()?.map(|own| Matcher::new(&own?)).collect()
    }

    pub fn take<'py>(&self, value: &Bound<'py, PyAny>, flats: &mut Flats<'py>) -> Option<()> {
        match self {
            Matcher::Class(class) | Matcher::Number(_, Some(class)) | Matcher::Items(_, Some(class))
                if !value.get_type().is(class) =>
            {
                return None;
            }
            Matcher::Any | Matcher::Class(_) => {}
            Matcher::Same(own) => value.is(own).then_some(())?,
            Matcher::Alike(own) => is_alike(own.bind(value.py()), value).then_some(())?,
            Matcher::Number(ty, _) => flats.push(Flat::Number(to_constant(value, *ty)?)),
            Matcher::Array(ty, rank, element_shape) => {
                let (flat, ..) = flat_array(value).filter(|own| (own.1, own.2) == (*ty, *rank))?;
                let found = if let Flat::Device(buffer) = &flat { buffer.get().element_shape() } else { &[] };
                element_shape.as_ref().is_none_or(|wanted| wanted == found).then_some(())?;
                flats.push(flat);
            }
            Matcher::Items(items, _) => {
                (value.len().ok()? == items.len()).then_some(())?;
                items.iter().zip(value.try_iter().ok()?).try_for_each(|(own, item)| own.take(&item.ok()?, flats))?;
            }
        }
        Some(())
    }
}

/// Where a guard's value comes from.
#[derive(FromPyObject)]
enum Origin {
    /// A function of an earlier guard's value, such as an `attrgetter`.
    Step(usize, Py<PyAny>),
    #[pyo3(transparent)]
    Fixed((Py<PyAny>,)),
    Argument(usize),
}

/// One of the values that a kernel has found on the host.
pub struct Guard {
    origin: Origin,
    matcher: Matcher,
    /// An earlier guard whose value must be this very object.
    twin: Option<usize>,
}

/// The value of each guard.
pub type Found<'py> = SmallVec<[Bound<'py, PyAny>; 24]>;

impl Guard {
    pub fn new(description: &Bound<'_, PyAny>) -> PyResult<Guard> {
        let (origin, matcher, twin): (Origin, Bound<'_, PyAny>, Option<usize>) = description.extract()?;
        Ok(Guard { origin, matcher: Matcher::new(&matcher)?, twin })
    }

    /// Follows them all, unless one does not hold.
    pub fn follow<'py>(guards: &[Guard], arguments: &Bound<'py, PyTuple>) -> Option<Found<'py>> {
        let (py, mut found, mut unused) = (arguments.py(), Found::new(), Flats::new());
        for Guard { origin, matcher, twin } in guards {
            let value = match origin {
                Origin::Step(parent, step) => step.bind(py).call1((found.get(*parent)?,)).ok()?,
                Origin::Fixed((value,)) => value.bind(py).clone(),
                Origin::Argument(place) => arguments.get_item(*place).ok()?,
            };
            twin.is_none_or(|twin| found.get(twin).is_some_and(|own| own.is(&value))).then_some(())?;
            matcher.take(&value, &mut unused)?;
            unused.clear();
            found.push(value);
        }
        Some(found)
    }

    /// What may lead back to a kernel, for the garbage collector.
    pub fn objects(&self) -> impl Iterator<Item = &Py<PyAny>> {
        let origin = match &self.origin {
            Origin::Step(_, own) | Origin::Fixed((own,)) => Some(own),
            Origin::Argument(_) => None,
        };
        let expected = match &self.matcher {
            Matcher::Same(own) | Matcher::Alike(own) => Some(own),
            Matcher::Class(own) => Some(own.as_any()),
            _ => None,
        };
        origin.into_iter().chain(expected)
    }
}
