//! Maps the parallel loop to a GPU's grid, in the variant's shape along each of the hardware's axes.
//!
//! ```text
//! exact    i = start + group_id * B + local_id; body
//! guard    offset = group_id * B + local_id; if offset < extent { body }
//! loop     for (b = group_id; b < blocks; b += grid) { offset = b * B + local_id; if offset < extent { body } }
//! ```
//!
//! The loop strides over blocks, not threads. So it is uniform, barriers in it are safe, and `block_id` means the same
//! under any grid. No axis needs a division; where several share z, a block divides once to find its place.
//!
//! Where a thread takes several iterations along x, they become a small parallel loop of its own, for [`super::widen`].
//! They are neighbours, unless a wide access would have to be aligned and is not; then they lie a row of the block
//! apart, so that each access of the wave is still to neighbours.

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstKind, NO_GRID_CAP, RegionId, Space, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{self, ArgumentSource, Facts, Range, Shape};

use super::block::local_id;
use super::draft::Inputs;
use super::{Draft, Job};
use crate::analysis::Intervals;
use crate::transform::{Cloner, Cursor, rewrite};

/// An axis of the range. Its counts are `u32` where they fit, and else `u64`.
struct Axis {
    hardware: usize,
    index: ValueId,
    start: ValueId,
    threads: u32,
    /// The iterations that a thread takes.
    width: u32,
    extent: ValueId,
    blocks: ValueId,
    needs_guard: bool,
    /// Whether offsets stay below the sign bit, even past the extent.
    has_room: bool,
}

struct Mapper<'a> {
    job: &'a Job<'a>,
    range: &'a Range,
    inputs: &'a mut Inputs,
    intervals: &'a Intervals,
    body: RegionId,
    has_shared: bool,
}

/// A block's number and a thread's along each axis of the range.
#[derive(Clone, Default)]
struct Ids {
    blocks: Values,
    threads: Values,
}

pub fn map_to_grid(Draft { function, inputs, given, .. }: &mut Draft, job: &Job<'_>) {
    let (Some((parallel, body)), Some(range)) = (function.parallel_loop(), &job.planned.range) else { return };
    let declares_shared = |code: &Function| code.arrays.values().any(|array| array.space == Space::Shared);
    // What privatising has added is not written again for each block.
    let has_shared = declares_shared(if job.task.schedule.is_some() { function } else { &job.task.function });
    let mut mapper = Mapper { job, range, inputs, intervals: &Intervals::of(function, given), body, has_shared };
    rewrite(function, |cursor, inst| {
        (inst == parallel).then(|| {
            let bounds = cursor.function.parallel(parallel, body).bounds.to_vec();
            let axes: Vec<_> = (0..bounds.len()).map(|axis| mapper.axis(cursor, axis, &bounds)).collect();
            mapper.blocks(cursor, &axes, Ids::default());
            Values::new()
        })
    });
}

