//! What a device must offer. The rest of the runtime knows devices only through this.

use std::ops::AddAssign;
use std::sync::Arc;

use wavefit_ir::plan::KernelArgument;
use wavefit_targets::Target;

use crate::Grain;
pub use crate::device_error::{DeviceError, FaultKind};
use crate::queues::{Handle, Queues};

/// The most blocks along x, y and z that every device can launch.
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, u16::MAX as u32, u16::MAX as u32];

/// What a device is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The text that opens this device, such as `hip:0` or `emu:gfx942`.
    pub id: String,
    /// Its name for people.
    pub name: String,
    /// What to compile for.
    pub target: Target,
    /// Its memory.
    pub memory_bytes: u64,
    /// Whether it is the emulator, opened directly.
    pub emulated: bool,
    /// Whether it can launch a short last block: see [`Dispatch::items`].
    pub short_blocks: bool,
    /// Its SIMDs, at least one. The emulator gives those of a typical part.
    pub simds: u32,
    /// Whether its addresses are the host's own, so that an array can borrow any host memory with no copy.
    pub host_memory: bool,
    /// The library that drives a GPU, for people: its version and its file.
    pub library: Option<String>,
}

impl DeviceInfo {
    /// A typical part of the target's family, without short blocks.
    #[doc(hidden)]
    pub fn new(id: String, name: String, target: Target, memory_bytes: u64, emulated: bool) -> Self {
        DeviceInfo {
            id,
            name,
            target,
            memory_bytes,
            emulated,
            short_blocks: false,
            host_memory: false,
            library: None,
            simds: target.amd().map_or(1, |amd| amd.processor().typical_simds()),
        }
    }
}

/// What the emulator executed. These are counts, never times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Executed {
    /// One for each wave and instruction: the sum of the next three.
    pub instructions: u64,
    /// Scalar instructions: arithmetic, scalar loads, branches and waits.
    pub scalar: u64,
    /// Vector arithmetic.
    pub vector: u64,
    /// Vector memory and LDS instructions.
    pub memory: u64,
    /// One for each lane and atomic on global memory.
    pub atomics: u64,
    /// For each wave and instruction on global memory, the distinct aligned 64-byte pieces that it touches.
    pub segments: u64,
    /// For each wave and instruction on LDS, the passes that it repeats because lanes want different words of a bank.
    pub bank_conflicts: u64,
}

impl AddAssign for Executed {
    fn add_assign(&mut self, other: Executed) {
        self.instructions += other.instructions;
        self.scalar += other.scalar;
        self.vector += other.vector;
        self.memory += other.memory;
        self.atomics += other.atomics;
        self.segments += other.segments;
        self.bank_conflicts += other.bank_conflicts;
    }
}

/// One launch of device code.
#[derive(Clone, Copy, Debug)]
pub struct Dispatch<'a> {
    /// Blocks along x, y and z.
    pub grid: [u32; 3],
    /// The threads of a block along x, y and z.
    pub block: [u32; 3],
    /// The threads of the whole launch along x, y and z, if the last block on an axis may be short. `grid` is then
    /// this divided by `block`, rounded up.
    ///
    /// The threads past the end never start. A short block's waves are filled as if the block had been launched at its
    /// own size, so a narrower block has other rows in a wave. On an axis with fewer threads than `block`, the kernel
    /// is told that smaller block size. A short block needs [`DeviceInfo::short_blocks`], and a kernel that is not
    /// marked as uniform.
    pub items: Option<[u32; 3]>,
    /// LDS to add to the kernel's own.
    pub dynamic_lds_bytes: u32,
    /// The explicit arguments, laid out as in the kernarg segment. The device fills the hidden ones.
    pub arguments: &'a [u8],
}

impl Dispatch<'_> {
    /// `items` if a block is short, after checking it against the grid and against the kernel's mark
    /// ([`needs_whole_blocks`](wavefit_amdgpu::Kernel::needs_whole_blocks)). An error is the reason to refuse the launch.
    #[inline]
    pub fn short_items(&self, needs_whole_blocks: bool) -> Result<Option<[u32; 3]>, String> {
        let Dispatch { grid, block, items: Some(items), .. } = *self else { return Ok(None) };
        let mut is_short = false;
        for axis in 0..3 {
            let absent = (u64::from(grid[axis]) * u64::from(block[axis])).checked_sub(items[axis].into());
            match absent {
                Some(absent) if absent < block[axis].into() => is_short |= absent > 0,
                _ => return Err(format!("{items:?} threads in blocks of {block:?} do not make a grid of {grid:?}")),
            }
        }
        if is_short && needs_whole_blocks {
            return Err(format!("it is marked as uniform, but blocks of {block:?} do not divide {items:?} threads"));
        }
        Ok(is_short.then_some(items))
    }
}

/// Runs of bytes at even distances. There is at least one.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The length of each.
    pub bytes: usize,
    /// From the start of one to that of the next: at least their length.
    pub pitch: usize,
    /// How many there are.
    pub count: usize,
}

impl Rows {
    /// From the start of the first to the end of the last.
    pub fn reach(&self) -> usize {
        (self.count - 1) * self.pitch + self.bytes
    }

