//! Chooses a launch's variant and its grid: the block, the iterations of a thread, and the shape of each axis.
//!
//! An axis loses its loop only if the grid, after every cap and limit, still has a block for each part of it.

use smallvec::SmallVec;
use wavefit_ir::plan::{self, Facts, Layout, Range, SMALL_LENGTH, Shape, Variant};
use wavefit_ir::{ErrorKind, eval};

use crate::driver::Dispatch;
use crate::facts::TaskFacts;

/// The most blocks along x, y and z that both HIP and CUDA take.
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
/// The threads of a block that the compiler chooses.
const BLOCK_THREADS: u64 = 256;
/// The threads along x before other axes get any: a whole wave on every chip.
const ROW_THREADS: u64 = 64;
/// Below this many iterations a launch is all latency, and a wide variant would only be one more to compile.
const LEAST_WIDE_RANGE: u64 = 1024;
/// The threads that a row must still have when each takes several iterations.
const LEAST_WIDE_ROW: u64 = 16;
/// Several times the blocks that a large GPU runs at once.
const MANY_TABLES: u64 = 4096;

type PerAxis = SmallVec<[u64; 4]>;

/// What limits a launch, beside its range and its arrays.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub leanest: Shape,
    /// Whether the device can launch a short last block.
    pub short_blocks: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub variant: Variant,
    pub grid: [u32; 3],
    /// The threads along x, y and z, if a last block is short.
    pub items: Option<[u32; 3]>,
    /// Whether every axis loops, so that a smaller grid would do as well.
    pub is_free: bool,
    /// The iterations and the blocks along each axis of the range.
    pub extents: PerAxis,
    pub blocks: PerAxis,
}

impl Geometry {
    pub fn serial(facts: &TaskFacts) -> Geometry {
        let variant = Variant {
            block: [1; 3],
            shapes: [Shape::Serial; 3],
            layout: facts.layout,
            facts: facts.of_variant(false),
            exceptions: facts.exceptions,
            width: 1,
            ragged: false,
            short: false,
            reduces: false,
            has_tables: false,
            conditions: 0,
        };
        Geometry { variant, grid: [1; 3], items: None, is_free: false, extents: PerAxis::new(), blocks: PerAxis::new() }
    }

    /// A loop on every axis, for bounds that the host does not know.
    pub fn general(range: &Range, cap: i64, facts: &TaskFacts) -> Geometry {
        // Bounds that the host will learn later may be of any size.
        let facts = &facts.small_if(range.axes.is_empty());
        if range.claims_spans {
            return Geometry::spans(range, cap, facts);
        }
        let rank = range.axes.len().max(1);
        // Any grid is right. Most ranges index an array, so none needs more threads than the largest has elements.
        let likely = facts.most_elements.max(BLOCK_THREADS * ROW_THREADS);
        let mut geometry = Geometry::for_extents(range, &vec![likely; rank], false, facts);
        let variant = &mut geometry.variant;
        variant.shapes = [0, 1, 2].map(|axis| if axis < rank { Shape::Loop } else { Shape::Exact });
        variant.ragged = variant.width > 1;
        let blocks = likely.div_ceil((variant.threads() * variant.width).into());
        Geometry {
            grid: [blocks.min(cap.max(1) as u64).min(most_blocks(0, variant.block)) as u32, 1, 1],
            is_free: true,
            ..geometry
        }
    }

    /// `None` if the range is empty.
    pub fn of(
        range: &Range,
        bounds: &[[i64; 2]],
        cap: i64,
        policy: Policy,
        facts: &TaskFacts,
    ) -> Result<Option<Geometry>, ErrorKind> {
        if range.axes.is_empty() {
            return Ok(Some(Geometry::general(range, cap, facts)));
        }
        let extents: PerAxis = bounds.iter().map(|&[start, end]| eval::extent(start, end)).collect();
        if extents.contains(&0) {
            return Ok(None);
        }
        if range.needs_whole_blocks {
            ErrorKind::check_whole_blocks(&extents, &range.block)?;
        }
        let facts = &facts.small_if(bounds.as_flattened().iter().all(|bound| bound.unsigned_abs() < SMALL_LENGTH));
        if range.claims_spans {
            return Ok(Some(Geometry::spans(range, cap, facts)));
        }
        let variant = if range.tile.is_empty() {
            Geometry::for_extents(range, &extents, true, facts).variant
        } else {
            let (block, serial) = (stated_block(range), Geometry::serial(facts).variant);
            let reduces = range.can_reduce && facts.may_privatise;
            Variant { block, facts: facts.of_variant(range.wants_alignment), reduces, ..serial }
        };
        let mut geometry = Geometry::fitting(range, extents, cap, policy, variant)?;
        geometry.amortise_tables();
        Ok(Some(geometry))
    }

