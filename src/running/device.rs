//! A device, and making arrays and streams on it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use wavefit_runtime::Pool;
use wavefit_runtime::driver::Driver;

use super::profile::Profiler;
use crate::{Array, DeviceInfo, Element, Error, Grain, PinnedArray, Profile, Result, Scalar, Stream};

/// A GPU, the CPU or the emulator. Cloning it is cheap, and it can be used from many threads.
#[derive(Clone)]
pub struct Device {
    pub(crate) driver: Arc<dyn Driver>,
    /// The steps after which a kernel's host loop counts as a runaway.
    pub(crate) step_limit: u64,
    /// Whether it is an emulator that runs a kernel with guards first.
    #[cfg_attr(not(all(feature = "jit", feature = "emulator")), expect(dead_code))]
    pub(crate) checks_source: bool,
    /// Only launches that name no stream see this one, so nobody can capture it.
    pub(crate) default_stream: Stream,
    pub(crate) profiler: Arc<Profiler>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) passed_over: Option<Arc<Error>>,
}

impl Device {
    pub(crate) fn new(driver: Arc<dyn Driver>) -> Device {
        let profiler = Arc::default();
        let default_stream = Stream(wavefit_runtime::Stream::default_of(&driver), Arc::clone(&profiler));
        Device {
            driver,
            step_limit: u64::MAX,
            checks_source: false,
            default_stream,
            profiler,
            pool: Arc::default(),
            passed_over: None,
        }
    }

    fn stream(&self, stream: wavefit_runtime::Stream) -> Stream {
        Stream(stream, Arc::clone(&self.profiler))
    }

    /// What it is.
    pub fn info(&self) -> &DeviceInfo {
        self.driver.info()
    }

    /// Why an AMD GPU could not be used, if `auto` chose this device on a machine that seems to have one.
    pub fn passed_over(&self) -> Option<&Error> {
        self.passed_over.as_deref()
    }

    /// Waits for the work of all its streams, and reports what failed.
    pub fn synchronize(&self) -> Result<()> {
        let waited = self.driver.synchronize();
        wavefit_runtime::return_loans(&self.driver);
        Ok(waited?)
    }

    /// The stream of [`Kernel::launch`](crate::Kernel::launch): HIP's null stream, or CUDA's legacy default stream.
    ///
    /// Capturing the result records only the work that is given to it or to its clones.
    pub fn default_stream(&self) -> Stream {
        self.stream(wavefit_runtime::Stream::default_of(&self.driver))
    }

    /// A new stream. Its work may run beside that of other new streams, and takes turns with the default stream's.
    pub fn create_stream(&self) -> Result<Stream> {
        Ok(self.stream(wavefit_runtime::Stream::create(&self.driver)?))
    }

    /// A `hipStream_t` or `CUstream` that the caller owns. 0 is the default stream, and the only one on a device that is
    /// no GPU. Dropping the result neither waits for the stream nor destroys it.
    ///
    /// # Safety
    /// It is a stream of this device until the result and its clones are dropped. If the caller captures it into a graph
    /// with HIP's or CUDA's own calls, the kernels and arrays of the captured launches outlive that graph's last replay,
    /// and no replay runs beside other work of the stream.
    #[allow(unsafe_code, reason = "it only hands the caller's promise on")]
    pub unsafe fn borrow_stream(&self, raw: usize) -> Result<Stream> {
        // SAFETY: the caller makes the same promise.
        Ok(self.stream(unsafe { wavefit_runtime::Stream::borrow(&self.driver, raw) }?))
    }

    /// Begins a profile of the kernels and graphs of this device and its clones, in place of any that is under way.
    ///
    /// Each task is then timed by two events, which makes its launch dearer.
    pub fn start_profile(&self) -> Result<()> {
        self.profiler.start(self.info(), &self.default_stream.0)
    }

    /// Ends the profile, and waits for the launches in it.
    pub fn finish_profile(&self) -> Result<Profile> {
        self.profiler.finish()
    }

    /// A row-major array of zeros in host memory, for [`Stream::upload`] and [`Stream::download`].
    pub fn pinned(&self, ty: Scalar, shape: &[usize]) -> Result<PinnedArray> {
        Ok(PinnedArray(wavefit_runtime::PinnedArray::allocate(&self.driver, ty, shape)?))
    }

