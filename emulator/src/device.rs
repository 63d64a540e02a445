//! The emulator as a device: memory, modules and functions.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wavefit_amdgpu::llvm::Disassembler;
use wavefit_amdgpu::{CodeObject, Kernel, Target};
use wavefit_runtime::driver::{DeviceError, DeviceInfo, Dispatch, Driver, Executed, LoadedFunction, LoadedModule};

use crate::launch::{Launcher, Placement, runtime};
use crate::memory::{self, Allocation, DeviceMemory, Region};

/// How the emulator runs kernels.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EmulatorOptions {
    /// Shuffles the order of the blocks and interleaves the waves of each, the same way for the same seed.
    pub shuffle_seed: Option<u64>,
    /// The most instructions that the waves of one block may execute together, before it counts as a runaway.
    pub instruction_limit: u64,
    /// Stops at code that lacks a wait or breaks another rule of the hardware, and may be wrong there. On by default.
    pub checks_hazards: bool,
    /// Stops at a race on global memory between waves or blocks. Off by default: it is slow, and needs much memory.
    pub checks_global_races: bool,
    /// Stops at an index past a private array, or at a wave operation that only some threads reach. Machine code shows
    /// neither, so a kernel that might do one first runs with guards, on copies of its arrays. On by default.
    pub checks_source: bool,
}

impl Default for EmulatorOptions {
    fn default() -> Self {
        EmulatorOptions {
            shuffle_seed: None,
            instruction_limit: 100_000_000,
            checks_hazards: true,
            checks_global_races: false,
            checks_source: true,
        }
    }
}

/// A device that executes code objects on the host. A launch has ended when it returns.
///
/// Its `unsafe` methods are sound with any arguments: a wrong address is an error.
pub struct Emulator {
    target: Target,
    info: DeviceInfo,
    shared: Arc<Shared>,
}

struct Shared {
    options: EmulatorOptions,
    memory: Mutex<DeviceMemory>,
}

/// A panic elsewhere leaves memory with some values or others, as a fault does, so the device stays usable.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn require_disassembler(target: Target) -> Result<(), DeviceError> {
    let reason = "the linked LLVM cannot disassemble it";
    let disassembler = Disassembler::new(target.processor(), target.wave_size());
    disassembler.map(drop).ok_or_else(|| DeviceError::NotEmulated { target: target.into(), reason: reason.into() })
}

impl Emulator {
    /// A device of this target, with empty memory. A generic target behaves as its family.
    pub fn new(target: Target, options: EmulatorOptions) -> Result<Emulator, DeviceError> {
        require_disassembler(target)?;
        let (id, name) = (format!("emu:{target}"), format!("Wavefit emulator ({})", target.name()));
        let mut info = DeviceInfo::new(id, name, target.into(), memory::CAPACITY, true);
        info.short_blocks = true;
        Ok(Emulator { target, info, shared: Arc::new(Shared { options, memory: Mutex::new(DeviceMemory::new()) }) })
    }

    /// What it emulates.
    pub fn target(&self) -> Target {
        self.target
    }
}

impl Driver for Emulator {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, bytes: u64) -> Result<u64, DeviceError> {
        lock(&self.shared.memory).allocate(bytes)
    }

    unsafe fn free(&self, address: u64) -> Result<(), DeviceError> {
        lock(&self.shared.memory).free(address)
    }

    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        lock(&self.shared.memory).write(address, bytes)
    }

    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        lock(&self.shared.memory).read(address, bytes)
    }

    fn load(&self, image: &[u8]) -> Result<Arc<dyn LoadedModule>, DeviceError> {
        let object = CodeObject::parse(image)?;
        if !object.target.runs_on(&self.target) {
            return Err(DeviceError::WrongTarget { code: object.target.into(), device: self.info.target });
        }
        let loaded = Mutex::new(Some(load_segments(&object)?));
        Ok(Arc::new(Module { device: self.shared.clone(), target: self.target, object, loaded }))
    }

    fn synchronize(&self) -> Result<(), DeviceError> {
        Ok(())
    }
}

fn load_segments(object: &CodeObject) -> Result<Allocation, DeviceError> {
    let size = object.segments.iter().map(|segment| segment.address + segment.size).max().unwrap_or(0);
    let writable = object.segments.iter().filter(|segment| segment.writable);
    let writable = writable.map(|segment| segment.address..segment.address + segment.size);
    let writable = writable.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0);
    let mut allocation = Allocation::new(size, 0, writable)?;
    for segment in &object.segments {
        allocation.write(segment.address, &segment.bytes)?;
    }
    Ok(allocation)
}

struct Module {
    device: Arc<Shared>,
    target: Target,
    object: CodeObject,
    /// The segments, which are in the device's memory only while one of the module's kernels runs.
    loaded: Mutex<Option<Allocation>>,
}

impl LoadedModule for Module {
    fn function(self: Arc<Self>, symbol: &str) -> Result<Box<dyn LoadedFunction>, DeviceError> {
        let kernel = self.object.kernel(symbol).ok_or_else(|| DeviceError::NoSuchFunction { symbol: symbol.into() })?;
        let launcher =
            Mutex::new(Launcher::new(self.target, self.object.target, kernel.descriptor, Placement::of(&self.object)));
        Ok(Box::new(Function { kernel: kernel.clone(), module: self, launcher }))
    }
}

struct Function {
    module: Arc<Module>,
    kernel: Kernel,
    launcher: Mutex<Launcher>,
}

impl LoadedFunction for Function {
    fn resident_blocks(&self, threads: u32) -> u64 {
        let processor = self.module.target.processor();
        self.kernel.resident_blocks(processor, processor.typical_simds(), threads)
    }

    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Option<Executed>, DeviceError> {
        let Module { device, loaded, .. } = &*self.module;
        let mut memory = lock(&device.memory);
        memory.replace(Region::CodeObject, lock(loaded).take());
        let executed = runtime::prepare(&self.kernel, dispatch, &mut memory)
            .and_then(|launch| lock(&self.launcher).run(&launch, &mut *memory, &device.options));
        *lock(loaded) = memory.replace(Region::CodeObject, None);
        for region in [Region::Arguments, Region::DispatchPacket, Region::Queue] {
            memory.replace(region, None);
        }
        executed.map(Some)
    }
}
