//! What is particular to the CPU. The op table, the language and random kernels run on it in their own suites.

mod lockstep;
mod math;
mod process;
mod threads;

use wavefit::{Device, Kernel, Module, Options};

fn cpu() -> Device {
    Device::open("cpu").unwrap()
}

fn parse(text: &str) -> Module {
    Module::parse("test.wf", text).unwrap_or_else(|error| panic!("{}", error.render()))
}

/// The only kernel of a text.
fn kernel(text: &str) -> Kernel {
    let module = parse(text);
    Kernel::new(&cpu(), &module, module.kernels().next().unwrap(), &Options::default()).unwrap()
}
