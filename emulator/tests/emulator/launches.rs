//! The device around the kernels: memory, loading, the checks on a launch, and the order of waves.

use wavefit_amdgpu::Target;
use wavefit_emulator::{Emulator, EmulatorOptions};
use wavefit_runtime::driver::{DeviceError, Dispatch, Driver};

use crate::arguments;
use crate::support::{Device, GFX942, GFX1100, assemble, chip, compile_hip};

fn hip(source: &str) -> Vec<u8> {
    compile_hip(GFX942, &format!("#include \"device.h\"\n{source}"), &[])
}

#[test]
fn every_target_opens_under_its_own_id() {
    for target in Target::all().chain("gfx90a:xnack-".parse()) {
        let emulator = Emulator::new(target, EmulatorOptions::default()).unwrap();
        let info = emulator.info();
        assert_eq!((&info.id, info.target, info.emulated), (&format!("emu:{target}"), target.into(), true));
        assert_eq!((info.short_blocks, info.simds), (true, target.processor().typical_simds()));
    }
}

#[test]
fn code_for_another_target_and_unknown_kernels_are_refused() {
    let device = Device::new(GFX942, &assemble(GFX942, &[], "s_endpgm"));
    let refusal = device.emulator.load(&assemble(GFX1100, &[], "s_endpgm")).err();
    assert_eq!(
        refusal,
        Some(DeviceError::WrongTarget { code: GFX1100.target().into(), device: GFX942.target().into() })
    );
    assert!(matches!(device.emulator.load(b"not ELF").err(), Some(DeviceError::CodeObject(_))));
    assert_eq!(device.launch("other", 1, 1, &[0; 8]), Err(DeviceError::NoSuchFunction { symbol: "other".into() }));
}

#[test]
fn a_launch_that_hardware_would_refuse_is_refused() {
    let rdna4 = chip("gfx1201", 32);
    let device = Device::new(rdna4, &assemble(rdna4, &["group_segment_fixed_size 1024"], "s_endpgm"));
    let good =
        Dispatch { grid: [1; 3], block: [16, 16, 1], items: None, dynamic_lds_bytes: 63 << 10, arguments: &[0; 8] };
    assert_eq!(device.dispatch("test", &good).unwrap().instructions, 8);
    for (bad, phrase) in [
        (Dispatch { grid: [1, 0, 1], ..good }, "empty"),
        (Dispatch { block: [0, 1, 1], ..good }, "empty"),
        (Dispatch { block: [257, 1, 1], ..good }, "more than the kernel's 256"),
        (Dispatch { block: [u32::MAX; 3], ..good }, "more than the kernel's 256"),
        (Dispatch { grid: [1 << 28, 1, 1], ..good }, "2^32 - 1"),
        (Dispatch { grid: [1, 1, 65537], ..good }, "16 bits"),
        (Dispatch { items: Some([17, 16, 1]), ..good }, "do not make a grid"),
        (Dispatch { items: Some([16, 0, 1]), ..good }, "do not make a grid"),
        (Dispatch { items: Some([16, 16, 1]), grid: [2, 1, 1], ..good }, "do not make a grid"),
        (Dispatch { items: Some([0, 16, 1]), grid: [0, 1, 1], ..good }, "empty"),
        (Dispatch { arguments: &[0; 7], ..good }, "takes 8 bytes of arguments, but got 7"),
        (Dispatch { dynamic_lds_bytes: (63 << 10) + 1, ..good }, "65537 bytes of LDS"),
        (Dispatch { dynamic_lds_bytes: u32::MAX, ..good }, "bytes of LDS"),
    ] {
        let outcome = device.dispatch("test", &bad);
        assert!(
            matches!(&outcome, Err(DeviceError::BadLaunch { reason, .. }) if reason.contains(phrase)),
            "{outcome:?}"
        );
    }
}

#[test]
fn the_host_cannot_reach_outside_an_allocation_either() {
    let emulator = Emulator::new(GFX942.target(), EmulatorOptions::default()).unwrap();
    let (first, second) = (emulator.allocate(10).unwrap(), emulator.allocate(10).unwrap());
    assert!(first % 256 == 0 && first.abs_diff(second) >= 1 << 40);
    assert_eq!(emulator.allocate(u64::MAX), Err(DeviceError::OutOfMemory { bytes: u64::MAX }));
    // SAFETY: the emulator checks every address.
    unsafe {
        assert_eq!(emulator.write(first + 3, &[0; 8]), Err(DeviceError::BadAddress { address: first + 3, bytes: 8 }));
        assert!(emulator.read(u64::MAX, &mut [0; 8]).is_err());
        assert!(emulator.free(first + 1).is_err());
        emulator.free(first).unwrap();
        assert!(emulator.free(first).is_err());
        assert!(emulator.read(first, &mut [0]).is_err());
    }
}