impl Mapper<'_> {
    fn axis(&mut self, cursor: &mut Cursor<'_>, axis: usize, all_bounds: &[[ValueId; 2]]) -> Axis {
        let (variant, range, rank, bounds) = (self.job.variant, self.range, all_bounds.len(), all_bounds[axis]);
        // A schedule has left one iteration for each block.
        let threads =
            if range.tile.is_empty() { plan::threads_along(axis, rank, &range.block, variant.block) } else { 1 };
        let hardware = plan::hardware_axis(axis, rank);
        let width = if hardware == 0 { variant.width } else { 1 };
        let (known, span) = (cursor.function.constant_extent(bounds), u64::from(threads * width));
        let ty = if variant.counting_bits(axis, rank) == 32 { Scalar::U32 } else { Scalar::U64 };
        let mut passed = |name: &str, source| self.inputs.scalar(cursor.function, format!("{name}{axis}"), source, ty);
        let (extent, blocks) = match known {
            _ if range.axes.is_empty() => self.count_on_device(cursor, bounds, span),
            Some(extent) => (cursor.number(ty, extent), cursor.number(ty, extent.div_ceil(span).max(1))),
            None => {
                let [extent, blocks] =
                    [passed("extent", ArgumentSource::Extent(axis)), passed("blocks", ArgumentSource::Blocks(axis))];
                // From zero the extent is the end, which the body may well need anyway.
                (if cursor.known(bounds[0]) == Some(0) { cursor.cast(bounds[1], ty) } else { extent }, blocks)
            }
        };
        let is_divisible =
            range.needs_whole_blocks || span == 1 || known.is_some_and(|extent| extent.is_multiple_of(span));
        // A `guard` that was asked for is kept even where it cannot fail, so that its cost can be seen.
        let is_asked_for = self.job.options.shape == Shape::Guard && hardware == 0 && !range.needs_whole_blocks;
        Axis {
            hardware,
            index: cursor.function.regions[self.body].params[axis],
            start: bounds[0],
            threads,
            width,
            extent,
            blocks,
            needs_guard: variant.shapes[hardware] != Shape::Exact && (!is_divisible || is_asked_for),
            // A small range may still have 2^31 iterations less two.
            has_room: cursor.ty(extent) == Scalar::U64
                || self.most_extent(cursor, bounds) + 2 * i128::from(span) < 1 << 31,
        }
    }

    fn most_extent(&self, cursor: &Cursor<'_>, [start, end]: [ValueId; 2]) -> i128 {
        self.intervals.get(cursor.function, end).1 - self.intervals.get(cursor.function, start).0
    }

    /// The extent and the blocks of an axis whose bounds the host does not know.
    fn count_on_device(&self, cursor: &mut Cursor<'_>, bounds: [ValueId; 2], span: u64) -> (ValueId, ValueId) {
        let ty = if self.most_extent(cursor, bounds) <= i32::MAX.into() { Scalar::U32 } else { Scalar::U64 };
        let compared = self.intervals.narrow_type(cursor.function, bounds).unwrap_or(Scalar::I64);
        let [start, end] = bounds.map(|bound| cursor.cast(bound, compared));
        let end = cursor.op(Op::Max, &[end, start]);
        let extent = cursor.sub(end, start);
        let extent = cursor.cast(extent, ty);
        let unwrapped = if ty == Scalar::U32 { extent } else { cursor.binary(Op::Min, extent, u64::MAX - span) };
        let rounded_up = cursor.add(unwrapped, span - 1);
        (extent, cursor.div(rounded_up, span))
    }

    /// Finds the block's place along the hardware's axes that `ids` lacks, from z to x, and goes on inside.
    fn blocks(&mut self, cursor: &mut Cursor<'_>, axes: &[Axis], mut ids: Ids) {
        let Some(group) = axes[ids.blocks.len()..].chunk_by(|a, b| a.hardware == b.hardware).next() else {
            return self.block(cursor, axes, &ids);
        };
        let (hardware, ty) = (group[0].hardware, cursor.ty(group[0].blocks));
        let thread = if self.range.tile.is_empty() {
            local_id(cursor, self.job, hardware)
        } else {
            cursor.number(Scalar::U32, 0)
        };
        let lengths = group.iter().map(|axis| axis.threads);
        let lengths: Values = lengths.map(|threads| cursor.number(Scalar::U32, threads)).collect();
        ids.threads.extend(digits(cursor, thread, &lengths));

        let lengths: Values = group.iter().map(|axis| axis.blocks).collect();
        let blocks = lengths[1..].iter().fold(lengths[0], |product, &length| cursor.mul(product, length));
        let axis = cursor.number(Scalar::U32, hardware as u32);
        let own = cursor.op(Op::GroupId, &[axis]);
        let own = cursor.cast(own, ty);
        let mut inside = |this: &mut Self, cursor: &mut Cursor<'_>, block: ValueId| {
            ids.blocks.extend(digits(cursor, block, &lengths));
            this.blocks(cursor, axes, ids.clone());
        };
        if self.job.variant.shapes[hardware] != Shape::Loop {
            let block = if cursor.known(blocks) == Some(1) { cursor.number(ty, 0) } else { own };
            return inside(self, cursor, block);
        }
        let name = format!("grid_{}", ['x', 'y', 'z'][hardware]);
        let launched = self.inputs.scalar(cursor.function, name, ArgumentSource::Grid(hardware), Scalar::U32);
        let launched = cursor.cast(launched, ty);
        cursor.stride([own, blocks], launched, |cursor, block| inside(self, cursor, block));
    }

    fn takes_neighbours(&self) -> bool {
        self.job.variant.has(Facts::ALIGNED) || !self.job.traits.aligns_accesses
    }

    /// Whether the range may end within a thread's iterations along an axis.
    fn may_be_cut(&self, axis: &Axis) -> bool {
        axis.width > 1 && if self.takes_neighbours() { self.job.variant.ragged } else { axis.needs_guard }
    }

    /// One block of the range.
    fn block(&self, cursor: &mut Cursor<'_>, axes: &[Axis], ids: &Ids) {
        let (mut offsets, mut in_range) = (Values::new(), cursor.function.intern(true));
        for ((axis, &block), &thread) in axes.iter().zip(&ids.blocks).zip(&ids.threads) {
            let thread = cursor.cast(thread, cursor.ty(block));
            let offset = if self.takes_neighbours() {
                let number = axis.mul_add(cursor, block, axis.threads, thread);
                let zero = cursor.number(cursor.ty(block), 0);
                axis.mul_add(cursor, number, axis.width, zero)
            } else {
                axis.mul_add(cursor, block, axis.threads * axis.width, thread)
            };
            // Where a thread's iterations may be cut short, that test covers this one.
            if axis.needs_guard && !self.may_be_cut(axis) {
                let is_below = cursor.lt(offset, axis.extent);
                in_range = cursor.and(in_range, is_below);
            }
            offsets.push(offset);
        }
        cursor.when(in_range, |cursor| {
            let mut cloner = Cloner::default();
            let first = self.bind_ids(cursor, &mut cloner, ids);
            let (last, outer) = axes.split_last().expect("a range has an axis");
            for (axis, &offset) in outer.iter().zip(&offsets) {
                cloner.bind(&[axis.index], &[self.index(cursor, axis, offset)]);
            }
            let only_axis = outer.is_empty().then_some(ids.blocks[0]);
            self.iterations(cursor, last, only_axis, offsets[outer.len()], |cursor, offset| {
                cloner.bind(&[last.index], &[self.index(cursor, last, offset)]);
                cloner.iteration(cursor, self.body, first, &[]);
            });
        });
        if self.has_shared && self.job.variant.shape() == Shape::Loop {
            // The next block's writes to shared memory must not overtake this one's reads.
            cursor.effect(Op::Barrier, &[]);
        }
    }

    /// Defines the ids that lead the body, and says how many there are.
    fn bind_ids(&self, cursor: &mut Cursor<'_>, cloner: &mut Cloner, ids: &Ids) -> usize {
        let unstated = ids.blocks.len() - self.range.block.len();
        for (place, inst) in cursor.function.regions[self.body].insts.clone().into_iter().enumerate() {
            let own = match cursor.function.kind(inst) {
                InstKind::Op(Op::ThreadId) => &ids.threads,
                InstKind::Op(Op::BlockId) => &ids.blocks,
                _ => return place,
            };
            let axis = cursor.known(cursor.function.operands(inst)[0]).expect("a leading id has a constant axis");
            let id = cursor.cast(own[unstated + axis as usize], Scalar::I64);
            cloner.bind(cursor.function.results(inst), &[id]);
        }
        unreachable!("a region ends with a terminator")
    }

    /// A thread's iterations along the last axis, from the offset `first` on. `block` is given if it is the only axis.
    fn iterations(
        &self,
        cursor: &mut Cursor<'_>,
        axis: &Axis,
        block: Option<ValueId>,
        first: ValueId,
        mut iteration: impl FnMut(&mut Cursor<'_>, ValueId),
    ) {
        if axis.width == 1 {
            return iteration(cursor, first);
        }
        let distance = if self.takes_neighbours() { 1 } else { axis.threads };
        let may_be_cut = self.may_be_cut(axis);
        let is_whole = match block {
            _ if !may_be_cut => cursor.function.intern(true),
            // A test that the whole block shares is cheaper, and only the launch's last block loses by it.
            Some(block) => {
                let whole_blocks = cursor.div(axis.extent, axis.threads * axis.width);
                cursor.lt(block, whole_blocks)
            }
            None => {
                let steps = cursor.number(cursor.ty(first), axis.width - 1);
                let last = axis.mul_add(cursor, steps, distance, first);
                cursor.lt(last, axis.extent)
            }
        };
        cursor.branch(is_whole, |cursor, is_whole| {
            if is_whole {
                let step = cursor.function.new_scalar(Scalar::I64);
                let mut inside = cursor.nested(&[step]);
                let steps = inside.cast(step, inside.ty(first));
                let (offset, body) = (axis.mul_add(&mut inside, steps, distance, first), inside.region);
                iteration(&mut inside, offset);
                inside.push(InstKind::Continue(body), &[], &[]);
                let operands = [0, axis.width.into(), NO_GRID_CAP].map(|number| cursor.function.intern(number));
                cursor.push(InstKind::Parallel(body), &operands, &[]);
            } else if may_be_cut {
                let steps = cursor.number(cursor.ty(first), axis.width);
                let end = axis.mul_add(cursor, steps, distance, first);
                let end = if block.is_some() { cursor.op(Op::Min, &[end, axis.extent]) } else { axis.extent };
                cursor.stride([first, end], distance, &mut iteration);
            }
            Values::new()
        });
    }

    fn index(&self, cursor: &mut Cursor<'_>, axis: &Axis, offset: ValueId) -> ValueId {
        let narrow = self.intervals.narrow_type(cursor.function, [axis.start, axis.index]);
        let [start, offset] = [axis.start, offset].map(|value| cursor.cast(value, narrow.unwrap_or(Scalar::I64)));
        // From a negative start, an offset may itself be past the sign bit.
        let index = cursor.op(if narrow == Some(Scalar::U32) { Op::AddExact } else { Op::Add }, &[offset, start]);
        cursor.cast(index, Scalar::I64)
    }
}

impl Axis {
    /// `a * factor + b`, on its counts.
    fn mul_add(&self, cursor: &mut Cursor<'_>, a: ValueId, factor: u32, b: ValueId) -> ValueId {
        let [mul, add] = if self.has_room { [Op::MulExact, Op::AddExact] } else { [Op::Mul, Op::Add] };
        let product = cursor.binary(mul, a, factor);
        cursor.op(add, &[b, product])
    }
}

/// The row-major digits of a number, for axes of these lengths.
fn digits(cursor: &mut Cursor<'_>, mut number: ValueId, lengths: &[ValueId]) -> Values {
    let mut digits = Values::new();
    for &length in lengths[1..].iter().rev() {
        digits.push(cursor.rem(number, length));
        number = cursor.div(number, length);
    }
    digits.push(number);
    digits.reverse();
    digits
}
