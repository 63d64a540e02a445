//! HIP's calls with their statuses turned into errors, each made under the right current device.

use std::ffi::{CStr, c_int};
use std::ptr;

use super::properties::{Properties, Query};
use super::raw::{self, Api, ExtLaunch, Handle, Status};
use super::search::Found;
use crate::driver::{DeviceError, Dispatch};

/// Calls an entry point, and names it in the error.
macro_rules! call {
    ($context:expr, $name:ident($($argument:expr),*)) => {
        $context.check(stringify!($name), ($context.api.$name)($($argument),*))
    };
}

/// HIP 5.7. What earlier versions do with fewer threads than a block is not known.
const FIRST_WITH_SHORT_BLOCKS: c_int = 50_700_000;

/// A module or a function of HIP's.
#[derive(Clone, Copy)]
pub(super) struct Object(Handle);

// SAFETY: HIP's handles belong to the process, and its calls may be made from any thread.
unsafe impl Send for Object {}
// SAFETY: as for `Send`.
unsafe impl Sync for Object {}

/// One device of one HIP library.
pub(super) struct Context {
    api: Api,
    properties: Query,
    /// Only if this version can be trusted with short blocks.
    ext_launch: Option<ExtLaunch>,
    device: c_int,
    /// The only device is every thread's current one, so there is no need to ask.
    is_only_device: bool,
}

impl Context {
    pub fn open(Found { library, name }: Found, index: u32) -> Result<Context, DeviceError> {
        let missing = |symbol| DeviceError::MissingSymbol { library: name.clone(), symbol };
        let (api, properties) = (Api::resolve(library).map_err(missing)?, Query::resolve(library).map_err(missing)?);
        let mut context = Context { api, properties, ext_launch: None, device: index as c_int, is_only_device: false };
        context.is_only_device = match context.device_count()? {
            0 => return Err(DeviceError::NoGpu { library: name }),
            count if index >= count => return Err(DeviceError::NoSuchDevice { index, count }),
            count => count == 1,
        };
        if context.version()? >= FIRST_WITH_SHORT_BLOCKS {
            context.ext_launch = raw::resolve_ext_launch(library);
        }
        Ok(context)
    }

    /// Major * 10^7 + minor * 10^5 + patch.
    fn version(&self) -> Result<c_int, DeviceError> {
        let mut version = 0;
        // SAFETY: the version is ours to write.
        unsafe { call!(self, hipRuntimeGetVersion(&mut version)) }.map(|()| version)
    }

    pub fn has_short_blocks(&self) -> bool {
        self.ext_launch.is_some()
    }

    fn device_count(&self) -> Result<u32, DeviceError> {
        let mut count = 0;
        // SAFETY: the flags must be zero, and the count is ours to write.
        match unsafe { call!(self, hipInit(0)).and_then(|()| call!(self, hipGetDeviceCount(&mut count))) } {
            Ok(()) => Ok(count.max(0) as u32),
            // Without a GPU, HIP 5 answers "invalid device" and later versions "no device".
            Err(DeviceError::Hip { code: raw::ERROR_NO_DEVICE | raw::ERROR_INVALID_DEVICE, .. }) => Ok(0),
            Err(error) => Err(error),
        }
    }

    pub fn properties(&self) -> Result<Properties, DeviceError> {
        let (status, properties) = self.properties.run(self.device);
        self.check(self.properties.symbol(), status).map(|()| properties)
    }

    pub fn synchronize(&self) -> Result<(), DeviceError> {
        // SAFETY: the call takes no arguments.
        self.on_device(|| unsafe { call!(self, hipDeviceSynchronize()) })
    }

    pub fn allocate(&self, bytes: u64) -> Result<u64, DeviceError> {
        let size = usize::try_from(bytes.max(1)).map_err(|_| DeviceError::OutOfMemory { bytes })?;
        let mut memory = ptr::null_mut();
        // SAFETY: the pointer is ours to write.
        match self.on_device(|| unsafe { call!(self, hipMalloc(&mut memory, size)) }) {
            Err(DeviceError::Hip { code: raw::ERROR_OUT_OF_MEMORY, .. }) => Err(DeviceError::OutOfMemory { bytes }),
            result => result.map(|()| memory as u64),
        }
    }

    /// Waits for the device first, as `hipFree` does.
    ///
    /// # Safety
    /// `address` came from [`Context::allocate`], and is not used again.
    pub unsafe fn free(&self, address: u64) -> Result<(), DeviceError> {
        // SAFETY: the caller's promise is HIP's condition.
        self.on_device(|| unsafe { call!(self, hipFree(address as Handle)) })
    }

