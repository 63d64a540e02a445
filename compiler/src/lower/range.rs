//! The three shapes of a parallel range, chosen for each of the hardware's axes.
//!
//! ```text
//! exact    i = start + block_id * B + thread_id; body
//! guard    offset = block_id * B + thread_id; if offset < extent { body }
//! loop     for (b = block_id; b < blocks; b += grid) { offset = b * B + thread_id; if offset < extent { body } }
//! ```
//!
//! The loop strides over blocks, not threads. So it is uniform, barriers in it are safe, and `block_id` means the same
//! under any grid. No axis needs a division; where several share z, a block divides once to find its place.

use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::values::PhiValue;
use wavefit_ir::function::{InstId, RegionId, Space, ValueId};
use wavefit_ir::plan::{self, ArgumentSource, Shape};

use super::{Lowering, Thread};
use crate::llvm::Val;

/// Where a thread stands.
pub(super) struct Position<'c> {
    pub thread: Thread<'c>,
    pub indices: Vec<ValueId>,
    /// `thread_id` and `block_id` for each number of `block(...)`.
    pub thread_ids: Vec<Val<'c>>,
    pub block_ids: Vec<Val<'c>>,
}

/// An axis of the range. Its numbers are `i64` under a loop, and else `i32`.
struct Axis<'c> {
    hardware: usize,
    start: Val<'c>,
    threads: u32,
    extent: Val<'c>,
    blocks: Val<'c>,
    needs_guard: bool,
}

/// A grid-stride loop whose body is being lowered.
struct Stride<'c> {
    hardware: usize,
    block: PhiValue<'c>,
    head: BasicBlock<'c>,
    after: BasicBlock<'c>,
}

