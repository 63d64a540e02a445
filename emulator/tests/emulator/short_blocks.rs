//! Launches whose last block on an axis is short.

use std::array;

use wavefit_runtime::driver::{DeviceError, Dispatch};

use crate::support::{Chip, Device, GFX942, compile_hip};
use crate::{arguments, on_chips};

/// Each thread counts itself, and notes its lane and how many threads its block has. The first copies the sizes in the
/// hidden arguments and the dispatch packet.
const SOURCE: &str = r#"#include "device.h"
#define CONSTANT __attribute__((address_space(4)))
KERNEL(256) census(int *threads, int *sizes, int width, int height) {
    SHARED int present;
    int x = block_x() * __builtin_amdgcn_workgroup_size_x() + thread_x();
    int y = block_y() * __builtin_amdgcn_workgroup_size_y() + thread_y();
    int thread_z = __builtin_amdgcn_workitem_id_z();
    int z = __builtin_amdgcn_workgroup_id_z() * __builtin_amdgcn_workgroup_size_z() + thread_z;
    if ((thread_x() | thread_y() | thread_z) == 0) present = 0;
    barrier();
    atomic_add(&present, 1);
    barrier();
    int *mine = threads + 3 * ((z * height + y) * width + x);
    mine[0] += 1;
    mine[1] = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
    mine[2] = present;
    if (x | y | z) return;
    auto hidden = __builtin_amdgcn_implicitarg_ptr(), packet = __builtin_amdgcn_dispatch_ptr();
    for (int axis = 0; axis < 3; axis++) {
        sizes[axis] = ((CONSTANT int *)hidden)[axis];
        sizes[3 + axis] = ((CONSTANT short *)hidden)[6 + axis];
        sizes[6 + axis] = ((CONSTANT short *)hidden)[9 + axis];
        sizes[9 + axis] = ((CONSTANT short *)packet)[2 + axis];
        sizes[12 + axis] = ((CONSTANT int *)packet)[3 + axis];
    }
}"#;

/// What the threads noted, and the sizes.
fn census(device: &Device, items: [u32; 3], block: [u32; 3]) -> Result<(Vec<u32>, Vec<u32>), DeviceError> {
    let notes = 3 * items.iter().product::<u32>() as usize;
    let (threads, sizes) = (device.zeros::<u32>(notes), device.zeros::<u32>(15));
    let grid = array::from_fn(|axis| items[axis].div_ceil(block[axis]));
    let arguments = &arguments![threads, sizes, items[0], items[1]];
    device.dispatch("census", &Dispatch { grid, block, items: Some(items), dynamic_lds_bytes: 0, arguments })?;
    Ok((device.download(threads, notes), device.download(sizes, 15)))
}

fn expected_notes([width, height, depth]: [u32; 3], block: [u32; 3], lanes: u32) -> Vec<u32> {
    let notes = (0..width * height * depth).flat_map(|thread| {
        let at = [thread % width, thread / width % height, thread / width / height];
        let [x, y, z] = array::from_fn(|axis| at[axis] % block[axis]);
        let left = [width - (at[0] - x), height - (at[1] - y), depth - (at[2] - z)];
        let size: [u32; 3] = array::from_fn(|axis| left[axis].min(block[axis]));
        [1, ((z * size[1] + y) * size[0] + x) % lanes, size.iter().product()]
    });
    notes.collect()
}

fn check(chip: Chip) {
    let image = compile_hip(chip, SOURCE, &["-fno-offload-uniform-block"]);
    for seed in [None, Some(3)] {
        let device = Device::with_options(chip, &image, |options| options.shuffle_seed = seed);
        for (items, block, whole_blocks, seen_block, remainders) in [
            ([1000, 1, 1], [256, 1, 1], [3, 1, 1], [256, 1, 1], [232, 0, 0]),
            ([257, 1, 1], [256, 1, 1], [1, 1, 1], [256, 1, 1], [1, 0, 0]),
            ([70, 1, 1], [256, 1, 1], [1, 1, 1], [70, 1, 1], [0; 3]),
            ([149, 7, 1], [64, 4, 1], [2, 1, 1], [64, 4, 1], [21, 3, 0]),
            ([11, 3, 13], [8, 4, 8], [1, 1, 1], [8, 3, 8], [3, 0, 5]),
            ([32, 8, 1], [16, 4, 1], [2, 2, 1], [16, 4, 1], [0; 3]),
        ] {
            let (notes, sizes) = census(&device, items, block).unwrap();
            assert_eq!(sizes, [whole_blocks, seen_block, remainders, seen_block, items].concat(), "{items:?}");
            assert_eq!(notes, expected_notes(items, block, chip.lanes), "{items:?}");
        }
    }
}

on_chips!(check: gfx900 64, gfx942 64, gfx1030 32, gfx1100 64, gfx1201 32, gfx1250 32);

#[test]
fn a_kernel_marked_as_uniform_gets_only_whole_blocks() {
    let device = Device::new(GFX942, &compile_hip(GFX942, SOURCE, &[]));
    assert_eq!(census(&device, [128, 2, 1], [64, 2, 1]).unwrap().0, expected_notes([128, 2, 1], [64, 2, 1], 64));
    for items in [[127, 2, 1], [128, 3, 1], [5, 2, 1]] {
        let message = census(&device, items, [64, 2, 1]).unwrap_err().to_string();
        assert!(message.starts_with("`census` cannot be launched: it is marked as uniform"), "{message}");
    }
}
