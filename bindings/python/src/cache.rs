//! The compiler's cache, for readings of kernels.

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use wavefit_cache::{Cache, Key};

use crate::errors::detached;

fn key_of(description: &[u8]) -> Key {
    Key::of(&("python", description))
}

#[pyfunction]
pub fn cached<'py>(py: Python<'py>, description: &[u8]) -> PyResult<Option<Bound<'py, PyBytes>>> {
    let found = detached(py, || Ok(Cache::shared().get(&key_of(description))))?;
    Ok(found.map(|bytes| PyBytes::new(py, &bytes)))
}

#[pyfunction]
pub fn cache(py: Python<'_>, description: &[u8], bytes: &[u8]) -> PyResult<()> {
    detached(py, || {
        Cache::shared().put(&key_of(description), bytes);
        Ok(())
    })
}
