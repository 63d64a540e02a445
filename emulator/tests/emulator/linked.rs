//! Kernels that were compiled apart, and that Wavefit's linker put in one code object.

use crate::support::{Chip, Device, compile_hip};
use crate::{arguments, on_chips};

/// Every copy has a table, a variable and a function with the same local names, and all use the first's `total`.
const TASK: &str = r#"#include "device.h"
#define ON_DEVICE __attribute__((device))
#if NUMBER == 0
ON_DEVICE int total = 1000;
#else
extern ON_DEVICE __attribute__((visibility("hidden"))) int total;
#endif
static ON_DEVICE int calls;
static ON_DEVICE const int table[4] = {NUMBER, NUMBER + 10, NUMBER + 30, NUMBER + 70};
static ON_DEVICE __attribute__((noinline)) int look_up(int index) { return table[index] * (NUMBER + 2); }
KERNEL(4) NAME(int *out) {
    out[thread_x()] = look_up(thread_x());
    if (thread_x() == 0) out[4] = ++calls, out[5] = ++total;
}"#;

fn check(chip: Chip) {
    let objects = [0, 1, 2].map(|number| {
        let source = format!("#define NUMBER {number}\n#define NAME task_{number}\n{TASK}");
        compile_hip(
            chip,
            &source,
            &["-fgpu-rdc", "-c", "-Xclang", "-emit-obj", &format!("-cuid={number}"), "-fvisibility=hidden"],
        )
    });
    let device = Device::new(chip, &wavefit_amdgpu::link(&objects.each_ref().map(Vec::as_slice)).unwrap());
    let out = device.zeros::<i32>(6);
    for (total, (number, calls)) in (1001..).zip([(2, 1), (0, 1), (2, 2), (1, 1)]) {
        device.run(&format!("task_{number}"), [1, 1], [4, 1], &arguments![out]);
        let looked_up = [0, 10, 30, 70].map(|entry| (entry + number) * (number + 2));
        assert_eq!(device.download::<i32>(out, 6), [&looked_up[..], &[calls, total]].concat());
    }
}

on_chips!(check: gfx900 64, gfx942 64, gfx1100 32, gfx1250 32);
