//! The C library's calls through which ROCr reaches the driver. `mmap` is not among them: the descriptors are real.
//!
//! `open` and `ioctl` are variadic. On Linux their last argument travels as a fixed one would.

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use libc::{DIR, FILE, mode_t};

use crate::stand_in;

/// Calls the definition that ours hides. It takes no lock, since `open` may be called in a signal handler.
macro_rules! next {
    ($name:ident($($argument:ident: $ty:ty),*) -> $result:ty) => {{
        static FUNCTION: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
        let mut function = FUNCTION.load(Ordering::Relaxed);
        if function.is_null() {
            function = libc::dlsym(libc::RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
            FUNCTION.store(function, Ordering::Relaxed);
        }
        std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($ty),*) -> $result>(function)($($argument),*)
    }};
}

/// A descriptor, or -1 with `errno` set, if the path is the driver's.
///
/// # Safety
/// The path is null or a C string.
pub unsafe fn open_drivers(path: *const c_char) -> Option<c_int> {
    // SAFETY: the caller vouches for a path that is not null.
    let name = unsafe { CStr::from_ptr(path.as_ref()?) }.to_bytes();
    let stand_in = if name == b"/dev/kfd" || name.starts_with(b"/sys/devices/virtual/kfd/kfd/topology") {
        stand_in::load()
    } else if name.starts_with(b"/dev/dri/renderD") {
        // A program that only draws keeps the machine's own render nodes.
        Some(stand_in::if_loaded()?)
    } else {
        return None;
    };
    // SAFETY: the path is a C string, and `errno` is the thread's own.
    Some(unsafe {
        match stand_in {
            Some(stand_in) => (stand_in.open)(path),
            None => {
                *libc::__errno_location() = libc::ENODEV;
                -1
            }
        }
    })
}

/// Defines functions that open a path. `$wrap` makes their result of a descriptor.
macro_rules! openers {
    ($($name:ident($($argument:ident: $ty:ty),*) -> $result:ty = $wrap:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(path: *const c_char, $($argument: $ty),*) -> $result {
            // SAFETY: the contract is that of the C library's function.
            unsafe {
                match open_drivers(path) {
                    Some(descriptor) => $wrap(descriptor),
                    None => next!($name(path: *const c_char $(, $argument: $ty)*) -> $result),
                }
            }
        }
    )*};
}

openers! {
    open(flags: c_int, mode: mode_t) -> c_int = std::convert::identity;
    open64(flags: c_int, mode: mode_t) -> c_int = std::convert::identity;
    __open_2(flags: c_int) -> c_int = std::convert::identity;
    __open64_2(flags: c_int) -> c_int = std::convert::identity;
    fopen(mode: *const c_char) -> *mut FILE = as_stream;
    fopen64(mode: *const c_char) -> *mut FILE = as_stream;
    opendir() -> *mut DIR = as_directory;
}

fn as_stream(descriptor: c_int) -> *mut FILE {
    // SAFETY: the descriptor is ours to hand over.
    if descriptor < 0 { ptr::null_mut() } else { unsafe { libc::fdopen(descriptor, c"r".as_ptr()) } }
}

fn as_directory(descriptor: c_int) -> *mut DIR {
    // SAFETY: the descriptor is ours to hand over.
    if descriptor < 0 { ptr::null_mut() } else { unsafe { libc::fdopendir(descriptor) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // SAFETY: the contract is that of the C library's function.
    unsafe {
        match stand_in::if_loaded().filter(|stand_in| (stand_in.owns)(descriptor)) {
            Some(stand_in) => (stand_in.ioctl)(request, argument),
            None => next!(ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int),
        }
    }
}
