//! A kernel on a device, which loads each variant when a launch first needs it.

use std::fmt;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use wavefit_ir::plan::Variant;
use wavefit_runtime::{Launched, Launcher, RunError, Session};

use super::profile::Stopwatch;
use crate::code_source::CodeSource;
use crate::{Array, Constant, Device, Error, Executed, Result, Signature, Stream, Target, TaskCode};

/// An argument of a launch: a number, a [`Constant`] or an `&`[`Array`], by `into()`.
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a>(wavefit_runtime::Argument<'a>);

#[cfg(feature = "jit")]
impl<'a> Argument<'a> {
    pub(crate) fn array(self) -> Option<&'a wavefit_runtime::Array> {
        if let wavefit_runtime::Argument::Array(array) = self.0 { Some(array) } else { None }
    }
}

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

    /// The host waited for the device: for a result, a bound, a condition, or what a task printed or asserted.
    fn waited(&mut self) {}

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
    device: Device,
    source: Arc<dyn CodeSource>,
    launcher: Arc<Mutex<Launcher<TaskCode>>>,
    #[cfg(all(feature = "jit", feature = "emulator"))]
    guarded: Option<Box<crate::emulated::Guarded>>,
    #[cfg(feature = "jit")]
    pub(crate) transposed: Option<Box<crate::transposed::Transposed>>,
    #[cfg(feature = "jit")]
    pub(crate) shadows: Vec<wavefit_ir::function::Shadows>,
}

impl Kernel {
    pub(crate) fn with_source(device: &Device, source: Box<dyn CodeSource>) -> Result<Kernel> {
        let mut launcher = Launcher::new(&device.driver, source.plan())?;
        (launcher.step_limit, launcher.pool) = (device.step_limit, Arc::clone(&device.pool));
        // ROCm may mark what it makes of SPIR-V as uniform.
        launcher.short_blocks = source.target() != Target::SPIRV;
        launcher.tunes = source.tunes() && !device.info().emulated;
        #[cfg(feature = "jit")]
        if source.verified().is_some() {
            launcher.rehearses_on = Some(crate::verify::rehearsal_device(device)?);
        }
        Ok(Kernel {
            device: device.clone(),
            source: source.into(),
            launcher: Arc::new(Mutex::new(launcher)),
            #[cfg(all(feature = "jit", feature = "emulator"))]
            guarded: None,
            #[cfg(feature = "jit")]
            transposed: None,
            #[cfg(feature = "jit")]
            shadows: Vec::new(),
        })
    }

    #[cfg(all(feature = "jit", feature = "emulator"))]
    pub(crate) fn guarded_by(self, kernel: Kernel, guards_indices: bool) -> Kernel {
        Kernel { guarded: Some(Box::new(crate::emulated::Guarded { kernel, guards_indices })), ..self }
    }

