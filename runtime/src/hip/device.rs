//! Opening an AMD GPU, and what HIP does in its own way.

use std::ffi::{CStr, c_int};
use std::path::Path;
use std::sync::Arc;

use wavefit_targets::{Target, TargetError};

use super::properties::Query;
use super::raw::{self, ExtLaunch, Own};
use super::versions::{Feature, Version};
use super::{causes, module, search};
use crate::Grain;
use crate::driver::{DeviceError, DeviceInfo, LoadedModule, Rows};
use crate::gpu::library::{self, Found};
use crate::gpu::{Api, Context, ERROR_NO_DEVICE, ERROR_NOT_READY, Gpu, Graphs, Status, Vendor, own_call};

/// An AMD GPU, through HIP.
pub type Hip = Gpu<Rocm>;

/// One device of one HIP library.
pub struct Rocm {
    pub(super) own: Own,
    version: Version,
    /// For people: its file, and its version once that is known.
    library: String,
    /// The device's target ID, once that is known.
    target: Option<String>,
    /// Only if this version can be trusted with short blocks on this GPU.
    pub(super) ext_launch: Option<ExtLaunch>,
    pub(super) multiprocessors: u32,
    device: c_int,
    /// The only device is every thread's current one, so there is no need to ask.
    is_only_device: bool,
}

impl Hip {
    /// Opens the GPU of this index, with the library that `WAVEFIT_HIP_LIBRARY` names or else the search finds.
    pub fn open(index: u32) -> Result<Hip, DeviceError> {
        Hip::with_library(library::find(Rocm::API, search::search)?, index)
    }

    /// Opens the GPU of this index, with exactly this library.
    pub fn open_library(path: &Path, index: u32) -> Result<Hip, DeviceError> {
        Hip::with_library(library::open(Rocm::API, path)?, index)
    }

    fn with_library(found: Found, index: u32) -> Result<Hip, DeviceError> {
        let missing = |symbol| DeviceError::MissingSymbol { api: Rocm::API, library: found.name.clone(), symbol };
        let own = Own::resolve(found.library).map_err(missing)?;
        let api = Api::resolve(found.library, true).map_err(missing)?;
        let query = Query::resolve(found.library).map_err(missing)?;
        let Found { library, name: file, passed_over } = found.named_after(own.hipInit as *const ());
        // If this library will not do, the one that was meant may be among those.
        let refuse = |error: DeviceError| passed_over.iter().fold(error, |error, own| error.note("passed over", own));

        let device = index as c_int;
        let mut rocm = Rocm {
            own,
            version: Version(0),
            library: file.clone(),
            target: None,
            ext_launch: None,
            multiprocessors: 1,
            device,
            is_only_device: false,
        };
        rocm.is_only_device = match rocm.device_count()? {
            0 => {
                let absent = DeviceError::NoGpu { maker: "AMD", library: file };
                return Err(refuse(absent.note_some("likely cause", causes::of_no_gpu().as_deref())));
            }
            count if index >= count => return Err(DeviceError::NoSuchDevice { api: Rocm::API, index, count }),
            count => count == 1,
        };
        // SAFETY: the version is ours to write.
        unsafe { own_call!(rocm, hipRuntimeGetVersion(&mut rocm.version.0)) }?;
        rocm.library = format!("{} ({file})", rocm.version);
        rocm.require(Feature::Kernels).map_err(refuse)?;
        let properties = match query.run(device) {
            (0, properties) => properties,
            (status, _) => return Err(rocm.error(query.symbol(), status)),
        };
        rocm.multiprocessors = properties.multiprocessors.max(1) as u32;
        rocm.target = Some(properties.target_id.clone());

        let processor = properties.target_id.split(':').next().unwrap_or_default();
        let (target, simds) = match properties.target_id.parse::<wavefit_amdgpu::Target>() {
            Ok(target) => (target.into(), properties.simds(target.processor())),
            // It is newer than our table, so ROCm must finish its code.
            Err(TargetError::Unknown { .. }) if processor.starts_with("gfx") => {
                rocm.require(Feature::Spirv).map_err(refuse)?;
                (Target::SPIRV, 4 * rocm.multiprocessors)
            }
            Err(error) => return Err(error.into()),
        };
        let keeps_short_blocks = target.amd().is_some_and(|amd| amd.processor().launches_short_blocks());
        if rocm.version.has(Feature::ShortBlocks) && keeps_short_blocks {
            rocm.ext_launch = raw::resolve_ext_launch(library);
        }
        // HIP leaves the name empty for a card that the system's list of products lacks.
        let name = if properties.name.is_empty() { format!("AMD {processor}") } else { properties.name };
        let info = DeviceInfo {
            short_blocks: rocm.ext_launch.is_some(),
            simds,
            library: Some(rocm.library.clone()),
            ..DeviceInfo::new(format!("hip:{index}"), name, target, properties.memory_bytes, false)
        };
        Ok(Gpu(Context::shared(api, rocm, info, file)))
    }
}

