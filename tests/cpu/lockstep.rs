//! Lanes in lockstep, and the vector code that it is for.

use wavefit::{Kernel, Known, Options, Scalar, Target};
use wavefit_ir::interpret::{Argument, Interpreter, View};

use crate::{cpu, kernel, parse};

fn scattered(length: usize) -> Vec<i32> {
    (0..length as u32).map(|place| (place.wrapping_mul(2_654_435_761) >> 12) as i32 % 1000).collect()
}

#[test]
fn control_flow_agrees_with_the_interpreter() {
    const LENGTH: usize = 768;
    let (device, module, input) = (cpu(), parse(include_str!("lockstep.wf")), scattered(LENGTH));
    for name in module.kernels() {
        let mut buffers = [input.iter().flat_map(|value| value.to_le_bytes()).collect(), vec![0; 4 * LENGTH]];
        let views = [0, 1].map(|buffer| Argument::Array(View::row_major(buffer, Scalar::I32, &[LENGTH])));
        let mut interpreter = Interpreter::new(&module);
        interpreter.wave_size = 32;
        interpreter.run(module.kernel(name).unwrap(), &views, &mut buffers).unwrap();
        assert!(buffers[1].iter().any(|&byte| byte != 0), "{name} writes nothing");
        for checked in [false, true] {
            let mut options = Options::default();
            options.checked = checked;
            let (x, out) = (device.upload(&input, &[LENGTH]).unwrap(), device.zeros(Scalar::I32, &[LENGTH]).unwrap());
            Kernel::new(&device, &module, name, &options).unwrap().launch(&[(&x).into(), (&out).into()]).unwrap();
            assert!(out.to_bytes().unwrap() == buffers[1], "{name}, checked: {checked}");
        }
    }
}

#[test]
fn lanes_that_share_an_update_of_a_counter_get_ranges_of_their_own() {
    let reserve = kernel(
        "kernel reserve(x: [i32; n], next: mut [i32; 1], start: mut [i32; n]) {
            parallel for i in 0..n {
                if x[i] % 4 != 0 { start[i] = atomic_add(next[0], x[i]); }
            }
        }",
    );
    let (device, sizes) = (cpu(), scattered(100_003));
    let (x, next) = (device.upload(&sizes, &[sizes.len()]).unwrap(), device.upload(&[7], &[1]).unwrap());
    let start = device.zeros(Scalar::I32, &[sizes.len()]).unwrap();
    reserve.launch(&[(&x).into(), (&next).into(), (&start).into()]).unwrap();
    let mut ranges: Vec<_> = start.to_vec::<i32>().unwrap().into_iter().zip(sizes).collect();
    ranges.retain(|(_, size)| size % 4 != 0);
    ranges.sort();
    let end = ranges.iter().try_fold(7, |end, &(start, size)| (start == end).then_some(start + size));
    assert_eq!(end, Some(next.to_vec::<i32>().unwrap()[0]));
}

#[test]
fn the_examples_arithmetic_is_vectorised() {
    let examples = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/kernels");
    for (name, sizes) in [
        ("saxpy", &["n"][..]),
        ("dot", &["n"]),
        ("jacobi", &["h", "w"]),
        ("black_scholes", &["n"]),
        ("mandelbrot", &["h", "w"]),
        ("nbody", &["n"]),
        ("matmul", &["m", "k", "n"]),
    ] {
        let module = parse(&std::fs::read_to_string(examples.join(format!("{name}.wf"))).unwrap());
        let known = sizes.iter().fold(Known::new(), |known, size| known.size(size, 64));
        let code = wavefit::compile(&module, name, Target::CPU, &Options::default(), &known).unwrap();
        let is_vector_product = |line: &str| line.contains("= fmul") && line.contains(" x float>");
        assert!(code.llvm_ir().unwrap().lines().any(is_vector_product), "{name}");
    }
}
