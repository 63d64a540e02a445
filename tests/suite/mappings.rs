//! Plain loops under their mappings: their results, what memory moves for them on the emulator, and what is reported.

use wavefit::{
    Argument, Array, Bundle, BundleBuilder, Device, Executed, Kernel, Known, Module, Observer, Options, Pass, Scalar,
    TaskCode, TaskLaunch,
};
use wavefit_hip_stand_in::StandIn;

use crate::support::{cpu, emulator, kernel, options, parse, root};

#[derive(Default)]
struct Seen {
    codes: Vec<TaskCode>,
    executed: Executed,
}

impl Observer for Seen {
    fn launched(&mut self, launch: &TaskLaunch<'_>) {
        self.codes.push(launch.code.clone());
        self.executed += launch.executed.unwrap_or_default();
    }
}

impl Seen {
    fn of(kernel: &Kernel, arrays: &[Array]) -> Seen {
        let (mut seen, arguments) = (Seen::default(), Vec::from_iter(arrays.iter().map(Argument::from)));
        kernel.launch_observed(&arguments, &mut seen).unwrap_or_else(|error| panic!("{}", error.render()));
        seen
    }

    fn mapping(&self) -> String {
        Vec::from_iter(self.codes.iter().flat_map(TaskCode::mapping).cloned()).join("; ")
    }

    fn obstacles(&self) -> String {
        Vec::from_iter(self.codes.iter().flat_map(TaskCode::obstacles).cloned()).join("; ")
    }
}

fn plain() -> Module {
    parse(&std::fs::read_to_string(root().join("benches/plain/kernels.wf")).unwrap())
}

/// Small whole numbers, whose sums are exact in any order.
fn whole(device: &Device, shape: &[usize]) -> Array {
    let values = (0..shape.iter().product()).map(|place: usize| (place * place % 1009 % 7) as f32);
    device.upload(&Vec::from_iter(values), shape).unwrap()
}

fn contents(arrays: &[Array]) -> Vec<Vec<u8>> {
    arrays.iter().map(|array| array.to_bytes().unwrap()).collect()
}

fn reordering() -> Options {
    options(|options| (options.reorder, options.fuse) = (true, false))
}

fn unmapped() -> Options {
    options(|options| (options.without, options.fuse) = (vec![Pass::Map], false))
}

/// Each with its arrays' shapes, at sizes that are `more` past round ones.
fn cases(more: usize) -> Vec<(&'static str, Vec<Vec<usize>>)> {
    let [short, long] = [128 + more, 1024 + more];
    vec![
        ("transpose", vec![vec![short, long], vec![long, short]]),
        ("matvec", vec![vec![short, long], vec![long], vec![short]]),
        ("row_sums", vec![vec![short, long], vec![short]]),
        ("heat3d", vec![vec![18 + more, 34 + more, 256 + more]; 2]),
        ("chain", vec![vec![32 * long]; 3]),
        ("product", vec![vec![64 + more, 32 + more], vec![32 + more, short], vec![64 + more, short]]),
    ]
}

#[test]
fn mapped_loops_give_what_they_do_as_written() {
    for device in [emulator("gfx942"), emulator("gfx1100"), cpu()] {
        for (name, shapes) in [0, 3].into_iter().flat_map(cases) {
            let [got, expected] = [reordering(), unmapped()].map(|options| {
                let arrays = Vec::from_iter(shapes.iter().map(|shape| whole(&device, shape)));
                let seen = Seen::of(&Kernel::new(&device, &plain(), name, &options).unwrap(), &arrays);
                (contents(&arrays), seen.mapping())
            });
            assert!(got.0 == expected.0, "{name} of {shapes:?} on {}: {}", device.info().id, got.1);
            assert!(expected.1.is_empty() && !(got.1.is_empty() && device.info().emulated), "{name}");
        }
    }
}

