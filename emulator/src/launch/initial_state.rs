//! The registers that a wave starts with, as LLVM's AMDGPU guide gives them under "Initial Kernel Execution State".
//!
//! Only what the descriptor asks for is set. Everything else is undefined, so that a kernel which uses something that
//! it did not ask for fails.

use wavefit_amdgpu::{Descriptor, Family};
use wavefit_runtime::driver::DeviceError;

use crate::isa::Context;
use crate::isa::memory::{PER_LANE_RESOURCE, SCRATCH_BACKING};
use crate::launch::{Launch, Shape};
use crate::memory::{Memory, try_vec};
use crate::state::{Origin, Row, Scratch, Sgprs, Vgpr, Wave, Word, low_bits, sgprs};

pub struct InitialState {
    context: Context,
    descriptor: Descriptor,
    entry: u64,
    /// The user SGPRs, which all waves share.
    sgprs: Sgprs,
    shape: Shape,
    /// The size of the block that `waves` describes.
    size: [u32; 3],
    waves: Vec<WaveStart>,
}

/// A wave's active lanes, and the values of its first vector registers.
type WaveStart = (u64, Vec<Row>);

impl InitialState {
    /// The arguments must be in `memory`. An error is the reason to refuse the launch.
    pub fn new(
        descriptor: Descriptor,
        context: &Context,
        launch: &Launch<'_>,
        memory: &mut dyn Memory,
    ) -> Result<Self, String> {
        let mut sgprs = Sgprs::undefined();
        for (index, value) in user_sgprs(&descriptor, context, launch, memory)?.into_iter().enumerate() {
            sgprs.set(index as u8, Word::defined(value));
        }
        // Firmware that preloads arguments skips the code that loads them on firmware that does not.
        let skipped = if descriptor.kernarg_preload & 0x7f != 0 && context.generation() < 12 { 256 } else { 0 };
        let entry = launch.entry.wrapping_add(skipped);

        let shape = launch.shape;
        let waves = pack_waves(shape.block, &descriptor, context);
        Ok(InitialState { context: *context, descriptor, entry, sgprs, shape, size: shape.block, waves })
    }

    /// Enough waves for a whole block. It must be called before any block starts.
    pub fn allocate_waves(&self, scratch_bytes: u32) -> Result<Vec<Wave>, DeviceError> {
        let wave = |index| {
            Ok(Wave {
                index,
                pc: self.entry,
                wave64: self.context.wave64,
                sgprs: self.sgprs.clone(),
                vgprs: try_vec(self.context.vgprs.into(), Vgpr::new)?,
                scratch: Scratch::new(scratch_bytes, self.descriptor.wave_size() as usize)?,
                mode: self.context.mode,
                indexes_vgprs: false,
                vgpr_msb: 0,
            })
        };
        (0..self.waves.len()).map(wave).collect()
    }

    /// Makes the first of `waves` the new waves of `block`, and gives their number.
    pub fn start_block(&mut self, waves: &mut [Wave], block: [u32; 3]) -> usize {
        let size = self.shape.size_of(block);
        if size != self.size {
            (self.size, self.waves) = (size, pack_waves(size, &self.descriptor, &self.context));
        }
        waves[..self.waves.len()].iter_mut().for_each(|wave| self.start(wave, block));
        self.waves.len()
    }

    /// The lanes that a wave of the current block started with.
    pub fn lanes(&self, wave: usize) -> u64 {
        self.waves[wave].0
    }

    fn start(&self, wave: &mut Wave, block: [u32; 3]) {
        (wave.pc, wave.mode, wave.indexes_vgprs, wave.vgpr_msb) = (self.entry, self.context.mode, false, 0);
        wave.scratch.forget();
        let (exec, thread_ids) = &self.waves[wave.index];
        let (vgprs, agprs) = wave.vgprs.split_at_mut(self.context.first_accumulator.into());
        vgprs.iter_mut().zip(0..).for_each(|(register, index)| register.forget(Origin::Vgpr(index)));
        agprs.iter_mut().zip(0..).for_each(|(register, index)| register.forget(Origin::Agpr(index)));
        wave.vgprs.iter_mut().zip(thread_ids).for_each(|(register, ids)| register.write(*exec, u32::MAX, ids));
        wave.sgprs.clone_from(&self.sgprs);
        wave.sgprs.set_pair(sgprs::EXEC, *exec);
        self.set_system_sgprs(wave, block);
    }

