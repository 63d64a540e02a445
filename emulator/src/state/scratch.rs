//! The private memory of a wave's lanes.

use wavefit_runtime::driver::DeviceError;

use crate::fault::Fault;
use crate::memory::try_vec;
use crate::state::{Origin, Word, WordMemory};

pub struct Scratch {
    /// The lanes' first words, then their second words, and so on.
    words: Vec<Word>,
    lanes: usize,
}

impl Scratch {
    pub fn new(bytes_per_lane: u32, lanes: usize) -> Result<Self, DeviceError> {
        Ok(Scratch { words: try_vec(bytes_per_lane.div_ceil(4) as usize * lanes, || Word::defined(0))?, lanes })
    }

    /// Makes every bit undefined.
    pub fn forget(&mut self) {
        for (index, words) in self.words.chunks_exact_mut(self.lanes).enumerate() {
            words.fill(Word::undefined(Origin::Scratch(index as u32 * 4)));
        }
    }
}

impl WordMemory for Scratch {
    #[inline(always)]
    fn word(&mut self, lane: usize, index: u32, mask: u32) -> Result<&mut Word, Fault> {
        let (words, lanes) = (self.words.len(), self.lanes);
        self.words.get_mut(index as usize * lanes + lane).ok_or_else(|| {
            let (address, size) = (u64::from(index) * 4 + u64::from(mask.trailing_zeros() / 8), words / lanes * 4);
            Fault::bad_access(Some(lane), format!("scratch address {address:#x} is outside the thread's {size} bytes"))
        })
    }
}
