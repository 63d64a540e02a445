//! A kernel prepared for one target, and the compiling of its tasks' variants.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::{Duration, Instant};

use wavefit_cache::Cache;
use wavefit_ir::function::{Function, Space};
use wavefit_ir::plan::{KernelArgument, Plan, Variant};
use wavefit_ir::{ErrorKind, Module, Printed};
use wavefit_targets::Target;

use crate::llvm::Isolated;
use crate::object::Object;
use crate::passes::{self, TaskCode};
use crate::toolchain::{self, Toolchain};
use crate::{CompileError, Error, Options, lower};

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
    backend: Box<dyn Toolchain>,
    options: Options,
}

/// A linked code object.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// An ELF file for an AMD GPU, a SPIR-V module, or PTX.
    pub image: Vec<u8>,
    /// An entry point for each variant asked for.
    pub entries: Vec<Entry>,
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
    /// Its object, before linking.
    pub relocatable: Vec<u8>,
}

/// What compiling took. Each stage's time is summed over the tasks, which are compiled in parallel.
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
    /// The wall time of it all, the cache's included.
    pub elapsed: Duration,
    /// The variants that LLVM compiled.
    pub compiled: u32,
    /// The variants that came from the cache.
    pub cached: u32,
}

impl Stages {
    /// What the passes took, as the start of a kernel's account.
    #[doc(hidden)]
    pub fn of_passes(passes: Duration) -> Stages {
        Stages { passes, elapsed: passes, ..Stages::default() }
    }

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
        self.elapsed += other.elapsed;
        self.compiled += other.compiled;
        self.cached += other.cached;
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
        let backend = toolchain::for_target(target, options)?;
        // Code for any wave size needs whole waves at the largest.
        let (profile, wave_size) = (backend.profile(), backend.wave_size().unwrap_or(64));
        let (plan, tasks) = passes::run(module, module.kernel(kernel)?, options, profile, observe)?;
        for (task, TaskCode { function, .. }) in plan.tasks.iter().zip(&tasks) {
            let at_task = |kind: ErrorKind| kind.at(task.location.as_ref());
            if let Some(range) = task.range.as_ref().filter(|_| module.cooperation(function, function.body).waves) {
                ErrorKind::check_whole_waves(range.block.iter().product(), wave_size).map_err(at_task)?;
            }
            let is_shared = |&value: &_| function.array(value).is_some_and(|array| array.space == Space::Shared);
            let shared = function.values().map(|(value, _)| value).filter(is_shared);
            let (bytes, limit) = (shared.map(|array| function.array_bytes(array)).sum::<u64>(), profile.shared_bytes);
            if bytes > limit.into() {
                let what = format!("the block's shared memory, {bytes} bytes on {target},");
                return Err(at_task(ErrorKind::limit(what, limit as usize)).into());
            }
        }
        Ok(Program(Arc::new(Prepared { plan, tasks, target, backend, options: options.clone() })))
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
    pub fn compile(&self, variants: &[(usize, Variant)]) -> Result<Compiled, Error> {
        let (start, prepared) = (Instant::now(), &self.0);
        let (symbols, mut stages) = (self.symbols(variants), Stages::default());
        let cache = prepared.options.cache.then(Cache::shared);
        let keys: Vec<_> = variants
            .iter()
            .zip(&symbols)
            .map(|(&variant, symbol)| Some((cache?, Object::key(&*prepared.backend, prepared.job(variant), symbol))))
            .collect();
        let mut objects: Vec<_> =
            keys.iter().map(|key| key.as_ref().and_then(|(cache, key)| Object::decode(&cache.get(key)?))).collect();
        let missing: Vec<_> = (0..variants.len()).filter(|&place| objects[place].is_none()).collect();
        (stages.compiled, stages.cached) = (missing.len() as u32, (variants.len() - missing.len()) as u32);
        for (&place, outcome) in missing
            .iter()
            .zip(self.generate(missing.iter().map(|&place| Some((variants[place], symbols[place].clone()))), false))
        {
            let (object, taken) = outcome?;
            stages += taken;
            keys[place].iter().for_each(|(cache, key)| cache.put(key, &object.encode()));
            objects[place] = Some(object);
        }

        let entry = |((&variant, symbol), object): ((_, String), Object)| prepared.entry(variant, symbol, object);
        let entries = variants
            .iter()
            .zip(symbols)
            .zip(objects.into_iter().flatten())
            .map(entry)
            .collect::<Result<Vec<_>, _>>()?;
        // With no task there is still a code object, for a script that expects one.
        let empty = self.generate(variants.is_empty().then_some(None), false).pop().transpose()?;
        let linking = Instant::now();
        let relocatables = entries
            .iter()
            .map(|entry| &entry.relocatable[..])
            .chain(empty.iter().map(|(object, _)| &object.relocatable[..]));
        let image = prepared.backend.link(&relocatables.collect::<Vec<_>>())?;
        (stages.link, stages.elapsed) = (linking.elapsed(), start.elapsed());
        Ok(Compiled { image, entries, stages })
    }

    /// The LLVM IR that goes into code generation: a module for each variant.
    pub fn llvm_ir(&self, variants: &[(usize, Variant)]) -> Result<Vec<String>, Error> {
        let outcomes = self.generate(variants.iter().copied().zip(self.symbols(variants)).map(Some), true);
        outcomes.into_iter().map(|outcome| Ok(outcome?.0.llvm_ir.unwrap_or_default())).collect()
    }

    /// A task's first variant has the task's own name.
    fn symbols(&self, variants: &[(usize, Variant)]) -> Vec<String> {
        let mut counts = vec![0; self.0.tasks.len()];
        let symbol = |&(task, _): &(usize, Variant)| {
            counts[task] += 1;
            let name = &self.0.plan.tasks[task].symbol;
            if counts[task] == 1 { name.clone() } else { format!("{name}_v{}", counts[task] - 1) }
        };
        variants.iter().map(symbol).collect()
    }

    fn generate(
        &self,
        wanted: impl IntoIterator<Item = Option<((usize, Variant), String)>>,
        keep_llvm_ir: bool,
    ) -> Vec<Result<(Object, Stages), CompileError>> {
        let job = |wanted: Option<(_, String)>| {
            let prepared = Arc::clone(&self.0);
            move || {
                Object::generate(
                    &*prepared.backend,
                    wanted.as_ref().map(|(variant, symbol)| (prepared.job(*variant), symbol.as_str())),
                    keep_llvm_ir,
                )
            }
        };
        Isolated::run(wanted.into_iter().map(job).collect())
    }
}

impl Prepared {
    fn job(&self, (task, variant): (usize, Variant)) -> lower::Job<'_> {
        lower::Job {
            code: &self.tasks[task],
            task: &self.plan.tasks[task],
            variant,
            options: &self.options,
            backend: &*self.backend,
        }
    }

    fn entry(&self, variant: (usize, Variant), symbol: String, object: Object) -> Result<Entry, Error> {
        let job = self.job(variant);
        let arguments = lower::lay_out(job, &object.arguments)
            .ok_or_else(|| CompileError::internal("an object has unknown arguments"))?;
        let bytes = arguments.last().map_or(0, |last| last.offset + last.size);
        if bytes as usize > KERNARG_LIMIT {
            let what = format!("the size of the task's arguments, {bytes} bytes,");
            return Err(ErrorKind::limit(what, KERNARG_LIMIT).at(job.task.location.as_ref()).into());
        }
        Ok(Entry { symbol, arguments, relocatable: object.relocatable })
    }
}
