//! What a launch knows buys leaner code, and an input that breaks a fact still gets the right answer.

use wavefit::{Array, Device, Kernel, Known, Options, Pass, Scalar, Shape};

use crate::support::{compile, cpu, emulator, example, hardware, kernel, options, parse, trace};

fn counting(device: &Device, length: usize) -> Array {
    device.upload(&Vec::from_iter(0..length as i32), &[length]).unwrap()
}

fn wide_accesses_have_a_right_tail(device: &Device) {
    let text =
        "kernel shift(start: i64, x: [i32; n], y: mut [i32; n]) { parallel for i in RANGE { y[i] += x[i] + 1; } }";
    for (range, start) in [("0..n", 0), ("start..n", 3)] {
        let shift = kernel(device, &text.replace("RANGE", range), &Options::default());
        for (offset, length, step) in [0, 1, 4].into_iter().flat_map(|offset| {
            [(4096, 1), (4100, 1), (4097, 1), (4099, 1), (1500, 2)].map(|(length, step)| (offset, length, step))
        }) {
            let (x, y) = (counting(device, 5000), device.zeros(Scalar::I32, &[5000]).unwrap());
            let [from, to] = [&x, &y].map(|array| array.view(offset, &[length], &[step]).unwrap());
            let widths = trace(&shift, &[start.into(), (&from).into(), (&to).into()]).widths;
            assert!(step != 1 || widths == [4] || device.info().id == "cpu", "{widths:?}");
            let mut expected = vec![0; 5000];
            (start..length as i64)
                .map(|i| offset + i as isize * step)
                .for_each(|at| expected[at as usize] = at as i32 + 1);
            assert!(y.to_vec::<i32>().unwrap() == expected, "{range}, {length} from {offset} by {step}");
        }
    }
}

fn a_reduction_into_its_own_input_is_not_gathered(device: &Device) {
    let text = "kernel total(x: [i32; n], sum: mut [i32; 1]) { parallel for i in 1..n { atomic_add(sum[0], x[i]); } }";
    let (total, x) = (kernel(device, text, &Options::default()), counting(device, 40_000));
    let (apart, inside) = (device.zeros(Scalar::I32, &[1]).unwrap(), x.slice(0, 0..1, 1).unwrap());
    let atomics = [&apart, &inside].map(|sum| trace(&total, &[(&x).into(), sum.into()]).atomics);
    assert_eq!([apart, inside].map(|sum| sum.to_vec::<i32>().unwrap()[0]), [799_980_000; 2]);
    assert!(!device.info().emulated || (atomics[0] <= 40_000 / 1024 && atomics[1] > atomics[0]), "{atomics:?}");
}

fn histograms_of_any_size_are_right(device: &Device) {
    let text = "kernel bins(x: [i32; n], counts: mut [i32; m]) { parallel for i in 0..n { atomic_add(counts[x[i] % (m as i32)], 1); } }";
    let (bins, x) = (kernel(device, text, &Options::default()), counting(device, 30_750));
    for (size, step, is_gathered) in [(10, 1, true), (1025, 1, false), (10, 3, false), (750, 1, true)] {
        let counts =
            device.zeros(Scalar::I32, &[size * step]).unwrap().slice(0, 0..size * step, step as isize).unwrap();
        let atomics = trace(&bins, &[(&x).into(), (&counts).into()]).atomics;
        assert_eq!(counts.to_vec::<i32>().unwrap(), vec![30_750 / size as i32; size]);
        assert!(!device.info().emulated || (atomics < 30_750 / 4) == is_gathered, "{size}: {atomics}");
    }
}

