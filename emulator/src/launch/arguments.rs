//! What a runtime puts in memory for a launch: the kernarg segment, the AQL dispatch packet and the queue.

use wavefit_amdgpu::Kernel;
use wavefit_runtime::driver::{DeviceError, Dispatch};

use crate::isa::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::launch::shape::Shape;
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
        "hidden_grid_dims" => shape.dimensions().into(),
        "hidden_dynamic_lds_size" => dispatch.dynamic_lds_bytes.into(),
        "hidden_shared_base" => SHARED_APERTURE >> 32,
        "hidden_private_base" => PRIVATE_APERTURE >> 32,
        "hidden_queue_ptr" => Region::Queue.address(),
        // Global offsets are zero, and the services of a real runtime, such as hostcall, are null.
        _ => 0,
    }
}

fn packet(dispatch: &Dispatch<'_>, lds_bytes: u32, scratch_bytes: u32) -> Vec<u8> {
    const KERNEL_DISPATCH: u16 = 2;
    let shape = Shape::new(dispatch);
    let [x, y, z] = shape.block.map(|threads| threads as u16);
    let [width, height, depth] = shape.items;
    let mut packet = Vec::with_capacity(64);
    packet.extend([KERNEL_DISPATCH, shape.dimensions(), x, y, z, 0].map(u16::to_le_bytes).as_flattened());
    packet.extend([width, height, depth, scratch_bytes, lds_bytes].map(u32::to_le_bytes).as_flattened());
    // The kernel object, the arguments, a reserved field and the completion signal.
    packet.extend([0, Region::Arguments.address(), 0, 0].map(u64::to_le_bytes).as_flattened());
    packet
}
