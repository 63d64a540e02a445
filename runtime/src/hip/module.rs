//! Loaded code objects and their entry points. A function keeps its module loaded.

use std::ffi::CString;
use std::sync::Arc;

use wavefit_amdgpu::{CodeObject, Kernel};

use super::checked::Object;
use super::device::Shared;
use super::launch::Limits;
use crate::driver::{DeviceError, Dispatch, Executed, LoadedFunction, LoadedModule};

pub(super) struct Module {
    device: Arc<Shared>,
    handle: Object,
    kernels: Vec<Kernel>,
    /// HIP keeps a pointer to the bytes that it was given.
    _image: Vec<u8>,
}

impl Module {
    pub fn load(device: Arc<Shared>, image: &[u8]) -> Result<Module, DeviceError> {
        let CodeObject { target, kernels, .. } = CodeObject::parse(image)?;
        if !target.runs_on(&device.target) {
            return Err(DeviceError::WrongTarget { code: target.into(), device: device.info.target });
        }
        let image = image.to_vec();
        // SAFETY: parsing has found every header, section and segment within the image, which the module keeps.
        let handle = unsafe { device.context.load(&image) }?;
        Ok(Module { device, handle, kernels, _image: image })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // HIP frees a module's code at once, even under a launch that is still waiting to run.
        let waited = self.device.context.synchronize();
        // SAFETY: the launches have ended or faulted, and no function is left, since each holds the module.
        let unloaded = unsafe { self.device.context.unload(self.handle) };
        if let Err(error) = waited.and(unloaded) {
            self.device.defer(error);
        }
    }
}

impl LoadedModule for Module {
    fn function(self: Arc<Self>, symbol: &str) -> Result<Box<dyn LoadedFunction>, DeviceError> {
        let kernel = self.kernels.iter().find(|kernel| kernel.name == symbol);
        let Some((kernel, name)) = kernel.zip(CString::new(symbol).ok()) else {
            return Err(DeviceError::NoSuchFunction { symbol: symbol.into() });
        };
        let limits = Limits::new(kernel, self.device.target.processor(), &self.device.info);
        // SAFETY: the module is loaded until it is dropped.
        let handle = unsafe { self.device.context.function(self.handle, &name) }?;
        Ok(Box::new(Function { kernel: kernel.clone(), module: self, handle, symbol: symbol.into(), limits }))
    }
}

struct Function {
    module: Arc<Module>,
    kernel: Kernel,
    handle: Object,
    symbol: String,
    limits: Limits,
}

impl LoadedFunction for Function {
    fn resident_blocks(&self, threads: u32) -> u64 {
        let device = &self.module.device;
        self.kernel.resident_blocks(device.target.processor(), device.info.simds, threads)
    }

    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Option<Executed>, DeviceError> {
        let refused = |reason| DeviceError::BadLaunch { symbol: self.symbol.clone(), reason };
        let dispatch = self.limits.admit(dispatch).map_err(refused)?;
        // SAFETY: we hold the module, the dispatch was admitted, and the caller vouches for the arguments' values.
        unsafe { self.module.device.context.launch(self.handle, &dispatch) }?;
        Ok(None)
    }
}
