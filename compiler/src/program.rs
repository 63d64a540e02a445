//! A kernel prepared for one target, and the compiling of its tasks' variants.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use wavefit_cache::{Cache, Key, KeyBuilder};
use wavefit_ir::external::Externals;
use wavefit_ir::function::Function;
use wavefit_ir::interpret::Liberties;
use wavefit_ir::plan::{KernelArgument, Plan, Variant};
use wavefit_ir::{Location, Module, Printed, Warning};
use wavefit_targets::Target;

use crate::backend::{Backend, Extra, Failure, Object, inst_of_line};
use crate::kernel::{self, AxisOrder, Observer, Origin, TaskIr};
use crate::specialise::{Job, specialise};
use crate::{Error, Options, Pass, Thread, analysis, limits, llvm, mapping, transform};

/// A kernel, divided into tasks for one target. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Program(Arc<Prepared>);

#[derive(Debug)]
struct Prepared {
    plan: Plan,
    tasks: Vec<TaskIr>,
    target: Target,
    backend: Box<dyn Backend>,
    options: Options,
    externals: Arc<Externals>,
}

/// A kernel that needs no module any more, and can be prepared again.
#[derive(Debug)]
pub struct Inlined(Function, Arc<Externals>);

impl Inlined {
    /// The kernel with its calls inlined.
    pub fn new(module: &Module, kernel: &str) -> Result<Inlined, Error> {
        Ok(Inlined(
            transform::inline_calls(module, module.kernel(kernel)?, &[], None)?,
            module.externals().clone().into(),
        ))
    }

