//! The entry points that `hip_runtime_api.h` and `cuda.h` declare alike, for 64-bit hosts.
//!
//! A handle is a pointer that the host never reads through, so it is passed as a `usize`, and a device address as a `u64`.

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::Library;

use crate::queues::Handle;

/// `hipError_t` or `CUresult`. HIP took CUDA's numbers.
pub type Status = c_int;

pub const SUCCESS: Status = 0;
pub const ERROR_INVALID_VALUE: Status = 1;
pub const ERROR_OUT_OF_MEMORY: Status = 2;
pub const ERROR_NO_DEVICE: Status = 100;
pub const ERROR_INVALID_HANDLE: Status = 400;
pub const ERROR_NOT_FOUND: Status = 500;
pub const ERROR_NOT_READY: Status = 600;

pub const EXTRA_BUFFER_POINTER: usize = 1;
pub const EXTRA_BUFFER_SIZE: usize = 2;
pub const HOST_MEMORY_PORTABLE: c_uint = 1;
pub const STREAM_BLOCKING: c_uint = 0;
pub const STREAM_NON_BLOCKING: c_uint = 1;
pub const CAPTURE_MODE_RELAXED: c_int = 2;
pub const CAPTURE_STATUS_NONE: c_int = 0;

/// An entry point that the library may lack, under the vendor's name for it.
pub struct Entry<F> {
    pub name: &'static str,
    pub function: Option<F>,
}

macro_rules! shared_entry_points {
    ($($need:ident $field:ident: $hip:ident | $cuda:ident ($($parameter:ty),*);)*) => {
        pub struct Api {
            $(pub $field: Entry<unsafe extern "C" fn($($parameter),*) -> Status>,)*
        }

        impl Api {
            /// Resolves the entry points, or names the first that is missing and without which no kernel could run.
            pub fn resolve(library: &'static Library, is_hip: bool) -> Result<Api, &'static str> {
                Ok(Api {$($field: {
                    let name = if is_hip { stringify!($hip) } else { stringify!($cuda) };
                    // SAFETY: the field has the type of the functions of both names, and the library stays loaded.
                    let function = unsafe { library.get(name) }.ok().map(|symbol| *symbol);
                    if function.is_none() && stringify!($need) == "required" {
                        return Err(name);
                    }
                    Entry { name, function }
                },)*})
            }

            #[cfg(test)]
            pub fn missing(&self) -> Vec<&'static str> {
                [$(self.$field.function.is_none().then_some(self.$field.name)),*].into_iter().flatten().collect()
            }
        }
    };
}

shared_entry_points! {
    required synchronize: hipDeviceSynchronize | cuCtxSynchronize();
    required allocate: hipMalloc | cuMemAlloc_v2(*mut u64, usize);
    required free: hipFree | cuMemFree_v2(u64);
    required write: hipMemcpyHtoD | cuMemcpyHtoD_v2(u64, *const c_void, usize);
    required read: hipMemcpyDtoH | cuMemcpyDtoH_v2(*mut c_void, u64, usize);
    required unload: hipModuleUnload | cuModuleUnload(Handle);
    required function: hipModuleGetFunction | cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    required launch: hipModuleLaunchKernel | cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut *mut c_void, *mut *mut c_void
    );
    optional occupancy: hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
        | cuOccupancyMaxActiveBlocksPerMultiprocessor(*mut c_int, Handle, c_int, usize);

    optional allocate_pinned: hipHostMalloc | cuMemHostAlloc(*mut *mut c_void, usize, c_uint);
    optional free_pinned: hipHostFree | cuMemFreeHost(*mut c_void);
    optional upload: hipMemcpyHtoDAsync | cuMemcpyHtoDAsync_v2(u64, *const c_void, usize, Handle);
    optional download: hipMemcpyDtoHAsync | cuMemcpyDtoHAsync_v2(*mut c_void, u64, usize, Handle);
    optional copy: hipMemcpyDtoDAsync | cuMemcpyDtoDAsync_v2(u64, u64, usize, Handle);
    // CUDA's value is an `unsigned char`, which travels in the same register as HIP's `int`.
    optional fill: hipMemsetAsync | cuMemsetD8Async(u64, c_int, usize, Handle);

    optional create_stream: hipStreamCreateWithFlags | cuStreamCreate(*mut Handle, c_uint);
    optional destroy_stream: hipStreamDestroy | cuStreamDestroy_v2(Handle);
    optional synchronize_stream: hipStreamSynchronize | cuStreamSynchronize(Handle);
    optional query_stream: hipStreamQuery | cuStreamQuery(Handle);
    optional wait: hipStreamWaitEvent | cuStreamWaitEvent(Handle, Handle, c_uint);

    optional create_event: hipEventCreateWithFlags | cuEventCreate(*mut Handle, c_uint);
    optional destroy_event: hipEventDestroy | cuEventDestroy_v2(Handle);
    optional record: hipEventRecord | cuEventRecord(Handle, Handle);
    optional synchronize_event: hipEventSynchronize | cuEventSynchronize(Handle);
    optional query_event: hipEventQuery | cuEventQuery(Handle);
    optional elapsed: hipEventElapsedTime | cuEventElapsedTime(*mut f32, Handle, Handle);

    optional capture_status: hipStreamIsCapturing | cuStreamIsCapturing(Handle, *mut c_int);
    optional begin_capture: hipStreamBeginCapture | cuStreamBeginCapture_v2(Handle, c_int);
    optional end_capture: hipStreamEndCapture | cuStreamEndCapture(Handle, *mut Handle);
    optional instantiate: hipGraphInstantiateWithFlags | cuGraphInstantiateWithFlags(*mut Handle, Handle, u64);
    optional destroy_template: hipGraphDestroy | cuGraphDestroy(Handle);
    optional launch_graph: hipGraphLaunch | cuGraphLaunch(Handle, Handle);
    optional destroy_graph: hipGraphExecDestroy | cuGraphExecDestroy(Handle);
}

/// Calls an entry point of a [`Context`](super::Context), and names it in the error.
macro_rules! call {
    ($context:expr, $entry:ident($($argument:expr),*)) => {
        match $context.api.$entry.function {
            Some(function) => $context.check($context.api.$entry.name, function($($argument),*)),
            None => Err($context.missing($context.api.$entry.name)),
        }
    };
}

/// Calls an entry point that only one vendor has, and names it in the error.
macro_rules! own_call {
    ($vendor:expr, $name:ident($($argument:expr),*)) => {
        match ($vendor.own.$name)($($argument),*) {
            0 => Ok(()),
            status => Err($vendor.error(stringify!($name), status)),
        }
    };
}

/// Declares `Own`: the entry points that only one vendor has.
macro_rules! entry_points {
    (required: { $($name:ident($($parameter:ty),*) -> $result:ty;)* } optional: { $($extra:ident($($taken:ty),*);)* }) => {
        #[allow(non_snake_case, reason = "the fields have the vendor's names")]
        pub(super) struct Own {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
            $(pub $extra: Option<unsafe extern "C" fn($($taken),*) -> Status>,)*
        }

        impl Own {
            /// Resolves the entry points, or names the first required one that is missing.
            pub fn resolve(library: &'static libloading::Library) -> Result<Own, &'static str> {
                // SAFETY: each field has the type of the function of its name, and the library stays loaded.
                unsafe {
                    Ok(Own {
                        $($name: *library.get(stringify!($name)).map_err(|_| stringify!($name))?,)*
                        $($extra: library.get(stringify!($extra)).ok().map(|symbol| *symbol),)*
                    })
                }
            }
        }
    };
}

pub(crate) use {call, entry_points, own_call};
