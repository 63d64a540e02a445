//! Runs each kernel of `tests/language/`. What it prints must be its `//>` lines: in the interpreter, after printing
//! and parsing it again, and on the emulator. A kernel's parameters are zeroed arrays, whose sizes are all 5.

use wavefit::{Device, Dim, EmulatorOptions, Kernel, Module, Parameter, Shape};
use wavefit_ir::interpret::{Argument, Interpreter, View};

use crate::support::{LANGUAGE_FILES, cpu, hardware, language_file, options, parse, trace};

pub fn shape(parameter: &Parameter) -> Vec<usize> {
    parameter.dims.iter().map(|dim| if let Dim::Constant(length) = dim { *length as usize } else { 5 }).collect()
}

fn interpret(module: &Module, name: &str, wave_size: u32) -> Vec<String> {
    let parameters = module.signature(name).unwrap().parameters;
    let mut buffers: Vec<_> =
        parameters.iter().map(|array| vec![0; array.ty.bytes() * shape(array).iter().product::<usize>()]).collect();
    let views: Vec<_> = parameters
        .iter()
        .enumerate()
        .map(|(buffer, array)| Argument::Array(View::row_major(buffer, array.ty, &shape(array))))
        .collect();
    let mut interpreter = Interpreter::new(module);
    interpreter.wave_size = wave_size;
    interpreter
        .run(module.kernel(name).unwrap(), &views, &mut buffers)
        .unwrap_or_else(|error| panic!("{name}: {}", error.render()));
    interpreter.printed
}

/// The `//>` lines between a kernel's head and the next one's.
pub fn expected(text: &str, name: &str) -> Vec<String> {
    let own = text.split("\nkernel ").find(|part| part.starts_with(&format!("{name}("))).unwrap();
    own.lines().filter_map(|line| Some(line.split_once("//> ")?.1.to_owned())).collect()
}

/// Calls `check` with each kernel's module, name and expected lines.
pub fn for_each_kernel(files: &[&str], check: impl Fn(&Module, &str, &[String])) {
    for (text, module) in files.iter().map(language_file) {
        assert_ne!(module.kernels().count(), 0);
        for name in module.kernels() {
            let expected = expected(&text, name);
            assert!(!expected.is_empty(), "{name} expects nothing");
            check(&module, name, &expected);
        }
    }
}

fn run_on(device: &Device, shape_allowed: Shape, checked: bool, wave_size: Option<u32>) {
    let options =
        options(|options| (options.shape, options.checked, options.wave_size) = (shape_allowed, checked, wave_size));
    for_each_kernel(&LANGUAGE_FILES, |module, name, expected| {
        let kernel = Kernel::new(device, module, name, &options).unwrap();
        let arrays: Vec<_> =
            kernel.signature().parameters.iter().map(|array| device.zeros(array.ty, &shape(array)).unwrap()).collect();
        let arguments: Vec<_> = arrays.iter().map(Into::into).collect();
        assert_eq!(trace(&kernel, &arguments).lines, expected, "{name} on {}", device.info().id);
    });
}

fn run_in_every_shape(device: &Device) {
    for (shape, checked) in [(Shape::Exact, false), (Shape::Guard, true), (Shape::Loop, false)] {
        run_on(device, shape, checked, None);
    }
}

#[test]
fn in_the_interpreter() {
    for_each_kernel(&LANGUAGE_FILES, |module, name, expected| {
        assert_eq!(interpret(module, name, 64), expected, "{name}")
    });
}

#[test]
fn printed_and_parsed_again() {
    for_each_kernel(&LANGUAGE_FILES, |module, name, expected| {
        let reread = parse(&module.to_string());
        assert_eq!(reread.to_string(), module.to_string());
        assert_eq!(interpret(&reread, name, 32), expected, "{name}");
    });
}

#[test]
fn on_the_emulator() {
    let mut shuffled = EmulatorOptions::default();
    shuffled.shuffle_seed = Some(7);
    for (target, shape, checked, wave_size) in [
        ("gfx942", Shape::Exact, false, None),
        ("gfx90a", Shape::Loop, true, None),
        ("gfx803", Shape::Exact, false, None),
        ("gfx1030", Shape::Guard, false, Some(64)),
        ("gfx1100", Shape::Exact, true, None),
        ("gfx1201", Shape::Loop, false, None),
        ("gfx1250", Shape::Exact, false, None),
    ] {
        run_on(&Device::emulator(target.parse().unwrap(), &shuffled).unwrap(), shape, checked, wave_size);
    }
}

#[test]
fn on_the_cpu() {
    run_in_every_shape(&cpu());
}

#[test]
#[ignore = "needs a GPU, named by WAVEFIT_TEST_DEVICE"]
fn on_hardware() {
    run_in_every_shape(&hardware());
}
