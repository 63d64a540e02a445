//! What a back end does around the lowering: its target machine, its libraries, and its kind of image.

use std::fmt::Debug;

use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::values::FunctionValue;
use wavefit_targets::{Kind, Target};

use crate::llvm::{Machine, MachineKey};
use crate::lower::Backend;
use crate::{CompileError, Options};

/// LLVM's passes. The IR arrives in SSA form with its calls inlined, and the attributes are ours, so few are needed.
pub const PIPELINE: &str = "always-inline,globaldce,function(\
    sroa<modify-cfg>,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,\
    loop-mssa(loop-rotate,licm),loop(indvars,loop-unroll-full),\
    sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,adce)";

/// What the target-neutral passes must know of a target.
#[derive(Clone, Copy, Debug)]
pub struct Profile {
    /// The threads that a typical part runs at once, or 1 for a processor.
    pub lanes: u64,
    /// The shared memory that a block may have.
    pub shared_bytes: u32,
    /// Whether a launch can have a short last block.
    pub short_blocks: bool,
    /// What [`Backend::aligns_accesses`] says.
    pub aligns_accesses: bool,
}

impl Profile {
    /// Whether a thread takes spans of a range, of any length, and not the place of one thread in a block.
    pub fn claims_spans(&self) -> bool {
        self.lanes == 1
    }
}

pub trait Toolchain: Backend + Debug + Send + Sync {
    fn profile(&self) -> Profile;
    fn machine_key(&self) -> MachineKey;
    /// Registers the back end with LLVM. It may be called again.
    fn initialize(&self);

    /// A digest of what the code follows from and this build does not hold, for the cache.
    fn outside_inputs(&self) -> Option<wavefit_cache::Key> {
        None
    }

    /// Adds what a lowered kernel needs, such as the math library's functions.
    fn complete_module<'c>(&self, context: &'c Context, module: &Module<'c>) -> Result<(), CompileError>;

    fn optimize(&self, machine: &Machine, module: &Module<'_>) -> Result<(), CompileError> {
        machine.optimize(module, PIPELINE)
    }

    /// Readies an optimised kernel, which now has its final arguments, for code generation.
    fn complete_kernel<'c>(
        &self,
        machine: &Machine,
        context: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
    ) -> Result<(), CompileError>;

    /// A variant's object, which the cache keeps.
    fn generate(&self, machine: &Machine, module: &Module<'_>) -> Result<Vec<u8>, CompileError>;

    /// The image that a device loads, from at least one object. It is called on the caller's thread.
    fn link(&self, objects: &[&[u8]]) -> Result<Vec<u8>, CompileError>;

    fn lease_machine(&self) -> Result<Machine, CompileError> {
        Machine::lease(self.machine_key(), || self.initialize())
    }
}

pub fn for_target(target: Target, options: &Options) -> Result<Box<dyn Toolchain>, CompileError> {
    let runs = |lanes: u32| {
        target.amd().map_or(target.wave_size() == Some(lanes), |amd| amd.processor().supports_wave_size(lanes))
    };
    if let Some(lanes) = options.wave_size.filter(|&lanes| !runs(lanes)) {
        return Err(CompileError::WaveSize { target, lanes });
    }
    match target.kind() {
        Kind::Amd(amd) => {
            Ok(Box::new(crate::amdgpu::Amdgpu::new(amd, options.wave_size.unwrap_or(amd.wave_size()), options)))
        }
        Kind::Spirv => Ok(Box::new(crate::amdgpu::Spirv::new(options))),
        #[cfg(feature = "nvptx")]
        Kind::Nvidia(capability) => Ok(Box::new(crate::nvptx::Nvptx::new(capability, options))),
        #[cfg(not(feature = "nvptx"))]
        Kind::Nvidia(_) => Err(CompileError::LeftOut { target, feature: "cuda" }),
        Kind::Cpu => crate::cpu::toolchain(options),
    }
}
