//! Loaded code objects and SPIR-V modules, and their entry points. A function keeps its module loaded.

use std::sync::Arc;

use wavefit_amdgpu::{CodeObject, Kernel, wrap_spirv};
use wavefit_ir::plan::KernelArgument;
use wavefit_targets::Target;

use super::device::Rocm;
use super::launch::Limits;
use super::raw::EXT_LAUNCH;
use super::versions::Feature;
use crate::driver::{DeviceError, Dispatch, Executed, LoadedFunction, LoadedModule};
use crate::gpu::{Context, Module, Parameters};
use crate::queues::Handle;

const SPIRV_MAGIC: [u8; 4] = 0x0723_0203u32.to_le_bytes();
const SPIRV_HEADER_BYTES: usize = 20;

pub(super) struct Loaded {
    module: Module<Rocm>,
    /// Those of a code object. SPIR-V has none until ROCm has finished it, and ROCm does not show them.
    kernels: Option<Vec<Kernel>>,
}

impl Loaded {
    pub fn new(context: &Arc<Context<Rocm>>, image: &[u8]) -> Result<Loaded, DeviceError> {
        let rocm = &context.vendor;
        let (image, kernels) = if image.starts_with(&SPIRV_MAGIC) {
            check_spirv(rocm, image)?;
            (wrap_spirv(image), None)
        } else {
            let CodeObject { target, version, kernels, .. } = CodeObject::parse(image)?;
            let (code, device) = (Target::from(target), context.info.target);
            if !code.runs_on(&device) {
                return Err(DeviceError::WrongTarget { code, device });
            }
            if target.processor().is_generic() {
                rocm.require(Feature::GenericTargets).map_err(|error| error.note("code", target.name()))?;
            } else if version >= 6 {
                rocm.require(Feature::CodeObjectVersion6)?;
            }
            (image.to_vec(), Some(kernels))
        };
        // SAFETY: HIP takes the image's size from its headers, and all that they name has been found within it.
        let module = unsafe {
            Module::load(context, image, |image, module| match (rocm.own.hipModuleLoadData)(module, image) {
                0 => Ok(()),
                status => Err(rocm.explain("hipModuleLoadData", status, kernels.is_none())),
            })
        }?;
        Ok(Loaded { module, kernels })
    }
}

fn check_spirv(rocm: &Rocm, image: &[u8]) -> Result<(), DeviceError> {
    if image.len() <= SPIRV_HEADER_BYTES || !image.len().is_multiple_of(4) {
        return Err(DeviceError::Unloadable { reason: "the SPIR-V module is cut short".into() });
    }
    rocm.require(Feature::Spirv)
}

impl LoadedModule for Loaded {
    fn function(self: Arc<Self>, symbol: &str) -> Result<Box<dyn LoadedFunction>, DeviceError> {
        if self.kernels.is_none() {
            return Err(DeviceError::Unloadable {
                reason: "a kernel in SPIR-V needs the list of its arguments".into(),
            });
        }
        self.function_taking(symbol, &[])
    }

    fn function_taking(
        self: Arc<Self>,
        symbol: &str,
        arguments: &[KernelArgument],
    ) -> Result<Box<dyn LoadedFunction>, DeviceError> {
        let info = &self.module.context.info;
        let (limits, form) = match self.kernels.as_ref().zip(info.target.amd()) {
            Some((kernels, target)) => {
                let kernel = kernels.iter().find(|kernel| kernel.name == symbol);
                let kernel = kernel.ok_or_else(|| DeviceError::NoSuchFunction { symbol: symbol.into() })?;
                (Limits::new(kernel, target.processor(), info), Form::Native(Box::new(kernel.clone()), target))
            }
            None => {
                let bytes = arguments.iter().map(|argument| (argument.offset + argument.size) as usize).max();
                let offsets = arguments.iter().map(|argument| argument.offset).collect();
                (Limits::of_unknown(bytes.unwrap_or(0)), Form::Spirv(offsets))
            }
        };
        let handle = self.module.function(symbol)?;
        Ok(Box::new(Function { loaded: self, handle, symbol: symbol.into(), limits, form }))
    }
}

struct Function {
    loaded: Arc<Loaded>,
    handle: Handle,
    symbol: String,
    limits: Limits,
    form: Form,
}

enum Form {
    /// With the device's target.
    Native(Box<Kernel>, wavefit_amdgpu::Target),
    /// With the offsets of its arguments in a dispatch. ROCm lays its kernarg segment out, and promises nothing of how.
    Spirv(Box<[u32]>),
}

impl LoadedFunction for Function {
    fn resident_blocks(&self, threads: u32) -> u64 {
        let context = &self.loaded.module.context;
        match &self.form {
            Form::Native(kernel, target) => kernel.resident_blocks(target.processor(), context.info.simds, threads),
            // SAFETY: we hold the module.
            Form::Spirv(_) => unsafe { context.resident_blocks(self.handle, threads, context.vendor.multiprocessors) },
        }
    }

    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Option<Executed>, DeviceError> {
        // SAFETY: the default stream is always live.
        unsafe { self.launch_on(0, dispatch) }
    }

    unsafe fn launch_on(&self, stream: Handle, dispatch: &Dispatch<'_>) -> Result<Option<Executed>, DeviceError> {
        let refused = |reason| DeviceError::BadLaunch { symbol: self.symbol.clone(), reason };
        let (dispatch, context) = (self.limits.admit(dispatch).map_err(refused)?, &self.loaded.module.context);
        let parameters =
            if let Form::Spirv(offsets) = &self.form { Parameters::Separate(offsets) } else { Parameters::Packed };
        let Some(([x, y, z], launch)) = dispatch.items.zip(context.vendor.ext_launch) else {
            // SAFETY: we hold the module, the dispatch was admitted, and the caller vouches for the rest.
            return unsafe { context.launch(self.handle, stream, &dispatch, parameters) }.map(|()| None);
        };
        let ([bx, by, bz], lds) = (dispatch.block, dispatch.dynamic_lds_bytes as usize);
        // SAFETY: as above. HIP only reads the arguments, and has copied them when it returns.
        let launch =
            |each, extra| unsafe { launch(self.handle, x, y, z, bx, by, bz, lds, stream, each, extra, 0, 0, 0) };
        let status = || Context::<Rocm>::with_arguments(dispatch.arguments, parameters, launch);
        context.on_device(|| context.check(EXT_LAUNCH, status())).map(|()| None)
    }
}
