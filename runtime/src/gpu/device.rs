//! A GPU, as a [`Driver`].

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Vendor;
use super::api::{self, call};
use super::context::{Context, Owned};
use crate::Grain;
use crate::driver::{DeviceError, DeviceInfo, Driver, LoadedModule, Rows, zero_by_writing};
use crate::queues::Queues;

/// The greatest pitch that both libraries take.
const MAX_PITCH: usize = i32::MAX as usize;

/// A GPU, through its vendor's library.
///
/// A launch returns before the kernel has run, so a kernel's fault is the error of a later call that waits for it.
pub struct Gpu<V: Vendor>(pub(crate) Arc<Context<V>>);

impl<V: Vendor> Gpu<V> {
    /// Runs work on the default stream after all earlier work, which that stream does not ensure for the host's streams.
    fn in_turn(&self, work: impl FnOnce(&Context<V>) -> Result<(), DeviceError>) -> Result<(), DeviceError> {
        self.0.blocking(|| {
            if self.0.has_foreign_streams.load(Ordering::Relaxed) {
                // SAFETY: the call takes no arguments.
                unsafe { call!(self.0, synchronize()) }?;
            }
            work(&self.0)
        })
    }
}

impl<V: Vendor> fmt::Debug for Gpu<V> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple(V::API).field(self.info()).finish()
    }
}

/// The typed error for a lack of memory.
pub(super) fn out_of_memory(error: DeviceError, bytes: u64) -> DeviceError {
    if error.status() == Some(api::ERROR_OUT_OF_MEMORY) { DeviceError::OutOfMemory { bytes } } else { error }
}

impl<V: Vendor> Driver for Gpu<V> {
    fn info(&self) -> &DeviceInfo {
        &self.0.info
    }

    fn allocate(&self, bytes: u64) -> Result<u64, DeviceError> {
        let size = usize::try_from(bytes.max(1)).map_err(|_| DeviceError::OutOfMemory { bytes })?;
        let mut address = 0;
        // SAFETY: the address is ours to write.
        let allocated = self.0.blocking(|| unsafe { call!(self.0, allocate(&mut address, size)) });
        allocated.map(|()| address).map_err(|error| out_of_memory(error, bytes))
    }

    /// A failure is reported by the next call that waits.
    unsafe fn free(&self, address: u64) -> Result<(), DeviceError> {
        // SAFETY: the contracts are the same.
        unsafe { self.0.release(Owned::Memory(address)) };
        Ok(())
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        // SAFETY: the caller vouches for the destination, and the library has read the slice when it returns.
        self.in_turn(|context| unsafe {
            call!(context, write(address, bytes.as_ptr().cast(), bytes.len()))?;
            // CUDA returns once the bytes are staged, and a stream of the host's could overtake them.
            if V::WAITS_ITSELF { Ok(()) } else { call!(context, synchronize_stream(0)) }
        })
    }

    unsafe fn write_rows(&self, address: u64, bytes: &[u8], rows: Rows) -> Result<(), DeviceError> {
        let mut written = 0;
        if rows.count > 1 && rows.pitch <= MAX_PITCH {
            // The last row goes by itself, in case a library asks for a whole pitch after each.
            let most = Rows { count: rows.count - 1, ..rows };
            self.in_turn(|context| {
                // SAFETY: the caller vouches for the destination, and the rows are within the slice.
                let Some((call, status)) = (unsafe { context.vendor.write_rows(address, bytes, most) }) else {
                    return Ok(());
                };
                written = most.count;
                context.check(call, status)
            })?;
        }
        // SAFETY: as above. These writes also wait for that one.
        rows.of(bytes).skip(written).try_for_each(|(offset, row)| unsafe { self.write(address + offset, row) })
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        self.0.report_deferred()?;
        // SAFETY: the caller vouches for the source, and the library has written the slice when it returns.
        self.in_turn(|context| unsafe { call!(context, read(bytes.as_mut_ptr().cast(), address, bytes.len())) })
    }

    unsafe fn zero(&self, address: u64, bytes: u64) -> Result<(), DeviceError> {
        // SAFETY: the caller vouches for the bytes.
        unsafe {
            if self.0.api.fill.function.is_none() {
                return zero_by_writing(self, address, bytes);
            }
            self.in_turn(|context| {
                call!(context, fill(address, 0, bytes as usize, 0)).and_then(|()| call!(context, synchronize_stream(0)))
            })
        }
    }

    fn load(&self, image: &[u8]) -> Result<Arc<dyn LoadedModule>, DeviceError> {
        V::load(&self.0, image)
    }

    fn synchronize(&self) -> Result<(), DeviceError> {
        // SAFETY: the call takes no arguments.
        let waited = self.0.blocking(|| unsafe { call!(self.0, synchronize()) });
        self.0.report_deferred().and(waited)
    }

    fn grain_of(&self, address: u64) -> Grain {
        self.0.vendor.grain_of(address)
    }

    fn queues(&self) -> Option<&dyn Queues> {
        Some(&*self.0)
    }
}
