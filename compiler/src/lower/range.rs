//! The three shapes of a parallel range, chosen for each of the hardware's axes.
//!
//! ```text
//! exact    i = start + block_id * B + thread_id; body
//! guard    offset = block_id * B + thread_id; if offset < extent { body }
//! loop     for (b = block_id; b < blocks; b += grid) { offset = b * B + thread_id; if offset < extent { body } }
//! ```
//!
//! The loop strides over blocks, not threads. So it is uniform, barriers in it are safe, and `block_id` means the same
//! under any grid. No axis needs a division; where several share z, a block divides once to find its place. Along x,
//! a block covers as many times its threads as each takes iterations.
//!
//! A processor has none of these shapes: see [`spans`].

mod gathering;
mod lanes;
mod lockstep;
mod meetings;
mod schedule;
mod slots;
mod spans;

use inkwell::IntPredicate;
use wavefit_ir::function::{InstId, RegionId, Space, ValueId};
use wavefit_ir::plan::{self, ArgumentSource, Shape};

use super::{Lowering, Thread};
use crate::llvm::{Stride, Val};

/// Where a thread stands.
pub(super) struct Position<'c> {
    pub thread: Thread<'c>,
    pub indices: Vec<ValueId>,
    /// `thread_id` and `block_id` for each number of `block(...)`.
    pub thread_ids: Vec<Val<'c>>,
    pub block_ids: Vec<Val<'c>>,
}

/// An axis of the range. Its numbers are `i32` where they fit, and else `i64`.
struct Axis<'c> {
    hardware: usize,
    index: ValueId,
    start: ValueId,
    threads: u32,
    /// The iterations that a thread takes.
    width: u32,
    extent: Val<'c>,
    blocks: Val<'c>,
    needs_guard: bool,
}

