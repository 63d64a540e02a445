//! Which code a launch picks, and that it is right for any view.

use wavefit::{
    ArgumentError, ArrayError, DeviceError, Error, FaultKind, Grain, KernelErrorKind, Options, Scalar, Shape,
};
use wavefit::{Device, EmulatorOptions};

use crate::support::{emulator, kernel, options, trace};

const COUNT: &str = "kernel count(x: mut [i32; n]) { parallel for i in 0..n { x[i] += 1; } }";
const COPY: &str = "kernel copy(from: [i32; h, w], to: mut [i32; h, w]) { parallel for (i, j) in (0..h, 0..w) { to[i, j] = from[i, j]; } }";

#[test]
fn one_kernel_picks_its_shape_at_each_launch() {
    let device = emulator("gfx942");
    let count = kernel(&device, COUNT, &Options::default());
    for (length, shapes) in [
        (4096, vec![Shape::Exact]),
        (4097, vec![Shape::Guard]),
        (0, vec![]),
        (1, vec![Shape::Exact]),
        (1024, vec![Shape::Exact]),
    ] {
        let x = device.zeros(Scalar::I32, &[length]).unwrap();
        assert_eq!(trace(&count, &[(&x).into()]).shapes, shapes);
        assert_eq!(x.to_vec::<i32>().unwrap(), vec![1; length]);
    }
}

#[test]
fn changing_sizes_do_not_keep_compiling() {
    let device = emulator("gfx942");
    let (count, x) = (kernel(&device, COUNT, &Options::default()), device.zeros(Scalar::I32, &[9000]).unwrap());
    let launch = |length: usize| count.launch(&[(&x.slice(0, 0..length, 1).unwrap()).into()]).unwrap();
    (4096..4400).for_each(|length| drop(launch(length)));
    let settled = count.stages();
    (4400..9000).step_by(37).for_each(|length| drop(launch(length)));
    assert_eq!(count.stages(), settled);
}

#[test]
fn a_grid_cap_loses_no_iteration() {
    let device = emulator("gfx1100");
    let text = "kernel capped(cap: i32, x: mut [i32; h, w]) { parallel for (i, j) in (0..h, 0..w) block(2, 32) grid(cap) { x[i, j] += 1; } }";
    let capped = kernel(&device, text, &Options::default());
    for (cap, shape) in [
        (-1, Shape::Loop),
        (1, Shape::Loop),
        (5, Shape::Loop),
        (19, Shape::Loop),
        (20, Shape::Exact),
        (1000, Shape::Exact),
    ] {
        let x = device.zeros(Scalar::I32, &[10, 128]).unwrap();
        let trace = trace(&capped, &[cap.into(), (&x).into()]);
        assert_eq!(trace.shapes, [shape]);
        assert!(trace.grids[0].iter().product::<u32>() <= cap.max(1) as u32);
        assert_eq!(x.to_vec::<i32>().unwrap(), [1; 1280]);
    }
}

#[test]
fn an_axis_past_the_grid_limit_loses_no_iteration() {
    let device = emulator("gfx942");
    let text = "kernel tall(x: mut [u8; n]) { parallel for (i, j) in (0..n, 0..1) block(1, 1) { x[i] += 1; } }";
    let x = device.zeros(Scalar::U8, &[70_000]).unwrap();
    assert_eq!(trace(&kernel(&device, text, &Options::default()), &[(&x).into()]).shapes, [Shape::Loop]);
    assert_eq!(x.to_vec::<u8>().unwrap(), [1; 70_000]);
}

#[test]
fn bounds_from_the_arguments_cost_no_launch() {
    let device = emulator("gfx942");
    let text = "fn above(n: i64) -> i64 { var p = 1; while true { if p >= n { return p; } p *= 2; } }
        kernel pad(limit: f32, x: mut [i32; n]) {
            var end = above(n) / 2;
            if sqrt(limit) < 4 { end -= 1; }
            parallel for i in 1..end { x[i] = 1; }
        }";
    let x = device.zeros(Scalar::I32, &[100]).unwrap();
    assert_eq!(trace(&kernel(&device, text, &Options::default()), &[9f32.into(), (&x).into()]).shapes, [Shape::Exact]);
    assert_eq!(x.to_vec::<i32>().unwrap().iter().sum::<i32>(), 62);
}

