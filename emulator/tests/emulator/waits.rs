//! The wait counters: each wait that is too weak beside the weakest that is enough.

use wavefit_runtime::driver::FaultKind::MissingWait;

use crate::assembly::{LDS, Run, run_with};
use crate::on_every_family;
use crate::support::{Chip, GFX942, GFX1100, chip};

/// `v[6:7]` points at the thread's word.
fn run(chip: Chip, code: &str) -> Run {
    let carry = if chip.lanes == 64 { "vcc" } else { "vcc_lo" };
    let add = if chip.name == "gfx803" { "v_add_u32" } else { "v_add_co_u32" };
    let start = format!("s_mov_b32 m0, -1; {}; {add} v6, {carry}, s4, v1; v_mov_b32 v7, s5", wait(chip, "kmcnt", 0));
    run_with(chip, &[LDS], &format!("{start}; {code}"), |_| {})
}

/// A counter has its name of gfx12.
fn wait(chip: Chip, counter: &str, count: u32) -> String {
    match (chip.processor().generation(), counter) {
        (12, _) => format!("s_wait_{counter} {count}"),
        (_, "loadcnt") => format!("s_waitcnt vmcnt({count})"),
        _ => format!("s_waitcnt lgkmcnt({count})"),
    }
}

fn check(chip: Chip) {
    let generation = chip.processor().generation();
    let global = |to| match generation {
        8 => format!("flat_load_dword {to}, v[6:7]"),
        _ => format!("global_load_dword {to}, v[6:7], off"),
    };
    let lds = |to| format!("{} {to}, v1", if generation < 11 { "ds_read_b32" } else { "ds_load_b32" });
    for (first, second, counter) in [(global("v2"), global("v3"), "loadcnt"), (lds("v2"), lds("v3"), "dscnt")] {
        let then = |count, code| run(chip, &format!("{first}; {second}; {}; {code}", wait(chip, counter, count)));
        then(2, "v_mov_b32 v4, v2").stops(MissingWait, &["reads v2", "cnt(1)", "after `"]);
        then(1, "v_mov_b32 v3, v2").stops(MissingWait, &["overwrites v3", "cnt(0)"]);
        then(1, "v_mov_b32 v2, v2").outcome.unwrap();
    }
    let scalar = |count| {
        let loads = "s_load_dword s8, s[4:5], 0; s_load_dword s9, s[4:5], 4";
        run(chip, &format!("{loads}; {}; s_mov_b32 s10, s8", wait(chip, "kmcnt", count)))
    };
    scalar(1).stops(MissingWait, &["reads s8", "cnt(0)"]);
    scalar(0).outcome.unwrap();

    let write = if generation < 11 { "ds_write_b32 v1, v0" } else { "ds_store_b32 v1, v0" };
    let barrier = if generation < 12 { "s_barrier" } else { "s_barrier_signal -1; s_barrier_wait -1" };
    run(chip, &format!("{write}; {barrier}")).stops(MissingWait, &["before this barrier"]);
    run(chip, &format!("{write}; {}; {barrier}", wait(chip, "dscnt", 0))).outcome.unwrap();
}

on_every_family!(check);

const LOAD: &str = "global_load_dword v2, v[6:7], off";

#[test]
fn stores_count_among_the_loads_only_before_gfx10() {
    let code = format!("{LOAD}; s_nop 0; global_store_dword v[6:7], v0, off; s_waitcnt vmcnt(1); v_mov_b32 v3, v2");
    run(GFX942, &code).outcome.unwrap();
    run(GFX1100, &code).stops(MissingWait, &["vmcnt(0)"]);
}

#[test]
fn a_load_may_follow_another_into_a_register_only_in_one_ordered_queue() {
    run(GFX942, &format!("{LOAD}; {LOAD}")).outcome.unwrap();
    run(GFX942, &format!("{LOAD}; ds_read_b32 v2, v1")).stops(MissingWait, &["overwrites v2"]);
    run(chip("gfx1201", 32), &format!("{LOAD}; {LOAD}")).stops(MissingWait, &["loadcnt(0)"]);
}

