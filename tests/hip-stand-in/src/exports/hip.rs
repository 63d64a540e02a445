//! The entry points that only HIP has.

use std::ffi::{c_char, c_int, c_uint, c_void};

use wavefit_runtime::driver::Driver;

use super::shared::upload_rows;
use super::{LAST_ERROR, answer, enter};
use crate::idle::{self, Call};
use crate::image;
use crate::launch::{Launch, Size};
use crate::state::{State, current_device};
use crate::status::{self, Result, Status};

/// `hipDeviceProp_t`, with the fields that the emulator can answer and zeros elsewhere.
fn properties<const BYTES: usize>(
    state: &State,
    device: c_int,
    [memory, multiprocessors, arch]: [usize; 3],
) -> Result<[u8; BYTES]> {
    let device = state.device_at(device)?;
    let mut bytes = [0; BYTES];
    let (info, target) = (device.emulator.info(), &device.target_id);
    for (offset, field) in [
        (0, info.name.as_bytes()),
        (memory, &info.memory_bytes.to_ne_bytes()),
        (multiprocessors, &(info.simds / 4).to_ne_bytes()),
        (arch, target.as_bytes()),
    ] {
        bytes[offset..offset + field.len()].copy_from_slice(field);
    }
    Ok(bytes)
}

#[unsafe(no_mangle)]
extern "C" fn hipInit(flags: c_uint) -> Status {
    enter("hipInit", |_| Status::InvalidValue.unless(flags == 0, "the flags must be zero"))
}

#[unsafe(no_mangle)]
extern "C" fn hipRuntimeGetVersion(version: Option<&mut c_int>) -> Status {
    answer("hipRuntimeGetVersion", version, |state| Ok(state.version))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: c_int) -> *const c_char {
    status::names(code)[0].as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> Status {
    LAST_ERROR.replace(Status::Success)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDeviceCount(count: Option<&mut c_int>) -> Status {
    answer("hipGetDeviceCount", count, |state| Ok(state.devices.len() as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDevice(device: Option<&mut c_int>) -> Status {
    match device {
        Some(device) if idle::absorbs(Call::GetDevice) => {
            *device = current_device() as c_int;
            Status::Success
        }
        _ => answer("hipGetDevice", device, |_| Ok(current_device() as c_int)),
    }
}

#[unsafe(no_mangle)]
extern "C" fn hipSetDevice(device: c_int) -> Status {
    enter("hipSetDevice", |state| state.select(device))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDevicePropertiesR0600(out: Option<&mut [u8; 1472]>, device: c_int) -> Status {
    answer("hipGetDevicePropertiesR0600", out, |state| properties(state, device, [288, 388, 1160]))
}

/// As in HIP 6 and 7, the plain name keeps the layout of HIP 5.
#[unsafe(no_mangle)]
extern "C" fn hipGetDeviceProperties(out: Option<&mut [u8; 792]>, device: c_int) -> Status {
    answer("hipGetDeviceProperties", out, |state| properties(state, device, [256, 336, 396]))
}

#[unsafe(no_mangle)]
extern "C" fn hipFree(address: u64) -> Status {
    enter("hipFree", |state| state.free(address, true))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipModuleLoadData(module: Option<&mut usize>, start: *const u8) -> Status {
    // SAFETY: the caller gives a whole image.
    answer("hipModuleLoadData", module, |state| state.load(unsafe { image::at(start) }?))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipModuleLaunchKernel(
    function: usize,
    grid_x: c_uint,
    grid_y: c_uint,
    grid_z: c_uint,
    block_x: c_uint,
    block_y: c_uint,
    block_z: c_uint,
    dynamic_lds_bytes: c_uint,
    stream: usize,
    parameters: *const *const c_void,
    extra: *const *const c_void,
) -> Status {
    if idle::absorbs(Call::Launch) {
        return Status::Success;
    }
    let (size, block) = (Size::Blocks([grid_x, grid_y, grid_z]), [block_x, block_y, block_z]);
    let launch = Launch { size, block, dynamic_lds_bytes: dynamic_lds_bytes as usize, stream, parameters, extra };
    // SAFETY: the caller gives the kernel's arguments in one of the two forms.
    enter("hipModuleLaunchKernel", |state| unsafe { state.launch(function, &launch) })
}

/// Defines `hipExtModuleLaunchKernel` under one of its names. Calls by either count under the plain one.
macro_rules! ext_launch {
    ($name:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            function: usize,
            threads_x: u32,
            threads_y: u32,
            threads_z: u32,
            block_x: u32,
            block_y: u32,
            block_z: u32,
            dynamic_lds_bytes: usize,
            stream: usize,
            parameters: *const *const c_void,
            extra: *const *const c_void,
            start_event: usize,
            stop_event: usize,
            flags: u32,
        ) -> Status {
            if idle::absorbs(Call::ExtLaunch) {
                return Status::Success;
            }
            let (size, block) = (Size::Threads([threads_x, threads_y, threads_z]), [block_x, block_y, block_z]);
            let launch = Launch { size, block, dynamic_lds_bytes, stream, parameters, extra };
            enter("hipExtModuleLaunchKernel", |state| {
                Status::InvalidHandle.unless(start_event == 0 && stop_event == 0, "there is no such event")?;
                Status::InvalidValue.unless(flags == 0, "the stand-in does not launch out of order")?;
                // SAFETY: the caller gives the kernel's arguments in one of the two forms.
                unsafe { state.launch(function, &launch) }
            })
        }
    };
}

ext_launch!(hipExtModuleLaunchKernel);
ext_launch!(_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j);

#[unsafe(no_mangle)]
unsafe extern "C" fn hipMemcpy2D(
    to: u64,
    to_pitch: usize,
    from: usize,
    from_pitch: usize,
    bytes: usize,
    rows: usize,
    kind: c_int,
) -> Status {
    enter("hipMemcpy2D", |state| {
        Status::InvalidValue.unless(kind == 1, "the stand-in copies rows only to the device")?;
        upload_rows(state, (to, to_pitch), (from, from_pitch), bytes, rows)
    })
}
