//! Each hazard that software must handle, beside the nearest code that is right.

use wavefit_runtime::driver::FaultKind::Hazard;

use crate::assembly::{Run, run_with};
use crate::on_chips;
use crate::support::{Chip, GFX942, GFX1100, chip};

const GFX1201: Chip = chip("gfx1201", 32);

fn run(chip: Chip, code: &str) -> Run {
    let zeros: String = (2..12).map(|register| format!("v_mov_b32 v{register}, 0; ")).collect();
    let wait = if chip.processor().generation() < 12 { "s_waitcnt 0" } else { "s_wait_kmcnt 0" };
    let start = format!("{wait}; s_mov_b64 s[8:9], 0; s_mov_b64 vcc, 0; {zeros} s_nop 7");
    run_with(chip, &[], &format!("{start}; {code}"), |_| {})
}

#[track_caller]
fn passes(chip: Chip, code: &str) {
    run(chip, code).outcome.unwrap_or_else(|error| panic!("{code} on {chip}: {error}"));
}

const CMPX: &str = "v_cmpx_eq_u32 vcc, 0, v3";
const DPP: &str = "v_mov_b32_dpp v4, v2 row_shr:1";
const DOT: &str = "v_dot4_u32_u8 v2, v3, v3, v3";

/// Two instructions, and the wait states between them on gfx90a, gfx942 and gfx950.
const PAIRS: [(&str, &str, [u32; 3]); 22] = [
    ("v_readfirstlane_b32 s4, v12", "global_load_dword v2, v3, s[4:5]", [5; 3]),
    ("v_cmp_eq_u32 vcc, 0, v3", "v_div_fmas_f32 v2, v3, v3, v3", [4; 3]),
    ("v_readfirstlane_b32 s8, v3", "v_readlane_b32 s9, v3, s8", [4; 3]),
    ("v_readfirstlane_b32 s8, v3", "v_writelane_b32 v3, 0, s8", [4; 3]),
    ("v_mov_b32 v2, 1", DPP, [2; 3]),
    (CMPX, DPP, [5; 3]),
    ("global_store_dwordx4 v2, v[4:7], s[4:5]", "v_mov_b32 v7, 1", [1, 2, 2]),
    ("global_atomic_cmpswap_x2 v2, v[4:7], s[4:5]", "v_mov_b32 v7, 1", [1, 2, 2]),
    ("global_store_dwordx2 v2, v[4:5], s[4:5]", "v_mov_b32 v5, 1", [0; 3]),
    ("v_cmp_eq_u32 vcc, 0, v3", "v_cndmask_b32 v2, v3, v4, vcc", [0, 2, 2]),
    ("v_rcp_f32 v2, v3", "v_add_f32 v4, v2, v2", [0, 1, 1]),
    ("v_rcp_f32 v2, v3", "v_sqrt_f32 v4, v2", [0; 3]),
    ("v_mov_b32_sdwa v2, v3 dst_sel:WORD_0", "v_mov_b32 v2, 1", [0, 1, 1]),
    ("v_mad_u16 v2, v3, v3, v3 op_sel:[0,0,0,1]", "v_mov_b32 v4, v2", [0, 1, 1]),
    ("v_mov_b32 v2, 1", "v_readfirstlane_b32 s8, v2", [0, 1, 1]),
    (CMPX, "v_readfirstlane_b32 s8, v2", [0, 4, 4]),
    (DOT, "v_dot4_u32_u8 v2, v3, v3, v2", [0; 3]),
    (DOT, "v_dot4_u32_u8 v4, v2, v3, v3", [3; 3]),
    (DOT, "v_mov_b32 v2, 1", [3; 3]),
    ("s_mov_b32 m0, 0", "s_movrels_b32 s9, s8", [1; 3]),
    ("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 4, 2), 0", "s_getreg_b32 s8, hwreg(HW_REG_MODE)", [2; 3]),
    ("global_load_dword v2, v3, s[4:5]", "global_load_dword v3, v4, s[4:5]", [1; 3]),
];

