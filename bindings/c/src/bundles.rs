//! Bundles.

use std::ffi::{CString, c_char};
use std::ptr;

use wavefit::Bundle;

use crate::devices::{DeviceHandle, device};
use crate::kernels::KernelHandle;
use crate::pointers::{List, NewHandle, Text, c_text, given};
use crate::status::{Failure, Status};

pub struct BundleHandle {
    bundle: Bundle,
    targets: Vec<CString>,
}

impl From<Bundle> for BundleHandle {
    fn from(bundle: Bundle) -> BundleHandle {
        BundleHandle { targets: bundle.target_ids().map(c_text).collect(), bundle }
    }
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_bundle_open(path: Text, bundle: NewHandle<'_, BundleHandle>) -> Status {
    bundle.make(|| Ok(Bundle::open(path.path("path")?)?.into()))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_bundle_from_bytes(bytes: List<u8>, length: usize, bundle: NewHandle<'_, BundleHandle>) -> Status {
    bundle.make(|| {
        let (bytes, mut copy) = (bytes.get(length, "bytes")?, Vec::new());
        let no_room = |_| Failure(Status::OutOfMemory, format!("the host has no room for {length} bytes"));
        copy.try_reserve_exact(length).map_err(no_room)?;
        copy.extend(bytes);
        Ok(Bundle::from_bytes(copy)?.into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_bundle_target(handle: Option<&BundleHandle>, index: usize) -> *const c_char {
    handle.and_then(|handle| handle.targets.get(index)).map_or(ptr::null(), |id| id.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_bundle_kernel(
    bundle: Option<&BundleHandle>,
    on: Option<&DeviceHandle>,
    name: Text,
    kernel: NewHandle<'_, KernelHandle>,
) -> Status {
    kernel.make(|| Ok(given(bundle, "bundle")?.bundle.kernel(device(on)?, name.get("name")?)?.into()))
}
