//! One variant of one task, from the IR to a relocatable object, and that object's place in the cache.

use std::time::Instant;

use inkwell::context::Context;
use wavefit_cache::{Key, KeyBuilder};
use wavefit_ir::Printed;

use crate::llvm::Diagnostics;
use crate::lower::{self, Job};
use crate::toolchain::Toolchain;
use crate::{CompileError, Options, Stages};

/// What LLVM makes of a variant.
#[derive(Clone, Debug, Default)]
pub struct Object {
    pub relocatable: Vec<u8>,
    /// The arguments that it takes, in order, by their places among those that it might.
    pub arguments: Vec<u32>,
    /// The LLVM IR that went into code generation, if it was asked for.
    pub llvm_ir: Option<String>,
}

impl Object {
    /// With no job, an object that has no kernel.
    pub fn generate(
        backend: &dyn Toolchain,
        job: Option<(Job<'_>, &str)>,
        keep_llvm_ir: bool,
    ) -> Result<(Object, Stages), CompileError> {
        let mut clock = Instant::now();
        let mut lap = || std::mem::replace(&mut clock, Instant::now()).elapsed();
        let mut stages = Stages::default();

        let machine = backend.lease_machine()?;
        let context = Context::create();
        let diagnostics = Diagnostics::capture(&context);
        let module = machine.new_module(&context, job.map_or("", |(_, symbol)| symbol));
        let lowered = job.map(|(job, symbol)| lower::lower_task(&context, &module, symbol.into(), job));
        backend.complete_module(&context, &module)?;
        if cfg!(debug_assertions) {
            module.verify().map_err(CompileError::internal)?;
        }
        stages.lower = lap();

        backend.optimize(&machine, &module)?;
        let (kernel, arguments) =
            lowered.map(|lowered| lowered.drop_unused_arguments(&context, &module, backend)).unzip();
        kernel.into_iter().try_for_each(|kernel| backend.complete_kernel(&machine, &context, &module, kernel))?;
        let arguments = arguments.unwrap_or_default();
        let llvm_ir = keep_llvm_ir.then(|| module.print_to_string().to_string());
        stages.optimize = lap();

        let relocatable = backend.generate(&machine, &module);
        diagnostics.check()?;
        stages.generate = lap();
        Ok((Object { relocatable: relocatable?, arguments, llvm_ir }, stages))
    }

    /// A digest of all that the object follows from. Source places are no part of it, since only the host uses them.
    pub fn key(backend: &dyn Toolchain, job: Job<'_>, symbol: &str) -> Key {
        let versions = (env!("WAVEFIT_BUILD_DIGEST"), wavefit_amdgpu::llvm::version(), backend.outside_inputs());
        let range = job.task.range.as_ref().map(|range| (range.axes.is_empty(), range.needs_whole_blocks));
        // Pinned values are in the IR already, and may be of inputs that this task does not use.
        let options = Options { pinned: Vec::new(), ..job.options.clone() };
        let mut key = KeyBuilder::new();
        key.field(&versions)
            .field(&backend.machine_key())
            .field(&options)
            .field(&symbol)
            .field(&job.variant)
            .field(&range);
        key.field(&Printed(&job.code.function).to_string())
            .field(&job.code.small_intervals)
            .field(&lower::candidates(job))
            .build()
    }

    /// The count of the arguments, their places, and the relocatable object.
    pub fn encode(&self) -> Vec<u8> {
        let numbers = [self.arguments.len() as u32].into_iter().chain(self.arguments.iter().copied());
        numbers.flat_map(u32::to_le_bytes).chain(self.relocatable.iter().copied()).collect()
    }

    pub fn decode(bytes: &[u8]) -> Option<Object> {
        let (count, rest) = bytes.split_first_chunk()?;
        let (numbers, relocatable) = rest.split_at_checked((u32::from_le_bytes(*count) as usize).checked_mul(4)?)?;
        let arguments = numbers.as_chunks().0.iter().map(|&number| u32::from_le_bytes(number)).collect();
        Some(Object { relocatable: relocatable.to_vec(), arguments, llvm_ir: None })
    }
}
