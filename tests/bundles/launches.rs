//! A bundle's kernels do what the JIT's do, for any launch.

use wavefit::{Argument, Array, Bundle, Device, Dim, Grain, Kernel, Known, Options, Scalar, Shape};

use crate::support::{build, bundle, emulator, example, module, watch};

/// Makes the arrays of one launch.
type Case<'a> = &'a dyn Fn(&Device) -> Vec<Array>;

fn counting(device: &Device, shape: &[usize]) -> Array {
    let values: Vec<_> = (0..shape.iter().product::<usize>()).map(|place| (place * 7 % 13) as f32).collect();
    device.upload(&values, shape).unwrap()
}

/// Launches an example from a bundle and from the JIT, each with arrays of its own, and compares all of those.
fn compare(name: &str, scalars: &[f32], cases: &[Case<'_>]) {
    let (module, device) = (example(name), emulator("gfx1100"));
    let bundled = bundle(&module, "gfx11-generic").kernel(&device, name).unwrap();
    let compiled = Kernel::new(&device, &module, name, &Options::default()).unwrap();
    for (number, case) in cases.iter().enumerate() {
        let [found, expected] = [&bundled, &compiled].map(|kernel| {
            let arrays = case(&device);
            let arguments =
                scalars.iter().map(|&scalar| Argument::from(scalar)).chain(arrays.iter().map(Argument::from));
            kernel.launch(&arguments.collect::<Vec<_>>()).unwrap();
            arrays.iter().map(|array| array.to_bytes().unwrap()).collect::<Vec<_>>()
        });
        assert!(found == expected, "case {number} of {name}");
    }
}

#[test]
fn any_length_stride_and_overlap_is_served() {
    let new = |n: usize| move |device: &Device| vec![counting(device, &[n]), counting(device, &[n])];
    let views = |start: usize, step| {
        move |device: &Device| new(3000)(device).iter().map(|own| own.slice(0, start..3000, step).unwrap()).collect()
    };
    let same = |device: &Device| vec![counting(device, &[2048]); 2];
    let lengths = [0, 1, 255, 256, 1024, 1027, 4096].map(new);
    let mut cases: Vec<Case<'_>> = lengths.iter().map(|case| case as _).collect();
    let views = [views(1, 1), views(0, 3), views(5, -1)];
    cases.extend([&views[0] as Case<'_>, &views[1], &views[2], &same]);
    compare("saxpy", &[2.0], &cases);
}

#[test]
fn any_shape_of_two_axes_is_served() {
    let new = |shape: [usize; 2]| move |device: &Device| vec![counting(device, &shape), counting(device, &shape)];
    let transposed =
        |device: &Device| new([40, 70])(device).iter().map(|own| own.transpose(&[1, 0]).unwrap()).collect();
    compare(
        "jacobi",
        &[],
        &[&new([2, 2]), &new([3, 300]), &new([300, 3]), &new([10, 258]), &new([37, 101]), &transposed],
    );
}

#[test]
fn atomics_are_served_on_memory_of_either_grain() {
    let device = emulator("gfx90a");
    let dot = bundle(&example("dot"), "gfx90a").kernel(&device, "dot").unwrap();
    let (x, memory) = (device.upload(&[2.0f32; 1500], &[1500]).unwrap(), device.zeros(Scalar::F32, &[1]).unwrap());
    for (grain, expected) in [(Grain::Coarse, 6000.0), (Grain::Fine, 12000.0)] {
        // SAFETY: `memory` is that element, and outlives the launch.
        let total = unsafe { device.borrow(memory.address(), Scalar::F32, &[1], &[1], grain) }.unwrap();
        let seen = watch(&dot, &[(&x).into(), (&x).into(), (&total).into()]).unwrap();
        assert_eq!(total.to_vec::<f32>().unwrap(), [expected]);
        assert_eq!(seen.code[0].needs().contains(&"coarse"), grain == Grain::Coarse);
    }
}

#[test]
fn given_sizes_get_the_very_code_of_the_jit() {
    let (saxpy, device) = (example("saxpy"), emulator("gfx942"));
    let code = |kernel: Kernel, n| {
        let (x, y) = (counting(&device, &[n]), counting(&device, &[n]));
        watch(&kernel, &[2.0f32.into(), (&x).into(), (&y).into()]).unwrap().code.remove(0)
    };
    let bundled = |sizes: &[Known], n| {
        code(Bundle::from_bytes(build(&saxpy, "gfx942", sizes)).unwrap().kernel(&device, "saxpy").unwrap(), n)
    };
    let instructions = |code: wavefit::TaskCode| code.assembly().unwrap().replace(code.symbol(), "");
    let ideal = instructions(code(Kernel::new(&device, &saxpy, "saxpy", &Options::default()).unwrap(), 1000));
    let sizes = [Known::new().size("n", 1000)];
    assert_eq!(instructions(bundled(&sizes, 1000)), ideal);
    assert_ne!(instructions(bundled(&[], 1000)), ideal);

    // With no sizes the usual launches are lean too, and a small size's variant does not displace theirs.
    let lean = |sizes, n| Some(bundled(sizes, n)).map(|code| (code.shape(), code.width())).unwrap();
    assert_eq!([lean(&[], 8192), lean(&sizes, 5000)], [(Shape::Exact, 4), (Shape::Guard, 4)]);
}

#[test]
fn the_language_tests_print_the_same_from_a_bundle() {
    let device = emulator("gfx942");
    for file in ["tasks", "blocks", "statements", "views"] {
        let module = module(&format!("tests/language/{file}.wf"));
        let bundle = bundle(&module, "gfx942");
        for name in module.kernels() {
            let printed = |kernel: Kernel| {
                let zeros = kernel.signature().parameters.iter().map(|array| {
                    let length = |dim: &Dim| if let Dim::Constant(length) = *dim { length as usize } else { 5 };
                    device.zeros(array.ty, &array.dims.iter().map(length).collect::<Vec<_>>()).unwrap()
                });
                let arrays: Vec<_> = zeros.collect();
                watch(&kernel, &arrays.iter().map(Argument::from).collect::<Vec<_>>()).unwrap().lines
            };
            let expected = printed(Kernel::new(&device, &module, name, &Options::default()).unwrap());
            assert!(!expected.is_empty());
            assert_eq!(printed(bundle.kernel(&device, name).unwrap()), expected, "{name}");
        }
    }
}
