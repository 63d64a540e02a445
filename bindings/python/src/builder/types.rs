//! Types as plain Python values: the name of a scalar's or a vector's, `(element, rows, columns)` for a fragment's, and
//! `(name, [(field, type), ...])` for a struct's.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use wavefit::{Fragment, Struct, Type};

use crate::errors::{OrRaise, bad_argument};
use crate::numbers::scalar_type;

pub fn read(described: &Bound<'_, PyAny>) -> PyResult<Type> {
    if let Ok(name) = described.extract::<PyBackedStr>() {
        return Type::named(&name).ok_or_else(|| bad_argument(format!("`{name}` is no type")));
    }
    if let Ok((element, rows, columns)) = described.extract::<(PyBackedStr, u32, u32)>() {
        return Ok(Fragment::new(scalar_type(&element)?, rows, columns).into());
    }
    let (name, fields): (PyBackedStr, Vec<(PyBackedStr, Bound<'_, PyAny>)>) = described.extract()?;
    let fields = fields.iter().map(|(name, ty)| Ok((&**name, read(ty)?))).collect::<PyResult<Vec<_>>>()?;
    Ok(Struct::new(&name, &fields).or_raise()?.into())
}

pub fn describe(py: Python<'_>, ty: Type) -> PyResult<Bound<'_, PyAny>> {
    match ty {
        Type::Fragment(own) => (own.element().name(), own.shape()[0], own.shape()[1]).into_bound_py_any(py),
        Type::Struct(own) => {
            let fields = own.fields().iter().map(|field| Ok((&field.name, describe(py, field.ty)?)));
            (own.name(), fields.collect::<PyResult<Vec<_>>>()?).into_bound_py_any(py)
        }
        _ => ty.to_string().into_bound_py_any(py),
    }
}
