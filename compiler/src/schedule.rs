//! How a block's threads share a task's iterations out. `mapping` chooses a schedule, and `specialise` carries it out.

use wavefit_ir::function::{InstId, ValueId};
use wavefit_ir::matrix::{Instruction, Side};

use crate::analysis::Recurrence;
use crate::traits::Traits;

#[derive(Clone, Debug)]
pub enum Schedule {
    Spread(Spread),
    Tile(Tile),
}

/// The range's first condition: the lengths along which a thread takes runs are multiples of the run.
pub const WHOLE_RUNS: u32 = 1;
/// Its second: inner loops are a whole number of rounds.
pub const WHOLE_ROUNDS: u32 = 2;

/// A thread's share of one axis of a box: `each` places, in runs of neighbours. Runs of all threads alternate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub threads: u32,
    pub each: u32,
    pub run: u32,
}

impl Line {
    pub const ONE: Line = Line { threads: 1, each: 1, run: 1 };

    pub fn new(threads: u32, each: u32, run: u32) -> Line {
        Line { threads, each, run: run.min(each) }
    }

    pub fn length(self) -> u32 {
        self.threads * self.each
    }

    /// The lines of a box's slow axis and its fast one, for a block that covers it in runs along the fast.
    pub fn of_box([slow, fast]: [u32; 2], run: u32, threads: u32) -> [Line; 2] {
        let run = run.min(slow * fast / threads);
        let across = (fast / run).min(threads);
        [Line::new(threads / across, slow * across / threads, 1), Line::new(across, fast / across, run)]
    }
}

/// A group of threads runs each iteration of the parallel loop, and shares its inner loops.
#[derive(Clone, Debug)]
pub struct Spread {
    pub work: Work,
    /// The group's threads, and their share of one round of an inner loop.
    pub line: Line,
    /// The groups of a block, which take neighbours along the range's last axis.
    pub groups: u32,
    /// Whether neighbouring lanes are of one group, or else of neighbouring groups.
    pub lanes_follow_loops: bool,
    /// Whether one round covers each loop, so that what one loads is still in registers for the next.
    pub is_one_round: bool,
    /// Whether the runs of its accesses are aligned in rows that are.
    pub is_aligned: bool,
}

/// What a group does with each instruction of the body. All its threads repeat those that are not named here, except
/// that only the first writes memory.
#[derive(Clone, Debug, Default)]
pub struct Work {
    pub loops: Vec<SharedLoop>,
    /// The loops around shared ones, which the whole group takes in step.
    pub outer_loops: Vec<InstId>,
    /// The instructions that must wait for the whole group's accesses before them.
    pub barriers: Vec<InstId>,
    /// The arrays for whose sake they must.
    pub exchanged: Vec<ValueId>,
}

#[derive(Clone, Debug)]
pub struct SharedLoop {
    pub inst: InstId,
    pub carried: Vec<Recurrence>,
    /// The instructions of its body that give the terms of its ordered values.
    pub terms: Vec<InstId>,
    /// Those that take the terms in, which every thread does for every iteration.
    pub in_order: Vec<InstId>,
}

/// A block takes a box of the range, and each thread several iterations of it, interleaved.
#[derive(Clone, Debug)]
pub struct Tile {
    /// One for each axis.
    pub lines: Vec<Line>,
    pub sharing: Sharing,
    /// Whether the runs of its accesses are aligned in rows that are.
    pub is_aligned: bool,
}

/// What a tile's iterations share, beside what stands in one thread's registers.
#[derive(Clone, Debug)]
pub enum Sharing {
    /// Loads of the element that another reads so many iterations further along the last axis. Lanes hand those over.
    Neighbours(Vec<Neighbour>),
    /// Values that are loaded along another axis, and go through shared memory to threads that follow the last.
    Transposed(Vec<Staged>),
    /// Inner loops, with values that go through shared memory, for this many iterations at a time.
    Operands(u32, Vec<(InstId, Vec<Staged>)>),
    /// Inner loops that are products of matrices.
    Matrices(Matrices),
    /// Atomics that neighbouring lanes combine where their elements are the same.
    EqualElements(Vec<InstId>),
}

#[derive(Clone, Copy, Debug)]
pub struct Neighbour {
    pub load: InstId,
    pub of: InstId,
    pub distance: i32,
}

/// A value that the block works out once for a tile.
#[derive(Clone, Debug)]
pub struct Staged {
    pub value: ValueId,
    /// The instructions that give it, in order.
    pub slice: Vec<InstId>,
    /// The axis of the tile that it follows, beside the last or its loop.
    pub axis: usize,
    /// Whether its loads are consecutive along that axis, and not along the other index.
    pub steps_along_axis: bool,
    /// The elements of one wide load.
    pub run: u32,
}

