//! Each kind of fault, from a few lines of assembly, beside the correct code that is nearest to it.

use wavefit_runtime::driver::FaultKind::*;

use crate::assembly::{LDS, STORE, run, run_on};
use crate::support::{GFX942, GFX1100, chip};

#[test]
fn an_access_outside_a_buffer_names_its_place_and_keeps_what_was_written() {
    let place =
        ["block (0, 0, 0), wave 1, lane 63", "global_store_dword v1, v0, s[4:5] offset:4", "[dc708004 00040001]"];
    let stopped = run(&[], "global_store_dword v1, v0, s[4:5] offset:4")
        .stops(BadAccess, &place)
        .stops(BadAccess, &["writes 4 bytes", "0 bytes past the end of the buffer of 512 bytes"]);
    assert_eq!(stopped.words[127], 126);

    run(&[], "global_load_dword v2, v1, s[4:5] offset:-8").stops(BadAccess, &["lane 0", "8 bytes before the start"]);
    run(&[], "global_load_dword v2, v1, s[4:5] offset:1").stops(BadAccess, &["reaching 1 bytes past the end"]);
    run(&[], "v_mov_b32 v1, -4; global_load_dword v2, v1, s[4:5]").stops(BadAccess, &["4294966780 bytes past the end"]);
    run(&[], "v_mov_b64 v[2:3], 0; flat_load_dword v2, v[2:3]").stops(BadAccess, &["null pointer"]);
    run(&[], "global_store_dword v1, v0, s[0:1]").stops(BadAccess, &["read-only", "kernarg segment"]);
    run(&[], "v_mov_b32 v1, 2; global_atomic_add v1, v0, s[4:5]").stops(BadAccess, &["no multiple of 4"]);
}

#[test]
fn a_scalar_load_may_end_past_its_buffer_if_those_bytes_go_unused() {
    let widened = |used| {
        run(&[], &format!("s_load_dwordx4 s[8:11], s[4:5], 500; v_mov_b32 v2, {used}; v_mov_b32 v1, 0; {STORE}"))
    };
    widened("s10").stores(|_| 0);
    widened("s11").stops(BadAccess, &["a scalar load read past the end"]);
    run(&[], "s_load_dword s8, s[4:5], 512").stops(BadAccess, &["0 bytes past the end"]);
}

#[test]
fn a_buffer_resource_drops_what_is_out_of_its_range() {
    let resource = |bytes| {
        format!("s_mov_b32 s6, {bytes}; s_mov_b32 s7, 0x20000; buffer_store_dword v0, v1, s[4:7], 0 offen offset:4")
    };
    run(&[], &resource(40)).stores(|word| if (1..10).contains(&word) { word - 1 } else { 0 });
    run(&[], &resource(4000)).stops(BadAccess, &["past the end"]);
}

#[test]
fn lds_scratch_registers_and_code_have_bounds_too() {
    run(&[LDS], "ds_write_b32 v1, v0 offset:4")
        .stops(BadAccess, &["LDS address 0x200", "512 bytes", "wave 1, lane 63"]);
    let scratch = ["private_segment_fixed_size 16", "enable_private_segment 1"];
    run(
        &scratch,
        &format!("scratch_store_dword off, v0, off offset:12; scratch_load_dword v2, off, off offset:12; {STORE}"),
    )
    .stores(|word| word);
    run(&scratch, "scratch_store_dword off, v0, off offset:16").stops(BadAccess, &["scratch address 0x10"]);
    run(&[], "v_mov_b32 v28, 0").stops(BadAccess, &["`v28` is beyond the 28"]);
    run(&[], "s_setpc_b64 s[4:5]").stops(BadAccess, &["where there is no code"]);
}

