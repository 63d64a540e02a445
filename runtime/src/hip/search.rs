//! Finds and opens the HIP library.
//!
//! `WAVEFIT_HIP_LIBRARY` replaces the search. Otherwise the ROCm roots that the environment names come first, then
//! AMD's usual roots, then wherever the system's dynamic loader looks. In each place the newest HIP wins.

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use libloading::Library;
use libloading::os::unix::{Library as UnixLibrary, RTLD_LAZY, RTLD_LOCAL};

use crate::driver::DeviceError;

const OVERRIDE: &str = "WAVEFIT_HIP_LIBRARY";
const ROOT_VARIABLES: [&str; 3] = ["ROCM_PATH", "HIP_PATH", "ROCM_HOME"];
const USUAL_ROOTS: [&str; 2] = ["/opt/rocm", "/opt/rocm/core"];
/// The bare `.so` is no candidate: only development packages have it, and it may be a HIP that we do not know.
const SONAMES: [&str; 3] = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"];

/// An open library. It is never closed, because HIP leaves threads and exit handlers behind.
pub(super) struct Found {
    pub library: &'static Library,
    pub name: String,
}

/// Opens the library that the environment leads to.
pub(super) fn find() -> Result<Found, DeviceError> {
    if let Some(path) = variable(OVERRIDE) {
        let not_found = |reason| DeviceError::LibraryNotFound { tried: vec![format!("{reason} (from {OVERRIDE})")] };
        return try_open(Path::new(&path)).map_err(not_found);
    }
    let mut tried = Vec::new();
    let mut directories = Vec::new();
    for root in ROOT_VARIABLES.into_iter().filter_map(variable).chain(USUAL_ROOTS.map(OsString::from)) {
        let directory = Path::new(&root).join("lib");
        if !directories.contains(&directory) {
            directories.push(directory);
        }
    }
    for directory in directories {
        let present: Vec<_> = SONAMES.iter().map(|name| directory.join(name)).filter(|path| path.exists()).collect();
        if present.is_empty() {
            tried.push(format!("{}: it has no libamdhip64.so.7, .6 or .5", directory.display()));
        }
        if let Some(found) = open_first(present, &mut tried) {
            return Ok(found);
        }
    }
    open_first(SONAMES.map(PathBuf::from), &mut tried).ok_or(DeviceError::LibraryNotFound { tried })
}

/// Opens exactly this library. A name without a slash is looked up by the system's dynamic loader.
pub(super) fn open(path: &Path) -> Result<Found, DeviceError> {
    try_open(path).map_err(|reason| DeviceError::LibraryNotFound { tried: vec![reason] })
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn open_first(paths: impl IntoIterator<Item = PathBuf>, tried: &mut Vec<String>) -> Option<Found> {
    paths.into_iter().find_map(|path| try_open(&path).map_err(|reason| tried.push(reason)).ok())
}

/// The error names the path, and the dynamic loader's reason, which may be another library that is missing.
fn try_open(path: &Path) -> Result<Found, String> {
    let name = path.display().to_string();
    // RTLD_LOCAL keeps the LLVM that HIP may bring with it from standing in for anyone else's.
    // SAFETY: opening runs the library's initialisers. It is the user's HIP, trusted as a linked library would be.
    match unsafe { UnixLibrary::open(Some(path), RTLD_LAZY | RTLD_LOCAL) } {
        Ok(library) => Ok(Found { library: Box::leak(Box::new(library.into())), name }),
        Err(error) => {
            let reason = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            Err(if reason.starts_with(&name) { reason } else { format!("{name}: {reason}") })
        }
    }
}
