//! What compiled code does not pin down: modes, corners of the encodings, and the counts.

use wavefit_runtime::driver::Executed;

use crate::assembly::{LDS, STORE, run, run_on};
use crate::support::{GFX942, GFX1100, chip};

#[test]
fn the_denormal_mode_comes_from_the_descriptor_until_the_kernel_changes_it() {
    let double_then_halve = |chip, mode: u32, change: &str| {
        let (double, halve) =
            ("v_mov_b32 v2, 0x400000; v_mul_f32 v2, 2.0, v2", "v_mov_b32 v3, 0x800000; v_mul_f32 v3, 0.5, v3");
        let code = format!("{change}; {double}; {halve}; v_or_b32 v2, v2, v3");
        run_on(chip, &[&format!("float_denorm_mode_32 {mode}")], &format!("{code}; {STORE}"))
    };
    // Doubling shows whether a subnormal gets in, and halving whether one gets out.
    for (mode, expected) in [(0, 0), (1, 0x80_0000), (2, 0x40_0000), (3, 0xc0_0000)] {
        double_then_halve(GFX942, mode, "s_nop 0").stores(|_| expected);
        double_then_halve(GFX942, 3 - mode, &format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), {mode}"))
            .stores(|_| expected);
        double_then_halve(GFX1100, 3 - mode, &format!("s_denorm_mode {mode}")).stores(|_| expected);
    }
}

#[test]
fn both_halves_of_a_dual_instruction_read_before_either_writes() {
    let code = format!("v_mov_b32 v3, 7; v_mov_b32 v4, v0; v_dual_mov_b32 v3, v4 :: v_dual_mov_b32 v2, v3; {STORE}");
    run_on(GFX1100, &[], &code).stores(|_| 7);
}

/// The CDNA5 manual says so in "Inline Constants with Packed Math". LLVM 22 selects the low half.
#[test]
fn an_inline_constant_for_packed_bfloat16_is_in_the_high_half() {
    let add = |selects| run_on(chip("gfx1250", 32), &[], &format!("v_pk_add_bf16 v2, 0, 1.0 {selects}; {STORE}"));
    add("op_sel:[0,1]").stores(|_| 0x3f80_3f80);
    add("op_sel_hi:[1,0]").stores(|_| 0);
}

#[test]
fn instructions_are_counted_by_wave_and_atomics_by_lane() {
    let executed = run(&[LDS], "s_waitcnt 0; ds_write_b32 v1, v0; s_mov_b64 exec, 7; global_atomic_add v1, v0, s[4:5]");
    let Executed { instructions, scalar, vector, memory, atomics, .. } = executed.outcome.unwrap();
    assert_eq!([instructions, scalar, vector, memory, atomics], [14, 8, 2, 4, 6]);
}

#[test]
fn a_16_bit_result_clears_the_other_half_only_on_older_chips() {
    let code = format!("v_mov_b32 v2, -1; v_max_u16 v2, v0, v0; {STORE}");
    run_on(GFX942, &[], &code).stores(|word| word);
    run_on(chip("gfx1030", 32), &[], &code).stores(|word| 0xffff_0000 | word);
    let code = format!("v_mov_b32 v2, -1; v_mad_u16 v2, v0, 1, 0 op_sel:[0,0,0,1]; {STORE}");
    run_on(GFX942, &[], &code).stores(|word| word << 16 | 0xffff);
}

#[test]
fn a_half_register_load_clears_the_other_half_with_ecc() {
    let code = format!("v_mov_b32 v2, -1; global_load_short_d16 v2, v1, s[4:5]; {STORE}");
    run_on(GFX942, &[], &code).stores(|_| 0);
    run_on(chip("gfx900", 64), &[], &code).stores(|_| 0xffff_0000);
}

#[test]
fn sdwa_selects_parts_of_the_sources_and_the_destination() {
    let add = |unused| {
        let selects = format!("dst_sel:BYTE_1 dst_unused:UNUSED_{unused} src0_sel:BYTE_2 src1_sel:WORD_0");
        run(&[], &format!("v_mov_b32 v2, 0x12f03456; v_add_u32_sdwa v2, sext(v2), v0 {selects}; {STORE}"))
    };
    let sum = |word: u32| (word as i32 - 16) << 8;
    add("PAD").stores(|word| sum(word) as u32 & 0xff00);
    add("SEXT").stores(|word| sum(word) as u32);
    add("PRESERVE").stores(|word| sum(word) as u32 & 0xff00 | 0x12f0_0056);
}

#[test]
fn an_output_modifier_applies_before_the_clamp() {
    let code =
        format!("v_cvt_f32_u32 v2, v0; v_mov_b32 v3, 0x3c800000; v_fma_f32 v2, v2, v3, -0.5 clamp mul:2; {STORE}");
    run(&["ieee_mode 0"], &code).stores(|word| (word as f32 / 32.0 - 1.0).clamp(0.0, 1.0).to_bits());
}

#[test]
fn swaps_and_permutes_move_values_between_registers_and_lanes() {
    run(&[], &format!("v_mov_b32 v2, 9; v_swap_b32 v2, v0; v_add_u32 v2, v2, v0; {STORE}")).stores(|word| word + 9);
    run(&[], &format!("ds_permute_b32 v2, v1, v0 offset:4; {STORE}")).stores(|word| word & 64 | (word + 63) & 63);
    for size in [16, 32] {
        let code = format!("v_mov_b32 v2, -1; v_permlane{size}_swap_b32 v2, v0; {STORE}");
        run_on(chip("gfx950", 64), &[], &code).stores(|word| if word & size == 0 { u32::MAX } else { word - size });
    }
}

#[test]
fn gfx1250_takes_the_high_bits_of_vgprs_from_any_immediate_for_the_mode() {
    let code = "v_mov_b32 v2, 1; s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 0x1001; v_mov_b32 v2, 7
        s_set_vgpr_msb 1; v_add_nc_u32 v2, v2, v2; s_set_vgpr_msb 0; global_store_b32 v1, v2, s[4:5]";
    run_on(chip("gfx1250", 32), &["next_free_vgpr 272"], code).stores(|_| 7 + 1);
}
