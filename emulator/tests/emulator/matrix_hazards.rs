//! Each pause around a matrix instruction: the length that LLVM 22 gives it passes, and one less is a fault.

use wavefit_runtime::driver::FaultKind::Hazard;

use crate::assembly::run_with;
use crate::on_chips;
use crate::support::{Chip, chip};

/// `pause` is an instruction that counts for one.
#[track_caller]
fn needs(chip: Chip, first: &str, then: &str, pause: &str, count: usize) {
    let run = |count: usize| {
        let zeros: String = (2..28).map(|register| format!("v_mov_b32 v{register}, 0; ")).collect();
        let code = format!("{zeros} s_nop 7; {first}; {} {then}", format!("{pause};").repeat(count));
        run_with(chip, &["group_segment_fixed_size 512"], &code, |_| {})
    };
    run(count).outcome.unwrap_or_else(|error| panic!("{first}; {then} on {chip}: {error}"));
    if let Some(fewer) = count.checked_sub(1) {
        run(fewer).stops(Hazard, &[]);
    }
}

/// Each reads A and B from `v2` on, and C from `v20` on, and writes from `v4` on.
const HALF: &str = "v_mfma_f32_16x16x16f16 v[4:7], v[2:3], v[2:3], v[20:23]";
const WIDE: &str = "v_mfma_f32_32x32x8f16 v[4:19], v[2:3], v[2:3], 0";
const SINGLE: &str = "v_mfma_f32_16x16x4f32 v[4:7], v2, v3, v[20:23]";
const DOUBLE: &str = "v_mfma_f64_16x16x4f64 v[4:11], v[2:3], v[2:3], v[20:27]";

const READ: &str = "v_mov_b32 v2, v5";
const STORE: &str = "ds_write_b32 v1, v5";
const OVERLAP: &str = "v_mfma_f32_16x16x16f16 v[24:27], v[2:3], v[2:3], v[6:9]";
const OVERLAP_DOUBLE: &str = "v_mfma_f64_16x16x4f64 v[20:27], v[2:3], v[2:3], v[6:13]";

/// Two instructions, and the wait states between them on gfx90a, gfx942 and gfx950.
const PAIRS: &[(&str, &str, [usize; 3])] = &[
    ("v_mov_b32 v3, 0", HALF, [2; 3]),
    ("v_mov_b32 v23, 0", HALF, [2; 3]),
    ("v_mov_b32 v4, 0", HALF, [0; 3]),
    ("v_accvgpr_write_b32 a0, 0", "v_mfma_f32_16x16x4f32 a[0:3], v2, v2, a[0:3]", [2; 3]),
    ("v_cmpx_eq_u32 vcc, 0, v12", HALF, [4; 3]),
    (HALF, READ, [11, 7, 8]),
    (WIDE, READ, [19, 11, 12]),
    (SINGLE, READ, [11, 10, 10]),
    ("v_mfma_f32_32x32x2f32 v[4:19], v2, v3, 0", READ, [19, 18, 18]),
    (DOUBLE, READ, [11, 11, 19]),
    ("v_mfma_f32_16x16x16f16 a[0:3], v[2:3], v[2:3], 0", "v_accvgpr_read_b32 v2, a3", [11, 7, 8]),
    (HALF, STORE, [11, 7, 8]),
    (DOUBLE, STORE, [18; 3]),
    (HALF, "v_mov_b32 v7, 0", [11, 7, 8]),
    (HALF, "ds_read_b32 v7, v1", [11, 7, 8]),
    (DOUBLE, "v_mov_b32 v7, 0", [11; 3]),
    (HALF, "v_mov_b32 v3, 0", [0; 3]),
    (HALF, "v_mov_b32 v23, 0", [7, 3, 3]),
    (HALF, "ds_read_b32 v23, v1", [7, 3, 3]),
    (SINGLE, "v_mov_b32 v23, 0", [7, 0, 0]),
    (DOUBLE, "v_mov_b32 v23, 0", [0; 3]),
    (HALF, "v_mfma_f32_16x16x4f32 v[24:27], v2, v7, 0", [11, 7, 8]),
    (DOUBLE, "v_mfma_f32_16x16x4f32 v[24:27], v7, v2, 0", [11, 11, 19]),
    (HALF, "v_mfma_f32_16x16x16f16 v[24:27], v[2:3], v[2:3], v[4:7]", [0; 3]),
    (HALF, OVERLAP, [8, 5, 6]),
    (WIDE, OVERLAP, [16, 9, 10]),
    (HALF, OVERLAP_DOUBLE, [9, 5, 6]),
    (SINGLE, OVERLAP, [8, 0, 0]),
    (SINGLE, OVERLAP_DOUBLE, [9, 8, 8]),
    (DOUBLE, OVERLAP, [0; 3]),
    (DOUBLE, OVERLAP_DOUBLE, [9, 9, 17]),
    (DOUBLE, "v_fma_f64 v[12:13], v[2:3], v[2:3], v[2:3]", [2; 3]),
    ("v_mov_b32 v12, 0; v_mfma_f64_16x16x4f64 v[4:11], v[2:3], v[2:3], 0", "ds_write_b32 v1, v12", [1, 0, 0]),
];

