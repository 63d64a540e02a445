//! Sixteen kernels in HIP, compiled by clang with fast math, against plain Rust, at sizes that leave blocks part-full.

use std::array::from_fn;

use crate::support::{Chip, Device, chip, compile_hip};
use crate::{arguments, on_every_family};

type Check = fn(&Device);

const KERNELS: [(&str, Check); 16] = [
    ("black_scholes", black_scholes),
    ("dot", dot),
    ("fill_exact", fill_exact),
    ("group_offsets", group_offsets),
    ("histogram", histogram),
    ("jacobi", jacobi),
    ("llg_torque", llg_torque),
    ("mandelbrot", mandelbrot),
    ("matmul", matmul),
    ("max_abs", max_abs),
    ("nbody", nbody),
    ("particles_to_grid", particles_to_grid),
    ("rigid_step", rigid_step),
    ("saxpy", saxpy),
    ("select_and_scale", select_and_scale),
    ("spmv", spmv),
];

const N: usize = 777;
const BLOCKS: [usize; 2] = [N.div_ceil(256), 1];
const BLOCK: [u32; 2] = [256, 1];

/// For kernels that stride over 16-byte vectors: even of bytes, some threads take two, and a few elements are left over.
const LONG: usize = 8999;
const STRIDING_BLOCKS: [usize; 2] = [2, 1];
const STRIDE: u32 = STRIDING_BLOCKS[0] as u32 * BLOCK[0];

fn check_with(code: Chip, device: Chip, flags: &[&str]) {
    let source: String = KERNELS.iter().map(|(name, _)| format!("#include \"{name}.hip\"\n")).collect();
    let image = compile_hip(code, &source, &[flags, &["-ffast-math"]].concat());
    for seed in [None, Some(7)] {
        let device = Device::with_options(device, &image, |options| {
            (options.shuffle_seed, options.checks_global_races) = (seed, seed.is_some())
        });
        KERNELS.iter().for_each(|(_, check)| check(&device));
    }
}

fn check(chip: Chip) {
    check_with(chip, chip, &[]);
}

on_every_family!(check);

#[test]
fn generic_code_runs_on_a_member_of_its_family_and_on_the_generic_target() {
    let members = [("gfx9-generic", "gfx90c"), ("gfx9-4-generic", "gfx950"), ("gfx10-1-generic", "gfx1012")];
    let themselves = ["gfx10-3-generic", "gfx11-generic", "gfx12-generic"].map(|name| (name, name));
    for (generic, device) in members.into_iter().chain(themselves) {
        let lanes = if generic.starts_with("gfx9") { 64 } else { 32 };
        check_with(chip(generic, lanes), chip(device, lanes), &[]);
    }
}

/// Unoptimised code keeps every variable in scratch, behind flat pointers, and spills scalars to lanes.
#[test]
fn unoptimised_code_runs() {
    for chip in [chip("gfx900", 64), chip("gfx90a", 64), chip("gfx942", 64), chip("gfx1030", 32), chip("gfx1250", 32)] {
        check_with(chip, chip, &["-O0"]);
    }
}

#[test]
fn preloaded_arguments_arrive() {
    for chip in [chip("gfx942", 64), chip("gfx1250", 32)] {
        check_with(chip, chip, &["-mllvm", "-amdgpu-kernarg-preload-count=12"]);
    }
}

fn random(count: usize, low: f32, high: f32, seed: u64) -> Vec<f32> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| low + (high - low) * random.f32()).collect()
}

#[track_caller]
fn assert_close(device: &Device, address: u64, expected: &[f32]) {
    for (index, (actual, expected)) in device.download::<f32>(address, expected.len()).iter().zip(expected).enumerate()
    {
        let close = (actual - expected).abs() <= 1e-4 * (1.0 + expected.abs());
        assert!(close, "{}: element {index} is {actual}, not {expected}", device.chip);
    }
}

