//! The entry points of HIP's C interface that the loader calls, as `hip_runtime_api.h` and `hip_ext.h` declare them.

#![allow(non_snake_case, reason = "the fields have HIP's names")]

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::Library;

/// `hipError_t`.
pub(super) type Status = c_int;
/// A module, a function, a stream or device memory. The host never reads through one.
pub(super) type Handle = *mut c_void;

pub(super) const SUCCESS: Status = 0;
pub(super) const ERROR_OUT_OF_MEMORY: Status = 2;
pub(super) const ERROR_NO_DEVICE: Status = 100;
pub(super) const ERROR_INVALID_DEVICE: Status = 101;

pub(super) const LAUNCH_PARAM_BUFFER_POINTER: usize = 1;
pub(super) const LAUNCH_PARAM_BUFFER_SIZE: usize = 2;
pub(super) const LAUNCH_PARAM_END: usize = 3;

macro_rules! entry_points {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Api {
            /// Resolves every entry point, or names the first that is missing.
            pub fn resolve(library: &'static Library) -> Result<Api, &'static str> {
                // SAFETY: each field has the type of the function of its name, and the library stays loaded.
                unsafe { Ok(Api { $($name: *library.get(stringify!($name)).map_err(|_| stringify!($name))?,)* }) }
            }
        }
    };
}

entry_points! {
    hipInit(c_uint) -> Status;
    hipRuntimeGetVersion(*mut c_int) -> Status;
    hipGetErrorName(Status) -> *const c_char;
    hipGetLastError() -> Status;
    hipGetDeviceCount(*mut c_int) -> Status;
    hipGetDevice(*mut c_int) -> Status;
    hipSetDevice(c_int) -> Status;
    hipDeviceSynchronize() -> Status;
    hipMalloc(*mut Handle, usize) -> Status;
    hipFree(Handle) -> Status;
    hipMemcpyHtoD(Handle, *const c_void, usize) -> Status;
    hipMemcpyDtoH(*mut c_void, Handle, usize) -> Status;
    hipModuleLoadData(*mut Handle, *const c_void) -> Status;
    hipModuleUnload(Handle) -> Status;
    hipModuleGetFunction(*mut Handle, Handle, *const c_char) -> Status;
    hipModuleLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *mut Handle, *mut Handle) -> Status;
}

/// `hipExtModuleLaunchKernel`. It takes threads in place of blocks, and ends with two events and flags.
#[rustfmt::skip]
pub(super) type ExtLaunch = unsafe extern "C" fn(
    Handle, u32, u32, u32, u32, u32, u32, usize, Handle, *mut Handle, *mut Handle, Handle, Handle, u32,
) -> Status;

pub(super) const EXT_LAUNCH: &str = "hipExtModuleLaunchKernel";
/// Its only name up to HIP 6.0.
const EXT_LAUNCH_MANGLED: &str =
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j";

pub(super) fn resolve_ext_launch(library: &'static Library) -> Option<ExtLaunch> {
    // SAFETY: both names are of a function of this type, and the library stays loaded.
    [EXT_LAUNCH, EXT_LAUNCH_MANGLED].into_iter().find_map(|name| Some(*unsafe { library.get(name) }.ok()?))
}
