//! Moves data between registers and memory.
//!
//! LDS and scratch keep undefined bits as they are. Global memory holds none: storing one there is a fault.

use wavefit_runtime::driver::Executed;

use crate::fault::Fault;
use crate::isa::memory::address::Targets;
use crate::isa::memory::{Access, Action, Atomic, HalfRegister, Transfer, traffic};
use crate::isa::{Machine, Reach};
use crate::memory::{Memory, Refusal, Toucher};
use crate::simd::accelerated;
use crate::state::{Row, Touch, Vgpr, Wave, Word, WordMemory, lanes_of, low_bits};

impl Access {
    pub fn execute(&self, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<(), Fault> {
        let exec = wave.exec();
        machine.reach = Reach::Memory;
        if exec == 0 {
            return Ok(());
        }
        let targets = &mut Targets { addresses: [0; 64], global: 0, lds: 0, scratch: 0, range_end: None };
        accelerated(
            #[inline(always)]
            || self.address.resolve(wave, exec, targets).map(|()| self.count_traffic(targets, &mut machine.executed)),
        )?;
        if targets.lds != 0 {
            machine.reach = if targets.lds == exec { Reach::Lds } else { Reach::Both };
        }
        match &self.action {
            Action::Load { transfers, transpose: Some(transpose), .. } => {
                wave.require_all_lanes("a transposing load")?;
                let (transfer, lanes) = (transfers[0], wave.lanes());
                Load { transfer, bytes: self.bytes, signed: false, half: None }.execute(targets, wave, machine)?;
                transpose.exchange(&mut wave.vgprs[usize::from(transfer.register)..][..self.bytes as usize / 4], lanes);
                Ok(())
            }
            Action::Load { transfers, signed, half, transpose: None } => {
                let load = |transfer| Load { transfer, bytes: self.bytes, signed: *signed, half: *half };
                transfers.iter().try_for_each(|&transfer| load(transfer).execute(targets, wave, machine))
            }
            Action::Store { transfers, high_half } => {
                let store = |transfer| Store { transfer, bytes: self.bytes, shift: if *high_half { 16 } else { 0 } };
                transfers.iter().try_for_each(|&transfer| store(transfer).execute(targets, wave, machine))
            }
            &Action::Atomic { atomic, operand, compare, destination } => {
                Update { atomic, operand, compare, destination }.execute(targets, wave, machine)
            }
        }?;
        let Some(races) = &mut machine.races else { return Ok(()) };
        let by = Toucher { wave: wave.index, instruction: machine.instruction, touch: self.touch() };
        lanes_of(targets.in_range(targets.global, self.bytes))
            .try_for_each(|lane| races.touch(by, Some(lane), targets.addresses[lane], self.bytes))
    }

    #[inline(always)]
    fn count_traffic(&self, targets: &Targets, executed: &mut Executed) {
        if targets.global != 0 {
            let lanes = targets.in_range(targets.global, 1);
            executed.segments =
                executed.segments.wrapping_add(traffic::segments(lanes, &targets.addresses, self.bytes));
        }
        if targets.lds != 0 {
            let transfers = match &self.action {
                Action::Load { transfers, .. } | Action::Store { transfers, .. } => transfers.len() as u64,
                Action::Atomic { .. } => 1,
            };
            executed.bank_conflicts +=
                transfers * traffic::bank_conflicts(targets.lds, &targets.addresses, self.bytes, self.lds_banks);
        }
    }

    fn touch(&self) -> Touch {
        match self.action {
            Action::Load { .. } if self.is_coherent => Touch::AtomicRead,
            Action::Load { .. } => Touch::Read,
            Action::Store { .. } if !self.is_coherent => Touch::Write,
            Action::Atomic { atomic, .. } if atomic.compares() => Touch::CompareSwap,
            Action::Store { .. } | Action::Atomic { .. } => Touch::Atomic,
        }
    }
}

/// Calls `visit` with each lane in global memory, the number of a word of the access, and that word's bytes.
#[inline(always)]
fn each_global_word(
    targets: &Targets,
    memory: &mut dyn Memory,
    bytes: u32,
    writes: bool,
    mut visit: impl FnMut(usize, usize, &mut [u8]),
) -> Result<(), Fault> {
    macro_rules! access {
        ($bytes:literal) => {
            memory.access::<$bytes>(targets.global, &targets.addresses, writes, |lane, bytes| {
                bytes.chunks_mut(4).enumerate().for_each(|(word, bytes)| visit(lane, word, bytes));
            })
        };
    }
    let outcome = match bytes {
        _ if targets.in_range(targets.global, bytes) != targets.global => {
            return each_word_in_range(targets, memory, bytes, writes, &mut visit);
        }
        1 => access!(1),
        2 => access!(2),
        4 => access!(4),
        8 => access!(8),
        12 => access!(12),
        _ => access!(16),
    };
    outcome.map_err(|(lane, refusal)| refused(memory, refusal, lane, targets.addresses[lane], bytes, writes))
}

/// As [`each_global_word`], but skips the words past the range of a buffer resource.
#[inline(never)]
fn each_word_in_range(
    targets: &Targets,
    memory: &mut dyn Memory,
    bytes: u32,
    writes: bool,
    visit: &mut dyn FnMut(usize, usize, &mut [u8]),
) -> Result<(), Fault> {
    for word in 0..bytes.div_ceil(4) as usize {
        let mut part =
            Targets { addresses: targets.addresses.map(|address| address.wrapping_add(4 * word as u64)), ..*targets };
        part.global = part.in_range(targets.global, bytes.min(4));
        each_global_word(&part, memory, bytes.min(4), writes, |lane, _, bytes| visit(lane, word, bytes))?;
    }
    Ok(())
}

impl Targets {
    #[inline(always)]
    fn in_range(&self, lanes: u64, bytes: u32) -> u64 {
        let Some(end) = self.range_end else { return lanes };
        lanes_of(lanes).fold(0, |inside, lane| {
            inside | u64::from(self.addresses[lane].saturating_add(bytes.into()) <= end) << lane
        })
    }

