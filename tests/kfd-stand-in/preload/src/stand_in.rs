//! Opens the driver's stand-in, which lies beside this library.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_ulong, c_void};
use std::io::{self, Write};
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

const FILE: &str = "libwavefit_kfd_stand_in.so";

/// Its entry points. Its `lib.rs` describes them.
pub struct StandIn {
    pub open: unsafe extern "C" fn(*const c_char) -> c_int,
    pub owns: extern "C" fn(c_int) -> bool,
    pub ioctl: unsafe extern "C" fn(c_ulong, *mut c_void) -> c_int,
    pub describe: extern "C" fn(c_int, &mut u32) -> *const c_char,
}

static STAND_IN: OnceLock<Option<StandIn>> = OnceLock::new();

pub fn if_loaded() -> Option<&'static StandIn> {
    STAND_IN.get()?.as_ref()
}

pub fn load() -> Option<&'static StandIn> {
    let report = |reason: &String| drop(writeln!(io::stderr(), "KFD stand-in: {reason}"));
    STAND_IN.get_or_init(|| open().inspect_err(report).ok()).as_ref()
}

fn open() -> Result<StandIn, String> {
    // SAFETY: the loader's strings are C strings, and each field has the type of the function of its name.
    unsafe {
        let mut own: libc::Dl_info = mem::zeroed();
        if libc::dladdr(open as *const c_void, &mut own) == 0 {
            return Err("the preloaded library cannot find its own file".into());
        }
        let path = Path::new(OsStr::from_bytes(CStr::from_ptr(own.dli_fname).to_bytes())).with_file_name(FILE);
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
        if library.is_null() {
            return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned());
        }
        Ok(StandIn {
            open: function(library, c"wavefit_kfd_open")?,
            owns: function(library, c"wavefit_kfd_owns")?,
            ioctl: function(library, c"wavefit_kfd_ioctl")?,
            describe: function(library, c"wavefit_kfd_describe")?,
        })
    }
}

/// # Safety
/// `F` is the function's type.
unsafe fn function<F>(library: *mut c_void, name: &CStr) -> Result<F, String> {
    // SAFETY: the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(library, name.as_ptr());
        if address.is_null() { Err(format!("{FILE} lacks {name:?}")) } else { Ok(mem::transmute_copy(&address)) }
    }
}
