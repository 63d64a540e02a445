//! Finds races on global memory between the waves and blocks of one launch.
//!
//! Each word remembers, for each way in which it was touched, the access that later ones are least ordered with. So a
//! race is found in whatever order the waves and blocks happened to run.

use hashbrown::HashMap;
use smallvec::SmallVec;
use wavefit_runtime::driver::{DeviceError, FaultKind};

use crate::fault::Fault;
use crate::state::{Touch, low_bits};

#[derive(Clone, Copy)]
struct Record {
    time: u64,
    instruction: u64,
    /// `None` if several waves of the block did the same, with no order among them.
    wave: Option<u8>,
    touch: Touch,
    /// A bit for each byte of the word.
    bytes: u8,
}

/// Who is touching memory, and how.
#[derive(Clone, Copy)]
pub struct Toucher {
    pub wave: usize,
    pub instruction: u64,
    pub touch: Touch,
}

/// What the waves of the current block are ordered after. Each field is a time that all such accesses came before.
#[derive(Default)]
struct Order {
    block_start: u64,
    /// The block's own accesses.
    barrier: u64,
    /// The plain writes of each wave, which a barrier orders only if the wave has waited for them.
    released: [u64; 32],
    /// For each wave, the accesses of the whole device.
    acquired: [u64; 32],
}

impl Order {
    fn comes_before(&self, earlier: &Record, wave: usize) -> bool {
        let in_block = match earlier.wave.map(usize::from) {
            Some(own) if own == wave => u64::MAX,
            Some(other) if earlier.touch == Touch::Write => self.released[other],
            _ => self.barrier,
        };
        earlier.time < self.acquired[wave] || (self.block_start..in_block).contains(&earlier.time)
    }
}

pub struct GlobalRaces {
    /// By address, in words.
    words: HashMap<u64, SmallVec<[Record; 1]>>,
    /// It advances at each block, barrier and fence.
    time: u64,
    order: Order,
    /// Each block so far, with the time of its start.
    blocks: Vec<(u64, [u32; 3])>,
    /// On most families an atomic store is the same instruction as a plain one.
    marks_atomic_stores: bool,
}

impl GlobalRaces {
    pub fn new(marks_atomic_stores: bool) -> Self {
        GlobalRaces { words: HashMap::new(), time: 0, order: Order::default(), blocks: Vec::new(), marks_atomic_stores }
    }

    pub fn start_block(&mut self, block: [u32; 3]) {
        self.time += 1;
        self.order = Order { block_start: self.time, ..Order::default() };
        self.blocks.push((self.time, block));
    }

    /// `has_released` says of a wave whether its stores have become visible to the block.
    pub fn pass_barrier(&mut self, has_released: impl Fn(usize) -> bool) {
        self.time += 1;
        let Order { barrier, released, acquired, .. } = &mut self.order;
        *barrier = self.time;
        (0..released.len()).filter(|&wave| has_released(wave)).for_each(|wave| released[wave] = self.time);
        *acquired = [acquired.iter().copied().max().unwrap_or(0); _];
    }

    /// A wave that acquires across the device is trusted to have synchronised with all that came before.
    pub fn acquire(&mut self, wave: usize) {
        self.time += 1;
        self.order.acquired[wave] = self.time;
    }

    pub fn touch(&mut self, by: Toucher, lane: Option<usize>, address: u64, bytes: u32) -> Result<(), Fault> {
        let (mut word, mut covered) = (address / 4, u128::from(low_bits(bytes)) << (address % 4));
        while covered != 0 {
            if let Some(earlier) = self.touch_word(by, word, covered as u8 & 15)? {
                return Err(self.race(
                    by,
                    lane,
                    word * 4 + u64::from((earlier.bytes & covered as u8).trailing_zeros()),
                    earlier,
                ));
            }
            (word, covered) = (word + 1, covered >> 4);
        }
        Ok(())
    }

    /// Gives the access that this one races with, if there is one.
    fn touch_word(&mut self, by: Toucher, word: u64, bytes: u8) -> Result<Option<Record>, DeviceError> {
        let needed = (2 * self.words.len() * size_of::<(u64, SmallVec<[Record; 1]>)>()) as u64;
        self.words.try_reserve(1).map_err(|_| DeviceError::OutOfMemory { bytes: needed })?;
        let (records, order) = (self.words.entry(word).or_default(), &self.order);
        let may_be_atomic = |touch: Touch| touch != Touch::Read && (touch != Touch::Write || !self.marks_atomic_stores);
        let conflicts = |earlier: Touch| {
            by.touch.races_with(earlier) && (earlier == by.touch || !may_be_atomic(earlier) || !may_be_atomic(by.touch))
        };
        let races = |earlier: &&Record| {
            earlier.bytes & bytes != 0 && conflicts(earlier.touch) && !order.comes_before(earlier, by.wave)
        };
        if let Some(earlier) = records.iter().find(races) {
            return Ok(Some(*earlier));
        }
        let own =
            Record { time: self.time, instruction: by.instruction, wave: Some(by.wave as u8), touch: by.touch, bytes };
        match records.iter_mut().find(|earlier| (earlier.touch, earlier.bytes) == (by.touch, bytes)) {
            None => records.push(own),
            Some(earlier) if order.comes_before(earlier, by.wave) => *earlier = own,
            Some(earlier) if earlier.time >= order.block_start => (earlier.time, earlier.wave) = (self.time, None),
            Some(_) => {}
        }
        Ok(None)
    }

    #[cold]
    fn race(&self, by: Toucher, lane: Option<usize>, address: u64, earlier: Record) -> Fault {
        let (now, before) = (by.touch.verb(), earlier.touch.verb());
        let wave = earlier.wave.map_or("other waves".into(), |wave| format!("wave {wave}"));
        let who = if earlier.time < self.order.block_start {
            let (_, [x, y, z]) = self.blocks[self.blocks.partition_point(|&(start, _)| start <= earlier.time) - 1];
            format!("block ({x}, {y}, {z})")
        } else if earlier.time < self.order.barrier {
            format!("{wave}, which did not wait for its stores before the barrier")
        } else {
            format!("{wave} with no barrier between")
        };
        let problem = format!("global memory at {address:#x} is {now}, but was {before} by {who}");
        Fault::new(FaultKind::GlobalRace, lane, problem).after(earlier.instruction)
    }
}