fn needs_wait_states(chip: Chip, first: &str, then: &str, count: u32) {
    let apart = |count| match count {
        0 => format!("v_mov_b32 v12, s4; s_nop 7; {first}; {then}"),
        _ => format!("v_mov_b32 v12, s4; s_nop 7; {first}; s_nop {}; {then}", count - 1),
    };
    passes(chip, &apart(count));
    if let Some(fewer) = count.checked_sub(1) {
        run(chip, &apart(fewer)).stops(Hazard, &[&format!("after `{}", first.split(' ').next().unwrap())]);
    }
}

fn check(chip: Chip) {
    let column = ["gfx90a", "gfx942", "gfx950"].iter().position(|&name| name == chip.name).unwrap();
    PAIRS.iter().for_each(|(first, then, counts)| needs_wait_states(chip, first, then, counts[column]));
}

on_chips!(check: gfx90a 64, gfx942 64, gfx950 64);

#[test]
fn gfx950_swaps_lanes_only_after_a_pause() {
    needs_wait_states(chip("gfx950", 64), "v_mov_b32 v2, 1", "v_permlane16_swap_b32 v2, v4", 2);
    needs_wait_states(chip("gfx950", 64), CMPX, "v_permlane32_swap_b32 v2, v4", 4);
}

#[test]
fn wait_states_are_counted_along_the_path_taken() {
    let jump = "v_cmp_eq_u32 vcc, 0, v3; s_branch over; s_nop 7; over:";
    run(GFX942, &format!("{jump} v_cndmask_b32 v2, v3, v4, vcc")).stops(Hazard, &["vcc has 1 of the 2 wait states"]);
    passes(GFX942, &format!("{jump} s_mov_b32 s8, 0; v_cndmask_b32 v2, v3, v4, vcc"));
}

#[test]
fn a_clause_matters_only_where_it_can_be_replayed() {
    let clause = "s_load_dword s8, s[4:5], 0; s_load_dwordx2 s[4:5], s[0:1], 0";
    run(GFX942, clause).stops(Hazard, &["both reads and overwrites s4"]);
    passes(chip("gfx1030", 32), clause);
    run(GFX942, "global_load_dword v2, v1, s[4:5]; global_store_dword v1, v3, s[4:5]")
        .stops(Hazard, &["a store follows"]);
}

#[test]
fn gfx90a_does_not_shift_by_its_last_register() {
    let shift = |amount| {
        let directives = ["accum_offset 32"];
        run_with(chip("gfx90a", 64), &directives, &format!("v_lshlrev_b64 v[2:3], {amount}, v[2:3]"), |_| {})
    };
    shift("v31").stops(Hazard, &["v31, the wave's last register"]);
    shift("v23").outcome.unwrap();
}

#[test]
fn gfx1100_reads_a_transcendental_only_after_a_pause() {
    let apart = |between: &str| format!("v_rcp_f32 v2, v3; {between}; v_add_f32 v4, v2, v2");
    let (plain, transcendental) = ("v_mov_b32 v5, 0;", "v_exp_f32 v5, v6;");
    for between in [&plain.repeat(5), transcendental, "s_nop 15", "s_waitcnt_depctr 0x1fff"] {
        run(GFX1100, &apart(between)).stops(Hazard, &["reads v2", "va_vdst(0)"]);
    }
    for between in [&plain.repeat(6), &transcendental.repeat(2), "s_waitcnt_depctr 0xfff", "ds_swizzle_b32 v5, v6"] {
        passes(GFX1100, &apart(between));
    }
    passes(chip("gfx1151", 32), &apart(""));
}

#[test]
fn gfx11_does_not_forward_across_a_change_of_exec_at_64_lanes() {
    let code = |first: usize, second: usize| {
        let [first, second] = [first, second].map(|count| "v_mov_b32 v5, 0;".repeat(count));
        format!("v_mov_b32 v2, 1; {first} s_mov_b32 exec_lo, -1; v_mov_b32 v3, 1; {second} v_add_f32 v4, v2, v3")
    };
    let wide = chip("gfx1100", 64);
    run(wide, &code(0, 0)).stops(Hazard, &["before and after EXEC"]);
    run(wide, &code(2, 4)).stops(Hazard, &["before and after EXEC"]);
    passes(wide, &code(3, 0));
    passes(wide, &code(0, 5));
    passes(GFX1100, &code(0, 0));
}