    /// The program that takes some arrays with their axes in another order.
    pub fn transposed(&self, target: Target, options: &Options, orders: &[AxisOrder]) -> Result<Program, Error> {
        Program::prepare(&Module::new(), (&self.0, Arc::clone(&self.1)), target, (options, orders), &mut |_, _| {})
    }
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
        Program::observed(module, kernel, target, (options, &[]), |_, _| {})
    }

    /// As [`Program::new`], with some arrays' axes in another order, and showing `observe` the code after each pass.
    pub fn observed(
        module: &Module,
        kernel: &str,
        target: Target,
        settings: (&Options, &[AxisOrder]),
        mut observe: impl FnMut(&'static str, &Function),
    ) -> Result<Program, Error> {
        Program::prepare(
            module,
            (module.kernel(kernel)?, module.externals().clone().into()),
            target,
            settings,
            &mut observe,
        )
    }

    fn prepare(
        module: &Module,
        (kernel, externals): (&Function, Arc<Externals>),
        target: Target,
        (options, orders): (&Options, &[AxisOrder]),
        observe: Observer<'_>,
    ) -> Result<Program, Error> {
        let backend = llvm::backend_for(target, options)?;
        let (mut plan, mut tasks) = kernel::divide(module, kernel, (options, orders), backend.traits(), observe)?;
        for (task, code) in plan.tasks.iter().zip(&tasks) {
            limits::check_task(task, &code.function, target, backend.traits())?;
        }
        if options.runs(Pass::Map) {
            mapping::map_loops(module, (&mut plan, &mut tasks), options, backend.traits(), observe)?;
        }
        Ok(Program(Arc::new(Prepared { plan, tasks, target, backend, options: options.clone(), externals })))
    }

    /// A valid kernel with asserts for the errors that machine code does not show, if it might make any.
    pub fn guarded(module: &Module, kernel: &str, target: Target, options: &Options) -> Result<Option<Program>, Error> {
        let mut kernel = transform::inline_calls(module, module.kernel(kernel)?, &[], None)?;
        kernel::resolve_views(&mut kernel, options.checked)?;
        if !kernel::add_guards(&mut kernel, !options.checked) {
            return Ok(None);
        }
        let backend = llvm::backend_for(target, options)?;
        let (plan, tasks) = kernel::divide(module, &kernel, (options, &[]), backend.traits(), &mut |_, _| {})?;
        let (options, externals) = (options.clone(), module.externals().clone().into());
        Ok(Some(Program(Arc::new(Prepared { plan, tasks, target, backend, options, externals }))))
    }

    /// The source of the instructions at these offsets in a variant's code for an AMD GPU, where it can be told.
    ///
    /// The variant is compiled again with a line table, so that code which does not fault never pays for one.
    pub fn locate(&self, variant: (usize, Variant), offsets: &[u64]) -> Vec<Option<Location>> {
        let threads = self.specialise(&[variant], |_, _| {}).unwrap_or_default();
        let lined = self.generate(&Vec::from_iter(&threads), Extra::Lines).pop();
        let (Some(Ok(lined)), Ok(plain)) = (lined, self.compile(&[variant])) else { return Vec::new() };
        let is_same = wavefit_amdgpu::have_same_code(&lined.relocatable, &plain.entries[0].relocatable);
        let place = |&offset: &u64| {
            let line = wavefit_amdgpu::line_at(&lined.relocatable, offset).filter(|_| is_same)?;
            threads[0].function.location(inst_of_line(line)?).cloned()
        };
        offsets.iter().map(place).collect()
    }

    /// How to run it.
    pub fn plan(&self) -> &Plan {
        &self.0.plan
    }

    /// What it is for.
    pub fn target(&self) -> Target {
        self.0.target
    }

    /// Its tasks in the kernel language: those that were written, and of its mappings' those that have these variants.
    pub fn tasks_text(&self, variants: &[(usize, Variant)]) -> String {
        let is_shown =
            |&task: &usize| self.0.plan.tasks[task].mapping.is_empty() || variants.iter().any(|own| own.0 == task);
        let texts =
            (0..self.0.tasks.len()).filter(is_shown).map(|task| Printed(&self.0.tasks[task].function).to_string());
        Vec::from_iter(texts).join("\n")
    }

    /// Where the outcome of tuning is kept, for a device and the launches that the runtime gives these numbers.
    pub fn tuning_entry(&self, device: &str, numbers: &[u64]) -> Option<(&'static Cache, Key)> {
        let mut key = KeyBuilder::new();
        self.0.backend.identify(&mut key);
        key.field(&("tuning", env!("WAVEFIT_BUILD_DIGEST"), device, numbers, &self.0.options, self.tasks_text(&[])));
        self.0.options.cache.then(|| (Cache::shared(), key.build()))
    }

    /// What the options let its code do otherwise than the interpreter.
    pub fn liberties(&self) -> Liberties {
        self.0.options.liberties(self.0.target)
    }

    /// A task as the interpreter can run it, and where each of its parameters comes from.
    pub fn interpretable(&self, task: usize) -> (Function, Vec<Origin>) {
        self.0.tasks[task].interpretable()
    }

    /// What is surely wrong with it, though it compiles.
    pub fn warnings(&self) -> Vec<Warning> {
        let divergent =
            "only some threads of the block reach this barrier or block operation, so a launch may hang or be wrong";
        let racing =
            "iterations race to update this element, so some updates are lost; use `atomic_add`, or `+=` in Python";
        let (mut warnings, mut seen) = (Vec::new(), HashSet::new());
        for (TaskIr { function, .. }, planned) in self.0.tasks.iter().zip(&self.0.plan.tasks) {
            let barriers = analysis::divergent_barriers(function, self.0.backend.traits().wave_size);
            let updates = if planned.mapping.is_empty() { analysis::lost_updates(function) } else { Vec::new() };
            let barriers = barriers.into_iter().map(|inst| (inst, divergent));
            for (inst, message) in barriers.chain(updates.into_iter().map(|inst| (inst, racing))) {
                // An unrolled loop, or a function that is called twice, has copies.
                let warning = Warning::new(message.into(), function.location(inst));
                warnings.extend(seen.insert(warning.to_string()).then_some(warning));
            }
        }
        warnings
    }

    /// The thread IR of variants, each given with its task's number. `observe` sees it after each pass.
    pub fn specialise(
        &self,
        variants: &[(usize, Variant)],
        mut observe: impl FnMut(&'static str, &Function),
    ) -> Result<Vec<Thread>, Error> {
        let Prepared { plan, tasks, backend, options, externals, .. } = &*self.0;
        let one = |(&(task, variant), symbol): (&(usize, Variant), String)| {
            let (planned, guesses, traits) = (&plan.tasks[task], plan.guesses, backend.traits());
            let job = Job { task: &tasks[task], planned, guesses, externals, variant, traits, options };
            let thread = specialise(&job, symbol, &mut observe)?;
            limits::check_arguments(&thread)?;
            Ok(thread)
        };
        variants.iter().zip(self.symbols(variants)).map(one).collect()
    }

    /// Compiles variants into one code object.
    pub fn compile(&self, variants: &[(usize, Variant)]) -> Result<Compiled, Error> {
        let start = Instant::now();
        let threads = self.specialise(variants, |_, _| {})?;
        let mut stages = Stages { passes: start.elapsed(), ..Stages::default() };
        let cache = self.0.options.cache.then(Cache::shared);
        let keys: Vec<_> = threads.iter().map(|thread| Some((cache?, self.key(thread)))).collect();
        let mut objects: Vec<_> =
            keys.iter().map(|key| key.as_ref().and_then(|(cache, key)| Some(cache.get(key)?.to_vec()))).collect();
        let missing: Vec<_> = (0..threads.len()).filter(|&place| objects[place].is_none()).collect();
        (stages.compiled, stages.cached) = (missing.len() as u32, (threads.len() - missing.len()) as u32);
        let outcomes = self.generate(&Vec::from_iter(missing.iter().map(|&place| &threads[place])), Extra::Nothing);
        for (&place, outcome) in missing.iter().zip(outcomes) {
            let Object { relocatable, times: [lower, optimize, generate], .. } = outcome?;
            stages += Stages { lower, optimize, generate, ..Stages::default() };
            keys[place].iter().for_each(|(cache, key)| cache.put(key, &relocatable));
            objects[place] = Some(relocatable);
        }

        let entry = |(thread, relocatable): (Thread, Vec<u8>)| {
            let arguments = thread.arguments.iter().map(|argument| argument.passed).collect();
            Entry { symbol: thread.function.name, arguments, relocatable }
        };
        let entries: Vec<_> = threads.into_iter().zip(objects.into_iter().flatten()).map(entry).collect();
        let linking = Instant::now();
        let image = self.0.backend.link(&Vec::from_iter(entries.iter().map(|entry| &entry.relocatable[..])))?;
        (stages.link, stages.elapsed) = (linking.elapsed(), start.elapsed());
        Ok(Compiled { image, entries, stages })
    }

    /// The LLVM IR that goes into code generation: a module for each variant.
    pub fn llvm_ir(&self, variants: &[(usize, Variant)]) -> Result<Vec<String>, Error> {
        let threads = self.specialise(variants, |_, _| {})?;
        self.generate(&Vec::from_iter(&threads), Extra::Listing)
            .into_iter()
            .map(|outcome| Ok(outcome?.listing))
            .collect()
    }

    /// The first variant of a loop, under whichever mapping, has the name of its task.
    fn symbols(&self, variants: &[(usize, Variant)]) -> Vec<String> {
        let mut counts = HashMap::new();
        let symbol = |&(task, _): &(usize, Variant)| {
            let own = &self.0.plan.tasks[task].symbol;
            let (name, earlier) =
                (self.0.backend.symbol(own), counts.entry(own).and_modify(|count| *count += 1).or_insert(0));
            if *earlier == 0 { name } else { format!("{name}_v{earlier}") }
        };
        variants.iter().map(symbol).collect()
    }

    /// A digest of all that an object follows from. Source places are no part of it, since only the host uses them.
    fn key(&self, thread: &Thread) -> Key {
        // Pinned values are in the IR already, and may be of inputs that this task does not use.
        let options = Options { pinned: Vec::new(), verify: false, tune: false, ..self.0.options.clone() };
        let restricted = Vec::from_iter(thread.arguments.iter().map(|argument| argument.is_restricted));
        let mut key = KeyBuilder::new();
        self.0.backend.identify(&mut key);
        key.field(&env!("WAVEFIT_BUILD_DIGEST"))
            .field(&options)
            .field(&thread.to_string())
            .field(
                &thread
                    .externals
                    .as_deref()
                    .map(|all| (&all.functions, Vec::from_iter(all.libraries.iter().map(|own| &own.1)))),
            )
            .field(&(restricted, thread.is_coarse, thread.has_no_aliases, thread.copies_async, thread.least_waves))
            .build()
    }

    fn generate(&self, threads: &[&Thread], extra: Extra) -> Vec<Result<Object, Error>> {
        let explain = |(outcome, thread): (Result<Object, Failure>, &&Thread)| {
            outcome.map_err(|failure| match failure {
                Failure::TooMuchMemory { space, bytes, limit } => {
                    limits::too_much_memory(&thread.function, space, bytes, limit).into()
                }
                Failure::Other(error) => error.into(),
            })
        };
        self.0.backend.compile(threads, extra).into_iter().zip(threads).map(explain).collect()
    }
}
