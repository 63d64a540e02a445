//! Global memory as a kernel sees it. It is the emulator's own (`device`), or the host's behind a driver (`host`).

mod device;
mod host;
mod races;

use std::cell::Cell;
use std::marker::PhantomData;

use wavefit_runtime::driver::DeviceError;

pub use device::{Allocation, CAPACITY, DeviceMemory, FRESH_BYTE, Region};
pub use host::{AddressSpace, HostAllocation, HostMemory};
pub use races::{GlobalRaces, Toucher};

/// `count` values, or an error where the host has no room.
pub fn try_vec<T>(count: usize, make: impl FnMut() -> T) -> Result<Vec<T>, DeviceError> {
    let mut values = Vec::new();
    let bytes = (count as u64).saturating_mul(size_of::<T>() as u64);
    values.try_reserve_exact(count).map_err(|_| DeviceError::OutOfMemory { bytes })?;
    values.resize_with(count, make);
    Ok(values)
}

/// Why a kernel's access was refused.
#[derive(Debug)]
pub enum Refusal {
    Outside,
    ReadOnly,
    Host(DeviceError),
}

/// Device bytes that are in a row on the host. It is no slice, as other threads may be using some of them.
pub struct Window<'a> {
    address: u64,
    len: u64,
    host: *mut u8,
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> Window<'a> {
    fn new(address: u64, bytes: &'a mut [u8]) -> Self {
        Window { address, len: bytes.len() as u64, host: bytes.as_mut_ptr(), memory: PhantomData }
    }

    /// The host's address of `bytes` bytes, if all are within the window.
    #[inline(always)]
    fn find(&self, address: u64, bytes: usize) -> Option<*mut u8> {
        let offset = address.wrapping_sub(self.address);
        (offset < self.len && self.len - offset >= bytes as u64).then(|| self.host.wrapping_add(offset as usize))
    }
}

pub trait Memory {
    /// A window that holds `address`, and whose bytes may all be read, and also written if `writes`.
    fn window(&mut self, address: u64, writes: bool) -> Result<Window<'_>, Refusal>;

    /// Says where an access lies from the nearest allocation.
    fn describe(&self, address: u64, bytes: u64) -> String;
}

impl dyn Memory + '_ {
    /// Reads as many of the bytes as there are, and gives their number.
    pub fn read_some(&mut self, address: u64, bytes: &mut [u8]) -> Result<usize, DeviceError> {
        let mut done = 0;
        while done < bytes.len() {
            let at = address.wrapping_add(done as u64);
            let window = match self.window(at, false) {
                Ok(window) => window,
                Err(Refusal::Host(error)) => return Err(error),
                Err(_) => break,
            };
            let Some(host) = window.find(at, 1) else { break };
            let count = (window.len - (at - window.address)).min((bytes.len() - done) as u64) as usize;
            // SAFETY: the window holds `count` readable bytes from `host` on.
            unsafe { host.copy_to(bytes[done..].as_mut_ptr(), count) };
            done += count;
        }
        Ok(done)
    }

    /// Lets `visit` read or change the `BYTES` bytes at each lane's address, in the order of the lanes.
    /// An error names the first lane that was refused; those before it have been visited.
    #[inline]
    pub fn access<const BYTES: usize>(
        &mut self,
        mut lanes: u64,
        addresses: &[u64; 64],
        writes: bool,
        mut visit: impl FnMut(usize, &mut [u8; BYTES]),
    ) -> Result<(), (usize, Refusal)> {
        while lanes != 0 {
            let (first, before) = (lanes.trailing_zeros() as usize, lanes);
            // Neighbouring lanes mostly share a window, so it is looked up once for all of them.
            let window = self.window(addresses[first], writes).map_err(|refusal| (first, refusal))?;
            while lanes != 0 {
                let lane = lanes.trailing_zeros() as usize % 64;
                let Some(host) = window.find(addresses[lane], BYTES) else { break };
                // SAFETY: the window holds these bytes, and they are readable.
                let mut bytes = unsafe { host.cast::<[u8; BYTES]>().read() };
                visit(lane, &mut bytes);
                if writes {
                    // SAFETY: the window was asked for as writable.
                    unsafe { host.cast::<[u8; BYTES]>().write(bytes) };
                }
                lanes &= lanes - 1;
            }
            if lanes == before {
                let mut bytes = [0; BYTES];
                let refused = |refusal| (first, refusal);
                self.each_byte(addresses[first], &mut bytes, writes, |own, there| *own = there.get())
                    .map_err(refused)?;
                visit(first, &mut bytes);
                if writes {
                    self.each_byte(addresses[first], &mut bytes, true, |own, there| there.set(*own))
                        .map_err(refused)?;
                }
                lanes &= lanes - 1;
            }
        }
        Ok(())
    }

    /// For an access that no one window holds.
    #[cold]
    fn each_byte(
        &mut self,
        address: u64,
        bytes: &mut [u8],
        writes: bool,
        visit: fn(&mut u8, &Cell<u8>),
    ) -> Result<(), Refusal> {
        for (index, own) in bytes.iter_mut().enumerate() {
            let at = address.wrapping_add(index as u64);
            let host = self.window(at, writes)?.find(at, 1).ok_or(Refusal::Outside)?;
            // SAFETY: the window holds this byte, and a cell has a byte's layout.
            visit(own, unsafe { &*host.cast() });
        }
        Ok(())
    }
}