impl Rocm {
    fn device_count(&self) -> Result<u32, DeviceError> {
        let mut count = 0;
        // SAFETY: the flags must be zero, and the count is ours to write.
        match unsafe { own_call!(self, hipInit(0)).and_then(|()| own_call!(self, hipGetDeviceCount(&mut count))) } {
            Ok(()) => Ok(count.max(0) as u32),
            // Without a GPU, HIP 5 answers "invalid device" and later versions "no device".
            Err(error) if matches!(error.status(), Some(ERROR_NO_DEVICE | raw::ERROR_INVALID_DEVICE)) => Ok(0),
            Err(error) => Err(error),
        }
    }

    pub(super) fn require(&self, feature: Feature) -> Result<(), DeviceError> {
        if self.version.has(feature) {
            return Ok(());
        }
        let (what, lacking) = feature.row();
        let error =
            DeviceError::TooOld { what: what.into(), needs: lacking.end.to_string(), found: self.library.clone() };
        Err(error.note_some("target", self.target.as_deref()))
    }

    /// As [`Vendor::error`], for a call that was given SPIR-V or was not.
    #[cold]
    pub(super) fn explain(&self, call: &'static str, code: Status, is_spirv: bool) -> DeviceError {
        // SAFETY: the calls take no pointer, and a name that is not null is a static string.
        let name = unsafe {
            // HIP also keeps the error for the thread, where the host's own code would take it for its own.
            (self.own.hipGetLastError)();
            let name = (self.own.hipGetErrorName)(code);
            if name.is_null() { c"an unknown error" } else { CStr::from_ptr(name) }
        };
        let error = DeviceError::Hip { call, code, name: name.to_string_lossy().into_owned() };
        // A host that polls gets this often, and nobody reads it.
        if code == ERROR_NOT_READY {
            return error;
        }
        let error = error.note_some("target", self.target.as_deref()).note("library", &self.library);
        error.note_some("likely cause", causes::of_status(call, code, is_spirv))
    }
}

impl Vendor for Rocm {
    const API: &'static str = "HIP";
    const END_OF_EXTRA: usize = 3;
    const WAITS_ITSELF: bool = true;
    const CAPTURE_SPANS_DEVICES: bool = true;
    type Restore = c_int;

    /// HIP 6 aborts if a module meets another device than its own.
    #[inline]
    fn enter(&self) -> Result<Option<c_int>, DeviceError> {
        let mut hosts = self.device;
        if !self.is_only_device {
            // SAFETY: the index is ours to write.
            unsafe { own_call!(self, hipGetDevice(&mut hosts)) }?;
        }
        if hosts == self.device { Ok(None) } else { self.leave(self.device).map(|()| Some(hosts)) }
    }

    fn leave(&self, device: c_int) -> Result<(), DeviceError> {
        // SAFETY: HIP checks the index.
        unsafe { own_call!(self, hipSetDevice(device)) }
    }

    fn error(&self, call: &'static str, code: Status) -> DeviceError {
        self.explain(call, code, false)
    }

    fn graphs(&self) -> Graphs {
        Graphs {
            are_safe: self.version.has(Feature::Graphs),
            keep_short_blocks: self.version.has(Feature::ShortBlocksInGraphs),
        }
    }

    fn check_captured_zeroing(&self) -> Result<(), DeviceError> {
        self.require(Feature::ZeroingInGraphs)
    }

    fn grain_of(&self, address: u64) -> Grain {
        let (Some(ask), mut memory) = (self.own.hipPointerGetAttributes, raw::PointerAttributes::default()) else {
            return Grain::Fine;
        };
        // SAFETY: HIP only looks the address up, and the attributes are ours to write.
        let status = unsafe { ask(&mut memory, address) };
        if status != 0 {
            // SAFETY: the call takes no arguments. It keeps the error from the host's own code.
            unsafe { (self.own.hipGetLastError)() };
        }
        if status == 0 && memory.is_coarse_on(self.device) { Grain::Coarse } else { Grain::Fine }
    }

    unsafe fn write_rows(&self, address: u64, bytes: &[u8], rows: Rows) -> Option<(&'static str, Status)> {
        let (from, Rows { bytes, pitch, count }) = (bytes.as_ptr().cast(), rows);
        // SAFETY: the caller vouches for both sides.
        Some(("hipMemcpy2D", unsafe {
            self.own.hipMemcpy2D?(address, pitch, from, pitch, bytes, count, raw::MEMCPY_HOST_TO_DEVICE)
        }))
    }

    fn load(context: &Arc<Context<Rocm>>, image: &[u8]) -> Result<Arc<dyn LoadedModule>, DeviceError> {
        Ok(Arc::new(module::Loaded::new(context, image)?))
    }
}