fn tables_under_a_stride_are_right(device: &Device) {
    let text = "kernel bins(x: [i32; n], sums: mut [f64; 5], least: mut [i32; m]) {
        parallel for i in 0..n grid(3) { atomic_add(sums[x[i] % 5], 0.5); atomic_min(least[x[i] % (m as i32)], -x[i]); }
    }";
    let (bins, x) = (kernel(device, text, &Options::default()), counting(device, 30_750));
    for size in [1, 10, 750] {
        let (sums, least) = (device.zeros(Scalar::F64, &[5]).unwrap(), device.zeros(Scalar::I32, &[size]).unwrap());
        assert_eq!(trace(&bins, &[(&x).into(), (&sums).into(), (&least).into()]).shapes, [Shape::Loop]);
        assert_eq!(sums.to_vec::<f64>().unwrap(), [3075.0; 5]);
        assert_eq!(least.to_vec::<i32>().unwrap(), Vec::from_iter((30_750 - size as i32..30_750).map(|last| -last)));
    }
}

fn counters_give_each_place_once(device: &Device) {
    let text = "kernel part(step: i64, x: [i32; h, w], ends: mut [i64; 2], all: mut [u32; 1], out: mut [i32; 2, n]) {
        parallel for (i, j) in (0..h, 0..w) {
            out[1, atomic_add(all[0], 1)] = x[i, j];
            if x[i, j] % 3 == 0 { out[0, atomic_add(ends[0], step) / step] = x[i, j]; }
            else { out[0, atomic_sub(ends[1], 1)] = x[i, j]; }
        }
    }";
    let part = kernel(device, text, &Options::default());
    for shape in [[1, 8192], [1, 8195], [7, 1040], [7, 1001]] {
        let length = shape[0] * shape[1];
        let x = device.upload(&Vec::from_iter(0..length as i32), &shape).unwrap();
        let (ends, all) =
            (device.upload(&[0, length as i64 - 1], &[2]).unwrap(), device.upload(&[0u32], &[1]).unwrap());
        let out = device.zeros(Scalar::I32, &[2, length]).unwrap();
        let arguments = [(1i64 << 33).into(), (&x).into(), (&ends).into(), (&all).into(), (&out).into()];
        let atomics = trace(&part, &arguments).atomics;
        let (thirds, others): (Vec<_>, Vec<_>) = (0..length as i32).partition(|value| value % 3 == 0);
        let (mut found, split) = (out.to_vec::<i32>().unwrap(), thirds.len());
        [0..split, split..length, length..2 * length].into_iter().for_each(|part| found[part].sort_unstable());
        assert!(found == [thirds, others, Vec::from_iter(0..length as i32)].concat(), "{shape:?}");
        assert_eq!(ends.to_vec::<i64>().unwrap(), [(split as i64) << 33, split as i64 - 1]);
        assert!(!device.info().emulated || shape != [1, 8192] || atomics <= 3 * 8192 / 256, "{atomics}");
    }
}

fn a_counter_does_not_overtake_a_read_of_itself(device: &Device) {
    let text = "kernel once(seen: [i32; 1], count: mut [i32; 1], out: mut [i32; n]) {
        parallel for i in 0..n { if i == 70 { let before = seen[0]; out[i] = 100 * before + atomic_add(count[0], 1); } }
    }";
    let (count, out) = (device.upload(&[7], &[1]).unwrap(), device.zeros(Scalar::I32, &[4096]).unwrap());
    kernel(device, text, &Options::default()).launch(&[(&count).into(), (&count).into(), (&out).into()]).unwrap();
    assert_eq!((out.to_vec::<i32>().unwrap()[70], count.to_vec::<i32>().unwrap()[0]), (707, 8));
}

fn a_counter_that_no_iteration_reaches_need_not_exist(device: &Device) {
    let text = "kernel never(count: mut [i32; m], x: mut [i32; n]) {
        parallel for i in 0..n { if x[i] < 0 { x[i] = atomic_add(count[100000], 1); } }
    }";
    let (count, x) = (device.upload(&[0], &[1]).unwrap(), counting(device, 4096));
    let seen = trace(&kernel(device, text, &Options::default()), &[(&count).into(), (&x).into()]);
    assert_eq!((seen.atomics, x.to_vec::<i32>().unwrap()), (0, Vec::from_iter(0..4096)));
}