#[test]
fn a_freed_buffer_is_a_fault_and_the_device_stays_usable() {
    let device = Device::new(GFX942, &hip("KERNEL(1) set(int *x) { *x = 5; }"));
    let (freed, live) = (device.zeros::<i32>(1), device.zeros::<i32>(1));
    // SAFETY: the emulator checks every address.
    unsafe { device.emulator.free(freed) }.unwrap();
    let message = device.launch("set", 1, 1, &arguments![freed]).unwrap_err().to_string();
    assert!(message.contains("has been freed"), "{message}");
    device.run("set", [1, 1], [1, 1], &arguments![live]);
    assert_eq!(device.download::<i32>(live, 1), [5]);
}

#[test]
fn a_huge_buffer_costs_only_the_pages_touched() {
    let source = "KERNEL(64) mark(char *x, long step) {
        long value = ~thread_x();
        __builtin_memcpy(x + thread_x() * step, &value, 8);
    }";
    let device = Device::new(GFX942, &hip(source));
    // The second lane's bytes lie across two pages.
    let (buffer, step) = (device.emulator.allocate(60 << 30).unwrap(), (900u64 << 20) - 3);
    device.run("mark", [1, 1], [64, 1], &arguments![buffer, step]);
    for lane in 0..64 {
        assert_eq!(device.download::<u64>(buffer + lane * step, 1), [!lane]);
    }
    assert!(matches!(device.emulator.allocate(5 << 30), Err(DeviceError::OutOfMemory { .. })));
}

#[test]
fn a_module_keeps_its_globals_between_launches() {
    let source = "__attribute__((device)) int calls = 40; KERNEL(1) count(int *out) { *out = ++calls; }";
    let device = Device::new(
        GFX942,
        &compile_hip(GFX942, &format!("#include \"device.h\"\n{source}"), &["-fvisibility=hidden"]),
    );
    let out = device.zeros::<i32>(1);
    for expected in [41, 42] {
        device.run("count", [1, 1], [1, 1], &arguments![out]);
        assert_eq!(device.download::<i32>(out, 1), [expected]);
    }
}

#[test]
fn a_seed_shuffles_blocks_and_waves_the_same_way_each_time() {
    let image = hip("KERNEL(BLOCK) queue(int *next, int *order) {
            if (thread_x() % 64 == 0) order[atomic_add(next, 1)] = element() / 64;
        }");
    let order = |seed| {
        let device = Device::with_options(GFX942, &image, |options| options.shuffle_seed = seed);
        let order = device.zeros::<i32>(48);
        device.run("queue", [12, 1], [256, 1], &arguments![device.zeros::<i32>(1), order]);
        device.download::<i32>(order, 48)
    };
    let (plain, mut shuffled) = (order(None), order(Some(1)));
    assert_eq!(plain, (0..48).collect::<Vec<_>>());
    assert_eq!(shuffled, order(Some(1)));
    assert_ne!(shuffled, order(Some(2)));
    assert!(!shuffled.iter().map(|wave| wave / 4).is_sorted(), "the blocks are in order");
    assert!(shuffled.chunks(4).any(|block| !block.is_sorted()), "the waves are in order");
    shuffled.sort_unstable();
    assert_eq!(shuffled, plain);
}

#[test]
fn a_wave_that_waits_for_a_later_one_does_not_starve_it() {
    let source = "KERNEL(128) wait(volatile int *flag) {
        if (thread_x() >= 64) flag[0] = 1;
        else { while (!flag[0]); flag[1] = 2; }
    }";
    let device = Device::new(GFX942, &hip(source));
    let flags = device.zeros::<i32>(2);
    device.run("wait", [1, 1], [128, 1], &arguments![flags]);
    assert_eq!(device.download::<i32>(flags, 2), [1, 2]);
}

#[test]
fn a_launch_has_three_dimensions_and_no_zeros_in_its_padding() {
    let source = "KERNEL(1) peek(short *out, char last) {
        typedef __attribute__((address_space(4))) short *Shorts;
        out[0] = ((Shorts)__builtin_amdgcn_dispatch_ptr())[1];
        out[1] = ((Shorts)__builtin_amdgcn_implicitarg_ptr())[32];
        out[2] = ((Shorts)__builtin_amdgcn_kernarg_segment_ptr())[5];
        out[3] = ((Shorts)__builtin_amdgcn_implicitarg_ptr())[12];
    }";
    let device = Device::new(GFX942, &hip(source));
    let out = device.zeros::<u16>(4);
    device.run("peek", [1, 1], [1, 1], &arguments![out, 0u8]);
    assert_eq!(device.download::<u16>(out, 4), [3, 3, 0xa5a5, 0xa5a5]);
}
