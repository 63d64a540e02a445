//! The emulator below a real HIP: it executes AQL packets on memory that a driver has mapped.
//!
//! There is no ELF file or metadata down here. As for the hardware, a packet names a descriptor in device memory, and
//! the descriptor names the code.

use std::array;

use hashbrown::HashMap;
use wavefit_amdgpu::{Descriptor, Target};
use wavefit_runtime::driver::{DeviceError, Executed};

use crate::EmulatorOptions;
use crate::device::require_disassembler;
use crate::launch::{KERNEL_DISPATCH, Launch, Launcher, Placement, Shape};
use crate::memory::{HostMemory, Memory};

pub use crate::isa::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
pub use crate::memory::{AddressSpace, HostAllocation};

/// The code of ROCr's own kernels follows their header. A linker puts code pages away from its descriptor.
const OLD_HEADER_BYTES: i64 = 256;

/// Executes the kernel dispatch packets of one GPU.
pub struct PacketProcessor {
    target: Target,
    /// By the address of the kernel's descriptor.
    launchers: HashMap<u64, Launcher>,
}

impl PacketProcessor {
    /// A processor that has decoded nothing yet.
    pub fn new(target: Target) -> Result<Self, DeviceError> {
        require_disassembler(target)?;
        Ok(PacketProcessor { target, launchers: HashMap::new() })
    }

    /// Runs a kernel dispatch packet to its end. The completion signal is the caller's to set.
    ///
    /// Atomics are not atomic for the host, so dispatches that share memory must take turns.
    pub fn dispatch(
        &mut self,
        packet: &[u8; 64],
        packet_address: u64,
        queue_address: u64,
        memory: &dyn AddressSpace,
        options: &EmulatorOptions,
    ) -> Result<Executed, DeviceError> {
        let field = |offset: usize, bytes: usize| {
            packet[offset..offset + bytes].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        let kernel = field(32, 8);
        let symbol = format!("kernel at {kernel:#x}");
        let refuse = |reason| DeviceError::BadLaunch { symbol: symbol.clone(), reason };
        if u16::from(packet[0]) != KERNEL_DISPATCH {
            return Err(refuse(format!("a packet of type {} is no kernel dispatch", packet[0])));
        }

        // The 256-byte header of ROCr's own kernels agrees with a descriptor in all that the hardware reads.
        let memory: &mut dyn Memory = &mut HostMemory::new(memory);
        let mut bytes = [0; 64];
        if memory.read_some(kernel, &mut bytes)? < bytes.len() {
            return Err(refuse("its descriptor is not in mapped memory".into()));
        }
        let descriptor = Descriptor::from_bytes(&bytes);
        let new = || Launcher::new(self.target, self.target, descriptor, Placement::anywhere());
        let launcher = self.launchers.entry(kernel).or_insert_with(new);
        if !launcher.is_current(&descriptor, memory) {
            *launcher = new();
        }

        let launch = Launch {
            symbol: &symbol,
            entry: kernel.wrapping_add_signed(descriptor.entry_offset),
            shape: Shape {
                block: array::from_fn(|axis| field(4 + 2 * axis, 2) as u32),
                items: array::from_fn(|axis| field(12 + 4 * axis, 4) as u32),
            },
            scratch_bytes: field(24, 4) as u32,
            lds_bytes: field(28, 4),
            arguments: field(40, 8),
            packet: packet_address,
            queue: queue_address,
        };
        // ROCr's kernels are written by hand. They chain carries without the waits that LLVM puts there.
        let checks_hazards = options.checks_hazards && descriptor.entry_offset != OLD_HEADER_BYTES;
        launcher.run(&launch, memory, &EmulatorOptions { checks_hazards, ..options.clone() })
    }

    /// Frees the decoded code. No result depends on this: each dispatch compares that code with device memory.
    pub fn forget_code(&mut self) {
        self.launchers.clear();
    }
}
