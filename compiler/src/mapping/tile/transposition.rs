//! Loads that are consecutive along another axis than the one that lanes follow go through shared memory.

use wavefit_ir::function::{InstId, InstKind};
use wavefit_ir::op::Op;

use super::{BLOCK_THREADS, Tiling};
use crate::analysis::Motion;
use crate::mapping::version::arrays_named;
use crate::schedule::{Line, Sharing, Staged};

/// What a block's tables may take, and leave room for several blocks.
const TABLE_BYTES: u32 = 18 << 10;

impl Tiling<'_, '_> {
    pub(super) fn transpositions(&mut self) {
        let (function, nest, last) = (self.function, self.nest, self.last());
        let insts = nest.insts(function);
        let along = |axis: usize| {
            let stage = |&load: &InstId| {
                let is_load = function.kind(load) == InstKind::Op(Op::Load);
                let motions =
                    is_load.then(|| [axis, last].map(|own| nest.motion(function, load, nest.indices[own])))?;
                let (value, run) = (function.results(load)[0], self.run_along(&[load], axis).0);
                let is_far = matches!(motions[1], Motion::Across(_) | Motion::Irregular)
                    || matches!(motions[1], Motion::Step(step) if step.abs() >= 8);
                let slice =
                    self.slice(insts, value).filter(|_| matches!(motions[0], Motion::Step(1 | -1)) && is_far)?;
                Some(Staged { value, slice, axis, steps_along_axis: true, run })
            };
            Vec::from_iter(insts.iter().filter_map(stage))
        };
        let Some(staged) = (0..last).map(along).filter(|own| !own.is_empty()).max_by_key(Vec::len) else { return };
        let (axis, loads) =
            (staged[0].axis, Vec::from_iter(staged.iter().filter_map(|own| nest.definitions.get(own.value))));
        let bytes: u32 = staged.iter().map(|own| function.ty(own.value).bytes() as u32).sum();
        let (run, is_aligned) = self.run_along(insts, last);
        let is_aligned = is_aligned && self.run_along(&loads, axis).1;

        // The least extents at which each is wanted. With a very short side, a plain wave's accesses are close anyway.
        for (sides, least) in [([64, 64], [48, 48]), ([32, 32], [24, 24]), ([8, 256], [3, 128]), ([256, 8], [128, 5])] {
            if (sides[0] + 1) * sides[1] * bytes <= self.search.shared_bytes(TABLE_BYTES)
                && sides[0] * sides[1] / BLOCK_THREADS <= self.room()
            {
                let short = |side: usize, run: u32| if sides[side] > 8 { run } else { 1 };
                let lines = Line::of_box(sides, short(1, run), BLOCK_THREADS);
                let staged = staged
                    .iter()
                    .map(|own| Staged {
                        run: short(0, own.run).min(sides[0] * sides[1] / BLOCK_THREADS),
                        ..own.clone()
                    })
                    .collect();
                let wishes =
                    [0, 1].map(|side| self.search.host.at_least(self.extents[[axis, last][side]], least[side]));
                let words = format!("and transposes {} through shared memory", arrays_named(function, &loads));
                self.offer(
                    words,
                    &[(axis, lines[0]), (last, lines[1])],
                    (Sharing::Transposed(staged), is_aligned),
                    &wishes,
                );
            }
        }
    }
}
