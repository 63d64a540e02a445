//! What matrix instructions do besides multiplying: EXEC, undefined values, subnormals, and their registers.

use wavefit_runtime::driver::FaultKind::{
    BadAccess, DivergentBarrier, Hazard, MissingWait, UndefinedRegister, UnknownInstruction,
};

use crate::assembly::{LDS, Run, STORE, run_on, run_with};
use crate::support::{Chip, GFX942, GFX1100, chip};

const GFX90A: Chip = chip("gfx90a", 64);
const GFX950: Chip = chip("gfx950", 64);
const GFX1201: Chip = chip("gfx1201", 32);
const GFX1250: Chip = chip("gfx1250", 32);

const ONES: u32 = 0x3c00_3c00;

/// A product of this type, with A from `v4`, B from `v12`, and C and D from `v20`.
fn product(chip: Chip, of: &str) -> String {
    match chip.name {
        "gfx90a" if of == "bf16" => "v_mfma_f32_16x16x16bf16_1k v[20:23], v[4:5], v[12:13], v[20:23]".into(),
        "gfx1100" => format!("v_wmma_f32_16x16x16_{of} v[20:27], v[4:11], v[12:19], v[20:27]"),
        "gfx1201" => format!("v_wmma_f32_16x16x16_{of} v[20:27], v[4:7], v[12:15], v[20:27]"),
        "gfx1250" => format!("v_wmma_f32_16x16x32_{of} v[20:27], v[4:11], v[12:19], v[20:27]"),
        _ => format!("v_mfma_f32_16x16x16{of} v[20:23], v[4:5], v[12:13], v[20:23]"),
    }
}

/// Fills the registers of A, B and C with one word each, runs `code`, and stores `v20`.
fn run_filled(chip: Chip, directives: &[&str], words: [u32; 3], code: &str) -> Run {
    let fill: String = (4..28).map(|index| format!("v_mov_b32 v{index}, {};", words[(index - 4) / 8])).collect();
    run_on(chip, directives, &format!("{fill} {code}; v_mov_b32 v2, v20; {STORE}"))
}

#[track_caller]
fn gives(chip: Chip, words: [u32; 3], code: &str, expected: f32) {
    run_filled(chip, &[], words, code).stores(|_| expected.to_bits());
}

#[test]
fn exec_does_not_mask_a_product() {
    for chip in [GFX90A, GFX942, GFX950, GFX1100, GFX1201, GFX1250] {
        let set = if chip.lanes == 64 { "s_mov_b64 exec" } else { "s_mov_b32 exec_lo" };
        for mask in [0, 5] {
            let run =
                run_filled(chip, &[], [ONES, ONES, 0], &format!("{set}, {mask}; {}; {set}, -1", product(chip, "f16")));
            match chip == GFX1250 {
                true => drop(run.stops(DivergentBarrier, &["needs every lane"])),
                false => run.stores(|_| 16f32.to_bits()),
            }
        }
    }
}

#[test]
fn gfx11_needs_a_and_b_repeated() {
    let code = |register| format!("v_writelane_b32 {register}, 0, 19; {}", product(GFX1100, "f16"));
    run_filled(GFX1100, &[], [ONES, ONES, 0], &code("v5")).stops(Hazard, &["lanes 3 and 19 differ in A[3][2]"]);
    run_filled(GFX1100, &[], [ONES, ONES, 0], &code("v19")).stops(Hazard, &["B[14][3]"]);
}

#[test]
fn an_undefined_element_spoils_only_the_sums_that_it_is_in() {
    let spoil = |register, lane: u32, stored: &str| {
        let spoil = format!("s_lshl_b64 exec, 1, {lane}; v_mov_b32 {register}, v3; s_mov_b64 exec, -1");
        run_filled(
            GFX942,
            &[],
            [ONES, ONES, 0],
            &format!("{spoil}; {}; v_mov_b32 v20, {stored}", product(GFX942, "f16")),
        )
    };
    // Row 6 of D is the third register of lanes 16 to 31.
    spoil("v5", 32 + 6, "v22").stops(UndefinedRegister, &["v3, which was never written", "lane 16,"]);
    spoil("v5", 32 + 6, "v21").stores(|_| 16f32.to_bits());
    spoil("v12", 48 + 9, "v21").stops(UndefinedRegister, &["lane 9,"]);
    spoil("v23", 40, "v23").stops(UndefinedRegister, &["lane 40,"]);
    spoil("v23", 40, "v22").stores(|_| 16f32.to_bits());
}

