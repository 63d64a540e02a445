//! What the passes must know of a target.

use wavefit_ir::matrix::Units;

/// The passes ask these, and never which target it is.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// Whether a thread claims spans of a range, of any length, and is not one thread of a block.
    pub claims_spans: bool,
    /// The threads that a typical part runs at once.
    pub resident_threads: u64,
    /// The lanes of a wave, unless only the device knows whether they are 32 or 64.
    pub wave_size: Option<u32>,
    /// The shared memory that a block may have.
    pub shared_bytes: u32,
    /// What it may fill with copies of its tables, and still leave room for all other blocks.
    pub spare_shared_bytes: u32,
    /// The private memory that a thread may have.
    pub private_bytes: u64,
    /// Whether a launch can have a short last block.
    pub short_blocks: bool,
    /// Whether a wide access must be aligned to its whole size.
    pub aligns_accesses: bool,
    /// The operations that a short loop may become when it is written out.
    pub unrolled_operations: u64,
    pub scans: Scans,
    /// Whether the lanes that happen to be together can vote.
    pub votes: bool,
    /// Whether a condition takes scalar registers for as long as it lives.
    pub scalar_masks: bool,
    /// Whether a float's atomic minimum or maximum is a loop of swaps.
    pub swaps_for_extremes: bool,
    /// Whether the code generator combines a wave's atomics on one address, even where only one lane makes any.
    pub combines_atomics: bool,
    /// Whether it has `atomic_add_wide`.
    pub adds_vectors: bool,
    /// Whether a store is slow while a load of the same line is under way.
    pub stalls_early_stores: bool,
    /// Whether loops with barriers gain from starting several iterations' loads together.
    pub prefetches: bool,
    pub matrix_units: Option<Units>,
    /// Whether it has `load_matrices`.
    pub loads_matrices: bool,
    /// Whether a thread can copy 16 bytes from global to shared memory, and go on while they arrive.
    pub copies_async: bool,
    /// The bytes that all the banks of shared memory hold side by side.
    pub bank_bytes: u32,
}

/// How a wave scans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scans {
    /// The back end has its own way.
    Native,
    /// By `wave_shift_up`.
    Shifts,
    /// By `wave_permute`.
    Permutes,
}

impl Traits {
    /// What holds of every GPU, with the least memories of any.
    pub const GPU: Traits = Traits {
        claims_spans: false,
        resident_threads: 1 << 14,
        wave_size: None,
        shared_bytes: 48 << 10,
        spare_shared_bytes: 0,
        private_bytes: 131_056,
        short_blocks: false,
        aligns_accesses: false,
        unrolled_operations: 256,
        scans: Scans::Permutes,
        votes: false,
        scalar_masks: false,
        swaps_for_extremes: false,
        combines_atomics: false,
        adds_vectors: false,
        stalls_early_stores: false,
        prefetches: false,
        matrix_units: None,
        loads_matrices: false,
        copies_async: false,
        bank_bytes: 128,
    };

    /// The lanes among which a shuffle is sure to work.
    pub fn lanes(&self) -> u32 {
        self.wave_size.unwrap_or(32)
    }

    /// Those of a typical part. Each has four SIMDs.
    pub fn compute_units(&self) -> u64 {
        self.resident_threads / u64::from(4 * self.lanes())
    }
}
