//! The limits of a launch, checked here because HIP's versions differ in what they check and what they call it.
//!
//! Some multiply grid and block in 32 bits and run what is left, HIP 6 reads arguments past the buffer's end, and before
//! 6.1 a kernel that is marked as uniform is given short blocks all the same.

use wavefit_amdgpu::{Kernel, Processor};

use crate::driver::{DeviceInfo, Dispatch};

/// The most blocks that HIP launches along x, y and z. Blocks times threads must also fit 32 bits on each axis.
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 1 << 16, 1 << 16];

/// What one kernel allows.
pub(super) struct Limits {
    block_threads: u32,
    dynamic_lds_bytes: u32,
    argument_bytes: usize,
    needs_whole_blocks: bool,
    device_has_short_blocks: bool,
}

impl Limits {
    pub fn new(kernel: &Kernel, processor: &Processor, device: &DeviceInfo) -> Limits {
        let explicit = kernel.arguments.iter().filter(|argument| !argument.is_hidden());
        Limits {
            block_threads: kernel.max_block_threads,
            dynamic_lds_bytes: processor.lds_bytes().saturating_sub(kernel.descriptor.group_segment_size),
            argument_bytes: explicit.map(|argument| (argument.offset + argument.size) as usize).max().unwrap_or(0),
            needs_whole_blocks: kernel.needs_whole_blocks,
            device_has_short_blocks: device.short_blocks,
        }
    }

    /// For SPIR-V, of which nothing is known until ROCm has finished it. That may mark it as uniform.
    pub fn of_unknown(argument_bytes: usize) -> Limits {
        Limits {
            block_threads: 1024,
            dynamic_lds_bytes: u32::MAX,
            argument_bytes,
            needs_whole_blocks: true,
            device_has_short_blocks: false,
        }
    }

    /// The dispatch as HIP is to see it, or the reason to refuse it. It has no padding after its arguments, and has
    /// `items` only if a block is short.
    #[inline]
    pub fn admit<'a>(&self, dispatch: &Dispatch<'a>) -> Result<Dispatch<'a>, String> {
        let Dispatch { grid, block, dynamic_lds_bytes, arguments, .. } = *dispatch;
        if grid.contains(&0) || block.contains(&0) {
            return Err(format!("a grid of {grid:?} blocks of {block:?} threads is empty"));
        }
        if block.into_iter().try_fold(1, u32::checked_mul).is_none_or(|threads| threads > self.block_threads) {
            return Err(format!("a block of {block:?} has more than its {} threads", self.block_threads));
        }
        let items = dispatch.short_items(self.needs_whole_blocks)?;
        if items.is_some() && !self.device_has_short_blocks {
            return Err(
                "a short last block needs HIP 5.7 or later, with hipExtModuleLaunchKernel, and is dropped on gfx125x"
                    .into(),
            );
        }
        for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
            let (blocks, threads, most) = (grid[axis], block[axis], MAX_GRID[axis]);
            if blocks > most {
                return Err(format!("{blocks} blocks along {name} are more than HIP's {most}"));
            }
            if items.is_none() && blocks.checked_mul(threads).is_none() {
                return Err(format!(
                    "{blocks} blocks of {threads} threads along {name} are more than 2^32 - 1 threads"
                ));
            }
        }
        if dynamic_lds_bytes > self.dynamic_lds_bytes {
            let room = self.dynamic_lds_bytes;
            return Err(format!("it leaves room for {room} bytes of dynamic LDS, not {dynamic_lds_bytes}"));
        }
        let too_few = || format!("it takes {} bytes of arguments, not {}", self.argument_bytes, arguments.len());
        Ok(Dispatch { items, arguments: arguments.get(..self.argument_bytes).ok_or_else(too_few)?, ..*dispatch })
    }
}
