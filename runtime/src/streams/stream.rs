//! A queue of a device's work.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use super::loan::Trail;
use super::{Command, Event, Graph, PinnedArray, Recording, return_loans};
use crate::driver::{DeviceError, Driver, is_same_device};
use crate::queues::{Handle, Resource, Transfer};
use crate::{Array, ArrayError, Pool, RunError, lock};

/// `cudaStreamLegacy`, which is another name of the default stream. Only the newer versions of HIP know it.
const LEGACY: Handle = 1;
/// `hipStreamPerThread` and `cudaStreamPerThread`, which is another stream on each thread.
const PER_THREAD: Handle = 2;

/// Numbers for streams and captures. None is zero.
static IDENTITIES: AtomicU64 = AtomicU64::new(1);

/// Work that is given under the same order runs in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Order(Handle, Option<ThreadId>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Default,
    Created,
    Borrowed,
}

/// A queue of a device's work. Clones are the same stream.
#[derive(Clone)]
pub struct Stream(Arc<Inner>);

struct Inner {
    driver: Arc<dyn Driver>,
    handle: Handle,
    origin: Origin,
    identity: u64,
    /// The number of the capture that is under way, or zero. It changes only under the lock of `recording`.
    capture: AtomicU64,
    recording: Mutex<Recording>,
    trail: Arc<Trail>,
}

impl Stream {
    /// The device's default stream.
    pub fn default_of(driver: &Arc<dyn Driver>) -> Stream {
        Stream::new(driver, 0, Origin::Default)
    }

    /// A new stream.
    pub fn create(driver: &Arc<dyn Driver>) -> Result<Stream, DeviceError> {
        Ok(match driver.queues() {
            Some(queues) => Stream::new(driver, queues.create_stream()?, Origin::Created),
            None => Stream::default_of(driver),
        })
    }

    /// A stream of the host's.
    ///
    /// # Safety
    /// It is a stream of this device until the result and its clones are dropped.
    pub unsafe fn borrow(driver: &Arc<dyn Driver>, handle: Handle) -> Result<Stream, DeviceError> {
        match driver.queues() {
            _ if handle == 0 => Ok(Stream::default_of(driver)),
            Some(_) if handle == LEGACY => Ok(Stream::default_of(driver)),
            Some(queues) => {
                queues.expect_foreign_streams();
                Ok(Stream::new(driver, handle, Origin::Borrowed))
            }
            None => Err(DeviceError::NoRawStreams { device: driver.info().id.clone() }),
        }
    }

    fn new(driver: &Arc<dyn Driver>, handle: Handle, origin: Origin) -> Stream {
        Stream(Arc::new(Inner {
            driver: Arc::clone(driver),
            handle,
            origin,
            identity: IDENTITIES.fetch_add(1, Ordering::Relaxed),
            capture: AtomicU64::new(0),
            recording: Mutex::default(),
            trail: Arc::new(Trail::new(driver, handle, origin == Origin::Borrowed)),
        }))
    }

    /// The vendor's handle. It is 0 for the default stream, and on a device that is no GPU.
    #[inline]
    pub fn handle(&self) -> Handle {
        self.0.handle
    }

    /// Waits for its work.
    pub fn synchronize(&self) -> Result<(), DeviceError> {
        self.refuse_under_capture("waiting for the stream")?;
        self.finish().map(|()| return_loans(&self.0.driver))
    }

    /// Whether all its work has ended.
    pub fn is_done(&self) -> Result<bool, DeviceError> {
        self.refuse_under_capture("asking whether the stream is done")?;
        // SAFETY: the stream is live.
        self.0.driver.queues().map_or(Ok(true), |queues| unsafe { queues.is_idle(self.handle()) })
    }

    /// The event that happens when its work so far has ended.
    pub fn record(&self) -> Result<Event, DeviceError> {
        self.refuse_under_capture("recording an event")?;
        // SAFETY: the stream is live.
        unsafe { Event::record(&self.0.driver, self.handle()) }
    }

    /// Holds its later work back until an event. The host waits only for an event of another device.
    pub fn wait(&self, event: &Event) -> Result<(), DeviceError> {
        self.refuse_under_capture("waiting for an event")?;
        match self.0.driver.queues().zip(event.handle_on(&self.0.driver)) {
            // SAFETY: both are live, and this device's.
            Some((queues, event)) => unsafe { queues.wait(self.handle(), event) },
            None => event.synchronize(),
        }
    }

    /// Starts a copy from pinned memory.
    pub fn upload(&self, to: &Array, from: &PinnedArray) -> Result<(), RunError> {
        let bytes = self.check_copy(to, from.ty(), from.shape())?;
        self.transfer(Transfer::Upload { to: to.address(), from: from.address(), bytes }, bytes, &[to], Some(from))
    }