#[test]
fn a_search_is_one_launch_and_gives_its_results() {
    let device = emulator("gfx942");
    let text = "kernel search(x: [f32; n]) -> (i64, f32, bool) { for i in 0..n { if x[i] < 0 { return (i, x[i], true); } } return (n, 0, false); }";
    let search = kernel(&device, text, &Options::default());
    let x = device.upload(&[3f32, 2.0, 1.0, -0.5, -2.0], &[5]).unwrap();
    assert_eq!(trace(&search, &[(&x).into()]).shapes, [Shape::Serial]);
    assert_eq!(search.launch(&[(&x).into()]).unwrap(), [3i64.into(), (-0.5f32).into(), true.into()]);
    assert_eq!(
        search.launch(&[(&x.slice(0, 0..3, 1).unwrap()).into()]).unwrap(),
        [3i64.into(), 0f32.into(), false.into()]
    );
}

#[test]
fn any_view_can_be_read_and_written() {
    let device = emulator("gfx90a");
    let copy = kernel(&device, COPY, &Options::default());
    // Each is an offset and strides, for a shape of 3 by 4.
    let views: [(isize, [isize; 2]); 6] =
        [(0, [4, 1]), (1, [4, 1]), (9, [8, 1]), (2, [1, 8]), (63, [-8, -2]), (5, [16, 3])];
    for (from_offset, from_strides) in views.into_iter().chain([(7, [0, 1])]) {
        for (to_offset, to_strides) in views {
            let (source, target) =
                (device.upload(&Vec::from_iter(0..64), &[64]).unwrap(), device.upload(&[-1; 64], &[64]).unwrap());
            let (from, to) = (
                source.view(from_offset, &[3, 4], &from_strides).unwrap(),
                target.view(to_offset, &[3, 4], &to_strides).unwrap(),
            );
            copy.launch(&[(&from).into(), (&to).into()]).unwrap();
            let mut expected = [-1; 64];
            for (i, j) in (0..3).flat_map(|i| (0..4).map(move |j| (i, j))) {
                expected[(to_offset + i * to_strides[0] + j * to_strides[1]) as usize] =
                    (from_offset + i * from_strides[0] + j * from_strides[1]) as i32;
            }
            assert_eq!(target.to_vec::<i32>().unwrap(), expected);
            assert_eq!(to.to_vec::<i32>().unwrap(), from.to_vec::<i32>().unwrap());
        }
    }
}

#[test]
fn slices_and_transposes_are_views() {
    let x = emulator("gfx942").upload(&Vec::from_iter(0..12), &[3, 4]).unwrap();
    let corner = x.slice(1, 1..4, -2).unwrap().transpose(&[1, 0]).unwrap();
    assert_eq!(corner.to_vec::<i32>().unwrap(), [3, 7, 11, 1, 5, 9]);
    corner.copy_from(&[0; 6]).unwrap();
    assert_eq!(x.to_vec::<i32>().unwrap(), [0, 0, 2, 0, 4, 0, 6, 0, 8, 0, 10, 0]);
    for wrong in [
        x.slice(2, 0..1, 1),
        x.slice(0, 0..4, 1),
        x.slice(0, 0..1, 0),
        x.transpose(&[0, 0]),
        x.view(1, &[12], &[1]),
        x.view(0, &[2], &[-1]),
        x.view(0, &[3, 3], &[isize::MAX; 2]),
    ] {
        assert!(matches!(wrong, Err(Error::Array(ArrayError::View { .. }))), "{wrong:?}");
    }
    assert!(matches!(x.to_vec::<f32>(), Err(Error::Array(ArrayError::Type { .. }))));
    assert!(matches!(x.copy_from(&[1, 2]), Err(Error::Array(ArrayError::Length { .. }))));
}

