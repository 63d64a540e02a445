//! A block's LDS, which notices races between waves.
//!
//! Each byte remembers which waves touched it since the last barrier, and how. So a race is found in whatever order
//! the waves happened to run.

use wavefit_runtime::driver::{DeviceError, FaultKind};

use crate::fault::Fault;
use crate::memory::try_vec;
use crate::state::{Origin, Word, WordMemory, low_bits};

/// How an instruction touches LDS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    Atomic,
    /// An atomic that does not race with reads: the loop that LLVM builds around it starts with an ordinary read.
    CompareSwap,
}

impl Touch {
    const ALL: [Touch; 4] = [Touch::Read, Touch::Write, Touch::Atomic, Touch::CompareSwap];

    fn races_with(self, other: Touch) -> bool {
        use Touch::*;
        matches!((self, other), (Write, _) | (_, Write) | (Read, Atomic) | (Atomic, Read))
    }

    fn verb(self) -> &'static str {
        match self {
            Touch::Read => "read",
            Touch::Write => "written",
            Touch::Atomic | Touch::CompareSwap => "changed atomically",
        }
    }
}

/// A byte for each of the 32 waves that a block can have, with four bits set. No code covers another, so the union of
/// some codes shows whether any wave but a given one is among them.
const WAVE_CODES: [u8; 32] = {
    let (mut codes, mut found, mut candidate) = ([0; 32], 0, 0u8);
    while found < codes.len() {
        if candidate.count_ones() == 4 {
            codes[found] = candidate;
            found += 1;
        }
        candidate += 1;
    }
    codes
};

struct Cell {
    word: Word,
    /// For each [`Touch`] and byte, the union of the codes of the waves that did so.
    touched: [u32; 4],
}

pub struct Lds {
    cells: Vec<Cell>,
    /// The cells touched since the last barrier, so that a barrier costs no more than the accesses before it.
    touched: Vec<u32>,
    size: u32,
}

impl Lds {
    pub fn new(size: u32) -> Result<Self, DeviceError> {
        let cells = try_vec(size.div_ceil(4) as usize, || Cell { word: Word::defined(0), touched: [0; 4] })?;
        Ok(Lds { cells, touched: Vec::new(), size })
    }

    /// Makes every bit undefined, for a new block.
    pub fn forget(&mut self) {
        self.pass_barrier();
        for (index, cell) in self.cells.iter_mut().enumerate() {
            cell.word = Word::undefined(Origin::Lds(index as u32 * 4));
        }
    }

    pub fn pass_barrier(&mut self) {
        for index in self.touched.drain(..) {
            self.cells[index as usize].touched = [0; 4];
        }
    }

    /// LDS as one instruction of one wave sees it.
    #[inline(always)]
    pub fn touch(&mut self, wave: usize, touch: Touch) -> impl WordMemory {
        let code = u32::from_ne_bytes([WAVE_CODES[wave]; 4]);
        let racing = Touch::ALL.map(|other| if touch.races_with(other) { !code } else { 0 });
        View { lds: self, touch, code, racing }
    }
}

struct View<'a> {
    lds: &'a mut Lds,
    touch: Touch,
    code: u32,
    /// For each [`Touch`], the bits that only another wave can have set, if that makes a race.
    racing: [u32; 4],
}

impl WordMemory for View<'_> {
    #[inline(always)]
    fn word(&mut self, lane: usize, index: u32, mask: u32) -> Result<&mut Word, Fault> {
        let Lds { cells, touched, size } = &mut *self.lds;
        if index >= *size / 4 && (index > *size / 4 || u64::from(mask) > low_bits(*size % 4 * 8)) {
            return Err(outside(lane, index, mask, *size));
        }
        let cell = &mut cells[index as usize];
        if (0..4).fold(0, |bits, touch| bits | cell.touched[touch] & self.racing[touch]) & mask != 0 {
            return Err(race(lane, index, mask, self.touch, cell.touched, self.racing));
        }
        if cell.touched == [0; 4] {
            touched.push(index);
        }
        cell.touched[self.touch as usize] |= self.code & mask;
        Ok(&mut cell.word)
    }
}

#[cold]
fn outside(lane: usize, index: u32, mask: u32, size: u32) -> Fault {
    let address = (u64::from(index) * 4 + u64::from(mask.trailing_zeros() / 8)).max(size.into());
    Fault::bad_access(Some(lane), format!("LDS address {address:#x} is outside the block's {size} bytes"))
}

#[cold]
fn race(lane: usize, index: u32, mask: u32, touch: Touch, touched: [u32; 4], racing: [u32; 4]) -> Fault {
    let others = |earlier: Touch| touched[earlier as usize] & racing[earlier as usize] & mask;
    let earlier = Touch::ALL.into_iter().find(|&earlier| others(earlier) != 0).unwrap_or(touch);
    let byte = others(earlier).trailing_zeros() / 8 % 4;
    let codes = (touched[earlier as usize] >> (byte * 8)) as u8;
    let who = WAVE_CODES.iter().position(|&code| code == codes);
    let who = who.map_or("other waves".into(), |wave| format!("wave {wave}"));
    let (address, now, before) = (index * 4 + byte, touch.verb(), earlier.verb());
    let problem = format!("LDS at {address:#x} is {now}, but was {before} by {who} with no barrier between");
    Fault::new(FaultKind::LdsRace, Some(lane), problem)
}