    pub(crate) fn source(&self) -> &dyn CodeSource {
        &*self.source
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// What it takes and returns.
    pub fn signature(&self) -> &Signature {
        &self.source.plan().signature
    }

    /// What is surely wrong with it, though it compiles. A bundle has none, since they were given when it was built.
    pub fn warnings(&self) -> Vec<crate::Warning> {
        self.source.warnings()
    }

    /// Runs it on the default stream, and gives its results.
    ///
    /// On a GPU it returns before the last task has ended, unless a result, a `print` or an `assert` needs the wait.
    ///
    /// # An unchecked index can corrupt the process
    ///
    /// Kernels are trusted code, as a C library is. On the CPU device an index out of bounds reads or writes the
    /// process's own memory, which is undefined behaviour although this function is safe to call. On a GPU it can spoil
    /// any memory that the GPU reaches. Checked mode (`Options::checked`) makes it an error, and the emulator finds one
    /// that leaves its buffer or a private array.
    ///
    /// Nothing orders a launch against another thread's use of the same array; that is the caller's to do.
    pub fn launch(&self, arguments: &[Argument<'_>]) -> Result<Vec<Constant>> {
        self.launch_observed(arguments, &mut Unobserved)
    }

    /// As [`Kernel::launch`], telling an observer of each task and each print.
    pub fn launch_observed(&self, arguments: &[Argument<'_>], observer: &mut dyn Observer) -> Result<Vec<Constant>> {
        self.launch_observed_on(&self.device.default_stream, arguments, observer)
    }

    /// As [`Kernel::launch`], on a stream. Launches on different streams may run at the same time.
    pub fn launch_on(&self, stream: &Stream, arguments: &[Argument<'_>]) -> Result<Vec<Constant>> {
        self.launch_observed_on(stream, arguments, &mut Unobserved)
    }

    /// As [`Kernel::launch_observed`], on a stream.
    pub fn launch_observed_on(
        &self,
        stream: &Stream,
        arguments: &[Argument<'_>],
        observer: &mut dyn Observer,
    ) -> Result<Vec<Constant>> {
        #[cfg(feature = "jit")]
        self.shadows.iter().try_for_each(|own| crate::shadows::check(own, self.signature(), arguments))?;
        #[cfg(all(feature = "jit", feature = "emulator"))]
        if let Some(guarded) = self.guarded.as_ref().filter(|_| stream.0.capture().is_none()) {
            guarded.run(arguments)?;
        }
        #[cfg(feature = "jit")]
        if let Some(outcome) = self.transposed.as_ref().and_then(|own| own.launch(self, stream, arguments, observer)) {
            return outcome;
        }
        let plan = self.source.plan();
        if stream.0.capture().is_some() && Launcher::<TaskCode>::is_replayed_whole(plan) {
            return self.capture_whole(stream, arguments).map(|()| Vec::new());
        }
        let stopwatch = self.device.profiler.stopwatch(&plan.signature.kernel, &stream.0);
        self.launcher().run(
            plan,
            arguments,
            &stream.0,
            &mut Run { source: self.source(), device: &self.device, observer, stopwatch },
        )
    }

    #[cold]
    fn capture_whole(&self, stream: &Stream, arguments: &[Argument<'_>]) -> Result<()> {
        use wavefit_runtime::Argument::{Array, Scalar};

        enum Kept {
            Scalar(wavefit_ir::Constant),
            Array(Box<wavefit_runtime::Array>),
        }

        let arguments = Vec::from_iter(arguments.iter().map(|argument| argument.0));
        let keep = |argument: &_| match *argument {
            Scalar(value) => Kept::Scalar(value),
            Array(array) => Kept::Array(Box::new(array.clone())),
        };
        let kept = Vec::from_iter(arguments.iter().map(keep));
        let (device, source, launcher) = (self.device.clone(), Arc::clone(&self.source), Arc::clone(&self.launcher));
        let replay = move |stream: &wavefit_runtime::Stream| {
            let arguments = Vec::from_iter(kept.iter().map(|own| match own {
                Kept::Scalar(value) => Scalar(*value),
                Kept::Array(array) => Array(array),
            }));
            let mut run = Run { source: &*source, device: &device, observer: &mut Unobserved, stopwatch: None };
            let outcome = lock(&launcher).run(source.plan(), &arguments, stream, &mut run);
            outcome.map(drop).map_err(|error| RunError::Replay(Arc::new(error)))
        };
        Ok(self.launcher().capture_whole(self.source.plan(), &arguments, &stream.0, Box::new(replay))?)
    }

    /// Sets the room for what one launch of a task prints, 4 MiB by default. A print takes 8 bytes, and 8 a value.
    pub fn set_print_buffer_bytes(&self, bytes: u64) {
        self.launcher().set_print_bytes(bytes);
    }

    fn launcher(&self) -> MutexGuard<'_, Launcher<TaskCode>> {
        lock(&self.launcher)
    }
}

/// An observer's panic leaves nothing half done that the next launch would rely on.
fn lock(launcher: &Mutex<Launcher<TaskCode>>) -> MutexGuard<'_, Launcher<TaskCode>> {
    launcher.lock().unwrap_or_else(PoisonError::into_inner)
}

impl fmt::Debug for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Kernel({} for {})", self.signature().kernel, self.source.target())
    }
}

struct Run<'a> {
    source: &'a dyn CodeSource,
    device: &'a Device,
    observer: &'a mut dyn Observer,
    stopwatch: Option<Stopwatch<'a>>,
}

impl Session<TaskCode> for Run<'_> {
    type Error = Error;

    fn code(&mut self, variants: &[(usize, Variant)]) -> Result<wavefit_runtime::Code<TaskCode>> {
        let start = Instant::now();
        let (made, target) = (self.source.code(variants)?, self.source.target());
        if let Some(stopwatch) = &self.stopwatch {
            stopwatch.loaded(start, made.compiled);
        }
        let image = made.image;
        let entries = made.entries.into_iter().zip(variants).map(|((symbol, arguments), &variant)| {
            let tag = TaskCode::new(&image, target, symbol.clone(), self.source.plan(), variant);
            wavefit_runtime::Entry { symbol, arguments, tag }
        });
        Ok(wavefit_runtime::Code { entries: entries.collect(), image })
    }

    #[cfg(feature = "jit")]
    fn verify(&mut self, rehearsal: &wavefit_runtime::Rehearsal<'_, TaskCode>) -> Result<bool> {
        self.source.verified().map_or(Ok(true), |program| crate::verify::verify(program, rehearsal))
    }

    fn recall(&mut self, key: &[u64]) -> Option<usize> {
        self.source.recall(&self.device.info().name, key)
    }

    fn remember(&mut self, key: &[u64], place: usize) {
        self.source.remember(&self.device.info().name, key, place);
    }

    fn waited(&mut self) {
        self.observer.waited();
    }

    fn launching(&mut self) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.start();
        }
    }

    fn launched(&mut self, launch: Launched<'_, TaskCode>) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.stop(Some(launch.tag), launch.executed);
        }
        self.observer.launched(&TaskLaunch { code: launch.tag, grid: launch.grid, executed: launch.executed });
    }

    #[cfg(all(feature = "jit", feature = "emulator"))]
    fn locate(&mut self, task: usize, code: &TaskCode, error: &mut crate::DeviceError) -> Option<crate::Location> {
        crate::emulated::locate(self.source.program()?, task, code, error)
    }

    fn printed(&mut self, lines: &[String], dropped: u64) {
        lines.iter().for_each(|line| self.observer.printed(line));
        if dropped > 0 {
            self.observer.dropped_prints(dropped);
        }
    }
}