#[test]
fn streaming_loops_move_at_most_twice_their_arrays() {
    let softmax = ("softmax", vec![vec![32, 2048]; 2]);
    for device in ["gfx942", "gfx1100"].map(emulator) {
        for (name, shapes) in cases(0).into_iter().filter(|case| case.0 != "product").chain([softmax.clone()]) {
            let arrays = Vec::from_iter(shapes.iter().map(|shape| whole(&device, shape)));
            let seen = Seen::of(&Kernel::new(&device, &plain(), name, &reordering()).unwrap(), &arrays);
            let bytes: usize = shapes.iter().map(|shape| 4 * shape.iter().product::<usize>()).sum();
            assert!(64 * seen.executed.segments <= 2 * bytes as u64, "{name}: {:?}", seen.executed);
            let resources = seen.codes[0].resources().unwrap();
            assert_eq!((seen.codes.len(), resources.spills, resources.scratch_bytes), (1, 0, 0), "{name}");
        }
    }
}

#[test]
fn without_leave_a_sum_keeps_its_order_and_is_spread_all_the_same() {
    let device = emulator("gfx942");
    let (rows, length) = (70, 1001);
    let a = Vec::from_iter((0..rows * length).map(|place| 1.0 / (1 + place % 97) as f32));
    let arrays = [
        device.upload(&a, &[rows, length]).unwrap(),
        device.upload(&a[..length], &[length]).unwrap(),
        whole(&device, &[rows]),
    ];
    let in_order = Vec::from_iter(a.chunks(length).map(|row| row.iter().zip(&a).fold(0.0, |sum, (a, x)| sum + a * x)));
    let run = |options: &Options| {
        let seen = Seen::of(&Kernel::new(&device, &plain(), "matvec", options).unwrap(), &arrays);
        (arrays[2].to_vec::<f32>().unwrap(), seen)
    };
    let (sums, seen) = run(&options(|options| options.fuse = false));
    assert_eq!(sums, in_order);
    assert!(seen.mapping().contains("8 threads share the loop at line"), "{}", seen.mapping());
    assert!(seen.obstacles().contains("`reorder` or `fast_math` would free it"), "{}", seen.obstacles());
    assert_ne!(run(&reordering()).0, in_order);
}

#[test]
fn rows_of_a_constant_length_and_rows_under_a_branch_are_spread() {
    let device = emulator("gfx942");
    for (length, condition) in [("16", "true"), ("n", "i % 3 != 1")] {
        let text = format!(
            "kernel k(x: [f32; m, {length}], y: mut [f32; m]) {{ parallel for i in 0..m {{
                if {condition} {{ var sum = 0.0; for j in 0..{length} {{ sum += x[i, j]; }} y[i] = sum; }} else {{ y[i] = -1; }}
            }} }}"
        );
        let columns = length.parse().unwrap_or(200);
        let [got, expected] = [reordering(), unmapped()].map(|options| {
            let arrays = [whole(&device, &[1000, columns]), whole(&device, &[1000])];
            (Seen::of(&kernel(&device, &text, &options), &arrays).executed.segments, contents(&arrays))
        });
        assert!(got.1 == expected.1 && 64 * got.0 <= 2 * 4 * 1000 * columns as u64, "{length}: {}", got.0);
    }
}

#[test]
fn equal_neighbouring_keys_share_an_atomic() {
    let (device, length) = (emulator("gfx1100"), 10_000);
    let keys = Vec::from_iter((0..length as i32).map(|place| place / 500 * 100));
    let arrays = [
        device.upload(&keys, &[length]).unwrap(),
        device.upload(&vec![1f32; length], &[length]).unwrap(),
        device.zeros(Scalar::F32, &[2000]).unwrap(),
    ];
    let seen = Seen::of(&Kernel::new(&device, &plain(), "segment_sums", &Options::default()).unwrap(), &arrays);
    assert_eq!(
        arrays[2].to_vec::<f32>().unwrap(),
        Vec::from_iter((0..2000).map(|key| if key % 100 == 0 { 500.0 } else { 0.0 }))
    );
    assert!(seen.executed.atomics < length as u64 / 20, "{:?}", seen.executed);
}

