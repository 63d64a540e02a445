//! Runs a few lines of assembly, and checks how they end.

use wavefit_emulator::EmulatorOptions;
use wavefit_runtime::driver::{DeviceError, Executed, FaultKind};

use crate::arguments;
use crate::support::{Chip, Device, GFX942, assemble};

const WORDS: usize = 128;

/// Leaves the buffer's address in `s[4:5]`, the thread's number in `v0`, and four times that in `v1`.
const START: &str = "s_load_dwordx2 s[4:5], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0";
pub const STORE: &str = "global_store_dword v1, v2, s[4:5]";
pub const LDS: &str = "group_segment_fixed_size 512";

pub struct Run {
    pub outcome: Result<Executed, DeviceError>,
    pub words: Vec<u32>,
}

/// Runs `code`, whose lines end in `;`, as one block of 128 threads with a buffer of as many words. It needs no waits.
pub fn run_on(chip: Chip, directives: &[&str], code: &str) -> Run {
    run_with(chip, directives, code, |options| options.checks_hazards = false)
}

pub fn run_with(chip: Chip, directives: &[&str], code: &str, change: impl FnOnce(&mut EmulatorOptions)) -> Run {
    let image = assemble(chip, directives, &format!("{START}\n{}\ns_endpgm", code.replace(';', "\n")));
    let device = Device::with_options(chip, &image, |options| {
        options.instruction_limit = 10_000;
        change(options);
    });
    let buffer = device.zeros::<u32>(WORDS);
    Run { outcome: device.launch("test", 1, WORDS as u32, &arguments![buffer]), words: device.download(buffer, WORDS) }
}

pub fn run(directives: &[&str], code: &str) -> Run {
    run_on(GFX942, directives, code)
}

impl Run {
    #[track_caller]
    pub fn stops(self, expected: FaultKind, phrases: &[&str]) -> Self {
        let Err(DeviceError::Fault { kind, detail, .. }) = &self.outcome else {
            panic!("no fault: {:?}", self.outcome)
        };
        assert_eq!(*kind, expected, "{detail}");
        phrases.iter().for_each(|phrase| assert!(detail.contains(phrase), "`{phrase}` is not in: {detail}"));
        self
    }

    #[track_caller]
    pub fn stores(self, word: impl Fn(u32) -> u32) {
        self.outcome.unwrap();
        assert_eq!(self.words, (0..WORDS as u32).map(word).collect::<Vec<_>>());
    }
}
