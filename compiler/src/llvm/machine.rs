//! Target machines. Setting one up costs more than compiling a small kernel, so they are kept and lent out.

use std::sync::{Mutex, PoisonError};

use inkwell::OptimizationLevel;
use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{CodeModel, FileType, RelocMode, Target, TargetMachine, TargetTriple};

use crate::CompileError;

/// What tells one target machine from another.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct MachineKey {
    pub triple: String,
    pub processor: String,
    pub features: String,
}

struct Idle(MachineKey, TargetMachine);

// SAFETY: a target machine has no tie to a thread, and only the holder of its lease uses it.
unsafe impl Send for Idle {}

static IDLE: Mutex<Vec<Idle>> = Mutex::new(Vec::new());

/// The sole use of a target machine, until it is dropped.
pub struct Machine(Option<Idle>);

impl Machine {
    pub fn lease(key: MachineKey, initialize: impl FnOnce()) -> Result<Machine, CompileError> {
        let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(position) = idle.iter().position(|idle| idle.0 == key) {
            return Ok(Machine(Some(idle.swap_remove(position))));
        }
        // The emulator registers this one too, and two registrations must not race.
        wavefit_amdgpu::llvm::initialize();
        initialize();
        let triple = TargetTriple::create(&key.triple);
        let target = Target::from_triple(&triple).map_err(CompileError::llvm)?;
        let (level, relocations) = (OptimizationLevel::Default, RelocMode::PIC);
        let machine = target.create_target_machine(
            &triple,
            &key.processor,
            &key.features,
            level,
            relocations,
            CodeModel::Default,
        );
        let machine = machine
            .ok_or_else(|| CompileError::llvm(format_args!("it has no target machine for {}", key.processor)))?;
        Ok(Machine(Some(Idle(key, machine))))
    }

    fn get(&self) -> &TargetMachine {
        &self.0.as_ref().expect("only `drop` takes the machine").1
    }

    /// Gives a module's functions features that the machine has switched off.
    pub fn enable(&self, module: &Module<'_>, features: &[&str]) {
        let own = self.get().get_feature_string().to_string_lossy();
        let all =
            features.iter().fold(own.into_owned(), |all, name| all.replace(&format!("-{name}"), &format!("+{name}")));
        let attribute = module.get_context().create_string_attribute("target-features", &all);
        module.get_functions().for_each(|function| function.add_attribute(AttributeLoc::Function, attribute));
    }

    pub fn new_module<'c>(&self, context: &'c Context, name: &str) -> Module<'c> {
        let module = context.create_module(name);
        module.set_triple(&self.get().get_triple());
        module.set_data_layout(&self.get().get_target_data().get_data_layout());
        module
    }

    pub fn optimize(&self, module: &Module<'_>, pipeline: &str) -> Result<(), CompileError> {
        module.run_passes(pipeline, self.get(), PassBuilderOptions::create()).map_err(CompileError::llvm)
    }

    pub fn generate(&self, module: &Module<'_>, kind: FileType) -> Result<Vec<u8>, CompileError> {
        let object = self.get().write_to_memory_buffer(module, kind).map_err(CompileError::llvm)?;
        Ok(super::raw::bytes(&object).to_vec())
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        IDLE.lock().unwrap_or_else(PoisonError::into_inner).extend(self.0.take());
    }
}
