//! The emulator's own global memory: allocations with exact bounds, far apart, that cost only the pages touched.
//!
//! An address's bits from 40 up name a slot, which holds at most one allocation at its start. So no 32-bit offset,
//! however it wrapped, reaches another allocation.

use std::collections::VecDeque;
use std::ops::Range;

use wavefit_runtime::driver::DeviceError;

use crate::memory::{Memory, Refusal, Window, try_vec};

/// The memory that the device claims to have.
pub const CAPACITY: u64 = 64 << 30;

const SLOT_BITS: u32 = 40;
const PAGE_BYTES: u64 = 64 << 10;
/// Slots below this have 48-bit addresses, as a GPU's have and as buffer resources need.
const NARROW_SLOTS: usize = 1 << 7;
/// Slots from here on would run into the apertures of LDS and scratch.
const MAX_SLOTS: usize = 1 << 20;
/// Fresh memory is not zero, so that code which assumes so fails here too.
pub const FRESH_BYTE: u8 = 0xa5;

/// Memory that belongs to the running launch. Each part has a slot of its own, before those of the buffers.
#[derive(Clone, Copy, Debug)]
pub enum Region {
    CodeObject = 1,
    Arguments,
    DispatchPacket,
    Queue,
}

const FIRST_BUFFER_SLOT: usize = Region::Queue as usize + 1;

impl Region {
    pub const fn address(self) -> u64 {
        (self as u64) << SLOT_BITS
    }
}

enum Page {
    Filled(u8),
    Bytes(Box<[u8]>),
}

/// A run of device bytes.
pub struct Allocation {
    size: u64,
    pages: Vec<Page>,
    /// The offsets that a kernel may write.
    writable: Range<u64>,
}

impl Allocation {
    pub fn new(size: u64, fill: u8, writable: Range<u64>) -> Result<Self, DeviceError> {
        if size > CAPACITY {
            return Err(DeviceError::OutOfMemory { bytes: size });
        }
        Ok(Allocation { size, pages: try_vec(size.div_ceil(PAGE_BYTES) as usize, || Page::Filled(fill))?, writable })
    }

    pub fn read_only(bytes: &[u8]) -> Result<Self, DeviceError> {
        let mut allocation = Allocation::new(bytes.len() as u64, 0, 0..0)?;
        allocation.write(0, bytes)?;
        Ok(allocation)
    }

    fn page_len(&self, index: usize) -> usize {
        (self.size - index as u64 * PAGE_BYTES).min(PAGE_BYTES) as usize
    }

    fn page_mut(&mut self, index: usize) -> Result<&mut [u8], DeviceError> {
        if let Page::Filled(fill) = self.pages[index] {
            self.pages[index] = Page::Bytes(try_vec(self.page_len(index), || fill)?.into());
        }
        match &mut self.pages[index] {
            Page::Bytes(bytes) => Ok(bytes),
            Page::Filled(_) => unreachable!("the page was just given bytes"),
        }
    }

    /// The bytes must be within the allocation.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        for (index, start, part) in pieces(offset, bytes.len()) {
            let part = &bytes[part];
            // Clearing a huge buffer should not make the host find room for it.
            if part.len() == self.page_len(index) && part[1..] == part[..part.len() - 1] {
                self.pages[index] = Page::Filled(part[0]);
            } else {
                self.page_mut(index)?[start..start + part.len()].copy_from_slice(part);
            }
        }
        Ok(())
    }

    fn read(&self, offset: u64, bytes: &mut [u8]) {
        for (index, start, part) in pieces(offset, bytes.len()) {
            let part = &mut bytes[part];
            match &self.pages[index] {
                Page::Filled(fill) => part.fill(*fill),
                Page::Bytes(page) => part.copy_from_slice(&page[start..start + part.len()]),
            }
        }
    }
}

/// Cuts a copy at the page boundaries: the page, the offset in it, and the part of the copy.
fn pieces(offset: u64, len: usize) -> impl Iterator<Item = (usize, usize, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = offset + done as u64;
        let start = (at % PAGE_BYTES) as usize;
        let part = done..len.min(done + PAGE_BYTES as usize - start);
        done = part.end;
        (!part.is_empty()).then_some(((at / PAGE_BYTES) as usize, start, part))
    })
}

/// Every allocation of a device.
pub struct DeviceMemory {
    slots: Vec<Option<Allocation>>,
    /// Oldest first, so that a stale pointer stays invalid for as long as possible.
    freed: VecDeque<usize>,
    used_bytes: u64,
}

fn split(address: u64) -> (usize, u64) {
    ((address >> SLOT_BITS) as usize, address & ((1 << SLOT_BITS) - 1))
}

