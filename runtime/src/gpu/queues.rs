//! A GPU's streams, events, graphs and pinned memory.

use std::ptr::{self, with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::api::{self, call};
use super::context::{Context, Owned};
use super::device::out_of_memory;
use super::{Vendor, library};
use crate::driver::DeviceError;
use crate::queues::{Enqueue, Handle, Queues, Resource, Transfer};

/// A query's answer.
fn is_ready(outcome: Result<(), DeviceError>) -> Result<bool, DeviceError> {
    match outcome {
        Err(error) if error.status() == Some(api::ERROR_NOT_READY) => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// The user's way round a library whose graphs go wrong.
fn allows_native_graphs() -> Result<bool, DeviceError> {
    const VARIABLE: &str = "WAVEFIT_NATIVE_GRAPHS";
    match library::variable(VARIABLE) {
        Some(value) if value == "0" => Ok(false),
        Some(value) if value != "1" => {
            Err(DeviceError::BadSetting { reason: format!("{VARIABLE} is `{}`, and not 0 or 1", value.display()) })
        }
        _ => Ok(true),
    }
}

impl<V: Vendor> Context<V> {
    fn create_stream_with(&self, flags: u32) -> Result<Handle, DeviceError> {
        if let Some(stream) = self.streams.take(flags) {
            return Ok(stream);
        }
        let mut stream = 0;
        // SAFETY: the handle is ours to write.
        self.on_device(|| unsafe { call!(self, create_stream(&mut stream, flags)) }).map(|()| stream)
    }
}

impl<V: Vendor> Queues for Context<V> {
    fn create_stream(&self) -> Result<Handle, DeviceError> {
        self.create_stream_with(api::STREAM_BLOCKING)
    }

    fn expect_foreign_streams(&self) {
        self.has_foreign_streams.store(true, Ordering::Relaxed);
    }

    unsafe fn synchronize_stream(&self, stream: Handle) -> Result<(), DeviceError> {
        // SAFETY: the caller vouches for the stream.
        let waited = self.on_device(|| unsafe { call!(self, synchronize_stream(stream)) });
        self.report_deferred().and(waited)
    }

    unsafe fn is_idle(&self, stream: Handle) -> Result<bool, DeviceError> {
        // SAFETY: the caller vouches for the stream.
        is_ready(self.on_device(|| unsafe { call!(self, query_stream(stream)) }))
    }

    unsafe fn is_captured(&self, stream: Handle) -> Result<bool, DeviceError> {
        let mut status = api::CAPTURE_STATUS_NONE;
        if self.api.capture_status.function.is_some() {
            // SAFETY: the caller vouches for the stream, and the status is ours to write.
            self.on_device(|| unsafe { call!(self, capture_status(stream, &mut status)) })?;
        }
        Ok(status != api::CAPTURE_STATUS_NONE)
    }

    unsafe fn transfer(&self, stream: Handle, transfer: Transfer) -> Result<(), DeviceError> {
        // SAFETY: the caller vouches for the stream and the memory.
        self.on_device(|| unsafe {
            match transfer {
                Transfer::Upload { to, from, bytes } => {
                    call!(self, upload(to, with_exposed_provenance(from), bytes, stream))
                }
                Transfer::Download { to, from, bytes } => {
                    call!(self, download(with_exposed_provenance_mut(to), from, bytes, stream))
                }
                Transfer::Copy { to, from, bytes } => call!(self, copy(to, from, bytes, stream)),
                Transfer::Zero { to, bytes } => match self.vendor.check_captured_zeroing() {
                    Err(refusal) if stream != 0 && self.is_captured(stream)? => Err(refusal),
                    _ => call!(self, fill(to, 0, bytes, stream)),
                },
            }
        })
    }

    unsafe fn record(&self, stream: Handle) -> Result<Handle, DeviceError> {
        let mut event = 0;
        // SAFETY: the caller vouches for the stream, and the event is ours until it is returned.
        unsafe {
            self.on_device(|| call!(self, create_event(&mut event, 0)))?;
            let recorded = self.on_device(|| call!(self, record(event, stream)));
            recorded.map(|()| event).inspect_err(|_| self.release(Owned::Queued(Resource::Event(event))))
        }
    }

    unsafe fn wait(&self, stream: Handle, event: Handle) -> Result<(), DeviceError> {
        // SAFETY: the caller vouches for both.
        self.on_device(|| unsafe { call!(self, wait(stream, event, 0)) })
    }

    unsafe fn synchronize_event(&self, event: Handle) -> Result<(), DeviceError> {
        // SAFETY: the caller vouches for the event.
        self.on_device(|| unsafe { call!(self, synchronize_event(event)) })
    }

    unsafe fn has_happened(&self, event: Handle) -> Result<bool, DeviceError> {
        // SAFETY: the caller vouches for the event.
        is_ready(self.on_device(|| unsafe { call!(self, query_event(event)) }))
    }

    unsafe fn elapsed(&self, start: Handle, end: Handle) -> Result<Duration, DeviceError> {
        let mut milliseconds = 0.0;
        // SAFETY: the caller vouches for the events, and the time is ours to write.
        self.on_device(|| unsafe { call!(self, elapsed(&mut milliseconds, start, end)) })?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }

    fn captures_short_blocks(&self) -> bool {
        self.vendor.graphs().keep_short_blocks
    }

    fn captures_zeroing(&self) -> bool {
        self.vendor.check_captured_zeroing().is_ok()
    }

    fn build_graph(&self, enqueue: Enqueue<'_>) -> Result<Option<Handle>, DeviceError> {
        if !allows_native_graphs()? || !self.vendor.graphs().are_safe || self.api.instantiate.function.is_none() {
            return Ok(None);
        }
        // Capturing a stream that takes turns with the default one would make every use of that an error meanwhile.
        let stream = self.create_stream_with(api::STREAM_NON_BLOCKING)?;
        let (mut template, mut graph) = (0, 0);
        // SAFETY: the handles are ours, and each is released once.
        unsafe {
            let built = self.capturing(|| {
                call!(self, begin_capture(stream, api::CAPTURE_MODE_RELAXED))?;
                let enqueued = enqueue(stream);
                enqueued.and(call!(self, end_capture(stream, &mut template)))?;
                call!(self, instantiate(&mut graph, template, 0))
            });
            if template != 0 {
                self.release(Owned::Template(template));
            }
            match built {
                Ok(()) => self.streams.put(api::STREAM_NON_BLOCKING, stream),
                Err(_) => self.release(Owned::Spoilt(stream)),
            }
            built.map(|()| Some(graph))
        }
    }

    unsafe fn launch_graph(&self, graph: Handle, stream: Handle) -> Result<(), DeviceError> {
        // SAFETY: the caller vouches for both.
        self.on_device(|| unsafe { call!(self, launch_graph(graph, stream)) })
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<usize, DeviceError> {
        let mut memory = ptr::null_mut();
        // SAFETY: the pointer is ours to write.
        let work = || unsafe { call!(self, allocate_pinned(&mut memory, bytes, api::HOST_MEMORY_PORTABLE)) };
        self.blocking(work).map_err(|error| out_of_memory(error, bytes as u64))?;
        Ok(memory.expose_provenance())
    }

    fn defer(&self, error: DeviceError) {
        self.defer(error);
    }

    fn drain(&self) -> bool {
        // SAFETY: the call takes no arguments.
        let Err(error) = self.blocking(|| unsafe { call!(self, synchronize()) }) else { return true };
        self.defer(error.clone());
        error.is_fatal()
    }

    unsafe fn release(&self, resource: Resource) {
        // SAFETY: the contracts are the same.
        unsafe { self.release(Owned::Queued(resource)) }
    }
}
