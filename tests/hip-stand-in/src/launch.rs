//! What the launch calls check, and how they gather a kernel's arguments.
//!
//! The limits are written here a second time on purpose: the loader's own are what is being tested.

use std::ffi::c_void;
use std::ops::Range;
use std::{array, slice};

use wavefit_amdgpu::{Kernel, Processor};
use wavefit_runtime::driver::Dispatch;

use crate::status::{Result, Status};

/// What a kernel allows and takes.
#[derive(Clone)]
pub(crate) struct Limits {
    block_threads: u32,
    dynamic_lds_bytes: u32,
    needs_whole_blocks: bool,
    /// On gfx125x, HIP rounds the number of blocks down, and reports nothing.
    drops_short_blocks: bool,
    /// Of the explicit arguments.
    places: Vec<Range<usize>>,
    passing: Passing,
}

/// How a kernel's arguments may be handed over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passing {
    Hip,
    /// The list of `extra` ends otherwise, and its buffer has nothing after the arguments.
    Cuda,
    /// Only through `kernelParams`: ROCm does not say how it lays out the arguments of SPIR-V.
    Separately,
}

impl Limits {
    pub fn of(kernel: &Kernel, processor: &Processor) -> Limits {
        let explicit = kernel.arguments.iter().filter(|argument| !argument.is_hidden());
        Limits {
            block_threads: kernel.max_block_threads,
            dynamic_lds_bytes: processor.lds_bytes().saturating_sub(kernel.descriptor.group_segment_size),
            needs_whole_blocks: kernel.needs_whole_blocks,
            drops_short_blocks: processor.name.starts_with("gfx125"),
            places: explicit.map(|own| own.offset as usize..(own.offset + own.size) as usize).collect(),
            passing: Passing::Hip,
        }
    }

    /// For arguments of these sizes, each at its natural alignment.
    pub fn of_foreign(sizes: &[usize], passing: Passing) -> Limits {
        let places = sizes.iter().scan(0usize, |end, &size| {
            *end = end.next_multiple_of(size) + size;
            Some(*end - size..*end)
        });
        let (block_threads, dynamic_lds_bytes) = (1024, 48 << 10);
        Limits {
            block_threads,
            dynamic_lds_bytes,
            needs_whole_blocks: true,
            drops_short_blocks: false,
            places: places.collect(),
            passing,
        }
    }
}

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
    pub fn check(&self, kernel: &Limits, is_captured: bool) -> Result<Dispatch<'static>> {
        use Status::{InvalidConfiguration, InvalidValue, LaunchFailure};

        let block = self.block.map(u128::from);
        let items: [u128; 3] = match self.size {
            Size::Blocks(grid) => array::from_fn(|axis| u128::from(grid[axis]) * block[axis]),
            Size::Threads(items) => items.map(u128::from),
        };
        let threads: u128 = block.iter().product();
        InvalidValue.unless(!items.contains(&0) && threads > 0, "the grid or the block is empty")?;
        let grid: [u128; 3] = array::from_fn(|axis| items[axis].div_ceil(block[axis]));
        InvalidValue.unless(grid[0] < 1 << 31 && grid[1].max(grid[2]) <= 65_536, "the grid has too many blocks")?;
        InvalidValue.unless(threads <= 1024, "the block has more than 1024 threads")?;
        InvalidConfiguration
            .unless(items.iter().all(|&threads| threads < 1 << 32), "an axis has 2^32 threads or more")?;
        LaunchFailure.unless(threads <= kernel.block_threads.into(), "the block is larger than the kernel allows")?;
        InvalidValue.unless(
            self.dynamic_lds_bytes <= kernel.dynamic_lds_bytes as usize,
            "the block needs more LDS than there is",
        )?;

        // HIP shrinks the block after the checks above and before the next, so a uniform kernel passes with one block.
        // A graph's replay does not, and there the block is short.
        let (mut grid, mut items) = (grid.map(|blocks| blocks as u32), items.map(|threads| threads as u32));
        let block = array::from_fn(|axis| self.block[axis].min(items[axis]));
        let told: [u32; 3] = if is_captured { self.block } else { block };
        let whole = (0..3).all(|axis| items[axis].is_multiple_of(told[axis]));
        InvalidValue
            .unless(whole || !kernel.needs_whole_blocks, "the kernel is marked as uniform, and a block is short")?;
        if kernel.drops_short_blocks {
            grid = array::from_fn(|axis| items[axis] / block[axis]);
            items = array::from_fn(|axis| grid[axis] * block[axis]);
        }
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
    pub unsafe fn arguments(&self, kernel: &Limits) -> Result<Vec<u8>> {
        let (places, is_cuda) = (kernel.places.clone(), kernel.passing == Passing::Cuda);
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
                Status::InvalidValue
                    .unless(kernel.passing != Passing::Separately, "the layout of `extra` is not known")?;
                // SAFETY: `extra` is not null, and the caller vouches for the rest.
                let buffer = unsafe { self.extra_buffer(if is_cuda { 0 } else { 3 }) }?;
                Status::InvalidValue.unless(!is_cuda || buffer.len() <= arguments.len(), "the buffer is too long")?;
                Status::InvalidValue.unless(buffer.len() >= arguments.len(), "the argument buffer is too short")?;
                Status::InvalidValue.unless(buffer.is_empty() || !places.is_empty(), "the kernel has no arguments")?;
                places.into_iter().for_each(|place| arguments[place.clone()].copy_from_slice(&buffer[place]));
            }
        }
        Ok(arguments)
    }

    /// # Safety
    /// `extra` has a slot after each marker but the last, and the buffer is as long as it says.
    unsafe fn extra_buffer(&self, end: usize) -> Result<&[u8]> {
        // SAFETY: a slot is read only once the marker before it has been seen.
        let slot = |index| unsafe { *self.extra.add(index) };
        let well_formed = slot(0).addr() == 1 && slot(2).addr() == 2 && slot(4).addr() == end && !slot(3).is_null();
        Status::InvalidValue.unless(well_formed, "`extra` is not 1, buffer, 2, pointer to length, end")?;
        // SAFETY: the slot is not null, so it points at the length.
        let length = unsafe { *slot(3).cast::<usize>() };
        // SAFETY: the caller vouches for a buffer that is not null.
        Ok(if slot(1).is_null() { &[] } else { unsafe { slice::from_raw_parts(slot(1).cast(), length) } })
    }
}
