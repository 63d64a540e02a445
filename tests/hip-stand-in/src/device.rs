//! One device: its memory, and running its work.

use std::collections::HashSet;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::slice;
use std::time::Instant;

use wavefit_emulator::{Emulator, EmulatorOptions};
use wavefit_runtime::driver::{DeviceError, Dispatch, Driver};
use wavefit_runtime::queues::Transfer;

use crate::queue::{Queue, Work};
use crate::status::{Refusal, Result};

pub(crate) struct Device {
    /// What it says that it is.
    pub target_id: String,
    pub emulator: Emulator,
    pub allocations: HashSet<u64>,
    pub queue: Queue,
    pub fault: Option<Refusal>,
}

impl Device {
    /// `id` is a target ID, or `NAME=ID` for a device that reports a name which the emulator does not know.
    pub fn new(id: &str) -> Result<Device> {
        let (reported, emulated) = id.split_once('=').unwrap_or((id, id));
        let emulator = Emulator::new(emulated.parse().map_err(DeviceError::Target)?, EmulatorOptions::default())?;
        let (allocations, queue) = Default::default();
        Ok(Device { target_id: reported.into(), emulator, allocations, queue, fault: None })
    }

    /// Runs this work and what it follows. The error is the first fault that the device has ever had.
    pub fn finish(&mut self, goals: Vec<u64>) -> Result {
        for work in self.queue.take(goals) {
            if self.fault.is_none() {
                self.fault = self.run(work).err();
            }
        }
        self.fault.clone().map_or(Ok(()), Err)
    }

    fn run(&self, work: Work) -> Result {
        match work {
            Work::Launch { function: Some(function), dispatch, arguments, .. } => {
                // SAFETY: the emulator checks every access.
                unsafe { function.launch(&Dispatch { arguments: &arguments, ..dispatch }) }?;
            }
            // SAFETY: pinned memory is not freed under a transfer, and no other kind is queued.
            Work::Transfer(transfer) => unsafe { self.transfer(transfer) }?,
            Work::Mark(time) => drop(time.set(Instant::now())),
            Work::Launch { function: None, .. } | Work::EndOf(_) | Work::Nothing => {}
        }
        Ok(())
    }

    /// # Safety
    /// The host's bytes are live. The emulator checks the device's.
    pub unsafe fn transfer(&self, transfer: Transfer) -> Result {
        let emulator = &self.emulator;
        // SAFETY: the caller vouches for the host's bytes.
        Ok(unsafe {
            match transfer {
                Transfer::Upload { to, from, bytes } => {
                    emulator.write(to, slice::from_raw_parts(with_exposed_provenance(from), bytes))
                }
                Transfer::Download { to, from, bytes } => {
                    emulator.read(from, slice::from_raw_parts_mut(with_exposed_provenance_mut(to), bytes))
                }
                Transfer::Copy { to, from, bytes } => {
                    let mut between = vec![0; bytes];
                    emulator.read(from, &mut between).and_then(|()| emulator.write(to, &between))
                }
                Transfer::Zero { to, bytes } => emulator.zero(to, bytes as u64),
            }
        }?)
    }
}