    /// Starts a copy to pinned memory.
    pub fn download(&self, to: &PinnedArray, from: &Array) -> Result<(), RunError> {
        let bytes = self.check_copy(from, to.ty(), to.shape())?;
        self.transfer(Transfer::Download { to: to.address(), from: from.address(), bytes }, bytes, &[from], Some(to))
    }

    /// Starts a copy within the device.
    pub fn copy(&self, to: &Array, from: &Array) -> Result<(), RunError> {
        let bytes = self.check_copy(to, from.ty(), from.shape()).and(self.check_copy(from, to.ty(), to.shape()))?;
        if to.address().abs_diff(from.address()) < bytes as u64 {
            return Err(ArrayError::Copy { reason: "the two arrays overlap".into() }.into());
        }
        self.transfer(Transfer::Copy { to: to.address(), from: from.address(), bytes }, bytes, &[to, from], None)
    }

    /// Starts setting an array to zero.
    pub fn zero(&self, array: &Array) -> Result<(), RunError> {
        let bytes = self.check_copy(array, array.ty(), array.shape())?;
        self.transfer(Transfer::Zero { to: array.address(), bytes }, bytes, &[array], None)
    }

    /// From now on its work is written down, and not run.
    pub fn begin_capture(&self) -> Result<(), DeviceError> {
        let _recording = lock(&self.0.recording);
        self.refuse_under_capture("beginning another capture")?;
        self.0.capture.store(IDENTITIES.fetch_add(1, Ordering::Relaxed), Ordering::Relaxed);
        Ok(())
    }

    /// Ends the capture, whether or not its graph can be made.
    pub fn end_capture(&self) -> Result<Graph, DeviceError> {
        Graph::build(&self.0.driver, self.take_recording().ok_or(DeviceError::NotCapturing)?)
    }

    /// Ends the capture, if there is one, and makes no graph.
    pub fn abandon_capture(&self) {
        self.take_recording();
    }

    fn take_recording(&self) -> Option<Recording> {
        let mut recording = lock(&self.0.recording);
        (self.0.capture.swap(0, Ordering::Relaxed) != 0).then(|| std::mem::take(&mut *recording))
    }

    /// The number of the capture that is under way.
    #[inline]
    pub fn capture(&self) -> Option<u64> {
        Some(self.0.capture.load(Ordering::Relaxed)).filter(|&capture| capture != 0)
    }

    /// Adds work to a capture, unless another thread has ended it meanwhile.
    pub(crate) fn append(&self, capture: u64, work: Recording) -> Result<(), DeviceError> {
        let mut recording = lock(&self.0.recording);
        if self.capture() != Some(capture) {
            return Err(DeviceError::NotCapturing);
        }
        recording.append(work);
        Ok(())
    }

    /// Where the temporaries of the capture that is under way come from.
    pub(crate) fn pool_of_capture(&self) -> Arc<Pool> {
        Arc::clone(&lock(&self.0.recording).pool)
    }

    #[inline]
    pub(crate) fn identity(&self) -> u64 {
        self.0.identity
    }

    pub(crate) fn order(&self) -> Order {
        Order(self.handle(), self.is_per_thread().then(|| thread::current().id()))
    }

    #[inline]
    pub(crate) fn is_per_thread(&self) -> bool {
        self.handle() == PER_THREAD
    }

    pub(crate) fn is_borrowed(&self) -> bool {
        self.0.origin == Origin::Borrowed
    }

    pub(crate) fn check_device(&self, driver: &Arc<dyn Driver>) -> Result<(), DeviceError> {
        if is_same_device(&self.0.driver, driver) { Ok(()) } else { Err(DeviceError::OtherDevice { what: "stream" }) }
    }

    pub(super) fn trail(&self) -> &Arc<Trail> {
        &self.0.trail
    }

    /// Whether a launch on it may have a short last block. The host may be capturing a stream of its own at any time.
    pub(crate) fn allows_short_blocks(&self) -> bool {
        let may_be_captured = self.is_borrowed() || self.capture().is_some();
        let driver = &self.0.driver;
        driver.info().short_blocks
            && (!may_be_captured || driver.queues().is_none_or(|gpu| gpu.captures_short_blocks()))
    }

    /// Whether the host is capturing it, with the vendor's own calls.
    pub fn is_captured_by_host(&self) -> Result<bool, DeviceError> {
        self.0.trail.is_captured_by_host()
    }

    pub(crate) fn refuse_under_capture(&self, what: &str) -> Result<(), DeviceError> {
        self.capture().map_or(Ok(()), |_| Err(DeviceError::Capturing { what: what.into() }))
    }

