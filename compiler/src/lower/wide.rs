//! A thread's several iterations, interleaved, with one access for neighbouring elements.
//!
//! Where such an access must be aligned and is not known to be, a thread's iterations lie a row of the block apart
//! instead. Each access of the wave is then still to neighbours, and as many are in flight.

use inkwell::IntPredicate;
use wavefit_ir::function::{InstId, InstKind, RegionId, ValueId};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{ArgumentSource, Layout};

use super::Lowering;
use crate::llvm::Val;

impl<'c> Lowering<'_, 'c> {
    pub(super) fn takes_neighbours(&self) -> bool {
        self.job.variant.aligned || !self.job.backend.aligns_accesses()
    }

    /// Lowers a thread's iterations from the offset `first` on along the last axis, whose other indices are defined.
    /// `index` gives the last index for an offset. `end` is the extent, if that can cut the iterations short.
    pub(super) fn iterations(
        &mut self,
        body: RegionId,
        first: Val<'c>,
        end: Option<Val<'c>>,
        index: &dyn Fn(&Self, Val<'c>) -> Val<'c>,
    ) {
        let variant = self.job.variant;
        if variant.width == 1 {
            return self.iteration(body, index(self, first));
        }
        let distance = if self.takes_neighbours() { 1 } else { variant.block[0] };
        let step = |this: &Self, offset: Val<'c>, by: u32| {
            this.emit.add_exactly(offset, this.emit.int_like(offset, (by * distance).into()))
        };
        let indices: Vec<_> = (0..variant.width).map(|lane| index(self, step(self, first, lane))).collect();
        let Some(extent) = end else { return self.interleave(body, &indices) };

        let [whole, tail, after] = [(); 3].map(|()| self.emit.new_block());
        let one_by_one = self.emit.phi(tail, first.get_type());
        one_by_one.add_incoming(&[(&first, self.emit.block())]);
        self.emit.branch(self.emit.icmp(IntPredicate::ULT, step(self, first, variant.width - 1), extent), whole, tail);
        self.emit.enter(whole);
        self.interleave(body, &indices);
        self.emit.jump(after);

        self.emit.enter(tail);
        self.iteration(body, index(self, one_by_one.as_basic_value()));
        let next = step(self, one_by_one.as_basic_value(), 1);
        one_by_one.add_incoming(&[(&next, self.emit.block())]);
        self.emit.branch(self.emit.icmp(IntPredicate::ULT, next, extent), tail, after);
        self.emit.enter(after);
    }

    fn define_last_index(&mut self, body: RegionId, index: Val<'c>) {
        let params = &self.function.regions[body].params;
        self.define(&params[params.len() - 1..], &[index]);
    }

    fn iteration(&mut self, body: RegionId, index: Val<'c>) {
        self.define_last_index(body, index);
        self.finish_iteration(body, 0);
    }

    /// The body from one of its instructions on.
    pub(super) fn finish_iteration(&mut self, body: RegionId, from: usize) {
        let done = self.new_exit(&[]);
        self.loops.insert(body, [done.clone(), done.clone()]);
        self.function.regions[body].insts[from..].iter().for_each(|&inst| self.inst(inst, None));
        self.emit.enter(done.block);
    }

    fn interleave(&mut self, body: RegionId, indices: &[Val<'c>]) {
        let (function, widening) = (self.function, &self.job.code.widening);
        let mut lanes: Vec<_> = indices
            .iter()
            .map(|&index| {
                self.define_last_index(body, index);
                self.values.clone()
            })
            .collect();
        for &inst in &function.regions[body].insts[..widening.interleaved] {
            self.advance_counters(inst, &mut lanes);
            let results = function.results(inst);
            let is_wide =
                widening.wide.contains(&inst) && self.job.variant.layout >= Layout::Rows && self.takes_neighbours();
            if !is_wide && !widening.shared.contains(&inst) {
                for lane in &mut lanes {
                    std::mem::swap(&mut self.values, lane);
                    self.inst(inst, None);
                    std::mem::swap(&mut self.values, lane);
                }
                continue;
            }
            let stored = function.operands(inst).last().filter(|_| function.kind(inst) == InstKind::Op(Op::Store));
            let stored: Vec<_> = stored
                .iter()
                .flat_map(|&&value| lanes.iter().map(move |lane| (lane[value], value)))
                .map(|(own, value)| own.unwrap_or_else(|| self.value(value)))
                .collect();
            std::mem::swap(&mut self.values, &mut lanes[0]);
            let values = if !is_wide {
                self.inst(inst, None);
                vec![self.value(results[0]); indices.len()]
            } else if stored.is_empty() {
                self.load_neighbours(inst, indices.len() as u32)
            } else {
                self.store_neighbours(inst, &stored);
                Vec::new()
            };
            std::mem::swap(&mut self.values, &mut lanes[0]);
            lanes.iter_mut().zip(values).for_each(|(lane, value)| lane[results[0]] = Some(value));
            if is_wide && stored.is_empty() && self.never_changes(function.operands(inst)[0]) {
                self.wide_loads.push(inst);
            }
        }
        for lane in lanes {
            self.values = lane;
            self.finish_iteration(body, widening.interleaved);
        }
        self.wide_loads.clear();
        self.advanced.clear();
    }

    pub(super) fn never_changes(&self, array: ValueId) -> bool {
        let is_unwritten =
            |place: usize| self.job.task.arrays.iter().any(|usage| usage.parameter == place && !usage.written);
        self.job.variant.apart
            && matches!(self.job.code.sources.get(&array), Some(&ArgumentSource::Address(place)) if is_unwritten(place))
    }

    /// The value of a load that repeats a wide one. LLVM would not find it there.
    pub(super) fn already_loaded(&self, load: InstId) -> Option<Val<'c>> {
        let earlier =
            self.wide_loads.iter().find(|&&earlier| self.function.operands(earlier) == self.function.operands(load))?;
        Some(self.value(self.function.results(*earlier)[0]))
    }
}