    /// A row-major array with unspecified contents.
    pub fn allocate(&self, ty: Scalar, shape: &[usize]) -> Result<Array> {
        let allocate = || wavefit_runtime::Array::allocate(&self.driver, ty, shape);
        // What is kept for temporaries gives way.
        Ok(Array(allocate().or_else(|error| if self.pool.release() { allocate() } else { Err(error) })?))
    }

    /// As [`Device::allocate`], from the memory that kernels' temporaries share. When it is dropped, only `stream` may still
    /// have work on it.
    #[doc(hidden)]
    pub fn temporary(&self, stream: &Stream, ty: Scalar, shape: &[usize]) -> Result<Array> {
        Ok(Array(wavefit_runtime::Array::temporary(&self.driver, (&self.pool, &stream.0), ty, shape)?))
    }

    /// Frees the memory that is kept for temporaries and that nothing uses now. An allocation that would fail does so too.
    pub fn release_temporaries(&self) {
        self.pool.release();
    }

    /// A row-major array of zeros.
    pub fn zeros(&self, ty: Scalar, shape: &[usize]) -> Result<Array> {
        let array = self.allocate(ty, shape)?;
        array.0.clear()?;
        Ok(array)
    }

    /// A row-major array of these values.
    pub fn upload<T: Element>(&self, values: &[T], shape: &[usize]) -> Result<Array> {
        let array = self.allocate(T::TYPE, shape)?;
        array.copy_from(values).map(|()| array)
    }

    /// A row-major array of these little-endian bytes, for the types that Rust lacks.
    pub fn upload_bytes(&self, ty: Scalar, bytes: &[u8], shape: &[usize]) -> Result<Array> {
        let array = self.allocate(ty, shape)?;
        array.copy_from_bytes(bytes).map(|()| array)
    }

    /// The grain of memory that the caller owns, for [`Device::borrow`]. An AMD GPU asks HIP, and takes an address that
    /// HIP does not know for fine-grained. On other devices the grain makes no difference, and is coarse.
    pub fn grain_of(&self, address: u64) -> Grain {
        self.driver.grain_of(address)
    }

    /// An array in memory that the caller owns. `address` is that of the element with all indices zero, and the
    /// strides count elements. Where the memory's grain is in doubt, [`Grain::Fine`] is always right.
    ///
    /// # Safety
    /// The bytes from its lowest element to its highest are memory that this device can access, until the array and
    /// its views and the graphs that use them are dropped, and the work on them has ended.
    #[allow(unsafe_code, reason = "it only hands the caller's promise on")]
    pub unsafe fn borrow(
        &self,
        address: u64,
        ty: Scalar,
        shape: &[usize],
        strides: &[isize],
        grain: Grain,
    ) -> Result<Array> {
        // SAFETY: the caller makes the same promise.
        Ok(Array(unsafe { wavefit_runtime::Array::borrow(&self.driver, address, ty, shape, strides, grain, None) }?))
    }

    /// As [`Device::borrow`], and keeps `owner` alive until the array, its views, the graphs that use it and the work on
    /// it are all gone.
    ///
    /// Dropping the array does not wait. If work on it is still running, `owner` is dropped later, on any thread, by a
    /// `synchronize` or by the drop of another such array. It is dropped at once if this call fails.
    ///
    /// # Safety
    /// The bytes from its lowest element to its highest are memory that this device can access while `owner` lives.
    #[allow(unsafe_code, reason = "it only hands the caller's promise on")]
    pub unsafe fn borrow_owned(
        &self,
        address: u64,
        ty: Scalar,
        shape: &[usize],
        strides: &[isize],
        grain: Grain,
        owner: impl Any + Send,
    ) -> Result<Array> {
        let owner: Option<Box<dyn Any + Send>> = Some(Box::new(owner));
        // SAFETY: the caller makes the same promise.
        Ok(Array(unsafe { wavefit_runtime::Array::borrow(&self.driver, address, ty, shape, strides, grain, owner) }?))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(out)
    }
}
