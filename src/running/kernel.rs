//! A kernel on a device, which loads each variant when a launch first needs it.

use std::fmt;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use wavefit_ir::plan::Variant;
use wavefit_runtime::{Launched, Launcher, Session};

use super::profile::Stopwatch;
use crate::supply::Supply;
use crate::{Array, Constant, Device, Error, Executed, Result, Signature, Stream, Target, TaskCode};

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
    device: Device,
    supply: Box<dyn Supply>,
    launcher: Mutex<Launcher<TaskCode>>,
}

impl Kernel {
    pub(crate) fn supplied(device: &Device, supply: Box<dyn Supply>) -> Result<Kernel> {
        let mut launcher = Launcher::new(&device.driver, supply.plan())?;
        launcher.step_limit = device.step_limit;
        // ROCm may mark what it makes of SPIR-V as uniform.
        launcher.short_blocks = supply.target() != Target::SPIRV;
        Ok(Kernel { device: device.clone(), supply, launcher: Mutex::new(launcher) })
    }

    pub(crate) fn supply(&self) -> &dyn Supply {
        &*self.supply
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// What it takes and returns.
    pub fn signature(&self) -> &Signature {
        &self.supply.plan().signature
    }

    /// Runs it on the default stream, and gives its results.
    ///
    /// On a GPU it returns before the last task has ended, unless a result, a `print` or an `assert` needs the wait.
    /// An index out of bounds is undefined there: it can spoil any memory that the GPU reaches. Checked mode
    /// and the emulator find one.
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
        let plan = self.supply.plan();
        let stopwatch = self.device.profiler.stopwatch(&plan.signature.kernel, &stream.0);
        self.launcher().run(plan, arguments, &stream.0, &mut Run { supply: self.supply(), observer, stopwatch })
    }

    /// Sets the room for what one launch of a task prints, 4 MiB by default. A print takes 8 bytes, and 8 a value.
    pub fn set_print_buffer_bytes(&self, bytes: u64) {
        self.launcher().set_print_bytes(bytes);
    }

    fn launcher(&self) -> MutexGuard<'_, Launcher<TaskCode>> {
        // An observer's panic leaves nothing half done that the next launch would rely on.
        self.launcher.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Kernel({} for {})", self.signature().kernel, self.supply.target())
    }
}

struct Run<'a> {
    supply: &'a dyn Supply,
    observer: &'a mut dyn Observer,
    stopwatch: Option<Stopwatch<'a>>,
}

impl Session<TaskCode> for Run<'_> {
    type Error = Error;

    fn code(&mut self, variants: &[(usize, Variant)]) -> Result<wavefit_runtime::Code<TaskCode>> {
        let start = Instant::now();
        let (supplied, target) = (self.supply.code(variants)?, self.supply.target());
        if let Some(stopwatch) = &self.stopwatch {
            stopwatch.supplied(start, supplied.compiled);
        }
        let image = supplied.image;
        let entries = supplied.entries.into_iter().zip(variants).map(|((symbol, arguments), &(_, variant))| {
            let tag = TaskCode { image: Arc::clone(&image), target, symbol: symbol.clone(), variant };
            wavefit_runtime::Entry { symbol, arguments, tag }
        });
        Ok(wavefit_runtime::Code { entries: entries.collect(), image })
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

    fn printed(&mut self, lines: &[String], dropped: u64) {
        lines.iter().for_each(|line| self.observer.printed(line));
        if dropped > 0 {
            self.observer.dropped_prints(dropped);
        }
    }
}
