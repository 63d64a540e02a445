//! What HIP's two launch calls check, and how they gather a kernel's arguments.
//!
//! The limits are written here a second time on purpose: the loader's own are what is being tested.

use std::ffi::c_void;
use std::{array, slice};

use wavefit_amdgpu::{Kernel, Processor};
use wavefit_runtime::driver::Dispatch;

use crate::status::{Result, Status};

/// How a call gives the size of the whole launch.
#[derive(Clone, Copy)]
pub(crate) enum Size {
    /// `hipModuleLaunchKernel`.
    Blocks([u32; 3]),
    /// `hipExtModuleLaunchKernel`.
    Threads([u32; 3]),
}

/// One call's parameters.
pub(crate) struct Launch {
    pub size: Size,
    pub block: [u32; 3],
    pub dynamic_lds_bytes: usize,
    pub stream: usize,
    pub parameters: *const *const c_void,
    pub extra: *const *const c_void,
}

impl Launch {
    /// What the hardware is to run, without its arguments.
    pub fn check(&self, kernel: &Kernel, processor: &Processor) -> Result<Dispatch<'static>> {
        use Status::{InvalidConfiguration, InvalidHandle, InvalidValue, LaunchFailure};

        let block = self.block.map(u128::from);
        let items: [u128; 3] = match self.size {
            Size::Blocks(grid) => array::from_fn(|axis| u128::from(grid[axis]) * block[axis]),
            Size::Threads(items) => items.map(u128::from),
        };
        let threads: u128 = block.iter().product();
        let lds = self.dynamic_lds_bytes as u128 + u128::from(kernel.descriptor.group_segment_size);
        InvalidHandle.unless(self.stream == 0, "there is no such stream")?;
        InvalidValue.unless(!items.contains(&0) && threads > 0, "the grid or the block is empty")?;
        let grid: [u128; 3] = array::from_fn(|axis| items[axis].div_ceil(block[axis]));
        InvalidValue.unless(grid[0] < 1 << 31 && grid[1].max(grid[2]) <= 65_536, "the grid has too many blocks")?;
        InvalidValue.unless(threads <= 1024, "the block has more than 1024 threads")?;
        InvalidConfiguration
            .unless(items.iter().all(|&threads| threads < 1 << 32), "an axis has 2^32 threads or more")?;
        LaunchFailure
            .unless(threads <= kernel.max_block_threads.into(), "the block is larger than the kernel allows")?;
        InvalidValue.unless(lds <= processor.lds_bytes().into(), "the block needs more LDS than there is")?;

        // HIP shrinks the block after the checks above and before the next, so a uniform kernel passes with one block.
        let (grid, items) = (grid.map(|blocks| blocks as u32), items.map(|threads| threads as u32));
        let block = array::from_fn(|axis| self.block[axis].min(items[axis]));
        let whole = (0..3).all(|axis| items[axis].is_multiple_of(block[axis]));
        InvalidValue
            .unless(whole || !kernel.needs_whole_blocks, "the kernel is marked as uniform, and a block is short")?;
        Ok(Dispatch {
            grid,
            block,
            items: Some(items),
            dynamic_lds_bytes: self.dynamic_lds_bytes as u32,
            arguments: &[],
        })
    }

    /// The explicit arguments, copied one by one to the offsets in the kernel's metadata.
    ///
    /// # Safety
    /// `parameters` is null or has a pointer for each argument. `extra` is null or ends with its end marker.
    pub unsafe fn arguments(&self, kernel: &Kernel) -> Result<Vec<u8>> {
        let explicit = kernel.arguments.iter().filter(|argument| !argument.is_hidden());
        let places: Vec<_> =
            explicit.map(|argument| argument.offset as usize..(argument.offset + argument.size) as usize).collect();
        let mut arguments = vec![0; places.iter().map(|place| place.end).max().unwrap_or(0)];
        match (self.parameters.is_null(), self.extra.is_null()) {
            (false, false) => return Err(Status::InvalidValue.because("both `kernelParams` and `extra` are given")),
            (true, true) => Status::InvalidValue.unless(places.is_empty(), "no arguments are given")?,
            (false, true) => {
                for (index, place) in places.into_iter().enumerate() {
                    // SAFETY: the caller gives a pointer for each argument.
                    let value = unsafe { *self.parameters.add(index) };
                    Status::InvalidValue.unless(!value.is_null(), "`kernelParams` holds a null pointer")?;
                    // SAFETY: it points at a value of the argument's size.
                    arguments[place.clone()]
                        .copy_from_slice(unsafe { slice::from_raw_parts(value.cast(), place.len()) });
                }
            }
            (true, false) => {
                // SAFETY: `extra` is not null, and the caller vouches for the rest.
                let buffer = unsafe { self.extra_buffer() }?;
                Status::InvalidValue.unless(buffer.len() >= arguments.len(), "the argument buffer is too short")?;
                Status::InvalidValue.unless(buffer.is_empty() || !places.is_empty(), "the kernel has no arguments")?;
                places.into_iter().for_each(|place| arguments[place.clone()].copy_from_slice(&buffer[place]));
            }
        }
        Ok(arguments)
    }

    /// # Safety
    /// `extra` has a slot after each marker but the last, and the buffer is as long as it says.
    unsafe fn extra_buffer(&self) -> Result<&[u8]> {
        // SAFETY: a slot is read only once the marker before it has been seen.
        let slot = |index| unsafe { *self.extra.add(index) };
        let well_formed = slot(0).addr() == 1 && slot(2).addr() == 2 && slot(4).addr() == 3 && !slot(3).is_null();
        Status::InvalidValue.unless(well_formed, "`extra` is not 1, buffer, 2, pointer to length, 3")?;
        // SAFETY: the slot is not null, so it points at the length.
        let length = unsafe { *slot(3).cast::<usize>() };
        // SAFETY: the caller vouches for a buffer that is not null.
        Ok(if slot(1).is_null() { &[] } else { unsafe { slice::from_raw_parts(slot(1).cast(), length) } })
    }
}
