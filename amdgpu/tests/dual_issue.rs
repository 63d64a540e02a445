//! Holds the splitting of gfx11's dual-issue pairs to LLVM's assembler.

mod common;

use common::tool;
use wavefit_amdgpu::split_hazardous_pairs;

/// Instructions of each length, whose later words look like a hazardous pair's first.
const AROUND: &str = "
    s_mov_b32 s0, 0xc9060702
    s_add_u32 s0, s1, 0xc9060702
    s_setreg_imm32_b32 hwreg(HW_REG_MODE), 0xc9060702
    v_fmaak_f32 v0, v1, v2, 0xc9060702
    v_add_f32 v0, 0xc9060702, v1
    v_add3_u32 v0, v1, v2, 0xc9060702
    v_pk_add_u16 v0, 0xc9060702, v1
    v_mov_b32_dpp v0, v2 row_shr:7 row_mask:0xc bank_mask:0x9
    global_load_b32 v201, v2, s[6:7]
";

fn assemble(code: &str) -> Vec<u8> {
    let arguments = ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-filetype=obj", "-o=-"];
    tool("llvm-mc", &arguments, format!("{AROUND}{code}{AROUND}").as_bytes())
}

#[track_caller]
fn assert_becomes(pair: &str, expected: &str, is_safe: bool) {
    let mut object = assemble(pair);
    assert_eq!(split_hazardous_pairs(&mut object), is_safe, "{pair}");
    assert!(object == assemble(expected), "{pair} did not become {expected}");
}

#[test]
fn every_operation_keeps_its_meaning() {
    let halves = [
        "fmac_f32 v9, v4, v6",
        "fmaak_f32 v9, v4, v6, 0x41200000",
        "fmamk_f32 v9, v4, 0x41200000, v6",
        "mul_f32 v9, v4, v6",
        "add_f32 v9, 0x41200000, v5",
        "sub_f32 v9, s4, v5",
        "subrev_f32 v9, v4, v6",
        "mul_dx9_zero_f32 v9, v4, v6",
        "mov_b32 v9, v4",
        "cndmask_b32 v9, v4, v6",
        "max_f32 v9, v4, v6",
        "min_f32 v9, v4, v6",
        "dot2acc_f32_f16 v9, v4, v6",
        "add_nc_u32 v9, v4, v6",
        "lshlrev_b32 v9, 3, v5",
        "and_b32 v9, v4, v6",
    ];
    let pairs = halves.map(|half| format!("v_dual_add_f32 v8, v2, v3 :: v_dual_{half}\n"));
    let apart = halves.map(|half| format!("v_add_f32 v8, v2, v3\nv_{half}\n"));
    assert_becomes(&pairs.concat(), &apart.concat(), true);
}

#[test]
fn the_half_that_reads_the_others_destination_goes_first() {
    let pair = "v_dual_add_f32 v4, v2, v3 :: v_dual_mul_f32 v9, v4, v6";
    assert_becomes(pair, "v_mul_f32 v9, v4, v6\nv_add_f32 v4, v2, v3", true);
}

#[test]
fn a_safe_pair_stays() {
    let pair = "v_dual_add_f32 v8, v2, v3 :: v_dual_mul_f32 v9, v5, v4";
    assert_becomes(pair, pair, true);
}

#[test]
fn a_pair_that_cannot_be_split_is_reported() {
    let shared_literal = "v_dual_add_f32 v8, 0x41200000, v3 :: v_dual_mul_f32 v9, 0x41200000, v5";
    let exchange = "v_dual_add_f32 v4, v2, v9 :: v_dual_mul_f32 v9, v4, v6";
    for pair in [shared_literal, exchange] {
        assert_becomes(pair, pair, false);
    }
}