fn cross(a: [f32; 3], b: [f32; 3]) -> [f32; 3] {
    from_fn(|axis| a[(axis + 1) % 3] * b[(axis + 2) % 3] - a[(axis + 2) % 3] * b[(axis + 1) % 3])
}

fn black_scholes(device: &Device) {
    let (spot, strike, years) = (random(N, 5.0, 30.0, 1), random(N, 1.0, 100.0, 2), random(N, 0.25, 10.0, 3));
    let (rate, sigma, call) = (0.02f32, 0.3f32, device.zeros::<f32>(N));
    let inputs = [&spot, &strike, &years].map(|values| device.upload(values));
    device.run(
        "black_scholes",
        BLOCKS,
        BLOCK,
        &arguments![rate, sigma, inputs[0], inputs[1], inputs[2], call, N as i32],
    );
    let cdf = |d: f32| {
        let k = 1.0 / (1.0 + 0.2316419 * d.abs());
        let series =
            [1.3302745, -1.8212559, 1.7814779, -0.35656378, 0.31938154].iter().fold(0.0, |sum, c| k * (c + sum));
        let tail = 0.3989423 * (-0.5 * d * d).exp() * series;
        if d > 0.0 { 1.0 - tail } else { tail }
    };
    let price = |i: usize| {
        let spread = sigma * years[i].sqrt();
        let d = ((spot[i] / strike[i]).ln() + (rate + 0.5 * sigma * sigma) * years[i]) / spread;
        spot[i] * cdf(d) - strike[i] * (-rate * years[i]).exp() * cdf(d - spread)
    };
    assert_close(device, call, &from_fn::<_, N, _>(price));
}

fn dot(device: &Device) {
    // Terms near 1, so that the tolerance hides no missing one.
    let (x, y, total) = (random(LONG, 0.98, 1.02, 1), random(LONG, 0.98, 1.02, 2), device.zeros::<f32>(1));
    let arguments = arguments![device.upload(&x), device.upload(&y), total, LONG as u32, STRIDE];
    device.run("dot", STRIDING_BLOCKS, BLOCK, &arguments);
    assert_close(device, total, &[x.iter().zip(&y).map(|(x, y)| x * y).sum()]);
}

fn fill_exact(device: &Device) {
    let x = device.zeros::<f32>(512);
    device.run("fill_exact", [2, 1], BLOCK, &arguments![2.5f32, x]);
    assert_close(device, x, &[2.5; 512]);
}

fn group_offsets(device: &Device) {
    let lengths: [i64; N] = from_fn(|group| (group as i64 * 0x1234_5679) % (1 << 33));
    let offsets = device.upload(&[-1i64; N + 1]);
    device.run("group_offsets", [1, 1], BLOCK, &arguments![device.upload(&lengths), offsets, N as i32]);
    let expected: [i64; N + 1] = from_fn(|group| lengths[..group].iter().sum());
    assert_eq!(device.download::<i64>(offsets, N + 1), expected, "{}", device.chip);
}

fn histogram(device: &Device) {
    let (pixels, counts): ([u8; LONG], _) = (from_fn(|i| (i * i % 251) as u8), device.zeros::<i32>(256));
    let arguments = arguments![device.upload(&pixels), counts, LONG as u32, STRIDE];
    let executed = device.run("histogram", STRIDING_BLOCKS, BLOCK, &arguments);
    let expected: [i32; 256] = from_fn(|bin| pixels.iter().filter(|&&pixel| usize::from(pixel) == bin).count() as i32);
    assert_eq!(device.download::<i32>(counts, 256), expected, "{}", device.chip);
    assert_eq!(executed.atomics, u64::from(STRIDE));
}

fn jacobi(device: &Device) {
    const H: usize = 11;
    const W: usize = 71;
    let (from, to) = (random(H * W, -1.0, 1.0, 1), device.zeros::<f32>(H * W));
    device.run("jacobi", [2, 3], [64, 4], &arguments![device.upload(&from), to, H as i32, W as i32]);
    let inside = |at: usize| (1..H - 1).contains(&(at / W)) && (1..W - 1).contains(&(at % W));
    let average =
        |at| if inside(at) { 0.25 * (from[at - W] + from[at + W] + from[at - 1] + from[at + 1]) } else { 0.0 };
    assert_close(device, to, &from_fn::<_, { H * W }, _>(average));
}

