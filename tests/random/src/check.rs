//! Runs a case on the interpreter and on the emulator or a device, and compares the two.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use wavefit::{
    Constant, Device, Dim, EmulatorOptions, Kernel, KernelError, KernelErrorKind, Module, Observer, Shape, Signature,
    Target, TaskLaunch,
};
use wavefit_ir::interpret::{Argument, Interpreter};

use crate::effects::{Effects, Ending};
use crate::threads::interpret_threads;
use crate::{Buffer, Case, Configuration, Feature, KERNEL, Launch};

/// Far more than a generated kernel needs, so that a miscompiled loop fails and does not hang.
const STEP_LIMIT: u64 = 50_000_000;

/// Where a case went wrong. Shrinking keeps to one stage, so that it does not wander off to another fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The parser or the interpreter refused the kernel: a fault of theirs, or of the generator's.
    Reference,
    /// The printed module does not read back as the same.
    RoundTrip,
    /// The compiler refused the kernel.
    Compile,
    /// The launch was refused, or the emulator stopped it.
    Launch,
    /// The emulator's effects are not the interpreter's.
    Compare,
    /// Interpreted thread IR failed, or its effects are not those of the source.
    Threads,
    /// Something panicked.
    Panic,
}

/// Why a case failed.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Where.
    pub stage: Stage,
    /// What happened.
    pub message: String,
}

/// What the runs of a case that passed did.
#[derive(Clone, Debug, Default)]
pub struct Passed {
    /// The shape of each task that was launched.
    pub shapes: Vec<Shape>,
    /// Whether a thread took several iterations in any.
    pub was_wide: bool,
    /// Whether an `assert` or an index check stopped the kernel, on both sides alike.
    pub stopped: bool,
    /// The steps of the mappings that were launched, in words.
    pub mappings: Vec<String>,
    /// How many lines were printed.
    pub lines: usize,
}

impl Stage {
    fn fails(self, message: impl ToString) -> Failure {
        Failure { stage: self, message: message.to_string() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}: {}", self.stage, self.message)
    }
}

/// Checks that a case's module survives printing, and that each configuration does what the interpreter does.
pub fn check(case: &Case) -> Result<Passed, Failure> {
    check_against(case, &case.source)
}

/// As [`check`], but the emulator runs another text. A changed one stands for a fault in the compiler.
pub fn check_against(case: &Case, device_source: &str) -> Result<Passed, Failure> {
    catch_unwind(AssertUnwindSafe(|| compare(case, device_source))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Stage::Panic.fails(text.unwrap_or("a panic with no message")))
    })
}

fn parse(source: &str, stage: Stage) -> Result<Module, Failure> {
    Module::parse("random.wf", source).map_err(|error| stage.fails(error.render()))
}

fn compare(case: &Case, device_source: &str) -> Result<Passed, Failure> {
    let (module, device_module) = (parse(&case.source, Stage::Reference)?, parse(device_source, Stage::Reference)?);
    let mut wave_size = case.configurations[0].wave_size();
    let interpret_all = |wave_size: u32| -> Result<Vec<_>, _> {
        case.launches.iter().map(|launch| interpret(case, launch, &module, wave_size, Stage::Reference)).collect()
    };
    let mut expected = interpret_all(wave_size)?;
    round_trip(case, &module, wave_size, &expected[0])?;

    let mut passed = Passed::default();
    for configuration in &case.configurations {
        if configuration.wave_size() != wave_size {
            wave_size = configuration.wave_size();
            expected = interpret_all(wave_size)?;
        }
        let target = configuration.target;
        let endings = emulate(case, &device_module, configuration, &mut passed).map_err(|error| {
            let stage = if matches!(error, wavefit::Error::Compile(_)) { Stage::Compile } else { Stage::Launch };
            stage.fails(format_args!("on {target}, {error}"))
        })?;
        for (number, (got, expected)) in endings.iter().zip(&expected).enumerate() {
            if let Some(difference) = got.difference(expected) {
                return Err(Stage::Compare.fails(format_args!("on {target}, in launch {number}, {difference}")));
            }
            passed.stopped |= matches!(got, Ending::Stopped { .. });
        }
    }
    // The emulator has run the passes for AMD's GPUs, so the others' come first. The text decides, as no choice is left.
    let first = &case.configurations[0];
    let sm_90 = "sm_90".parse().expect("it is a target");
    let portable =
        if case.features.contains(&Feature::BlockOfWaves) { (sm_90, 32) } else { (Target::SPIRV, wave_size) };
    let (target, lanes) =
        [(sm_90, 32), (sm_90, 32), portable, (first.target, first.wave_size())][case.source.len() % 4];
    if first.device.is_none() {
        let expected = if lanes == wave_size { expected } else { interpret_all(lanes)? };
        check_threads(case, &device_module, (target, lanes), &expected)?;
    }
    Ok(passed)
}

