//! Differentiates the other generators' kernels. Their numbers are too wild for differences, but they have every type,
//! layout and overlap, and the derived kernels must treat the original's arrays rightly.

use wavefit::{Constant, Differentiation, KernelErrorKind, Known, Mode, Module, Options, Target, differentiate};
use wavefit_ir::interpret::{Argument, Interpreter, View};

use crate::{Case, KERNEL};

/// Forward mode must leave the arrays as the original does, and reverse mode as they were. Each must also compile for the
/// targets. Gives how many of the two modes were not refused.
pub fn check_values(case: &Case, targets: &[Target]) -> Result<usize, String> {
    let module = Module::parse("random.wf", &case.source).map_err(|error| error.render())?;
    let run = |module: &Module, kernel: &str, arguments: &[Argument], mut buffers: Vec<Vec<u8>>| {
        Interpreter::new(module).run(module.kernel(kernel)?, arguments, &mut buffers).map(|_| buffers)
    };
    let launch = &case.launches[0];
    let before = Vec::from_iter(launch.buffers.iter().map(|buffer| buffer.bytes.clone()));
    let (after, mut derived) = (run(&module, KERNEL, &launch.arguments, before.clone()).ok(), 0);
    for mode in [Mode::Forward, Mode::Reverse] {
        let derivative = match differentiate(&module, KERNEL, &Differentiation::new(mode)) {
            Err(error)
                if matches!(error.kind(), KernelErrorKind::NotDifferentiable { .. }) && error.location().is_some() =>
            {
                continue;
            }
            outcome => outcome.map_err(|error| format!("{mode:?}: {}", error.render()))?,
        };
        derived += 1;
        for &target in targets {
            let mut options = Options::default();
            options.cache = false;
            let code = wavefit::compile(&derivative.module, &derivative.kernel, target, &options, &Known::new());
            code.map_err(|error| format!("{mode:?} for {target}: {}", error.render()))?;
        }
        // A launch that fails an assert leaves nothing to compare.
        let Some(after) = &after else { continue };
        let signature = derivative.module.signature(&derivative.kernel).map_err(|error| error.render())?;
        let (mut arguments, mut buffers) = (launch.arguments.clone(), [&before[..], &before].concat());
        for (number, parameter) in signature.parameters[arguments.len()..].iter().enumerate() {
            arguments.push(match derivative.parameters.get(number).map(|&place| &launch.arguments[place]) {
                Some(Argument::Array(view)) => {
                    Argument::Array(View { buffer: view.buffer + before.len(), ..view.clone() })
                }
                _ if parameter.is_array() => {
                    buffers.push(vec![0; parameter.ty.bytes()]);
                    Argument::Array(View::row_major(buffers.len() - 1, parameter.ty, &[]))
                }
                _ => Argument::Scalar(Constant::from(1.0).cast(parameter.ty)),
            });
        }
        let found = run(&derivative.module, &derivative.kernel, &arguments, buffers);
        let found = found.map_err(|error| format!("{mode:?}: {}", error.render()))?;
        let expected = if mode == Mode::Forward { after } else { &before };
        if let Some(buffer) = (0..before.len()).find(|&buffer| found[buffer] != expected[buffer]) {
            return Err(format!("{mode:?}: the buffer {buffer} ends with other values"));
        }
    }
    Ok(derived)
}
