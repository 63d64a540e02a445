//! The C interface: HIP's entry points, and the `wavefitStandIn` ones through which tests look inside.
//!
//! Each `unsafe` function has the contract that `hip_runtime_api.h` or `hip_ext.h` gives it; a null pointer is refused.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, slice};

use crate::idle::{self, Call};
use crate::image;
use crate::launch::{Launch, Size};
use crate::state::{State, current_device};
use crate::status::{self, Result, Status};

const TARGETS_VARIABLE: &str = "WAVEFIT_STAND_IN_TARGETS";
const DEFAULT_TARGETS: &str = "gfx942:sramecc+:xnack-";
/// HIP 6.3.
const VERSION: c_int = 60_300_000;

/// Made by the first call, as HIP initialises itself.
static STATE: Mutex<Option<Result<State>>> = Mutex::new(None);
static CALLS: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());

thread_local! {
    static LAST_ERROR: Cell<Status> = const { Cell::new(Status::Success) };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Counts a call and runs it. A panic becomes `hipErrorUnknown`.
fn enter(name: &'static str, call: impl FnOnce(&mut State) -> Result) -> Status {
    *lock(&CALLS).entry(name).or_default() += 1;
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let initialise = || State::new(env::var(TARGETS_VARIABLE).as_deref().unwrap_or(DEFAULT_TARGETS));
        call(lock(&STATE).get_or_insert_with(initialise).as_mut().map_err(|refusal| refusal.clone())?)
    }));
    let Err(refusal) = outcome.unwrap_or_else(|_| Err(Status::Unknown.because("it panicked"))) else {
        return Status::Success;
    };
    if refusal.status != Status::NoDevice {
        // Not `eprintln!`, which panics if standard error is closed.
        writeln!(io::stderr(), "HIP stand-in: {name}: {}", refusal.reason).ok();
    }
    LAST_ERROR.set(refusal.status);
    refusal.status
}

fn not_null<T>(pointer: *const T) -> Result {
    Status::InvalidValue.unless(!pointer.is_null(), "a pointer is null")
}

/// Runs a call whose result goes through a pointer. C's pointers that may be null arrive as `Option`s.
fn answer<T>(name: &'static str, out: Option<&mut T>, call: impl FnOnce(&mut State) -> Result<T>) -> Status {
    enter(name, |state| {
        let out = out.ok_or_else(|| Status::InvalidValue.because("the pointer for the result is null"))?;
        call(state).map(|value| *out = value)
    })
}

/// `hipDeviceProp_t`, with the fields that the emulator can answer and zeros elsewhere.
fn properties<const BYTES: usize>(
    state: &State,
    device: c_int,
    [memory, multiprocessors, arch]: [usize; 3],
) -> Result<[u8; BYTES]> {
    let info = state.info(device)?;
    let mut bytes = [0; BYTES];
    let target = info.target.to_string();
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
    answer("hipRuntimeGetVersion", version, |_| Ok(VERSION))
}

#[unsafe(no_mangle)]
extern "C" fn hipGetErrorName(code: c_int) -> *const c_char {
    status::name(code).as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn hipGetLastError() -> Status {
    LAST_ERROR.replace(Status::Success)
}

#[unsafe(no_mangle)]
extern "C" fn hipGetDeviceCount(count: Option<&mut c_int>) -> Status {
    answer("hipGetDeviceCount", count, |state| Ok(state.device_count() as c_int))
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
extern "C" fn hipDeviceSynchronize() -> Status {
    enter("hipDeviceSynchronize", State::synchronize)
}

#[unsafe(no_mangle)]
extern "C" fn hipMalloc(address: Option<&mut u64>, bytes: usize) -> Status {
    answer("hipMalloc", address, |state| state.allocate(bytes))
}

#[unsafe(no_mangle)]
extern "C" fn hipFree(address: u64) -> Status {
    enter("hipFree", |state| state.free(address))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipMemcpyHtoD(address: u64, source: *const u8, bytes: usize) -> Status {
    enter("hipMemcpyHtoD", |state| {
        if bytes == 0 {
            return Ok(());
        }
        not_null(source)?;
        // SAFETY: the caller gives this many bytes.
        state.write(address, unsafe { slice::from_raw_parts(source, bytes) })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipMemcpyDtoH(destination: *mut u8, address: u64, bytes: usize) -> Status {
    enter("hipMemcpyDtoH", |state| {
        if bytes == 0 {
            return Ok(());
        }
        not_null(destination)?;
        // SAFETY: the caller gives room for this many bytes.
        state.read(address, unsafe { slice::from_raw_parts_mut(destination, bytes) })
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipModuleLoadData(module: Option<&mut usize>, start: *const u8) -> Status {
    // SAFETY: the caller gives a whole image.
    answer("hipModuleLoadData", module, |state| state.load(unsafe { image::at(start) }?))
}

#[unsafe(no_mangle)]
extern "C" fn hipModuleUnload(module: usize) -> Status {
    enter("hipModuleUnload", |state| state.unload(module))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hipModuleGetFunction(function: Option<&mut usize>, module: usize, name: *const c_char) -> Status {
    answer("hipModuleGetFunction", function, |state| {
        not_null(name)?;
        // SAFETY: the caller gives a C string.
        state.function(module, &unsafe { CStr::from_ptr(name) }.to_string_lossy())
    })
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
extern "C" fn wavefitStandInIdle() {
    idle::begin();
}

/// Sets the devices up from a C string in place of the environment, unless a call has done so already.
#[unsafe(no_mangle)]
unsafe extern "C" fn wavefitStandInSetTargets(targets: *const c_char) {
    // SAFETY: the caller gives a C string.
    let targets = unsafe { CStr::from_ptr(targets) }.to_string_lossy();
    let initialise = || panic::catch_unwind(|| State::new(&targets));
    lock(&STATE).get_or_insert_with(|| initialise().unwrap_or_else(|_| Err(Status::Unknown.because("it panicked"))));
}

/// How often the entry point that a C string names has been called.
#[unsafe(no_mangle)]
unsafe extern "C" fn wavefitStandInCalls(name: *const c_char) -> usize {
    // SAFETY: the caller gives a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    lock(&CALLS).get(&*name).copied().unwrap_or(0) + idle::calls(&name)
}

#[unsafe(no_mangle)]
extern "C" fn wavefitStandInLiveAllocations() -> usize {
    lock(&STATE).iter().flatten().map(State::live_allocations).sum()
}

#[unsafe(no_mangle)]
extern "C" fn wavefitStandInLiveModules() -> usize {
    lock(&STATE).iter().flatten().map(State::live_modules).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_and_later_calls_work() {
        assert_eq!(enter("hipInit", |_| panic!("a defect in the emulator")), Status::Unknown);
        assert_eq!(hipInit(0), Status::Success);
    }
}
