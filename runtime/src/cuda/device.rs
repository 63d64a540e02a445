//! Opening an NVIDIA GPU, and what CUDA does in its own way.

use std::ffi::{CStr, c_int};
use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::{Arc, OnceLock};

use wavefit_targets::Target;

use super::module;
use super::raw::{self, Own};
use crate::driver::{DeviceError, DeviceInfo, LoadedModule, Rows};
use crate::gpu::library::{self, Found};
use crate::gpu::{Api, Context, ERROR_NO_DEVICE, Gpu, Graphs, Status, Vendor, own_call};
use crate::queues::Handle;

/// The driver installs it where the system's loader looks. The bare `libcuda.so` is often the toolkit's placeholder.
const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };

/// An NVIDIA GPU, through CUDA's driver library.
pub type Cuda = Gpu<Nvidia>;

/// One device of one CUDA library.
pub struct Nvidia {
    pub(super) own: Own,
    pub(super) multiprocessors: u32,
    device: c_int,
    /// Retained when it is first needed, so that listing GPUs takes none of their memory. As in CUDA's runtime it is
    /// never released: making it again takes a good part of a second.
    primary_context: OnceLock<Handle>,
}

impl Cuda {
    /// Opens the GPU of this index, with the library that `WAVEFIT_CUDA_LIBRARY` names or else the system's.
    pub fn open(index: u32) -> Result<Cuda, DeviceError> {
        let mut tried = Vec::new();
        let search = || library::open_first([PathBuf::from(LIBRARY)], &mut tried).ok_or(tried);
        Cuda::with_library(library::find(Nvidia::API, search)?, index)
    }

    /// Opens the GPU of this index, with exactly this library.
    pub fn open_library(path: &Path, index: u32) -> Result<Cuda, DeviceError> {
        Cuda::with_library(library::open(Nvidia::API, path)?, index)
    }

    fn with_library(found: Found, index: u32) -> Result<Cuda, DeviceError> {
        let missing = |symbol| DeviceError::MissingSymbol { api: Nvidia::API, library: found.name.clone(), symbol };
        let own = Own::resolve(found.library).map_err(missing)?;
        let api = Api::resolve(found.library, false).map_err(missing)?;
        let file = found.named_after(own.cuInit as *const ()).name;

        let mut nvidia = Nvidia { own, multiprocessors: 1, device: 0, primary_context: OnceLock::new() };
        match nvidia.device_count()? {
            0 => return Err(DeviceError::NoGpu { maker: "NVIDIA", library: file }),
            count if index >= count => return Err(DeviceError::NoSuchDevice { api: Nvidia::API, index, count }),
            _ => {}
        }
        let (mut version, mut name, mut memory_bytes) = (0, [0u8; 256], 0);
        // SAFETY: each result is ours to write, and the name has a byte more than the library is told of.
        unsafe {
            own_call!(nvidia, cuDriverGetVersion(&mut version))?;
            own_call!(nvidia, cuDeviceGet(&mut nvidia.device, index as c_int))?;
            own_call!(nvidia, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as c_int - 1, nvidia.device))?;
            own_call!(nvidia, cuDeviceTotalMem_v2(&mut memory_bytes, nvidia.device))?;
        }
        nvidia.multiprocessors = nvidia.attribute(raw::ATTRIBUTE_MULTIPROCESSOR_COUNT)?.max(1);
        let name = text(&name);
        let target = nvidia.target(&name, version)?;
        let info = DeviceInfo {
            simds: 4 * nvidia.multiprocessors,
            library: Some(format!("CUDA {}.{} ({file})", version / 1000, version % 1000 / 10)),
            ..DeviceInfo::new(format!("cuda:{index}"), name, target, memory_bytes as u64, false)
        };
        Ok(Gpu(Context::shared(api, nvidia, info, file)))
    }
}

/// The C string at the start of a buffer.
pub(super) fn text(buffer: &[u8]) -> String {
    String::from_utf8_lossy(buffer.split(|&byte| byte == 0).next().unwrap_or_default()).trim().into()
}

