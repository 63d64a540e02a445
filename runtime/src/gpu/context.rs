//! One device of one library: calls made under the right current device, and giving back what they made.

use std::any::Any;
use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use smallvec::SmallVec;

use super::Vendor;
use super::api::{self, Api, Status, call};
use super::stream_pool::StreamPool;
use crate::driver::{DeviceError, DeviceInfo, Dispatch};
use crate::lock;
use crate::queues::{Handle, Resource};

/// The contexts that are open.
static CONTEXTS: Mutex<Vec<Weak<dyn Any + Send + Sync>>> = Mutex::new(Vec::new());

/// Stands for every context's `capture`, where [`Vendor::CAPTURE_SPANS_DEVICES`].
static ANY_CAPTURE: RwLock<()> = RwLock::new(());

pub struct Context<V: Vendor> {
    pub api: Api,
    pub vendor: V,
    pub info: DeviceInfo,
    /// Whether work may be on streams that do not take turns with the default one.
    pub(super) has_foreign_streams: AtomicBool,
    /// Written while a graph is built. A call that may wait for the whole device would spoil the vendor's capture, from
    /// whichever thread it came, so such calls read it.
    capture: RwLock<()>,
    pub(super) streams: StreamPool,
    library: String,
    trouble: Mutex<Trouble>,
}

#[derive(Default)]
struct Trouble {
    /// The first failure that nobody could be told of. It may be a kernel's fault, so the next wait reports it.
    deferred: Option<DeviceError>,
    /// What could not be given back yet, as when the host was capturing a graph.
    kept: Vec<Owned>,
}

/// Something of the library's that is ours to give back.
pub(super) enum Owned {
    Memory(u64),
    /// With its image, to which HIP keeps a pointer.
    Module(Handle, #[allow(dead_code, reason = "it is only kept")] Vec<u8>),
    /// A captured graph, from which one that can be launched is made.
    Template(Handle),
    /// A stream whose capture failed, and may not have ended. It cannot be used again, and has no work to wait for.
    Spoilt(Handle),
    Queued(Resource),
}

/// How a launch hands its arguments over.
#[derive(Clone, Copy)]
pub enum Parameters<'a> {
    /// As one buffer, which is laid out as the code's own arguments are.
    Packed,
    /// One by one, from these offsets in the buffer, so that the code may have another layout.
    Separate(&'a [u32]),
}

impl<V: Vendor> Context<V> {
    /// A GPU that is opened twice has one context, so that each opening knows of the other's streams and captures.
    pub fn shared(api: Api, vendor: V, info: DeviceInfo, library: String) -> Arc<Self> {
        let mut contexts = lock(&CONTEXTS);
        contexts.retain(|context| context.strong_count() > 0);
        let mut open = contexts.iter().filter_map(|context| context.upgrade()?.downcast::<Self>().ok());
        open.find(|context| context.info == info).unwrap_or_else(|| {
            let (has_foreign_streams, capture, trouble) = Default::default();
            let streams = StreamPool::join(format!("{} of {library}", info.id));
            let context =
                Arc::new(Context { api, vendor, info, has_foreign_streams, capture, streams, library, trouble });
            contexts.push(Arc::downgrade(&context) as _);
            context
        })
    }

    #[inline]
    pub fn check(&self, call: &'static str, status: Status) -> Result<(), DeviceError> {
        if status == api::SUCCESS { Ok(()) } else { Err(self.vendor.error(call, status)) }
    }

    #[cold]
    pub fn missing(&self, symbol: &'static str) -> DeviceError {
        DeviceError::MissingSymbol { api: V::API, library: self.library.clone(), symbol }
    }

    /// Runs `work` with this device as the thread's current one, and then restores the host's choice.
    #[inline]
    pub fn on_device<T>(&self, work: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
        let Some(restore) = self.vendor.enter()? else { return work() };
        let outcome = work();
        // What `work` has made must reach its owner even so.
        if let Err(error) = self.vendor.leave(restore) {
            self.defer(error);
        }
        outcome
    }

    fn capture_lock(&self) -> &RwLock<()> {
        if V::CAPTURE_SPANS_DEVICES { &ANY_CAPTURE } else { &self.capture }
    }