impl<'c> Lowering<'_, 'c> {
    pub(super) fn parallel(&mut self, inst: InstId, body: RegionId) {
        if self.claims_spans() {
            return self.spans(inst, body);
        }
        let (function, variant) = (self.function, self.job.variant);
        let operands = function.parallel(inst, body);
        let (stated, indices) = (function.block(operands), function.regions[body].params.to_vec());
        let axes: Vec<_> =
            (0..indices.len()).map(|axis| self.axis(axis, indices[axis], operands.bounds, &stated)).collect();

        let hardware_threads = [0, 1, 2].map(|axis| match variant.block[axis] {
            1 => self.emit.int(32, 0),
            _ => self.job.backend.place_in_block(&self.emit, axis, variant.block),
        });
        let number = (0..3).rev().fold(self.emit.int(32, 0), |outer, axis| {
            self.emit.mul_add_exactly(outer, self.emit.int(32, variant.block[axis].into()), hardware_threads[axis])
        });
        let thread = Thread { number, count: variant.threads() };
        self.position = Some(Position { thread, indices, thread_ids: Vec::new(), block_ids: Vec::new() });
        self.begin_block_operations();
        self.begin_reductions();

        let (mut strides, mut block_ids, mut thread_ids) = (Vec::new(), Vec::new(), Vec::new());
        for group in axes.chunk_by(|a, b| a.hardware == b.hardware) {
            let block = self.first_block(group, &mut strides);
            block_ids.extend(self.digits(block, group.iter().map(|axis| axis.blocks)));
            let threads = group.iter().map(|axis| self.emit.int(32, axis.threads.into()));
            thread_ids.extend(self.digits(hardware_threads[group[0].hardware], threads));
        }
        let emit = &self.emit;
        if let Some(position) = &mut self.position {
            let stated_axes = |ids: &[Val<'c>]| {
                ids[ids.len() - stated.len()..].iter().map(|&id| emit.resize(id, 64, false)).collect()
            };
            (position.thread_ids, position.block_ids) = (stated_axes(&thread_ids), stated_axes(&block_ids));
        }

        let (mut offsets, mut in_range) = (Vec::new(), None);
        for ((axis, &block), &thread) in axes.iter().zip(&block_ids).zip(&thread_ids) {
            let number = |value: u32| emit.int_like(block, value.into());
            let thread = emit.resize(thread, emit.bits(block.get_type()), false);
            let offset = if self.takes_neighbours() {
                emit.mul_add_exactly(
                    emit.mul_add_exactly(block, number(axis.threads), thread),
                    number(axis.width),
                    number(0),
                )
            } else {
                emit.mul_add_exactly(block, number(axis.threads * axis.width), thread)
            };
            if axis.needs_guard {
                let below = emit.icmp(IntPredicate::ULT, offset, axis.extent);
                in_range = Some(in_range.map_or(below, |earlier| emit.and(earlier, below)));
            }
            offsets.push(offset);
        }
        let done = emit.new_block();
        if let Some(in_range) = in_range {
            let inside = emit.new_block();
            emit.branch(in_range, inside, done);
            emit.enter(inside);
        }
        let last = axes.len() - 1;
        axes[..last]
            .iter()
            .zip(&offsets)
            .for_each(|(axis, &offset)| self.values[axis.index] = Some(self.index(axis, offset)));
        let end = Some(axes[last].extent)
            .filter(|_| if self.takes_neighbours() { variant.ragged } else { axes[last].needs_guard });
        self.iterations(body, offsets[last], end, &|this, offset| this.index(&axes[last], offset));
        self.emit.jump(done);
        self.emit.enter(done);
        self.close(&strides);
        self.end_reductions();
    }

    pub(super) fn claims_spans(&self) -> bool {
        self.job.task.range.as_ref().is_some_and(|range| range.width == u32::MAX)
    }

    fn index(&self, axis: &Axis<'c>, offset: Val<'c>) -> Val<'c> {
        let emit = &self.emit;
        match self.narrow_type([axis.start, axis.index]) {
            Some(narrow) if !narrow.is_signed() => self.widen_as(
                axis.index,
                emit.never_wrapping(emit.add(self.integer(axis.start, 32), emit.resize(offset, 32, false)), true),
            ),
            Some(_) => {
                self.widen_as(axis.index, emit.add(self.integer(axis.start, 32), emit.resize(offset, 32, false)))
            }
            None => emit.add(self.value(axis.start), emit.resize(offset, 64, false)),
        }
    }

    fn axis(&self, axis: usize, index: ValueId, all_bounds: &[[ValueId; 2]], stated: &[u32]) -> Axis<'c> {
        let (emit, variant, rank) = (&self.emit, self.job.variant, all_bounds.len());
        let range = self.job.task.range.as_ref().expect("a parallel task has a range");
        let (hardware, threads) =
            (plan::hardware_axis(axis, rank), plan::threads_along(axis, rank, stated, variant.block));
        let (shape, width) = (variant.shapes[hardware], if hardware == 0 { variant.width } else { 1 });
        let (bounds, known, span) =
            (all_bounds[axis], self.function.constant_extent(all_bounds[axis]), u64::from(threads * width));
        let mut bits = variant.counting_bits(axis, rank);

        let (extent, blocks) = match known {
            Some(extent) => (emit.int(bits, extent), emit.int(bits, extent.div_ceil(span).max(1))),
            None if range.axes.is_empty() => {
                bits = if self.intervals.get(bounds[1]).1 - self.intervals.get(bounds[0]).0 <= i32::MAX.into() {
                    32
                } else {
                    64
                };
                let compared = self.narrow_type(bounds).map_or(64, |narrow| narrow.bits());
                let [start, end] = bounds.map(|bound| self.integer(bound, compared));
                let extent =
                    emit.select(emit.icmp(IntPredicate::SLT, start, end), emit.sub(end, start), emit.int(compared, 0));
                let extent = emit.resize(extent, bits, false);
                (
                    extent,
                    emit.udiv(emit.intrinsic("uadd.sat", &[extent, emit.int(bits, span - 1)]), emit.int(bits, span)),
                )
            }
            // From zero the extent is the end, which the body may well need anyway.
            None if self.function.constant(bounds[0]) == Some(0i64.into()) => {
                (self.integer(bounds[1], bits), self.argument(ArgumentSource::Blocks(axis)))
            }
            None => (self.argument(ArgumentSource::Extent(axis)), self.argument(ArgumentSource::Blocks(axis))),
        };
        let is_divisible =
            range.needs_whole_blocks || span == 1 || known.is_some_and(|extent| extent.is_multiple_of(span));
        // A `guard` that was asked for is kept even where it cannot fail, so that its cost can be seen.
        let is_asked_for = self.job.options.shape == Shape::Guard && hardware == 0 && !range.needs_whole_blocks;
        Axis {
            hardware,
            index,
            start: bounds[0],
            threads,
            width,
            extent,
            blocks,
            needs_guard: shape != Shape::Exact && (!is_divisible || is_asked_for),
        }
    }

    /// The number of the block along one hardware axis. Under a loop, this opens the loop.
    fn first_block(&self, axes: &[Axis<'c>], strides: &mut Vec<(usize, Stride<'c>)>) -> Val<'c> {
        let (emit, hardware) = (&self.emit, axes[0].hardware);
        let blocks = axes[1..].iter().fold(axes[0].blocks, |product, axis| emit.mul(product, axis.blocks));
        let own = || emit.resize(self.job.backend.block_id(emit, hardware), emit.bits(blocks.get_type()), false);
        if self.job.variant.shapes[hardware] != Shape::Loop {
            return if blocks == emit.int_like(blocks, 1) { emit.int_like(blocks, 0) } else { own() };
        }
        strides.push((hardware, emit.begin_stride(own(), blocks)));
        strides[strides.len() - 1].1.counter()
    }

    /// The row-major digits of a number, for axes of these lengths.
    fn digits(
        &self,
        mut number: Val<'c>,
        lengths: impl DoubleEndedIterator<Item = Val<'c>> + ExactSizeIterator,
    ) -> Vec<Val<'c>> {
        let mut digits = Vec::new();
        for length in lengths.skip(1).rev() {
            digits.push(self.emit.urem(number, length));
            number = self.emit.udiv(number, length);
        }
        digits.push(number);
        digits.reverse();
        digits
    }

    fn close(&self, strides: &[(usize, Stride<'c>)]) {
        let emit = &self.emit;
        if !strides.is_empty() && self.function.arrays.values().any(|array| array.space == Space::Shared) {
            // The next block's writes to shared memory must not overtake this one's reads.
            self.job.backend.barrier(emit);
        }
        for (hardware, stride) in strides.iter().rev() {
            emit.end_stride(
                stride,
                emit.resize(
                    self.argument(ArgumentSource::Grid(*hardware)),
                    emit.bits(stride.counter().get_type()),
                    false,
                ),
            );
        }
    }
}
