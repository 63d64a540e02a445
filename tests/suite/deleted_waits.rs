//! Deletes each wait and `s_nop` of the example kernels in turn, and sees whether the emulator stops.
//!
//! LLVM waits for the worst of all paths, and the emulator follows the path taken, so not every deletion can be caught.
//! [`Listing::needs`] decides from the listing alone which must be. With `--nocapture` the others that pass are shown.

#[allow(dead_code, reason = "only the arguments are needed")]
#[path = "../../src/bin/wavefit/devices/workloads.rs"]
mod workloads;

use std::ops::Range;
use std::sync::Arc;

use wavefit::{DeviceError, EmulatorOptions, FaultKind, Options};
use wavefit_amdgpu::CodeObject;
use wavefit_amdgpu::llvm::{Disassembler, Instruction};
use wavefit_compiler::{Compiled, Program};
use wavefit_ir::plan::Variant;
use wavefit_runtime::driver::Driver;
use wavefit_runtime::{Argument, Array, Code, Entry, Launched, Launcher, RunError, Session, Stream};

use crate::support::{emulator, options};
use workloads::{Owned, Share, WORKLOADS, Workload};

/// An example with its arguments, whose code can be changed.
struct Subject {
    program: Program,
    driver: Arc<dyn Driver>,
    arguments: Vec<Owned>,
    compiled: Vec<(Vec<(usize, Variant)>, Compiled)>,
    /// What stands in for the image at this place in `compiled`.
    mutant: Option<(usize, Vec<u8>)>,
}

impl Session<()> for Subject {
    type Error = RunError;

    fn code(&mut self, variants: &[(usize, Variant)]) -> Result<Code<()>, RunError> {
        let place = self.compiled.iter().position(|(own, _)| own == variants).unwrap_or_else(|| {
            self.compiled.push((variants.into(), self.program.compile(variants).unwrap()));
            self.compiled.len() - 1
        });
        let Compiled { image, entries, .. } = &self.compiled[place].1;
        let image = self.mutant.as_ref().filter(|(own, _)| *own == place).map_or(image, |(_, image)| image);
        let entries =
            entries.iter().map(|own| Entry { symbol: own.symbol.clone(), arguments: own.arguments.clone(), tag: () });
        Ok(Code { image: image[..].into(), entries: entries.collect() })
    }

    fn launched(&mut self, _: Launched<'_, ()>) {}
    fn printed(&mut self, _: &[String], _: u64) {}
}

impl Subject {
    fn new(workload: &Workload, target: &str, options: &Options) -> Subject {
        let (module, device) = (workload.module().unwrap(), emulator(target));
        let mut checks = EmulatorOptions::default();
        checks.checks_global_races = true;
        Subject {
            program: Program::new(&module, workload.name, device.info().target, options).unwrap(),
            driver: Arc::new(wavefit_emulator::Emulator::new(target.parse().unwrap(), checks).unwrap()),
            arguments: workload.arguments(&device, &module, Share::for_device(&device)).unwrap(),
            compiled: Vec::new(),
            mutant: None,
        }
    }