    /// Each of them within `bytes`, with its offset.
    pub fn of(self, bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
        (0..self.count).map(move |row| ((row * self.pitch) as u64, &bytes[row * self.pitch..][..self.bytes]))
    }
}

/// Each emulator has a memory of its own, while any other device is the same however often it is opened.
pub(crate) fn is_same_device(one: &Arc<dyn Driver>, other: &Arc<dyn Driver>) -> bool {
    Arc::ptr_eq(one, other) || (!one.info().emulated && one.info() == other.info())
}

/// A device. Its operations take effect in the order of the calls.
pub trait Driver: Send + Sync {
    /// What the device is.
    fn info(&self) -> &DeviceInfo;

    /// Allocates coarse-grained memory of at least one byte, aligned to 256, with unspecified contents.
    fn allocate(&self, bytes: u64) -> Result<u64, DeviceError>;

    /// Frees memory, once the launches before this call have ended.
    ///
    /// # Safety
    /// `address` came from [`Driver::allocate`], and is not used again.
    unsafe fn free(&self, address: u64) -> Result<(), DeviceError>;

    /// Copies to the device.
    ///
    /// # Safety
    /// The bytes at `address` are live device memory.
    unsafe fn write(&self, address: u64, bytes: &[u8]) -> Result<(), DeviceError>;

    /// As [`Driver::write`], but only these rows of the bytes.
    ///
    /// # Safety
    /// The bytes at `address` are live device memory.
    unsafe fn write_rows(&self, address: u64, bytes: &[u8], rows: Rows) -> Result<(), DeviceError> {
        // SAFETY: each row is within the bytes that the caller vouches for.
        rows.of(bytes).try_for_each(|(offset, row)| unsafe { self.write(address + offset, row) })
    }

    /// Copies from the device, after the launches before this call.
    ///
    /// # Safety
    /// The bytes at `address` are live device memory.
    unsafe fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), DeviceError>;

    /// Loads a linked code object. It is unloaded when the module and all its functions are dropped.
    fn load(&self, image: &[u8]) -> Result<Arc<dyn LoadedModule>, DeviceError>;

    /// Waits for every launch.
    fn synchronize(&self) -> Result<(), DeviceError>;

    /// Sets bytes to zero.
    ///
    /// # Safety
    /// The bytes at `address` are live device memory.
    unsafe fn zero(&self, address: u64, bytes: u64) -> Result<(), DeviceError> {
        // SAFETY: the contracts are the same.
        unsafe { zero_by_writing(self, address, bytes) }
    }

    /// The grain of memory that someone else has allocated. It makes a difference only on an AMD GPU.
    fn grain_of(&self, _address: u64) -> Grain {
        Grain::Coarse
    }

    /// Its streams, unless each of its operations has ended when the call returns.
    fn queues(&self) -> Option<&dyn Queues> {
        None
    }
}

/// # Safety
/// The bytes at `address` are live device memory.
pub(crate) unsafe fn zero_by_writing(
    driver: &(impl Driver + ?Sized),
    address: u64,
    bytes: u64,
) -> Result<(), DeviceError> {
    const CHUNK: u64 = 4 << 20;
    let zeros = vec![0; bytes.min(CHUNK) as usize];
    let mut starts = (0..bytes).step_by(CHUNK as usize);
    // SAFETY: each chunk is within the bytes that the caller vouches for.
    starts.try_for_each(|start| unsafe { driver.write(address + start, &zeros[..(bytes - start).min(CHUNK) as usize]) })
}

/// A code object on a device.
pub trait LoadedModule: Send + Sync {
    /// Looks an entry point up. The function keeps the module loaded.
    fn function(self: Arc<Self>, symbol: &str) -> Result<Box<dyn LoadedFunction>, DeviceError>;

    /// As [`LoadedModule::function`], and says where each argument will lie in [`Dispatch::arguments`]. Code that is
    /// finished when it is loaded may expect them elsewhere.
    fn function_taking(
        self: Arc<Self>,
        symbol: &str,
        _arguments: &[KernelArgument],
    ) -> Result<Box<dyn LoadedFunction>, DeviceError> {
        self.function(symbol)
    }
}

/// An entry point on a device.
pub trait LoadedFunction: Send + Sync {
    /// How many of its blocks, of this many threads, the device runs at once.
    fn resident_blocks(&self, threads: u32) -> u64;

    /// Starts the code. The emulator also ends it, and says what it executed.
    ///
    /// # Safety
    /// The arguments are those that the code expects, and the memory that they name is live.
    unsafe fn launch(&self, dispatch: &Dispatch<'_>) -> Result<Option<Executed>, DeviceError>;

    /// As [`LoadedFunction::launch`], on a stream of [`Driver::queues`].
    ///
    /// # Safety
    /// Also, the stream is a live one of this device.
    unsafe fn launch_on(&self, _stream: Handle, dispatch: &Dispatch<'_>) -> Result<Option<Executed>, DeviceError> {
        // SAFETY: the contracts are the same.
        unsafe { self.launch(dispatch) }
    }
}
