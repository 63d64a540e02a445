//! [`Options::verify`](crate::Options::verify): a variant's first launch, judged against the interpreter.

use std::ops::Range;
use std::sync::Arc;

use wavefit_compiler::{Origin, Program};
use wavefit_ir::interpret::{Argument, Observed, Reference, View};
use wavefit_ir::plan::{ArgumentSource, row_major_strides};
use wavefit_runtime::Rehearsal;
use wavefit_runtime::driver::Driver;

use crate::{Device, DeviceError, Error, FaultKind, Module, Result, TaskCode};

/// Where wrong code does the least harm.
pub(crate) fn rehearsal_device(device: &Device) -> Result<Arc<dyn Driver>> {
    #[cfg(feature = "emulator")]
    if device.info().target.amd().is_some() && !device.info().emulated {
        // A GPU stops no long loop either.
        let mut options = crate::EmulatorOptions::default();
        options.instruction_limit = u64::MAX;
        return Ok(Device::emulator(device.info().target, &options)?.driver);
    }
    Ok(Arc::clone(&device.driver))
}

/// A task that collapses an array's last axes has it dense, and one of rank 0 has an axis there.
fn with_rank(mut view: View, rank: usize) -> View {
    if view.shape.is_empty() {
        (view.shape, view.strides) = (vec![1], vec![0]);
    }
    if rank < view.shape.len() {
        let merged = view.shape.drain(rank - 1..).product();
        view.shape.push(merged);
        // One that the task does not access has no strides.
        view.strides =
            if view.strides.iter().all(|&own| own == 0) { vec![0; rank] } else { row_major_strides(&view.shape) };
    }
    view
}

/// Whether the variant has been shown to be right. One that fails an assert, as it should, has not run far enough.
pub(crate) fn verify(program: &Program, rehearsal: &Rehearsal<'_, TaskCode>) -> Result<bool> {
    const STATE: usize = Rehearsal::<TaskCode>::STATE;
    let (task, origins) = program.interpretable(rehearsal.number);
    // Each array of the state gets a buffer of its own, since their types differ.
    let (mut buffers, mut parts) = (rehearsal.buffers.clone(), Vec::<Range<usize>>::new());
    let mut arguments = Vec::new();
    for (param, origin) in task.params.iter().zip(origins) {
        let ty = task.ty(param.value);
        arguments.push(match origin {
            Origin::Passed(ArgumentSource::Register(register)) => Argument::Scalar(rehearsal.scalar(register, ty)),
            Origin::Passed(ArgumentSource::Address(parameter)) => {
                Argument::Array(with_rank(rehearsal.view(parameter).clone(), task.rank(param.value)))
            }
            Origin::Passed(ArgumentSource::State(offset)) | Origin::Declared(offset) => {
                let part = offset as usize..(offset + task.array_bytes(param.value)) as usize;
                let is_new = matches!(origin, Origin::Declared(_));
                buffers.push(if is_new { vec![0; part.len()] } else { buffers[STATE][part.clone()].to_vec() });
                parts.push(part);
                let dims = task.dims(param.value).iter().filter_map(|&dim| task.constant(dim));
                let shape: Vec<_> = dims.map(|dim| dim.bits() as usize).collect();
                Argument::Array(View::row_major(buffers.len() - 1, ty, &shape))
            }
            Origin::Passed(source) => unreachable!("no parameter of a task comes from {source:?}"),
        });
    }

    // The emulator stops a loop that never ends, which the interpreter does not. Any other device must wait for the
    // interpreter to show that no index is out of bounds.
    let location = task.location.clone();
    let emulated = rehearsal.is_emulated().then(|| rehearsal.run());
    if let Some(Err(error @ DeviceError::Fault { kind: FaultKind::Runaway, .. })) = emulated {
        return Err(Error::device(error, location));
    }
    let reference = Reference::new(&Module::new(), &task, &arguments, &buffers, program.liberties())?;
    let mut observed = match emulated.unwrap_or_else(|| rehearsal.run()) {
        Ok(observed) => observed,
        Err(fault @ DeviceError::Fault { kind: FaultKind::BadAccess, .. }) => {
            Observed { outcome: Err(fault.to_string()), buffers: rehearsal.buffers.clone(), printed: None }
        }
        Err(error) => return Err(Error::device(error, location)),
    };
    let parts: Vec<_> = parts.into_iter().map(|part| observed.buffers[STATE][part].to_vec()).collect();
    observed.buffers.extend(parts);
    let has_ended = observed.outcome.is_ok();
    match reference.judge(observed) {
        Ok(_) => Ok(has_ended),
        Err(difference) => {
            Err(Error::Miscompiled { code: format!("`{}` for {}", task.name, program.target()), difference, location })
        }
    }
}

#[cfg(all(test, feature = "cpu", feature = "emulator"))]
mod tests {
    use wavefit_hip_stand_in::StandIn;
    use wavefit_ir::plan::{Plan, Variant};