    /// Where threads take too few iterations each to pay for a block's tables, launches fewer blocks, which loop.
    pub fn amortise_tables(&mut self) {
        let (rounds, grid) = (plan::TABLE_ITERATIONS / self.variant.width, self.grid.map(u64::from));
        if self.variant.has_tables && rounds > 1 && !self.is_free {
            self.grid = share(grid, grid.iter().product::<u64>().div_ceil(rounds.into()), self.variant.block);
            for axis in (0..3).filter(|&axis| u64::from(self.grid[axis]) < grid[axis]) {
                self.variant.shapes[axis] = Shape::Loop;
            }
        }
    }

    /// For a processor, whose code divides the range up itself. Its grid is the most threads that may run it.
    fn spans(range: &Range, cap: i64, facts: &TaskFacts) -> Geometry {
        let serial = Geometry::serial(facts);
        let has_dense_tables = facts.table_elements.is_some() || facts.layout == Layout::Dense;
        let variant = Variant {
            block: stated_block(range),
            shapes: [Shape::Loop; 3],
            facts: serial.variant.facts.keeping_if(Facts::COARSE, false),
            reduces: range.can_reduce && facts.may_privatise,
            has_tables: !range.tables.is_empty() && facts.may_privatise && has_dense_tables,
            ..serial.variant
        };
        Geometry { variant, grid: [cap.clamp(1, MAX_GRID[0].into()) as u32, 1, 1], is_free: true, ..serial }
    }

    /// The leanest shapes, and their grid, for a variant's block and width.
    pub fn fitting(
        range: &Range,
        extents: PerAxis,
        cap: i64,
        policy: Policy,
        mut variant: Variant,
    ) -> Result<Geometry, ErrorKind> {
        variant.shapes = [Shape::Exact; 3];
        let rank = extents.len();
        let (mut needed, mut items, mut blocks) = ([1u64; 3], [1u64; 3], PerAxis::new());
        for (axis, &extent) in extents.iter().enumerate() {
            let (hardware, threads) =
                (plan::hardware_axis(axis, rank), plan::threads_along(axis, rank, &range.block, variant.block));
            let width = if hardware == 0 { variant.width.into() } else { 1 };
            let span = range.tile.get(axis).map_or(u64::from(threads) * width, |&tile| tile.into());
            blocks.push(extent.div_ceil(span));
            let product = needed[hardware].checked_mul(blocks[axis]);
            needed[hardware] =
                product.ok_or_else(|| ErrorKind::limit("the number of the range's blocks", usize::MAX))?;
            items[hardware] = items[hardware].saturating_mul(extent / width);
            let shape = if extent.is_multiple_of(span) { Shape::Exact } else { Shape::Guard };
            variant.shapes[hardware] = variant.shapes[hardware].min(shape).min(policy.leanest);
        }
        let grid = share(needed, cap.max(1) as u64, variant.block);
        // Each block writes its table out, so a few that loop beat many.
        let has_many_tables = variant.has_tables && needed.iter().any(|&blocks| blocks >= MANY_TABLES);
        (0..rank.min(3)).filter(|_| has_many_tables).for_each(|axis| variant.shapes[axis] = Shape::Loop);
        (0..3).filter(|&axis| u64::from(grid[axis]) < needed[axis]).for_each(|axis| variant.shapes[axis] = Shape::Loop);

        // A block that privatises needs all its threads, and where axes share z, the idle ones are not at its end.
        let needs_all_threads =
            variant.reduces || variant.has_tables || (rank > 3 && variant.shapes[2] != Shape::Exact);
        let may_shorten = range.may_shorten && policy.short_blocks && policy.leanest > Shape::Guard;
        variant.short = may_shorten && variant.shape() == Shape::Guard && !variant.ragged && !needs_all_threads;
        if variant.short {
            variant.shapes = [Shape::Exact; 3];
        }
        let items = variant.short.then(|| items.map(|threads| threads as u32));
        Ok(Geometry {
            variant,
            grid,
            items,
            is_free: policy.leanest == Shape::Loop || has_many_tables,
            extents,
            blocks,
        })
    }