    /// As [`Context::on_device`], for work that may wait for the whole device. It must not nest.
    pub fn blocking<T>(&self, work: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
        let _no_capture = self.capture_lock().read().unwrap_or_else(PoisonError::into_inner);
        self.on_device(work)
    }

    /// As [`Context::on_device`], for a capture. No [`Context::blocking`] work runs meanwhile.
    pub(super) fn capturing<T>(&self, work: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
        let _alone = self.capture_lock().write().unwrap_or_else(PoisonError::into_inner);
        self.on_device(work)
    }

    pub(super) fn defer(&self, error: DeviceError) {
        lock(&self.trouble).deferred.get_or_insert(error);
    }

    /// Reports a failure that was met while something was dropped, and tries again to give back what was kept.
    pub(super) fn report_deferred(&self) -> Result<(), DeviceError> {
        let Trouble { deferred, kept } = std::mem::take(&mut *lock(&self.trouble));
        // SAFETY: each was handed to `release`, which did not give it back.
        kept.into_iter().for_each(|owned| unsafe { self.release(owned) });
        deferred.map_or(Ok(()), Err)
    }

    /// Gives something back once the work that may use it has ended.
    ///
    /// # Safety
    /// It is this device's, and is not used again.
    pub(super) unsafe fn release(&self, owned: Owned) {
        // SAFETY: the caller vouches for the handle, and it is destroyed only when no work can be using it.
        let work = || unsafe {
            let waited = match owned {
                Owned::Memory(_) if V::WAITS_ITSELF => Ok(()),
                Owned::Template(_) | Owned::Spoilt(_) | Owned::Queued(Resource::Event(_)) => Ok(()),
                Owned::Queued(Resource::Stream(stream)) => call!(self, synchronize_stream(stream)),
                _ => call!(self, synchronize()),
            };
            // After a fault nothing runs any more.
            if waited.as_ref().is_err_and(|error| !error.is_fatal()) {
                return waited;
            }
            waited.and(match owned {
                Owned::Memory(address) => call!(self, free(address)),
                Owned::Module(module, _) => call!(self, unload(module)),
                Owned::Template(graph) => call!(self, destroy_template(graph)),
                Owned::Spoilt(stream) => call!(self, destroy_stream(stream)),
                Owned::Queued(Resource::Stream(stream)) => {
                    self.streams.put(api::STREAM_BLOCKING, stream);
                    Ok(())
                }
                Owned::Queued(Resource::Event(event)) => call!(self, destroy_event(event)),
                Owned::Queued(Resource::Graph(graph)) => call!(self, destroy_graph(graph)),
                Owned::Queued(Resource::Pinned(address)) => {
                    call!(self, free_pinned(ptr::with_exposed_provenance_mut(address)))
                }
            })
        };
        let is_quick = matches!(owned, Owned::Spoilt(_) | Owned::Queued(Resource::Event(_) | Resource::Stream(_)));
        let Err(error) = (if is_quick { self.on_device(work) } else { self.blocking(work) }) else { return };
        // A handle that the library does not know must not be tried again: it may come to name something else.
        let is_unknown = matches!(error.status(), Some(api::ERROR_INVALID_VALUE | api::ERROR_INVALID_HANDLE) | None);
        if !is_unknown && !error.is_fatal() {
            lock(&self.trouble).kept.push(owned);
        }
        self.defer(error);
    }

    /// Calls `launch` with the `kernelParams` and the `extra` of a launch.
    #[inline]
    pub fn with_arguments<T>(
        arguments: &[u8],
        parameters: Parameters<'_>,
        launch: impl FnOnce(*mut *mut c_void, *mut *mut c_void) -> T,
    ) -> T {
        let (start, mut length) = (arguments.as_ptr().cast_mut(), arguments.len());
        match parameters {
            // An empty list, since HIP 5.7 crashes on a captured launch that has neither.
            _ if arguments.is_empty() => launch([ptr::null_mut()].as_mut_ptr(), ptr::null_mut()),
            Parameters::Packed => {
                let mut extra: [*mut c_void; 5] = [
                    ptr::without_provenance_mut(api::EXTRA_BUFFER_POINTER),
                    start.cast(),
                    ptr::without_provenance_mut(api::EXTRA_BUFFER_SIZE),
                    (&raw mut length).cast(),
                    ptr::without_provenance_mut(V::END_OF_EXTRA),
                ];
                launch(ptr::null_mut(), extra.as_mut_ptr())
            }
            Parameters::Separate(offsets) => {
                let mut each: SmallVec<[*mut c_void; 128]> =
                    offsets.iter().map(|&offset| start.wrapping_add(offset as usize).cast()).collect();
                launch(each.as_mut_ptr(), ptr::null_mut())
            }
        }
    }