    use super::*;
    use crate::code_source::{CodeSource, Image};
    use crate::{Array, Kernel, Options, Target};

    /// A compiler whose wide variants, or on the CPU all, are those of another text.
    struct Faulty([Program; 2]);

    impl CodeSource for Faulty {
        fn plan(&self) -> &Plan {
            self.0[0].plan()
        }

        fn target(&self) -> Target {
            self.0[0].target()
        }

        fn code(&self, variants: &[(usize, Variant)]) -> Result<Image> {
            let is_wrong = self.target() == Target::CPU || variants.iter().any(|(_, variant)| variant.width > 1);
            Ok(self.0[usize::from(is_wrong)].compile(variants)?.into())
        }

        fn verified(&self) -> Option<&Program> {
            Some(&self.0[0])
        }
    }

    fn faulty(device: &Device, bodies: [&str; 2]) -> Kernel {
        let programs = bodies.map(|body| {
            let text = format!("kernel k(x: mut [f32; n]) {{\nparallel for i in 0..n {{ {body} }} }}");
            Program::new(&Module::parse("k.wf", &text).unwrap(), "k", device.info().target, &Options::default())
                .unwrap()
        });
        Kernel::with_source(device, Box::new(Faulty(programs))).unwrap()
    }

    fn thirds(device: &Device, length: usize) -> Array {
        device.upload(&vec![1f32 / 3.0; length], &[length]).unwrap()
    }

    #[test]
    fn a_wrong_variant_is_refused_before_it_touches_the_arrays() {
        let hip = StandIn::new("gfx1100");
        for device in [Device::open("emu"), Device::open("cpu"), Device::open_hip_library(hip.path(), 0)] {
            let device = device.unwrap();
            let kernel = faulty(&device, ["x[i] = x[i] * 0.7 + 2;", "x[i] = x[i] * 0.7 + 2.000001;"]);
            if device.info().target != Target::CPU {
                kernel.launch(&[(&thirds(&device, 100)).into()]).unwrap();
            }
            let x = thirds(&device, 4096);
            for _ in 0..2 {
                let error = kernel.launch(&[(&x).into()]).unwrap_err();
                let expected = format!("k.wf:2:1: the code of `k_0` for {} is wrong", device.info().target);
                assert!(
                    matches!(error, Error::Miscompiled { .. }) && error.to_string().starts_with(&expected),
                    "{error}"
                );
                assert!(error.to_string().contains("`x[0]` is 2.233334"), "{error}");
            }
            assert_eq!(x.to_vec::<f32>().unwrap(), [1.0 / 3.0; 4096]);
        }
        assert_eq!(hip.calls("hipModuleLaunchKernel") + hip.calls("hipExtModuleLaunchKernel"), 1);
    }

    #[test]
    fn an_array_whose_accesses_are_never_made_is_no_obstacle() {
        let text = "kernel k(x: [f32; 4, n], y: mut [f32; 16, 16]) { parallel for i in 0..64 block(64) {
            fragment_store(y[0, 0], fragment_load(x[8, 0], 16, 16) + n as f32);
        } }";
        let (device, mut options) = (Device::open("emu:gfx942").unwrap(), Options::default());
        options.verify = true;
        let kernel = Kernel::new(&device, &Module::parse("k.wf", text).unwrap(), "k", &options).unwrap();
        let [x, y] = [[4, 3], [16, 16]].map(|shape| device.zeros(crate::Scalar::F32, &shape).unwrap());
        kernel.launch(&[(&x).into(), (&y).into()]).unwrap();
        assert_eq!(y.to_vec::<f32>().unwrap(), [3.0; 256]);
    }

    #[test]
    fn faults_asserts_and_stray_writes_are_differences_too() {
        let device = Device::open("emu").unwrap();
        let (whole, copy) = (thirds(&device, 8192), "x[i] = x[i] + 1;");
        let rows = whole.view(0, &[4096], &[1]).unwrap();
        for (bodies, part) in [
            ([copy, "x[i + 4096] = x[i] + 1;"], "it fails, but the interpreter does not"),
            (["assert(x[i] > 1);", "assert(x[i] > 0);"], "it does not fail, but the interpreter does"),
        ] {
            let error = faulty(&device, bodies).launch(&[(&rows).into()]).unwrap_err().to_string();
            assert!(error.contains(part), "{error}");
        }
        let stray = faulty(&Device::open("cpu").unwrap(), ["x[i] = 1;", "x[i] = 1; x[-1] = 1;"]);
        let inner = thirds(stray.device(), 9).slice(0, 1..9, 1).unwrap();
        let error = stray.launch(&[(&inner).into()]).unwrap_err().to_string();
        assert!(error.contains("it changes memory of `x` that it may not write"), "{error}");
    }
}
