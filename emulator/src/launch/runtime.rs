//! What HIP does for a launch: its checks, and the kernarg segment, AQL dispatch packet and queue that it puts in memory.

use wavefit_amdgpu::Kernel;
use wavefit_runtime::driver::{DeviceError, Dispatch};

use crate::isa::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::launch::{KERNEL_DISPATCH, Launch, MAX_BLOCK_THREADS, Shape, volume};
use crate::memory::{Allocation, DeviceMemory, FRESH_BYTE, Region};

/// What a thread gets on top if the compiler could not bound its stack.
const DYNAMIC_STACK_BYTES: u32 = 16 << 10;
/// HIP says so of every launch from a module, whatever its sizes.
const DIMENSIONS: u16 = 3;

pub fn prepare<'a>(
    kernel: &'a Kernel,
    dispatch: &Dispatch<'_>,
    memory: &mut DeviceMemory,
) -> Result<Launch<'a>, DeviceError> {
    check(kernel, dispatch).map_err(|reason| DeviceError::BadLaunch { symbol: kernel.name.clone(), reason })?;
    let descriptor = &kernel.descriptor;
    let dynamic_stack = u32::from(descriptor.properties >> 11 & 1) * DYNAMIC_STACK_BYTES;
    let launch = Launch {
        symbol: &kernel.name,
        entry: Region::CodeObject.address().wrapping_add(kernel.code.start),
        shape: Shape::new(dispatch),
        lds_bytes: u64::from(descriptor.group_segment_size) + u64::from(dispatch.dynamic_lds_bytes),
        scratch_bytes: descriptor.private_segment_size.saturating_add(dynamic_stack),
        arguments: Region::Arguments.address(),
        packet: Region::DispatchPacket.address(),
        queue: Region::Queue.address(),
    };
    memory.replace(Region::Arguments, Some(kernarg_segment(kernel, dispatch)?));
    memory.replace(Region::DispatchPacket, Some(Allocation::read_only(&packet(&launch))?));

    // Code object version 4 finds the apertures here on gfx8.
    let mut queue = [0; 256];
    queue[0x40..0x44].copy_from_slice(&SHARED_APERTURE.to_le_bytes()[4..]);
    queue[0x44..0x48].copy_from_slice(&PRIVATE_APERTURE.to_le_bytes()[4..]);
    memory.replace(Region::Queue, Some(Allocation::read_only(&queue)?));
    Ok(launch)
}

/// An error is the reason to refuse the launch.
fn check(kernel: &Kernel, dispatch: &Dispatch<'_>) -> Result<(), String> {
    let Dispatch { grid, block, arguments, .. } = *dispatch;
    let max_threads = kernel.max_block_threads.min(MAX_BLOCK_THREADS);
    let explicit = kernel.arguments.iter().filter(|argument| !argument.is_hidden());
    let argument_bytes = explicit.map(|argument| argument.offset + argument.size).max().unwrap_or(0);
    let is_short = dispatch.short_items(kernel.needs_whole_blocks)?.is_some();

    Err(if volume(grid) == 0 || volume(block) == 0 {
        format!("the grid, {grid:?}, and the block, {block:?}, must not be empty")
    } else if volume(block) > max_threads.into() {
        format!("a block of {} threads is more than the kernel's {max_threads}", volume(block))
    } else if !is_short && (0..3).any(|axis| grid[axis].checked_mul(block[axis]).is_none()) {
        format!("{grid:?} blocks of {block:?} threads are more than 2^32 - 1 threads on an axis")
    } else if arguments.len() < argument_bytes as usize {
        format!("it takes {argument_bytes} bytes of arguments, but got {}", arguments.len())
    } else {
        return Ok(());
    })
}

/// HIP reuses its segments and writes only what the metadata lists, so the padding and the unused slots are not zero.
fn kernarg_segment(kernel: &Kernel, dispatch: &Dispatch<'_>) -> Result<Allocation, DeviceError> {
    // LLVM merges the loads of neighbouring arguments into wider ones, which may reach past the last.
    let mut segment = Allocation::new(u64::from(kernel.kernarg_bytes).next_multiple_of(64), FRESH_BYTE, 0..0)?;
    segment.write(0, &dispatch.arguments[..dispatch.arguments.len().min(kernel.kernarg_bytes as usize)])?;
    for argument in kernel.arguments.iter().filter(|argument| argument.is_hidden() && argument.kind != "hidden_none") {
        let bytes = hidden_argument(&argument.kind, dispatch).to_le_bytes();
        segment.write(argument.offset.into(), &bytes[..argument.size.min(8) as usize])?;
    }
    Ok(segment)
}

fn hidden_argument(kind: &str, dispatch: &Dispatch<'_>) -> u64 {
    let shape = Shape::new(dispatch);
    match kind {
        "hidden_block_count_x" => shape.whole_blocks(0).into(),
        "hidden_block_count_y" => shape.whole_blocks(1).into(),
        "hidden_block_count_z" => shape.whole_blocks(2).into(),
        "hidden_group_size_x" => shape.block[0].into(),
        "hidden_group_size_y" => shape.block[1].into(),
        "hidden_group_size_z" => shape.block[2].into(),
        "hidden_remainder_x" => shape.remainder(0).into(),
        "hidden_remainder_y" => shape.remainder(1).into(),
        "hidden_remainder_z" => shape.remainder(2).into(),
        "hidden_grid_dims" => DIMENSIONS.into(),
        "hidden_dynamic_lds_size" => dispatch.dynamic_lds_bytes.into(),
        "hidden_shared_base" => SHARED_APERTURE >> 32,
        "hidden_private_base" => PRIVATE_APERTURE >> 32,
        "hidden_queue_ptr" => Region::Queue.address(),
        // Global offsets are zero, and the services of a real runtime, such as hostcall, are null.
        _ => 0,
    }
}

fn packet(launch: &Launch<'_>) -> Vec<u8> {
    let Launch { shape, scratch_bytes, lds_bytes, arguments, .. } = *launch;
    let [x, y, z] = shape.block.map(|threads| threads as u16);
    let [width, height, depth] = shape.items;
    let mut packet = Vec::with_capacity(64);
    packet.extend([KERNEL_DISPATCH, DIMENSIONS, x, y, z, 0].map(u16::to_le_bytes).as_flattened());
    packet.extend([width, height, depth, scratch_bytes, lds_bytes as u32].map(u32::to_le_bytes).as_flattened());
    // The kernel object, the arguments, a reserved field and the completion signal.
    packet.extend([0, arguments, 0, 0].map(u64::to_le_bytes).as_flattened());
    packet
}
