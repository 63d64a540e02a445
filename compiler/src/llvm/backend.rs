//! From thread IR to an object, the same way for each of LLVM's targets.

use std::time::Instant;

use inkwell::context::Context;
use wavefit_cache::KeyBuilder;
use wavefit_targets::Kind;

use super::target::Target;
use super::translate::translate;
use super::{Diagnostics, amdgpu, externals, run_jobs, sizes, spirv};
use crate::backend::{Backend, Extra, Failure, Object};
use crate::thread::Thread;
use crate::traits::Traits;
use crate::{CompileError, Options};

#[derive(Debug)]
struct Llvm {
    target: Box<dyn Target>,
    options: Options,
}

pub fn backend_for(target: wavefit_targets::Target, options: &Options) -> Result<Box<dyn Backend>, CompileError> {
    let runs = |lanes: u32| {
        target.amd().map_or(target.wave_size() == Some(lanes), |amd| amd.processor().supports_wave_size(lanes))
    };
    if let Some(lanes) = options.wave_size.filter(|&lanes| !runs(lanes)) {
        return Err(CompileError::WaveSize { target, lanes });
    }
    let target: Box<dyn Target> = match target.kind() {
        Kind::Amd(amd) => Box::new(amdgpu::Amdgpu::new(amd, options.wave_size.unwrap_or(amd.wave_size()), options)),
        Kind::Spirv => Box::new(spirv::Spirv::new(options)),
        #[cfg(feature = "nvptx")]
        Kind::Nvidia(capability) => Box::new(super::nvptx::Nvptx::new(capability, options)),
        #[cfg(not(feature = "nvptx"))]
        Kind::Nvidia(_) => return Err(CompileError::LeftOut { target, feature: "cuda" }),
        #[cfg(feature = "cpu")]
        Kind::Cpu => Box::new(super::cpu::Host::new(options)),
        #[cfg(not(feature = "cpu"))]
        Kind::Cpu => return Err(CompileError::LeftOut { target, feature: "cpu" }),
    };
    Ok(Box::new(Llvm { target, options: options.clone() }))
}

impl Backend for Llvm {
    fn traits(&self) -> Traits {
        self.target.traits()
    }

    fn symbol(&self, name: &str) -> String {
        self.target.symbol(name)
    }

    fn identify(&self, key: &mut KeyBuilder) {
        key.field(&wavefit_amdgpu::llvm::version())
            .field(&self.target.outside_inputs())
            .field(&self.target.machine_key());
    }

    fn compile(&self, threads: &[&Thread], extra: Extra) -> Vec<Result<Object, Failure>> {
        let jobs = threads.iter().map(|&thread| move || Ok(self.generate(thread, extra)));
        run_jobs(jobs.collect()).into_iter().map(|outcome| outcome?).collect()
    }

    fn link(&self, objects: &[&[u8]]) -> Result<Vec<u8>, CompileError> {
        if !objects.is_empty() {
            return self.target.link(objects);
        }
        // With no task there is still an image, for a script that expects one.
        let empty = run_jobs(vec![|| self.generate_empty()]).remove(0)?;
        self.target.link(&[&empty])
    }
}

impl Llvm {
    fn generate(&self, thread: &Thread, extra: Extra) -> Result<Object, Failure> {
        let (target, mut clock) = (&*self.target, Instant::now());
        let mut lap = || std::mem::replace(&mut clock, Instant::now()).elapsed();

        let (machine, context) = (target.lease_machine()?, Context::create());
        let diagnostics = Diagnostics::capture(&context);
        let module = machine.new_module(&context, &thread.function.name);
        let kernel = translate(&context, &module, thread, target, &self.options, extra == Extra::Lines);
        target.workarounds().prepare(&context, &module, kernel);
        if let Some(all) = &thread.externals {
            externals::link_externals(&context, &module, all)?;
        }
        target.complete_module(&context, &module)?;
        if cfg!(debug_assertions) {
            module.verify().map_err(CompileError::internal)?;
        }
        let translating = lap();

        target.optimize(&machine, &module)?;
        if thread.externals.is_some() && !target.is_portable() && !target.traits().claims_spans {
            externals::check_defined(&module)?;
        }
        target.complete_kernel(&machine, &context, &module, kernel, thread)?;
        let listing = if extra == Extra::Listing { module.print_to_string().to_string() } else { String::new() };
        sizes::check(target, &module)?;
        let optimising = lap();

        let relocatable = target.generate(&machine, &module);
        diagnostics.check().map_err(sizes::explain)?;
        Ok(Object { relocatable: relocatable?, listing, times: [translating, optimising, lap()] })
    }

    fn generate_empty(&self) -> Result<Vec<u8>, CompileError> {
        let (machine, context) = (self.target.lease_machine()?, Context::create());
        let module = machine.new_module(&context, "");
        self.target.complete_module(&context, &module)?;
        self.target.generate(&machine, &module)
    }
}
