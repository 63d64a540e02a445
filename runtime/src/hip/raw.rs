//! The entry points that only HIP has, as `hip_runtime_api.h` and `hip_ext.h` declare them.

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::Library;

use crate::gpu::{Status, entry_points};
use crate::queues::Handle;

pub(super) const ERROR_INVALID_DEVICE: Status = 101;
pub(super) const MEMCPY_HOST_TO_DEVICE: c_int = 1;

entry_points! {
    required: {
        hipInit(c_uint) -> Status;
        hipRuntimeGetVersion(*mut c_int) -> Status;
        hipGetErrorName(Status) -> *const c_char;
        hipGetLastError() -> Status;
        hipGetDeviceCount(*mut c_int) -> Status;
        hipGetDevice(*mut c_int) -> Status;
        hipSetDevice(c_int) -> Status;
        hipModuleLoadData(*mut Handle, *const c_void) -> Status;
    }
    optional: {
        hipMemcpy2D(u64, usize, *const c_void, usize, usize, usize, c_int);
        hipPointerGetAttributes(*mut PointerAttributes, u64);
    }
}

/// `hipPointerAttribute_t`.
#[derive(Default)]
#[repr(C)]
pub(super) struct PointerAttributes {
    /// HIP 6 changed its numbers, so it is not read.
    memory_type: c_int,
    device: c_int,
    device_address: u64,
    host_address: u64,
    is_managed: c_int,
    allocation_flags: c_uint,
}

impl PointerAttributes {
    pub fn is_coarse_on(&self, device: c_int) -> bool {
        /// `hipDeviceMallocDefault` and `hipDeviceMallocContiguous`. The others are fine-grained or uncached.
        const COARSE_FLAGS: [c_uint; 2] = [0, 4];
        let is_devices = self.device_address != 0 && self.host_address == 0 && self.is_managed == 0;
        is_devices && self.device == device && COARSE_FLAGS.contains(&self.allocation_flags)
    }
}

/// `hipExtModuleLaunchKernel`. It takes threads in place of blocks, and ends with two events and flags.
#[rustfmt::skip]
pub(super) type ExtLaunch = unsafe extern "C" fn(
    Handle, u32, u32, u32, u32, u32, u32, usize, Handle, *mut *mut c_void, *mut *mut c_void, Handle, Handle, u32,
) -> Status;

pub(super) const EXT_LAUNCH: &str = "hipExtModuleLaunchKernel";
/// Its only name up to HIP 6.0.
const EXT_LAUNCH_MANGLED: &str =
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j";

pub(super) fn resolve_ext_launch(library: &'static Library) -> Option<ExtLaunch> {
    // SAFETY: both names are of a function of this type, and the library stays loaded.
    [EXT_LAUNCH, EXT_LAUNCH_MANGLED].into_iter().find_map(|name| Some(*unsafe { library.get(name) }.ok()?))
}
