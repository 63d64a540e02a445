//! The algorithms on whole arrays, for `wf.sort` and its like.

use pyo3::prelude::*;
use wavefit::{Order, Reduction};

use crate::buffer::Buffer;
use crate::errors::{bad_argument, detached};
use crate::stream::Stream;

#[pyclass(frozen, module = "wavefit._native")]
pub struct Algorithms(wavefit::Algorithms);

fn reduction(name: &str) -> PyResult<Reduction> {
    match name {
        "sum" => Ok(Reduction::Sum),
        "min" => Ok(Reduction::Min),
        "max" => Ok(Reduction::Max),
        _ => Err(bad_argument(format!("values are combined by `sum`, `min` or `max`, not by `{name}`"))),
    }
}

fn written(buffer: &Buffer) -> PyResult<&wavefit::Array> {
    if buffer.writable { Ok(&buffer.array) } else { Err(bad_argument("this array is read-only")) }
}

#[pymethods]
impl Algorithms {
    #[new]
    fn new(home: &Stream) -> Algorithms {
        Algorithms(wavefit::Algorithms::new(&home.device))
    }

    fn reduce(&self, py: Python<'_>, on: &Stream, how: &str, x: &Buffer, result: &Buffer) -> PyResult<()> {
        let (how, result) = (reduction(how)?, written(result)?);
        detached(py, || self.0.reduce(&on.stream, how, &x.array, result))
    }

    fn scan(&self, py: Python<'_>, on: &Stream, how: &str, x: &Buffer, y: &Buffer, exclusive: bool) -> PyResult<()> {
        let scan = if exclusive { wavefit::Algorithms::exclusive_scan } else { wavefit::Algorithms::scan };
        let (how, y) = (reduction(how)?, written(y)?);
        detached(py, || scan(&self.0, &on.stream, how, &x.array, y))
    }

    fn select(
        &self,
        py: Python<'_>,
        on: &Stream,
        x: &Buffer,
        flags: &Buffer,
        y: &Buffer,
        count: &Buffer,
    ) -> PyResult<()> {
        let (y, count) = (written(y)?, written(count)?);
        detached(py, || self.0.select(&on.stream, &x.array, &flags.array, y, count))
    }

    fn sort(
        &self,
        py: Python<'_>,
        on: &Stream,
        keys: &Buffer,
        values: Option<&Buffer>,
        descending: bool,
    ) -> PyResult<()> {
        let order = if descending { Order::Descending } else { Order::Ascending };
        let (keys, values) = (written(keys)?, values.map(written).transpose()?);
        detached(py, || self.0.sort(&on.stream, order, keys, values))
    }
}
