//! The counts of segments and of bank conflicts.

use std::collections::HashSet;

use crate::arguments;
use crate::assembly::run_on;
use crate::support::{Chip, Device, GFX942, GFX1100, chip, compile_hip};

#[test]
fn segments_are_the_distinct_pieces_that_each_wave_touches() {
    let source = "#include \"device.h\"
        KERNEL(128) scatter(const int *places, char *out) {
            int place = places[thread_x()];
            uint4 value = place;
            if (place >= 0) __builtin_memcpy(out + place, &value, 16);
        }";
    let mut random = fastrand::Rng::with_seed(0);
    for chip in [GFX942, GFX1100] {
        let device = Device::new(chip, &compile_hip(chip, source, &[]));
        let mut patterns =
            [0, 16, 56, 64, 200].map(|step| Vec::from_iter((0..128).map(|lane| 4 + lane * step))).to_vec();
        patterns.extend([300, 9000].map(|end| Vec::from_iter((0..128).map(|_| random.i32(-end / 3..end)))));
        for places in patterns {
            let touched = |wave: &[i32]| {
                let bytes = wave.iter().filter(|&&place| place >= 0).flat_map(|&place| place..place + 16);
                bytes.map(|byte| byte / 64).collect::<HashSet<_>>().len() as u64
            };
            let arguments = arguments![device.upload(&places), device.zeros::<u8>(1 << 15)];
            let expected = 128 * 4 / 64 + places.chunks(chip.lanes as usize).map(touched).sum::<u64>();
            assert_eq!(device.run("scatter", [1, 1], [128, 1], &arguments).segments, expected, "{places:?}");
        }
    }
}

#[test]
fn a_scalar_load_counts_unless_it_reads_the_arguments() {
    let segments = |code| run_on(GFX942, &[], code).outcome.unwrap().segments;
    assert_eq!(["", "s_load_dword s8, s[4:5], 60", "s_load_dwordx2 s[8:9], s[4:5], 60"].map(segments), [0, 2, 4]);
}

#[test]
fn lanes_conflict_on_different_words_of_one_bank() {
    // Of the first wave alone.
    let conflicts = |chip: Chip, stride: u32, read: &str| {
        let code = format!("v_cmpx_gt_u32 vcc, 64, v0; v_mul_u32_u24 v1, {stride}, v0; {read}");
        run_on(chip, &["group_segment_fixed_size 32768"], &code).outcome.unwrap().bank_conflicts
    };
    let strides = [0, 1, 4, 8, 12, 64, 128, 132];
    assert_eq!(strides.map(|stride| conflicts(GFX942, stride, "ds_read_u8 v2, v1")), [0, 0, 0, 2, 0, 30, 62, 0]);
    assert_eq!([4, 8, 128].map(|stride| conflicts(chip("gfx950", 64), stride, "ds_read_b32 v2, v1")), [0, 1, 31]);
    assert_eq!([16, 32, 128].map(|stride| conflicts(GFX942, stride, "ds_read_b128 v[4:7], v1")), [0, 8, 56]);
    assert_eq!(conflicts(GFX942, 8, "ds_read2_b32 v[2:3], v1 offset1:1"), 4);
    assert_eq!(conflicts(GFX942, 128, "s_and_b64 exec, exec, 7; ds_add_u32 v1, v0"), 2);
}