    /// Where a word of a transfer is in LDS or scratch.
    #[inline(always)]
    fn local_address(&self, lane: usize, transfer: Transfer, word: usize) -> u32 {
        (self.addresses[lane] as u32).wrapping_add(transfer.distance as u32).wrapping_add(4 * word as u32)
    }
}

#[cold]
fn refused(memory: &dyn Memory, refusal: Refusal, lane: usize, address: u64, bytes: u32, writes: bool) -> Fault {
    let (verb, place) = (if writes { "writes" } else { "reads" }, memory.describe(address, bytes.into()));
    match refusal {
        Refusal::Outside => Fault::bad_access(Some(lane), format!("it {verb} {bytes} bytes at {address:#x}, {place}")),
        Refusal::ReadOnly => {
            Fault::bad_access(Some(lane), format!("it writes read-only memory at {address:#x}, {place}"))
        }
        Refusal::Host(error) => error.into(),
    }
}

struct Load {
    transfer: Transfer,
    bytes: u32,
    signed: bool,
    half: Option<HalfRegister>,
}

impl Load {
    fn execute(&self, targets: &Targets, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<(), Fault> {
        let registers = &mut wave.vgprs[usize::from(self.transfer.register)..][..self.bytes.div_ceil(4) as usize];
        if targets.global != 0 {
            self.load_global(targets, machine.memory, registers)?;
        }
        for (index, register) in registers.iter_mut().enumerate() {
            let address = |lane| targets.local_address(lane, self.transfer, index);
            if targets.lds != 0 {
                let mut lds = machine.lds.touch(wave.index, Touch::Read);
                if self.bytes < 4 || lds.read_plain_words(targets.lds, address, register).is_none() {
                    self.load_local(targets.lds, address, &mut lds, register)?;
                }
            }
            self.load_local(targets.scratch, address, &mut wave.scratch, register)?;
        }
        Ok(())
    }

    /// Extends fewer than four bytes, and moves them to their place in the register.
    #[inline(always)]
    fn place(&self, bits: u32) -> u32 {
        let unused = 32 - 8 * self.bytes.min(4);
        let bits = if self.signed { ((bits << unused) as i32 >> unused) as u32 } else { bits };
        self.half.map_or(bits, |half| if half.high { bits << 16 } else { bits & 0xffff })
    }

    fn load_global(&self, targets: &Targets, memory: &mut dyn Memory, registers: &mut [Vgpr]) -> Result<(), Fault> {
        let mut rows: [Row; 4] = [[0; 64]; 4];
        each_global_word(targets, memory, self.bytes, false, |lane, word, bytes| {
            let mut padded = [0; 4];
            padded[..bytes.len()].copy_from_slice(bytes);
            rows[word][lane] = u32::from_le_bytes(padded);
        })?;
        if self.bytes < 4 {
            rows[0].iter_mut().for_each(|bits| *bits = self.place(*bits));
        }
        for (register, row) in registers.iter_mut().zip(&rows) {
            register.write(targets.global, HalfRegister::written_bits(self.half), row);
        }
        Ok(())
    }

    fn load_local(
        &self,
        lanes: u64,
        address: impl Fn(usize) -> u32,
        memory: &mut impl WordMemory,
        register: &mut Vgpr,
    ) -> Result<(), Fault> {
        for lane in lanes_of(lanes) {
            if self.bytes >= 4 {
                register.set(lane, memory.read(lane, address(lane), 4)?);
            } else {
                let (mut word, loaded) = (register.get(lane), memory.read(lane, address(lane), self.bytes)?);
                word.merge(loaded.map(|bits| self.place(bits)), HalfRegister::written_bits(self.half));
                register.set(lane, word);
            }
        }
        Ok(())
    }
}

struct Store {
    transfer: Transfer,
    bytes: u32,
    /// Where fewer than four bytes start in their register.
    shift: u32,
}

impl Store {
    fn execute(&self, targets: &Targets, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<(), Fault> {
        let (first, count) = (self.transfer.register, self.bytes.div_ceil(4) as u16);
        let registers = &wave.vgprs[usize::from(first)..usize::from(first + count)];
        if targets.global != 0 {
            let (lanes, bits) = (targets.in_range(targets.global, 1), (low_bits(8 * self.bytes) << self.shift) as u32);
            for register in first..first + count {
                wave.require_vgpr(register, lanes, bits, "a value stored to global memory")?;
            }
            each_global_word(targets, machine.memory, self.bytes, true, |lane, word, bytes| {
                let len = bytes.len();
                bytes.copy_from_slice(&(registers[word].values[lane] >> self.shift).to_le_bytes()[..len]);
            })?;
        }
        if targets.lds != 0 {
            self.store_local(targets, targets.lds, &mut machine.lds.touch(wave.index, Touch::Write), registers)?;
        }
        if targets.scratch != 0 {
            self.store_local(targets, targets.scratch, &mut wave.scratch, registers)?;
        }
        Ok(())
    }

    fn store_local(
        &self,
        targets: &Targets,
        lanes: u64,
        memory: &mut impl WordMemory,
        registers: &[Vgpr],
    ) -> Result<(), Fault> {
        for (index, register) in registers.iter().enumerate() {
            for lane in lanes_of(lanes) {
                let word = register.get(lane).map(|bits| bits >> self.shift);
                memory.write(lane, targets.local_address(lane, self.transfer, index), self.bytes.min(4), word)?;
            }
        }
        Ok(())
    }
}

/// An atomic. The lanes take their turns from the lowest.
struct Update {
    atomic: Atomic,
    operand: u16,
    compare: Option<u16>,
    destination: Option<u16>,
}

/// An atomic's value, with zero for a second word that it does not have.
type Words = [Word; 2];

fn join([low, high]: Words) -> u64 {
    u64::from(low.value) | u64::from(high.value) << 32
}

fn split(value: u64) -> Words {
    [Word::defined(value as u32), Word::defined((value >> 32) as u32)]
}

impl Update {
    fn words(&self) -> usize {
        self.atomic.bytes as usize / 4
    }

