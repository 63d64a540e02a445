//! The launch plan: what the compiler tells the runtime about a kernel. It is plain data.
//!
//! A plan is a small program for the host. It works out what follows from the arguments, launches tasks, and reads a
//! value back only where a branch, a bound or a result needs it. Each task can be compiled in several [`Variant`]s;
//! a launch checks its facts and picks the leanest that is right.

mod choice;
mod facts;
mod provided;

pub use choice::{Choice, Mapping};
pub use facts::{Fact, Facts, Footprint, Placement};
pub use provided::{Provided, Provider};

use std::fmt;

use crate::op::Op;
use crate::{Constant, Location, Message, Scalar, Signature};

/// A host register, which holds the bits of one scalar.
pub type Register = u32;

/// In a variant that is `small`, every size of the kernel and every bound of the range is below this in magnitude.
/// It leaves room to add two of them in 32 bits.
pub const SMALL_LENGTH: u64 = 1 << 30;

/// The most elements of an array that a block keeps a copy of in shared memory.
pub const TABLE_ELEMENTS: u64 = 1024;

/// The iterations that each thread of such a block takes, so that clearing the copy and writing it out cost little.
pub const TABLE_ITERATIONS: u32 = 16;

/// The bytes of the widest access that a lane can make.
pub const ROW_ALIGNMENT: u64 = 16;

/// How a kernel is run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What the kernel takes and returns.
    pub signature: Signature,
    /// The registers before the first step. The first are for the parameters, and the next for the sizes.
    pub registers: Vec<u64>,
    /// The scalar parameters whose values are built into the code, each with its place.
    pub pinned: Vec<(usize, Constant)>,
    /// The leanest shape that a task may take.
    pub leanest: Shape,
    /// Whether variants may be `small`.
    pub narrows: bool,
    /// The host's program.
    pub steps: Vec<Step>,
    /// The pieces of device code: those of the kernel as it was written, and then those of its mappings.
    pub tasks: Vec<Task>,
    /// What its [`Step::Choose`]s choose among.
    pub choices: Vec<Choice>,
    /// The arrays that no caller passes. Their places follow those of the parameters.
    pub provided: Vec<Provided>,
    /// What its [`Step::Guess`]es need, if it has any.
    pub guesses: Option<Guesses>,
    /// The 8-byte slots at the start of the state buffer, through which tasks hand scalars on.
    pub state_slots: usize,
    /// The size of the state buffer. After the slots it holds the arrays that are declared between tasks.
    pub state_bytes: u64,
}

impl Plan {
    /// Whether a loop of the host's goes by what the device computes, so that its launches cannot be written down.
    pub fn loops_on_device(&self) -> bool {
        let waits = |step: &Step| matches!(step, Step::Fetch(_) | Step::Guess { .. });
        let mut steps = self.steps.iter().enumerate();
        steps.any(|(place, step)| matches!(*step, Step::Jump(head) if head < place && self.steps[head..place].iter().any(waits)))
    }
}

/// How the host goes on in a loop before it knows whether the device has left it.
///
/// The host's guesses are numbered. The task that works a condition out checks the guess, and writes its number to the
/// slot if it was wrong. Each task that [is gated](Task::is_gated) does nothing while the slot has a number that the
/// host has not dealt with. Now and then the host reads the slot, and goes back to that guess.
#[derive(Clone, Copy, Debug)]
pub struct Guesses {
    /// The state slot. It starts as zero.
    pub slot: usize,
    /// The number of the next guess.
    pub next: Register,
    /// That of the first whose outcome the host does not know.
    pub first_open: Register,
}

/// A step of the host's program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Applies a pure operation.
    Compute {
        /// Which.
        op: Op,
        /// Its operands.
        operands: Vec<(Register, Scalar)>,
        /// Its result.
        result: (Register, Scalar),
    },
    /// Copies registers, all at once.
    Move {
        /// The sources.
        from: Vec<Register>,
        /// The destinations.
        to: Vec<Register>,
    },
    /// Goes to a step.
    Jump(usize),
    /// Goes to a step if the register holds false.
    JumpUnless(Register, usize),
    /// Launches a task.
    Launch(usize),
    /// Launches the task `merged` if no array that it writes overlaps another, and else the two that it stands for.
    LaunchMerged {
        /// A parallel loop whose threads all do the reads before it.
        merged: usize,
        /// Those reads as a serial task, and the loop.
        otherwise: [usize; 2],
    },
    /// Takes one of the mappings of a choice, if any suits.
    Choose(usize),
    /// Gives the [provided](Plan::provided) array of this number its memory, for the shape in these registers.
    Provide(usize, Vec<Register>),
    /// Takes a condition that the last task has checked to have a value, until the host [looks](Guesses).
    Guess {
        /// The register for the condition.
        result: Register,
        /// The value with which the loop goes on.
        holds: bool,
    },
    /// Waits for the device, and reads state slots into registers.
    Fetch(Vec<(usize, Register)>),
    /// Ends the kernel with these results.
    Return(Vec<Register>),
}