fn division_by_an_argument_is_exact(device: &Device) {
    let text = "kernel divide(d: i32, x: [i32; n], q: mut [i32; 2, n]) { parallel for i in 0..n { q[0, i] = x[i] / d; q[1, i] = x[i] % d; } }";
    let edges = [0, 1, -1, 2, 3, 7, -7, 641, 65_536, 0x4000_0001, i32::MAX - 1, i32::MAX, i32::MIN + 1, i32::MIN];
    let (divide, x) = (kernel(device, text, &Options::default()), device.upload(&edges, &[edges.len()]).unwrap());
    let results = device.zeros(Scalar::I32, &[2, edges.len()]).unwrap();
    for divisor in edges {
        assert!(!trace(&divide, &[divisor.into(), (&x).into(), (&results).into()]).assembly.contains("rcp"));
        let quotients = edges.map(|value| if divisor == 0 { 0 } else { value.wrapping_div(divisor) });
        let remainders = edges.map(|value| if divisor == 0 { value } else { value.wrapping_rem(divisor) });
        assert_eq!(results.to_vec::<i32>().unwrap(), [quotients, remainders].concat(), "by {divisor}");
    }
}

fn bounds_past_32_bits_are_not_narrowed(device: &Device) {
    let text =
        "kernel far(start: i64, y: mut [i64; n]) { parallel for i in start..start + n { y[i - start] = i / 3; } }";
    let (far, y) = (kernel(device, text, &Options::default()), device.zeros(Scalar::I64, &[300]).unwrap());
    for start in
        [5, -150, (1 << 30) - 301, (1 << 30) - 100, (1 << 31) - 100, (1 << 32) - 100, -(1 << 40), i64::MAX - 300]
    {
        far.launch(&[start.into(), (&y).into()]).unwrap();
        assert_eq!(y.to_vec::<i64>().unwrap(), Vec::from_iter((start..start + 300).map(|i| i / 3)), "{start}");
    }
}

fn a_merged_read_is_split_off_when_arrays_overlap(device: &Device) {
    let text =
        "kernel add(by: [i32; 1], x: mut [i32; n]) { let step = by[0]; parallel for i in 0..n { x[i] += step; } }";
    let add = kernel(device, text, &Options::default());
    let (x, apart) = (device.upload(&[1; 3000], &[3000]).unwrap(), device.upload(&[1], &[1]).unwrap());
    assert_eq!(trace(&add, &[(&apart).into(), (&x).into()]).shapes.len(), 1);
    assert_eq!(trace(&add, &[(&x.slice(0, 0..1, 1).unwrap()).into(), (&x).into()]).shapes.len(), 2);
    assert_eq!(x.to_vec::<i32>().unwrap(), [4; 3000]);
}

fn break_each_fact(device: &Device) {
    wide_accesses_have_a_right_tail(device);
    a_reduction_into_its_own_input_is_not_gathered(device);
    histograms_of_any_size_are_right(device);
    tables_under_a_stride_are_right(device);
    counters_give_each_place_once(device);
    a_counter_does_not_overtake_a_read_of_itself(device);
    a_counter_that_no_iteration_reaches_need_not_exist(device);
    division_by_an_argument_is_exact(device);
    bounds_past_32_bits_are_not_narrowed(device);
    a_merged_read_is_split_off_when_arrays_overlap(device);
}

#[test]
fn on_the_emulator() {
    ["gfx803", "gfx942", "gfx1100"].map(emulator).iter().for_each(break_each_fact);
}

#[test]
fn on_the_cpu() {
    break_each_fact(&cpu());
}

#[test]
#[ignore = "needs a GPU, named by WAVEFIT_TEST_DEVICE"]
fn on_hardware() {
    break_each_fact(&hardware());
}

