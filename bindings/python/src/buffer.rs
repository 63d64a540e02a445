//! Arrays on a device. `wavefit.Array` is a subclass.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use wavefit::{Array, Grain};

use crate::dlpack;
use crate::errors::{OrRaise, bad_argument, detached};
use crate::ndarray::NdArray;
use crate::numbers::scalar_type;
use crate::stream::Stream;

#[pyclass(frozen, subclass, module = "wavefit._native")]
pub struct Buffer {
    pub array: Array,
    /// The default stream of its device.
    #[pyo3(get, name = "_home")]
    pub home: Py<Stream>,
    /// Whether kernels may write it.
    #[pyo3(get)]
    pub writable: bool,
    /// How many of its last axes make up a vector or a matrix.
    element_rank: usize,
    /// Whether another library can write its memory. All views of that memory share this.
    is_exposed: Arc<AtomicBool>,
}

impl Buffer {
    /// One in memory that is not Wavefit's.
    pub fn foreign(array: Array, home: Py<Stream>, writable: bool) -> Buffer {
        Buffer { array, home, writable, element_rank: 0, is_exposed: Arc::new(true.into()) }
    }

    fn with(&self, py: Python<'_>, array: Array) -> Buffer {
        let (home, is_exposed) = (self.home.clone_ref(py), Arc::clone(&self.is_exposed));
        Buffer { array, home, writable: self.writable, element_rank: 0, is_exposed }
    }

    pub fn element_shape(&self) -> &[usize] {
        let shape = self.array.shape();
        &shape[shape.len().saturating_sub(self.element_rank)..]
    }
}

/// A NumPy array's own memory, if the device can use that.
pub fn borrow_host(stream: &Stream, host: &NdArray<'_>) -> PyResult<Option<Array>> {
    let Some(strides) = host.strides().filter(|_| stream.device.info().host_memory) else { return Ok(None) };
    let owner = host.object.clone().unbind();
    // SAFETY: the device's memory is the host's, and NumPy keeps an array's elements while the array lives.
    let array =
        unsafe { stream.device.borrow_owned(host.address, host.ty, &host.shape, &strides, Grain::Coarse, owner) };
    array.map(Some).or_raise()
}

fn dense_host<'py>(host: &Bound<'py, PyAny>) -> PyResult<(NdArray<'py>, usize)> {
    let found = NdArray::of(host).and_then(|host| host.dense_bytes().map(|bytes| (host, bytes)));
    found.ok_or_else(|| bad_argument("a copy needs a row-major NumPy array"))
}

#[pymethods]
impl Buffer {
    #[new]
    #[pyo3(signature = (other, element_rank = 0))]
    fn new(py: Python<'_>, other: &Buffer, element_rank: usize) -> Buffer {
        Buffer { element_rank, ..other.with(py, other.array.clone()) }
    }

    #[staticmethod]
    fn _allocate(py: Python<'_>, home: Py<Stream>, ty: &str, shape: Vec<usize>, zeroed: bool) -> PyResult<Buffer> {
        let (device, ty) = (&home.get().device, scalar_type(ty)?);
        let array = detached(py, || if zeroed { device.zeros(ty, &shape) } else { device.allocate(ty, &shape) })?;
        Ok(Buffer { array, home, writable: true, element_rank: 0, is_exposed: Arc::default() })
    }

    /// When the last of its views is dropped, only `on` may still have work on it.
    #[staticmethod]
    fn _temporary(py: Python<'_>, home: Py<Stream>, on: &Stream, ty: &str, shape: Vec<usize>) -> PyResult<Buffer> {
        let ty = scalar_type(ty)?;
        let array = detached(py, || on.device.temporary(&on.stream, ty, &shape))?;
        Ok(Buffer { array, home, writable: true, element_rank: 0, is_exposed: Arc::default() })
    }

    #[staticmethod]
    fn _borrow_host(home: Py<Stream>, host: &Bound<'_, PyAny>) -> PyResult<Option<Buffer>> {
        let Some(host) = NdArray::of(host) else { return Ok(None) };
        let writable = host.is_writable();
        Ok(borrow_host(home.get(), &host)?.map(|array| Buffer::foreign(array, home, writable)))
    }

    #[staticmethod]
    fn _from_address(
        home: Py<Stream>,
        address: u64,
        ty: &str,
        layout: (Vec<usize>, Vec<isize>),
        writable: bool,
        owner: Py<PyAny>,
    ) -> PyResult<Buffer> {
        let (device, ty, (shape, strides)) = (&home.get().device, scalar_type(ty)?, layout);
        // SAFETY: that the memory is there while its owner lives is the caller's word, as for `ctypes`.
        let array = unsafe { device.borrow_owned(address, ty, &shape, &strides, device.grain_of(address), owner) };
        Ok(Buffer::foreign(array.or_raise()?, home, writable))
    }

    #[staticmethod]
    fn _from_capsule(home: Py<Stream>, capsule: &Bound<'_, PyAny>) -> PyResult<Buffer> {
        let (array, writable) = dlpack::import(&home.get().device, capsule)?;
        Ok(Buffer::foreign(array, home, writable))
    }

    fn _to_capsule<'py>(&self, py: Python<'py>, device: (i32, i32), versioned: bool) -> PyResult<Bound<'py, PyAny>> {
        self.is_exposed.store(true, Ordering::Relaxed);
        dlpack::export(py, &self.array, device, versioned, self.writable)
    }

    #[getter]
    fn _is_exposed(&self) -> bool {
        self.is_exposed.load(Ordering::Relaxed)
    }

    #[getter]
    fn _type_name(&self) -> &'static str {
        self.array.ty().name()
    }

    /// The address, in its device's memory, of the element whose indices are all zero.
    #[getter]
    fn address(&self) -> u64 {
        self.array.address()
    }

    #[getter]
    fn _element_shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.element_shape())
    }

    /// Its length along each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.array.shape())
    }

    /// The step along each axis, in elements.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.array.strides())
    }

    fn _view(&self, py: Python<'_>, offset: isize, shape: Vec<usize>, strides: Vec<isize>) -> PyResult<Buffer> {
        Ok(self.with(py, self.array.view(offset, &shape, &strides).or_raise()?))
    }

    fn _reinterpret(&self, py: Python<'_>, ty: &str) -> PyResult<Buffer> {
        Ok(self.with(py, self.array.reinterpret(scalar_type(ty)?).or_raise()?))
    }

    fn _read_into(&self, py: Python<'_>, host: &Bound<'_, PyAny>) -> PyResult<()> {
        let ((host, length), bytes) = (dense_host(host)?, detached(py, || self.array.to_bytes())?);
        if length != bytes.len() || !host.is_writable() {
            return Err(bad_argument("a copy needs a writable NumPy array of the same size"));
        }
        // SAFETY: the NumPy array is alive, writable, and has exactly this many bytes from its address on.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), host.address as *mut u8, length) };
        Ok(())
    }

    fn _write(&self, py: Python<'_>, host: &Bound<'_, PyAny>) -> PyResult<()> {
        let (host, length) = dense_host(host)?;
        // SAFETY: the NumPy array outlives this call, and has this many bytes from its address on, which is never null.
        let bytes = unsafe { std::slice::from_raw_parts(host.address as *const u8, length) };
        detached(py, || self.array.copy_from_bytes(bytes))
    }

    fn _copy(&self, py: Python<'_>, stream: &Stream, source: &Buffer) -> PyResult<()> {
        detached(py, || stream.stream.copy(&self.array, &source.array))
    }
}