#[test]
fn subnormals_are_flushed_by_family_and_type() {
    // Sixteen times the least subnormal times one, and a subnormal C.
    for (chip, keeps_f16, keeps_others) in
        [(GFX90A, false, false), (GFX942, true, true), (GFX1100, true, false), (GFX1201, true, true)]
    {
        let kept = |keeps, value: f32| if keeps { value } else { 0.0 };
        gives(chip, [0x0001_0001, ONES, 0], &product(chip, "f16"), kept(keeps_f16, 2f32.powi(-20)));
        gives(chip, [0x0001_0001, 0x4f80_4f80, 0], &product(chip, "bf16"), kept(keeps_others, 2f32.powi(-97)));
        gives(chip, [0, 0, 7], &product(chip, "f16"), kept(keeps_others, f32::from_bits(7)));
    }
    let single = "v_mfma_f32_16x16x4f32 v[20:23], v4, v12, v[20:23]";
    for (chip, when_flushing) in [(GFX90A, 0), (GFX942, 7)] {
        let words = [1, 1f32.to_bits(), 7];
        run_filled(chip, &["float_denorm_mode_32 3"], words, single).stores(|_| 11);
        run_filled(chip, &["float_denorm_mode_32 0"], words, single).stores(|_| when_flushing);
    }
}

#[test]
fn each_family_rounds_in_its_own_way() {
    // Each product is 1, and C is 2^24, where singles are 2 apart. A chain loses them all, and a step keeps them.
    let large = 2f32.powi(24);
    for (chip, kept) in [(GFX90A, 16.0), (GFX942, 16.0), (GFX950, 0.0), (GFX1100, 16.0), (GFX1201, 16.0)] {
        gives(chip, [ONES, ONES, large.to_bits()], &product(chip, "f16"), large + kept);
    }
    // The products 1 and -1 take turns. gfx11 makes each -1 too large by 2^-24, in eight steps.
    for (chip, error) in [(GFX942, 0.0), (GFX1100, 8.0 * 2f32.powi(-24)), (GFX1201, 0.0)] {
        gives(chip, [0xbc00_3c00, ONES, 0.5f32.to_bits()], &product(chip, "f16"), 0.5 - error);
    }
    // xf32 cuts 1 + 2^-10 - 2^-23 to 1.
    gives(GFX942, [0x3f80_1fff, 0x3f80_0000, 0], "v_mfma_f32_16x16x8_xf32 v[20:23], v[4:5], v[12:13], 0", 8.0);
}

#[test]
fn modifiers_reach_the_elements_that_they_name() {
    // A lane's even elements of A are 1, and its odd ones 2.
    let words = [0x4000_3c00, ONES, (-64f32).to_bits()];
    for (modifiers, sum) in [("neg_lo:[1,0,0]", -56.0), ("neg_hi:[0,1,0]", -72.0), ("neg_hi:[0,0,1]", 88.0)] {
        gives(GFX1201, words, &format!("{} {modifiers}", product(GFX1201, "f16")), sum);
    }
    let narrow = "v_wmma_f16_16x16x16_f16 v[20:27], v[4:11], v[12:19], v[20:27]";
    run_filled(GFX1100, &[], [ONES, ONES, 0x4400_4000], narrow).stores(|_| 0x4400_4c80);
    run_filled(GFX1100, &[], [ONES, ONES, 0x4400_4000], &format!("{narrow} op_sel:[0,0,1]")).stores(|_| 0x4d00_4000);

    let (bytes, words) =
        ("v_wmma_i32_16x16x16_iu8 v[20:27], v[4:7], v[12:15], v[20:27]", [0x0101_0101, !0, 0x7fff_ffff]);
    run_filled(GFX1100, &[], words, bytes).stores(|_| 0x7fff_ffff + 16 * 255);
    run_filled(GFX1100, &[], words, &format!("{bytes} clamp")).stores(|_| 0x7fff_ffff);
    // The products are 1, 1, -1 and -1, and the first two are lost.
    let signed = format!("{bytes} neg_lo:[1,1,0] clamp");
    run_filled(GFX1100, &[], [0xffff_0101, 0x0101_0101, 0x7fff_ffff], &signed).stores(|_| 0x7fff_fffd);
}

#[test]
fn other_forms_and_modifiers_are_unknown() {
    for (chip, code, phrase) in [
        (GFX90A, "v_mfma_f32_16x16x4f16 v[4:19], v[0:1], v[0:1], 0", "the instruction"),
        (GFX942, "v_mfma_f32_16x16x4_4b_f16 v[4:19], v[0:1], v[0:1], 0", "the instruction"),
        (GFX942, "v_smfmac_f32_16x16x32_f16 v[4:7], v[0:1], v[0:3], v1", "the instruction"),
        (GFX942, "v_mfma_f32_16x16x4_f32 v[4:7], v0, v0, 0 blgp:1", "`blgp:1`"),
        (GFX950, "v_mfma_f32_16x16x128_f8f6f4 v[8:11], v[0:7], v[0:7], 0", "the instruction"),
        (GFX1100, "v_wmma_i32_16x16x16_iu4 v[8:15], v[0:1], v[0:1], 0", "the instruction"),
        (GFX1201, "v_wmma_f32_16x16x16_fp8_fp8 v[8:15], v[0:1], v[0:1], v[8:15] neg_lo:[0,0,1]", "`neg_lo"),
        (GFX1250, "v_wmma_f32_16x16x4_f32 v[8:15], v[0:1], v[0:1], 0 matrix_a_reuse", "`matrix_a_reuse`"),
    ] {
        run_on(chip, &[], code).stops(UnknownInstruction, &[phrase]);
    }
}