#[test]
fn what_is_unknown_is_a_fault_only_when_executed() {
    let matrix = "v_mfma_f32_4x4x1_16b_f32 v[4:7], v0, v0, 0";
    run(&[], matrix).stops(UnknownInstruction, &[matrix, "[d3c20004 02020100]"]);
    run(&[], ".long 0xffffffff").stops(UnknownInstruction, &["encoding", "[ffffffff]"]);
    run(&[], "v_mad_u32_u24 v2, v0, v0, v0 clamp").stops(UnknownInstruction, &["the modifier `clamp`"]);
    run(&[], "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 3").stops(UnknownInstruction, &["rounding mode"]);
    run(&[], &format!("s_branch over; {matrix}; .long 0xffffffff; over: v_mov_b32 v2, 5; {STORE}")).stores(|_| 5);
}

#[test]
fn a_loop_without_end_is_stopped() {
    run(&[], "again: s_branch again").stops(Runaway, &["10000 instructions", "--instruction-limit"]);
    run(&[], "again: s_barrier; s_branch again").stops(Runaway, &[]);
}

#[test]
fn a_trap_is_reported() {
    run(&[], "s_trap 2").stops(Trap, &["trap 2"]);
}

#[test]
fn an_undefined_register_is_a_fault_where_it_takes_effect() {
    run(&[], &format!("v_add_u32 v2, v9, v0; {STORE}")).stops(UndefinedRegister, &["stored to global memory", "v9"]);
    run(&[], "v_add_u32 v1, s9, v1; global_load_dword v2, v1, s[4:5]").stops(UndefinedRegister, &["an address", "s9"]);
    run(&[], "s_cmp_eq_u32 s9, 5; s_cbranch_scc1 0").stops(UndefinedRegister, &["a branch", "s9"]);
    run(&[], "v_cmpx_lt_f32 vcc, v9, v0").stops(UndefinedRegister, &["whether the lane is active", "v9"]);
    let one_lane_short = format!("s_mov_b64 exec, -2; v_mov_b32 v2, 1; s_mov_b64 exec, -1; {STORE}");
    run(&[], &one_lane_short).stops(UndefinedRegister, &["lane 0", "v2"]);
    let scratch = ["private_segment_fixed_size 16", "enable_private_segment 1"];
    run(&scratch, &format!("scratch_load_dword v2, off, off offset:8; {STORE}"))
        .stops(UndefinedRegister, &["scratch at 0x8"]);
    run_on(GFX1100, &[], &format!("v_mov_b16 v2.l, v0.l; {STORE}")).stops(UndefinedRegister, &["v2"]);
}

#[test]
fn undefined_bits_that_do_not_reach_the_result_are_no_fault() {
    for code in [
        "v_mov_b32 v2, 0; v_mad_u64_u32 v[2:3], vcc, v0, 1, v[2:3]",
        "s_mov_b64 vcc, 0; v_cndmask_b32 v2, v0, v9, vcc",
        "v_lshl_or_b32 v2, v9, 16, v0; v_and_b32 v2, 0xffff, v2",
        "v_sub_u32 v2, v9, v9; v_add_u32 v2, v2, v0",
        "s_andn2_b64 vcc, s[8:9], exec; v_cndmask_b32 v2, v0, v9, vcc",
        "v_writelane_b32 v9, 0, 3; v_readlane_b32 s8, v9, 3; v_add_u32 v2, s8, v0",
        "ds_write_b16 v1, v0; ds_read_b32 v2, v1; v_bfe_u32 v2, v2, 0, 16",
    ] {
        run(&[LDS], &format!("{code}; {STORE}")).stores(|word| word);
    }
}

/// This is what a wrong `amdgpu-no-*` attribute comes to: code that reads what its descriptor did not ask for.
#[test]
fn only_what_the_descriptor_asks_for_is_set_up() {
    let cases = [
        (GFX942, "system_sgpr_workgroup_id_y 1", "v_mov_b32 v2, s3", "s3"),
        (chip("gfx1201", 32), "system_sgpr_workgroup_id_y 1", "v_mov_b32 v2, ttmp7", "ttmp7"),
    ];
    for (chip, directive, code, register) in cases {
        run_on(chip, &[directive], &format!("{code}; {STORE}")).stores(|_| 0);
        run_on(chip, &[], &format!("{code}; {STORE}")).stops(UndefinedRegister, &[register]);
    }
}