    /// A serial launch, but with the block, the width and the privatising that suit these extents.
    fn for_extents(range: &Range, extents: &[u64], are_true: bool, facts: &TaskFacts) -> Geometry {
        let wide = Geometry::for_width(range, range.width, extents, are_true, facts);
        // Without their table the atomics scatter, and neighbouring lanes' are the likeliest to share a line.
        let scatters = !range.tables.is_empty() && !wide.variant.has_tables && !wide.variant.reduces;
        if scatters { Geometry::for_width(range, 1, extents, are_true, facts) } else { wide }
    }

    fn for_width(range: &Range, width: u32, extents: &[u64], are_true: bool, facts: &TaskFacts) -> Geometry {
        let mut geometry = Geometry::serial(facts);
        let (variant, last) = (&mut geometry.variant, extents.len() - 1);
        let iterations = extents.iter().fold(1, |product: u64, &extent| product.saturating_mul(extent));
        variant.reduces = range.can_reduce && facts.may_privatise;
        if (facts.layout >= Layout::Rows || variant.reduces)
            && iterations >= LEAST_WIDE_RANGE
            && extents[last] / u64::from(width) >= LEAST_WIDE_ROW
        {
            (variant.width, variant.ragged) = (width, !extents[last].is_multiple_of(width.into()));
            variant.facts = facts.of_variant(range.wants_alignment && width > 1);
        }
        // Code with one iteration a thread can have wide accesses of its own.
        if range.width == 1 && range.needs_whole_blocks {
            variant.facts = facts.of_variant(range.wants_alignment);
        }
        let mut threads = PerAxis::from(extents);
        threads[last] = extents[last].div_ceil(variant.width.into());
        let most = if iterations < range.spread_below { ROW_THREADS } else { BLOCK_THREADS };
        variant.block = choose_block(range, &threads, most, |axis| are_true && range.axes[axis].is_constant);
        // A copy pays only if a block updates its elements more often than it must clear them and write them out.
        let updates = iterations.min((variant.threads() * variant.width.max(plan::TABLE_ITERATIONS)).into());
        variant.has_tables =
            facts.may_privatise && facts.table_elements.is_some_and(|elements| 2 * elements <= updates);
        geometry
    }

    /// The launch, without its arguments.
    #[inline]
    pub fn dispatch(&self) -> Dispatch<'static> {
        Dispatch { grid: self.grid, block: self.variant.block, items: self.items, dynamic_lds_bytes: 0, arguments: &[] }
    }

    /// Cuts a free grid down to the blocks that the device runs at once.
    pub fn limit_to(&mut self, resident_blocks: u64) {
        if self.is_free {
            self.grid = share(self.grid.map(u64::from), resident_blocks.max(1), self.variant.block);
        }
    }
}

fn most_blocks(axis: usize, block: [u32; 3]) -> u64 {
    MAX_GRID[axis].min(u32::MAX / block[axis]).into()
}

/// As many of the blocks that each axis needs as one launch can have, and at most `budget` in all.
pub(crate) fn share(needed: [u64; 3], mut budget: u64, block: [u32; 3]) -> [u32; 3] {
    [0, 1, 2].map(|axis| {
        let launched = needed[axis].min(budget).min(most_blocks(axis, block));
        budget /= launched;
        launched as u32
    })
}

fn stated_block(range: &Range) -> [u32; 3] {
    let mut block = [1; 3];
    range.block.iter().rev().enumerate().for_each(|(axis, &threads)| block[axis.min(2)] *= threads);
    block
}

