//! A kernel prepared for one target, and the compiling of its tasks' variants.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inkwell::context::Context;
use wavefit_amdgpu::Target;
use wavefit_ir::function::{Function, Space};
use wavefit_ir::plan::{KernelArgument, Plan, Variant};
use wavefit_ir::{ErrorKind, Module, Printed};

use crate::amdgpu::Amdgpu;
use crate::llvm::{self, Diagnostics, Machine};
use crate::passes::{self, TaskCode};
use crate::{CompileError, Error, Options, lower};

/// LLVM's passes. The IR arrives in SSA form with its calls inlined, and the attributes are ours, so few are needed.
const PIPELINE: &str = "always-inline,globaldce,function(\
    sroa<modify-cfg>,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,\
    loop-mssa(loop-rotate,licm),loop(indvars,loop-unroll-full),\
    sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,adce)";

/// The kernarg bytes that every ROCm release is known to take.
const KERNARG_LIMIT: usize = 4096;

/// A kernel, divided into tasks for one target. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Program(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    plan: Plan,
    tasks: Vec<TaskCode>,
    target: Target,
    wave_size: u32,
    options: Options,
}

/// A linked code object.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// The ELF file.
    pub image: Vec<u8>,
    /// The object that LLVM wrote, before linking.
    pub relocatable: Vec<u8>,
    /// An entry point for each variant asked for.
    pub entries: Vec<Entry>,
    /// The LLVM IR that went into code generation, if it was asked for.
    pub llvm_ir: Option<String>,
    /// Where the time went.
    pub stages: Stages,
}

/// A variant of a task in a code object.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its name.
    pub symbol: String,
    /// What its kernarg segment holds.
    pub arguments: Vec<KernelArgument>,
}

/// The wall time of each stage of compiling.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stages {
    /// Wavefit's own passes, and launch planning.
    pub passes: Duration,
    /// Making LLVM IR, the math library's part included.
    pub lower: Duration,
    /// LLVM's passes, and the attributes.
    pub optimize: Duration,
    /// LLVM's code generation.
    pub generate: Duration,
    /// Linking.
    pub link: Duration,
}

impl Stages {
    /// The sum of all stages.
    pub fn total(&self) -> Duration {
        self.passes + self.lower + self.optimize + self.generate + self.link
    }
}

impl AddAssign for Stages {
    fn add_assign(&mut self, other: Stages) {
        self.passes += other.passes;
        self.lower += other.lower;
        self.optimize += other.optimize;
        self.generate += other.generate;
        self.link += other.link;
    }
}

impl Program {
    /// Runs the passes on a kernel, and checks it against what the target can do.
    pub fn new(module: &Module, kernel: &str, target: Target, options: &Options) -> Result<Program, Error> {
        Program::observed(module, kernel, target, options, |_, _| {})
    }

    /// As [`Program::new`], showing `observe` the code after each pass.
    pub fn observed(
        module: &Module,
        kernel: &str,
        target: Target,
        options: &Options,
        observe: impl FnMut(&'static str, &Function),
    ) -> Result<Program, Error> {
        let wave_size = options.wave_size.unwrap_or(target.wave_size());
        if !target.processor().supports_wave_size(wave_size) {
            return Err(CompileError::WaveSize { target, lanes: wave_size }.into());
        }
        let (plan, tasks) = passes::run(module, module.kernel(kernel)?, options, observe)?;
        for (task, TaskCode { function, .. }) in plan.tasks.iter().zip(&tasks) {
            let at_task = |kind: ErrorKind| kind.at(task.location.as_ref());
            if let Some(range) = task.range.as_ref().filter(|_| module.cooperation(function, function.body).waves) {
                ErrorKind::check_whole_waves(range.block.iter().product(), wave_size).map_err(at_task)?;
            }
            let is_shared = |&value: &_| function.array(value).is_some_and(|array| array.space == Space::Shared);
            let shared = function.values().map(|(value, _)| value).filter(is_shared);
            let (bytes, limit) =
                (shared.map(|array| function.array_bytes(array)).sum::<u64>(), target.processor().lds_bytes());
            if bytes > limit.into() {
                let what = format!("the block's shared memory, {bytes} bytes on {target},");
                return Err(at_task(ErrorKind::limit(what, limit as usize)).into());
            }
        }
        Ok(Program(Arc::new(Prepared { plan, tasks, target, wave_size, options: options.clone() })))
    }

    /// How to run it.
    pub fn plan(&self) -> &Plan {
        &self.0.plan
    }

    /// What it is for.
    pub fn target(&self) -> Target {
        self.0.target
    }

    /// Its tasks in the kernel language.
    pub fn tasks_text(&self) -> String {
        self.0.tasks.iter().map(|task| Printed(&task.function).to_string()).collect::<Vec<_>>().join("\n")
    }

    /// Compiles variants, each with its task's number, into one code object.
    pub fn compile(&self, variants: &[(usize, Variant)], keep_llvm_ir: bool) -> Result<Compiled, Error> {
        let (prepared, variants) = (Arc::clone(&self.0), variants.to_vec());
        llvm::isolated(move || prepared.compile(&variants, keep_llvm_ir))?
    }
}

impl Prepared {
    fn compile(&self, variants: &[(usize, Variant)], keep_llvm_ir: bool) -> Result<Compiled, Error> {
        let mut clock = Instant::now();
        let mut lap = || std::mem::replace(&mut clock, Instant::now()).elapsed();
        let mut stages = Stages::default();

        let backend = Amdgpu::new(self.target, self.wave_size, &self.options);
        let machine = Machine::lease(backend.machine_key())?;
        let context = Context::create();
        let diagnostics = Diagnostics::capture(&context);
        let module = machine.new_module(&context, &self.plan.signature.kernel);
        let mut lowered = Vec::new();
        for (position, &(task, variant)) in variants.iter().enumerate() {
            let planned = &self.plan.tasks[task];
            let symbol = match variants[..position].iter().filter(|(earlier, _)| *earlier == task).count() {
                0 => planned.symbol.clone(),
                earlier => format!("{}_v{earlier}", planned.symbol),
            };
            let job = lower::Job {
                code: &self.tasks[task],
                task: planned,
                variant,
                options: &self.options,
                backend: &backend,
            };
            lowered.push(lower::lower_task(&context, &module, symbol, job));
        }
        backend.complete_module(&context, &module)?;
        if cfg!(debug_assertions) {
            module.verify().map_err(CompileError::internal)?;
        }
        stages.lower = lap();

        machine.optimize(&module, PIPELINE)?;
        let mut entries = Vec::new();
        for (task, &(number, _)) in lowered.into_iter().zip(variants) {
            let (function, entry) = task.drop_unused_arguments(&context, &module, &backend);
            let bytes = entry.arguments.last().map_or(0, |last| last.offset + last.size);
            if bytes as usize > KERNARG_LIMIT {
                let what = format!("the size of the task's arguments, {bytes} bytes,");
                return Err(ErrorKind::limit(what, KERNARG_LIMIT).at(self.plan.tasks[number].location.as_ref()).into());
            }
            backend.complete_kernel(&context, &module, function);
            entries.push(entry);
        }
        let llvm_ir = keep_llvm_ir.then(|| module.print_to_string().to_string());
        stages.optimize = lap();

        let relocatable = machine.generate(&module);
        diagnostics.check()?;
        let relocatable = relocatable?;
        stages.generate = lap();

        let image = wavefit_amdgpu::link(&[&relocatable]).map_err(CompileError::internal)?;
        stages.link = lap();
        Ok(Compiled { image, relocatable, entries, llvm_ir, stages })
    }
}