impl Nvidia {
    fn device_count(&self) -> Result<u32, DeviceError> {
        let mut count = 0;
        // SAFETY: the flags must be zero, and the count is ours to write.
        match unsafe { own_call!(self, cuInit(0)).and_then(|()| own_call!(self, cuDeviceGetCount(&mut count))) } {
            Err(DeviceError::Cuda { code: ERROR_NO_DEVICE | raw::ERROR_STUB_LIBRARY, .. }) => Ok(0),
            outcome => outcome.map(|()| count.max(0) as u32),
        }
    }

    fn attribute(&self, attribute: c_int) -> Result<u32, DeviceError> {
        let mut value = 0;
        // SAFETY: the value is ours to write.
        unsafe { own_call!(self, cuDeviceGetAttribute(&mut value, attribute, self.device)) }?;
        Ok(value.max(0) as u32)
    }

    fn target(&self, name: &str, driver_version: c_int) -> Result<Target, DeviceError> {
        let major = self.attribute(raw::ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let capability = 10 * major + self.attribute(raw::ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        // Code for sm_90 is PTX 8.1, which came with CUDA 12.1.
        let capability = if driver_version < 12_010 { capability.min(89) } else { capability };
        Target::for_compute_capability(capability).ok_or_else(|| DeviceError::TooOld {
            what: "an NVIDIA GPU".into(),
            needs: Target::nvidia_gpus().next().map(|oldest| oldest.to_string()).unwrap_or_default(),
            found: format!("sm_{capability} ({name})"),
        })
    }

    #[cold]
    fn retain_primary_context(&self) -> Result<Handle, DeviceError> {
        let mut context = 0;
        // SAFETY: the handle is ours to write. Threads that race here get the same one.
        unsafe { own_call!(self, cuDevicePrimaryCtxRetain(&mut context, self.device)) }?;
        Ok(*self.primary_context.get_or_init(|| context))
    }
}

impl Vendor for Nvidia {
    const API: &'static str = "CUDA";
    const END_OF_EXTRA: usize = 0;
    const WAITS_ITSELF: bool = false;
    const CAPTURE_SPANS_DEVICES: bool = false;
    type Restore = ();

    #[inline]
    fn enter(&self) -> Result<Option<()>, DeviceError> {
        let primary = self.primary_context.get().map_or_else(|| self.retain_primary_context(), |&known| Ok(known))?;
        let mut current = 0;
        // SAFETY: the handle is ours to write, and the primary context stays live.
        unsafe {
            own_call!(self, cuCtxGetCurrent(&mut current))?;
            if current == primary { Ok(None) } else { own_call!(self, cuCtxPushCurrent_v2(primary)).map(Some) }
        }
    }

    fn leave(&self, (): ()) -> Result<(), DeviceError> {
        // SAFETY: the handle is ours to write.
        unsafe { own_call!(self, cuCtxPopCurrent_v2(&mut 0)) }
    }

    #[cold]
    fn error(&self, call: &'static str, code: Status) -> DeviceError {
        let mut name = ptr::null();
        // SAFETY: the pointer is ours to write, and a name that is not null is a static string.
        let name = unsafe {
            (self.own.cuGetErrorName)(code, &mut name);
            if name.is_null() { c"an unknown error" } else { CStr::from_ptr(name) }
        };
        DeviceError::Cuda { call, code, name: name.to_string_lossy().into_owned(), log: String::new() }
    }

    fn graphs(&self) -> Graphs {
        Graphs { are_safe: true, keep_short_blocks: false }
    }

    unsafe fn write_rows(&self, address: u64, bytes: &[u8], rows: Rows) -> Option<(&'static str, Status)> {
        let side = |memory_type| raw::CopySide { memory_type, pitch: rows.pitch, ..Default::default() };
        let from = raw::CopySide { host: bytes.as_ptr().expose_provenance(), ..side(raw::MEMORY_TYPE_HOST) };
        let to = raw::CopySide { device: address, ..side(raw::MEMORY_TYPE_DEVICE) };
        let copy = raw::Copy2D { from, to, width_bytes: rows.bytes, height: rows.count };
        // SAFETY: the caller vouches for both sides.
        Some(("cuMemcpy2DUnaligned_v2", unsafe { self.own.cuMemcpy2DUnaligned_v2?(&copy) }))
    }

    fn load(context: &Arc<Context<Nvidia>>, image: &[u8]) -> Result<Arc<dyn LoadedModule>, DeviceError> {
        Ok(Arc::new(module::Loaded::new(context, image)?))
    }
}