    /// Launches whole blocks.
    ///
    /// # Safety
    /// The function and the stream are live, the arguments are all that it expects, and the memory that they name is live.
    #[inline]
    pub unsafe fn launch(
        &self,
        function: Handle,
        stream: Handle,
        dispatch: &Dispatch<'_>,
        parameters: Parameters<'_>,
    ) -> Result<(), DeviceError> {
        let Dispatch { grid: [gx, gy, gz], block: [bx, by, bz], dynamic_lds_bytes: lds, arguments, .. } = *dispatch;
        // SAFETY: the library only reads the arguments, and has copied them when it returns.
        let launch =
            |each, extra| unsafe { call!(self, launch(function, gx, gy, gz, bx, by, bz, lds, stream, each, extra)) };
        self.on_device(|| Self::with_arguments(arguments, parameters, launch))
    }

    /// How many blocks of a function the device runs at once, as the library reckons it.
    ///
    /// # Safety
    /// The function is live.
    pub unsafe fn resident_blocks(&self, function: Handle, threads: u32, multiprocessors: u32) -> u64 {
        /// Any number is right, and this one fills every GPU.
        const GUESSED_THREADS: u32 = 2048;
        let mut blocks = 0;
        // SAFETY: the caller vouches for the function, and the count is ours to write.
        let asked = self.on_device(|| unsafe { call!(self, occupancy(&mut blocks, function, threads as c_int, 0)) });
        if let Err(error) = &asked
            && error.status().is_some()
        {
            self.defer(error.clone());
        }
        let blocks = asked.map_or(GUESSED_THREADS / threads.max(1), |()| blocks.max(0) as u32);
        u64::from(blocks.max(1)) * u64::from(multiprocessors)
    }
}

impl<V: Vendor> Drop for Context<V> {
    fn drop(&mut self) {
        let _ = self.report_deferred();
        // SAFETY: the pool's streams are this device's, idle, and nobody else's.
        self.streams.leave(|stream| drop(self.on_device(|| unsafe { call!(self, destroy_stream(stream)) })));
        // The library may still point into the images of modules that it would not unload.
        std::mem::forget(std::mem::take(&mut lock(&self.trouble).kept));
    }
}

/// Loaded code. Dropping it waits for the device, since neither vendor keeps code for a launch that has yet to run.
pub struct Module<V: Vendor> {
    pub context: Arc<Context<V>>,
    handle: Handle,
    image: Vec<u8>,
}

impl<V: Vendor> Module<V> {
    /// `load` is given the image, and the handle to write.
    ///
    /// # Safety
    /// If `load` succeeds, it has written the handle of a new module.
    pub unsafe fn load(
        context: &Arc<Context<V>>,
        image: Vec<u8>,
        load: impl FnOnce(*const c_void, &mut Handle) -> Result<(), DeviceError>,
    ) -> Result<Self, DeviceError> {
        let mut handle = 0;
        context.blocking(|| load(image.as_ptr().cast(), &mut handle))?;
        Ok(Module { context: Arc::clone(context), handle, image })
    }

    /// The handle of an entry point, which is live as long as the module.
    pub fn function(&self, symbol: &str) -> Result<Handle, DeviceError> {
        let absent = || DeviceError::NoSuchFunction { symbol: symbol.into() };
        let (context, name, mut function) = (&self.context, CString::new(symbol).map_err(|_| absent())?, 0);
        // SAFETY: the module is live and this device's, and the handle is ours to write.
        match context.blocking(|| unsafe { call!(context, function(&mut function, self.handle, name.as_ptr())) }) {
            Err(error) if error.status() == Some(api::ERROR_NOT_FOUND) => Err(absent()),
            outcome => outcome.map(|()| function),
        }
    }
}

impl<V: Vendor> Drop for Module<V> {
    fn drop(&mut self) {
        // SAFETY: no function is left, since each holds the module.
        unsafe { self.context.release(Owned::Module(self.handle, std::mem::take(&mut self.image))) };
    }
}
