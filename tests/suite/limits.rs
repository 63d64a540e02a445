//! What fits a limit works, and what does not gets a message of ours with its place.

use wavefit::{Error, KernelErrorKind, Known, Options};

use crate::support::{FAMILIES, compile, cpu, emulator, kernel, parse};

/// The message for a parallel loop whose body starts on line 2, unless it compiles.
fn refusal(target: &str, body: &str) -> Option<String> {
    let module = parse(&format!("kernel k(x: mut [f32; n]) {{ parallel for i in 0..n block(256) {{\n{body} }} }}"));
    let error = compile(&module, target, &Options::default(), &Known::new()).err()?;
    assert!(matches!(&error, Error::Kernel(own) if matches!(own.kind(), KernelErrorKind::Limit { .. })), "{error}");
    Some(error.to_string())
}

#[test]
fn private_memory_past_the_stack_names_its_array() {
    let body = |bytes: u32| format!("var t: [f32; {}]; t[i] = x[i]; x[i] = t[n - i];", bytes / 4);
    let limits = [("gfx942", 131_056), ("gfx1030", 262_112), ("gfx1100", 262_136), ("gfx1201", 2_097_144)];
    for (target, limit) in limits.into_iter().chain([("amdgcnspirv", 131_056), ("sm_80", 524_288)]) {
        assert_eq!(refusal(target, &body(limit - 32)), None);
        let expected = format!("test.wf:2:1: a thread's private memory, 4000000 bytes, exceeds the limit of {limit}");
        assert_eq!(refusal(target, &body(4_000_000)), Some(expected));
    }
    // LLVM adds a little of its own, and its limit is the one in our table.
    for (target, limit) in limits {
        assert!(refusal(target, &body(limit)).unwrap().ends_with(&format!("exceeds the limit of {limit}")));
    }
    assert_eq!(refusal("gfx942", "var t: [f32; 1000000]; t[7] = x[i]; x[i] = t[7] + t[8];"), None);
}

#[test]
fn shared_memory_counts_what_block_operations_need() {
    let tile = |bytes: u32| format!("shared t: [f32; {}]; t[i] = x[i]; barrier(); x[i] = t[n - i];", bytes / 4);
    assert_eq!(refusal("gfx950", &tile(80_000)), None);
    let message = refusal("gfx942", &tile(80_000)).unwrap();
    assert!(message.ends_with("shared memory, 80000 bytes on gfx942, exceeds the limit of 65536"), "{message}");
    for (target, limit) in [("gfx942", 65_536), ("gfx1250", 327_680), ("amdgcnspirv", 65_536), ("sm_80", 49_152)] {
        assert_eq!(refusal(target, &tile(limit)), None);
        assert_eq!(refusal(target, &(tile(limit - 512) + "x[i] = block_sum(x[i]);")), None);
        let message = refusal(target, &(tile(limit) + "x[i] = block_sum(x[i]);")).unwrap();
        assert!(message.starts_with("test.wf:2:1: the block's shared memory"), "{message}");
    }
}

#[test]
fn large_arrays_outside_parallel_loops_work_everywhere() {
    let text = "fn fresh(a: i64) -> i32 { var w: [i32; 200, 200]; w[a, a] += 7; return w[a, a] + w[199, 199]; }
    kernel k(a: i64, b: i64) -> i32 {
        var kept: [u8; 150001];
        var sum = 0i32;
        for round in 0..2 { var w: [i32; 40000]; w[39999 - a] += 100; sum += w[39999 - b] + fresh(a + round); }
        kept[150000] += 3;
        parallel for i in 0..2 { assert(kept[150000 * i] == 3 * i as u8); }
        var late: [i32; 40000];
        late[a] = 1000;
        return sum + late[b] + late[39999 - b] + kept[149999 + b] as i32;
    }";
    for device in FAMILIES.map(emulator).into_iter().chain([cpu()]) {
        let kernel = kernel(&device, text, &Options::default());
        for _ in 0..2 {
            assert_eq!(kernel.launch(&[1i64.into(), 1i64.into()]).unwrap(), [1217.into()], "{kernel:?}");
        }
    }
    let largest = "kernel k(a: i64) -> u8 { var w: [u8; 16777216]; w[a] = 2; return w[a] + w[a / 2]; }";
    let found = kernel(&emulator("gfx942"), largest, &Options::default()).launch(&[16_777_215i64.into()]);
    assert_eq!(found.unwrap(), [2u8.into()]);
    for (text, target) in [(text, "amdgcnspirv"), (largest, "sm_80")] {
        compile(&parse(text), target, &Options::default(), &Known::new()).unwrap();
    }
}

#[test]
fn a_block_long_enough_to_be_cut_computes_the_same() {
    const STEPS: u32 = 300;
    // Each step has a value that lives to the end, one that could be deferred, a load and a store.
    let step = |j: u32| format!("let a{j} = (v * 3 + x[i, {j}]) ^ (w + {j}); v += a{j} >> 3; x[i, {j}] = v;");
    let total = Vec::from_iter((0..STEPS).map(|j| format!("a{j}"))).join(" ^ ");
    let text = format!(
        "kernel k(x: mut [u32; n, {STEPS}]) {{ parallel for i in 0..n {{
            var v = 1u32;
            for round in 0..n / 35 {{ let w = (i + round) as u32; {} v ^= {total}; }}
            x[i, 0] = v;
        }} }}",
        String::from_iter((0..STEPS).map(step))
    );
    let input = Vec::from_iter((0..70 * STEPS).map(|place| place.wrapping_mul(0x9e37_79b9)));
    let mut expected = input.clone();
    for (i, row) in expected.chunks_mut(STEPS as usize).enumerate() {
        let mut v = 1u32;
        for round in 0..2 {
            let mut total = 0;
            for (j, element) in row.iter_mut().enumerate() {
                let a = v.wrapping_mul(3).wrapping_add(*element) ^ (i + round + j) as u32;
                v = v.wrapping_add(a >> 3);
                (*element, total) = (v, total ^ a);
            }
            v ^= total;
        }
        row[0] = v;
    }
    for device in ["gfx942", "gfx1100"].map(emulator) {
        let x = device.upload(&input, &[70, STEPS as usize]).unwrap();
        kernel(&device, &text, &Options::default()).launch(&[(&x).into()]).unwrap();
        assert!(x.to_vec::<u32>().unwrap() == expected, "{}", device.info().id);
    }
}
