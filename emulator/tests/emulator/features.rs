//! Scratch, indexed registers, calls, spills, long branches, cross-lane moves and ids: `hip/features.hip`.

use wavefit_runtime::driver::Dispatch;

use crate::support::{Chip, Device, compile_hip};
use crate::{arguments, on_every_family};

fn private_array(input: &[u32], thread: usize, length: usize, index: u32, narrow: fn(u32) -> u32) -> u32 {
    let (written, read) = (index as usize % length, index as usize / 256 % length);
    if written == read { 7 } else { narrow(input[thread + read]) }
}

fn collatz_steps(n: u32) -> u32 {
    if n <= 1 { 0 } else { 3 ^ (1 + collatz_steps(if n % 2 == 1 { 3 * n + 1 } else { n / 2 })) }
}

/// The kernels add their terms with the odd numbers for weights.
fn weighted(terms: &[u32]) -> u32 {
    terms.iter().zip((1..).step_by(2)).fold(0, |sum, (term, weight)| sum.wrapping_add(term.wrapping_mul(weight)))
}

fn check(chip: Chip) {
    let device = Device::new(chip, &compile_hip(chip, "#include \"features.hip\"", &[]));
    let mut random = fastrand::Rng::with_seed(3);
    let input: &[u32; 600] = &std::array::from_fn(|_| random.u32(..));
    let expect = |kernel: &str, word: &dyn Fn(usize) -> u32| {
        let out = device.zeros::<u32>(256);
        device.run(kernel, [1, 1], [256, 1], &arguments![device.upload(input), out]);
        for (thread, actual) in device.download::<u32>(out, 256).into_iter().enumerate() {
            assert_eq!(actual, word(thread), "thread {thread} of {kernel} on {chip}");
        }
    };

    expect("private_arrays", &|thread| {
        let own = |length, narrow| private_array(input, thread, length, input[thread], narrow);
        let words = [own(16, |x| x), own(100, |x| x), own(8, |x| x), private_array(input, thread, 12, input[0], |x| x)];
        words.into_iter().fold(own(90, |x| x as i8 as u32).wrapping_add(own(70, |x| x & 0xffff)), u32::wrapping_add)
    });
    let prime = |index: u32| [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41][index as usize % 13];
    expect("constant_table", &|thread| prime(input[thread]) * prime(input[0]));
    expect("calls_and_flat_pointers", &|thread| {
        input[thread].wrapping_add(input[thread] % 3 + thread as u32 + collatz_steps(input[thread] % 16))
    });
    expect("many_live_values", &|thread| {
        input[thread..][..300].iter().rfold(input[0], |hash, &value| (hash ^ hash >> 7).wrapping_add(value))
    });
    expect("long_branch", &|thread| {
        (0..input[0] % 2 + 2).fold(input[thread], |x, turn| x.wrapping_mul(3).wrapping_add(turn))
    });
    expect("early_end", &|thread| if thread < 128 { 2 } else { 1 });
    expect("narrow_lds", &|thread| {
        input[thread % 4 * 64 + thread / 4] as i8 as u32 ^ input[255 - thread] & 0xffff_0000
    });
    check_lanes(chip, input, &expect);
    check_geometry(&device);
}

fn check_lanes(chip: Chip, input: &[u32], expect: &impl Fn(&str, &dyn Fn(usize) -> u32)) {
    let (lanes, processor) = (chip.lanes as usize, chip.processor());
    let or_old = |thread: usize, writes: bool, from: usize| if writes { input[from] } else { !input[thread] };
    expect("rows", &|thread| {
        let (place, row, bank) = (thread % 16, thread % lanes / 16, thread / 4 % 4);
        weighted(&[
            input[thread ^ 3],
            or_old(thread, place >= 3, thread.wrapping_sub(3)),
            if place < 14 { input[thread + 2] } else { 0 },
            or_old(thread, row % 2 == 0, thread - place + (15 - place)),
            or_old(thread, bank == 1 || bank == 2, thread ^ 7),
            input[thread - place + (place + 11) % 16],
        ])
    });
    expect("across_rows", &|thread| {
        let (first, row) = (thread - thread % 64, thread % 64 / 16);
        weighted(&match processor.has_dpp_broadcast() {
            true => {
                [or_old(thread, row % 2 == 1, (thread / 16 * 16).wrapping_sub(1)), or_old(thread, row >= 2, first + 31)]
            }
            false => [input[thread ^ 31], input[thread ^ 7]],
        })
    });
    if processor.has_permlane64() && lanes == 64 {
        expect("across_halves", &|thread| input[thread ^ 32]);
    }
    expect("lanes", &|thread| {
        let (first, reach) = (thread - thread % lanes, if processor.permutes_across_halves() { lanes } else { 32 });
        let odd_before = input[first..thread].iter().map(|value| value % 2).sum();
        weighted(&[
            odd_before,
            input[first + 5],
            input[thread ^ 4],
            input[thread - thread % reach + input[thread] as usize % reach],
        ])
    });
}

fn check_geometry(device: &Device) {
    let (grid, block) = ([2, 3, 4], [5, 7, 3]);
    let [width, height, depth] = [0, 1, 2].map(|axis| grid[axis] * block[axis]);
    let out = device.zeros::<u32>((width * height * depth) as usize);
    device
        .dispatch("geometry", &Dispatch { grid, block, items: None, dynamic_lds_bytes: 0, arguments: &arguments![out] })
        .unwrap();
    let ids = |at: u32| {
        let place = [at % width, at / width % height, at / width / height];
        (0..3).map(|axis| ((place[axis] / block[axis]) << 12 | (place[axis] % block[axis])) << (4 * axis)).sum()
    };
    let expected: Vec<u32> = (0..width * height * depth).map(ids).collect();
    assert_eq!(device.download::<u32>(out, expected.len()), expected, "{}", device.chip);
}

on_every_family!(check);