#[test]
fn a_tile_still_combines_its_atomics_and_takes_the_reads_before_it() {
    let text = "kernel k(scale: [f32; 1], x: [f32; h, w], y: mut [f32; w, h], peak: mut [f32; 1]) {
        let s = scale[0];
        parallel for (i, j) in (0..h, 0..w) { y[j, i] = s * x[i, j]; atomic_max(peak[0], s * x[i, j]); }
    }";
    let device = emulator("gfx942");
    let [scale, peak] = [3f32, 0.0].map(|value| device.upload(&[value], &[1]).unwrap());
    let arrays = [scale, whole(&device, &[200, 250]), whole(&device, &[250, 200]), peak];
    let seen = Seen::of(&kernel(&device, text, &Options::default()), &arrays);
    assert!(seen.mapping().contains("64 x 64 iterations, and transposes"), "{}", seen.mapping());
    assert_eq!((seen.codes.len(), seen.executed.atomics, arrays[3].to_vec::<f32>().unwrap()), (1, 16, vec![18.0]));
}

#[test]
fn loops_over_overlapping_arrays_are_not_fused() {
    let device = emulator("gfx942");
    let run = |options: &Options| {
        let all = whole(&device, &[3 * 8192]);
        let arrays = [0, 2 * 8192, 2 * 8192].map(|start| all.view(start, &[8192], &[1]).unwrap());
        let seen = Seen::of(&Kernel::new(&device, &plain(), "chain", options).unwrap(), &arrays);
        (seen.codes.len(), all.to_bytes().unwrap())
    };
    assert!(run(&reordering()) == (3, run(&unmapped()).1));
}

#[test]
fn the_report_says_what_stopped_a_mapping() {
    let device = emulator("gfx942");
    let (x, y) = (whole(&device, &[64, 512]), whole(&device, &[64, 512]));
    for (body, output, obstacle) in [
        ("for j in 1..n { y[i, j] = y[i, j - 1] * y[i, j / 2]; }", &y, "its iterations may meet in `y`"),
        (
            "for j in 0..n { if x[i, j] > 5 { break; } y[i, j] = 1; }",
            &y,
            "line 2 is not spread over threads, since it can end early",
        ),
        ("for j in 0..n { assert(x[i, j] < 9); y[i, j] = 1; }", &y, "the `assert` or index check at line 2"),
        ("for j in 0..n { y[i, j] = 2 * x[i, j]; }", &x, "arrays that do not overlap"),
        (
            "for j in 0..n { y[i, j] = 1; } } parallel for i in 0..m { y[i, 0] = y[m - 1 - i, 1];",
            &y,
            "not fused with the loop at line 2",
        ),
    ] {
        let text = format!("kernel k(x: [f32; m, n], y: mut [f32; m, n]) {{\nparallel for i in 0..m {{ {body} }} }}");
        let seen = Seen::of(&kernel(&device, &text, &reordering()), &[x.clone(), output.clone()]);
        assert!(seen.obstacles().contains(obstacle), "{body}: {}", seen.obstacles());
    }
}

#[test]
fn a_transposed_view_is_mapped_for_its_strides() {
    let device = emulator("gfx942");
    let copy =
        "kernel k(x: [f32; h, w], y: mut [f32; h, w]) { parallel for (i, j) in (0..h, 0..w) { y[i, j] = x[i, j]; } }";
    let (copy, stored) = (kernel(&device, copy, &Options::default()), [(); 2].map(|()| whole(&device, &[192, 128])));
    let [x, y] = stored.each_ref().map(|array| array.view(0, &[128, 192], &[1, 128]).unwrap());
    for (arrays, step) in
        [([x.clone(), whole(&device, &[128, 192])], "transposes `x`"), ([x.clone(), y], "lanes follow axis 0")]
    {
        let seen = Seen::of(&copy, &arrays);
        assert!(seen.mapping().contains(step), "{}", seen.mapping());
        assert_eq!(
            (arrays[1].to_bytes().unwrap(), 64 * seen.executed.segments),
            (x.to_bytes().unwrap(), 2 * 4 * 128 * 192)
        );
    }
    let error = copy.launch(&[(&x).into(), (&stored[1]).into()]).unwrap_err().to_string();
    assert!(error.contains("`h` is 128 in `x` but 192 in `y`"), "{error}");
}

