//! Runs each kernel of `tests/language/`. What it prints must be its `//>` lines: in the interpreter, after printing
//! and parsing it again, and on the emulator. A kernel's parameters are zeroed arrays, whose sizes are all 5.

use wavefit::{Device, Dim, EmulatorOptions, Kernel, Module, Parameter, Shape};
use wavefit_ir::interpret::{Argument, Interpreter, View};

use crate::support::{options, parse, root, trace};

fn shape(parameter: &Parameter) -> Vec<usize> {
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
fn expected(text: &str, name: &str) -> Vec<String> {
    let own = text.split("\nkernel ").find(|part| part.starts_with(&format!("{name}("))).unwrap();
    own.lines().filter_map(|line| Some(line.split_once("//> ")?.1.to_owned())).collect()
}

fn check(file: &str) {
    let text = std::fs::read_to_string(root().join(format!("tests/language/{file}.wf"))).unwrap();
    let module = parse(&text);
    let reread = parse(&module.to_string());
    assert_eq!(reread.to_string(), module.to_string());
    assert_ne!(module.kernels().count(), 0);
    for name in module.kernels() {
        let expected = expected(&text, name);
        assert!(!expected.is_empty(), "{name} expects nothing");
        assert_eq!(interpret(&module, name, 64), expected, "{name} in the interpreter");
        assert_eq!(interpret(&reread, name, 32), expected, "{name}, printed and parsed again");
        for (target, shape_allowed, checked, wave_size) in [
            ("gfx942", Shape::Exact, false, None),
            ("gfx90a", Shape::Loop, true, None),
            ("gfx803", Shape::Exact, false, None),
            ("gfx1030", Shape::Guard, false, Some(64)),
            ("gfx1100", Shape::Exact, true, None),
            ("gfx1201", Shape::Loop, false, None),
            ("gfx1250", Shape::Exact, false, None),
        ] {
            let mut shuffled = EmulatorOptions::default();
            shuffled.shuffle_seed = Some(7);
            let device = Device::emulator(target.parse().unwrap(), &shuffled).unwrap();
            let options = options(|options| {
                (options.shape, options.checked, options.wave_size) = (shape_allowed, checked, wave_size)
            });
            let kernel = Kernel::new(&device, &module, name, &options).unwrap();
            let arrays: Vec<_> = kernel
                .signature()
                .parameters
                .iter()
                .map(|array| device.zeros(array.ty, &shape(array)).unwrap())
                .collect();
            let arguments: Vec<_> = arrays.iter().map(Into::into).collect();
            assert_eq!(trace(&kernel, &arguments).lines, expected, "{name} on {target}");
        }
    }
}

#[test]
fn expressions() {
    check("expressions");
}

#[test]
fn statements() {
    check("statements");
}

#[test]
fn tasks() {
    check("tasks");
}

#[test]
fn blocks() {
    check("blocks");
}

#[test]
fn llvm_defects() {
    check("defects");
}