impl<'c> Lowering<'_, 'c> {
    pub(super) fn parallel(&mut self, inst: InstId, body: RegionId) {
        let (function, variant) = (self.function, self.job.variant);
        let operands = function.parallel(inst, body);
        let stated = function.block(operands);
        let axes: Vec<_> = (0..operands.bounds.len()).map(|axis| self.axis(axis, operands.bounds, &stated)).collect();

        let hardware_threads = [0, 1, 2].map(|axis| match variant.block[axis] {
            1 => self.emit.int(32, 0),
            _ => self.job.backend.thread_id(&self.emit, axis),
        });
        let (mut strides, mut block_ids, mut thread_ids) = (Vec::new(), Vec::new(), Vec::new());
        for group in axes.chunk_by(|a, b| a.hardware == b.hardware) {
            let block = self.first_block(group, &mut strides);
            block_ids.extend(self.digits(block, group.iter().map(|axis| axis.blocks)));
            let threads = group.iter().map(|axis| self.emit.int(32, axis.threads.into()));
            thread_ids.extend(self.digits(hardware_threads[group[0].hardware], threads));
        }

        let emit = &self.emit;
        let (mut indices, mut in_range) = (Vec::new(), None);
        for ((axis, &block), &thread) in axes.iter().zip(&block_ids).zip(&thread_ids) {
            let thread = emit.resize(thread, emit.bits(block.get_type()), false);
            let offset = emit.mul_add_exactly(block, emit.int_like(block, axis.threads.into()), thread);
            indices.push(emit.add(axis.start, emit.resize(offset, 64, false)));
            if axis.needs_guard {
                let below = emit.icmp(IntPredicate::ULT, offset, axis.extent);
                in_range = Some(in_range.map_or(below, |earlier| emit.and(earlier, below)));
            }
        }
        let number = (0..3).rev().fold(emit.int(32, 0), |outer, axis| {
            emit.mul_add_exactly(outer, emit.int(32, variant.block[axis].into()), hardware_threads[axis])
        });
        let stated_axes =
            |ids: &[Val<'c>]| ids[ids.len() - stated.len()..].iter().map(|&id| emit.resize(id, 64, false)).collect();
        let thread = Thread { number, count: variant.threads() };
        self.position = Some(Position {
            thread,
            indices: function.regions[body].params.to_vec(),
            thread_ids: stated_axes(&thread_ids),
            block_ids: stated_axes(&block_ids),
        });

        let done = self.new_exit(&[]);
        if let Some(in_range) = in_range {
            let inside = emit.new_block();
            emit.branch(in_range, inside, done.block);
            emit.enter(inside);
        }
        self.define(&function.regions[body].params, &indices);
        self.loop_body(body, &done, &done);
        self.emit.enter(done.block);
        self.close(&strides);
    }

    fn axis(&self, axis: usize, all_bounds: &[[ValueId; 2]], stated: &[u32]) -> Axis<'c> {
        let (emit, variant, rank) = (&self.emit, self.job.variant, all_bounds.len());
        let range = self.job.task.range.as_ref().expect("a parallel task has a range");
        let (hardware, threads) =
            (plan::hardware_axis(axis, rank), plan::threads_along(axis, rank, stated, variant.block));
        let shape = variant.shapes[hardware];
        let bits = if shape == Shape::Loop { 64 } else { 32 };
        let (bounds, known) = (all_bounds[axis], self.function.constant_extent(all_bounds[axis]));
        let [start, end] = bounds.map(|bound| self.value(bound));

        let (extent, blocks) = match known {
            Some(extent) => (emit.int(bits, extent), emit.int(bits, extent.div_ceil(threads.into()).max(1))),
            None if range.axes.is_empty() => {
                let extent =
                    emit.select(emit.icmp(IntPredicate::SLT, start, end), emit.sub(end, start), emit.int(64, 0));
                let rounded_up = emit.intrinsic("uadd.sat", &[extent, emit.int(64, u64::from(threads) - 1)]);
                (extent, emit.udiv(rounded_up, emit.int(64, threads.into())))
            }
            None => {
                // From zero the extent is the end, which the body may well need anyway.
                let from_zero = self.function.constant(bounds[0]) == Some(0i64.into());
                let extent =
                    if from_zero { emit.resize(end, bits, false) } else { self.argument(ArgumentSource::Extent(axis)) };
                (extent, self.argument(ArgumentSource::Blocks(axis)))
            }
        };
        let is_divisible = range.needs_whole_blocks
            || threads == 1
            || known.is_some_and(|extent| extent.is_multiple_of(threads.into()));
        // A `guard` that was asked for is kept even where it cannot fail, so that its cost can be seen.
        let is_asked_for = self.job.options.shape == Shape::Guard && hardware == 0 && !range.needs_whole_blocks;
        Axis {
            hardware,
            start,
            threads,
            extent,
            blocks,
            needs_guard: shape != Shape::Exact && (!is_divisible || is_asked_for),
        }
    }

    /// The number of the block along one hardware axis. Under a loop, this opens the loop.
    fn first_block(&self, axes: &[Axis<'c>], strides: &mut Vec<Stride<'c>>) -> Val<'c> {
        let (emit, hardware) = (&self.emit, axes[0].hardware);
        let blocks = axes[1..].iter().fold(axes[0].blocks, |product, axis| emit.mul(product, axis.blocks));
        if self.job.variant.shapes[hardware] != Shape::Loop {
            return if blocks == emit.int(32, 1) { emit.int(32, 0) } else { self.job.backend.block_id(emit, hardware) };
        }
        let (head, inside, after) = (emit.new_block(), emit.new_block(), emit.new_block());
        let block = emit.phi(head, emit.int_type(64));
        block.add_incoming(&[(&emit.resize(self.job.backend.block_id(emit, hardware), 64, false), emit.block())]);
        emit.jump(head);
        emit.enter(head);
        emit.branch(emit.icmp(IntPredicate::ULT, block.as_basic_value(), blocks), inside, after);
        emit.enter(inside);
        strides.push(Stride { hardware, block, head, after });
        block.as_basic_value()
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

    fn close(&self, strides: &[Stride<'c>]) {
        let emit = &self.emit;
        if !strides.is_empty() && self.function.arrays.values().any(|array| array.space == Space::Shared) {
            // The next block's writes to shared memory must not overtake this one's reads.
            self.job.backend.barrier(emit);
        }
        for stride in strides.iter().rev() {
            let grid = emit.resize(self.argument(ArgumentSource::Grid(stride.hardware)), 64, false);
            stride.block.add_incoming(&[(&emit.add(stride.block.as_basic_value(), grid), emit.block())]);
            emit.jump(stride.head);
            emit.enter(stride.after);
        }
    }
}
