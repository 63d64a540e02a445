//! The state of one wave.

use wavefit_runtime::driver::FaultKind;

use crate::fault::Fault;
use crate::state::{Scratch, Sgprs, Vgpr, low_bits, sgprs};

/// The MODE register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(pub u32);

impl Mode {
    pub const ROUNDING: u32 = 0xf;
    pub const DENORMALS: u32 = 0xf0;
    pub const DX10_CLAMP: u32 = 1 << 8;
    pub const IEEE: u32 = 1 << 9;

    /// Single precision has one pair of denormal bits, and the other formats share the next.
    #[inline(always)]
    fn denormal_bits(self, single: bool) -> u32 {
        self.0 >> if single { 4 } else { 6 }
    }

    #[inline(always)]
    pub fn flushes_inputs(self, single: bool) -> bool {
        self.denormal_bits(single) & 1 == 0
    }

    #[inline(always)]
    pub fn flushes_results(self, single: bool) -> bool {
        self.denormal_bits(single) & 2 == 0
    }
}

pub struct Wave {
    /// Its place in the block.
    pub index: usize,
    /// The address of the next instruction.
    pub pc: u64,
    pub wave64: bool,
    pub sgprs: Sgprs,
    /// Those that the descriptor asks for, the accumulation registers included.
    pub vgprs: Vec<Vgpr>,
    pub scratch: Scratch,
    pub mode: Mode,
    /// Whether `s_set_gpr_idx_on` is in force, so that M0 offsets vector registers.
    pub indexes_vgprs: bool,
    /// The immediate of the last `s_set_vgpr_msb`.
    pub vgpr_msb: u8,
}

impl Wave {
    #[inline(always)]
    pub fn lanes(&self) -> usize {
        if self.wave64 { 64 } else { 32 }
    }

    #[inline(always)]
    pub fn exec(&self) -> u64 {
        self.sgprs.bits(sgprs::EXEC, self.wave64).0
    }

    /// Whether a lane runs is a branch, so EXEC may never be undefined.
    #[inline(always)]
    pub fn check_exec(&self) -> Result<(), Fault> {
        match self.sgprs.bits(sgprs::EXEC, self.wave64).1 {
            0 => Ok(()),
            lanes => {
                let lane = Some(lanes.trailing_zeros() as usize);
                Err(Fault::undefined(self.sgprs.origin(sgprs::EXEC), lane, "whether the lane is active"))
            }
        }
    }

    /// `what` is an instruction that is defined only for a whole wave.
    pub fn require_all_lanes(&self, what: &str) -> Result<(), Fault> {
        match !self.exec() & low_bits(self.lanes() as u32) {
            0 => Ok(()),
            absent => {
                let problem = format!("{what} needs every lane, and EXEC lacks {}", absent.count_ones());
                Err(Fault::new(FaultKind::DivergentBarrier, Some(absent.trailing_zeros() as usize), problem))
            }
        }
    }

    /// A register whose `bits` are about to take effect as `what` in `lanes`.
    #[inline(always)]
    pub fn require_vgpr(&self, index: u16, lanes: u64, bits: u32, what: &str) -> Result<&Vgpr, Fault> {
        let register = &self.vgprs[usize::from(index)];
        match register.doubtful(lanes, bits) {
            0 => Ok(register),
            lanes => Err(Fault::undefined(register.origin, Some(lanes.trailing_zeros() as usize), what)),
        }
    }
}