/// A tile's iterations as the elements of sums that matrix instructions make. Each wave has a box of them.
#[derive(Clone, Debug)]
pub struct Matrices {
    pub instruction: &'static Instruction,
    /// The axes of the range that are the sums' rows and columns, and the iterations and the waves along each.
    pub axes: [usize; 2],
    pub tile: [u32; 2],
    pub waves: [u32; 2],
    pub lanes: u32,
    /// The terms of one round.
    pub depth: u32,
    pub loops: Vec<ProductLoop>,
}

/// A loop that adds nothing but products to each of its carried values.
#[derive(Clone, Debug)]
pub struct ProductLoop {
    pub inst: InstId,
    pub operands: Vec<Operand>,
    pub terms: Vec<Term>,
}

/// A matrix whose elements follow a loop's index and one of the two axes.
#[derive(Clone, Debug)]
pub struct Operand {
    /// The values whose product an element is, and the instructions that give them, in order.
    pub factors: Vec<ValueId>,
    pub slice: Vec<InstId>,
    /// Which of the two axes.
    pub side: usize,
    /// Whether its loads are consecutive along that axis, and not along the index.
    pub steps_along_axis: bool,
    /// The elements of one wide load, and whether those are aligned in rows that are.
    pub run: u32,
    pub is_aligned: bool,
}

/// A product of two operands, in a sum.
#[derive(Clone, Debug)]
pub struct Term {
    /// The sum's place among the carried values.
    pub sum: usize,
    pub operands: [usize; 2],
    pub is_negated: bool,
    /// Its factors that the loop does not change, and the loop's instructions that give them.
    pub scales: Vec<ValueId>,
    pub scaling: Vec<InstId>,
}

impl Matrices {
    pub fn threads(&self) -> u32 {
        self.waves[0] * self.waves[1] * self.lanes
    }

    /// A side of a layout for a wave, as that of the whole block along one of the two axes.
    pub fn with_waves(&self, of_wave: Side, side: usize) -> Side {
        let first = (self.lanes * if side == 0 { self.waves[1] } else { 1 }).ilog2();
        of_wave.with_range((self.tile[side] / self.waves[side]).ilog2(), first..first + self.waves[side].ilog2())
    }

    /// Which thread has which iterations along one of the two axes.
    pub fn sum_side(&self, side: usize) -> Side {
        self.with_waves(self.instruction.sum.sides[side], side)
    }
}

impl Tile {
    /// The longest run that any thread takes along an axis, in its own iterations or in staging.
    pub fn longest_run(&self, axis: usize) -> u32 {
        let staged = match &self.sharing {
            Sharing::Transposed(staged) => staged.iter().collect(),
            Sharing::Operands(_, loops) => loops.iter().flat_map(|(_, staged)| staged).collect(),
            Sharing::Neighbours(_) | Sharing::EqualElements(_) => Vec::new(),
            Sharing::Matrices(Matrices { axes, loops, .. }) => {
                let operands = loops.iter().flat_map(|own| &own.operands);
                let along = operands.filter(|own| axes[own.side] == axis && own.steps_along_axis);
                return along.fold(self.lines[axis].run, |longest, own| longest.max(own.run));
            }
        };
        let along = staged.into_iter().filter(|own| own.axis == axis && own.steps_along_axis);
        along.fold(self.lines[axis].run, |longest, own| longest.max(own.run))
    }
}

impl Schedule {
    /// The iterations that a block covers along each axis of a range, and its threads.
    pub fn block(&self, rank: usize) -> (Vec<u32>, u32) {
        match self {
            Schedule::Spread(Spread { line, groups, .. }) => {
                ([vec![1; rank - 1], vec![*groups]].concat(), groups * line.threads)
            }
            Schedule::Tile(Tile { lines, .. }) => {
                (lines.iter().map(|line| line.length()).collect(), lines.iter().map(|line| line.threads).product())
            }
        }
    }

    pub fn is_aligned(&self) -> bool {
        matches!(
            self,
            Schedule::Spread(Spread { is_aligned: true, .. }) | Schedule::Tile(Tile { is_aligned: true, .. })
        )
    }

    pub fn has_matrices(&self) -> bool {
        matches!(self, Schedule::Tile(Tile { sharing: Sharing::Matrices(_), .. }))
    }

    /// The waves that a SIMD must have room for, if the schedule would else take too many registers.
    pub fn least_waves(&self, traits: Traits) -> Option<u32> {
        // Two blocks on four SIMDs. With one alone, nothing would run while it waits at a barrier.
        let threads = match self {
            Schedule::Tile(Tile { sharing: Sharing::Operands(..), .. }) => 256,
            Schedule::Tile(Tile { sharing: Sharing::Matrices(own), .. }) => own.threads().max(4 * own.lanes),
            _ => return None,
        };
        traits.wave_size.map(|lanes| 2 * threads / 4 / lanes)
    }
}
