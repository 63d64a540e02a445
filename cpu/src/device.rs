//! The driver.

use std::sync::Arc;

use wavefit_runtime::driver::{
    DeviceError, DeviceInfo, Dispatch, Driver, Executed, LoadedFunction, LoadedModule, Rows,
};
use wavefit_targets::Target;

use crate::claims::Claim;
use crate::launch::Task;
use crate::linker::{self, Linked};
use crate::{image, memory, pool};

/// This machine's processor.
#[derive(Debug)]
pub struct Cpu {
    info: DeviceInfo,
}

impl Cpu {
    /// Opens it. No thread starts before a launch needs one.
    pub fn open() -> Result<Cpu, DeviceError> {
        let threads = pool::threads().map_err(|reason| DeviceError::BadSetting { reason })?;
        let name = format!("{}, {threads} thread{}", linker::host_name(), if threads == 1 { "" } else { "s" });
        let mut info = DeviceInfo::new("cpu".into(), name, Target::CPU, memory::installed_bytes(), false);
        (info.simds, info.host_memory) = (threads as u32, true);
        Ok(Cpu { info })
    }
}

impl Driver for Cpu {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: u64) -> Result<u64, DeviceError> {
        memory::Allocation::new(bytes).map(memory::Allocation::into_address).ok_or(DeviceError::OutOfMemory { bytes })
    }

    unsafe fn free(&self, address: u64) -> Result<(), DeviceError> {
        // SAFETY: it came from `allocate`, and a launch that used it has ended.
        drop(unsafe { memory::Allocation::from_address(address) });
        Ok(())
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        // SAFETY: the contracts are the same.
        unsafe { self.write_rows(address, bytes, Rows { bytes: bytes.len(), pitch: bytes.len(), count: 1 }) }
    }

    unsafe fn write_rows(&self, address: u64, bytes: &[u8], rows: Rows) -> Result<(), DeviceError> {
        let _claim = Claim::writing(address, bytes.len());
        for (offset, row) in rows.of(bytes) {
            // SAFETY: the caller vouches for the destination. Borrowed memory may overlap the source.
            unsafe { std::ptr::copy(row.as_ptr(), (address + offset) as *mut u8, row.len()) };
        }
        Ok(())
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        let _claim = Claim::reading(address, bytes.len());
        // SAFETY: the caller vouches for the source.
        unsafe { std::ptr::copy(address as *const u8, bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    unsafe fn zero(&self, address: u64, bytes: u64) -> Result<(), DeviceError> {
        let _claim = Claim::writing(address, bytes as usize);
        // SAFETY: the caller vouches for the bytes.
        unsafe { std::ptr::write_bytes(address as *mut u8, 0, bytes as usize) };
        Ok(())
    }

    fn load(&self, image: &[u8]) -> Result<Arc<dyn LoadedModule>, DeviceError> {
        let linked = image::objects(image, linker::host_features()).and_then(|objects| Linked::new(&objects));
        Ok(Arc::new(Module(linked.map_err(unloadable)?)))
    }

    fn synchronize(&self) -> Result<(), DeviceError> {
        Ok(())
    }
}

fn unloadable(reason: String) -> DeviceError {
    DeviceError::Unloadable { reason }
}

struct Module(Linked);

impl LoadedModule for Module {
    fn function(self: Arc<Self>, symbol: &str) -> Result<Box<dyn LoadedFunction>, DeviceError> {
        let entry = self.0.entry(symbol).map_err(unloadable)?;
        Ok(Box::new(Function { task: Task::new(entry), _module: self }))
    }
}

struct Function {
    task: Task,
    _module: Arc<Module>,
}

impl LoadedFunction for Function {
    fn resident_blocks(&self, _threads: u32) -> u64 {
        pool::threads().unwrap_or(1) as u64
    }

    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Option<Executed>, DeviceError> {
        // SAFETY: the module keeps the code loaded, and the caller vouches for the arguments.
        unsafe { self.task.launch(dispatch.arguments, dispatch.grid[0] as usize) }.map(|()| None)
    }
}
