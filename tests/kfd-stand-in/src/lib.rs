//! A stand-in for AMD's kernel driver (KFD) within one process, over the emulator.
//!
//! AMD's own HIP, ROCr and comgr run above it. They load code objects, fill kernarg segments and write AQL packets,
//! which the emulator executes, the runtime's own copy kernels included. `scripts/with-rocm` sets it up, and
//! `docs/testing-with-rocm.md` says what it can and cannot show.
//!
//! The library in `preload/` calls the four functions here. Like the C library's, they fail with -1 and `errno`.

#![cfg(target_os = "linux")]

mod abi;
mod driver;
mod events;
mod gpu;
mod ioctl;
mod memory;
mod packets;
mod queues;
mod settings;
mod signals;
mod topology;

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::IntoRawFd;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use driver::Driver;

/// A value of `errno`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Errno(c_int);

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Errno {
        Errno(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

const INVALID: Errno = Errno(libc::EINVAL);

type Result<T = ()> = std::result::Result<T, Errno>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn report(message: impl Display) {
    // Not `eprintln!`, which panics if standard error is closed.
    let _ = writeln!(io::stderr(), "KFD stand-in: {message}");
}

fn system_call(call: impl FnOnce(&'static Driver) -> Result<c_int>) -> c_int {
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| call(Driver::get()?)));
    outcome.unwrap_or(Err(Errno(libc::EIO))).unwrap_or_else(|Errno(code)| {
        // SAFETY: `errno` is the thread's own.
        unsafe { *libc::__errno_location() = code };
        -1
    })
}

/// Opens `/dev/kfd`, a render node, or a part of the topology in `/sys`.
#[unsafe(no_mangle)]
unsafe extern "C" fn wavefit_kfd_open(path: *const c_char) -> c_int {
    // SAFETY: the caller gives a C string.
    let path = unsafe { CStr::from_ptr(path) }.to_string_lossy();
    system_call(|driver| Ok(driver.open(&path)?.into_raw_fd()))
}

/// Whether a descriptor is of `/dev/kfd` or of a render node.
#[unsafe(no_mangle)]
extern "C" fn wavefit_kfd_owns(descriptor: c_int) -> bool {
    Driver::if_started().is_some_and(|driver| driver.memory.is_backing(descriptor))
}

/// An ioctl on such a descriptor.
#[unsafe(no_mangle)]
unsafe extern "C" fn wavefit_kfd_ioctl(request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the caller gives the structure that the request names.
    system_call(|driver| unsafe { ioctl::answer(driver, request as u32, argument) }.map(|()| 0))
}

/// The name of a render node's GPU, and its `AMDGPU_FAMILY`. The name is null for any other descriptor.
#[unsafe(no_mangle)]
extern "C" fn wavefit_kfd_describe(descriptor: c_int, family: &mut u32) -> *const c_char {
    let Some(gpu) = Driver::if_started().and_then(|driver| driver.gpu_behind(descriptor)) else { return ptr::null() };
    *family = gpu.drm_family();
    gpu.name.as_ptr()
}