#[test]
fn arrays_that_overlap_see_each_others_writes() {
    let device = emulator("gfx942");
    let text =
        "kernel twice(x: [i32; n], y: mut [i32; n]) { parallel for i in 0..n { y[i] = x[i] + 1; y[i] = x[i] + 1; } }";
    let (twice, x, y) = (
        kernel(&device, text, &Options::default()),
        device.zeros(Scalar::I32, &[1024]).unwrap(),
        device.zeros(Scalar::I32, &[1024]).unwrap(),
    );
    twice.launch(&[(&x).into(), (&y).into()]).unwrap();
    twice.launch(&[(&x).into(), (&x).into()]).unwrap();
    assert_eq!((x.to_vec::<i32>().unwrap(), y.to_vec::<i32>().unwrap()), (vec![2; 1024], vec![1; 1024]));
}

#[test]
fn arrays_and_indices_go_past_32_bits() {
    let text = "kernel ends(x: mut [u8; n], rows: mut [u8; h, w]) -> i64 {
        parallel for i in n - 300..n { x[i] = (i % 251) as u8; }
        parallel for (i, j) in (0..h, 0..1) { rows[i, j] = 1 + i as u8; }
        return n;
    }";
    for target in ["gfx803", "gfx942", "gfx1201"] {
        let (device, length) = (emulator(target), (5 << 30) + 3);
        let x = device.allocate(Scalar::U8, &[length]).unwrap();
        let rows = x.view(0, &[5, 1 << 30], &[1 << 30, 1]).unwrap();
        assert_eq!(
            kernel(&device, text, &Options::default()).launch(&[(&x).into(), (&rows).into()]).unwrap(),
            [(length as i64).into()]
        );
        let end: Vec<_> = (length - 300..length).map(|i| (i % 251) as u8).collect();
        assert_eq!(x.slice(0, length - 300..length, 1).unwrap().to_vec::<u8>().unwrap(), end);
        let firsts: Vec<_> =
            (0..5).map(|row| x.view(row << 30, &[1], &[1]).unwrap().to_vec::<u8>().unwrap()[0]).collect();
        assert_eq!(firsts, [1, 2, 3, 4, 5]);
    }
}

#[test]
fn float_atomics_are_native_only_on_coarse_memory() {
    let text = "kernel scatter(x: mut [T; n]) { parallel for i in 0..4 * n { atomic_add(x[i % n], 1); } }";
    for (target, ty) in [("gfx90a", Scalar::F64), ("gfx1100", Scalar::F32)] {
        let device = emulator(target);
        let (scatter, x) =
            (kernel(&device, &text.replace('T', ty.name()), &Options::default()), device.zeros(ty, &[50]).unwrap());
        // SAFETY: `x` outlives the borrowed array.
        let fine = unsafe { device.borrow(x.address(), ty, &[50], &[1], Grain::Fine) }.unwrap();
        let [coarse, fine] = [&x, &fine].map(|array| trace(&scatter, &[array.into()]).assembly);
        assert!(coarse.contains("global_atomic_add_f") && !coarse.contains("cmpswap"), "{coarse}");
        assert!(fine.contains("cmpswap") && !fine.contains("global_atomic_add_f"), "{fine}");
        let eight = wavefit::Constant::from(8).cast(ty).bits().to_le_bytes();
        assert_eq!(x.to_bytes().unwrap(), eight[..ty.bytes()].repeat(50));
    }
}

