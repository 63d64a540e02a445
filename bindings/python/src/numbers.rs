//! Numbers and their types, between Python and Wavefit.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavefit::{Constant, Scalar, Signature};

use crate::errors::bad_argument;

pub fn scalar_type(name: &str) -> PyResult<Scalar> {
    Scalar::named(name).ok_or_else(|| bad_argument(format!("`{name}` is no type")))
}

/// A Python number as a constant of this type, unless it would change by more than rounding.
pub fn to_constant(number: &Bound<'_, PyAny>, ty: Scalar) -> Option<Constant> {
    if ty.is_float() {
        return number.extract::<f64>().ok().map(|value| Constant::from(value).cast(ty));
    }
    // Before NumPy 2.3, taking its truth values for integers gives a warning.
    if ty == Scalar::Bool
        && let Ok(truth) = number.extract::<bool>()
    {
        return Some(truth.into());
    }
    let whole = (number.extract::<i64>().map(i128::from))
        .or_else(|_| number.extract::<u64>().map(i128::from))
        .or_else(|_| number.extract::<bool>().map(i128::from))
        .ok()?;
    let (least, greatest) = ty.integer_range();
    (least..=greatest).contains(&whole).then(|| Constant::from_bits(ty, whole as u64))
}

pub fn to_python(py: Python<'_>, constant: Constant) -> PyResult<Bound<'_, PyAny>> {
    match constant.ty() {
        Scalar::Bool => (constant.bits() != 0).into_bound_py_any(py),
        ty if ty.is_float() => constant.to_f64().into_bound_py_any(py),
        ty if ty.is_signed() => constant.to_i64().into_bound_py_any(py),
        _ => constant.bits().into_bound_py_any(py),
    }
}

/// Numbers by name, as constants of the types that a kernel's sizes and scalar parameters have.
pub fn named_inputs(signature: &Signature, numbers: &Bound<'_, PyDict>) -> PyResult<Vec<(String, Constant)>> {
    let input = |(name, number): (Bound<'_, PyAny>, Bound<'_, PyAny>)| {
        let name: String = name.extract()?;
        let scalar = signature.parameters.iter().find(|own| own.name == name && !own.is_array()).map(|own| own.ty);
        let ty = scalar.or(signature.sizes.contains(&name).then_some(Scalar::I64));
        let ty = ty.ok_or_else(|| bad_argument(format!("`{}` has no size or number `{name}`", signature.kernel)))?;
        let unfit = || bad_argument(format!("`{name}` must be a number that fits {ty}, not {number:?}"));
        to_constant(&number, ty).ok_or_else(unfit).map(|value| (name, value))
    };
    numbers.iter().map(input).collect()
}