    fn read(&self, wave: &Wave, register: Option<u16>, lane: usize) -> Words {
        std::array::from_fn(|word| match register {
            Some(first) if word < self.words() => wave.vgprs[usize::from(first) + word].get(lane),
            _ => Word::defined(0),
        })
    }

    fn execute(&self, targets: &Targets, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<(), Fault> {
        let (bytes, exec) = (self.atomic.bytes, wave.exec());
        let lanes = targets.in_range(exec, bytes);
        if let Some(lane) = lanes_of(lanes).find(|&lane| !targets.addresses[lane].is_multiple_of(bytes.into())) {
            let problem = format!("the atomic's address, {:#x}, is no multiple of {bytes}", targets.addresses[lane]);
            return Err(Fault::bad_access(Some(lane), problem));
        }
        if let Some(lane) = lanes_of(targets.scratch).next() {
            return Err(Fault::bad_access(Some(lane), "atomics do not work on scratch".into()));
        }

        let mut old = [split(0); 64];
        self.update_global(targets, targets.global & lanes, wave, machine, &mut old)?;
        let touch = if self.atomic.compares() { Touch::CompareSwap } else { Touch::Atomic };
        let mut lds = machine.lds.touch(wave.index, touch);
        for lane in lanes_of(targets.lds) {
            old[lane] = self.update_lds(&mut lds, targets.addresses[lane] as u32, wave, lane)?;
        }
        if let Some(first) = self.destination {
            for (word, register) in wave.vgprs[usize::from(first)..][..self.words()].iter_mut().enumerate() {
                lanes_of(exec).for_each(|lane| register.set(lane, old[lane][word]));
            }
        }
        Ok(())
    }

    fn update_global(
        &self,
        targets: &Targets,
        lanes: u64,
        wave: &Wave,
        machine: &mut Machine<'_>,
        old: &mut [Words; 64],
    ) -> Result<(), Fault> {
        for first in [Some(self.operand), self.compare].into_iter().flatten() {
            for register in first..first + self.words() as u16 {
                wave.require_vgpr(register, lanes, u32::MAX, "the operand of an atomic")?;
            }
        }
        let mut update = |lane: usize, value: u64| {
            let (operand, compare) = (self.read(wave, Some(self.operand), lane), self.read(wave, self.compare, lane));
            old[lane] = split(value);
            self.atomic.apply(value, join(operand), join(compare), wave.mode, false)
        };
        let (memory, addresses) = (&mut *machine.memory, &targets.addresses);
        match self.atomic.bytes {
            4 => memory.access(lanes, addresses, true, |lane, bytes| {
                *bytes = (update(lane, u32::from_le_bytes(*bytes).into()) as u32).to_le_bytes();
            }),
            _ => memory.access(lanes, addresses, true, |lane, bytes| {
                *bytes = update(lane, u64::from_le_bytes(*bytes)).to_le_bytes();
            }),
        }
        .map_err(|(lane, refusal)| refused(memory, refusal, lane, addresses[lane], self.atomic.bytes, true))?;
        machine.executed.atomics += u64::from(lanes.count_ones());
        Ok(())
    }

    fn update_lds(&self, lds: &mut impl WordMemory, address: u32, wave: &Wave, lane: usize) -> Result<Words, Fault> {
        let (operand, compare) = (self.read(wave, Some(self.operand), lane), self.read(wave, self.compare, lane));
        let mut old = split(0);
        for (word, address) in old.iter_mut().zip([address, address.wrapping_add(4)]).take(self.words()) {
            *word = lds.read(lane, address, 4)?;
        }
        let undefined = [old, operand, compare].as_flattened().iter().find(|word| word.undefined != 0).copied();
        let new = match undefined {
            _ if self.atomic.ignores_old_value() => operand,
            Some(word) => [Word::undefined(word.origin); 2],
            None => split(self.atomic.apply(join(old), join(operand), join(compare), wave.mode, true)),
        };
        for (word, address) in new.into_iter().zip([address, address.wrapping_add(4)]).take(self.words()) {
            lds.write(lane, address, 4, word)?;
        }
        Ok(old)
    }
}
