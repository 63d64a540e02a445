//! What a kernel takes of the chip, and the occupancy that follows.

use crate::{Family, Kernel, Processor};

/// The SIMDs that share one LDS: those of a compute unit, or of a work-group processor from gfx10 on.
const SIMDS: u32 = 4;
/// The barriers of a compute unit.
const BARRIERS: u32 = 16;

/// What one piece of device code needs, as its code object says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// Scalar registers, the reserved ones included.
    pub sgprs: u32,
    /// The scalar registers that the dispatch fills before a wave starts.
    pub user_sgprs: u32,
    /// Vector registers. From gfx90a on, the accumulation registers are among them.
    pub vgprs: u32,
    /// Accumulation registers, which hold the sums of matrix instructions that the others have no room for.
    pub agprs: u32,
    /// Scalar and vector registers spilled.
    pub spills: u32,
    /// Shared memory of a block.
    pub lds_bytes: u32,
    /// Private memory of a thread.
    pub scratch_bytes: u32,
    /// The argument segment, hidden arguments included.
    pub kernarg_bytes: u32,
    /// The waves that fit on a SIMD at once.
    pub waves_per_simd: u32,
}

impl Kernel {
    /// What this kernel needs on `processor`, in blocks of its largest size.
    pub fn resources(&self, processor: &Processor) -> Resources {
        let limits = [self.waves_by_vgprs(processor), self.waves_by_sgprs(processor), self.waves_by_blocks(processor)];
        Resources {
            sgprs: self.sgprs,
            user_sgprs: self.descriptor.user_sgprs(),
            vgprs: self.vgprs,
            agprs: self.agprs,
            spills: self.spills,
            lds_bytes: self.descriptor.group_segment_size,
            scratch_bytes: self.descriptor.private_segment_size,
            kernarg_bytes: self.kernarg_bytes,
            waves_per_simd: limits.into_iter().fold(processor.max_waves_per_simd(), u32::min).max(1),
        }
    }

    /// How many of its blocks, of this many threads, run at once on so many SIMDs.
    pub fn resident_blocks(&self, processor: &Processor, simds: u32, threads: u32) -> u64 {
        let waves = u64::from(simds) * u64::from(self.resources(processor).waves_per_simd);
        waves / u64::from(threads.max(1).div_ceil(self.descriptor.wave_size()))
    }

    fn waves_by_vgprs(&self, processor: &Processor) -> u32 {
        let doubling = (self.descriptor.wave_size() / processor.native_wave_size()).max(1);
        let granules = self.vgprs.max(1).div_ceil(processor.vgpr_granule() / doubling);
        processor.vgpr_file / processor.vgpr_granule() / granules
    }

    fn waves_by_sgprs(&self, processor: &Processor) -> u32 {
        // From gfx10 on every wave has its full set.
        if processor.generation() >= 10 { u32::MAX } else { 800 / self.sgprs.max(1) }
    }

    fn waves_by_blocks(&self, processor: &Processor) -> u32 {
        let paired = processor.generation() >= 10 && processor.family != Family::Cdna5;
        let compute_units = if paired { 2 } else { 1 };
        let lds = processor.lds_bytes() * compute_units;
        let waves = self.max_block_threads.max(1).div_ceil(self.descriptor.wave_size());
        let by_slots = processor.max_waves_per_simd() * SIMDS / waves;
        let by_lds = lds / self.descriptor.group_segment_size.max(1);
        // A block of one wave needs no barrier.
        let by_barriers = if waves > 1 { BARRIERS * compute_units } else { u32::MAX };
        (by_slots.min(by_lds).min(by_barriers) * waves).div_ceil(SIMDS)
    }
}
