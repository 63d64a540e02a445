//! What a runtime puts in memory for a launch: the kernarg segment, the AQL dispatch packet and the queue.

use wavefit_amdgpu::Kernel;
use wavefit_runtime::driver::{DeviceError, Dispatch};

use crate::isa::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::memory::{Allocation, Memory, Region};

/// The dispatch has been checked.
pub fn place(
    kernel: &Kernel,
    dispatch: &Dispatch<'_>,
    lds_bytes: u32,
    scratch_bytes: u32,
    memory: &mut Memory,
) -> Result<(), DeviceError> {
    memory.replace(Region::Arguments, Some(kernarg_segment(kernel, dispatch)?));
    memory.replace(Region::DispatchPacket, Some(Allocation::read_only(&packet(dispatch, lds_bytes, scratch_bytes))?));

    // Code object version 4 finds the apertures here on gfx8.
    let mut queue = [0; 256];
    queue[0x40..0x44].copy_from_slice(&SHARED_APERTURE.to_le_bytes()[4..]);
    queue[0x44..0x48].copy_from_slice(&PRIVATE_APERTURE.to_le_bytes()[4..]);
    memory.replace(Region::Queue, Some(Allocation::read_only(&queue)?));
    Ok(())
}

fn kernarg_segment(kernel: &Kernel, dispatch: &Dispatch<'_>) -> Result<Allocation, DeviceError> {
    // LLVM merges the loads of neighbouring arguments into wider ones, which may reach past the last.
    let mut segment = Allocation::new(u64::from(kernel.kernarg_bytes).next_multiple_of(64), 0, 0..0)?;
    segment.write(0, &dispatch.arguments[..dispatch.arguments.len().min(kernel.kernarg_bytes as usize)])?;
    for argument in kernel.arguments.iter().filter(|argument| argument.is_hidden()) {
        let bytes = hidden_argument(&argument.kind, dispatch).to_le_bytes();
        segment.write(argument.offset.into(), &bytes[..argument.size.min(8) as usize])?;
    }
    Ok(segment)
}

fn dimensions(dispatch: &Dispatch<'_>) -> u16 {
    (0..3).rfind(|&axis| dispatch.grid[axis] * dispatch.block[axis] > 1).map_or(1, |axis| axis as u16 + 1)
}

fn hidden_argument(kind: &str, dispatch: &Dispatch<'_>) -> u64 {
    match kind {
        "hidden_block_count_x" => dispatch.grid[0].into(),
        "hidden_block_count_y" => dispatch.grid[1].into(),
        "hidden_block_count_z" => dispatch.grid[2].into(),
        "hidden_group_size_x" => dispatch.block[0].into(),
        "hidden_group_size_y" => dispatch.block[1].into(),
        "hidden_group_size_z" => dispatch.block[2].into(),
        "hidden_grid_dims" => dimensions(dispatch).into(),
        "hidden_dynamic_lds_size" => dispatch.dynamic_lds_bytes.into(),
        "hidden_shared_base" => SHARED_APERTURE >> 32,
        "hidden_private_base" => PRIVATE_APERTURE >> 32,
        "hidden_queue_ptr" => Region::Queue.address(),
        // Remainders and global offsets are zero, and the services of a real runtime, such as hostcall, are null.
        _ => 0,
    }
}

fn packet(dispatch: &Dispatch<'_>, lds_bytes: u32, scratch_bytes: u32) -> Vec<u8> {
    const KERNEL_DISPATCH: u16 = 2;
    let [x, y, z] = dispatch.block.map(|threads| threads as u16);
    let [width, height, depth] = [0, 1, 2].map(|axis| dispatch.grid[axis] * dispatch.block[axis]);
    let mut packet = Vec::with_capacity(64);
    packet.extend([KERNEL_DISPATCH, dimensions(dispatch), x, y, z, 0].map(u16::to_le_bytes).as_flattened());
    packet.extend([width, height, depth, scratch_bytes, lds_bytes].map(u32::to_le_bytes).as_flattened());
    // The kernel object, the arguments, a reserved field and the completion signal.
    packet.extend([0, Region::Arguments.address(), 0, 0].map(u64::to_le_bytes).as_flattened());
    packet
}