    /// Makes a transfer after the stream's work, and waits for it.
    ///
    /// # Safety
    /// The memory that it names is live.
    pub(crate) unsafe fn transfer_now(&self, transfer: Transfer) -> Result<(), DeviceError> {
        if self.0.origin == Origin::Default {
            // SAFETY: the caller vouches for the memory.
            return unsafe { transfer_in_turn(&*self.0.driver, transfer) };
        }
        // The host's memory may be pageable. So that it is not named by work that a failure leaves behind, the copy
        // starts only on an idle stream; the vendors' libraries then finish with such memory before they return.
        self.finish()?;
        // SAFETY: the stream is live, and the caller vouches for the memory.
        unsafe { start_transfer(&*self.0.driver, self.handle(), transfer) }.and_then(|()| self.finish())
    }

    fn finish(&self) -> Result<(), DeviceError> {
        match self.0.driver.queues() {
            // SAFETY: the stream is live.
            Some(queues) => unsafe { queues.synchronize_stream(self.handle()) },
            None => self.0.driver.synchronize(),
        }
    }

    /// The bytes of a copy between an array and something of this type and shape.
    fn check_copy(&self, array: &Array, ty: wavefit_ir::Scalar, shape: &[usize]) -> Result<usize, RunError> {
        let reason = if !array.is_on(&self.0.driver) {
            return Err(DeviceError::OtherDevice { what: "array" }.into());
        } else if (array.ty(), array.shape()) != (ty, shape) {
            format!("one side is {}{:?} and the other {ty}{shape:?}", array.ty(), array.shape())
        } else if !array.facts.is_dense() {
            format!("shape {shape:?} with strides {:?} is not row-major without gaps", array.strides())
        } else {
            return Ok((array.facts.footprint.span.end - array.facts.footprint.span.start) as usize);
        };
        Err(ArrayError::Copy { reason }.into())
    }

    fn transfer(
        &self,
        transfer: Transfer,
        bytes: usize,
        arrays: &[&Array],
        pinned: Option<&PinnedArray>,
    ) -> Result<(), RunError> {
        if bytes == 0 {
            return Ok(());
        }
        if let Some(capture) = self.capture() {
            let mut work = Recording::default();
            work.commands.push(Command::Transfer(transfer));
            work.buffers.extend(arrays.iter().map(|array| Arc::clone(array.buffer())));
            work.pinned.extend(pinned.cloned());
            return Ok(self.append(capture, work)?);
        }
        arrays.iter().for_each(|array| array.buffer().note_use(self));
        // SAFETY: the transfer is within the arrays, whose memory outlives the work that uses it.
        let start = || Ok(unsafe { start_transfer(&*self.0.driver, self.handle(), transfer) }?);
        PinnedArray::use_all(pinned.map_or(&[], std::slice::from_ref), self, start)
    }
}

/// # Safety
/// The stream is live, and so is the memory until the transfer has ended.
pub(super) unsafe fn start_transfer(
    driver: &dyn Driver,
    stream: Handle,
    transfer: Transfer,
) -> Result<(), DeviceError> {
    // SAFETY: the caller's promise is handed on.
    unsafe { driver.queues().map_or_else(|| transfer_in_turn(driver, transfer), |gpu| gpu.transfer(stream, transfer)) }
}

/// A transfer through the calls that every driver has.
///
/// # Safety
/// The memory is live, and nothing else accesses the host's.
unsafe fn transfer_in_turn(driver: &dyn Driver, transfer: Transfer) -> Result<(), DeviceError> {
    use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
    use std::slice::{from_raw_parts, from_raw_parts_mut};
    const CHUNK: usize = 1 << 20;

    // SAFETY: each access is within the runs that the caller vouches for.
    unsafe {
        match transfer {
            Transfer::Upload { to, from, bytes } => {
                driver.write(to, from_raw_parts(with_exposed_provenance(from), bytes))
            }
            Transfer::Download { to, from, bytes } => {
                driver.read(from, from_raw_parts_mut(with_exposed_provenance_mut(to), bytes))
            }
            Transfer::Zero { to, bytes } => driver.zero(to, bytes as u64),
            Transfer::Copy { to, from, bytes } => {
                let mut chunk = vec![0; bytes.min(CHUNK)];
                (0..bytes).step_by(CHUNK).try_for_each(|done| {
                    let chunk = &mut chunk[..(bytes - done).min(CHUNK)];
                    driver.read(from + done as u64, chunk).and_then(|()| driver.write(to + done as u64, chunk))
                })
            }
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if Arc::strong_count(&self.trail) > 1 {
            self.trail.close();
        }
        if let (Origin::Created, Some(queues)) = (self.origin, self.driver.queues()) {
            // SAFETY: this was the stream's only owner.
            unsafe { queues.release(Resource::Stream(self.handle)) };
        }
    }
}