#[test]
fn gfx11_waits_for_a_rewritten_mask_at_64_lanes() {
    let (wide, mask) = (chip("gfx1100", 64), "v_cndmask_b32 v2, v3, v4, s[8:9]");
    let code = |write, wait| format!("{mask}; {write}; {wait}; v_mov_b32 v2, s8");
    run(wide, &code("s_mov_b64 s[8:9], 1", "")).stops(Hazard, &["reads s8", "sa_sdst(0)"]);
    passes(wide, &code("s_mov_b64 s[8:9], 1", "s_waitcnt_depctr 0xfffe"));
    run(wide, &code("v_cmp_eq_u32 s[8:9], 0, v3", "s_waitcnt_depctr 0xfffe")).stops(Hazard, &["va_sdst(0)"]);
    passes(wide, &code("v_cmp_eq_u32 s[8:9], 0, v3", "s_waitcnt_depctr 0xf1ff"));
    passes(wide, &code("s_load_b64 s[8:9], s[4:5], 0; s_waitcnt 0; s_mov_b64 s[8:9], 1", ""));
    passes(wide, "v_mov_b32 v2, s8; s_mov_b64 s[8:9], 1; v_mov_b32 v2, s8");
    passes(GFX1100, "v_cndmask_b32 v2, v3, v4, s8; s_mov_b32 s8, 1; v_mov_b32 v2, s8");
}

#[test]
fn a_valu_must_part_a_permlane_from_a_cmpx() {
    for chip in [GFX1100, GFX1201, chip("gfx1250", 32)] {
        let code = |between| format!("v_cmpx_eq_u32 0, v3; {between}; v_permlanex16_b32 v2, v3, 0, 0");
        run(chip, &code("v_nop")).stops(Hazard, &["v_cmpx"]);
        passes(chip, &code("v_mov_b32 v3, v3"));
    }
}

#[test]
fn rdna4_waits_for_a_rewritten_sgpr_that_a_valu_has_read() {
    for (write, read, counter, wait) in [
        ("s_mov_b32 s8, 1", "s_mov_b32 s10, s8", "sa_sdst", 0xfffe),
        ("v_cmp_eq_u32 s8, 0, v3", "v_mov_b32 v2, s8", "va_sdst", 0xf1ff),
        ("v_cmp_eq_u32 vcc_lo, 0, v3", "v_cndmask_b32 v2, v3, v4, vcc_lo", "va_vcc", 0xfffd),
    ] {
        let code = |between: &str| format!("v_mov_b32 v2, s9; v_mov_b32 v2, vcc_lo; {write}; {between}; {read}");
        run(GFX1201, &code(&format!("s_wait_alu {}", 0xf1fc | !wait & 0xffff))).stops(Hazard, &[counter]);
        passes(GFX1201, &code(&format!("s_wait_alu {wait}")));
        passes(GFX1201, &code("s_load_b32 s11, s[4:5], 0"));
        passes(GFX1201, &format!("{write}; {read}"));
        passes(chip("gfx1250", 32), &code(""));
    }
}

#[test]
fn a_gfx11_pair_may_not_read_two_registers_of_one_parity_through_one_port() {
    let pair = |second: &str| format!("v_dual_add_f32 v8, v2, v3 :: {second}");
    run(GFX1100, &pair("v_dual_mul_f32 v9, v4, v6")).stops(Hazard, &["v2 and v4"]);
    run(GFX1100, &pair("v_dual_mul_f32 v9, 1.0, v5")).stops(Hazard, &["v3 and v5"]);
    run(chip("gfx1151", 32), &pair("v_dual_mov_b32 v9, v4")).stops(Hazard, &["v2 and v4"]);
    passes(GFX1100, &pair("v_dual_mul_f32 v9, v5, v4"));
    passes(GFX1100, &pair("v_dual_fmamk_f32 v9, v5, 0x41200000, v5"));
    passes(GFX1201, &pair("v_dual_mul_f32 v9, v4, v5"));
}
