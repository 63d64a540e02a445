//! The entry points and constants that only CUDA has, as `cuda.h` declares them.

use std::ffi::{c_char, c_int, c_uint, c_void};

use crate::gpu::{Status, entry_points};
use crate::queues::Handle;

/// The toolkit's placeholder was loaded in place of the driver.
pub(super) const ERROR_STUB_LIBRARY: Status = 34;

pub(super) const ATTRIBUTE_MULTIPROCESSOR_COUNT: c_int = 16;
pub(super) const ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: c_int = 75;
pub(super) const ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: c_int = 76;
pub(super) const JIT_ERROR_LOG_BUFFER: c_int = 5;
pub(super) const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;

pub(super) const MEMORY_TYPE_HOST: c_uint = 1;
pub(super) const MEMORY_TYPE_DEVICE: c_uint = 2;

/// The fields that `CUDA_MEMCPY2D` has for its source, and again for its destination.
#[derive(Default)]
#[repr(C)]
pub(super) struct CopySide {
    pub x_bytes: usize,
    pub y: usize,
    pub memory_type: c_uint,
    pub host: usize,
    pub device: u64,
    pub array: Handle,
    pub pitch: usize,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub(super) struct Copy2D {
    pub from: CopySide,
    pub to: CopySide,
    pub width_bytes: usize,
    pub height: usize,
}

entry_points! {
    required: {
        cuInit(c_uint) -> Status;
        cuDriverGetVersion(*mut c_int) -> Status;
        cuGetErrorName(Status, *mut *const c_char) -> Status;
        cuDeviceGetCount(*mut c_int) -> Status;
        cuDeviceGet(*mut c_int, c_int) -> Status;
        cuDeviceGetName(*mut c_char, c_int, c_int) -> Status;
        cuDeviceTotalMem_v2(*mut usize, c_int) -> Status;
        cuDeviceGetAttribute(*mut c_int, c_int, c_int) -> Status;
        cuDevicePrimaryCtxRetain(*mut Handle, c_int) -> Status;
        cuCtxGetCurrent(*mut Handle) -> Status;
        cuCtxPushCurrent_v2(Handle) -> Status;
        cuCtxPopCurrent_v2(*mut Handle) -> Status;
        cuModuleLoadDataEx(*mut Handle, *const c_void, c_uint, *mut c_int, *mut *mut c_void) -> Status;
    }
    optional: {
        cuMemcpy2DUnaligned_v2(*const Copy2D);
    }
}
