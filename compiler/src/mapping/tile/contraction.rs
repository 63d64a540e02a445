//! Inner loops in which some loads do not follow one axis, and others do not follow the last, as in a product of
//! matrices. Whatever is done with them, and in the order written, a tile loads each once.

use wavefit_ir::function::{InstId, ValueId};

use super::{BLOCK_THREADS, Tiling};
use crate::analysis::{accesses, for_loops, free_values, runs_whole};
use crate::mapping::host::Number;
use crate::mapping::sharing::{body_of, index_of};
use crate::mapping::version::arrays_named;
use crate::schedule::{Line, Sharing, Staged};

/// The threads along each side of a tile.
const SIDE: u32 = 16;
/// The bytes that a thread could carry through a loop, if its block were alone on its compute unit.
const CARRIED_BYTES: u32 = 512;
/// Those of a block's tables.
const TABLE_BYTES: u32 = 20 << 10;
/// A thread's iterations along each axis, and about what one costs then. A smaller tile loads more for each.
const TILES: [([u32; 2], i64); 4] = [([8, 8], 100), ([4, 8], 112), ([4, 4], 133), ([2, 2], 270)];

impl Tiling<'_, '_> {
    pub(super) fn contractions(&mut self) {
        let (function, nest, last) = (self.function, self.nest, self.last());
        let insts = nest.insts(function);
        let loops = Vec::from_iter(for_loops(function, insts).map(|(inst, _)| inst));
        let follows = |access: InstId, axis: usize| {
            function.place(access).1.iter().any(|&own| nest.follows(own, nest.indices[axis]))
        };
        let has_own = |axis: usize, other: usize| {
            accesses(function, &loops).any(|own| follows(own, axis) && !follows(own, other))
        };
        let is_uniform = |axis: usize| {
            let mut bounds = loops.iter().flat_map(|&inst| &function.operands(inst)[..2]);
            bounds.all(|&own| {
                !nest.follows(own, nest.indices[axis]) && !nest.follows(own, nest.last()) && !nest.sees_writes(own)
            })
        };
        let Some(axis) = (0..last).rev().find(|&axis| has_own(axis, last) && has_own(last, axis) && is_uniform(axis))
        else {
            return;
        };
        if !loops.iter().all(|&inst| runs_whole(function, body_of(function, inst))) {
            return;
        }

        let innermost =
            insts.iter().copied().filter(|&inst| loops.contains(&inst) && for_loops(function, &[inst]).count() == 1);
        let innermost = Vec::from_iter(innermost);
        self.matrices([axis, last], &innermost);
        let mut staged = Vec::from_iter(innermost.into_iter().map(|inst| (inst, self.operands(inst, [axis, last]))));
        staged.retain(|(_, own)| !own.is_empty());
        let carried = loops
            .iter()
            .map(|&inst| function.results(inst).iter().map(|&own| function.ty(own).bytes().max(4) as u32).sum());
        let room =
            self.room().min(CARRIED_BYTES / self.search.resident_blocks(2).max(2) / carried.max().unwrap_or(0).max(4));
        let tiles = Vec::from_iter(TILES.into_iter().filter(|(each, _)| each[0] * each[1] <= room));
        let times = Vec::from_iter(tiles.iter().map(|&(each, cost)| self.time(axis, each.map(|own| SIDE * own), cost)));
        let sides = [axis, last].map(|own| self.search.host.at_least(self.extents[own], SIDE));
        for (place, &(each, _)) in tiles.iter().enumerate() {
            let beats = times[place + 1..].iter().map(|&other| self.search.host.at_most(times[place], other));
            let wishes = Vec::from_iter(beats.chain(sides));
            self.contraction(axis, each, staged.clone(), &loops, &wishes);
        }
    }