    fn set_system_sgprs(&self, wave: &mut Wave, [x, y, z]: [u32; 3]) {
        let enabled = |bit: u32| self.descriptor.rsrc2 >> bit & 1 != 0;
        let in_ttmps = self.context.generation() >= 12;
        if in_ttmps {
            let has_y_or_z = enabled(8) || enabled(9);
            wave.sgprs.set(sgprs::TTMP + 9, Word::defined(x));
            wave.sgprs.set(sgprs::TTMP + 8, Word::defined(u32::from(has_y_or_z) << 30 | (wave.index as u32) << 25));
            if has_y_or_z {
                wave.sgprs.set(sgprs::TTMP + 7, Word::defined(if enabled(9) { z << 16 | y } else { y }));
            }
        }
        let system = [
            (enabled(7) && !in_ttmps, x),
            (enabled(8) && !in_ttmps, y),
            (enabled(9) && !in_ttmps, z),
            (enabled(10), u32::from(wave.index == 0) << 31 | self.waves.len() as u32),
            // The wave's offset in scratch.
            (enabled(0) && !self.context.has_architected_scratch(), 0),
        ];
        let values = system.into_iter().filter_map(|(enabled, value)| enabled.then_some(value));
        for (index, value) in (self.descriptor.user_sgprs() as u8..).zip(values) {
            wave.sgprs.set(index, Word::defined(value));
        }
    }
}

fn user_sgprs(
    descriptor: &Descriptor,
    context: &Context,
    launch: &Launch<'_>,
    memory: &mut dyn Memory,
) -> Result<Vec<u32>, String> {
    let pair = |value: u64| [value as u32, (value >> 32) as u32];
    let [scratch_low, scratch_high] = pair(SCRATCH_BACKING);
    // In the order of their bits in the descriptor.
    let optional: [&[u32]; 7] = [
        &[scratch_low, scratch_high, u32::MAX, PER_LANE_RESOURCE],
        &pair(launch.packet),
        &pair(launch.queue),
        &pair(launch.arguments),
        // The dispatch's id.
        &pair(0),
        &pair(SCRATCH_BACKING),
        &[launch.scratch_bytes.div_ceil(4).wrapping_mul(4)],
    ];
    let enabled = optional.into_iter().enumerate().filter(|(bit, _)| descriptor.properties >> bit & 1 != 0);
    let mut values: Vec<u32> = enabled.flat_map(|(_, values)| values).copied().collect();

    let (length, offset) = (u64::from(descriptor.kernarg_preload & 0x7f), u64::from(descriptor.kernarg_preload >> 7));
    let family = context.processor.family;
    if length != 0 && !matches!(family, Family::Cdna2 | Family::Cdna3 | Family::Cdna4 | Family::Cdna5) {
        return Err(format!("{} cannot preload arguments", context.processor.name));
    }
    for word in offset..offset + length {
        let mut bytes = [0; 4];
        if memory.read_some(launch.arguments.wrapping_add(4 * word), &mut bytes) != Ok(bytes.len()) {
            return Err("its descriptor preloads more arguments than it has".into());
        }
        values.push(u32::from_le_bytes(bytes));
    }
    let (count, most) = (descriptor.user_sgprs() as usize, if family == Family::Cdna5 { 32 } else { 16 });
    if values.len() > count || count > most {
        return Err(format!("its descriptor has {count} user SGPRs for {} values, of at most {most}", values.len()));
    }
    Ok(values)
}

/// The hardware walks the threads that a block really has, x first, so only its last wave can have idle lanes.
fn pack_waves(size: [u32; 3], descriptor: &Descriptor, context: &Context) -> Vec<WaveStart> {
    let (threads, lanes) = (size.iter().product::<u32>(), descriptor.wave_size());
    let firsts = (0..threads).step_by(lanes as usize);
    firsts.map(|first| (low_bits(lanes.min(threads - first)), thread_ids(first, size, descriptor, context))).collect()
}

/// The first vector registers of the wave whose first thread has this number in its block.
fn thread_ids(first: u32, [width, height, _]: [u32; 3], descriptor: &Descriptor, context: &Context) -> Vec<Row> {
    let axes = (descriptor.rsrc2 >> 11 & 3).min(2) as usize + 1;
    let id = |lane: usize, axis: usize| {
        let thread = first + lane as u32;
        [thread % width, thread / width % height, thread / width / height][axis]
    };
    let packed =
        context.generation() >= 11 || matches!(context.processor.family, Family::Cdna2 | Family::Cdna3 | Family::Cdna4);
    if packed {
        vec![std::array::from_fn(|lane| (0..axes).fold(0, |ids, axis| ids | id(lane, axis) << (10 * axis)))]
    } else {
        (0..axes).map(|axis| std::array::from_fn(|lane| id(lane, axis))).collect()
    }
}
