//! The entry points that only CUDA has. A device's name in the list of targets is then such as `sm_90=gfx942`.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::slice;

use wavefit_runtime::driver::Driver;

use super::shared::upload_rows;
use super::{answer, enter, give, not_null};
use crate::image::Image;
use crate::launch::{Launch, Size};
use crate::state::State;
use crate::status::{self, Result, Status};

/// A primary context's handle is this plus its device's number.
const FIRST_CONTEXT: usize = 0xc0;
/// `CUdevice`s are not promised to be ordinals, so here they are not.
const FIRST_DEVICE: c_int = 70;

thread_local! {
    static CONTEXTS: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Runs a call on the device of the thread's current context.
pub(super) fn in_context(name: &'static str, call: impl FnOnce(&mut State) -> Result) -> Status {
    enter(name, |state| {
        let context = CONTEXTS.with_borrow(|contexts| contexts.last().copied());
        let context = context.ok_or_else(|| Status::InvalidContext.because("the thread has no current context"))?;
        state.select((context - FIRST_CONTEXT) as c_int)?;
        call(state)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: c_uint) -> Status {
    enter("cuInit", |_| Status::InvalidValue.unless(flags == 0, "the flags must be zero"))
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Option<&mut c_int>) -> Status {
    answer("cuDriverGetVersion", version, |_| Ok(12_080))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: c_int, name: &mut *const c_char) -> Status {
    *name = status::names(code)[1].as_ptr();
    Status::Success
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Option<&mut c_int>) -> Status {
    answer("cuDeviceGetCount", count, |state| Ok(state.devices.len() as c_int))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Option<&mut c_int>, ordinal: c_int) -> Status {
    answer("cuDeviceGet", device, |state| state.device_at(ordinal).map(|_| FIRST_DEVICE + ordinal))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(out: *mut u8, room: c_int, device: c_int) -> Status {
    enter("cuDeviceGetName", |state| {
        let name = format!("Stand-in {}\0", state.device_at(device - FIRST_DEVICE)?.target_id);
        not_null(out).and(Status::InvalidValue.unless(room as usize >= name.len(), "the name has no room"))?;
        // SAFETY: the caller gives this much room.
        unsafe { out.copy_from(name.as_ptr(), name.len()) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Option<&mut u64>, device: c_int) -> Status {
    answer("cuDeviceTotalMem_v2", bytes, |state| {
        Ok(state.device_at(device - FIRST_DEVICE)?.emulator.info().memory_bytes)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Option<&mut c_int>, attribute: c_int, device: c_int) -> Status {
    answer("cuDeviceGetAttribute", value, |state| {
        let capability = state.device_at(device - FIRST_DEVICE)?.target_id.strip_prefix("sm_").map(str::parse::<c_int>);
        match (attribute, capability) {
            (16, _) => Ok(132),
            (75, Some(Ok(capability))) => Ok(capability / 10),
            (76, Some(Ok(capability))) => Ok(capability % 10),
            _ => Err(Status::InvalidValue.because("the stand-in does not know that attribute of this device")),
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Option<&mut usize>, device: c_int) -> Status {
    let ordinal = device - FIRST_DEVICE;
    answer("cuDevicePrimaryCtxRetain", context, |state| {
        state.device_at(ordinal).map(|_| FIRST_CONTEXT + ordinal as usize)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Option<&mut usize>) -> Status {
    answer("cuCtxGetCurrent", context, |_| Ok(CONTEXTS.with_borrow(|contexts| contexts.last().copied().unwrap_or(0))))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: usize) -> Status {
    enter("cuCtxPushCurrent_v2", |state| {
        let is_known = (FIRST_CONTEXT..FIRST_CONTEXT + state.devices.len()).contains(&context);
        Status::InvalidContext.unless(is_known, "there is no such context")?;
        CONTEXTS.with_borrow_mut(|contexts| contexts.push(context));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Option<&mut usize>) -> Status {
    let pop = || CONTEXTS.with_borrow_mut(Vec::pop).ok_or_else(|| Status::InvalidContext.because("none is current"));
    answer("cuCtxPopCurrent_v2", context, |_| pop())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Status {
    in_context("cuMemFree_v2", |state| state.free(address, false))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    module: Option<&mut usize>,
    text: *const c_char,
    count: c_uint,
    options: *const c_int,
    values: *const *mut u8,
) -> Status {
    const ERROR_LOG: c_int = 5;
    const ERROR_LOG_BYTES: c_int = 6;
    // SAFETY: the caller gives a C string, `count` options with a value each, and a log as long as those say.
    in_context("cuModuleLoadDataEx", |state| unsafe {
        not_null(text)?;
        let value = |option| (0..count as usize).find(|&at| *options.add(at) == option).map(|at| *values.add(at));
        give(module, || state.load(Image::Ptx(&CStr::from_ptr(text).to_string_lossy()))).inspect_err(|refusal| {
            if let Some((log, bytes)) = value(ERROR_LOG).zip(value(ERROR_LOG_BYTES)) {
                let reason = format!("{}\0", refusal.reason).into_bytes();
                slice::from_raw_parts_mut(log, bytes.addr()).iter_mut().zip(reason).for_each(|(to, byte)| *to = byte);
            }
        })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: usize,
    blocks_x: c_uint,
    blocks_y: c_uint,
    blocks_z: c_uint,
    threads_x: c_uint,
    threads_y: c_uint,
    threads_z: c_uint,
    shared_bytes: c_uint,
    stream: usize,
    parameters: *const *const c_void,
    extra: *const *const c_void,
) -> Status {
    let (size, block) = (Size::Blocks([blocks_x, blocks_y, blocks_z]), [threads_x, threads_y, threads_z]);
    let launch = Launch { size, block, dynamic_lds_bytes: shared_bytes as usize, stream, parameters, extra };
    in_context("cuLaunchKernel", |state| {
        let fits = blocks_y.max(blocks_z) < 1 << 16 && threads_z <= 64;
        Status::InvalidValue.unless(fits, "the grid or the block is too large along y or z")?;
        // SAFETY: the caller gives the kernel's arguments in one of the two forms.
        unsafe { state.launch(function, &launch) }
    })
}

/// `copy` is a `CUDA_MEMCPY2D`, as words. Each side is x, y, a memory type, a host's and a device's address, an array
/// and a pitch.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpy2DUnaligned_v2(copy: *const usize) -> Status {
    in_context("cuMemcpy2DUnaligned_v2", |state| {
        not_null(copy)?;
        // SAFETY: the structure has sixteen words, of which a memory type fills only the low half of its own.
        let (word, kind) = unsafe { (|place| *copy.add(place), |place| *copy.add(place).cast::<c_uint>()) };
        let is_plain = [0, 1, 7, 8].map(word) == [0; 4] && [2, 9].map(kind) == [1, 2];
        Status::InvalidValue.unless(is_plain, "the stand-in copies rows only to the device, from their start")?;
        upload_rows(state, (word(11) as u64, word(13)), (word(3), word(6)), word(14), word(15))
    })
}
