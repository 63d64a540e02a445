//! Opens a vendor's library at run time.

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use libloading::Library;

use crate::driver::DeviceError;

/// An open library. It is never closed, because both vendors' leave threads and exit handlers behind.
pub struct Found {
    pub library: &'static Library,
    /// The file that it came from.
    pub name: String,
    /// The copies that a search met first, each with why it does not load.
    pub passed_over: Vec<String>,
}

/// Opens the library that `WAVEFIT_<api>_LIBRARY` names, or else runs the search, whose error lists what it tried.
pub fn find(api: &'static str, search: impl FnOnce() -> Result<Found, Vec<String>>) -> Result<Found, DeviceError> {
    let name = format!("WAVEFIT_{api}_LIBRARY");
    let named =
        variable(&name).map(|path| try_open(Path::new(&path)).map_err(|why| vec![format!("{why} (from {name})")]));
    named.unwrap_or_else(search).map_err(|tried| DeviceError::LibraryNotFound { api, tried })
}

/// Opens exactly this library. A name without a slash is looked up by the system's dynamic loader.
pub fn open(api: &'static str, path: &Path) -> Result<Found, DeviceError> {
    try_open(path).map_err(|reason| DeviceError::LibraryNotFound { api, tried: vec![reason] })
}

/// An environment variable that is set to something.
pub fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// Opens the first that loads, and notes why each before it did not.
pub fn open_first(paths: impl IntoIterator<Item = PathBuf>, tried: &mut Vec<String>) -> Option<Found> {
    paths.into_iter().find_map(|path| try_open(&path).map_err(|reason| tried.push(reason)).ok())
}

/// The error names the path, and the dynamic loader's reason, which may be another library that is missing.
fn try_open(path: &Path) -> Result<Found, String> {
    let name = path.display().to_string();
    // On Unix this opens with RTLD_LOCAL, which keeps the LLVM that HIP may bring from standing in for anyone else's.
    // SAFETY: opening runs the library's initialisers. It is the user's own, trusted as a linked library would be.
    match unsafe { Library::new(path) } {
        Ok(library) => Ok(Found { library: Box::leak(Box::new(library)), name, passed_over: Vec::new() }),
        Err(error) => {
            let reason = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            let reason = explain_old_cxx_library(&reason).unwrap_or(reason);
            Err(if reason.starts_with(&name) { reason } else { format!("{name}: {reason}") })
        }
    }
}

/// A process holds one `libstdc++`, and LLVM loads the system's. conda's HIP needs the newer one that lies beside it.
fn explain_old_cxx_library(reason: &str) -> Option<String> {
    let (loaded, rest) = reason.split_once(": version `")?;
    let (version, needing) = rest.strip_suffix(')')?.split_once("' not found (required by ")?;
    let name = Path::new(loaded).file_name().filter(|name| *name == "libstdc++.so.6")?;
    let beside = Path::new(needing).with_file_name(name).canonicalize().ok();
    let newer = beside.filter(|beside| Path::new(loaded).canonicalize().ok().as_ref() != Some(beside))?;
    Some(format!(
        "it needs a newer C++ library ({version}) than {loaded}, which this process has loaded already; \
         start the program with LD_PRELOAD={}",
        newer.with_file_name(name).display()
    ))
}

impl Found {
    /// Takes the name of the file that holds one of its functions, which is the same however the library was reached.
    pub fn named_after(self, function: *const ()) -> Found {
        Found { name: file_of(function).map_or(self.name, |file| file.display().to_string()), ..self }
    }
}

/// The file of the program or library that holds this code.
#[cfg(unix)]
pub fn file_of(code: *const ()) -> Option<PathBuf> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: `dladdr` only looks the address up, and on success gives a C string that lives as long as the file is loaded.
    unsafe {
        let is_known = libc::dladdr(code.cast(), info.as_mut_ptr()) != 0;
        is_known.then(|| path_at(info.assume_init().dli_fname))?
    }
}

#[cfg(not(unix))]
pub fn file_of(_code: *const ()) -> Option<PathBuf> {
    None
}

/// The libraries in this process whose file names start with `stem`. On Windows they must have one of `names`.
#[cfg(target_os = "linux")]
pub fn loaded(stem: &str, _names: &[&str]) -> Vec<PathBuf> {
    use std::ffi::{c_int, c_void};

    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _size: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader gives a valid description, and `paths` is the vector below.
        unsafe { (*paths.cast::<Vec<PathBuf>>()).extend(path_at((*info).dlpi_name)) };
        0
    }

    let mut paths = Vec::<PathBuf>::new();
    // SAFETY: the callback has the type that is asked for, and the vector outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths.retain(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(stem)));
    paths
}

#[cfg(windows)]
pub fn loaded(_stem: &str, names: &[&str]) -> Vec<PathBuf> {
    let is_loaded = |name: &&&str| libloading::os::windows::Library::open_already_loaded(**name).is_ok();
    names.iter().filter(is_loaded).map(PathBuf::from).collect()
}

#[cfg(not(any(target_os = "linux", windows)))]
pub fn loaded(_stem: &str, _names: &[&str]) -> Vec<PathBuf> {
    Vec::new()
}

/// # Safety
/// `text` is null or a C string.
#[cfg(unix)]
unsafe fn path_at(text: *const std::ffi::c_char) -> Option<PathBuf> {
    use std::ffi::{CStr, OsStr};
    use std::os::unix::ffi::OsStrExt;

    // SAFETY: the caller vouches for a pointer that is not null.
    (!text.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(text) }.to_bytes()).into())
}
