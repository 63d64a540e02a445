//! Compiled code to look at.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavefit::{Error, Resources};

use crate::errors::{OrRaise, detached};

#[pyclass(frozen, module = "wavefit._native")]
pub struct Code(pub wavefit::Code);

/// `None` for a figure that the target's code does not have.
fn if_known<T>(figure: wavefit::Result<T>) -> PyResult<Option<T>> {
    if matches!(figure, Err(Error::NotKnown { .. })) { Ok(None) } else { figure.map(Some).or_raise() }
}

#[pymethods]
impl Code {
    fn tasks<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let mut rows = Vec::new();
        for (task, grid) in self.0.tasks() {
            let row = PyDict::new(py);
            row.set_item("task", task.symbol())?;
            row.set_item("shape", task.shape().to_string())?;
            row.set_item("grid", grid.map(<(u32, u32, u32)>::from))?;
            row.set_item("block", <(u32, u32, u32)>::from(task.block()))?;
            row.set_item("width", task.width())?;
            row.set_item("mapping", task.mapping())?;
            row.set_item("obstacles", task.obstacles())?;
            if let Some(resources) = if_known(task.resources())? {
                macro_rules! copy {
                    ($($field:ident)*) => {
                        let Resources { $($field,)* .. } = resources;
                        $(row.set_item(stringify!($field), $field)?;)*
                    };
                }
                copy!(sgprs user_sgprs vgprs agprs spills lds_bytes scratch_bytes kernarg_bytes waves_per_simd);
            }
            if let Some(count) = if_known(task.instruction_count())? {
                row.set_item("instructions", count)?;
            }
            rows.push(row);
        }
        Ok(rows)
    }

    fn assembly(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        detached(py, || self.0.tasks().map(|(task, _)| task.assembly()).collect())
    }

    fn llvm_ir(&self, py: Python<'_>) -> PyResult<String> {
        detached(py, || self.0.llvm_ir())
    }
}
