//! Which bits hold no defined value, and how that spreads.
//!
//! Correct code moves undefined bits about and computes on them: the high half of a register that holds 16 bits, the
//! inactive lanes of a mask. So reading them is no fault. They are tracked bit by bit, and are a fault only where they
//! take effect: in an address, a branch, EXEC, or a value that reaches global memory.
//!
//! No operation has a rule of its own for this. One with undefined inputs is evaluated [`PROBES`] times, with the
//! undefined bits filled differently, and the bits of its result that vary are undefined. That is exact for moves,
//! selects and bitwise operations. For the others it can miss a dependence, but never invents one.

use std::fmt;

use crate::fault::Fault;
use crate::state::{low_bits, sgprs};

/// Where an undefined value came from. Of several, the greatest is reported: a stale register is more often harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Vgpr(u32),
    Agpr(u32),
    Sgpr(u32),
    Scratch(u32),
    Lds(u32),
    /// The end of a scalar load, which LLVM may widen, lay past the allocation with these high 32 address bits.
    PastEnd(u32),
}

impl fmt::Display for Origin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Origin::Vgpr(index) => write!(out, "v{index}, which was never written"),
            Origin::Agpr(index) => write!(out, "a{index}, which was never written"),
            Origin::Sgpr(index) => write!(out, "{}, which was never written", sgprs::name(index as u8)),
            Origin::Scratch(address) => write!(out, "scratch at {address:#x}, which was never written"),
            Origin::Lds(address) => write!(out, "LDS at {address:#x}, which was never written"),
            Origin::PastEnd(high) => {
                write!(out, "bytes that a scalar load read past the end of the buffer at {:#x}", u64::from(high) << 32)
            }
        }
    }
}

/// How often an operation with undefined inputs is evaluated.
pub const PROBES: usize = 5;

/// What the undefined bits of `register` hold in one evaluation. `other` is the value of another operand.
#[inline(always)]
pub fn filling(probe: usize, register: u32, other: u32) -> u32 {
    // The same for one register, so that `x - x` is defined, and unrelated between two.
    let noise = (register + 1).wrapping_mul(0x9e37_79b9).rotate_left(register % 32);
    match probe {
        0 => noise,
        1 => !noise,
        2 => 0,
        3 => u32::MAX,
        // No other filling is likely to make a test for equality true.
        _ => other,
    }
}

/// 32 bits, of which some may be undefined.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    pub value: u32,
    pub undefined: u32,
    /// Has a meaning only if a bit is undefined.
    pub origin: Origin,
}

impl Word {
    pub const fn defined(value: u32) -> Self {
        Word { value, undefined: 0, origin: Origin::Vgpr(0) }
    }

    pub const fn undefined(origin: Origin) -> Self {
        Word { value: 0, undefined: u32::MAX, origin }
    }

    /// The value, which is about to take effect as `what`.
    #[inline(always)]
    pub fn require(self, lane: Option<usize>, what: &str) -> Result<u32, Fault> {
        if self.undefined == 0 { Ok(self.value) } else { Err(Fault::undefined(self.origin, lane, what)) }
    }

    /// Rearranges the bits, by shifts and masks that treat the value and its definedness alike.
    #[inline(always)]
    pub fn map(self, rearrange: impl Fn(u32) -> u32) -> Self {
        Word { value: rearrange(self.value), undefined: rearrange(self.undefined), origin: self.origin }
    }

    /// Takes the bits of `mask` from `other`.
    #[inline(always)]
    pub fn merge(&mut self, other: Word, mask: u32) {
        self.value = self.value & !mask | other.value & mask;
        self.undefined = self.undefined & !mask | other.undefined & mask;
        if other.undefined & mask != 0 {
            self.origin = other.origin;
        }
    }
}

/// Memory made of [`Word`]s, which is read and written up to four bytes at a time at any alignment.
pub trait WordMemory {
    /// The word with this index, of which `lane` is about to touch the bits of `mask`.
    fn word(&mut self, lane: usize, index: u32, mask: u32) -> Result<&mut Word, Fault>;

    #[inline(always)]
    fn read(&mut self, lane: usize, address: u32, bytes: u32) -> Result<Word, Fault> {
        let shift = address % 4 * 8;
        let mask = low_bits(bytes * 8) << shift;
        let mut word = self.word(lane, address / 4, mask as u32)?.map(|bits| (bits & mask as u32) >> shift);
        if let rest @ 1.. = (mask >> 32) as u32 {
            let next = self.word(lane, address / 4 + 1, rest)?;
            word.merge(next.map(|bits| bits << (32 - shift)), rest << (32 - shift));
        }
        Ok(word)
    }

    #[inline(always)]
    fn write(&mut self, lane: usize, address: u32, bytes: u32, word: Word) -> Result<(), Fault> {
        let shift = address % 4 * 8;
        let mask = low_bits(bytes * 8) << shift;
        self.word(lane, address / 4, mask as u32)?.merge(word.map(|bits| bits << shift), mask as u32);
        if let rest @ 1.. = (mask >> 32) as u32 {
            self.word(lane, address / 4 + 1, rest)?.merge(word.map(|bits| bits >> (32 - shift)), rest);
        }
        Ok(())
    }
}
