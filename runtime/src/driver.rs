//! What a device must offer. The rest of the runtime knows devices only through this.

use std::ops::AddAssign;
use std::sync::Arc;

use wavefit_amdgpu::CodeObjectError;
use wavefit_targets::{Target, TargetError};

use crate::queues::{Handle, Queues};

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
}

impl AddAssign for Executed {
    fn add_assign(&mut self, other: Executed) {
        self.instructions += other.instructions;
        self.scalar += other.scalar;
        self.vector += other.vector;
        self.memory += other.memory;
        self.atomics += other.atomics;
    }
}

/// Why a device did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum DeviceError {
    #[error("the HIP library was not found; tried {}", tried.join("; "))]
    LibraryNotFound { tried: Vec<String> },
    #[error("{library} is no HIP library that can be used: it lacks `{symbol}`")]
    MissingSymbol { library: String, symbol: &'static str },
    #[error("no AMD GPU was found by {library}")]
    NoGpu { library: String },
    #[error("there is no GPU {index}; HIP found {count}")]
    NoSuchDevice { index: u32, count: u32 },
    #[error("{call} failed with {name} ({code})")]
    Hip { call: &'static str, code: i32, name: String },
    #[error(transparent)]
    Target(#[from] TargetError),
    #[error("the emulator cannot be {target}: {reason}")]
    NotEmulated { target: Target, reason: String },
    #[error("the device has no room for {bytes} bytes")]
    OutOfMemory { bytes: u64 },
    #[error("{bytes} bytes at {address:#x} are not within one allocation")]
    BadAddress { address: u64, bytes: u64 },
    #[error(transparent)]
    CodeObject(#[from] CodeObjectError),
    #[error("code for {code} does not run on {device}")]
    WrongTarget { code: Target, device: Target },
    #[error("the code object has no kernel `{symbol}`")]
    NoSuchFunction { symbol: String },
    #[error("`{symbol}` cannot be launched: {reason}")]
    BadLaunch { symbol: String, reason: String },
    #[error("`{symbol}` stopped: {detail}")]
    Fault { symbol: String, kind: FaultKind, detail: String },
    #[error("the {what} belongs to another device")]
    OtherDevice { what: &'static str },
    #[error("{what} is not possible while the stream is being captured")]
    Capturing { what: String },
    #[error("the stream is not being captured")]
    NotCapturing,
    #[error("{device} is no GPU, so it has no raw stream but 0")]
    NoRawStreams { device: String },
    #[error("the emulator has no clock: how long it takes says nothing of a GPU")]
    Untimed,
}

impl DeviceError {
    /// Whether the GPU is lost to this process, as after a kernel's fault. After any other error it can still be used.
    pub fn is_fatal(&self) -> bool {
        matches!(self, DeviceError::Hip { code, .. } if is_fatal(*code))
    }
}

/// HIP took CUDA's numbers: a memory error that ECC cannot mend, and the ways in which a kernel can fault or hang.
fn is_fatal(code: i32) -> bool {
    matches!(code, 214 | 700 | 702 | 709 | 710 | 714..=719)
}

/// What made the emulator stop a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FaultKind {
    /// An access outside a buffer, the block's LDS or the thread's scratch, or a misaligned atomic.
    BadAccess,
    /// An instruction that the emulator does not know.
    UnknownInstruction,
    /// A wave ran past the instruction limit.
    Runaway,
    /// A value from a register that was never written took effect.
    UndefinedRegister,
    /// A value from LDS that was never written took effect.
    UndefinedLds,
    /// Two waves touched the same LDS with no barrier between, and one wrote.
    LdsRace,
    /// A barrier that only some waves of the block reached.
    DivergentBarrier,
    /// The kernel executed a trap.
    Trap,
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
        const CHUNK: u64 = 4 << 20;
        let zeros = vec![0; bytes.min(CHUNK) as usize];
        let mut starts = (0..bytes).step_by(CHUNK as usize);
        // SAFETY: each chunk is within the bytes that the caller vouches for.
        starts
            .try_for_each(|start| unsafe { self.write(address + start, &zeros[..(bytes - start).min(CHUNK) as usize]) })
    }

    /// Its streams, unless each of its operations has ended when the call returns.
    fn queues(&self) -> Option<&dyn Queues> {
        None
    }
}

/// A code object on a device.
pub trait LoadedModule: Send + Sync {
    /// Looks an entry point up. The function keeps the module loaded.
    fn function(self: Arc<Self>, symbol: &str) -> Result<Box<dyn LoadedFunction>, DeviceError>;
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