#[test]
#[ignore = "needs a GPU with 5 GiB free, named by WAVEFIT_TEST_DEVICE"]
fn more_than_2_to_the_32_elements_on_hardware() {
    let (device, length) = (hardware(), (1usize << 32) + 12_345);
    let text = "kernel fill(x: mut [u8; n], total: mut [u64; 1]) {
        parallel for i in 0..n { x[i] = (i % 251) as u8; }
        parallel for i in 0..n { atomic_add(total[0], (x[i] == (i % 251) as u8) as u64); }
    }";
    for width in [1, u32::MAX] {
        let (x, total) = (device.zeros(Scalar::U8, &[length]).unwrap(), device.zeros(Scalar::U64, &[1]).unwrap());
        trace(&kernel(&device, text, &options(|options| options.width = width)), &[(&x).into(), (&total).into()]);
        let end = length - 20_000..length;
        assert!(
            x.slice(0, end.clone(), 1).unwrap().to_vec::<u8>().unwrap().into_iter().eq(end.map(|i| (i % 251) as u8))
        );
        assert_eq!(total.to_vec::<u64>().unwrap(), [length as u64]);
    }
}

#[test]
fn a_short_last_block_takes_the_place_of_the_guard() {
    let device = emulator("gfx942");
    let text = "kernel count(x: mut [i32; h, w]) { parallel for (i, j) in (0..h, 0..w) { x[i, j] += 1; } }";
    for (without, shape) in [(vec![], Shape::Exact), (vec![Pass::ShortBlocks], Shape::Guard)] {
        let x = device.zeros(Scalar::I32, &[7, 101]).unwrap();
        let seen = trace(&kernel(&device, text, &options(|options| options.without = without)), &[(&x).into()]);
        assert_eq!((&seen.shapes[..], seen.assembly.contains("exec")), (&[shape][..], shape == Shape::Guard));
        assert_eq!(x.to_vec::<i32>().unwrap(), [1; 707]);
    }
}

#[test]
fn a_long_histogram_has_few_blocks_that_loop() {
    let (device, length) = (emulator("gfx1100"), (1 << 24) + 5);
    let (pixels, counts) = (device.zeros(Scalar::U8, &[length]).unwrap(), device.zeros(Scalar::I32, &[256]).unwrap());
    let histogram = Kernel::new(&device, &example("histogram"), "histogram", &Options::default()).unwrap();
    let seen = trace(&histogram, &[(&pixels).into(), (&counts).into()]);
    assert!(seen.shapes == [Shape::Loop] && seen.atomics < 1000, "{}", seen.atomics);
    assert_eq!(counts.to_vec::<i32>().unwrap()[..2], [length as i32, 0]);
}

#[test]
fn a_counter_takes_one_atomic_a_wave() {
    let device = emulator("gfx942");
    let text = "kernel keep(count: mut [i32; 1], kept: mut [i32; n]) { parallel for i in 0..n { kept[atomic_add(count[0], 1)] = 1; } }";
    let [count, kept] = [1, 640].map(|length| device.zeros(Scalar::I32, &[length]).unwrap());
    assert_eq!(trace(&kernel(&device, text, &Options::default()), &[(&count).into(), (&kept).into()]).atomics, 10);
    assert_eq!(kept.to_vec::<i32>().unwrap(), [1; 640]);
}

#[test]
fn a_pinned_value_is_built_in_and_checked_at_launch() {
    let device = emulator("gfx942");
    let pinned = options(|options| options.pinned = vec![("a".into(), 4f32.into()), ("n".into(), 64i64.into())]);
    let saxpy = Kernel::new(&device, &example("saxpy"), "saxpy", &pinned).unwrap();
    let [x, y, longer] = [64, 64, 65].map(|length| device.upload(&vec![1f32; length], &[length]).unwrap());
    assert!(trace(&saxpy, &[4f32.into(), (&x).into(), (&y).into()]).assembly.contains("4.0"));
    let error = saxpy.launch(&[5f32.into(), (&x).into(), (&y).into()]).unwrap_err();
    assert_eq!(error.to_string(), "`a` is pinned to 4.0, but the launch gives 5.0");
    assert!(saxpy.launch(&[4f32.into(), (&longer).into(), (&longer).into()]).is_err());
    assert_eq!(y.to_vec::<f32>().unwrap(), [5.0; 64]);
}

