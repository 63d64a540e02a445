//! Each matrix builtin of clang against plain Rust: exactly on small integers, and within its bound on other values.

use wavefit_amdgpu::CodeObject;
use wavefit_runtime::driver::{DeviceError, FaultKind};

use crate::matrix_cases::{BF16, Case, F16, F32, F64, Type, cases};
use crate::support::{Chip, Device, compile_hip};
use crate::{arguments, on_chips};

/// For each case, a kernel with one product, and one that uses its result in another and in a VALU.
pub fn compile(chip: Chip, cases: &[Case]) -> Vec<u8> {
    let kernels = cases.iter().enumerate().map(|(index, case)| {
        let call = format!("__builtin_amdgcn_{}", case.call);
        let start = "(void *x, void *y, void *z, void *d) { Loaded a{x}, b{y}, c{z};";
        format!(
            "KERNEL(64) single_{index}{start} store(d, {call}); }}
            KERNEL(64) chained_{index}{start}
                auto first = {call};
                {{ Reused<decltype(first)> a{{first}}; auto second = {call}; store(d, second + first); }}
            }}\n"
        )
    });
    compile_hip(chip, &format!("#include \"matrices.h\"\n{}", kernels.collect::<String>()), &[])
}

/// Where each element of a matrix is in memory, in which one lane's elements follow another's.
struct Packing {
    of: Type,
    offsets: Vec<Vec<usize>>,
    bytes: usize,
}

impl Packing {
    fn new(chip: Chip, of: Type, places: Vec<(Vec<usize>, usize)>) -> Packing {
        let in_lane = (places.iter().map(|place| place.1 + 1).max().unwrap() * of.bytes()).next_multiple_of(4);
        let offsets =
            places.iter().map(|(lanes, slot)| lanes.iter().map(|lane| lane * in_lane + slot * of.bytes()).collect());
        Packing { of, offsets: offsets.collect(), bytes: chip.lanes as usize * in_lane }
    }

    fn upload(&self, device: &Device, values: &[f64]) -> u64 {
        let (mut bytes, size) = (vec![0; self.bytes], self.of.bytes());
        for (offsets, &value) in self.offsets.iter().zip(values) {
            let code = self.of.encode(value).to_le_bytes();
            offsets.iter().for_each(|&offset| bytes[offset..][..size].copy_from_slice(&code[..size]));
        }
        device.upload(&bytes)
    }

    fn download(&self, device: &Device, address: u64) -> Vec<f64> {
        let bytes = device.download::<u8>(address, self.bytes);
        let code =
            |at: usize| bytes[at..][..self.of.bytes()].iter().rfold(0, |code, &byte| code << 8 | u64::from(byte));
        self.offsets.iter().map(|offsets| self.of.decode(code(offsets[0]))).collect()
    }
}

/// Runs a case on values from `draw`, and holds each error to `bound` times |c| + sum |a * b|.
fn compare(device: &Device, index: usize, case: &Case, bound: f64, mut draw: impl FnMut(Type) -> f64) {
    let (chip, side, depth) = (device.chip, case.side, case.depth);
    let packings = [0, 1, 2, 3].map(|operand| {
        let places = match operand {
            0 | 1 => (0..side * depth).map(|at| case.factor_place(chip, at / depth, at % depth)).collect(),
            _ => (0..side * side).map(|at| case.sum_place(chip, at / side, at % side)).collect(),
        };
        Packing::new(chip, case.types[operand], places)
    });
    let [a, b, c] = [0, 1, 2].map(|at| packings[at].offsets.iter().map(|_| draw(case.types[at])).collect::<Vec<_>>());
    let [x, y, z] = [(0, &a), (1, &b), (2, &c)].map(|(operand, values)| packings[operand].upload(device, values));
    let d = device.zeros::<u8>(packings[3].bytes);
    let outcome = device.launch(&format!("single_{index}"), 1, chip.lanes, &arguments![x, y, z, d]);
    outcome.unwrap_or_else(|error| panic!("{} on {chip}: {error}", case.call));

    for (at, actual) in packings[3].download(device, d).into_iter().enumerate() {
        let (i, j) = (at / side, at % side);
        let products = (0..depth).map(|k| case.sign * a[i * depth + k] * b[j * depth + k]);
        let terms = products.chain([(case.addend)(c[at])]);
        let (expected, size) = (terms.clone().sum::<f64>(), terms.map(f64::abs).sum::<f64>());
        let call = &case.call;
        assert!((actual - expected).abs() <= bound * size, "{call} on {chip}: D[{i}][{j}] is {actual}, not {expected}");
    }
}

