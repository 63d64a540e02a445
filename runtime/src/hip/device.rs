//! A GPU, as a [`Driver`].

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use wavefit_amdgpu::Target;

use super::checked::Context;
use super::module::Module;
use super::search::{self, Found};
use crate::driver::{DeviceError, DeviceInfo, Driver, LoadedModule};

/// An AMD GPU, through HIP.
///
/// A launch returns before the kernel has run, so a kernel's fault is the error of a later call that waits for it.
pub struct Hip {
    shared: Arc<Shared>,
}

/// What a device's modules keep alive.
pub(super) struct Shared {
    pub context: Context,
    pub target: Target,
    pub info: DeviceInfo,
    /// The first failure in a `Drop`. It may be a kernel's fault, so the next call that waits reports it.
    deferred: Mutex<Option<DeviceError>>,
}

impl Shared {
    pub fn defer(&self, error: DeviceError) {
        self.deferred.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
    }

    fn report_deferred(&self) -> Result<(), DeviceError> {
        self.deferred.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }
}

impl Hip {
    /// Opens the GPU of this index, with the library that `WAVEFIT_HIP_LIBRARY` names or else the search finds.
    pub fn open(index: u32) -> Result<Hip, DeviceError> {
        Hip::new(search::find()?, index)
    }

    /// Opens the GPU of this index, with exactly this library.
    pub fn open_library(path: &Path, index: u32) -> Result<Hip, DeviceError> {
        Hip::new(search::open(path)?, index)
    }

    fn new(library: Found, index: u32) -> Result<Hip, DeviceError> {
        let context = Context::open(library, index)?;
        let properties = context.properties()?;
        let target: Target = properties.target_id.parse()?;
        let simds = properties.simds(target.processor());
        // HIP leaves the name empty for a card that the system's list of products lacks.
        let name = if properties.name.is_empty() { format!("AMD {}", target.name()) } else { properties.name };
        let info = DeviceInfo::new(format!("hip:{index}"), name, target.into(), properties.memory_bytes, false);
        let info = DeviceInfo { short_blocks: context.has_short_blocks(), simds, ..info };
        Ok(Hip { shared: Arc::new(Shared { context, target, info, deferred: Mutex::new(None) }) })
    }
}

impl fmt::Debug for Hip {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Hip").field(self.info()).finish()
    }
}

impl Driver for Hip {
    fn info(&self) -> &DeviceInfo {
        &self.shared.info
    }

    fn allocate(&self, bytes: u64) -> Result<u64, DeviceError> {
        self.shared.context.allocate(bytes)
    }

    unsafe fn free(&self, address: u64) -> Result<(), DeviceError> {
        // SAFETY: the contracts are the same.
        unsafe { self.shared.context.free(address) }
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        // SAFETY: the contracts are the same.
        unsafe { self.shared.context.write(address, bytes) }
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        self.shared.report_deferred()?;
        // SAFETY: the contracts are the same.
        unsafe { self.shared.context.read(address, bytes) }
    }

    fn load(&self, image: &[u8]) -> Result<Arc<dyn LoadedModule>, DeviceError> {
        Ok(Arc::new(Module::load(self.shared.clone(), image)?))
    }

    fn synchronize(&self) -> Result<(), DeviceError> {
        let waited = self.shared.context.synchronize();
        self.shared.report_deferred().and(waited)
    }
}