#[test]
fn wrong_arguments_are_typed_errors() {
    let device = emulator("gfx942");
    let copy = kernel(&device, COPY, &Options::default());
    let array = |ty, shape: &[usize]| device.zeros(ty, shape).unwrap();
    let (good, foreign) = (array(Scalar::I32, &[2, 3]), emulator("gfx942").zeros(Scalar::I32, &[2, 3]).unwrap());
    let cause = |second: wavefit::Argument<'_>| match copy.launch(&[(&good).into(), second]) {
        Err(Error::Kernel(error)) if matches!(error.kind(), KernelErrorKind::Argument(_)) => error.to_string(),
        other => panic!("{other:?}"),
    };
    assert_eq!(
        cause((&array(Scalar::U32, &[2, 3])).into()),
        "the argument `to` must be `[i32; h, w]`, not `[u32; 2, 3]`"
    );
    assert_eq!(cause((&array(Scalar::I32, &[6])).into()), "the argument `to` must be `[i32; h, w]`, not `[i32; 6]`");
    assert_eq!(cause(1.into()), "the argument `to` must be `[i32; h, w]`, not `i32`");
    assert_eq!(
        cause((&array(Scalar::I32, &[2, 4])).into()),
        "the size `w` is 3 in `from` but 4 in `to`; the shapes must agree"
    );
    assert!(
        matches!(copy.launch(&[]), Err(Error::Kernel(error)) if matches!(error.kind(), KernelErrorKind::Argument(ArgumentError::Count { .. })))
    );
    assert!(matches!(
        copy.launch(&[(&good).into(), (&foreign).into()]),
        Err(Error::Array(ArrayError::OtherDevice { .. }))
    ));
    assert!(matches!(
        device.allocate(Scalar::F64, &[1 << 40, 1 << 40]),
        Err(Error::Array(ArrayError::TooLarge { .. }))
    ));
}

#[test]
fn a_partial_block_is_refused_where_threads_cooperate() {
    let device = emulator("gfx942");
    let text = "kernel sums(x: mut [i32; n]) {\n parallel for i in 0..n block(64) { x[i] = block_sum(1); } }";
    let x = device.zeros(Scalar::I32, &[100]).unwrap();
    let error = kernel(&device, text, &Options::default()).launch(&[(&x).into()]).unwrap_err().to_string();
    assert!(
        error
            .starts_with("test.wf:2:2: the range has 100 iterations on axis 0, which is no multiple of its block's 64"),
        "{error}"
    );
    assert_eq!(x.to_vec::<i32>().unwrap(), [0; 100]);
}

#[test]
fn the_emulator_stops_what_a_gpu_would_not() {
    let mut limited = EmulatorOptions::default();
    limited.instruction_limit = 100_000;
    let device = Device::emulator("gfx942".parse().unwrap(), &limited).unwrap();
    let x = device.zeros(Scalar::I32, &[128]).unwrap();
    let run = |body: &str| {
        kernel(&device, &format!("kernel k(x: mut [i32; n]) {{ {body} }}"), &options(|_| ()))
            .launch(&[(&x).into()])
            .unwrap_err()
    };
    for (expected, body) in [
        (FaultKind::BadAccess, "x[i + 1] = 0;"),
        (FaultKind::BadAccess, "x[i - 1] = 0;"),
        (FaultKind::Runaway, "while x[i] == 0 { }"),
        (FaultKind::DivergentBarrier, "if i < 64 { barrier(); }"),
        (FaultKind::LdsRace, "shared t: [i32; 128]; t[i] = x[i]; barrier(); t[i] += 1; x[i] = t[127 - i];"),
        (FaultKind::UndefinedLds, "shared t: [i32; 256]; t[i] = x[i]; barrier(); x[i] = t[2 * i];"),
    ] {
        let error = run(&format!("parallel for i in 0..n block(128) {{ {body} }}"));
        assert!(
            matches!(&error, Error::Device { error: DeviceError::Fault { kind, .. }, location: Some(_), .. } if *kind == expected),
            "{body}: {error}"
        );
    }
    assert!(run("while n > 0 { }").to_string().contains("steps on the host"));
}

#[test]
fn threads_share_a_kernel() {
    let device = emulator("gfx942");
    let text = "kernel twice(x: mut [i32; n]) -> i32 { let first = x[0]; parallel for i in 0..n { x[i] += first; } return x[n - 1]; }";
    let twice = kernel(&device, text, &Options::default());
    std::thread::scope(|scope| {
        for own in 1..5 {
            let (twice, x) = (&twice, device.upload(&[own; 300], &[300]).unwrap());
            scope.spawn(move || {
                (1..20).for_each(|round| assert_eq!(twice.launch(&[(&x).into()]).unwrap(), [(own << round).into()]))
            });
        }
    });
}