/// Checks what the passes make for a target, with this many lanes a wave.
fn check_threads(case: &Case, module: &Module, target: (Target, u32), expected: &[Ending]) -> Result<(), Failure> {
    let mut options = case.configurations[0].options.clone();
    options.wave_size = target.0.amd().map(|_| target.1);
    for (number, (launch, expected)) in case.launches.iter().zip(expected).enumerate() {
        let fails =
            |problem: String| Stage::Threads.fails(format_args!("for {}, in launch {number}, {problem}", target.0));
        let got = match interpret_threads(module, launch, target, &options, 10 * STEP_LIMIT) {
            Ok((results, buffers, printed)) => Ending::Finished(Effects::new(&results, &buffers, printed, launch)),
            Err(wavefit::Error::Kernel(error)) => stop(case, &error).ok_or_else(|| fails(error.to_string()))?,
            Err(error) => return Err(fails(error.to_string())),
        };
        got.difference(expected).map_or(Ok(()), |difference| Err(fails(difference)))?;
    }
    Ok(())
}

fn round_trip(case: &Case, module: &Module, wave_size: u32, expected: &Ending) -> Result<(), Failure> {
    let printed = module.to_string();
    let reparsed = parse(&printed, Stage::RoundTrip)?;
    let again = reparsed.to_string();
    if again != printed {
        return Err(Stage::RoundTrip.fails(format_args!("the module prints as\n{printed}\nand that as\n{again}")));
    }
    let got = interpret(case, &case.launches[0], &reparsed, wave_size, Stage::RoundTrip)?;
    match got.in_any_text().difference(&expected.clone().in_any_text()) {
        Some(difference) => Err(Stage::RoundTrip.fails(format_args!("{difference}, once printed as\n{printed}"))),
        None => Ok(()),
    }
}

/// The ending that an error stands for, if it is one that the case was made to risk.
fn stop(case: &Case, error: &KernelError) -> Option<Ending> {
    // Checked mode's tests are asserts, and say so. The interpreter's are not.
    let message = error.kind().to_string().replace("assertion failed: index [", "index [");
    let risked = if message.contains("out of bounds") { Feature::IndexOutOfBounds } else { Feature::FallibleAssert };
    (matches!(error.kind(), KernelErrorKind::Failed { .. }) && case.features.contains(&risked))
        .then(|| Ending::Stopped { message, line: error.location().map(|location| location.line()) })
}

fn interpret(case: &Case, launch: &Launch, module: &Module, wave_size: u32, stage: Stage) -> Result<Ending, Failure> {
    let mut interpreter = Interpreter::new(module);
    (interpreter.wave_size, interpreter.step_limit) = (wave_size, STEP_LIMIT);
    let mut memory: Vec<_> = launch.buffers.iter().map(|buffer| buffer.bytes.clone()).collect();
    match module.kernel(KERNEL).and_then(|kernel| interpreter.run(kernel, &launch.arguments, &mut memory)) {
        Ok(results) => {
            let buffers: Vec<_> =
                launch.buffers.iter().zip(memory).map(|(old, bytes)| Buffer { bytes, ..*old }).collect();
            Ok(Ending::Finished(Effects::new(&results, &buffers, interpreter.printed, launch)))
        }
        Err(error) => stop(case, &error).ok_or_else(|| stage.fails(error.render())),
    }
}

struct Recorder<'a> {
    passed: &'a mut Passed,
    printed: Vec<String>,
}

