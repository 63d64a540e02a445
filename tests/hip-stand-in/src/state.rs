//! The devices, and the memory, modules and functions that HIP hands out.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use wavefit_amdgpu::{CodeObject, Kernel};
use wavefit_emulator::{Emulator, EmulatorOptions};
use wavefit_runtime::driver::{DeviceError, DeviceInfo, Dispatch, Driver, LoadedFunction, LoadedModule};

use crate::launch::Launch;
use crate::status::{Refusal, Result, Status};

thread_local! {
    static CURRENT_DEVICE: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn current_device() -> usize {
    CURRENT_DEVICE.get()
}

pub(crate) struct State {
    devices: Vec<Device>,
    modules: HashMap<usize, Module>,
    functions: HashMap<usize, Function>,
    /// Handles are never used twice, so that a stale one is always noticed.
    last_handle: usize,
}

struct Device {
    emulator: Emulator,
    allocations: HashSet<u64>,
    /// The modules with a launch that, on a GPU, might still be running.
    busy_modules: HashSet<usize>,
    fault: Option<Refusal>,
}

struct Module {
    device: usize,
    loaded: Arc<dyn LoadedModule>,
    object: CodeObject,
}

struct Function {
    module: usize,
    loaded: Box<dyn LoadedFunction>,
    kernel: Kernel,
}

impl State {
    /// `targets` has a target ID for each device, with commas between.
    pub fn new(targets: &str) -> Result<State> {
        let mut devices = Vec::new();
        for id in targets.split(',').map(str::trim).filter(|id| !id.is_empty()) {
            let emulator = Emulator::new(id.parse().map_err(DeviceError::Target)?, EmulatorOptions::default())?;
            devices.push(Device { emulator, allocations: HashSet::new(), busy_modules: HashSet::new(), fault: None });
        }
        Status::NoDevice.unless(!devices.is_empty(), "no targets are given")?;
        Ok(State { devices, modules: HashMap::new(), functions: HashMap::new(), last_handle: 0 })
    }

    pub fn device_count(&self) -> usize {
        self.devices.len()
    }

    pub fn live_allocations(&self) -> usize {
        self.devices.iter().map(|device| device.allocations.len()).sum()
    }

    pub fn live_modules(&self) -> usize {
        self.modules.len()
    }

    pub fn info(&self, index: i32) -> Result<&DeviceInfo> {
        let device = usize::try_from(index).ok().and_then(|index| self.devices.get(index));
        Ok(device.ok_or_else(|| Status::InvalidDevice.because("there is no such device"))?.emulator.info())
    }

    pub fn select(&self, index: i32) -> Result {
        self.info(index).map(|_| CURRENT_DEVICE.set(index as usize))
    }

    fn device(&mut self) -> &mut Device {
        &mut self.devices[CURRENT_DEVICE.get()]
    }

    pub fn synchronize(&mut self) -> Result {
        self.device().busy_modules.clear();
        self.device().fault.clone().map_or(Ok(()), Err)
    }

    pub fn allocate(&mut self, bytes: usize) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let address = self.device().emulator.allocate(bytes as u64)?;
        self.device().allocations.insert(address);
        Ok(address)
    }

    pub fn free(&mut self, address: u64) -> Result {
        if address == 0 {
            return Ok(());
        }
        let known = self.device().allocations.remove(&address);
        Status::InvalidValue.unless(known, "the pointer starts no allocation of the current device")?;
        // SAFETY: the emulator checks every address.
        unsafe { self.device().emulator.free(address) }?;
        self.synchronize()
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result {
        self.synchronize()?;
        // SAFETY: the emulator checks every address.
        Ok(unsafe { self.device().emulator.write(address, bytes) }?)
    }

    pub fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result {
        self.synchronize()?;
        // SAFETY: the emulator checks every address.
        Ok(unsafe { self.device().emulator.read(address, bytes) }?)
    }

    pub fn load(&mut self, image: &[u8]) -> Result<usize> {
        let loaded = self.device().emulator.load(image)?;
        let object = CodeObject::parse(image).map_err(DeviceError::CodeObject)?;
        self.last_handle += 1;
        self.modules.insert(self.last_handle, Module { device: current_device(), loaded, object });
        Ok(self.last_handle)
    }

    pub fn unload(&mut self, module: usize) -> Result {
        self.module(module)?;
        let idle = !self.device().busy_modules.contains(&module);
        Status::IllegalState.unless(idle, "nothing has waited for the module's last launch")?;
        self.modules.remove(&module);
        self.functions.retain(|_, function| function.module != module);
        Ok(())
    }

    fn module(&self, handle: usize) -> Result<&Module> {
        let module =
            self.modules.get(&handle).ok_or_else(|| Status::InvalidHandle.because("there is no such module"))?;
        Status::InvalidDevice.unless(module.device == current_device(), "the module is another device's")?;
        Ok(module)
    }

    pub fn function(&mut self, module: usize, symbol: &str) -> Result<usize> {
        let Module { loaded, object, .. } = self.module(module)?;
        let kernel = object.kernel(symbol).ok_or_else(|| DeviceError::NoSuchFunction { symbol: symbol.into() })?;
        let function = Function { module, loaded: loaded.clone().function(symbol)?, kernel: kernel.clone() };
        self.last_handle += 1;
        self.functions.insert(self.last_handle, function);
        Ok(self.last_handle)
    }

    /// Runs the kernel at once, and keeps a fault for the next call that waits.
    ///
    /// # Safety
    /// As for [`Launch::arguments`].
    pub unsafe fn launch(&mut self, function: usize, launch: &Launch) -> Result {
        let function = self.functions.get(&function);
        let function = function.ok_or_else(|| Status::InvalidHandle.because("there is no such function"))?;
        self.module(function.module)?;
        let device = &mut self.devices[CURRENT_DEVICE.get()];
        let dispatch = launch.check(&function.kernel, device.emulator.target().processor())?;
        // SAFETY: the contracts are the same.
        let arguments = &unsafe { launch.arguments(&function.kernel) }?;

        if device.fault.is_none() {
            // SAFETY: the emulator checks every access.
            match unsafe { function.loaded.launch(&Dispatch { arguments, ..dispatch }) } {
                Ok(_) => {}
                Err(fault @ DeviceError::Fault { .. }) => device.fault = Some(fault.into()),
                Err(error) => return Err(error.into()),
            }
        }
        device.busy_modules.insert(function.module);
        Ok(())
    }
}