#[test]
fn lds_that_was_never_written_is_a_fault_where_it_takes_effect() {
    run(&[LDS], &format!("ds_read_b32 v2, v1; {STORE}")).stops(UndefinedLds, &["LDS at", "never written"]);
    run(&[LDS], &format!("ds_add_u32 v1, v0; ds_read_b32 v2, v1; {STORE}")).stops(UndefinedLds, &[]);
}

#[test]
fn waves_need_a_barrier_between_their_accesses_to_the_same_lds() {
    let between =
        |first, middle, second| run(&[LDS], &format!("v_xor_b32 v3, 256, v1; {first}; {middle}; {second}; {STORE}"));
    let (write, read_other) = ("ds_write_b32 v1, v0", "ds_read_b32 v2, v3");
    between(write, "s_barrier", read_other).stores(|word| word ^ 64);
    between(write, "v_mov_b32 v2, 0", "ds_read_b32 v4, v3")
        .stops(LdsRace, &["LDS at 0x100 is written, but was read by wave 0"]);
    between(write, "v_mov_b32 v2, 0", "ds_write_b32 v3, v0").stops(LdsRace, &["was written by wave 0"]);
    let cleared = "v_mov_b32 v2, 0; ds_write_b32 v1, v2; s_barrier; ds_add_u32 v1, v0; ds_add_u32 v3, v0";
    between(cleared, "s_barrier", "ds_read_b32 v2, v1").stores(|word| word + (word ^ 64));
    between(cleared, "s_nop 0", "ds_read_b32 v2, v1").stops(LdsRace, &["atomically"]);
}

#[test]
fn a_read_of_lds_races_with_writes_until_the_next_barrier_however_much_is_read_after_it() {
    for reads in [1, 1500] {
        let read_own = format!(
            "s_mov_b32 s10, {reads}; again: ds_read_b32 v2, v1; s_sub_u32 s10, s10, 1; s_cmp_lg_u32 s10, 0; \
             s_cbranch_scc1 again"
        );
        let first_wave_reads = format!("s_cbranch_vccz over; ds_read_b32 v4, v3; {read_own}; over:");
        let filled = "v_xor_b32 v3, 256, v1; v_cmp_gt_u32 vcc, 64, v0; ds_write_b32 v1, v0; s_barrier";
        let between = |middle| {
            let overwrite = "ds_write_b32 v1, v0; ds_read_b32 v2, v1";
            run(&[LDS], &format!("{filled}; {first_wave_reads} {middle}; {overwrite}; {STORE}"))
        };
        between("s_barrier").stores(|word| word);
        between("s_nop 0").stops(LdsRace, &["LDS at 0x100", "by wave"]);
    }
}

#[test]
fn every_wave_must_reach_the_same_barrier() {
    let first_wave_skips = "v_cmp_gt_u32 vcc, 64, v0; s_cbranch_vccnz over; s_barrier";
    run(&[], &format!("{first_wave_skips}; over:")).stops(DivergentBarrier, &["wave 0 never reaches", "wave 1"]);
    run(&[], &format!("{first_wave_skips}; s_endpgm; over: s_barrier")).stops(DivergentBarrier, &["another barrier"]);
}

#[test]
fn every_thread_of_a_wave_must_reach_a_barrier() {
    run(&[], "v_cmpx_ne_u32 vcc, 70, v0; s_barrier").stops(DivergentBarrier, &["without 1 of", "wave 1, lane 6"]);
    run(&[], "v_cmpx_ne_u32 vcc, 70, v0; s_mov_b64 exec, -1; s_barrier").stores(|_| 0);
}