fn check(chip: Chip) {
    let column = ["gfx90a", "gfx942", "gfx950"].iter().position(|&name| name == chip.name).unwrap();
    PAIRS.iter().for_each(|(first, then, counts)| needs(chip, first, then, "s_nop 0", counts[column]));
}

on_chips!(check: gfx90a 64, gfx942 64, gfx950 64);

#[test]
fn gfx908_pauses_around_its_accumulation_registers() {
    let (write, read) = ("v_accvgpr_write_b32 a0, v2", "v_accvgpr_read_b32 v5, a0");
    for (first, then, count) in
        [("v_mov_b32 v2, 1", write, 2), ("v_cmpx_eq_u32 vcc, 0, v3", write, 4), (write, read, 3), (read, STORE, 2)]
    {
        needs(chip("gfx908", 64), first, then, "s_nop 0", count);
    }
    needs(chip("gfx90a", 64), write, read, "s_nop 0", 0);
}

#[test]
fn a_valu_must_part_a_wmma_from_one_that_multiplies_its_result() {
    for (chip, last) in [(chip("gfx1100", 32), 7), (chip("gfx1201", 32), 3)] {
        let wmma =
            |d, a, c| format!("v_wmma_f32_16x16x16_f16 v[{d}:{}], v[{a}:{}], v[4:{}], {c}", d + 7, a + last, 4 + last);
        let first = format!("{}; s_nop 7", wmma(12, 4, "0"));
        needs(chip, &first, &wmma(20, 12, "0"), "v_nop", 1);
        needs(chip, &first, &wmma(20, 12, "0"), "v_mov_b32 v2, 0", 1);
        needs(chip, &first, &wmma(20, 4, "v[12:19]"), "v_nop", 0);
        needs(chip, &first, "v_mov_b32 v4, v12", "v_nop", 0);
    }
}

#[test]
fn gfx1250_runs_valus_beside_a_wmma() {
    let chip = chip("gfx1250", 32);
    for (first, valus) in [
        ("v_wmma_f32_16x16x32_f16 v[12:19], v[4:11], v[4:11], v[20:27]", 4),
        ("v_wmma_f32_16x16x64_fp8_bf8 v[12:19], v[4:11], v[4:11], v[20:27]", 4),
        ("v_wmma_i32_16x16x64_iu8 v[12:19], v[4:11], v[4:11], v[20:27]", 8),
        ("v_wmma_f32_16x16x4_f32 v[12:19], v[4:5], v[4:5], v[20:27]", 0),
    ] {
        for (then, count) in [
            ("v_mov_b32 v2, v19", valus),
            ("v_mov_b32 v19, 0", valus),
            ("v_mov_b32 v5, 0", valus),
            ("v_mov_b32 v20, v5", 0),
            ("ds_store_b32 v1, v19", 0),
            ("v_wmma_f32_16x16x32_f16 v[20:27], v[4:11], v[12:19], 0", valus + 1),
            ("v_wmma_f32_16x16x32_f16 v[12:19], v[4:11], v[4:11], v[12:19]", 0),
        ] {
            needs(chip, first, then, "v_nop", count);
        }
    }
}
