//! Global memory that the host owns, and that a driver has mapped to GPU addresses.

use std::marker::PhantomData;

use crate::memory::{Memory, Refusal, Window};

/// Host memory that is mapped for the GPU.
#[derive(Clone, Copy, Debug)]
pub struct HostAllocation {
    /// Where it starts for the GPU.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
    /// Where it starts for the host.
    pub host: *mut u8,
}

/// A GPU's page table.
///
/// # Safety
/// The bytes of an allocation that was found stay readable, and writable if a kernel writes them, until the dispatch
/// that asked has returned.
pub unsafe trait AddressSpace {
    /// The allocation that holds this GPU address.
    fn find(&self, address: u64) -> Option<HostAllocation>;
}

/// An address space during one dispatch.
pub struct HostMemory<'a> {
    space: &'a dyn AddressSpace,
    last: Option<HostAllocation>,
}

impl<'a> HostMemory<'a> {
    pub fn new(space: &'a dyn AddressSpace) -> Self {
        HostMemory { space, last: None }
    }
}

impl Memory for HostMemory<'_> {
    fn window(&mut self, address: u64, _writes: bool) -> Result<Window<'_>, Refusal> {
        let holds = |allocation: &HostAllocation| address.wrapping_sub(allocation.address) < allocation.bytes;
        self.last = self.last.filter(holds).or_else(|| self.space.find(address).filter(holds));
        let HostAllocation { address, bytes, host } = self.last.ok_or(Refusal::Outside)?;
        Ok(Window { address, len: bytes, host, memory: PhantomData })
    }

    fn describe(&self, address: u64, _bytes: u64) -> String {
        match self.space.find(address) {
            Some(found) => format!("reaching past the end of the {} bytes mapped at {:#x}", found.bytes, found.address),
            None => "where nothing is mapped for the GPU".into(),
        }
    }
}