    fn contraction(
        &mut self,
        axis: usize,
        each: [u32; 2],
        mut staged: Vec<(InstId, Vec<Staged>)>,
        loops: &[InstId],
        wishes: &[Number],
    ) {
        let (function, last) = (self.function, self.last());
        let (run, mut is_aligned) = self.run_along(&[self.nest.parallel], last);
        let lines = [Line::new(SIDE, each[0], 4), Line::new(SIDE, each[1], run.clamp(2, 4))];
        let row_bytes =
            |own: &Staged| (lines[usize::from(own.axis == last)].length() + 4) * function.ty(own.value).bytes() as u32;
        let per_depth: u32 = 2 * staged.iter().flat_map(|(_, own)| own).map(row_bytes).sum::<u32>();
        let least = BLOCK_THREADS / lines[0].length();
        let depth = [16, 8, 4]
            .into_iter()
            .find(|&depth| depth >= least && depth * per_depth <= self.search.shared_bytes(TABLE_BYTES));
        if depth.is_none() {
            staged.clear();
        }
        let mut trips = Vec::new();
        for (inst, own) in &staged {
            let known = self.version.trips(&mut self.search.host, self.nest, *inst);
            trips.push(
                known.map_or(false.into(), |known| self.search.host.are_multiples(&known.lengths, depth.unwrap_or(1))),
            );
            is_aligned &= own.iter().all(|own| self.staged_run(*inst, own).1);
        }

        let host = &mut self.search.host;
        let words =
            match Vec::from_iter(staged.iter().flat_map(|(_, own)| own).flat_map(|own| own.slice.iter().copied())) {
                slices if slices.is_empty() => {
                    format!("and a thread's share their loads of {}", arrays_named(function, loops))
                }
                slices => format!("and loads {} through shared memory", arrays_named(function, &slices)),
            };
        let whole_rounds = host.all(&trips);
        let sharing = Sharing::Operands(depth.unwrap_or(1), staged);
        self.offer(words, &[(axis, lines[0]), (last, lines[1])], (sharing, is_aligned), wishes)
            .conditions
            .push(whole_rounds);
    }

    /// The last values of a loop's body that follow its index and only one of the two axes.
    fn operands(&self, inst: InstId, axes: [usize; 2]) -> Vec<Staged> {
        let (function, nest, index) = (self.function, self.nest, index_of(self.function, inst));
        let region = &function.regions[body_of(function, inst)];
        let before = nest.insts(function).iter().copied().take_while(|&own| own != inst);
        let all = Vec::from_iter(before.chain(region.insts.iter().copied()));
        let stage = |&own: &InstId| {
            let &[value] = function.results(own) else { return None };
            let [first, second] = axes.map(|axis| nest.follows(value, nest.indices[axis]));
            let (axis, slice) = (axes[usize::from(second)], self.slice(&all, value).filter(|_| first != second)?);
            let follows_both = |access: InstId| {
                [index, nest.indices[axis]]
                    .iter()
                    .all(|&index| function.place(access).1.iter().any(|&own| nest.follows(own, index)))
            };
            let is_carried = free_values(function, &slice).iter().any(|own| region.params[1..].contains(own));
            let steps_along_axis =
                nest.traffic(function, &slice, nest.indices[axis]) <= nest.traffic(function, &slice, index);
            let is_loaded = accesses(function, &slice).any(follows_both);
            (is_loaded && !is_carried).then_some((own, Staged { value, slice, axis, steps_along_axis, run: 1 }))
        };
        let candidates = Vec::from_iter(region.insts.iter().filter_map(stage));
        let others =
            Vec::from_iter(region.insts.iter().copied().filter(|inst| candidates.iter().all(|(own, _)| own != inst)));
        let needed: Vec<ValueId> = free_values(function, &others);
        let last = candidates.into_iter().map(|(_, own)| own).filter(|own| needed.contains(&own.value));
        last.map(|own| Staged { run: self.staged_run(inst, &own).0.min(4), ..own }).collect()
    }

    fn staged_run(&self, inst: InstId, staged: &Staged) -> (u32, bool) {
        match staged.steps_along_axis {
            true => self.run_along(&staged.slice, staged.axis),
            false => self.run(&staged.slice, index_of(self.function, inst), self.function.operands(inst)[0]),
        }
    }
}