fn llg_torque(device: &Device) {
    let (alpha, m, field) = (0.1f32, random(3 * N, -1.0, 1.0, 1), random(3 * N, -1.0, 1.0, 2));
    let torque = device.zeros::<f32>(3 * N);
    device.run(
        "llg_torque",
        BLOCKS,
        BLOCK,
        &arguments![alpha, device.upload(&m), device.upload(&field), torque, N as i32],
    );
    let component = |at: usize| {
        let [m, field] = [&m, &field].map(|values| from_fn(|axis| values[axis * N + at % N]));
        let precession = cross(m, field);
        -(precession[at / N] + alpha * cross(m, precession)[at / N]) / (1.0 + alpha * alpha)
    };
    assert_close(device, torque, &from_fn::<_, { 3 * N }, _>(component));
}

fn mandelbrot(device: &Device) {
    // With powers of two for sizes and few steps, no rounding decides whether a point escapes.
    let (limit, height, width, escape) = (9, 16, 32, device.zeros::<i32>(16 * 32));
    device.run("mandelbrot", [1, 4], [64, 4], &arguments![limit, escape, height, width]);
    let steps = |at: i32| {
        let c = (
            -2.0 + 3.0 * f64::from(at % width) / f64::from(width),
            -1.25 + 2.5 * f64::from(at / width) / f64::from(height),
        );
        let orbit = std::iter::successors(Some((0.0, 0.0)), |(x, y)| Some((x * x - y * y + c.0, 2.0 * x * y + c.1)));
        orbit.take(limit as usize).take_while(|(x, y)| x * x + y * y <= 4.0).count() as i32
    };
    let expected: Vec<_> = (0..height * width).map(steps).collect();
    assert_eq!(device.download::<i32>(escape, expected.len()), expected, "{}", device.chip);
}

fn matmul(device: &Device) {
    let (m, k, n) = (32, 48, 32);
    let (a, b, c) = (random(m * k, -1.0, 1.0, 1), random(k * n, -1.0, 1.0, 2), device.zeros::<f32>(m * n));
    device.run(
        "matmul",
        [n / 16, m / 16],
        [16, 16],
        &arguments![device.upload(&a), device.upload(&b), c, k as i32, n as i32],
    );
    let element = |at: usize| (0..k).map(|t| a[at / n * k + t] * b[t * n + at % n]).sum();
    assert_close(device, c, &(0..m * n).map(element).collect::<Vec<_>>());
}

fn max_abs(device: &Device) {
    // In a vector, and among the elements that are left over.
    for place in [LONG / 2, LONG - 1] {
        let (mut x, peak) = (random(LONG, -9.0, 5.0, 1), device.zeros::<f32>(1));
        x[place] = -9.5;
        device.run("max_abs", STRIDING_BLOCKS, BLOCK, &arguments![device.upload(&x), peak, LONG as u32, STRIDE]);
        assert_eq!(device.download::<f32>(peak, 1), [9.5], "{}", device.chip);
    }
}

fn nbody(device: &Device) {
    const BODIES: usize = 70;
    let (softening, at, mass) = (0.1f32, random(3 * BODIES, -1.0, 1.0, 1), random(BODIES, 0.5, 1.0, 2));
    let acceleration = device.zeros::<f32>(3 * BODIES);
    let arguments = arguments![softening, device.upload(&at), device.upload(&mass), acceleration, BODIES as i32];
    device.run("nbody", [1, 1], BLOCK, &arguments);
    let pull = |own: usize, other: usize| {
        let apart: [f32; 3] = from_fn(|axis| at[3 * other + axis] - at[own / 3 * 3 + axis]);
        mass[other] * apart[own % 3] * (apart.iter().map(|x| x * x).sum::<f32>() + softening).powf(-1.5)
    };
    assert_close(
        device,
        acceleration,
        &from_fn::<_, { 3 * BODIES }, _>(|own| (0..BODIES).map(|other| pull(own, other)).sum()),
    );
}

