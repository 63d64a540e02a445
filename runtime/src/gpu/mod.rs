//! What HIP and CUDA's driver library have in common, which is most of both.
//!
//! There are three layers: `api` lists the entry points that have one signature in both, `context` turns their statuses
//! into errors and gives back what they made, and `device` and `queues` make a [`Driver`](crate::driver::Driver) of it.
//! A [`Vendor`] supplies the rest: choosing the current device, naming errors, and loading code.

mod api;
mod context;
mod device;
pub(crate) mod library;
mod queues;
mod stream_pool;

use std::sync::Arc;

pub(crate) use api::{Api, ERROR_NO_DEVICE, ERROR_NOT_READY, Status, entry_points, own_call};
pub(crate) use context::{Context, Module, Parameters};
pub use device::Gpu;

use crate::Grain;
use crate::driver::{DeviceError, LoadedModule, Rows};

/// How far a library's graphs can be trusted.
pub struct Graphs {
    pub are_safe: bool,
    pub keep_short_blocks: bool,
}

/// One device of one vendor's library, in what the two differ.
pub trait Vendor: Send + Sync + Sized + 'static {
    /// `HIP` or `CUDA`.
    const API: &'static str;
    /// What ends the `extra` list of a launch.
    const END_OF_EXTRA: usize;
    /// Whether freeing memory is promised to wait for the device, and a copy to the device to have ended on return.
    const WAITS_ITSELF: bool;
    /// Whether a copy or a wait on one device spoils a capture on another.
    const CAPTURE_SPANS_DEVICES: bool;
    /// What puts the thread's own choice of device back.
    type Restore;

    /// Makes the device the thread's current one. `None` if it was already.
    fn enter(&self) -> Result<Option<Self::Restore>, DeviceError>;
    fn leave(&self, restore: Self::Restore) -> Result<(), DeviceError>;
    /// The error for a status, which is not left behind for the host to find.
    fn error(&self, call: &'static str, status: Status) -> DeviceError;
    fn graphs(&self) -> Graphs;
    /// Fails if the library's graphs cannot be trusted to zero memory.
    fn check_captured_zeroing(&self) -> Result<(), DeviceError> {
        Ok(())
    }
    fn grain_of(&self, _address: u64) -> Grain {
        Grain::Coarse
    }
    /// Copies rows of the bytes to the same rows at `address`, on the default stream. Gives the call and its status,
    /// unless the library lacks it.
    ///
    /// # Safety
    /// The device is the current one, and both sides have those rows.
    unsafe fn write_rows(&self, address: u64, bytes: &[u8], rows: Rows) -> Option<(&'static str, Status)>;
    fn load(context: &Arc<Context<Self>>, image: &[u8]) -> Result<Arc<dyn LoadedModule>, DeviceError>;
}
