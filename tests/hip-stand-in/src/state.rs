//! The library's devices, and the memory, modules and functions that it hands out.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use wavefit_amdgpu::{CodeObject, Kernel};
use wavefit_runtime::driver::{DeviceError, Driver, LoadedFunction, LoadedModule};
use wavefit_runtime::queues::Transfer;

use crate::device::Device;
use crate::foreign::{self, Signatures};
use crate::image::Image;
use crate::launch::{Launch, Limits};
use crate::queue::Work;
use crate::status::{Result, Status};
use crate::streams::{Event, Graph, Stream};

/// What the versions can do is written here a second time on purpose: the loader's own table is what is being tested.
const FIRST_WITH_CODE_OBJECT_5: i32 = 50_600_000;
const FIRST_TO_CAPTURE_NO_ARGUMENTS: i32 = 60_000_000;
const FIRST_WITH_GENERIC_TARGETS: i32 = 60_400_000;
const FIRST_WITH_SPIRV: i32 = 60_400_000;
pub(crate) const UNABLE_TO_CAPTURE_ZEROING: Range<i32> = 70_000_000..70_100_000;
const FIRST_TO_CAPTURE_SHORT_BLOCKS: i32 = 70_100_000;

thread_local! {
    static CURRENT_DEVICE: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn current_device() -> usize {
    CURRENT_DEVICE.get()
}

#[derive(Default)]
pub(crate) struct State {
    /// As `hipRuntimeGetVersion` gives it.
    pub version: i32,
    pub devices: Vec<Device>,
    pub modules: HashMap<usize, Module>,
    functions: HashMap<usize, Function>,
    pub streams: HashMap<usize, Stream>,
    pub events: HashMap<usize, Event>,
    pub graphs: HashMap<usize, Graph>,
    /// By exposed address.
    pub pinned: BTreeMap<usize, Vec<u64>>,
    /// The last launch that was accepted, for people and tests.
    pub last_launch: String,
    /// How often the null stream has been asked whether it is idle.
    pub null_queries: u32,
    handles: usize,
}

pub(crate) struct Module {
    device: usize,
    code: Code,
}

enum Code {
    Native(Arc<dyn LoadedModule>, CodeObject),
    /// SPIR-V or PTX, whose launches are checked and not run.
    Foreign(Signatures),
}

struct Function {
    module: usize,
    symbol: String,
    limits: Limits,
    loaded: Option<Arc<dyn LoadedFunction>>,
}

impl State {
    /// `targets` has a target ID for each device, with commas between.
    pub fn new(targets: &str, version: i32) -> Result<State> {
        let devices = targets.split(',').map(str::trim).filter(|id| !id.is_empty()).map(Device::new);
        let devices = devices.collect::<Result<Vec<_>>>()?;
        Status::NoDevice.unless(!devices.is_empty(), "no targets are given")?;
        Ok(State { version, devices, ..State::default() })
    }

    /// Handles are never used twice, so that a stale one is always noticed. The lowest stand for default streams.
    pub fn new_handle(&mut self) -> usize {
        self.handles += 1;
        0x100 + self.handles
    }

    pub fn device_at(&self, index: i32) -> Result<&Device> {
        let device = usize::try_from(index).ok().and_then(|index| self.devices.get(index));
        device.ok_or_else(|| Status::InvalidDevice.because("there is no such device"))
    }

    pub fn select(&self, index: i32) -> Result {
        self.device_at(index).map(|_| CURRENT_DEVICE.set(index as usize))
    }

    pub fn device(&mut self) -> &mut Device {
        &mut self.devices[CURRENT_DEVICE.get()]
    }

    pub fn synchronize(&mut self) -> Result {
        self.refuse_under_any_capture()?;
        let all = self.device().queue.numbers();
        self.device().finish(all)
    }

    pub fn allocate(&mut self, bytes: usize) -> Result<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let address = self.device().emulator.allocate(bytes as u64)?;
        self.device().allocations.insert(address);
        Ok(address)
    }

    /// HIP waits for the device, and CUDA does not promise to.
    pub fn free(&mut self, address: u64, waits: bool) -> Result {
        if address == 0 {
            return Ok(());
        }
        let known = self.device().allocations.contains(&address);
        Status::InvalidValue.unless(known, "the pointer starts no allocation of the current device")?;
        self.refuse_under_any_capture()?;
        Status::IllegalState.unless(waits || self.device().queue.len() == 0, "nothing has waited for the device")?;
        let waited = self.synchronize();
        self.device().allocations.remove(&address);
        // SAFETY: the emulator checks every address.
        unsafe { self.device().emulator.free(address) }?;
        waited
    }

    pub fn allocate_pinned(&mut self, bytes: usize) -> Result<usize> {
        Status::OutOfMemory.unless(bytes < 1 << 32, "the stand-in pins less than 4 GiB")?;
        let mut words = vec![0xa5a5_a5a5_a5a5_a5a5u64; bytes.div_ceil(8).max(1)];
        let address = words.as_mut_ptr().expose_provenance();
        self.pinned.insert(address, words);
        Ok(address)
    }

    pub fn free_pinned(&mut self, address: usize) -> Result {
        let is_in_use =
            |work: &Work| matches!(work, Work::Transfer(transfer) if self.pinned_of(transfer) == Some(address));
        let is_idle = !self.devices.iter().any(|device| device.queue.any(is_in_use));
        Status::IllegalState.unless(is_idle, "nothing has waited for the memory's last copy")?;
        Status::InvalidValue.unless(self.pinned.remove(&address).is_some(), "the pointer starts no pinned memory")
    }

    /// The start of the pinned allocation that holds all of a transfer's host bytes.
    pub fn pinned_of(&self, transfer: &Transfer) -> Option<usize> {
        let (Transfer::Upload { from: host, bytes, .. } | Transfer::Download { to: host, bytes, .. }) = *transfer
        else {
            return None;
        };
        let (&start, words) = self.pinned.range(..=host).next_back()?;
        (host + bytes <= start + 8 * words.len()).then_some(start)
    }

    pub fn load(&mut self, image: Image<'_>) -> Result<usize> {
        let code = match image {
            Image::CodeObject(image) => {
                let object = CodeObject::parse(image).map_err(DeviceError::CodeObject)?;
                let is_known = (object.version < 5 || self.version >= FIRST_WITH_CODE_OBJECT_5)
                    && (!object.target.processor().is_generic() || self.version >= FIRST_WITH_GENERIC_TARGETS);
                Status::NoBinaryForGpu.unless(is_known, "the code object is too new for this HIP")?;
                Code::Native(self.device().emulator.load(image)?, object)
            }
            Image::Spirv(module) => {
                Status::NoBinaryForGpu.unless(self.version >= FIRST_WITH_SPIRV, "SPIR-V needs HIP 6.4")?;
                Code::Foreign(foreign::of_spirv(module)?)
            }
            Image::Ptx(text) => Code::Foreign(foreign::of_ptx(text)?),
        };
        let handle = self.new_handle();
        self.modules.insert(handle, Module { device: current_device(), code });
        Ok(handle)
    }

    pub fn unload(&mut self, module: usize) -> Result {
        self.module(module)?;
        let is_busy =
            self.device().queue.any(|work| matches!(work, Work::Launch { module: own, .. } if *own == module));
        Status::IllegalState.unless(!is_busy, "nothing has waited for the module's last launch")?;
        self.modules.remove(&module);
        self.functions.retain(|_, function| function.module != module);
        Ok(())
    }

    pub fn module(&self, handle: usize) -> Result<&Module> {
        let module =
            self.modules.get(&handle).ok_or_else(|| Status::InvalidHandle.because("there is no such module"))?;
        Status::InvalidDevice.unless(module.device == current_device(), "the module is another device's")?;
        Ok(module)
    }

    pub fn function(&mut self, module: usize, symbol: &str) -> Result<usize> {
        let absent = || DeviceError::NoSuchFunction { symbol: symbol.into() };
        let (limits, loaded) = match &self.module(module)?.code {
            Code::Native(loaded, object) => {
                let kernel: &Kernel = object.kernel(symbol).ok_or_else(absent)?;
                let processor = self.devices[current_device()].emulator.target().processor();
                (Limits::of(kernel, processor), Some(loaded.clone().function(symbol)?.into()))
            }
            Code::Foreign(signatures) => (signatures.get(symbol).ok_or_else(absent)?.clone(), None),
        };
        let handle = self.new_handle();
        self.functions.insert(handle, Function { module, symbol: symbol.into(), limits, loaded });
        Ok(handle)
    }

    pub fn check_function(&self, function: usize) -> Result {
        let function = self.functions.get(&function);
        self.module(function.ok_or_else(|| Status::InvalidHandle.because("there is no such function"))?.module)
            .map(drop)
    }

    /// # Safety
    /// As for [`Launch::arguments`].
    pub unsafe fn launch(&mut self, function: usize, launch: &Launch) -> Result {
        self.check_function(function)?;
        let Function { module, symbol, limits, loaded } = &self.functions[&function];
        let is_captured = self.is_capturing(launch.stream)?;
        let dispatch = launch.check(limits, is_captured)?;
        // SAFETY: the contracts are the same.
        let arguments = unsafe { launch.arguments(limits) }?;
        let is_short = dispatch.short_items(false).is_ok_and(|items| items.is_some()) || dispatch.block != launch.block;
        let loses_tail = is_short && is_captured && self.version < FIRST_TO_CAPTURE_SHORT_BLOCKS;
        Status::IllegalState.unless(!loses_tail, "this HIP's graphs silently drop a short last block")?;
        let has_no_list = launch.parameters.is_null() && launch.extra.is_null();
        let crashes = has_no_list && is_captured && self.version < FIRST_TO_CAPTURE_NO_ARGUMENTS;
        Status::IllegalState.unless(!crashes, "this HIP's graphs crash with neither `kernelParams` nor `extra`")?;

        let bytes = String::from_iter(arguments.iter().map(|byte| format!("{byte:02x}")));
        let note = format!("{symbol} {:?} {:?} on {:#x}: {bytes}", dispatch.grid, dispatch.block, launch.stream);
        let work = Work::Launch { module: *module, function: loaded.clone(), dispatch, arguments };
        self.enqueue(launch.stream, Vec::new(), work)?;
        self.last_launch = note;
        Ok(())
    }
}
