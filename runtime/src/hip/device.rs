//! Opening an AMD GPU, and what HIP does in its own way.

use std::ffi::{CStr, c_int};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use wavefit_targets::{Target, TargetError};

use super::properties::Query;
use super::raw::{self, ExtLaunch, Own};
use super::{module, search};
use crate::driver::{DeviceError, DeviceInfo, LoadedModule};
use crate::gpu::library::{self, Found};
use crate::gpu::{Api, Context, ERROR_NO_DEVICE, Gpu, Graphs, Status, Vendor, own_call};

/// An AMD GPU, through HIP.
pub type Hip = Gpu<Rocm>;

/// Major * 10^7 + minor * 10^5 + a build number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(c_int);

/// What earlier versions do with fewer threads than a block, and with a captured launch of a module's kernel, is not known.
const FIRST_WITH_SHORT_BLOCKS_AND_GRAPHS: Version = Version(50_700_000);
pub(super) const FIRST_WITH_SPIRV: Version = Version(60_400_000);
/// ROCm 7.0.2 is the first whose graphs keep a short block, but HIP's version holds no patch level of ROCm's.
const FIRST_TO_CAPTURE_SHORT_BLOCKS: Version = Version(70_100_000);

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "HIP {}.{}", self.0 / 10_000_000, self.0 / 100_000 % 100)
    }
}

/// One device of one HIP library.
pub struct Rocm {
    pub(super) own: Own,
    pub(super) version: Version,
    /// Only if this version can be trusted with short blocks.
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
        let Found { library, name: file } = found.named_after(own.hipInit as *const ());

        let (version, device) = (Version(0), index as c_int);
        let mut rocm = Rocm { own, version, ext_launch: None, multiprocessors: 1, device, is_only_device: false };
        rocm.is_only_device = match rocm.device_count()? {
            0 => return Err(DeviceError::NoGpu { maker: "AMD", library: file }),
            count if index >= count => return Err(DeviceError::NoSuchDevice { api: Rocm::API, index, count }),
            count => count == 1,
        };
        // SAFETY: the version is ours to write.
        unsafe { own_call!(rocm, hipRuntimeGetVersion(&mut rocm.version.0)) }?;
        let properties = match query.run(device) {
            (0, properties) => properties,
            (status, _) => return Err(rocm.error(query.symbol(), status)),
        };
        rocm.multiprocessors = properties.multiprocessors.max(1) as u32;

        let processor = properties.target_id.split(':').next().unwrap_or_default();
        let (target, simds) = match properties.target_id.parse::<wavefit_amdgpu::Target>() {
            Ok(target) => (target.into(), properties.simds(target.processor())),
            // It is newer than our table, so ROCm must finish its code.
            Err(TargetError::Unknown { .. }) if processor.starts_with("gfx") => {
                (Target::SPIRV, 4 * rocm.multiprocessors)
            }
            Err(error) => return Err(error.into()),
        };
        if rocm.version >= FIRST_WITH_SHORT_BLOCKS_AND_GRAPHS && target != Target::SPIRV {
            rocm.ext_launch = raw::resolve_ext_launch(library);
        }
        // HIP leaves the name empty for a card that the system's list of products lacks.
        let name = if properties.name.is_empty() { format!("AMD {processor}") } else { properties.name };
        let info = DeviceInfo {
            short_blocks: rocm.ext_launch.is_some(),
            simds,
            library: Some(format!("{} ({file})", rocm.version)),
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
            Err(DeviceError::Hip { code: ERROR_NO_DEVICE | raw::ERROR_INVALID_DEVICE, .. }) => Ok(0),
            Err(error) => Err(error),
        }
    }
}

impl Vendor for Rocm {
    const API: &'static str = "HIP";
    const END_OF_EXTRA: usize = 3;
    const WAITS_ITSELF: bool = true;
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

    #[cold]
    fn error(&self, call: &'static str, code: Status) -> DeviceError {
        // SAFETY: the calls take no pointer, and a name that is not null is a static string.
        let name = unsafe {
            // HIP also keeps the error for the thread, where the host's own code would take it for its own.
            (self.own.hipGetLastError)();
            let name = (self.own.hipGetErrorName)(code);
            if name.is_null() { c"an unknown error" } else { CStr::from_ptr(name) }
        };
        DeviceError::Hip { call, code, name: name.to_string_lossy().into_owned() }
    }

    fn graphs(&self) -> Graphs {
        if self.version >= FIRST_TO_CAPTURE_SHORT_BLOCKS {
            Graphs::Always
        } else if self.version >= FIRST_WITH_SHORT_BLOCKS_AND_GRAPHS {
            Graphs::WithWholeBlocks
        } else {
            Graphs::Never
        }
    }

    fn load(context: &Arc<Context<Rocm>>, image: &[u8]) -> Result<Arc<dyn LoadedModule>, DeviceError> {
        Ok(Arc::new(module::Loaded::new(context, image)?))
    }
}
