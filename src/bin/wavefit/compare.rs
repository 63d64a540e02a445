//! `wavefit compare`: the code that `run` executes, checked against the interpreter, and what the launch shapes and
//! the attributes buy.

use wavefit::{Device, DeviceError, Error, FaultKind, Kernel, Observer, Options, Resources, Shape, TaskLaunch};
use wavefit_ir::interpret::{Argument, Coverage, Observed, Reference, View};

use crate::cli::Compare;
use crate::failure::{Failure, Outcome};
use crate::files::{self, Parsed};
use crate::inputs::{self, HostArray, Input};
use crate::report::{self, Recorder, Task};

const SHAPES: [Shape; 3] = [Shape::Loop, Shape::Guard, Shape::Exact];

pub fn compare(call: &Compare) -> Outcome {
    let (device, usual) = (call.device.open_amd()?, call.device.open()?);
    let parsed = files::parse(&call.kernel)?;
    let (given, values) = inputs::for_launch(&parsed.signature, &call.kernel.bindings)?;
    let options = call.code.options(&values)?;

    let mut checker = Checker { parsed: &parsed, given: &given, device: &device, reference: None };
    let (tasks, Coverage { values, unknown }) = checker.check(&options, "")?;
    let (mut runs, mut tables) = (1, report::tasks_table(&tasks)?.replace(report::COUNTS_NOTE, ""));
    if device.info().target.amd().is_some() {
        tables += &format!("\nWith one iteration a thread:\n\n{}", checker.compare_shapes(&options)?);
        runs += 2 * SHAPES.len();
    }
    let (kernel, target) = (&parsed.signature.kernel, device.info().target);
    let mut text = format!("{kernel} was compiled for {target} and ran on {}.\n", call.device.describe(&device));
    if usual.info().id != device.info().id {
        Checker { device: &usual, reference: None, ..checker }.check(&options, "")?;
        text += &format!("It also ran on {}, as `run` would.\n", usual.info().id);
        runs += 1;
    }
    text += &if runs == 1 { "The run agrees".into() } else { format!("All {runs} runs agree") };
    text += " with the reference interpreter.\n";
    if unknown > 0 {
        text += &format!(
            "But {unknown} of {values} values could not be checked: rounding or the order of atomics may decide them.\n"
        );
    }
    report::emit(&format!("{text}\n{tables}{}", if device.info().emulated { report::COUNTS_NOTE } else { "" }))
}

struct Checker<'a> {
    parsed: &'a Parsed,
    given: &'a [Input<HostArray>],
    device: &'a Device,
    reference: Option<Reference>,
}

/// Keeps a run's tasks, and its prints unless some were dropped.
struct Listener(Recorder<fn(&str)>, Option<Vec<String>>);

impl Observer for Listener {
    fn launched(&mut self, launch: &TaskLaunch<'_>) {
        self.0.launched(launch);
    }

    fn printed(&mut self, line: &str) {
        self.1.iter_mut().for_each(|lines| lines.push(line.into()));
    }

    fn dropped_prints(&mut self, _: u64) {
        self.1 = None;
    }
}

impl Checker<'_> {
    fn compare_shapes(&mut self, options: &Options) -> Outcome<String> {
        let mut rows = Vec::new();
        for (attributes, shape) in
            [false, true].into_iter().flat_map(|attributes| SHAPES.map(|shape| (attributes, shape)))
        {
            let mut options = options.clone();
            (options.shape, options.attributes, options.width) = (shape, attributes, 1);
            let flags =
                format!(" with `--shape {shape} --width 1{}`", if attributes { "" } else { " --no-attributes" });
            for Task { code, executed, .. } in self.check(&options, &flags)?.0 {
                let Resources { sgprs, user_sgprs, vgprs, kernarg_bytes, .. } = code.resources()?;
                let mut row =
                    vec![code.symbol().into(), code.shape().to_string(), if attributes { "on" } else { "off" }.into()];
                row.extend(
                    [sgprs, user_sgprs, vgprs, kernarg_bytes, code.instruction_count()?]
                        .map(|figure| figure.to_string()),
                );
                row.extend(executed.map(|executed| executed.instructions.to_string()));
                rows.push(row);
            }
        }
        let mut header =
            vec!["task", "shape", "amdgpu-no-*", "SGPRs", "user SGPRs", "VGPRs", "kernarg bytes", "instructions"];
        header.extend(self.device.info().emulated.then_some("executed"));
        rows.sort_by_key(|row| (row[0].len(), row[0].clone()));
        Ok(report::table(&header, 3, &rows))
    }

    /// Runs the kernel as `run` does, and judges that. `flags` say how the options differ from the call's.
    fn check(&mut self, options: &Options, flags: &str) -> Outcome<(Vec<Task>, Coverage)> {
        let (device, info) = (self.device, self.device.info());
        let kernel = Kernel::new(device, &self.parsed.module, &self.parsed.signature.kernel, options)?;
        // Only the emulator is safe from an index out of bounds, and only it stops a loop that never ends.
        if !info.emulated {
            self.reference(options)?;
        }
        let arrays = inputs::upload(device, self.given)?;
        let mut listener = Listener(Recorder { tasks: Vec::new(), waits: 0, print: |_| {} }, Some(Vec::new()));
        let outcome = kernel.launch_observed(&inputs::arguments(&arrays), &mut listener);
        let outcome = outcome.and_then(|results| device.synchronize().map(|()| results));
        let mut buffers = Vec::new();
        match &outcome {
            Ok(_) => buffers = arrays.iter().map(memory).collect::<Outcome<_>>()?,
            Err(Error::Device { error: DeviceError::Fault { kind: FaultKind::BadAccess, .. }, .. }) => {}
            // A failed assert has a place, and a host loop that ran away has none.
            Err(error @ Error::Kernel(_)) if error.location().is_some() && !listener.0.tasks.is_empty() => {}
            Err(error) => return Err(error.clone().into()),
        }
        let observed =
            Observed { outcome: outcome.clone().map_err(|error| error.to_string()), buffers, printed: listener.1 };
        let coverage = self.reference(options)?.judge(observed).map_err(|difference| {
            Failure::Input(format!(
                "the code for {}{flags} is wrong, unless the kernel has a data race: {difference}",
                info.target
            ))
        })?;
        outcome?;
        Ok((listener.0.tasks, coverage))
    }

    fn reference(&mut self, options: &Options) -> Outcome<&Reference> {
        let reference = self.reference.take().map_or_else(|| self.interpret(options), Ok)?;
        Ok(self.reference.insert(reference))
    }

    fn interpret(&self, options: &Options) -> Outcome<Reference> {
        let argument = |(buffer, input): (usize, &Input<HostArray>)| match input {
            Input::Scalar(value) => (Argument::Scalar(*value), Vec::new()),
            Input::Array(array) => {
                let view = View { strides: array.strides(), ..View::row_major(buffer, array.ty, &array.shape) };
                (Argument::Array(view), array.bytes.clone())
            }
        };
        let (arguments, buffers): (Vec<_>, Vec<_>) = self.given.iter().enumerate().map(argument).unzip();
        let (module, liberties) = (&self.parsed.module, options.liberties(self.device.info().target));
        Ok(Reference::new(module, module.kernel(&self.parsed.signature.kernel)?, &arguments, &buffers, liberties)?)
    }
}

/// An array's bytes in the order of its memory.
fn memory(input: &Input<wavefit::Array>) -> Outcome<Vec<u8>> {
    let Input::Array(array) = input else { return Ok(Vec::new()) };
    Ok(array.view(0, &[array.shape().iter().product()], &[1])?.to_bytes()?)
}
