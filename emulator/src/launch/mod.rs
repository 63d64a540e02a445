//! Launches of one kernel: the checks that the hardware makes, then every block in turn.

mod block;
mod initial_state;
mod program;
pub mod runtime;
mod shape;

use wavefit_amdgpu::{Descriptor, Target};
use wavefit_runtime::driver::{DeviceError, Executed};

use crate::EmulatorOptions;
use crate::isa::{Context, Machine, Reach, Workspace};
use crate::memory::{GlobalRaces, Memory};
use crate::pipeline::Pipeline;
use crate::state::{Lds, Mode};

use block::BlockRunner;
use initial_state::InitialState;
use program::{Code, Program};
pub use program::{Placement, addresses_in};
pub use shape::Shape;

/// The type of the AQL packet that starts a kernel.
pub const KERNEL_DISPATCH: u16 = 2;
const MAX_BLOCK_THREADS: u32 = 1024;
/// For a thread. LLVM itself refuses a frame above about half of this for most chips.
const MAX_SCRATCH_BYTES: u32 = 256 << 10;

/// What the hardware learns from a dispatch packet.
pub struct Launch<'a> {
    /// The kernel's name in messages.
    pub symbol: &'a str,
    pub entry: u64,
    pub shape: Shape,
    pub lds_bytes: u64,
    pub scratch_bytes: u32,
    /// The addresses of the kernarg segment, the packet itself and its queue.
    pub arguments: u64,
    pub packet: u64,
    pub queue: u64,
}

pub struct Launcher {
    descriptor: Descriptor,
    context: Context,
    program: Program,
}

fn volume(sizes: [u32; 3]) -> u128 {
    sizes.into_iter().map(u128::from).product()
}

impl Launcher {
    /// `code` is the target that the kernel was compiled for, and `device` the one that runs it.
    pub fn new(device: Target, code: Target, descriptor: Descriptor, placement: Placement) -> Self {
        Launcher { descriptor, context: Context::new(device, code, &descriptor), program: Program::new(placement) }
    }

    /// Whether the kernel is still the one that earlier launches decoded.
    pub fn is_current(&self, descriptor: &Descriptor, memory: &mut dyn Memory) -> bool {
        self.descriptor == *descriptor && self.program.is_current(memory)
    }

    pub fn run(
        &mut self,
        launch: &Launch<'_>,
        memory: &mut dyn Memory,
        options: &EmulatorOptions,
    ) -> Result<Executed, DeviceError> {
        let refuse = |reason| DeviceError::BadLaunch { symbol: launch.symbol.into(), reason };
        let blocks = self.check(launch).map_err(refuse)?;
        let initial = InitialState::new(self.descriptor, &self.context, launch, memory).map_err(refuse)?;

        let waves = initial.allocate_waves(self.scratch_bytes(launch))?;
        let data = [
            (launch.arguments, u64::from(self.descriptor.kernarg_size) + 64),
            (launch.packet, 64),
            (launch.queue, 256),
        ];
        let mut runner = BlockRunner {
            symbol: launch.symbol,
            pipelines: waves.iter().filter(|_| options.checks_hazards).map(|_| Pipeline::default()).collect(),
            waves,
            initial,
            code: Code::new(&mut self.program, self.context),
            machine: Machine {
                memory,
                lds: Lds::new(launch.lds_bytes as u32)?,
                workspace: Workspace::new(),
                executed: Executed::default(),
                reach: Reach::Memory,
                instruction: 0,
                races: options.checks_global_races.then(|| GlobalRaces::new(self.context.marks_atomic_stores())),
                launch_data: data.map(|(start, bytes)| start..start.saturating_add(bytes)),
            },
            shuffle: options.shuffle_seed.map(fastrand::Rng::with_seed),
            spans_two_caches: self.context.processor.has_wgps() && self.descriptor.rsrc1 >> 29 & 1 != 0,
            instruction_limit: options.instruction_limit,
        };
        let [width, height, _] = launch.shape.grid().map(u64::from);
        for block in block_order(blocks, runner.shuffle.as_mut()) {
            runner.run([block % width, block / width % height, block / width / height].map(|id| id as u32))?;
        }
        let mut executed = runner.machine.executed;
        executed.instructions = executed.scalar + executed.vector + executed.memory;
        Ok(executed)
    }

    /// A kernel whose descriptor does not ask for scratch gets none.
    fn scratch_bytes(&self, launch: &Launch<'_>) -> u32 {
        launch.scratch_bytes * (self.descriptor.rsrc2 & 1)
    }

    /// The number of blocks, or why the launch is refused.
    fn check(&self, launch: &Launch<'_>) -> Result<u64, String> {
        let Shape { items, block } = launch.shape;
        if volume(items) == 0 || volume(block) == 0 {
            return Err(format!("the launch, {items:?}, and the block, {block:?}, must not be empty"));
        }
        let (processor, descriptor, grid) = (self.context.processor, &self.descriptor, launch.shape.grid());
        let (lds, max_lds, scratch) = (launch.lds_bytes, processor.lds_bytes(), self.scratch_bytes(launch));

        Err(if volume(block) > MAX_BLOCK_THREADS.into() {
            format!("a block of {} threads is more than the hardware's {MAX_BLOCK_THREADS}", volume(block))
        } else if processor.generation() >= 12 && grid[1].max(grid[2]) > 1 << 16 {
            format!("{} numbers blocks along y and z with 16 bits, too few for a grid of {grid:?}", processor.name)
        } else if lds > max_lds.into() {
            format!("it needs {lds} bytes of LDS, but {} has {max_lds} for a block", processor.name)
        } else if scratch > MAX_SCRATCH_BYTES {
            format!("it needs {scratch} bytes of scratch for a thread, but the limit is {MAX_SCRATCH_BYTES}")
        } else if !processor.supports_wave_size(descriptor.wave_size()) {
            format!("{} has no waves of {} lanes", processor.name, descriptor.wave_size())
        } else if self.context.mode.0 & Mode::ROUNDING != 0 || descriptor.rsrc1 >> 26 & 1 != 0 {
            "the emulator only rounds to nearest, with overflow to infinity, and the descriptor asks otherwise".into()
        } else {
            return u64::try_from(volume(grid)).map_err(|_| format!("a grid of {grid:?} has 2^64 blocks or more"));
        })
    }
}

/// Each number below `count` once: in order, or from a random start in random steps, which needs no table.
fn block_order(count: u64, shuffle: Option<&mut fastrand::Rng>) -> impl Iterator<Item = u64> + use<> {
    fn common_divisor(a: u64, b: u64) -> u64 {
        if b == 0 { a } else { common_divisor(b, a % b) }
    }
    let (start, step) = shuffle.map_or((0, 1), |random| {
        let mut step = random.u64(1..=count);
        while common_divisor(step, count) != 1 {
            step -= 1;
        }
        (random.u64(..count), step)
    });
    (0..count).scan(start, move |next, _| {
        let block = *next;
        *next = if block >= count - step { block - (count - step) } else { block + step };
        Some(block)
    })
}
