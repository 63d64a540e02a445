//! Answers the ioctls of `/dev/kfd`. One that is not listed is refused, as by an older driver.

use std::ffi::c_void;
use std::slice;

use wavefit_emulator::packet::{PRIVATE_APERTURE, SHARED_APERTURE};

use crate::driver::Driver;
use crate::signals::now;
use crate::{Errno, INVALID, Result, abi};

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES_NEW: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOC_MEMORY_OF_GPU: u8 = 0x16;
const FREE_MEMORY_OF_GPU: u8 = 0x17;
const MAP_MEMORY_TO_GPU: u8 = 0x18;
const UNMAP_MEMORY_FROM_GPU: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;

/// The first with the ages of events.
const VERSION: abi::Version = abi::Version { major: 1, minor: 14 };
const APERTURE_BYTES: u64 = 1 << 32;
const GLOBAL_ADDRESSES: [u64; 2] = [0x1_0000, (1 << 47) - 1];

/// An ioctl's argument, with the size that its request gives.
struct Argument(*mut c_void, usize);

impl Argument {
    /// # Safety
    /// `T` is the start of the request's structure.
    unsafe fn get<'a, T>(self) -> Result<&'a mut T> {
        // SAFETY: the caller vouches for the type, and the size is checked.
        unsafe { self.0.cast::<T>().as_mut() }.filter(|_| size_of::<T>() <= self.1).ok_or(Errno(libc::EFAULT))
    }
}

/// # Safety
/// The argument is the structure that the request names, and the arrays that it points to are as long as it says.
pub unsafe fn answer(driver: &'static Driver, request: u32, argument: *mut c_void) -> Result {
    let [number, kind, ..] = request.to_le_bytes();
    if kind != b'K' {
        return Err(Errno(libc::ENOTTY));
    }
    let (Driver { memory, events, queues, .. }, argument) =
        (driver, Argument(argument, request as usize >> 16 & 0x3fff));
    // SAFETY: each arm takes the structure of its request.
    unsafe {
        match number {
            // These set hardware up that the emulator does not have.
            ACQUIRE_VM | SET_MEMORY_POLICY | SET_SCRATCH_BACKING_VA | SET_TRAP_HANDLER | SET_CU_MASK => {}
            GET_TILE_CONFIG => argument.get::<abi::TileConfig>()?.table_lengths = [0; 2],
            GET_VERSION => *argument.get()? = VERSION,
            GET_CLOCK_COUNTERS => {
                let now = now();
                *argument.get()? = abi::ClockCounters { gpu: now, cpu: now, system: now, system_hertz: 1_000_000_000 };
            }
            GET_PROCESS_APERTURES_NEW => apertures(driver, argument.get()?),
            SET_XNACK_MODE => xnack_mode(driver, argument.get()?)?,

            AVAILABLE_MEMORY => {
                let query: &mut abi::AvailableMemory = argument.get()?;
                query.bytes = memory.available(driver.gpu(query.gpu_id)?);
            }
            ALLOC_MEMORY_OF_GPU => {
                let request: &mut abi::Allocate = argument.get()?;
                memory.allocate(driver.gpu(request.gpu_id)?, request)?;
            }
            FREE_MEMORY_OF_GPU => memory.free(*argument.get()?)?,
            MAP_MEMORY_TO_GPU | UNMAP_MEMORY_FROM_GPU => {
                let request: &mut abi::Map = argument.get()?;
                while request.done_count < request.gpu_count {
                    let gpu = driver.gpu(*request.gpu_ids.add(request.done_count as usize))?;
                    memory.set_mapped(request.handle, gpu, number == MAP_MEMORY_TO_GPU)?;
                    request.done_count += 1;
                }
            }

            CREATE_EVENT => events.create(argument.get()?)?,
            DESTROY_EVENT => events.destroy(*argument.get()?)?,
            SET_EVENT => events.set(*argument.get()?)?,
            RESET_EVENT => events.reset(*argument.get()?)?,
            WAIT_EVENTS => {
                let request: &mut abi::WaitEvents = argument.get()?;
                let awaited = request.events.as_mut().ok_or(INVALID)?;
                let awaited = slice::from_raw_parts_mut(awaited, request.count as usize);
                queues.wake();
                request.result = events.wait(awaited, request.wait_for_all != 0, request.timeout_ms)?;
            }

            CREATE_QUEUE => queues.create(driver, argument.get()?)?,
            UPDATE_QUEUE => queues.update(argument.get()?)?,
            DESTROY_QUEUE => queues.destroy(*argument.get()?)?,
            _ => return Err(INVALID),
        }
    }
    Ok(())
}

/// With no room at all, the caller is asking how much it needs.
///
/// # Safety
/// The request has the room that it says.
unsafe fn apertures(driver: &Driver, request: &mut abi::GetApertures) {
    let gpus = &driver.settings.gpus;
    let [lds, scratch] = [SHARED_APERTURE, PRIVATE_APERTURE].map(|base| [base, base + APERTURE_BYTES - 1]);
    for gpu in gpus.iter().take(request.count as usize) {
        let apertures = abi::Apertures { lds, scratch, global: GLOBAL_ADDRESSES, gpu_id: gpu.id() };
        // SAFETY: the index is below the count.
        unsafe { request.apertures.add(gpu.index as usize).write(apertures) };
    }
    request.count = if request.count == 0 { gpus.len() as u32 } else { request.count.min(gpus.len() as u32) };
}

/// A negative mode is a question. The targets fix the answer.
fn xnack_mode(driver: &Driver, mode: &mut i32) -> Result {
    let own = driver.settings.gpus.iter().any(|gpu| gpu.has("xnack")).into();
    if *mode >= 0 && *mode != own {
        return Err(Errno(libc::EPERM));
    }
    *mode = own;
    Ok(())
}