    fn fault(&mut self, mutant: Option<(usize, Vec<u8>)>) -> Option<(FaultKind, String)> {
        self.mutant = mutant;
        let copy = |owned: &Owned| {
            let Owned::Array(array) = owned else { return None };
            let copy = Array::allocate(&self.driver, array.ty(), array.shape()).unwrap();
            copy.write_bytes(&array.to_bytes().unwrap()).unwrap();
            Some(copy)
        };
        let copies: Vec<_> = self.arguments.iter().map(copy).collect();
        let arguments = self.arguments.iter().zip(&copies).map(|(owned, copy)| match owned {
            Owned::Scalar(value) => Argument::Scalar(*value),
            Owned::Array(_) => Argument::Array(copy.as_ref().unwrap()),
        });
        let (arguments, program, stream) =
            (Vec::from_iter(arguments), self.program.clone(), Stream::default_of(&self.driver));
        let mut launcher = Launcher::new(&self.driver, program.plan()).unwrap();
        match launcher.run(program.plan(), &arguments, &stream, self).err()? {
            RunError::Task(DeviceError::Fault { kind, detail, .. }, _) => Some((kind, detail)),
            error => panic!("{error}"),
        }
    }
}

/// A kernel's instructions, with addresses that are offsets in its image.
struct Listing {
    image: Vec<u8>,
    instructions: Vec<Instruction>,
}

impl Listing {
    fn all(image: &[u8]) -> Vec<Listing> {
        let object = CodeObject::parse(image).unwrap();
        let text = object.segments.iter().find(|segment| segment.executable).unwrap();
        let text_start = image.windows(text.bytes.len()).position(|bytes| bytes == text.bytes).unwrap() as u64;
        let listing = |kernel: &wavefit_amdgpu::Kernel| {
            let [start, end] = [kernel.code.start, kernel.code.end].map(|address| address - text.address + text_start);
            let disassembler = Disassembler::new(object.target.processor(), kernel.descriptor.wave_size()).unwrap();
            Listing {
                image: image.into(),
                instructions: disassembler.decode(&image[start as usize..end as usize], start),
            }
        };
        object.kernels.iter().map(listing).collect()
    }

    fn text(&self, place: usize) -> &str {
        self.instructions[place].text.as_deref().unwrap()
    }

    fn bytes(&self, place: usize) -> Range<usize> {
        let Instruction { address, size, .. } = self.instructions[place];
        address as usize..address as usize + size as usize
    }

    /// Where a branch leads.
    fn target(&self, place: usize) -> Option<usize> {
        let (text, bytes) = (self.text(place), self.bytes(place));
        assert!(!text.contains("pc_"), "only branches can be moved: {text}");
        let words = i16::from_le_bytes([self.image[bytes.start], self.image[bytes.start + 1]]);
        (text.starts_with("s_branch") || text.starts_with("s_cbranch"))
            .then(|| bytes.end.wrapping_add_signed(4 * isize::from(words)))
    }

    /// The image with the gap closed, so that not even a wait state is left.
    fn without(&self, deleted: usize) -> Vec<u8> {
        let (mut image, gap) = (self.image.clone(), self.bytes(deleted));
        let moved = |offset: usize| (if offset > gap.start { offset - gap.len() } else { offset }) as isize;
        for place in 0..self.instructions.len() {
            if let Some(target) = self.target(place) {
                let words = (moved(target) - moved(self.bytes(place).end)) / 4;
                image[self.bytes(place)][..2].copy_from_slice(&(words as i16).to_le_bytes());
            }
        }
        image.copy_within(gap.end..self.bytes(self.instructions.len() - 1).end, gap.start);
        image
    }

    /// The image with a word that is no instruction, which shows whether a wave gets there.
    fn broken_at(&self, place: usize) -> Vec<u8> {
        let mut image = self.image.clone();
        image[self.bytes(place)].fill(0xff);
        image
    }