    /// # Safety
    /// The bytes at `address` are live device memory.
    pub unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        // SAFETY: the caller vouches for the destination, and HIP has read the slice when it returns.
        self.on_device(|| unsafe { call!(self, hipMemcpyHtoD(address as Handle, bytes.as_ptr().cast(), bytes.len())) })
    }

    /// # Safety
    /// The bytes at `address` are live device memory.
    pub unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        let (destination, length) = (bytes.as_mut_ptr().cast(), bytes.len());
        // SAFETY: the caller vouches for the source, and HIP has written the slice when it returns.
        self.on_device(|| unsafe { call!(self, hipMemcpyDtoH(destination, address as Handle, length)) })
    }

    /// # Safety
    /// `image` is a whole code object, since HIP takes its size from its headers, and it outlives the module.
    pub unsafe fn load(&self, image: &[u8]) -> Result<Object, DeviceError> {
        let mut module = ptr::null_mut();
        // SAFETY: the caller vouches for the image, and the handle is ours to write.
        self.on_device(|| unsafe { call!(self, hipModuleLoadData(&mut module, image.as_ptr().cast())) })?;
        Ok(Object(module))
    }

    /// # Safety
    /// `module` came from [`Context::load`]. None of its code is running, and it is not used again.
    pub unsafe fn unload(&self, module: Object) -> Result<(), DeviceError> {
        // SAFETY: the caller's promise is HIP's condition.
        self.on_device(|| unsafe { call!(self, hipModuleUnload(module.0)) })
    }

    /// # Safety
    /// `module` came from [`Context::load`], and is still loaded.
    pub unsafe fn function(&self, module: Object, symbol: &CStr) -> Result<Object, DeviceError> {
        let mut function = ptr::null_mut();
        // SAFETY: the module is live and this device's, and the handle is ours to write.
        self.on_device(|| unsafe { call!(self, hipModuleGetFunction(&mut function, module.0, symbol.as_ptr())) })?;
        Ok(Object(function))
    }

    /// # Safety
    /// The function's module is loaded, the arguments are all that it expects, and the memory that they name is live.
    /// The dispatch has `items` only if [`Context::has_short_blocks`].
    pub unsafe fn launch(&self, function: Object, dispatch: &Dispatch<'_>) -> Result<(), DeviceError> {
        let Dispatch { grid: [gx, gy, gz], block: [bx, by, bz], items, dynamic_lds_bytes: lds, arguments } = *dispatch;
        let mut length = arguments.len();
        let mut extra: [Handle; 5] = [
            ptr::without_provenance_mut(raw::LAUNCH_PARAM_BUFFER_POINTER),
            arguments.as_ptr().cast_mut().cast(),
            ptr::without_provenance_mut(raw::LAUNCH_PARAM_BUFFER_SIZE),
            (&raw mut length).cast(),
            ptr::without_provenance_mut(raw::LAUNCH_PARAM_END),
        ];
        let (stream, parameters, extra) = (ptr::null_mut(), ptr::null_mut(), extra.as_mut_ptr());
        // SAFETY: HIP only reads the arguments, and has copied them when it returns. The caller vouches for the rest.
        self.on_device(|| unsafe {
            let Some(([x, y, z], launch)) = items.zip(self.ext_launch) else {
                return call!(
                    self,
                    hipModuleLaunchKernel(function.0, gx, gy, gz, bx, by, bz, lds, stream, parameters, extra)
                );
            };
            let (lds, event, flags) = (lds as usize, ptr::null_mut(), 0);
            let status = launch(function.0, x, y, z, bx, by, bz, lds, stream, parameters, extra, event, event, flags);
            self.check(raw::EXT_LAUNCH, status)
        })
    }

    /// Runs `work` with this device as the thread's current one. HIP 6 aborts if a module meets another device.
    fn on_device(&self, work: impl FnOnce() -> Result<(), DeviceError>) -> Result<(), DeviceError> {
        let mut hosts = self.device;
        if !self.is_only_device {
            // SAFETY: the index is ours to write.
            unsafe { call!(self, hipGetDevice(&mut hosts)) }?;
        }
        if hosts == self.device {
            return work();
        }
        // SAFETY: HIP checks the index.
        let select = |device| unsafe { call!(self, hipSetDevice(device)) };
        select(self.device)?;
        work().and(select(hosts))
    }

    fn check(&self, call: &'static str, status: Status) -> Result<(), DeviceError> {
        if status == raw::SUCCESS { Ok(()) } else { Err(self.error(call, status)) }
    }

    #[cold]
    fn error(&self, call: &'static str, code: Status) -> DeviceError {
        // SAFETY: the calls take no pointer, and a name that is not null is a static string.
        let name = unsafe {
            // HIP also keeps the error for the thread, where the host's own code would take it for its own.
            (self.api.hipGetLastError)();
            let name = (self.api.hipGetErrorName)(code);
            if name.is_null() { c"an unknown error" } else { CStr::from_ptr(name) }
        };
        DeviceError::Hip { call, code, name: name.to_string_lossy().into_owned() }
    }
}
