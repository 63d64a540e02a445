//! A kernel on a device, which compiles each variant when a launch first needs it.

use std::fmt;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use wavefit_compiler::Program;
use wavefit_ir::plan::Variant;
use wavefit_runtime::{Launched, Launcher, Session};

use crate::{Array, Constant, Device, Error, Executed, Module, Options, Result, Signature, Stages, TaskCode};

/// An argument of a launch: a number, a [`Constant`] or an `&`[`Array`], by `into()`.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a>(wavefit_runtime::Argument<'a>);

impl<T: Into<Constant>> From<T> for Argument<'_> {
    fn from(value: T) -> Self {
        Argument(wavefit_runtime::Argument::Scalar(value.into()))
    }
}

impl<'a> From<&'a Array> for Argument<'a> {
    fn from(array: &'a Array) -> Self {
        Argument(wavefit_runtime::Argument::Array(&array.0))
    }
}

#[doc(hidden)]
impl<'a> From<Argument<'a>> for wavefit_runtime::Argument<'a> {
    fn from(argument: Argument<'a>) -> Self {
        argument.0
    }
}

/// One launch of one task.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct TaskLaunch<'a> {
    /// The code that was picked.
    pub code: &'a TaskCode,
    /// Its blocks along x, y and z.
    pub grid: [u32; 3],
    /// What it executed, if the device is the emulator.
    pub executed: Option<Executed>,
}

/// Hears what a launch does. It must not use the kernel that it observes, which is busy.
pub trait Observer {
    /// A task was launched.
    fn launched(&mut self, _launch: &TaskLaunch<'_>) {}

    /// The kernel printed a line. By default it goes to standard output.
    fn printed(&mut self, line: &str) {
        // A closed pipe is no reason to fail the kernel.
        let _ = writeln!(std::io::stdout(), "{line}");
    }

    /// This many prints of a task did not fit its buffer. By default a warning goes to standard error.
    fn dropped_prints(&mut self, count: u64) {
        let _ = writeln!(std::io::stderr(), "warning: the print buffer was full, and {count} prints were dropped");
    }
}

struct Unobserved;

impl Observer for Unobserved {}

/// A kernel on a device. It can be shared between threads, whose launches of it take turns.
pub struct Kernel {
    program: Program,
    state: Mutex<State>,
}

struct State {
    launcher: Launcher<TaskCode>,
    stages: Stages,
}

impl Kernel {
    /// Prepares a kernel of a module. Machine code is made when a launch shows which variants are needed.
    pub fn new(device: &Device, module: &Module, name: &str, options: &Options) -> Result<Kernel> {
        let start = Instant::now();
        let program = Program::new(module, name, device.info().target, options)?;
        let stages = Stages::of_passes(start.elapsed());
        let mut launcher = Launcher::new(&device.driver, program.plan())?;
        launcher.step_limit = device.step_limit;
        Ok(Kernel { program, state: Mutex::new(State { launcher, stages }) })
    }

    /// What it takes and returns.
    pub fn signature(&self) -> &Signature {
        &self.program.plan().signature
    }

    /// Runs it, and gives its results.
    ///
    /// On a GPU it returns before the last task has ended, unless a result, a `print` or an `assert` needs the wait.
    /// An index out of bounds is undefined there: it can spoil any memory that the GPU reaches. [`Options::checked`]
    /// and the emulator find one.
    pub fn launch(&self, arguments: &[Argument<'_>]) -> Result<Vec<Constant>> {
        self.launch_observed(arguments, &mut Unobserved)
    }

    /// As [`Kernel::launch`], telling an observer of each task and each print.
    pub fn launch_observed(&self, arguments: &[Argument<'_>], observer: &mut dyn Observer) -> Result<Vec<Constant>> {
        let State { launcher, stages } = &mut *self.state();
        launcher.run(self.program.plan(), arguments, &mut Jit { program: &self.program, stages, observer })
    }

    /// Sets the room for what one launch of a task prints, 4 MiB by default. A print takes 8 bytes, and 8 a value.
    pub fn set_print_buffer_bytes(&self, bytes: u64) {
        self.state().launcher.set_print_bytes(bytes);
    }

    /// The time spent compiling it so far, by stage.
    pub fn stages(&self) -> Stages {
        self.state().stages
    }

    fn state(&self) -> MutexGuard<'_, State> {
        // An observer's panic leaves nothing half done that the next launch would rely on.
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Kernel({} for {})", self.signature().kernel, self.program.target())
    }
}

struct Jit<'a> {
    program: &'a Program,
    stages: &'a mut Stages,
    observer: &'a mut dyn Observer,
}

impl Session<TaskCode> for Jit<'_> {
    type Error = Error;

    fn code(&mut self, variants: &[(usize, Variant)]) -> Result<wavefit_runtime::Code<TaskCode>> {
        let compiled = self.program.compile(variants)?;
        *self.stages += compiled.stages;
        let image: Arc<[u8]> = compiled.image.into();
        let entries = compiled.entries.into_iter().zip(variants).map(|(entry, &(_, variant))| {
            let tag = TaskCode { image: Arc::clone(&image), symbol: entry.symbol.clone(), variant };
            wavefit_runtime::Entry { symbol: entry.symbol, arguments: entry.arguments, tag }
        });
        Ok(wavefit_runtime::Code { entries: entries.collect(), image })
    }

    fn launched(&mut self, launch: Launched<'_, TaskCode>) {
        self.observer.launched(&TaskLaunch { code: launch.tag, grid: launch.grid, executed: launch.executed });
    }

    fn printed(&mut self, lines: &[String], dropped: u64) {
        lines.iter().for_each(|line| self.observer.printed(line));
        if dropped > 0 {
            self.observer.dropped_prints(dropped);
        }
    }
}
