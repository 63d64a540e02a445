//! Devices, which Python holds by their streams, and events and graphs.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavefit::Device;

use crate::errors::{OrRaise, detached};

/// A stream and its device. Streams of one opened device share the `Arc`, by which it is told from others.
#[pyclass(frozen, module = "wavefit._native")]
pub struct Stream {
    pub device: Arc<Device>,
    pub stream: wavefit::Stream,
}

impl Stream {
    pub fn shares_device(&self, other: &Stream) -> bool {
        Arc::ptr_eq(&self.device, &other.device)
    }

    fn beside(&self, stream: wavefit::Stream) -> Stream {
        Stream { device: Arc::clone(&self.device), stream }
    }
}

#[pymethods]
impl Stream {
    /// Opens a device, and gives its default stream.
    #[staticmethod]
    fn open(py: Python<'_>, name: &str) -> PyResult<Stream> {
        let device = detached(py, || Device::open(name))?;
        Ok(Stream { stream: device.default_stream(), device: Arc::new(device) })
    }

    #[getter]
    fn device_id(&self) -> &str {
        &self.device.info().id
    }

    fn device_facts<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (info, facts) = (self.device.info(), PyDict::new(py));
        facts.set_item("name", &info.name)?;
        facts.set_item("target", info.target.to_string())?;
        facts.set_item("memory_bytes", info.memory_bytes)?;
        facts.set_item("host_memory", info.host_memory)?;
        facts.set_item("passed_over", self.device.passed_over().map(ToString::to_string))?;
        Ok(facts)
    }

    fn synchronize_device(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.device.synchronize())
    }

    fn release_temporaries(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || {
            self.device.release_temporaries();
            Ok(())
        })
    }

    fn start_profile(&self) -> PyResult<()> {
        self.device.start_profile().or_raise()
    }

    /// The table, and the trace in Chrome's format.
    fn finish_profile(&self, py: Python<'_>) -> PyResult<(String, String)> {
        detached(py, || self.device.finish_profile().map(|profile| (profile.to_string(), profile.chrome_trace())))
    }

    fn create(&self) -> PyResult<Stream> {
        Ok(self.beside(self.device.create_stream().or_raise()?))
    }

    fn borrow(&self, raw: usize) -> PyResult<Stream> {
        // SAFETY: the handle is another library's word that this is its live stream, as DLPack has it.
        Ok(self.beside(unsafe { self.device.borrow_stream(raw) }.or_raise()?))
    }

    #[getter]
    fn raw(&self) -> usize {
        self.stream.raw()
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.stream.synchronize())
    }

    fn record(&self) -> PyResult<Event> {
        self.stream.record().map(Event).or_raise()
    }

    fn wait(&self, py: Python<'_>, event: &Event) -> PyResult<()> {
        detached(py, || self.stream.wait(&event.0))
    }

    fn begin_capture(&self) -> PyResult<()> {
        self.stream.begin_capture().or_raise()
    }

    fn end_capture(&self, py: Python<'_>) -> PyResult<Graph> {
        detached(py, || self.stream.end_capture().map(Graph))
    }
}

#[pyfunction]
pub fn device_names(py: Python<'_>) -> PyResult<Vec<String>> {
    detached(py, || Ok(Device::all()?.iter().map(|device| device.info().id.clone()).collect()))
}

/// A point in a stream's work.
#[pyclass(frozen, module = "wavefit")]
pub struct Event(wavefit::Event);

#[pymethods]
impl Event {
    /// Waits for it.
    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        detached(py, || self.0.synchronize())
    }

    /// Whether it has happened.
    fn is_done(&self) -> PyResult<bool> {
        self.0.is_done().or_raise()
    }

    /// Waits for both events, and gives the time between them on the device.
    fn seconds_since(&self, py: Python<'_>, start: &Event) -> PyResult<f64> {
        detached(py, || Ok(self.0.elapsed_since(&start.0)?.as_secs_f64()))
    }
}

#[pyclass(frozen, module = "wavefit._native")]
pub struct Graph(wavefit::Graph);

#[pymethods]
impl Graph {
    fn launch(&self, py: Python<'_>, stream: &Stream) -> PyResult<()> {
        detached(py, || self.0.launch(&stream.stream))
    }
}