#[test]
fn preloaded_arguments_need_no_load_on_the_chips_that_have_it() {
    for (target, preloads) in [("gfx942", true), ("gfx1250", true), ("gfx1100", false)] {
        let (device, preload) = (emulator(target), options(|options| options.preload = true));
        let [with, without] = [&preload, &Options::default()].map(|options| {
            let code = compile(&example("saxpy"), target, options, &Known::new().size("n", 4096)).unwrap();
            code.tasks().next().unwrap().0.resources().unwrap().user_sgprs
        });
        assert_eq!(with > without, preloads, "{target}");
        let [x, y] = [(); 2].map(|()| device.upload(&[1f32; 4096], &[4096]).unwrap());
        trace(
            &Kernel::new(&device, &example("saxpy"), "saxpy", &preload).unwrap(),
            &[2f32.into(), (&x).into(), (&y).into()],
        );
        assert_eq!(y.to_vec::<f32>().unwrap(), [3.0; 4096]);
    }
}

#[test]
fn tasks_compiled_together_equal_those_compiled_alone() {
    let loops = (0..8).map(|step| format!("parallel for i in 0..n {{ x[i] = sin(x[i]) + {step}; }}"));
    let module = parse(&format!("kernel steps(x: mut [f32; n]) {{ {} }}", String::from_iter(loops)));
    let program = wavefit_compiler::Program::new(
        &module,
        "steps",
        "gfx942".parse().unwrap(),
        &options(|options| (options.cache, options.without) = (false, vec![Pass::Map])),
    )
    .unwrap();
    let choices = wavefit_runtime::predict(program.plan(), &[None, Some(4096)]).unwrap();
    let variants = Vec::from_iter(choices.iter().map(|choice| (choice.task, choice.variant)));
    let together = program.compile(&variants).unwrap().entries;
    assert_eq!(together.len(), 8);
    for (variant, entry) in variants.into_iter().zip(together) {
        assert!(program.compile(&[variant]).unwrap().entries[0].relocatable == entry.relocatable);
    }
}

/// The element need not exist, and where it does, it keeps its very bits.
#[test]
fn a_gathered_element_that_no_iteration_touched_is_left_alone() {
    for device in [cpu(), emulator("gfx942"), emulator("gfx1100")] {
        let label = device.zeros(Scalar::I64, &[5000]).unwrap();
        for (ty, fast_math) in [(Scalar::F32, true), (Scalar::F32, false), (Scalar::F64, true)] {
            let text = format!(
                "kernel k(which: i64, label: [i64; n], x: [{ty}; n], sum: mut [{ty}; m], least: mut [{ty}; m], bins: mut [{ty}; m]) -> bool {{
                    parallel for j in 0..m {{ sum[j] = -0.0; bins[j] = -0.0; }}
                    parallel for i in 0..n {{
                        if label[i] == which {{ atomic_add(sum[which], x[i]); atomic_min(least[which], x[i]); }}
                    }}
                    parallel for i in 0..n {{ if label[i] == which {{ atomic_sub(bins[i % m], x[i]); }} }}
                    return to_bits(sum[1]) != 0 && to_bits(bins[1]) != 0;
                }}"
            );
            let kernel = kernel(&device, &text, &options(|options| options.fast_math = fast_math));
            let [x, sum, least, bins] = [5000, 4, 4, 4].map(|length| device.zeros(ty, &[length]).unwrap());
            for which in [1, 1i64 << 40] {
                let arguments =
                    [which.into(), (&label).into(), (&x).into(), (&sum).into(), (&least).into(), (&bins).into()];
                assert_eq!(kernel.launch(&arguments).unwrap(), [true.into()], "{kernel:?} on {ty}");
            }
        }
    }
}