#[test]
fn accumulation_registers_are_registers_of_their_own() {
    for chip in [chip("gfx908", 64), GFX90A, GFX942, GFX950] {
        let read = format!("v_accvgpr_read_b32 v2, a1; {STORE}");
        run_on(chip, &[], &format!("v_accvgpr_write_b32 a1, v0; {read}")).stores(|thread| thread);
        run_on(chip, &[], &read).stops(UndefinedRegister, &["a1, which was never written"]);
        run_on(chip, &[], "v_accvgpr_write_b32 a32, 0").stops(BadAccess, &["`a32` is beyond"]);
    }
    for chip in [GFX90A, GFX942, GFX950] {
        let through_lds =
            "v_accvgpr_write_b32 a0, v0; v_accvgpr_mov_b32 a1, a0; ds_write_b32 v1, a1; ds_read_b32 a2, v1";
        let store = "global_store_dword v1, a2, s[4:5]";
        let run = |wait| run_with(chip, &[LDS], &format!("s_waitcnt 0; {through_lds}; {wait}; {store}"), |_| {});
        run("s_waitcnt lgkmcnt(0)").stores(|thread| thread);
        run("").stops(MissingWait, &["reads a2"]);

        let fill = "v_accvgpr_write_b32 a0, 2.0; v_mov_b32 v3, 0.5";
        run_on(chip, &[], &format!("{fill}; v_mfma_f32_16x16x4f32 a[0:3], a0, v3, 1.0; {store}"))
            .stores(|_| 5f32.to_bits());
        run_on(chip, &[], "v_mfma_f32_16x16x4f32 a[2:5], v0, v0, 0").stops(BadAccess, &["beyond the 4 such"]);
    }
}

/// Each lane's address is a row of a tile, or a part of one, and each lane gets a column.
#[test]
fn transposing_loads_turn_rows_into_columns() {
    type Start = fn(u32) -> u32;
    // The instruction, the bytes of an element and of a row of the tile, and where each lane's part of it starts.
    let loads: [(Chip, &str, u32, u32, Start); 4] = [
        (GFX950, "ds_read_b64_tr_b16 v[4:5]", 2, 32, |lane| 8 * lane),
        (GFX950, "ds_read_b64_tr_b8 v[4:5]", 1, 16, |lane| 8 * lane),
        (GFX1250, "ds_load_tr16_b128 v[4:7]", 2, 16, |lane| 16 * lane),
        (GFX1250, "ds_load_tr8_b64 v[4:5]", 1, 16, |lane| {
            128 * (lane / 16) + 16 * (lane / 8 % 2 * 4 + lane % 4) + 8 * (lane / 4 % 2)
        }),
    ];
    for (chip, load, element, row, start) in loads {
        // Each byte of LDS holds its own address, so the lanes wrap after two tiles of 128 bytes.
        let fill = "v_and_b32 v2, 0xff, v1; v_mul_lo_u32 v2, v2, s8; v_add_u32 v2, 0x03020100, v2";
        let fill = if chip == GFX1250 { fill.replace("v_add_u32", "v_add_nc_u32") } else { fill.into() };
        let barrier = if chip == GFX1250 { "s_barrier_signal -1; s_barrier_wait -1" } else { "s_barrier" };
        let addresses: String = (0..chip.lanes)
            .map(|lane| format!("s_mov_b32 s9, {}; v_writelane_b32 v3, s9, {lane};", start(lane) % 256))
            .collect();
        let prepare = format!("s_mov_b32 s8, 0x01010101; {fill}; ds_write_b32 v1, v2; {barrier}; {addresses}");
        let (columns, rows_in_word) = (row / element, 4 / element);
        for word in 0..2 {
            run_on(chip, &[LDS], &format!("{prepare} {load}, v3; v_mov_b32 v2, v{}; {STORE}", 4 + word)).stores(
                |thread| {
                    let top = thread / columns * 128 + thread % columns * element;
                    let address = |byte: u32| top + (word * rows_in_word + byte / element) * row + byte % element;
                    u32::from_le_bytes([0, 1, 2, 3].map(|byte| address(byte) as u8))
                },
            );
        }
        run_on(chip, &[LDS], &format!("s_mov_b32 exec_lo, 1; {load}, v1"))
            .stops(DivergentBarrier, &["needs every lane"]);
    }
}