#[test]
fn changing_sizes_settle_on_a_few_variants() {
    let sizes = (1..60).map(|step| (step * step * step, 7 + step * 97));
    for name in ["matvec", "row_sums", "softmax", "transpose"] {
        let program = wavefit_compiler::Program::new(&plain(), name, "gfx942".parse().unwrap(), &reordering()).unwrap();
        let mut variants = std::collections::HashSet::new();
        for (length, rows) in sizes.clone() {
            let inputs =
                [vec![None; program.plan().signature.parameters.len()], vec![Some(rows), Some(length)]].concat();
            variants.extend(
                wavefit_runtime::predict(program.plan(), &inputs).unwrap().iter().map(|pick| (pick.task, pick.variant)),
            );
        }
        assert!((2..=24).contains(&variants.len()), "{name} has {}", variants.len());
    }
}

#[test]
fn a_bundle_has_the_mappings() {
    let device = emulator("gfx942");
    let mut builder = BundleBuilder::new(&[device.info().target]).unwrap();
    let chosen = |case: &(&str, _)| ["transpose", "row_sums", "chain"].contains(&case.0);
    cases(0)
        .iter()
        .filter(|case| chosen(case))
        .for_each(|(name, _)| builder.add(&plain(), name, &reordering(), &[] as &[Known]).unwrap());
    let bundle = Bundle::from_bytes(builder.finish().unwrap()).unwrap();
    for (name, shapes) in [0, 3].into_iter().flat_map(cases).filter(chosen) {
        let [got, expected] =
            [bundle.kernel(&device, name), Kernel::new(&device, &plain(), name, &reordering())].map(|kernel| {
                let arrays = Vec::from_iter(shapes.iter().map(|shape| whole(&device, shape)));
                let mapping = Seen::of(&kernel.unwrap(), &arrays).mapping();
                (mapping, contents(&arrays))
            });
        assert!(got == expected, "{name}: {}", got.0);
    }
}

