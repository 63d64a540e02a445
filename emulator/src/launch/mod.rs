//! Launches of one kernel: the checks that the hardware and its runtime make, then every block in turn.

mod arguments;
mod block;
mod initial_state;
mod program;
mod shape;

use wavefit_amdgpu::{CodeObject, Kernel, Target};
use wavefit_runtime::driver::{DeviceError, Dispatch, Executed};

use crate::EmulatorOptions;
use crate::isa::{Context, Machine, Workspace};
use crate::memory::Memory;
use crate::state::{Lds, Mode};

use block::BlockRunner;
use initial_state::InitialState;
use program::{Code, Program};

const MAX_BLOCK_THREADS: u32 = 1024;
/// For a thread. LLVM itself refuses a frame above about half of this for most chips.
const MAX_SCRATCH_BYTES: u32 = 256 << 10;
/// What a thread gets on top if the compiler could not bound its stack.
const DYNAMIC_STACK_BYTES: u32 = 16 << 10;

pub struct Launcher {
    kernel: Kernel,
    context: Context,
    program: Program,
}

impl Launcher {
    pub fn new(device: Target, object: &CodeObject, kernel: &Kernel) -> Self {
        let context = Context::new(device, object.target, &kernel.descriptor);
        Launcher { kernel: kernel.clone(), context, program: Program::default() }
    }

    pub fn launch(
        &mut self,
        object: &CodeObject,
        dispatch: &Dispatch<'_>,
        memory: &mut Memory,
        options: &EmulatorOptions,
    ) -> Result<Executed, DeviceError> {
        let refuse = |reason| DeviceError::BadLaunch { symbol: self.kernel.name.clone(), reason };
        let blocks = self.check(dispatch).map_err(refuse)?;
        let (lds_bytes, scratch_bytes) = (self.lds_bytes(dispatch) as u32, self.scratch_bytes());
        arguments::place(&self.kernel, dispatch, lds_bytes, scratch_bytes, memory)?;
        let initial = InitialState::new(&self.kernel, &self.context, dispatch, memory).map_err(refuse)?;

        let mut runner = BlockRunner {
            symbol: &self.kernel.name,
            waves: initial.allocate_waves(scratch_bytes)?,
            initial,
            code: Code::new(&mut self.program, object, self.context),
            machine: Machine {
                memory,
                lds: Lds::new(lds_bytes)?,
                workspace: Workspace::new(),
                executed: Executed::default(),
            },
            shuffle: options.shuffle_seed.map(fastrand::Rng::with_seed),
            instruction_limit: options.instruction_limit,
        };
        let [width, height, _] = dispatch.grid.map(u64::from);
        for block in block_order(blocks, runner.shuffle.as_mut()) {
            runner.run([block % width, block / width % height, block / width / height].map(|id| id as u32))?;
        }
        let mut executed = runner.machine.executed;
        executed.instructions = executed.scalar + executed.vector + executed.memory;
        Ok(executed)
    }

    fn lds_bytes(&self, dispatch: &Dispatch<'_>) -> u64 {
        u64::from(self.kernel.descriptor.group_segment_size) + u64::from(dispatch.dynamic_lds_bytes)
    }

    fn scratch_bytes(&self) -> u32 {
        let descriptor = &self.kernel.descriptor;
        let (enabled, dynamic) = (descriptor.rsrc2 & 1, u32::from(descriptor.properties >> 11 & 1));
        descriptor.private_segment_size.saturating_add(dynamic * DYNAMIC_STACK_BYTES) * enabled
    }

    /// The number of blocks, or why the launch is refused.
    fn check(&self, dispatch: &Dispatch<'_>) -> Result<u64, String> {
        let Dispatch { grid, block, arguments, .. } = *dispatch;
        let (processor, descriptor) = (self.context.processor, &self.kernel.descriptor);
        let volume = |sizes: [u32; 3]| sizes.into_iter().map(u128::from).product::<u128>();
        let max_threads = self.kernel.max_block_threads.min(MAX_BLOCK_THREADS);
        let explicit = self.kernel.arguments.iter().filter(|argument| !argument.is_hidden());
        let argument_bytes = explicit.map(|argument| argument.offset + argument.size).max().unwrap_or(0);
        let (lds, max_lds, scratch) = (self.lds_bytes(dispatch), processor.lds_bytes(), self.scratch_bytes());
        let is_short = dispatch.short_items(self.kernel.needs_whole_blocks)?.is_some();

        Err(if volume(grid) == 0 || volume(block) == 0 {
            format!("the grid, {grid:?}, and the block, {block:?}, must not be empty")
        } else if volume(block) > max_threads.into() {
            format!("a block of {} threads is more than the kernel's {max_threads}", volume(block))
        } else if !is_short && (0..3).any(|axis| grid[axis].checked_mul(block[axis]).is_none()) {
            format!("{grid:?} blocks of {block:?} threads are more than 2^32 - 1 threads on an axis")
        } else if processor.generation() >= 12 && grid[1].max(grid[2]) > 1 << 16 {
            format!("{} numbers blocks along y and z with 16 bits, too few for a grid of {grid:?}", processor.name)
        } else if arguments.len() < argument_bytes as usize {
            format!("it takes {argument_bytes} bytes of arguments, but got {}", arguments.len())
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
