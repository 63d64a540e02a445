//! The kernel descriptor: the 64 bytes from which the hardware sets a wave up.

/// A kernel descriptor's words, named as in LLVM's AMDGPU guide ("Kernel Descriptor").
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    /// LDS bytes of a block.
    pub group_segment_size: u32,
    /// Scratch bytes of a thread.
    pub private_segment_size: u32,
    /// Bytes of the kernarg segment, hidden arguments included.
    pub kernarg_size: u32,
    /// From the descriptor to the kernel's first instruction.
    pub entry_offset: i64,
    /// `COMPUTE_PGM_RSRC1`: register counts and float modes.
    pub rsrc1: u32,
    /// `COMPUTE_PGM_RSRC2`: the system registers to set up.
    pub rsrc2: u32,
    /// `COMPUTE_PGM_RSRC3`.
    pub rsrc3: u32,
    /// The user SGPRs to set up, and the wave size.
    pub properties: u16,
    /// The length and offset of the arguments to preload into SGPRs.
    pub kernarg_preload: u16,
}

impl Descriptor {
    /// Reads the bytes as the hardware does: any are a descriptor.
    pub fn from_bytes(bytes: &[u8; 64]) -> Self {
        fn field<const N: usize>(bytes: &[u8; 64], offset: usize) -> [u8; N] {
            std::array::from_fn(|index| bytes[offset + index])
        }
        Descriptor {
            group_segment_size: u32::from_le_bytes(field(bytes, 0)),
            private_segment_size: u32::from_le_bytes(field(bytes, 4)),
            kernarg_size: u32::from_le_bytes(field(bytes, 8)),
            entry_offset: i64::from_le_bytes(field(bytes, 16)),
            rsrc3: u32::from_le_bytes(field(bytes, 44)),
            rsrc1: u32::from_le_bytes(field(bytes, 48)),
            rsrc2: u32::from_le_bytes(field(bytes, 52)),
            properties: u16::from_le_bytes(field(bytes, 56)),
            kernarg_preload: u16::from_le_bytes(field(bytes, 58)),
        }
    }

    /// How many SGPRs the dispatch fills before the system ones.
    pub fn user_sgprs(&self) -> u32 {
        // The sixth bit counts on gfx125x; elsewhere it is the trap handler's, which a compiler leaves clear.
        self.rsrc2 >> 1 & 0x3f
    }

    /// The lanes of the kernel's waves.
    pub fn wave_size(&self) -> u32 {
        if self.properties >> 10 & 1 == 1 { 32 } else { 64 }
    }
}
