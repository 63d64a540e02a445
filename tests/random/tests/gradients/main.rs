//! Derivatives of kernels.

mod choices;
mod code;
mod fragments;
mod hazards;
mod overlap;
mod refusals;
mod seeds;

use wavefit::{Derivative, Device, Differentiation, Kernel, KernelError, Mode, Module, Options, Scalar, differentiate};
use wavefit_random::gradients::{Problem, check};

fn derive(source: &str, mode: Mode, arrays_are_apart: bool) -> Result<Derivative, KernelError> {
    let mut request = Differentiation::new(mode);
    request.arrays_are_apart = arrays_are_apart;
    differentiate(&Module::parse("k.wf", source).unwrap(), "k", &request)
}

/// Holds the derivatives of `k` to differences, with the promise that arrays are apart and without it.
fn holds(source: &str, size: usize) {
    for arrays_are_apart in [true, false] {
        holds_for(&Problem { source: source.into(), size, arrays_are_apart, same: None, seed: 1 }, &[]);
    }
}

fn holds_for(problem: &Problem, devices: &[Device]) {
    let checked = check(problem, devices).unwrap_or_else(|why| panic!("{why}\n{problem}"));
    assert!(checked.varies && !checked.is_rough && !checked.is_gradient_rough, "{checked:?}\n{problem}");
}

/// The gradient of `k(x: [f64; n]) -> f64` with this body, on the CPU.
fn gradient(body: &str, x: &[f64]) -> wavefit::Result<Vec<f64>> {
    let derivative = derive(&format!("kernel k(x: [f64; n]) -> f64 {{ {body} }}"), Mode::Reverse, true)?;
    let device = Device::open("cpu")?;
    let (x, adjoint) = (device.upload(x, &[x.len()])?, device.zeros(Scalar::F64, &[x.len()])?);
    let kernel = Kernel::new(&device, &derivative.module, &derivative.kernel, &Options::default())?;
    kernel.launch(&[(&x).into(), (&adjoint).into(), 1.0f64.into()])?;
    adjoint.to_vec()
}