impl DeviceMemory {
    pub fn new() -> Self {
        DeviceMemory { slots: (0..FIRST_BUFFER_SLOT).map(|_| None).collect(), freed: VecDeque::new(), used_bytes: 0 }
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<u64, DeviceError> {
        let size = bytes.max(1);
        let reuse = self.slots.len() >= NARROW_SLOTS && !self.freed.is_empty();
        if size > CAPACITY - self.used_bytes || (!reuse && self.slots.len() == MAX_SLOTS) {
            return Err(DeviceError::OutOfMemory { bytes });
        }
        let allocation = Allocation::new(size, FRESH_BYTE, 0..size)?;
        let narrow = self.freed.iter().take(NARROW_SLOTS).position(|&slot| slot < NARROW_SLOTS);
        let slot = if reuse { self.freed.remove(narrow.unwrap_or(0)) } else { None };
        let slot = slot.unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.slots[slot] = Some(allocation);
        self.used_bytes += size;
        Ok((slot as u64) << SLOT_BITS)
    }

    pub fn free(&mut self, address: u64) -> Result<(), DeviceError> {
        let (slot, offset) = split(address);
        let allocation = self.slots.get_mut(slot).filter(|_| offset == 0).and_then(Option::take);
        self.used_bytes -= allocation.ok_or(DeviceError::BadAddress { address, bytes: 0 })?.size;
        self.freed.push_back(slot);
        Ok(())
    }

    /// Puts a part of a launch in place, or takes it away, and returns what was there.
    pub fn replace(&mut self, region: Region, allocation: Option<Allocation>) -> Option<Allocation> {
        std::mem::replace(&mut self.slots[region as usize], allocation)
    }

    fn holder(&mut self, address: u64, bytes: usize) -> Option<(&mut Allocation, u64)> {
        let (slot, offset) = split(address);
        let allocation = self.slots.get_mut(slot)?.as_mut()?;
        (offset + bytes as u64 <= allocation.size).then_some((allocation, offset))
    }

    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        let outside = DeviceError::BadAddress { address, bytes: bytes.len() as u64 };
        self.holder(address, bytes.len()).map(|(allocation, offset)| allocation.read(offset, bytes)).ok_or(outside)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        let outside = DeviceError::BadAddress { address, bytes: bytes.len() as u64 };
        let (allocation, offset) = self.holder(address, bytes.len()).ok_or(outside)?;
        allocation.write(offset, bytes)
    }
}

impl Memory for DeviceMemory {
    fn window(&mut self, address: u64, writes: bool) -> Result<Window<'_>, Refusal> {
        let (allocation, offset) = self.holder(address, 1).ok_or(Refusal::Outside)?;
        let allowed = if writes { allocation.writable.clone() } else { 0..allocation.size };
        if !allowed.contains(&offset) {
            return Err(Refusal::ReadOnly);
        }
        let page_start = offset - offset % PAGE_BYTES;
        let page = allocation.page_mut((offset / PAGE_BYTES) as usize).map_err(Refusal::Host)?;
        let (start, end) = (allowed.start.max(page_start), allowed.end.min(page_start + page.len() as u64));
        Ok(Window::new(address - offset + start, &mut page[(start - page_start) as usize..(end - page_start) as usize]))
    }

    fn describe(&self, address: u64, bytes: u64) -> String {
        if self.freed.contains(&split(address).0) {
            return "in a buffer that has been freed".into();
        }
        let live = self.slots.iter().enumerate();
        let live = live.filter_map(|(slot, allocation)| Some(((slot as u64) << SLOT_BITS, allocation.as_ref()?.size)));
        let distance =
            |&(start, size): &(u64, u64)| start.saturating_sub(address).max(address.saturating_sub(start + size));
        let Some((start, size)) = live.min_by_key(distance).filter(|_| address >> (SLOT_BITS - 1) != 0) else {
            return "near the null pointer, far from every buffer".into();
        };
        let name = match split(start).0 {
            slot if slot == Region::CodeObject as usize => "code object",
            slot if slot == Region::Arguments as usize => "kernarg segment",
            slot if slot == Region::DispatchPacket as usize => "dispatch packet",
            slot if slot == Region::Queue as usize => "queue",
            _ => "buffer",
        };
        let end = start + size;
        let place = if address < start {
            format!("{} bytes before the start of", start - address)
        } else if address >= end {
            format!("{} bytes past the end of", address - end)
        } else if address + bytes > end {
            format!("reaching {} bytes past the end of", address + bytes - end)
        } else {
            format!("{} bytes into", address - start)
        };
        format!("{place} the {name} of {size} bytes at {start:#x}")
    }
}
