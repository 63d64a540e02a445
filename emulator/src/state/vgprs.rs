//! A vector register, laid out so that the common case, all bits defined, costs one test of a lane mask.

use crate::state::{Origin, Word};

/// One value for each lane. Waves of 32 lanes leave the upper half unused.
pub type Row = [u32; 64];

/// All ones if `lane` is in `mask`, else zero.
#[inline(always)]
pub fn lane_bit(mask: u64, lane: usize) -> u32 {
    // Shifting 32 bits, not 64, lets the host do eight lanes at once.
    let half = if lane < 32 { mask as u32 } else { (mask >> 32) as u32 };
    (half >> (lane % 32) & 1).wrapping_neg()
}

/// The lanes that have one of `bits` set.
#[inline(always)]
pub fn lanes_where(row: &Row, bits: u32) -> u64 {
    let half = |lanes: &[u32]| (0..32).fold(0, |mask, lane| mask | u32::from(lanes[lane] & bits != 0) << lane);
    u64::from(half(&row[..32])) | u64::from(half(&row[32..])) << 32
}

#[derive(Clone)]
#[repr(C, align(32))]
pub struct Vgpr {
    pub values: Row,
    /// The undefined bits of the `doubtful` lanes, unless `blank`.
    undefined: Row,
    /// The lanes that have an undefined bit.
    doubtful: u64,
    /// Whether every bit of the doubtful lanes is undefined. It lets a wave start without filling `undefined`.
    blank: bool,
    pub origin: Origin,
}

impl Vgpr {
    pub fn new() -> Self {
        Vgpr { values: [0; 64], undefined: [0; 64], doubtful: u64::MAX, blank: true, origin: Origin::Vgpr(0) }
    }

    /// Makes every bit undefined.
    pub fn forget(&mut self, origin: Origin) {
        (self.doubtful, self.blank, self.origin) = (u64::MAX, true, origin);
    }

    /// The lanes in which one of `bits` is undefined, out of `lanes`.
    #[inline(always)]
    pub fn doubtful(&self, lanes: u64, bits: u32) -> u64 {
        let lanes = self.doubtful & lanes;
        if lanes == 0 || self.blank || bits == u32::MAX { lanes } else { lanes & lanes_where(&self.undefined, bits) }
    }

    #[inline(always)]
    fn undefined_at(&self, lane: usize) -> u32 {
        lane_bit(self.doubtful, lane) & if self.blank { u32::MAX } else { self.undefined[lane] }
    }

    #[inline(always)]
    pub fn undefined_bits(&self) -> Row {
        let mut row = [0; 64];
        for (lane, bits) in row.iter_mut().enumerate() {
            *bits = self.undefined_at(lane);
        }
        row
    }

    #[inline(always)]
    pub fn get(&self, lane: usize) -> Word {
        Word { value: self.values[lane], undefined: self.undefined_at(lane), origin: self.origin }
    }

    /// Writes one lane. A register has one origin, that of the undefined bits last written.
    #[inline(always)]
    pub fn set(&mut self, lane: usize, word: Word) {
        self.values[lane] = word.value;
        self.doubtful &= !(1 << lane);
        if word.undefined != 0 {
            if std::mem::take(&mut self.blank) {
                self.undefined = [u32::MAX; 64];
            }
            (self.undefined[lane], self.origin) = (word.undefined, word.origin);
            self.doubtful |= 1 << lane;
        }
    }

    /// Writes defined values to `bits` of `lanes`.
    #[inline(always)]
    pub fn write(&mut self, lanes: u64, bits: u32, values: &Row) {
        match (lanes, bits) {
            (u64::MAX, u32::MAX) => self.values = *values,
            (0xffff_ffff, u32::MAX) => self.values[..32].copy_from_slice(&values[..32]),
            _ => blend(&mut self.values, values, lanes, bits),
        }
        if bits == u32::MAX {
            self.doubtful &= !lanes;
        } else if self.doubtful & lanes != 0 {
            self.mark(lanes, bits, &[0; 64], self.origin);
        }
    }

    /// Says which of `bits` are undefined in `lanes`, after a [`Vgpr::write`].
    #[inline(always)]
    pub fn mark(&mut self, lanes: u64, bits: u32, undefined: &Row, origin: Origin) {
        self.undefined = self.undefined_bits();
        blend(&mut self.undefined, undefined, lanes, bits);
        (self.doubtful, self.blank) = (lanes_where(&self.undefined, u32::MAX), false);
        if lanes_where(undefined, bits) & lanes != 0 {
            self.origin = origin;
        }
    }
}

#[inline(always)]
fn blend(old: &mut Row, new: &Row, lanes: u64, bits: u32) {
    for lane in 0..64 {
        let mask = lane_bit(lanes, lane) & bits;
        old[lane] = old[lane] & !mask | new[lane] & mask;
    }
}