    /// Whether the instruction is there for an error that is certain without it, whatever path led to it.
    ///
    /// LLVM adds no wait without a cause. So one is needed if all that could be its cause lies in the straight code
    /// before it, and if it is neither padding nor part of a fence, which waits for accesses that may not be there.
    fn needs(&self, place: usize, generation: u32, lanes: u32) -> bool {
        let targets: Vec<_> = (0..self.instructions.len()).filter_map(|branch| self.target(branch)).collect();
        let join = (0..=place).rfind(|&earlier| targets.contains(&self.bytes(earlier).start));
        let before: Vec<_> = (join.unwrap_or(0)..place).rev().map(|earlier| self.text(earlier)).collect();
        let since_zero = |counter: &str| {
            let clears = |text: &&str| {
                text.contains(&format!("{counter}(0)")) || text.contains(counter) && text.ends_with(" 0x0")
            };
            before.iter().position(clears).or(join.is_none().then_some(before.len())).map(|count| &before[..count])
        };
        let text = self.text(place);
        let next =
            (place..self.instructions.len()).map(|later| self.text(later)).find(|text| !text.starts_with("s_wait"));
        let is_fence =
            ["s_barrier", "buffer_", "global_inv", "global_wb"].iter().any(|start| next.unwrap().starts_with(start));
        let mut counters =
            ["vmcnt", "lgkmcnt", "loadcnt", "dscnt", "kmcnt", "xcnt"].into_iter().filter(|name| text.contains(name));
        if text.starts_with("s_nop") {
            // LLVM counts no wait state for our inline zero, and takes some packed operations for partial writes.
            let misleads =
                |text: &&str| text.starts_with("v_pk_") || text.starts_with("v_mov_b32") && text.ends_with(", 0");
            generation < 10 && (join.is_none() || before.len() >= 5) && !before.iter().take(5).any(misleads)
        } else if text.contains("depctr") {
            // Any earlier instruction can expose an SGPR. With 64 lanes LLVM waits whether or not it is read again.
            join.is_none() && lanes == 32
        } else if text.contains("xcnt") && next.unwrap().starts_with("s_load") {
            // A scalar load waits for vector accesses by itself.
            false
        } else if is_fence {
            let accesses_lds =
                |text: &&str| text.starts_with("ds_") && !text.contains("permute") && !text.contains("swizzle");
            let lds = counters.find(|name| ["lgkmcnt", "dscnt"].contains(name));
            lds.is_some_and(|counter| since_zero(counter).unwrap_or(&before).iter().any(accesses_lds))
        } else {
            counters.clone().count() > 0 && counters.all(|counter| since_zero(counter).is_some())
        }
    }
}

fn check(target: &str, lanes: u32) {
    let generation = target.parse::<wavefit_amdgpu::Target>().unwrap().processor().generation();
    let (mut needed, mut caught, mut unreached, mut passed) = (0, 0, 0, 0);
    let mut missed = Vec::new();
    for workload in WORKLOADS {
        let mut subject = Subject::new(workload, target, &options(|options| options.wave_size = Some(lanes)));
        assert_eq!(subject.fault(None), None, "{}", workload.name);
        for image in 0..subject.compiled.len() {
            for listing in Listing::all(&subject.compiled[image].1.image) {
                let is_wait =
                    |&place: &usize| ["s_wait", "s_nop"].iter().any(|start| listing.text(place).starts_with(start));
                for place in (0..listing.instructions.len()).filter(is_wait) {
                    let what =
                        format!("`{}`, instruction {place} of {} on {target}", listing.text(place), workload.name);
                    let is_needed = listing.needs(place, generation, lanes);
                    match subject.fault(Some((image, listing.without(place)))) {
                        Some((FaultKind::MissingWait | FaultKind::Hazard | FaultKind::GlobalRace, _)) => {
                            (caught, needed) = (caught + 1, needed + u32::from(is_needed));
                        }
                        Some(other) => panic!("without {what}: {other:?}"),
                        None if subject.fault(Some((image, listing.broken_at(place)))).is_none() => unreached += 1,
                        None if is_needed => missed.push(what),
                        None => {
                            passed += 1;
                            println!("the code passes without {what}");
                        }
                    }
                }
            }
        }
    }
    println!(
        "{target}, {lanes} lanes: {caught} caught, with all {needed} needed; {passed} pass; {unreached} never run"
    );
    assert!(missed.is_empty(), "these are needed, and the code passes without them: {missed:#?}");
    assert!(needed > passed && caught > 3 * passed, "too little was shown");
}

macro_rules! on_targets {
    ($($name:ident: $target:literal $lanes:literal),*) => {$(
        #[test]
        fn $name() {
            check($target, $lanes);
        }
    )*};
}

on_targets!(gfx803: "gfx803" 64, gfx90a: "gfx90a" 64, gfx942: "gfx942" 64, gfx950: "gfx950" 64, gfx1030: "gfx1030" 32,
    gfx1100: "gfx1100" 32, gfx1100_with_64_lanes: "gfx1100" 64, gfx1201: "gfx1201" 32, gfx1250: "gfx1250" 32);
