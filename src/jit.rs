//! Compiling: for a device as launches need it, or for a target with no device.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use wavefit_compiler::{Compiled, Program};
use wavefit_ir::Printed;
use wavefit_ir::plan::{Plan, Variant};

use crate::code_source::{CodeSource, Image};
use crate::transposed::Transposed;
use crate::{Constant, Device, Kernel, Module, Options, Result, Signature, Stages, Target, TaskCode, Warning};

struct Jit {
    program: Program,
    verifies: bool,
    tunes: bool,
    stages: Mutex<Stages>,
}

impl CodeSource for Jit {
    fn plan(&self) -> &Plan {
        self.program.plan()
    }

    fn target(&self) -> Target {
        self.program.target()
    }

    fn code(&self, variants: &[(usize, Variant)]) -> Result<Image> {
        let compiled = self.program.compile(variants)?;
        *self.stages.lock().unwrap_or_else(PoisonError::into_inner) += compiled.stages;
        Ok(compiled.into())
    }

    fn warnings(&self) -> Vec<Warning> {
        self.program.warnings()
    }

    fn tunes(&self) -> bool {
        self.tunes
    }

    fn recall(&self, device: &str, key: &[u64]) -> Option<usize> {
        let (cache, key) = self.program.tuning_entry(device, key)?;
        cache.get(&key)?.first().copied().map(usize::from)
    }

    fn remember(&self, device: &str, key: &[u64], place: usize) {
        self.program.tuning_entry(device, key).into_iter().for_each(|(cache, key)| cache.put(&key, &[place as u8]));
    }

    fn verified(&self) -> Option<&Program> {
        self.verifies.then_some(&self.program)
    }

    #[cfg(feature = "emulator")]
    fn program(&self) -> Option<&Program> {
        Some(&self.program)
    }

