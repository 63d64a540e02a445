//! Streams, events and graphs.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use wavefit_runtime::queues::Transfer;

use crate::queue::Work;
use crate::state::{State, UNABLE_TO_CAPTURE_ZEROING, current_device};
use crate::status::{Result, Status};

/// With more work than this waiting, it is all run, so that a host that never waits does not fill the memory.
const MOST_PENDING: usize = 256;
/// A query says "not ready" this often before the work is run, so that a host that polls gets on.
const PATIENCE: u32 = 64;

pub(crate) struct Stream {
    device: usize,
    /// Whether it takes turns with the null stream.
    is_blocking: bool,
    capture: Option<Capture>,
    queries: u32,
}

#[derive(Default)]
struct Capture {
    work: Vec<Work>,
    is_spoilt: bool,
}

#[derive(Default)]
pub(crate) struct Event {
    device: usize,
    /// The number of its last record, and the time at which that ran.
    record: Option<(u64, Arc<OnceLock<Instant>>)>,
    queries: u32,
}

pub(crate) struct Graph {
    work: Vec<Work>,
    can_launch: bool,
}

fn absent(what: &str) -> crate::status::Refusal {
    Status::InvalidHandle.because(format_args!("there is no such {what}"))
}

impl State {
    /// `None` for the null stream.
    fn stream(&mut self, handle: usize) -> Result<Option<&mut Stream>> {
        if handle == 0 {
            return Ok(None);
        }
        let stream = self.streams.get_mut(&handle).ok_or_else(|| absent("stream"))?;
        Status::InvalidDevice.unless(stream.device == current_device(), "the stream is another device's")?;
        Ok(Some(stream))
    }

    pub fn create_stream(&mut self, flags: u32) -> Result<usize> {
        Status::InvalidValue.unless(flags <= 1, "there is no such flag")?;
        let handle = self.new_handle();
        self.streams
            .insert(handle, Stream { device: current_device(), is_blocking: flags == 0, capture: None, queries: 0 });
        Ok(handle)
    }

    /// Its work still runs.
    pub fn destroy_stream(&mut self, handle: usize) -> Result {
        self.stream(handle)?.ok_or_else(|| absent("stream"))?;
        self.streams.remove(&handle);
        Ok(())
    }

    pub fn is_capturing(&self, handle: usize) -> Result<bool> {
        let stream = self.streams.get(&handle).map(|stream| stream.capture.is_some());
        stream.or((handle == 0).then_some(false)).ok_or_else(|| absent("stream"))
    }

    fn refuse_under_capture(&mut self, is_concerned: impl Fn(usize, &Stream) -> bool) -> Result {
        let streams = self.streams.iter_mut().filter(|(handle, stream)| is_concerned(**handle, stream));
        let spoilt = streams.filter_map(|(_, stream)| stream.capture.as_mut()).map(|capture| capture.is_spoilt = true);
        Status::CaptureUnsupported.unless(spoilt.count() == 0, "it would wait for a stream that is being captured")
    }

    /// HIP keeps one list of captures for all its devices.
    pub fn refuse_under_any_capture(&mut self) -> Result {
        self.refuse_under_capture(|_, _| true)
    }

    /// The work that anything new on this stream follows, which cannot be asked of a stream that is being captured.
    fn end_of(&mut self, handle: usize) -> Result<Vec<u64>> {
        let is_blocking = self.stream(handle)?.is_some_and(|stream| stream.is_blocking);
        let is_before = |own, stream: &Stream| own == handle || (handle == 0 && stream.is_blocking);
        self.refuse_under_capture(|own, stream| stream.device == current_device() && is_before(own, stream))?;
        let others = self.streams.iter().filter(|(own, stream)| is_before(**own, stream)).map(|(&own, _)| own);
        let queue = &self.devices[current_device()].queue;
        Ok(others.chain((is_blocking || handle == 0).then_some(0)).filter_map(|own| queue.last_of(own)).collect())
    }

    /// Gives the work's number, unless it was captured.
    pub fn enqueue(&mut self, stream: usize, mut after: Vec<u64>, work: Work) -> Result<Option<u64>> {
        if let Some(capture) = self.stream(stream)?.and_then(|stream| stream.capture.as_mut()) {
            let is_node = matches!(work, Work::Launch { .. } | Work::Transfer(_));
            Status::CaptureUnsupported.unless(is_node, "the stand-in captures only launches and copies")?;
            capture.work.push(work);
            return Ok(None);
        }
        after.extend(self.end_of(stream)?);
        let device = self.device();
        if device.queue.len() >= MOST_PENDING {
            // A fault is kept for a call that waits.
            let _ = device.finish(device.queue.numbers());
        }
        Ok(Some(device.queue.push(stream, after, work)))
    }

    pub fn synchronize_stream(&mut self, stream: usize) -> Result {
        let end = self.end_of(stream)?;
        self.device().finish(end)
    }

    pub fn query_stream(&mut self, handle: usize) -> Result {
        self.end_of(handle)?;
        let is_idle = self.device().queue.last_of(handle).is_none();
        let mut null_queries = std::mem::take(&mut self.null_queries);
        let is_ready =
            is_idle || has_asked_enough(self.stream(handle)?.map_or(&mut null_queries, |own| &mut own.queries));
        self.null_queries = null_queries;
        Status::NotReady.unless(is_ready, "")?;
        if is_idle { self.device().finish(Vec::new()) } else { self.synchronize_stream(handle) }
    }

