//! Chooses a launch's block, its grid, and the shape of each axis.
//!
//! An axis loses its loop only if the grid, after every cap and limit, still has a block for each part of it.

use smallvec::SmallVec;
use wavefit_ir::ErrorKind;
use wavefit_ir::plan::{self, Range, Shape};

use crate::hip::MAX_GRID;

/// The threads of a block that the compiler chooses.
const BLOCK_THREADS: u64 = 256;
/// The threads along x before other axes get any: a whole wave on every chip.
const ROW_THREADS: u64 = 64;
/// The blocks of a loop that is free to choose: enough to fill the largest GPU.
const RESIDENT_BLOCKS: u64 = 4096;

pub(crate) type PerAxis = SmallVec<[u64; 4]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    pub block: [u32; 3],
    pub grid: [u32; 3],
    pub shapes: [Shape; 3],
    /// The iterations and the blocks along each axis of the range.
    pub extents: PerAxis,
    pub blocks: PerAxis,
}

impl Geometry {
    pub fn serial() -> Geometry {
        Geometry {
            block: [1; 3],
            grid: [1; 3],
            shapes: [Shape::Serial; 3],
            extents: PerAxis::new(),
            blocks: PerAxis::new(),
        }
    }

    /// A loop on every axis, for extents that are not known.
    pub fn general(range: &Range, cap: i64) -> Geometry {
        let rank = range.axes.len().max(1);
        let block = choose_block(range, &vec![u64::MAX; rank], |_| false);
        let grid = [(cap.max(1) as u64).min(RESIDENT_BLOCKS) as u32, 1, 1];
        Geometry {
            block,
            grid,
            shapes: [0, 1, 2].map(|axis| if axis < rank { Shape::Loop } else { Shape::Exact }),
            ..Geometry::serial()
        }
    }

    /// `None` if the range is empty. No axis is leaner than `leanest`.
    pub fn of(range: &Range, extents: PerAxis, cap: i64, leanest: Shape) -> Result<Option<Geometry>, ErrorKind> {
        if range.axes.is_empty() {
            return Ok(Some(Geometry::general(range, cap)));
        }
        if extents.contains(&0) {
            return Ok(None);
        }
        if range.needs_whole_blocks {
            ErrorKind::check_whole_blocks(&extents, &range.block)?;
        }
        let (rank, block) = (extents.len(), choose_block(range, &extents, |axis| range.axes[axis].is_constant));
        let (mut needed, mut shapes, mut blocks) = ([1u64; 3], [Shape::Exact; 3], PerAxis::new());
        for (axis, &extent) in extents.iter().enumerate() {
            let (hardware, threads) =
                (plan::hardware_axis(axis, rank), plan::threads_along(axis, rank, &range.block, block).into());
            blocks.push(extent.div_ceil(threads));
            let product = needed[hardware].checked_mul(blocks[axis]);
            needed[hardware] =
                product.ok_or_else(|| ErrorKind::limit("the number of the range's blocks", usize::MAX))?;
            let shape = if extent.is_multiple_of(threads) { Shape::Exact } else { Shape::Guard };
            shapes[hardware] = shapes[hardware].min(shape).min(leanest);
        }

        let mut budget = (cap.max(1) as u64).min(if leanest == Shape::Loop { RESIDENT_BLOCKS } else { u64::MAX });
        let grid = [0, 1, 2].map(|axis| {
            let launched = needed[axis].min(budget).min(MAX_GRID[axis].min(u32::MAX / block[axis]).into());
            budget /= launched;
            if launched < needed[axis] {
                shapes[axis] = Shape::Loop;
            }
            launched as u32
        });
        Ok(Some(Geometry { block, grid, shapes, extents, blocks }))
    }
}

fn choose_block(range: &Range, extents: &[u64], is_constant: impl Fn(usize) -> bool) -> [u32; 3] {
    let (rank, mut block) = (extents.len(), [1; 3]);
    if !range.block.is_empty() {
        range.block.iter().rev().enumerate().for_each(|(axis, &threads)| block[axis.min(2)] *= threads);
        return block;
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
    let room = |used: u64| 1 << (BLOCK_THREADS / used).ilog2();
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

    fn range(rank: usize, is_constant: bool) -> Range {
        Range {
            axes: vec![Axis { start: 0, end: 0, is_constant }; rank],
            block: Vec::new(),
            cap: 0,
            needs_whole_blocks: false,
        }
    }

    fn geometry(extents: &[u64], cap: i64) -> Geometry {
        Geometry::of(&range(extents.len(), false), extents.into(), cap, Shape::Exact).unwrap().unwrap()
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
        assert_eq!(geometry(&[1025], -3).grid, [1, 1, 1]);
    }

    #[test]
    fn a_short_last_axis_does_not_waste_the_block() {
        assert_eq!(geometry(&[1000, 3], i64::MAX).block, [4, 64, 1]);
        assert_eq!(geometry(&[1, 1000], i64::MAX).block, [256, 1, 1]);
        let constant =
            Geometry::of(&range(1, true), [320].into_iter().collect(), i64::MAX, Shape::Exact).unwrap().unwrap();
        assert_eq!((constant.block[0], constant.shapes[0]), (64, Shape::Exact));
    }

    proptest! {
        #[test]
        fn every_launch_is_legal_and_covers_its_range(
            extents in prop::collection::vec(prop_oneof![1..300u64, 1..1u64 << 20], 1..=3),
            huge in prop::option::of(1..1u64 << 40),
            cap in prop_oneof![Just(i64::MAX), -2..5000i64],
            is_constant: bool,
        ) {
            let extents: Vec<_> = extents.into_iter().chain(huge).collect();
            let rank = extents.len();
            let found = Geometry::of(&range(rank, is_constant), extents[..].into(), cap, Shape::Exact).unwrap().unwrap();
            prop_assert!(found.block.iter().product::<u32>() <= 256);
            prop_assert!(found.grid.iter().map(|&blocks| u128::from(blocks)).product::<u128>() <= cap.max(1) as u128);
            for (hardware, most) in MAX_GRID.into_iter().enumerate() {
                let launched = u64::from(found.grid[hardware]) * u64::from(found.block[hardware]);
                let along = (0..rank).filter(|&axis| plan::hardware_axis(axis, rank) == hardware);
                let wanted: u64 = along.map(|axis| extents[axis]).product();
                prop_assert!((1..=most).contains(&found.grid[hardware]) && launched <= u32::MAX.into());
                match found.shapes[hardware] {
                    Shape::Exact => prop_assert_eq!(launched, wanted),
                    Shape::Guard => prop_assert!(launched > wanted),
                    _ => {}
                }
            }
        }
    }
}
