//! Offers tiles whose inner loops are products of matrices, to be made by the target's matrix instructions.

use wavefit_ir::function::{InstId, InstKind};
use wavefit_ir::matrix::{Instruction, TILE};
use wavefit_ir::op::Op;

use super::products::accumulator;
use super::{BLOCK_THREADS, Tiling, weight};
use crate::mapping::host::Number;
use crate::mapping::version::{arrays_named, loops_named, named};
use crate::schedule::{Line, Matrices, Operand, ProductLoop, Sharing};

/// A tile's sides, and about what one of its iterations costs. A smaller tile loads more for each.
const TILES: [([u32; 2], i64); 4] = [([128, 128], 100), ([64, 128], 125), ([64, 64], 160), ([32, 32], 320)];
/// The bytes of terms that a round has for each row and each column: a line of the cache.
const ROUND_BYTES: u32 = 128;
/// The bytes of sums that the blocks of a compute unit may have together.
const SUM_BYTES: u32 = 128 << 10;
/// The operations that all a thread's iterations may come to, outside the products.
const MOST_OPERATIONS: usize = 4000;

impl Tiling<'_, '_> {
    /// `loops` are the innermost ones of the body.
    pub(super) fn matrices(&mut self, axes: [usize; 2], loops: &[InstId]) {
        let found = Vec::from_iter(loops.iter().filter_map(|&inst| self.products(inst, axes)));
        let Some(instruction) = self.instruction(&found) else { return };
        let options = self.search.options;
        if instruction.accumulator().is_float() && !(options.reorders() && options.fuse) {
            let lacking = if options.reorders() { "`fuse`" } else { "`reorder` or `fast_math`" };
            let name = named(self.function, "loop", found[0].inst);
            return self.search.note(format!("{name} would be made by matrix instructions under {lacking}"));
        }

        let mut plans = Vec::from(TILES.map(|(tile, cost)| (self.plan(instruction, axes, tile, &found), cost)));
        plans.retain(|(plan, _)| self.has_room(plan));
        let Some(depth) = plans.first().map(|(plan, _)| plan.depth) else { return };
        let times = Vec::from_iter(plans.iter().map(|(plan, cost)| self.time(axes[0], plan.tile, *cost)));
        let mut large = Vec::from_iter(axes.map(|axis| self.search.host.at_least(self.extents[axis], TILE)));
        let mut whole_rounds = Vec::new();
        for own in &found {
            let host = &mut self.search.host;
            let trips = self.version.trips(host, self.nest, own.inst);
            large.extend(trips.as_ref().map(|trips| host.at_least(trips.likely, TILE)));
            let lengths = trips.map(|trips| trips.lengths).filter(|lengths| !lengths.is_empty());
            whole_rounds.push(lengths.map_or(false.into(), |lengths| host.are_multiples(&lengths, depth)));
        }
        let whole_rounds = self.search.host.all(&whole_rounds);
        for (place, (matrices, _)) in plans.into_iter().enumerate() {
            let beats = times[place + 1..].iter().map(|&other| self.search.host.at_most(times[place], other));
            let wishes = Vec::from_iter(beats.chain(large.iter().copied()));
            self.offer_matrices(matrices, &wishes, whole_rounds);
        }
    }

    /// The one instruction that serves all these loops.
    fn instruction(&self, loops: &[ProductLoop]) -> Option<&'static Instruction> {
        let function = self.function;
        let mut sums =
            loops.iter().flat_map(|own| function.results(own.inst)).map(|&own| accumulator(function.ty(own)));
        let sum = sums.next().filter(|&first| sums.all(|own| own == first))?;
        let operands = loops.iter().flat_map(|own| &own.operands);
        let factors = operands.clone().flat_map(|operand| &operand.factors).map(|&factor| function.ty(factor));
        // Several factors of one side are multiplied in the type of the sum.
        let products = operands.filter(|operand| operand.factors.len() > 1).map(|_| sum);
        self.search.traits.matrix_units?.instruction(&Vec::from_iter(factors.chain(products)), sum)
    }

    /// The bytes that a thread loads for one element of an operand.
    fn loaded_bytes(&self, operand: &Operand) -> usize {
        let loads = operand.slice.iter().filter(|&&inst| self.function.kind(inst) == InstKind::Op(Op::Load));
        loads.map(|&load| self.function.ty(self.function.results(load)[0]).bytes()).sum()
    }

    fn plan(
        &self,
        instruction: &'static Instruction,
        axes: [usize; 2],
        tile: [u32; 2],
        loops: &[ProductLoop],
    ) -> Matrices {
        let (traits, bytes) = (self.search.traits, instruction.input.bytes());
        let mut loaded = loops.iter().flat_map(|own| &own.operands).map(|own| self.loaded_bytes(own));
        // What is loaded waits in registers, unless it is copied as it is. Larger sums then have room, which load less.
        let round_bytes = if loaded.clone().all(|own| own <= bytes) { ROUND_BYTES } else { ROUND_BYTES / 2 };
        let is_copied = traits.copies_async && bytes == 2 && loaded.all(|own| own == bytes);
        let threads = if is_copied { BLOCK_THREADS / 2 } else { BLOCK_THREADS };
        let waves = [2, (threads / traits.lanes()).min(tile[0] / TILE * tile[1] / TILE) / 2];
        // A wave needs two sums at least, for one to be under way while the other is begun.
        let instruction = instruction.largest_within([tile[0] / waves[0], tile[1] / waves[1] / 2]);
        let depth = round_bytes / bytes as u32;
        Matrices { instruction, axes, tile, waves, lanes: traits.lanes(), depth, loops: loops.into() }
    }

    fn has_room(&self, plan: &Matrices) -> bool {
        let Matrices { instruction, tile, depth, loops, .. } = plan;
        let (area, blocks) = (tile[0] * tile[1], self.search.resident_blocks(2).max(2));
        let sums =
            loops.iter().map(|own| own.terms.len() as u32).sum::<u32>() * instruction.accumulator().bytes() as u32;
        let lines: u32 = loops.iter().flat_map(|own| &own.operands).map(|own| tile[own.side]).sum();
        let others =
            self.nest.insts(self.function).iter().copied().filter(|&inst| loops.iter().all(|own| own.inst != inst));
        area * sums * blocks <= SUM_BYTES
            && lines * depth * instruction.input.bytes() as u32 <= self.search.shared_bytes(u32::MAX)
            && (area / plan.threads()) as usize * weight(self.function, &Vec::from_iter(others)) <= MOST_OPERATIONS
    }

    fn offer_matrices(&mut self, matrices: Matrices, wishes: &[Number], whole_rounds: Number) {
        let Matrices { instruction, axes, tile, loops, .. } = &matrices;
        let operands = || loops.iter().flat_map(|own| &own.operands);
        let lines = [0, 1].map(|side| {
            let own = matrices.sum_side(side);
            (axes[side], Line::new(own.threads(), tile[side] / own.threads(), own.run(tile[side])))
        });
        let words = format!(
            "and matrix instructions on `{}` do {}, with {} in shared memory",
            instruction.input,
            loops_named(loops.iter().map(|own| self.function.location(own.inst))),
            arrays_named(self.function, &Vec::from_iter(operands().flat_map(|own| own.slice.iter().copied()))),
        );
        let is_aligned = operands().all(|own| own.is_aligned);
        self.offer(words, &lines, (Sharing::Matrices(matrices), is_aligned), wishes).conditions.push(whole_rounds);
    }
}