/// One piece of device code: a parallel loop, or the serial statements between two.
#[derive(Clone, Debug, Default)]
pub struct Task {
    /// Its name in the code object.
    pub symbol: String,
    /// Where it starts in the source.
    pub location: Option<Location>,
    /// Its range, unless it is serial.
    pub range: Option<Range>,
    /// The kernel's arrays that it accesses.
    pub arrays: Vec<ArrayUse>,
    /// Its prints and asserts, numbered as the device reports them.
    pub reports: Vec<Report>,
    /// Whether it does nothing after a wrong [guess](Guesses), and so may be launched while some are open.
    pub is_gated: bool,
    /// The only variants that there are, in a plan from a bundle. A launch takes the best of them that is right.
    pub variants: Option<Vec<Variant>>,
    /// How it differs from the loop as it was written, in words, a step each.
    pub mapping: Vec<String>,
    /// What stopped a better mapping, in words.
    pub obstacles: Vec<String>,
}

/// The range of a parallel task.
#[derive(Clone, Debug, Default)]
pub struct Range {
    /// Its axes, the fastest last. There are none if only the device knows the bounds of its one axis.
    pub axes: Vec<Axis>,
    /// The numbers of its `block(...)`, for the last axes.
    pub block: Vec<u32>,
    /// The most blocks to launch.
    pub cap: Register,
    /// Whether its threads cooperate, so that each extent must be a multiple of the block's.
    pub needs_whole_blocks: bool,
    /// Whether its last blocks may be short, on a device that can launch such.
    pub may_shorten: bool,
    /// Whether the code divides the range among its threads itself, as on the CPU.
    pub claims_spans: bool,
    /// The iterations that a thread may take together: a power of two.
    pub width: u32,
    /// Whether its wide accesses gain from arrays that are [aligned](Facts::ALIGNED).
    pub wants_alignment: bool,
    /// With fewer iterations than this, blocks are made small so as to reach more of the GPU.
    pub spread_below: u64,
    /// Whether a block can privatise atomics on single elements.
    pub can_reduce: bool,
    /// The places of the arrays whose atomics a block can privatise in shared memory.
    pub tables: Vec<usize>,
    /// The iterations that a block covers along each axis, if the code shares them out among its threads itself.
    pub tile: Vec<u32>,
    /// The `bool`s that such code gains from knowing to hold, such as that a length is a multiple of four.
    pub conditions: Vec<Register>,
}

/// An axis of a range.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    /// Its first index.
    pub start: Register,
    /// The index after its last.
    pub end: Register,
    /// Whether both are constants, so that a block may be cut to fit them.
    pub is_constant: bool,
}

/// How a task uses one of the kernel's arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayUse {
    /// The array's place among the parameters and then the provided arrays.
    pub parameter: usize,
    /// Whether the task may write it.
    pub written: bool,
    /// Whether the task accesses it atomically.
    pub atomic: bool,
}

/// A print or an assert.
#[derive(Clone, Debug)]
pub struct Report {
    /// Its text.
    pub message: Message,
    /// The types of its values.
    pub types: Vec<Scalar>,
    /// Where it stands.
    pub location: Option<Location>,
}

/// The layout of the buffer through which a task reports, in 8-byte words.
///
/// A record is a report's number plus one, and then its values, a word each.
pub mod reports {
    /// The words of print records that were asked for. Past the capacity, records are dropped.
    pub const REQUESTED: u64 = 0;
    /// The words that print records may take.
    pub const CAPACITY: u64 = 1;
    /// The prints that did not fit.
    pub const DROPPED: u64 = 2;
    /// The record of the first assert that failed. It has a place of its own, so a full buffer cannot lose it.
    pub const FAILURE: u64 = 3;
    /// The first print record.
    pub const PRINTS: u64 = FAILURE + 1 + crate::limits::MESSAGE_VALUES as u64;
}

/// How a task's code covers its range. They are ordered from the most general to the leanest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Shape {
    /// A grid-stride loop: right for any grid.
    Loop,
    /// No loop: the grid covers the range, and threads past its end do nothing.
    Guard,
    /// No loop and no guard: the grid times the block is the range.
    Exact,
    /// One thread, and no range.
    Serial,
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Shape::Loop => "loop",
            Shape::Guard => "guard",
            Shape::Exact => "exact",
            Shape::Serial => "serial",
        })
    }
}

/// What holds of the strides of all of a task's arrays, from the most general to the leanest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Layout {
    /// Nothing.
    Strided,
    /// The last stride is one.
    Rows,
    /// They are row-major with no gaps.
    Dense,
}

/// The facts that a compiled form of a task relies on. They are classes, so changing sizes settle on a few.
///
/// The hardware's x is the range's last axis, y the one before, and z all the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The threads of a block along x, y and z.
    pub block: [u32; 3],
    /// The shape along x, y and z.
    pub shapes: [Shape; 3],
    /// The arrays' strides.
    pub layout: Layout,
    /// What else holds of the arrays.
    pub facts: Facts,
    /// What holds of single arrays, where it does not of all.
    pub exceptions: Exceptions,
    /// The iterations that a thread takes along x.
    pub width: u32,
    /// Whether the last thread of a row may have fewer than that.
    pub ragged: bool,
    /// Whether the last block along an axis may be short.
    pub short: bool,
    /// Whether blocks privatise their atomics on single elements.
    pub reduces: bool,
    /// Whether they privatise those on small arrays, in tables.
    pub has_tables: bool,
    /// A bit for each of the range's conditions that it relies on.
    pub conditions: u32,
}