#[test]
fn a_flat_load_is_waited_for_where_it_went() {
    let from_lds = "s_mov_b64 s[8:9], src_shared_base; v_mov_b32 v6, v1; v_mov_b32 v7, s9";
    let flat =
        |start, wait| run(GFX942, &format!("{start}; flat_load_dword v2, v[6:7]; s_waitcnt {wait}; v_mov_b32 v3, v2"));
    flat("", "lgkmcnt(0)").stops(MissingWait, &["vmcnt(0)"]);
    flat(from_lds, "vmcnt(0)").stops(MissingWait, &["lgkmcnt(0)"]);
    flat(from_lds, "vmcnt(0) lgkmcnt(0)").outcome.unwrap();
}

#[test]
fn an_atomic_with_a_result_and_a_permute_are_loads() {
    run(GFX1100, "global_atomic_add_u32 v2, v[6:7], v0, off glc; s_waitcnt_vscnt null, 0; v_mov_b32 v3, v2")
        .stops(MissingWait, &["vmcnt(0)"]);
    run(GFX942, "ds_bpermute_b32 v2, v1, v0; s_barrier; v_mov_b32 v3, v2").stops(MissingWait, &["reads v2"]);
}

#[test]
fn the_halves_of_a_register_are_apart_from_gfx11_on() {
    let read = |half| run(GFX1100, &format!("global_load_d16_hi_b16 v0, v[6:7], off; v_mov_b16 v3.l, v0.{half}"));
    read("l").outcome.unwrap();
    read("h").stops(MissingWait, &["reads v0"]);
}

#[test]
fn a_combined_wait_has_a_field_for_each_counter() {
    let then = |counts, read| {
        run(
            chip("gfx1201", 32),
            &format!("{LOAD}; ds_load_b32 v3, v1; s_wait_loadcnt_dscnt {counts}; v_mov_b32 v4, {read}"),
        )
    };
    then("0x100", "v2").stops(MissingWait, &["loadcnt(0)"]);
    then("0x100", "v3").outcome.unwrap();
    then("0x1", "v3").stops(MissingWait, &["dscnt(0)"]);
}

#[test]
fn a_load_from_an_earlier_trip_of_a_loop_counts() {
    let again = "s_sub_u32 s8, s8, 1; s_cmp_lg_u32 s8, 0; s_cbranch_scc1 top";
    let trips = |trips, body| run(GFX942, &format!("s_mov_b32 s8, {trips}; top: {body}; {LOAD}; {again}"));
    trips(1, "v_mov_b32 v2, 0").outcome.unwrap();
    trips(2, "v_mov_b32 v2, 0").stops(MissingWait, &["overwrites v2"]);
    trips(900, "").outcome.unwrap();
}

#[test]
fn gfx1250_keeps_the_operands_of_an_access_until_it_is_translated() {
    let stores = "global_store_b32 v[6:7], v0, off; global_store_b32 v[6:7], v1, off";
    let then = |code| run(chip("gfx1250", 32), &format!("{stores}; {code}"));
    then("v_mov_b32 v0, 0").stops(MissingWait, &["overwrites v0", "xcnt(1)"]);
    then("s_wait_xcnt 1; s_mov_b32 exec_lo, 1").stops(MissingWait, &["overwrites exec", "xcnt(0)"]);
    then("global_atomic_add_u32 v[6:7], v0, off").stops(MissingWait, &["issued twice"]);
    for wait in
        ["s_wait_xcnt 1", "s_branch 1; s_nop 0", "s_set_vgpr_msb 0", "s_wait_storecnt 1", "s_load_b32 s8, s[4:5], 0"]
    {
        run(chip("gfx1250", 32), &format!("{stores}; {wait}; v_mov_b32 v0, 0")).outcome.unwrap();
    }
}
