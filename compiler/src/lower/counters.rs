//! Advances a [`Counter`] with one atomic for all the iterations of a wave's threads.
//!
//! The lanes vote on each of their iterations in turn, and get their values in that order. So where the values are
//! places in a list, each store of the wave is to neighbours.

use inkwell::IntPredicate;
use wavefit_ir::function::{InstId, InstKind};
use wavefit_ir::op::Op;

use super::{Lowering, Scope, Values};
use crate::analysis::Counter;
use crate::llvm::Val;

impl<'c> Lowering<'_, 'c> {
    /// Makes the counters' atomics of an instruction of the loop's body, and defines their results in each iteration.
    pub(super) fn advance_counters(&mut self, within: InstId, iterations: &mut [Values<'c>]) {
        for counter in self.job.code.counters.iter().filter(|counter| counter.within == within) {
            let Some(olds) = self.advance_counter(counter, iterations) else { continue };
            let result = self.function.results(counter.atomic)[0];
            iterations.iter_mut().zip(olds).for_each(|(values, old)| values[result] = Some(old));
            self.advanced.push(counter.atomic);
        }
    }

    /// The result of an atomic that has been made already.
    pub(super) fn already_advanced(&self, atomic: InstId) -> Option<Val<'c>> {
        self.advanced.contains(&atomic).then(|| self.value(self.function.results(atomic)[0]))
    }

    fn advance_counter(&self, counter: &Counter, iterations: &[Values<'c>]) -> Option<Vec<Val<'c>>> {
        let (emit, backend, function) = (&self.emit, self.job.backend, self.function);
        let voting = backend.voting().filter(|_| counter.overtaken.iter().all(|&array| self.never_changes(array)))?;
        let (array, indices, values) = function.place(counter.atomic);
        let (ty, mut step) = (function.ty(array), self.value(values[0]));
        if function.kind(counter.atomic) == InstKind::Op(Op::AtomicSub) {
            step = self.negate(ty, step);
        }
        let steps = |count: Val<'c>| emit.mul(emit.resize(count, ty.bits(), false), step);

        let (present, mut count) = (voting.present(emit), emit.int(32, 0));
        let mut ranks = Vec::new();
        for values in iterations {
            let votes = counter.condition.map_or(present, |(condition, holds)| {
                let condition = values[condition].unwrap_or_else(|| self.value(condition));
                voting.ballot(emit, present, if holds { condition } else { emit.not(condition) })
            });
            ranks.push(emit.add(count, voting.count_below(emit, votes)));
            count = emit.add(count, emit.resize(emit.intrinsic("ctpop", &[votes]), 32, false));
        }
        // If no iteration takes the branch, the element need not exist.
        let is_first = emit.equals(voting.count_below(emit, present), 0);
        let makes_it = emit.and(is_first, emit.icmp(IntPredicate::NE, count, emit.int(32, 0)));
        let add = || {
            let pointer = backend.lone_address(emit, self.element_address(array, indices));
            self.atomic(Op::AtomicAdd, ty, pointer, steps(count), Scope::Device)
        };
        let old = voting.of_first(emit, present, emit.choose(makes_it, add, self.constant(ty, 0)));
        Some(ranks.into_iter().map(|rank| emit.add(old, steps(rank))).collect())
    }
}