impl Observer for Recorder<'_> {
    fn launched(&mut self, launch: &TaskLaunch<'_>) {
        self.passed.shapes.push(launch.code.shape());
        self.passed.mappings.extend_from_slice(launch.code.mapping());
        self.passed.was_wide |= launch.code.width() > 1;
    }

    fn printed(&mut self, line: &str) {
        self.printed.push(line.into());
    }
}

fn emulate(
    case: &Case,
    module: &Module,
    configuration: &Configuration,
    passed: &mut Passed,
) -> wavefit::Result<Vec<Ending>> {
    let mut emulator = EmulatorOptions::default();
    (emulator.shuffle_seed, emulator.instruction_limit) = (configuration.shuffle_seed, STEP_LIMIT);
    if case.features.contains(&Feature::Nest) {
        // A forced mapping may have a thousand threads repeat a long loop.
        emulator.instruction_limit *= 20;
    }
    // Threads that share an iteration must not race with each other.
    emulator.checks_global_races = [Feature::Nest, Feature::Fragments].iter().any(|own| case.features.contains(own));
    let device = configuration.device.clone().map_or_else(|| Device::emulator(configuration.target, &emulator), Ok)?;
    let kernel = Kernel::new(&device, module, KERNEL, &configuration.options)?;
    let run = |launch: &Launch| {
        let mut options = configuration.options.clone();
        options.pinned = pinned(kernel.signature(), launch, configuration.pins);
        let own = (!options.pinned.is_empty()).then(|| Kernel::new(&device, module, KERNEL, &options)).transpose()?;
        run_launch(case, launch, &device, own.as_ref().unwrap_or(&kernel), passed)
    };
    case.launches.iter().map(run).collect()
}

/// The values that a launch gives the chosen parameters, or their sizes.
fn pinned(signature: &Signature, launch: &Launch, chosen: u8) -> Vec<(String, Constant)> {
    let mut pinned = BTreeMap::new();
    let parameters = signature.parameters.iter().zip(&launch.arguments).enumerate();
    for (_, (parameter, argument)) in parameters.filter(|(place, _)| chosen >> (place % 8) & 1 == 1) {
        match argument {
            Argument::Scalar(value) => drop(pinned.insert(parameter.name.clone(), *value)),
            Argument::Array(view) => {
                pinned.extend(parameter.dims.iter().zip(&view.shape).filter_map(|(dim, &length)| {
                    let &Dim::Size(size) = dim else { return None };
                    Some((signature.sizes[size].clone(), Constant::from(length as i64)))
                }))
            }
        }
    }
    pinned.into_iter().collect()
}

fn run_launch(
    case: &Case,
    launch: &Launch,
    device: &Device,
    kernel: &Kernel,
    passed: &mut Passed,
) -> wavefit::Result<Ending> {
    let upload = |Buffer { ty, bytes }: &Buffer| device.upload_bytes(*ty, bytes, &[bytes.len() / ty.bytes()]);
    let memory = launch.buffers.iter().map(upload).collect::<wavefit::Result<Vec<_>>>()?;
    let mut views = Vec::new();
    for argument in &launch.arguments {
        if let Argument::Array(view) = argument {
            views.push(memory[view.buffer].view(view.offset as isize, &view.shape, &view.strides)?);
        }
    }
    let mut views = views.iter();
    let arguments = launch.arguments.iter().filter_map(|argument| match argument {
        Argument::Scalar(value) => Some(wavefit::Argument::from(*value)),
        Argument::Array(_) => views.next().map(wavefit::Argument::from),
    });

    let mut recorder = Recorder { passed, printed: Vec::new() };
    let results = match kernel.launch_observed(&arguments.collect::<Vec<_>>(), &mut recorder) {
        Err(wavefit::Error::Kernel(error)) => return stop(case, &error).ok_or(error.into()),
        other => other?,
    };
    recorder.passed.lines += recorder.printed.len();
    let download = |array: &wavefit::Array| Ok(Buffer { ty: array.ty(), bytes: array.to_bytes()? });
    let buffers = memory.iter().map(download).collect::<wavefit::Result<Vec<_>>>()?;
    Ok(Ending::Finished(Effects::new(&results, &buffers, recorder.printed, launch)))
}
