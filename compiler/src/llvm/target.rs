//! What a target of LLVM's does around the translation: its target machine, its libraries, and its kind of image.

use std::fmt::Debug;

use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::values::FunctionValue;

use super::defects::Workarounds;
use super::translate::Isa;
use super::{Machine, MachineKey};
use crate::CompileError;
use crate::thread::Thread;
use crate::traits::Traits;

/// LLVM's passes. The IR arrives in SSA form with its calls inlined, and the attributes are ours, so few are needed.
pub const PIPELINE: &str = "always-inline,globaldce,function(\
    sroa<modify-cfg>,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,\
    loop-mssa(loop-rotate,licm),loop(indvars,loop-unroll-full),\
    sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,adce)";

pub trait Target: Isa + Debug + Send + Sync {
    fn traits(&self) -> Traits;
    fn workarounds(&self) -> &Workarounds;
    fn machine_key(&self) -> MachineKey;
    /// Registers the back end with LLVM. It may be called again.
    fn initialize(&self);

    /// What a task of this name is called in an image.
    fn symbol(&self, name: &str) -> String {
        name.into()
    }

    /// A digest of what the code follows from and this build does not hold, for the cache.
    fn outside_inputs(&self) -> Option<wavefit_cache::Key> {
        None
    }

    /// Adds what a translated kernel needs, such as the math library's functions.
    fn complete_module<'c>(&self, context: &'c Context, module: &Module<'c>) -> Result<(), CompileError>;

    fn optimize(&self, machine: &Machine, module: &Module<'_>) -> Result<(), CompileError> {
        machine.optimize(module, PIPELINE)
    }

    /// Readies an optimised kernel for code generation.
    fn complete_kernel<'c>(
        &self,
        machine: &Machine,
        context: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
        thread: &Thread,
    ) -> Result<(), CompileError>;

    /// A variant's object, which the cache keeps.
    fn generate(&self, machine: &Machine, module: &Module<'_>) -> Result<Vec<u8>, CompileError>;

    /// The image that a device loads, from at least one object. It is called on the caller's thread.
    fn link(&self, objects: &[&[u8]]) -> Result<Vec<u8>, CompileError>;

    fn lease_machine(&self) -> Result<Machine, CompileError> {
        Machine::lease(self.machine_key(), || self.initialize())
    }
}