/// The arrays of a task of which more holds than of the others. Each set has a bit for the first 32 of [`Task::arrays`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Exceptions {
    /// Those that overlap no other, unless neither is written.
    pub apart: u32,
    /// Those that are row-major with no gaps.
    pub dense: u32,
}

impl Exceptions {
    /// The bit of the array at this position among a task's.
    pub fn bit(position: usize) -> u32 {
        1u32.unbounded_shl(position as u32)
    }
}

impl Task {
    fn bit(&self, array: usize) -> u32 {
        self.arrays.iter().position(|usage| usage.parameter == array).map_or(0, Exceptions::bit)
    }
}

impl Variant {
    /// Whether it relies on nothing but its own accesses changing an array of its task, or seeing them.
    pub fn is_apart(&self, task: &Task, array: usize) -> bool {
        self.has(Facts::NO_ALIAS) || self.exceptions.apart & task.bit(array) != 0
    }

    /// What it relies on of that array's strides.
    pub fn layout_of(&self, task: &Task, array: usize) -> Layout {
        if self.exceptions.dense & task.bit(array) != 0 { Layout::Dense } else { self.layout }
    }

    /// Whether it relies on these facts.
    pub fn has(&self, facts: Facts) -> bool {
        self.facts.contains(facts)
    }

    /// The most general of its axes' shapes.
    pub fn shape(&self) -> Shape {
        self.shapes.into_iter().fold(Shape::Serial, Shape::min)
    }

    /// The bits in which iterations and blocks are counted along an axis of a range that the host knows.
    pub fn counting_bits(&self, axis: usize, rank: usize) -> u32 {
        let hardware = hardware_axis(axis, rank);
        let is_one_launch_wide = self.shapes[hardware] != Shape::Loop && (hardware > 0 || self.width == 1);
        // Axes that share z are counted by their product, which nothing bounds.
        if is_one_launch_wide || (self.has(Facts::SMALL) && (hardware < 2 || rank == 3)) { 32 } else { 64 }
    }

    /// The threads of a block.
    pub fn threads(&self) -> u32 {
        self.block.iter().product()
    }
}

/// Where the bytes of a kernel argument come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArgumentSource {
    /// A host register.
    Register(Register),
    /// The first part of the [`reciprocal`] of a host register that holds an integer of this type.
    Multiplier(Register, Scalar),
    /// Its second part.
    Shift(Register, Scalar),
    /// The address of the array at this place among the parameters and then the provided arrays.
    Address(usize),
    /// The stride of that array along an axis, in elements.
    Stride(usize, usize),
    /// The address of this byte of the state buffer.
    State(u64),
    /// The address of the report buffer.
    Reports,
    /// The iterations along an axis of the range.
    Extent(usize),
    /// The blocks that cover an axis of the range.
    Blocks(usize),
    /// The blocks launched along x, y or z.
    Grid(usize),
}

/// An argument in the kernarg segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelArgument {
    /// Its value.
    pub source: ArgumentSource,
    /// Where it goes.
    pub offset: u32,
    /// How many of the value's low bytes go there.
    pub size: u32,
}

/// A multiplier and a shift such that `x * multiplier >> shift` is `x / |divisor|` for every `x` up to 2^31, and zero
/// for a divisor of zero. The method is Granlund and Montgomery's, "Division by Invariant Integers using Multiplication".
pub fn reciprocal(divisor: Constant) -> (u32, u32) {
    match u32::try_from(divisor.integer().unsigned_abs()) {
        Ok(divisor @ 1..=0x8000_0000) => {
            let shift = 31 + divisor.next_power_of_two().ilog2();
            ((1u64 << shift).div_ceil(divisor.into()) as u32, shift)
        }
        _ => (0, 0),
    }
}

/// The hardware axis that an axis of a range runs along.
pub fn hardware_axis(axis: usize, rank: usize) -> usize {
    (rank - 1 - axis).min(2)
}

/// The threads of a block along an axis of a range. `stated` are the numbers of its `block(...)`, and `block` the
/// threads along x, y and z. Where the compiler chose them, only the last of the axes that share z has several.
pub fn threads_along(axis: usize, rank: usize, stated: &[u32], block: [u32; 3]) -> u32 {
    if stated.len() == rank { stated[axis] } else { block.get(rank - 1 - axis).copied().unwrap_or(1) }
}

/// The strides, in elements, of a row-major array with no gaps.
pub fn row_major_strides(shape: &[usize]) -> Vec<isize> {
    let mut strides = vec![1isize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(isize::try_from(shape[axis].max(1)).unwrap_or(isize::MAX));
    }
    strides
}