#[test]
fn tuning_tries_several_mappings_and_a_later_kernel_starts_with_the_winner() {
    let hip = StandIn::new("gfx942");
    let device = Device::open_hip_library(hip.path(), 0).unwrap();
    // Its name keeps it apart from what earlier runs left in the cache.
    let name = format!("k{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos());
    let text = format!(
        "kernel {name}(x: [f32; h, w], y: mut [f32; w, h]) {{ parallel for (i, j) in (0..h, 0..w) {{ y[j, i] += x[i, j]; }} }}"
    );
    let tuned = options(|options| options.tune = true);
    let arrays = [whole(&device, &[64, 64]), device.zeros(Scalar::F32, &[64, 64]).unwrap()];
    let first = kernel(&device, &text, &tuned);
    let mut tried = Vec::from_iter((0..30).map(|_| Seen::of(&first, &arrays).mapping()));
    let winner = tried.pop().unwrap();
    assert!(tried[24..].iter().all(|mapping| *mapping == winner), "{tried:?}");
    assert!(tried.chunk_by(|a, b| a == b).count() >= 4, "{tried:?}");
    assert_eq!(Seen::of(&kernel(&device, &text, &tuned), &arrays).mapping(), winner);
    // Every launch was a real one, and ran once.
    let [x, y] = arrays.map(|array| array.to_vec::<f32>().unwrap());
    assert_eq!(y, Vec::from_iter((0..64 * 64).map(|place| 31.0 * x[place % 64 * 64 + place / 64])));
}

#[test]
fn stated_waves_get_a_tile_that_leaves_them_room() {
    let known = ["m", "k", "n"].into_iter().fold(Known::new(), |known, size| known.size(size, 4096));
    let waves = |stated| {
        let options = options(|options| options.waves = stated);
        let code = wavefit::compile(&plain(), "product", "gfx942".parse().unwrap(), &options, &known).unwrap();
        let resources = code.tasks().next().unwrap().0.resources().unwrap();
        (resources.waves_per_simd, resources.spills)
    };
    let (planned, stated) = (waves(None), waves(Some(6)));
    assert!((2..6).contains(&planned.0) && stated.0 >= 6 && planned.1 + stated.1 == 0, "{planned:?} {stated:?}");
}

#[test]
fn products_of_halves_take_matrix_instructions_with_no_spill_or_bank_conflict() {
    let (device, side) = (emulator("gfx942"), 128);
    let value = |row: usize, column: usize| ((row * 5 + column * column) % 7) as f32;
    let bits =
        |place: usize| wavefit::Constant::from(value(place / side, place % side)).cast(Scalar::F16).bits() as u16;
    let halves = Vec::from_iter((0..side * side).map(bits).flat_map(u16::to_le_bytes));
    let a = device.upload_bytes(Scalar::F16, &halves, &[side, side]).unwrap();
    let mut tiles = std::collections::BTreeSet::new();
    for (left, right) in [("i, p", "p, j"), ("i, p", "j, p"), ("p, i", "p, j")] {
        let text = format!(
            "kernel k(a: [f16; n, n], b: [f16; n, n], c: mut [f32; n, n]) {{ parallel for (i, j) in (0..n, 0..n) {{
                for p in 0..n {{ c[i, j] += a[{left}] as f32 * b[{right}] as f32; }}
            }} }}"
        );
        let of = |indices: &str, own, p| if indices.starts_with('p') { value(p, own) } else { value(own, p) };
        let sum = |place: usize| (0..side).map(|p| of(left, place / side, p) * of(right, place % side, p)).sum();
        let expected: Vec<f32> = (0..side * side).map(sum).collect();
        let run = |options: Options| {
            let arrays = [a.clone(), a.clone(), device.zeros(Scalar::F32, &[side, side]).unwrap()];
            let seen = Seen::of(&kernel(&device, &text, &options), &arrays);
            assert!(arrays[2].to_vec::<f32>().unwrap() == expected, "{}", seen.mapping());
            seen
        };
        for number in 0..4 {
            let seen = run(options(|options| (options.fast_math, options.forced_mapping) = (true, Some(number))));
            assert!(seen.mapping().contains("matrix instructions on `f16`"), "{}", seen.mapping());
            let spills = seen.codes[0].resources().unwrap().spills;
            assert_eq!((seen.executed.bank_conflicts, spills), (0, 0), "a[{left}], b[{right}]: {}", seen.mapping());
            tiles.insert(seen.codes[0].resources().unwrap().lds_bytes);
        }
        let obstacles = run(Options::default()).obstacles();
        assert!(obstacles.contains("matrix instructions under `reorder` or `fast_math`"), "{obstacles}");
    }
    assert_eq!(tiles.len(), 4);
}

#[test]
fn atomics_on_an_iterations_own_elements_are_plain_only_while_no_others_meet_them() {
    let text = "kernel k(a: mut [f32; n], b: mut [f32; n]) {
        parallel for i in 0..n { atomic_add(a[i], 1.0); atomic_add(b[i], 2.0); }
    }";
    for device in [emulator("gfx942"), cpu()] {
        let (kernel, zeros) =
            (kernel(&device, text, &Options::default()), || device.zeros(Scalar::F32, &[5000]).unwrap());
        let apart = [zeros(), zeros()];
        let seen = Seen::of(&kernel, &apart);
        assert!(seen.mapping().contains("needs no atomic") && seen.executed.atomics == 0);
        assert_eq!(apart[1].to_vec::<f32>().unwrap(), [2.0; 5000]);

        let one = zeros();
        assert_eq!(Seen::of(&kernel, &[one.slice(0, 0..5000, -1).unwrap(), one.clone()]).mapping(), "");
        assert_eq!(one.to_vec::<f32>().unwrap(), [3.0; 5000]);
    }
}