    /// Pageable memory is copied at once, after the stream's work.
    ///
    /// # Safety
    /// The host's bytes are live until this returns.
    pub unsafe fn transfer(&mut self, stream: usize, transfer: Transfer, is_asynchronous: bool) -> Result {
        let is_pageable = matches!(transfer, Transfer::Upload { .. } | Transfer::Download { .. })
            && self.pinned_of(&transfer).is_none();
        if matches!(transfer, Transfer::Zero { .. }) && UNABLE_TO_CAPTURE_ZEROING.contains(&self.version) {
            Status::IllegalState.unless(!self.is_capturing(stream)?, "this HIP's graphs may leave stale bytes")?;
        }
        if is_asynchronous && !is_pageable {
            return self.enqueue(stream, Vec::new(), Work::Transfer(transfer)).map(drop);
        }
        if !is_asynchronous {
            self.refuse_under_any_capture()?;
        }
        self.synchronize_stream(stream)?;
        // SAFETY: the contracts are the same.
        unsafe { self.device().transfer(transfer) }
    }

    pub fn create_event(&mut self) -> usize {
        let handle = self.new_handle();
        self.events.insert(handle, Event { device: current_device(), ..Event::default() });
        handle
    }

    fn event(&mut self, handle: usize) -> Result<&mut Event> {
        let event = self.events.get_mut(&handle).ok_or_else(|| absent("event"))?;
        Status::InvalidDevice.unless(event.device == current_device(), "the event is another device's")?;
        Ok(event)
    }

    fn number_of(&mut self, event: usize) -> Result<Vec<u64>> {
        Ok(Vec::from_iter(self.event(event)?.record.as_ref().map(|record| record.0)))
    }

    pub fn destroy_event(&mut self, handle: usize) -> Result {
        self.event(handle)?;
        self.events.remove(&handle);
        Ok(())
    }

    pub fn record(&mut self, event: usize, stream: usize) -> Result {
        self.event(event)?;
        let time = Arc::new(OnceLock::new());
        let number = self.enqueue(stream, Vec::new(), Work::Mark(Arc::clone(&time)))?;
        self.event(event)?.record = number.zip(Some(time));
        Ok(())
    }

    pub fn wait(&mut self, stream: usize, event: usize) -> Result {
        let after = self.number_of(event)?;
        self.enqueue(stream, after, Work::Nothing).map(drop)
    }

    pub fn synchronize_event(&mut self, event: usize) -> Result {
        let goal = self.number_of(event)?;
        self.device().finish(goal)
    }

    pub fn query_event(&mut self, event: usize) -> Result {
        let has_run = self.number_of(event)?.iter().all(|&number| !self.device().queue.holds(number));
        Status::NotReady.unless(has_run || has_asked_enough(&mut self.event(event)?.queries), "")?;
        self.synchronize_event(event)
    }

    /// In milliseconds of the host's clock, which say nothing of a GPU.
    pub fn elapsed(&mut self, start: usize, end: usize) -> Result<f32> {
        let mut time = |event| {
            let (_, time) = self.event(event)?.record.as_ref().ok_or_else(|| absent("recorded event"))?;
            time.get().copied().ok_or_else(|| Status::NotReady.because(""))
        };
        let (start, end) = (time(start)?, time(end)?);
        Ok(1e3 * (end.duration_since(start).as_secs_f32() - start.duration_since(end).as_secs_f32()))
    }

    pub fn begin_capture(&mut self, stream: usize) -> Result {
        let stream = self.stream(stream)?.ok_or_else(|| Status::CaptureUnsupported.because("it is the null stream"))?;
        Status::IllegalState.unless(stream.capture.is_none(), "the stream is being captured already")?;
        stream.capture = Some(Capture::default());
        Ok(())
    }

    pub fn end_capture(&mut self, stream: usize) -> Result<usize> {
        let capture = self.stream(stream)?.and_then(|stream| stream.capture.take());
        let capture = capture.ok_or_else(|| Status::IllegalState.because("the stream is not being captured"))?;
        Status::CaptureInvalidated.unless(!capture.is_spoilt, "an earlier call spoilt the capture")?;
        Ok(self.add_graph(capture.work, false))
    }

    fn add_graph(&mut self, work: Vec<Work>, can_launch: bool) -> usize {
        let handle = self.new_handle();
        self.graphs.insert(handle, Graph { work, can_launch });
        handle
    }

    fn graph(&self, handle: usize, can_launch: bool) -> Result<&Graph> {
        self.graphs.get(&handle).filter(|graph| graph.can_launch == can_launch).ok_or_else(|| absent("graph"))
    }

    pub fn instantiate(&mut self, template: usize) -> Result<usize> {
        Ok(self.add_graph(self.graph(template, false)?.work.clone(), true))
    }

    pub fn launch_graph(&mut self, graph: usize, stream: usize) -> Result {
        let work = self.graph(graph, true)?.work.clone();
        for node in &work {
            match node {
                Work::Launch { module, .. } => drop(self.module(*module)?),
                Work::Transfer(transfer @ (Transfer::Upload { .. } | Transfer::Download { .. })) => {
                    Status::InvalidValue
                        .unless(self.pinned_of(transfer).is_some(), "its pinned memory has been freed")?;
                }
                _ => {}
            }
        }
        work.into_iter()
            .chain([Work::EndOf(graph)])
            .try_for_each(|work| self.enqueue(stream, Vec::new(), work).map(drop))
    }

    pub fn destroy_graph(&mut self, graph: usize, can_launch: bool) -> Result {
        self.graph(graph, can_launch)?;
        let is_busy = self.device().queue.any(|work| matches!(work, Work::EndOf(own) if *own == graph));
        Status::IllegalState.unless(!is_busy, "nothing has waited for the graph's last replay")?;
        self.graphs.remove(&graph);
        Ok(())
    }
}

fn has_asked_enough(queries: &mut u32) -> bool {
    *queries += 1;
    queries.is_multiple_of(PATIENCE)
}
