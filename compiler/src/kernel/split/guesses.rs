//! The exits of the host's loops whose conditions the device works out. The host guesses that the loop goes on, and the
//! device checks that, so the host need not wait in every round.
//!
//! ```text
//! while r[0] > limit { r[0] = 0; parallel ... }
//!
//! becomes    loop { launch { check(r[0] > limit); r[0] = 0; }; guess; launch parallel ... }
//! ```

use wavefit_ir::function::{InstId, InstKind, RegionId};
use wavefit_ir::plan::{Guesses, Step};

use super::Splitter;

impl Splitter<'_> {
    /// For a branch of which one side leaves the loop, the value of the condition that takes the other.
    pub(super) fn guess_at(&self, inst: InstId) -> Option<bool> {
        let (kernel, innermost) = (self.kernel, self.loops.iter().rposition(|own| own.repeats)?);
        let InstKind::If(then, otherwise) = kernel.kind(inst) else { return None };
        let is_around = |body: RegionId, depth: usize| self.loops[..depth].iter().any(|own| own.body == body);
        let leaves = |arm: RegionId| match kernel.regions[arm].insts.last().map(|&last| kernel.kind(last)) {
            Some(InstKind::Break(body)) => is_around(body, innermost + 1),
            Some(InstKind::Continue(body)) => is_around(body, innermost),
            last => last == Some(InstKind::Return),
        };
        (leaves(then) != leaves(otherwise) && !self.is_on_host(kernel.operands(inst)[0])).then(|| leaves(otherwise))
    }

    /// Whether the branch does nothing while the loop goes on, so that its task can go on too.
    pub(super) fn only_leaves(&self, inst: InstId, holds: bool) -> bool {
        let kernel = self.kernel;
        let stays =
            kernel.kind(inst).regions().nth(usize::from(!holds)).map_or(&[][..], |arm| &kernel.regions[arm].insts);
        kernel.results(inst).is_empty() && matches!(stays, &[only] if kernel.kind(only) == InstKind::Yield)
    }

    pub(super) fn guess(&mut self, branch: InstId, holds: bool) {
        if self.split.guesses.is_none() {
            let (slot, next, first_open) = (self.split.slot_count, self.new_register(1), self.new_register(1));
            (self.split.guesses, self.split.slot_count) = (Some(Guesses { slot, next, first_open }), slot + 1);
        }
        self.loops.iter_mut().rfind(|own| own.repeats).into_iter().for_each(|own| own.has_guess = true);
        let (result, results) = (self.new_register(0), self.define(self.kernel.results(branch)));
        self.push(Step::Guess { result, holds });
        self.branch(branch, result, results);
    }
}
