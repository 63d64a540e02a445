//! Whatever the code and the descriptor hold, a launch ends in a result or a typed error.

use std::collections::HashSet;
use std::env;

use wavefit_amdgpu::CodeObject;
use wavefit_emulator::{Emulator, EmulatorOptions};
use wavefit_runtime::driver::{DeviceError, Dispatch, Driver};

use crate::matrices;
use crate::matrix_cases::cases;
use crate::support::{Chip, assemble, compile_hip};
use crate::{arguments, on_chips};

const MARK: u32 = 0xbf80_0007;

fn position(image: &[u8], bytes: &[u8]) -> usize {
    image.windows(bytes.len()).position(|window| window == bytes).unwrap()
}

/// The words of real instructions, which are far likelier than random ones to decode once a few bits are changed.
fn real_code(chip: Chip) -> Vec<u8> {
    let sources = ["features", "rigid_step", "matmul", "particles_to_grid", "group_offsets", "spmv"];
    let source: String = sources.map(|name| format!("#include \"{name}.hip\"\n")).concat();
    let mut code = code_of(&compile_hip(chip, &source, &[]));
    if ["gfx950", "gfx1100", "gfx1250"].contains(&chip.name) {
        code.extend(code_of(&matrices::compile(chip, &cases(chip))));
    }
    code
}

fn code_of(image: &[u8]) -> Vec<u8> {
    let object = CodeObject::parse(image).unwrap();
    let kernels = object.kernels.iter().filter(|kernel| kernel.code.end - kernel.code.start < 4096);
    kernels.flat_map(|kernel| object.bytes_at(kernel.code.clone()).unwrap()).copied().collect()
}

fn check(chip: Chip) {
    // The registers get small numbers and addresses, so that memory instructions get further than their first check.
    let vectors = (1..28).map(|index| format!("v_lshlrev_b32 v{index}, {}, v0\n", index % 4));
    let scalars =
        (2..16).map(|pair| format!("s_load_dwordx2 s[{}:{}], s[0:1], {}\n", 2 * pair, 2 * pair + 1, pair % 2 * 8));
    let code =
        format!("{}.fill 4, 4, {MARK}\ns_endpgm\ns_endpgm\ns_endpgm", vectors.chain(scalars).collect::<String>());
    let template = assemble(chip, &["group_segment_fixed_size 0x1234"], &code);
    let (code_at, descriptor_at) =
        (position(&template, &MARK.to_le_bytes()), position(&template, &[0x34, 0x12, 0, 0, 0, 0, 0, 0]));
    let real = real_code(chip);

    let mut options = EmulatorOptions::default();
    options.instruction_limit = 400;
    let emulator = Emulator::new(chip.target(), options).unwrap();
    let buffer = emulator.allocate(4096).unwrap();
    let (mut random, mut outcomes) = (fastrand::Rng::with_seed(11), HashSet::new());
    for _ in 0..env::var("WAVEFIT_FUZZ_CASES").map_or(2500, |cases| cases.parse().unwrap()) {
        let mut image = template.clone();
        let code = &mut image[code_at..][..16];
        if random.u8(..4) == 0 {
            code.fill_with(|| random.u8(..));
        } else {
            code.copy_from_slice(&real[4 * random.usize(..real.len() / 4 - 4)..][..16]);
            (0..random.u8(..6)).for_each(|_| code[random.usize(..8)] ^= 1 << random.u8(..8));
        }
        if random.u8(..8) == 0 {
            (0..4).for_each(|_| image[descriptor_at + random.usize(..64)] ^= 1 << random.u8(..8));
        }
        let dispatch = Dispatch {
            grid: [1; 3],
            block: [random.u32(1..=70), 1, 1],
            items: None,
            dynamic_lds_bytes: 0,
            arguments: &arguments![buffer],
        };
        let function = emulator.load(&image).and_then(|module| module.function("test"));
        // SAFETY: the emulator checks every access.
        outcomes.insert(match function.and_then(|function| unsafe { function.launch(&dispatch) }) {
            Ok(_) => "Ended".into(),
            Err(DeviceError::Fault { kind, .. }) => format!("{kind:?}"),
            Err(DeviceError::BadLaunch { .. } | DeviceError::CodeObject(_)) => "Refused".into(),
            Err(other) => panic!("{other}"),
        });
    }
    for expected in ["Ended", "Refused", "BadAccess", "UnknownInstruction", "UndefinedRegister"] {
        assert!(outcomes.contains(expected), "the cases are too tame or too wild: {outcomes:?}");
    }
}

on_chips!(check: gfx803 64, gfx950 64, gfx1030 32, gfx1100 64, gfx1250 32);
