//! Races on global memory, each beside the code that synchronises.

use wavefit_runtime::driver::{DeviceError, FaultKind};

use crate::assembly::run_with;
use crate::support::{Chip, Device, GFX1100, compile_hip};
use crate::{arguments, on_chips};

/// A kernel's body, and what is said of its race. It runs as three blocks of 128 threads.
const KERNELS: [(&str, Option<&str>); 12] = [
    ("x[i] = x[i] + x[400];", None),
    ("((char *)x)[t % 64 * 6 + t / 64 * 3 + block_x()] = 1;", None),
    ("x[t] = i;", Some("was written by block")),
    ("x[i] = x[(i + 128) % 384] + 1;", Some("by block")),
    ("x[i] = x[5] + 1;", Some("global memory at")),
    ("x[i] = 1; x[400 + i] = x[i ^ 64];", Some("with no barrier between")),
    ("x[i] = 1; barrier(); x[400 + i] = x[i ^ 64];", None),
    ("int seen = x[i / 128 * 128]; barrier(); if (t == 0) x[i] = seen + 1;", None),
    (
        "x[400 + i] = atomic_add(x + t % 2, t) + __scoped_atomic_load_n(x, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE);",
        None,
    ),
    ("x[400 + i] = x[t]; atomic_add(x + t, 1);", Some("changed atomically")),
    (LAST_BLOCK_SUMS, None),
    ("\n#define __builtin_amdgcn_fence(...)\n", Some("by block")),
];

const LAST_BLOCK_SUMS: &str = r#"SHARED int arrived;
    x[i] = t;
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
    barrier();
    if (t == 0) { arrived = atomic_add(x + 400, 1); __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent"); }
    barrier();
    if (arrived == 2) x[401 + t] = x[t] + x[t + 128] + x[t + 256];"#;

fn check(chip: Chip) {
    let kernel = |(number, (body, _)): (usize, &(&str, _))| {
        let rest = if body.contains("#define") { LAST_BLOCK_SUMS } else { "" };
        format!("KERNEL(128) k{number}(int *x) {{ int t = thread_x(), i = block_x() * 128 + t; {body}{rest} }}\n")
    };
    let source: String = KERNELS.iter().enumerate().map(kernel).collect();
    let image = compile_hip(chip, &format!("#include \"device.h\"\n{source}"), &[]);
    for (is_asked_for, seed) in [(false, None), (true, None), (true, Some(1)), (true, Some(2))] {
        let device = Device::with_options(chip, &image, |options| {
            (options.checks_global_races, options.shuffle_seed) = (is_asked_for, seed);
        });
        for (number, (body, race)) in KERNELS.into_iter().enumerate() {
            let outcome = device.launch(&format!("k{number}"), 3, 128, &arguments![device.zeros::<i32>(800)]);
            match (outcome, race.filter(|_| is_asked_for)) {
                (Ok(_), None) => {}
                (Err(DeviceError::Fault { kind: FaultKind::GlobalRace, detail, .. }), Some(phrase))
                    if detail.contains(phrase) => {}
                (outcome, _) => panic!("{body} with {seed:?}: {outcome:?}"),
            }
        }
    }
}

on_chips!(check: gfx803 64, gfx90a 64, gfx942 64, gfx1030 32, gfx1100 32, gfx1201 32, gfx1250 32);

#[test]
fn in_a_wgp_a_barrier_orders_only_the_stores_that_were_waited_for() {
    let run = |mode, wait| {
        let code = format!(
            "s_waitcnt 0; global_store_b32 v1, v0, s[4:5]; {wait}; s_barrier; v_xor_b32 v1, 256, v1; \
             global_load_b32 v2, v1, s[4:5]"
        );
        run_with(GFX1100, &[&format!("workgroup_processor_mode {mode}")], &code, |options| {
            options.checks_global_races = true
        })
    };
    run(1, "").stops(FaultKind::GlobalRace, &["did not wait for its stores"]);
    run(1, "s_waitcnt_vscnt null, 0").stores(|word| word);
    run(0, "").stores(|word| word);
}
