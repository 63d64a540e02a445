//! `wavefit compare`: what the launch shapes and the attributes buy, with every run checked.

use wavefit::{Constant, Kernel, Resources, Scalar, Shape};
use wavefit_ir::interpret::{Argument, Interpreter, View};

use crate::cli::Compare;
use crate::failure::{Failure, Outcome};
use crate::files::{self, Parsed};
use crate::inputs::{self, HostArray, Input};
use crate::report::{self, Recorder};

const SHAPES: [Shape; 3] = [Shape::Loop, Shape::Guard, Shape::Exact];

/// What a run leaves: the values of each `mut` array in the order of its memory, and the kernel's results.
type Effects = Vec<(String, Scalar, Vec<u8>)>;

pub fn compare(call: &Compare) -> Outcome {
    let device = call.device.open_amd()?;
    let parsed = files::parse(&call.kernel)?;
    let (signature, target) = (&parsed.signature, device.info().target);
    let (given, _) = inputs::for_launch(signature, &call.kernel.bindings)?;

    let (mut rows, mut runs) = (Vec::new(), Vec::new());
    for (attributes, shape) in [false, true].into_iter().flat_map(|attributes| SHAPES.map(|shape| (attributes, shape)))
    {
        let mut options = call.semantics.options();
        // One iteration a thread, so that the rows differ only in what they compare.
        (options.shape, options.attributes, options.width) = (shape, attributes, 1);
        let kernel = Kernel::new(&device, &parsed.module, &signature.kernel, &options)?;
        let (arrays, mut recorder) =
            (inputs::upload(&device, &given)?, Recorder { tasks: Vec::new(), print: |_: &str| {} });
        let results = kernel.launch_observed(&inputs::arguments(&arrays), &mut recorder)?;
        let mut effects = result_effects(&results);
        for (_, name, array) in inputs::outputs(signature, &arrays) {
            effects.push((
                format!("`{name}`"),
                array.ty(),
                array.view(0, &[array.shape().iter().product()], &[1])?.to_bytes()?,
            ));
        }
        runs.push((shape, effects));
        for task in &recorder.tasks {
            let Resources { sgprs, user_sgprs, vgprs, kernarg_bytes, .. } = task.code.resources()?;
            let mut row = vec![
                task.code.symbol().into(),
                task.code.shape().to_string(),
                if attributes { "on" } else { "off" }.into(),
            ];
            row.extend(
                [sgprs, user_sgprs, vgprs, kernarg_bytes, task.code.instruction_count()?]
                    .map(|figure| figure.to_string()),
            );
            row.extend(task.executed.map(|executed| executed.instructions.to_string()));
            rows.push(row);
        }
    }
    let expected = interpret(&parsed, &given, call.semantics.wave_size.or(target.wave_size()).unwrap_or(64))?;
    for (shape, effects) in &runs {
        check(effects, &expected).map_err(|problem| Failure::Input(format!("with `--shape {shape}`, {problem}")))?;
    }

    let mut header =
        vec!["task", "shape", "amdgpu-no-*", "SGPRs", "user SGPRs", "VGPRs", "kernarg bytes", "instructions"];
    header.extend(device.info().emulated.then_some("executed"));
    rows.sort_by_key(|row| (row[0].len(), row[0].clone()));
    report::emit(&format!(
        "{} was compiled for {target} and ran on {}.\nAll {} runs agree with the reference interpreter.\n\n{}{}",
        signature.kernel,
        call.device.describe(&device),
        runs.len(),
        report::table(&header, 3, &rows),
        if device.info().emulated { report::COUNTS_NOTE } else { "" },
    ))
}

fn result_effects(results: &[Constant]) -> Effects {
    let bytes = |result: &Constant| result.bits().to_le_bytes()[..result.ty().bytes()].to_vec();
    results.iter().enumerate().map(|(place, result)| (format!("result {place}"), result.ty(), bytes(result))).collect()
}

fn interpret(parsed: &Parsed, given: &[Input<HostArray>], wave_size: u32) -> Outcome<Effects> {
    let signature = &parsed.signature;
    let (arguments, mut buffers): (Vec<_>, Vec<_>) = given
        .iter()
        .enumerate()
        .map(|(buffer, input)| match input {
            Input::Scalar(value) => (Argument::Scalar(*value), Vec::new()),
            Input::Array(array) => {
                let view =
                    View { buffer, element: array.ty, offset: 0, shape: array.shape.clone(), strides: array.strides() };
                (Argument::Array(view), array.bytes.clone())
            }
        })
        .unzip();
    let mut interpreter = Interpreter::new(&parsed.module);
    interpreter.wave_size = wave_size;
    let mut effects =
        result_effects(&interpreter.run(parsed.module.kernel(&signature.kernel)?, &arguments, &mut buffers)?);
    effects.extend(
        inputs::outputs(signature, given)
            .map(|(place, name, array)| (format!("`{name}`"), array.ty, std::mem::take(&mut buffers[place]))),
    );
    Ok(effects)
}

/// Integers must be equal. Floats may differ, as fusing and the order of sums make them, by a part of the largest.
fn check(got: &Effects, expected: &Effects) -> Result<(), String> {
    for ((name, ty, got), (_, _, expected)) in got.iter().zip(expected) {
        let value = |bytes: &[u8]| {
            Constant::from_bits(*ty, bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
        };
        let [got, expected] = [got, expected].map(|bytes| bytes.chunks_exact(ty.bytes()).map(value));
        let largest =
            expected.clone().map(|value| value.to_f64().abs()).filter(|value| value.is_finite()).fold(0.0, f64::max);
        let tolerance = largest
            * match ty.bits() {
                64 => 1e-10,
                32 => 1e-3,
                _ => 3e-2,
            };
        let is_close = |a: f64, b: f64| (a - b).abs() <= tolerance || (a.is_nan() && b.is_nan());
        let differs = |(_, (a, b)): &(usize, (Constant, Constant))| {
            a != b && !(ty.is_float() && is_close(a.to_f64(), b.to_f64()))
        };
        if let Some((place, (got, expected))) = got.zip(expected).enumerate().find(differs) {
            return Err(format!(
                "element {place} of {name} is {got}, but the interpreter gives {expected}; \
                 that is a fault unless the kernel's results depend on the order of its iterations"
            ));
        }
    }
    Ok(())
}