/// The bounds of `docs/emulator.md`.
fn bound(chip: Chip, case: &Case) -> f64 {
    let (depth, unit) = (case.depth as f64, 2f64.powi(-24));
    let (units, steps) = match (chip.name, case.types[0].bytes()) {
        (_, 8) => return depth * 2f64.powi(-53),
        _ if case.call.contains("xf32") => return 2f64.powi(-9) + 7.0 * unit,
        (_, 4) | ("gfx950" | "gfx1250", _) => (depth, 1.0),
        ("gfx90a", _) => (6.0, 1.0),
        ("gfx942", 2) => (11.0, 1.0),
        ("gfx942", _) => (19.0, 1.0),
        ("gfx1201", _) => (10.0, 4.0),
        _ => (16.0, 8.0),
    };
    let narrowing = match case.types[3] {
        F16 => 2f64.powi(-11),
        BF16 => 2f64.powi(-7),
        _ => 0.0,
    };
    units * unit + steps * narrowing
}

/// LLVM pads no more than it must, so a pause that is one shorter is too short.
fn shorten_each_pause(chip: Chip, image: &[u8], cases: &[Case]) {
    const S_NOP: u32 = 0xbf80_0000;
    const V_NOP: u32 = 0x7e00_0000;
    let run = |image: &[u8], name: &str| {
        let device = Device::new(chip, image);
        let [inputs, output] = [(); 2].map(|()| device.zeros::<u32>(64 * 16));
        device.launch(name, 1, chip.lanes, &arguments![inputs, inputs, inputs, output])
    };
    let (object, mut caught) = (CodeObject::parse(image).unwrap(), 0);
    for (index, case) in cases.iter().enumerate() {
        let name = format!("chained_{index}");
        run(image, &name).unwrap_or_else(|error| panic!("{} on {chip}: {error}", case.call));
        let code = object.bytes_at(object.kernel(&name).unwrap().code.clone()).unwrap();
        // Kernels with the same code are the same case to the checker.
        let starts: Vec<_> = (0..image.len()).step_by(256).filter(|&at| image[at..].starts_with(code)).collect();
        for (at, word) in code.as_chunks().0.iter().enumerate() {
            let shorter = match u32::from_le_bytes(*word) {
                V_NOP => S_NOP,
                word if (S_NOP + 1..S_NOP + 16).contains(&word) => word - 1,
                _ => continue,
            };
            let mut image = image.to_vec();
            starts.iter().for_each(|start| image[start + 4 * at..][..4].copy_from_slice(&shorter.to_le_bytes()));
            let outcome = run(&image, &name);
            let is_caught = matches!(outcome, Err(DeviceError::Fault { kind: FaultKind::Hazard, .. }));
            assert!(is_caught, "{} on {chip}, with word {at} shortened: {outcome:?}", case.call);
            caught += 1;
        }
    }
    println!("{chip}: {} cases, and {caught} shortened pauses, all caught", cases.len());
    assert!(caught > 0);
}

fn check(chip: Chip) {
    let cases = cases(chip);
    let image = compile(chip, &cases);
    let (device, mut random) = (Device::new(chip, &image), fastrand::Rng::with_seed(5));
    // gfx11 is exact only where no sign differs.
    let least = if chip.processor().generation() == 11 { 0 } else { -2 };
    for (index, case) in cases.iter().enumerate() {
        compare(&device, index, case, 0.0, |of| match of {
            Type::Integer { bits: 8, signed: true } => random.i8(..).into(),
            Type::Integer { bits: 8, .. } => random.u8(..).into(),
            Type::Integer { .. } => random.i32(-1 << 30..1 << 30).into(),
            Type::Float { .. } => random.i32(least..=2).into(),
        });
        if matches!(case.types[0], Type::Integer { .. }) {
            continue;
        }
        compare(&device, index, case, bound(chip, case), |of| {
            // Doubles get no more bits than keep the reference exact.
            let Type::Float { mantissa, .. } = (if of == F64 { F16 } else { of }) else { unreachable!() };
            let significand = random.u32(1 << mantissa..2 << mantissa);
            let exponent = random.i32(if of == F32 || of == BF16 { -8..8 } else { -5..3 }) - mantissa as i32;
            f64::from(significand) * 2f64.powi(exponent) * if random.bool() { 1.0 } else { -1.0 }
        });
    }
    shorten_each_pause(chip, &image, &cases);
}

on_chips!(check: gfx90a 64, gfx942 64, gfx950 64, gfx1100 32, gfx1151 32, gfx1201 32, gfx1250 32);

mod wave64 {
    use super::check;
    crate::on_chips!(check: gfx1100 64, gfx1201 64);
}