/// `extents` count threads.
fn choose_block(range: &Range, extents: &[u64], most: u64, is_constant: impl Fn(usize) -> bool) -> [u32; 3] {
    let rank = extents.len();
    if !range.block.is_empty() {
        return stated_block(range);
    }
    // The threads for an axis, of at most `room`. A constant extent is met exactly where it can be. Any other is
    // rounded up to a power of four, so that changing sizes share a few blocks.
    let fit = |axis: usize, room: u64| {
        let extent = extents[axis];
        match is_constant(axis) {
            true if extent <= room => extent,
            true => (1..=room / ROW_THREADS)
                .rev()
                .map(|rows| rows * ROW_THREADS)
                .find(|&threads| extent.is_multiple_of(threads))
                .unwrap_or(room),
            false if rank == 1 => room,
            false => [1, 4, 16, 64].into_iter().find(|&class| class >= extent).unwrap_or(room).min(room),
        }
    };
    let room = |used: u64| 1 << (most / used).ilog2();
    let row = fit(rank - 1, ROW_THREADS);
    let y = if rank > 1 { fit(rank - 2, room(row)) } else { 1 };
    let z = if rank > 2 { fit(rank - 3, room(row * y)) } else { 1 };
    [fit(rank - 1, room(y * z).max(row)), y, z].map(|threads| threads as u32)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use wavefit_ir::plan::Axis;

    use super::*;

    fn plan(extents: &[u64], cap: i64, is_constant: bool, width: u32, short_blocks: bool) -> Geometry {
        let axes = vec![Axis { start: 0, end: 0, is_constant }; extents.len()];
        let bounds: Vec<_> = extents.iter().map(|&extent| [-7, extent as i64 - 7]).collect();
        let (range, policy) = (
            Range { axes, width, may_shorten: true, ..Range::default() },
            Policy { leanest: Shape::Exact, short_blocks },
        );
        Geometry::of(&range, &bounds, cap, policy, &TaskFacts::ALL).unwrap().unwrap()
    }

    fn geometry(extents: &[u64], cap: i64) -> Variant {
        plan(extents, cap, false, 1, false).variant
    }

    #[test]
    fn the_loop_comes_back_exactly_at_the_limit_of_one_launch() {
        let most = u64::from(u32::MAX) / 256 * 256;
        assert_eq!(geometry(&[most], i64::MAX).shapes[0], Shape::Exact);
        assert_eq!(geometry(&[most - 1], i64::MAX).shapes[0], Shape::Guard);
        assert_eq!(geometry(&[most + 1], i64::MAX).shapes[0], Shape::Loop);
        assert_eq!(geometry(&[1 << 32], i64::MAX).shapes[0], Shape::Loop);
        assert_eq!(geometry(&[1 << 20, 64], i64::MAX).shapes, [Shape::Exact, Shape::Loop, Shape::Exact]);
    }

    #[test]
    fn a_cap_brings_the_loop_back_only_where_it_bites() {
        assert_eq!(geometry(&[1024], 4).shapes[0], Shape::Exact);
        assert_eq!(geometry(&[1025], 4).shapes[0], Shape::Loop);
        assert_eq!(plan(&[1025], -3, false, 1, false).grid, [1, 1, 1]);
    }

    #[test]
    fn a_short_last_axis_does_not_waste_the_block() {
        assert_eq!(geometry(&[1000, 3], i64::MAX).block, [4, 64, 1]);
        assert_eq!(geometry(&[1, 1000], i64::MAX).block, [256, 1, 1]);
        let constant = plan(&[320], i64::MAX, true, 1, false).variant;
        assert_eq!((constant.block[0], constant.shapes[0]), (64, Shape::Exact));
    }

    proptest! {
        #[test]
        fn every_launch_is_legal_and_covers_its_range(
            extents in prop::collection::vec(prop_oneof![1..300u64, 1..1u64 << 20], 1..=3),
            huge in prop::option::of(1..1u64 << 40),
            cap in prop_oneof![Just(i64::MAX), -2..5000i64],
            is_constant: bool,
            short_blocks: bool,
            width in prop_oneof![Just(1u32), Just(4), Just(16)],
        ) {
            let extents: Vec<_> = extents.into_iter().chain(huge).collect();
            let rank = extents.len();
            let found = plan(&extents, cap, is_constant, width, short_blocks);
            let variant = found.variant;
            prop_assert!(short_blocks || found.items.is_none());
            prop_assert!(variant.block.iter().product::<u32>() <= 256);
            prop_assert!(found.grid.iter().map(|&blocks| u128::from(blocks)).product::<u128>() <= cap.max(1) as u128);
            for (hardware, most) in MAX_GRID.into_iter().enumerate() {
                let launched = u64::from(found.grid[hardware]) * u64::from(variant.block[hardware]);
                let along = (0..rank).filter(|&axis| plan::hardware_axis(axis, rank) == hardware);
                let wanted: u64 = along.map(|axis| extents[axis]).product();
                prop_assert!((1..=most).contains(&found.grid[hardware]) && launched <= u32::MAX.into());
                let launched = found.items.map_or(launched, |items| items[hardware].into()) * if hardware == 0 { variant.width.into() } else { 1 };
                match variant.shapes[hardware] {
                    Shape::Exact => prop_assert_eq!(launched, wanted),
                    Shape::Guard => prop_assert!(launched > wanted),
                    _ => {}
                }
            }
        }
    }
}