fn particles_to_grid(device: &Device) {
    const G: usize = 16;
    let (each, at, velocity) = (0.5f32, random(2 * N, 0.1, 0.85, 1), random(2 * N, -1.0, 1.0, 2));
    let (momentum, mass) = (device.zeros::<f32>(2 * G * G), device.zeros::<f32>(G * G));
    let arguments = arguments![each, device.upload(&at), device.upload(&velocity), momentum, mass, N as i32, G as i32];
    device.run("particles_to_grid", BLOCKS, BLOCK, &arguments);
    let spline = |position: f32, node: usize| match (position * G as f32 - node as f32).abs() {
        distance @ ..0.5 => 0.75 - distance * distance,
        distance => 0.5 * (1.5 - distance).max(0.0).powi(2),
    };
    let share = |p: usize, node: usize| each * spline(at[2 * p], node / G) * spline(at[2 * p + 1], node % G);
    assert_close(device, mass, &from_fn::<_, { G * G }, _>(|node| (0..N).map(|p| share(p, node)).sum()));
    let component = |index: usize| (0..N).map(|p| share(p, index / 2) * velocity[2 * p + index % 2]).sum();
    assert_close(device, momentum, &from_fn::<_, { 2 * G * G }, _>(component));
}

fn rigid_step(device: &Device) {
    const LINKS: usize = 2;
    const ENVS: usize = 300;
    let (dt, gravity) = (0.01f32, 9.81f32);
    let [inverse_mass, damping, restitution, radius] = [1, 2, 3, 4].map(|seed| random(LINKS, 0.2, 1.0, seed));
    let (inertia, floor) = (random(3 * LINKS, 0.5, 2.0, 5), random(ENVS, -1.0, 0.0, 6));
    let active: [u8; ENVS] = from_fn(|env| u8::from(env % 7 != 0));
    let [force, torque, mut pos, mut vel, mut spin] =
        [7, 8, 9, 10, 11].map(|seed| random(3 * LINKS * ENVS, -1.0, 1.0, seed));
    let (mut quat, mut energy, mut touching) =
        (random(4 * LINKS * ENVS, -1.0, 1.0, 12), vec![0.0; LINKS * ENVS], [0u8; LINKS * ENVS]);

    let upload = |values: &Vec<f32>| device.upload(values);
    let (state, contacts) = ([&pos, &vel, &spin, &quat, &energy].map(upload), device.upload(&touching));
    let mut pointers = Vec::from([&inverse_mass, &inertia, &damping, &restitution, &radius].map(upload));
    pointers.extend([device.upload(&active), upload(&floor), upload(&force), upload(&torque)].iter().chain(&state));
    let pointers = pointers.iter().flat_map(|pointer| pointer.to_le_bytes()).collect();
    let arguments = [arguments![dt, gravity], pointers, arguments![contacts, ENVS as i32]].concat();
    device.run("rigid_step", [2, LINKS], BLOCK, &arguments);

    for (link, env) in (0..LINKS * ENVS).map(|at| (at / ENVS, at % ENVS)).filter(|&(_, env)| active[env] != 0) {
        let (at3, at4) = (|axis| (link * 3 + axis) * ENVS + env, |axis| (link * 4 + axis) * ENVS + env);
        let (keep, moments, old) = (1.0 - dt * damping[link], &inertia[3 * link..], from_fn(|axis| spin[at3(axis)]));
        let gyro = cross(old, from_fn(|axis| moments[axis] * old[axis]));
        for (axis, at) in (0..3).map(at3).enumerate() {
            spin[at] = keep * (old[axis] + dt * (torque[at] - gyro[axis]) / moments[axis]);
            vel[at] = keep * (vel[at] + dt * (force[at] * inverse_mass[link] - if axis == 2 { gravity } else { 0.0 }));
            pos[at] += dt * vel[at];
        }
        if pos[at3(2)] < floor[env] + radius[link] {
            (pos[at3(2)], vel[at3(2)]) = (floor[env] + radius[link], restitution[link] * vel[at3(2)].abs());
            touching[link * ENVS + env] = 1;
        }
        let (w, real, vector): ([f32; 3], _, _) =
            (from_fn(|axis| spin[at3(axis)]), quat[at4(0)], from_fn(|axis| quat[at4(axis + 1)]));
        let turned: [f32; 4] = from_fn(|part| match part.checked_sub(1) {
            None => real - 0.5 * dt * (0..3).map(|axis| vector[axis] * w[axis]).sum::<f32>(),
            Some(axis) => vector[axis] + 0.5 * dt * (real * w[axis] + cross(vector, w)[axis]),
        });
        (0..4).for_each(|part| quat[at4(part)] = turned[part] / turned.iter().map(|x| x * x).sum::<f32>().sqrt());
        let kinetic =
            |axis: usize| 0.5 * (vel[at3(axis)].powi(2) / inverse_mass[link] + moments[axis] * w[axis].powi(2));
        energy[link * ENVS + env] = (0..3).map(kinetic).sum();
    }
    for (address, expected) in state.into_iter().zip([pos, vel, spin, quat, energy]) {
        assert_close(device, address, &expected);
    }
    assert_eq!(device.download::<u8>(contacts, LINKS * ENVS), touching, "{}", device.chip);
}