    fn stages(&self) -> Stages {
        *self.stages.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl From<Compiled> for Image {
    fn from(compiled: Compiled) -> Image {
        let entries = compiled.entries.into_iter().map(|entry| (entry.symbol, entry.arguments)).collect();
        Image { image: compiled.image.into(), entries, compiled: compiled.stages.compiled > 0 }
    }
}

impl Kernel {
    /// Prepares a kernel of a module. Machine code is made when a launch shows which variants are needed.
    pub fn new(device: &Device, module: &Module, name: &str, options: &Options) -> Result<Kernel> {
        let (mut kernel, program) =
            Kernel::of_program(device, options, || Program::new(module, name, device.info().target, options))?;
        kernel.shadows.clone_from(&module.kernel(name)?.shadows);
        kernel.transposed = Transposed::new(&program, module, options);
        #[cfg(feature = "emulator")]
        if device.checks_source
            && let Ok(Some(program)) = Program::guarded(module, name, device.info().target, options)
        {
            // Its launches are no part of a profile.
            let unprofiled = Device { profiler: Arc::default(), ..device.clone() };
            let jit = Jit { program, verifies: false, tunes: false, stages: Mutex::default() };
            return Ok(kernel.guarded_by(Kernel::with_source(&unprofiled, Box::new(jit))?, !options.checked));
        }
        Ok(kernel)
    }

    pub(crate) fn of_program(
        device: &Device,
        options: &Options,
        prepare: impl FnOnce() -> std::result::Result<Program, wavefit_compiler::Error>,
    ) -> Result<(Kernel, Program)> {
        let (start, program) = (Instant::now(), prepare()?);
        let stages = Stages::of_passes(start.elapsed()).into();
        let jit = Jit { program: program.clone(), verifies: options.verify, tunes: options.tune, stages };
        Ok((Kernel::with_source(device, Box::new(jit))?, program))
    }

    /// The time spent compiling it so far, by stage.
    pub fn stages(&self) -> Stages {
        let mut stages = self.source().stages();
        self.transposed.iter().flat_map(|own| own.stages()).for_each(|own| stages += own);
        stages
    }
}

/// The sizes and scalar arguments that [`compile`] is to build for.
#[derive(Clone, Debug, Default)]
pub struct Known(Vec<(String, Constant)>);

impl Known {
    /// Nothing, which gives the variants that suit any launch.
    pub fn new() -> Known {
        Known::default()
    }

    /// Adds a size. Arrays whose sizes are all known are taken to be row-major and apart.
    pub fn size(self, name: &str, length: usize) -> Known {
        self.scalar(name, i64::try_from(length).unwrap_or(i64::MAX))
    }

    /// Adds a scalar argument. It counts only where a range follows from it, and is not built into the code.
    pub fn scalar(mut self, name: &str, value: impl Into<Constant>) -> Known {
        self.0.push((name.into(), value.into()));
        self
    }

    /// The bits of the parameters and then the sizes. A pinned size is a constant by now.
    pub(crate) fn inputs(&self, signature: &Signature, options: &Options) -> wavefit_ir::Result<Vec<Option<u64>>> {
        let mut inputs = vec![None; signature.parameters.len() + signature.sizes.len()];
        for (name, value) in self.0.iter().filter(|known| !options.pinned.contains(known)) {
            inputs[signature.place_of(name, *value)?] = Some(value.bits());
        }
        Ok(inputs)
    }
}

/// A kernel's tasks in one code object, from [`compile`].
#[derive(Clone, Debug)]
pub struct Code {
    program: Program,
    image: Arc<[u8]>,
    variants: Vec<(usize, Variant)>,
    tasks: Vec<(TaskCode, Option<[u32; 3]>)>,
    stages: Stages,
}

/// Compiles exactly the variants that a launch with the known sizes would pick. It needs no device and no ROCm.
pub fn compile(module: &Module, kernel: &str, target: Target, options: &Options, known: &Known) -> Result<Code> {
    let start = Instant::now();
    let program = Program::new(module, kernel, target, options)?;
    let choices = wavefit_runtime::predict(program.plan(), &known.inputs(&program.plan().signature, options)?)?;
    let passes = start.elapsed();

    let variants: Vec<_> = choices.iter().map(|choice| (choice.task, choice.variant)).collect();
    let mut compiled = program.compile(&variants)?;
    compiled.stages += Stages::of_passes(passes);
    let image: Arc<[u8]> = compiled.image.into();
    let tasks = choices.iter().zip(compiled.entries).map(|(choice, entry)| {
        (TaskCode::new(&image, target, entry.symbol, program.plan(), (choice.task, choice.variant)), choice.grid)
    });
    Ok(Code { tasks: tasks.collect(), program, image, variants, stages: compiled.stages })
}

impl Code {
    /// The image that a device loads: a linked ELF file for an AMD GPU, a SPIR-V module, or PTX.
    pub fn code_object(&self) -> &[u8] {
        &self.image
    }

    /// Each task, with its grid in blocks along x, y and z where that is known. One whose range is empty has no code.
    pub fn tasks(&self) -> impl Iterator<Item = (&TaskCode, Option<[u32; 3]>)> {
        self.tasks.iter().map(|(code, grid)| (code, *grid))
    }

    /// Where the time of compiling went.
    pub fn stages(&self) -> Stages {
        self.stages
    }

    /// The tasks in the kernel language, each as a kernel of its own.
    pub fn tasks_ir(&self) -> String {
        self.program.tasks_text(&self.variants)
    }

    /// What is surely wrong with the kernel, though it compiles.
    pub fn warnings(&self) -> Vec<Warning> {
        self.program.warnings()
    }

    /// The program of one thread of each task, as the passes leave it for the back end. Its form may change.
    pub fn thread_ir(&self) -> Result<String> {
        let threads = self.program.specialise(&self.variants, |_, _| {})?;
        Ok(Vec::from_iter(threads.iter().map(ToString::to_string)).join("\n"))
    }

    /// The IR after each pass, under the pass's name. `module` is the one that was compiled.
    #[doc(hidden)]
    pub fn passes(&self, module: &Module, options: &Options) -> Result<String> {
        let mut text = String::new();
        let mut observe = |pass: &str, code: &_| text += &format!("// after {pass}\n{}\n", Printed(code));
        let kernel = &self.program.plan().signature.kernel;
        let program = Program::observed(module, kernel, self.program.target(), (options, &[]), &mut observe)?;
        program.specialise(&self.variants, observe)?;
        Ok(text)
    }

    /// The LLVM IR that went into code generation, a module for each task. It is made again, since few callers want it kept.
    pub fn llvm_ir(&self) -> Result<String> {
        Ok(self.program.llvm_ir(&self.variants)?.join("\n"))
    }
}
