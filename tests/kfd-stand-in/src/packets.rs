//! AQL packets, as `hsa.h` and `hsa_ext_amd.h` lay them out.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::memory::View;
use crate::signals;

pub const BYTES: u64 = 64;

const VENDOR: u8 = 0;
pub const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;

/// The vendor's formats.
const PM4: u8 = 1;
const BARRIER_VALUE: u8 = 2;

/// A packet's eight words.
pub struct Packet(pub [u64; 8]);

pub enum Action {
    /// It is a barrier that does not let the queue pass yet.
    Wait,
    Pass,
    Dispatch,
    /// ROCr sends PM4 commands to flush the caches after it has loaded code.
    FlushCaches,
}

impl Packet {
    pub fn bytes(&self) -> [u8; 64] {
        std::array::from_fn(|at| self.0[at / 8].to_le_bytes()[at % 8])
    }

    /// Zero if there is none.
    pub fn completion_signal(&self) -> u64 {
        self.0[7]
    }

    /// Whether it dispatches one of ROCr's handwritten kernels. Their code follows a header of 256 bytes, in which
    /// there is no size of arguments.
    pub fn is_rocrs(&self, memory: &View<'_>) -> bool {
        // SAFETY: these are atomic integers.
        let header = unsafe { memory.at::<[AtomicU64; 3]>(self.0[4]) };
        header.is_ok_and(|[_, argument_bytes, entry]| (argument_bytes.load(Relaxed), entry.load(Relaxed)) == (0, 256))
    }

    pub fn action(&self, memory: &View<'_>) -> Result<Action, String> {
        let [kind, _, format, ..] = self.0[0].to_le_bytes();
        let is_open = match (kind, format) {
            (DISPATCH, _) => return Ok(Action::Dispatch),
            (VENDOR, PM4) => return Ok(Action::FlushCaches),
            (VENDOR, BARRIER_VALUE) => self.is_condition_met(memory)?,
            (BARRIER_AND, _) => self.dependencies(memory)?.iter().all(|&value| value == 0),
            (BARRIER_OR, _) => self.dependencies(memory)?.contains(&0),
            _ => return Err(format!("a packet of type {kind} and format {format} is not emulated")),
        };
        Ok(if is_open { Action::Pass } else { Action::Wait })
    }

    fn dependencies(&self, memory: &View<'_>) -> Result<Vec<i64>, String> {
        self.0[1..6].iter().filter(|&&handle| handle != 0).map(|&handle| signals::value(memory, handle)).collect()
    }

    fn is_condition_met(&self, memory: &View<'_>) -> Result<bool, String> {
        let [_, signal, bound, mask, condition, ..] = self.0;
        if signal == 0 {
            return Ok(true);
        }
        let (value, bound) = (signals::value(memory, signal)? & mask as i64, bound as i64);
        match condition as u32 {
            0 => Ok(value == bound),
            1 => Ok(value != bound),
            2 => Ok(value < bound),
            3 => Ok(value >= bound),
            other => Err(format!("a barrier has the unknown condition {other}")),
        }
    }
}
