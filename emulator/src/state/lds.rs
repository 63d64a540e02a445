//! A block's LDS, which notices races between waves.
//!
//! Each byte remembers which waves touched it since the last barrier, and how. So a race is found in whatever order
//! the waves happened to run.

use wavefit_runtime::driver::{DeviceError, FaultKind};

use crate::fault::Fault;
use crate::memory::try_vec;
use crate::state::{Origin, Row, Vgpr, Word, WordMemory, lanes_of, low_bits};

/// How an instruction touches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    Atomic,
    /// An atomic that does not race with reads: the loop that LLVM builds around it starts with an ordinary read.
    CompareSwap,
    /// Only on global memory can it be told from a plain read.
    AtomicRead,
}

impl Touch {
    /// Those that LDS sees.
    const ALL: [Touch; 4] = [Touch::Read, Touch::Write, Touch::Atomic, Touch::CompareSwap];

    pub fn races_with(self, other: Touch) -> bool {
        use Touch::*;
        matches!((self, other), (Write, _) | (_, Write) | (Read, Atomic) | (Atomic, Read))
    }

    fn only(self, word: u32) -> Touches {
        Touches::from(word) << (32 * self as u32)
    }

    pub fn verb(self) -> &'static str {
        match self {
            Touch::Read => "read",
            Touch::AtomicRead => "read atomically",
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

/// For each [`Touch`] a word, and in it for each byte of a cell a union of wave codes.
type Touches = u128;

/// The same word for every [`Touch`].
#[inline(always)]
fn for_each_touch(word: u32) -> Touches {
    let pair = u64::from(word) << 32 | u64::from(word);
    Touches::from(pair) << 64 | Touches::from(pair)
}

struct Cell {
    word: Word,
    touches: Touches,
}

/// The whole cells that one instruction of a wave has read.
struct PendingRead {
    own: Touches,
    lanes: u64,
    indices: Row,
}

/// Bounds the memory of a loop that only reads.
const MOST_PENDING_READS: usize = 1024;

pub struct Lds {
    cells: Vec<Cell>,
    /// Reads that the cells do not show yet. Only a change can race with them, and a barrier mostly comes first.
    pending: Vec<PendingRead>,
    /// The cells touched since the last barrier, so that a barrier costs no more than the accesses before it.
    touched: Vec<u32>,
    size: u32,
}

impl Lds {
    pub fn new(size: u32) -> Result<Self, DeviceError> {
        let cells = try_vec(size.div_ceil(4) as usize, || Cell { word: Word::defined(0), touches: 0 })?;
        Ok(Lds { cells, pending: Vec::new(), touched: Vec::new(), size })
    }

    /// Makes every bit undefined, for a new block.
    pub fn forget(&mut self) {
        self.pass_barrier();
        for (index, cell) in self.cells.iter_mut().enumerate() {
            cell.word = Word::undefined(Origin::Lds(index as u32 * 4));
        }
    }

    pub fn pass_barrier(&mut self) {
        self.pending.clear();
        for index in self.touched.drain(..) {
            self.cells[index as usize].touches = 0;
        }
    }

    fn enter_pending_reads(&mut self) {
        for read in &self.pending {
            for index in lanes_of(read.lanes).map(|lane| read.indices[lane]) {
                let cell = &mut self.cells[index as usize];
                if cell.touches == 0 {
                    self.touched.push(index);
                }
                cell.touches |= read.own;
            }
        }
        self.pending.clear();
    }

    #[inline(always)]
    pub fn touch(&mut self, wave: usize, touch: Touch) -> LdsView<'_> {
        if touch != Touch::Read || self.pending.len() >= MOST_PENDING_READS {
            self.enter_pending_reads();
        }
        let code = u32::from_ne_bytes([WAVE_CODES[wave]; 4]);
        let racing = Touch::ALL.into_iter().filter(|&other| touch.races_with(other)).map(|other| other.only(!code));
        LdsView { lds: self, touch, own: touch.only(code), racing: racing.sum() }
    }
}

/// LDS as one instruction of one wave sees it.
pub struct LdsView<'a> {
    lds: &'a mut Lds,
    touch: Touch,
    /// What the instruction adds to a cell's touches.
    own: Touches,
    /// The bits that only another wave can have set, in the kinds of touch that make a race.
    racing: Touches,
}

impl LdsView<'_> {
    /// Reads a word for each lane, in the common case: aligned, within bounds, defined and free of races.
    /// Otherwise it gives `None`, and [`WordMemory::read`] finds out which it was.
    #[inline(always)]
    pub fn read_plain_words(&mut self, lanes: u64, address: impl Fn(usize) -> u32, into: &mut Vgpr) -> Option<()> {
        let cells = &self.lds.cells[..self.lds.size as usize / 4];
        // Rotating puts a misaligned address out of bounds.
        let indices: Row = std::array::from_fn(|lane| address(lane).rotate_right(2));
        let (mut row, mut undefined) = ([0; 64], 0);
        let mut read = |lane: usize| {
            let word = cells.get(indices[lane] as usize)?.word;
            row[lane] = word.value;
            undefined |= word.undefined;
            Some(())
        };
        match lanes {
            u64::MAX => (0..64).try_for_each(&mut read)?,
            0xffff_ffff => (0..32).try_for_each(&mut read)?,
            _ => lanes_of(lanes).try_for_each(&mut read)?,
        }
        let races = |lane: usize| cells[indices[lane] as usize].touches & self.racing != 0;
        if undefined != 0 || (!self.lds.touched.is_empty() && lanes_of(lanes).any(races)) {
            return None;
        }
        self.lds.pending.push(PendingRead { own: self.own, lanes, indices });
        into.write(lanes, u32::MAX, &row);
        Some(())
    }
}

impl WordMemory for LdsView<'_> {
    #[inline(always)]
    fn word(&mut self, lane: usize, index: u32, mask: u32) -> Result<&mut Word, Fault> {
        let Lds { cells, touched, size, .. } = &mut *self.lds;
        if index >= *size / 4 && (index > *size / 4 || u64::from(mask) > low_bits(*size % 4 * 8)) {
            return Err(outside(lane, index, mask, *size));
        }
        let (cell, bytes) = (&mut cells[index as usize], for_each_touch(mask));
        if let evidence @ 1.. = cell.touches & self.racing & bytes {
            return Err(race(lane, index, self.touch, cell.touches, evidence));
        }
        if cell.touches == 0 {
            touched.push(index);
        }
        cell.touches |= self.own & bytes;
        Ok(&mut cell.word)
    }
}

#[cold]
fn outside(lane: usize, index: u32, mask: u32, size: u32) -> Fault {
    let address = (u64::from(index) * 4 + u64::from(mask.trailing_zeros() / 8)).max(size.into());
    Fault::bad_access(Some(lane), format!("LDS address {address:#x} is outside the block's {size} bytes"))
}

#[cold]
fn race(lane: usize, index: u32, touch: Touch, touches: Touches, evidence: Touches) -> Fault {
    let place = evidence.trailing_zeros() / 8;
    let (earlier, address) = (Touch::ALL[place as usize / 4], index * 4 + place % 4);
    let who = WAVE_CODES.iter().position(|&code| code == (touches >> (place * 8)) as u8);
    let who = who.map_or("other waves".into(), |wave| format!("wave {wave}"));
    let (now, before) = (touch.verb(), earlier.verb());
    let problem = format!("LDS at {address:#x} is {now}, but was {before} by {who} with no barrier between");
    Fault::new(FaultKind::LdsRace, Some(lane), problem)
}