fn saxpy(device: &Device) {
    let (x, y) = (random(N, -1.0, 1.0, 1), random(N, -1.0, 1.0, 2));
    let result = device.upload(&y);
    device.run("saxpy", BLOCKS, BLOCK, &arguments![3.0f32, device.upload(&x), result, N as i32]);
    assert_close(device, result, &from_fn::<_, N, _>(|i| 3.0 * x[i] + y[i]));
}

fn select_and_scale(device: &Device) {
    let (mut x, count, kept) = (random(LONG, -1.0, 1.0, 1), device.upload(&[99]), device.zeros::<f32>(LONG));
    x[LONG - 1] = 0.5;
    device.run("clear_count", [1, 1], [1, 1], &arguments![count]);
    let arguments = arguments![0.25f32, device.upload(&x), count, kept, LONG as u32];
    device.run("select_above", [LONG.div_ceil(16 * 256), 1], BLOCK, &arguments);
    device.run("scale_kept", STRIDING_BLOCKS, BLOCK, &arguments![count, kept, STRIDE]);
    let mut expected: Vec<_> = x.iter().filter(|&&x| x > 0.25).map(|x| 2.0 * x).collect();
    let mut actual = device.download::<f32>(kept, device.download::<u32>(count, 1)[0] as usize);
    expected.sort_by(f32::total_cmp);
    actual.sort_by(f32::total_cmp);
    assert_eq!(actual, expected, "{}", device.chip);
}

fn spmv(device: &Device) {
    let starts: [i32; N + 1] = from_fn(|row| (0..row).map(|row| row as i32 % 5).sum());
    let columns: Vec<i32> = (0..starts[N]).map(|entry| entry * 31 % N as i32).collect();
    // Small whole numbers add exactly in any order.
    let (values, x): (Vec<f64>, [f64; N]) =
        ((0..starts[N]).map(|entry| (entry % 9).into()).collect(), from_fn(|i| i as f64));
    let y = device.upload(&[f64::NAN; N]);
    let arguments = arguments![
        device.upload(&starts),
        device.upload(&columns),
        device.upload(&values),
        device.upload(&x),
        y,
        N as i32
    ];
    device.run("spmv", BLOCKS, BLOCK, &arguments);
    let row =
        |row: usize| (starts[row] as usize..starts[row + 1] as usize).map(|k| values[k] * x[columns[k] as usize]).sum();
    assert_eq!(device.download::<f64>(y, N), from_fn::<f64, N, _>(row), "{}", device.chip);
}
