//! Regions, branches and serial loops. What flows through a terminator becomes a phi.

use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::values::PhiValue;
use wavefit_ir::function::{InstId, InstKind, RegionId, ValueId};

use super::Lowering;
use crate::analysis::{Unrolling, early_instructions};
use crate::llvm::Val;

/// A block that terminators lead to, with a phi for each of their operands.
#[derive(Clone)]
pub(super) struct Exit<'c> {
    pub block: BasicBlock<'c>,
    phis: Vec<PhiValue<'c>>,
}

impl<'c> Exit<'c> {
    fn values(&self) -> Vec<Val<'c>> {
        self.phis.iter().map(|phi| phi.as_basic_value()).collect()
    }
}

/// A `for` loop.
struct Counted<'a, 'c> {
    body: RegionId,
    results: &'a [ValueId],
    end: Val<'c>,
    below: IntPredicate,
    after: Exit<'c>,
}

/// Where a `for` loop stands between two iterations.
struct Progress<'c> {
    index: Val<'c>,
    carried: Vec<Val<'c>>,
}

impl<'c> Lowering<'_, 'c> {
    pub(super) fn region(&mut self, region: RegionId, yields_to: Option<&Exit<'c>>) {
        self.insts(&self.function.regions[region].insts, yields_to);
    }

    fn insts(&mut self, insts: &[InstId], yields_to: Option<&Exit<'c>>) {
        let outer_scans = self.scans.get_mut().len();
        for &inst in insts {
            self.inst(inst, yields_to);
        }
        self.scans.get_mut().truncate(outer_scans);
    }

    /// An exit that takes values of the types of `like`.
    pub(super) fn new_exit(&self, like: &[ValueId]) -> Exit<'c> {
        let block = self.emit.new_block();
        Exit { block, phis: like.iter().map(|&value| self.emit.phi(block, self.type_of(value))).collect() }
    }

    pub(super) fn define(&mut self, ids: &[ValueId], values: &[Val<'c>]) {
        ids.iter().zip(values).for_each(|(&id, &value)| self.values[id] = Some(value));
    }

    fn feed(&self, exit: &Exit<'c>, values: &[Val<'c>]) {
        exit.phis.iter().zip(values).for_each(|(phi, value)| phi.add_incoming(&[(value, self.emit.block())]));
    }

    fn leave(&self, exit: &Exit<'c>, values: &[Val<'c>]) {
        self.feed(exit, values);
        self.emit.jump(exit.block);
    }

    fn arrive(&mut self, exit: &Exit<'c>, ids: &[ValueId]) {
        self.emit.enter(exit.block);
        self.define(ids, &exit.values());
    }

    pub(super) fn inst(&mut self, inst: InstId, yields_to: Option<&Exit<'c>>) {
        let function = self.function;
        let (operands, results) = (function.operands(inst), function.results(inst));
        match function.kind(inst) {
            InstKind::Op(op) => {
                let result = self.cheaply(op, inst).or_else(|| self.operation(op, inst));
                self.define(results, result.as_slice());
            }
            InstKind::Local => self.values[results[0]] = Some(self.local_array(results[0])),
            InstKind::Print(message) => self.print(message, operands),
            InstKind::Assert(message) => self.assert(message, operands[0], &operands[1..]),
            InstKind::If(then, otherwise) => {
                let (blocks, merge) = ([self.emit.new_block(), self.emit.new_block()], self.new_exit(results));
                self.emit.branch(self.value(operands[0]), blocks[0], blocks[1]);
                for (block, region) in blocks.into_iter().zip([then, otherwise]) {
                    self.emit.enter(block);
                    self.region(region, Some(&merge));
                }
                self.arrive(&merge, results);
            }
            InstKind::For(body) => self.counted_loop(body, operands, results),
            InstKind::Loop(body) => {
                let params = &function.regions[body].params;
                let (head, after) = (self.new_exit(params), self.new_exit(results));
                self.leave(&head, &self.all(operands));
                self.arrive(&head, params);
                self.loop_body(body, 0, &head, &after);
                self.arrive(&after, results);
            }
            InstKind::Parallel(body) => self.parallel(inst, body),
            InstKind::Yield => self.leave(yields_to.expect("a yield ends a branch"), &self.all(operands)),
            InstKind::Continue(body) => self.leave(&self.loops[&body][0], &self.all(operands)),
            InstKind::Break(body) => self.leave(&self.loops[&body][1], &self.all(operands)),
            InstKind::Return => self.emit.return_void(),
            InstKind::Unreachable => self.emit.unreachable(),
            InstKind::Call(_) => unreachable!("calls are inlined before lowering"),
        }
    }

    fn loop_body(&mut self, body: RegionId, from: usize, next: &Exit<'c>, after: &Exit<'c>) {
        self.loops.insert(body, [next.clone(), after.clone()]);
        self.insts(&self.function.regions[body].insts[from..], None);
    }

    fn counted_loop(&mut self, body: RegionId, operands: &[ValueId], results: &[ValueId]) {
        let (bounds, first_parameter) = ([operands[0], operands[1]], self.function.regions[body].params[0]);
        let ty = self.narrow_type(bounds).unwrap_or(self.function.ty(first_parameter));
        let [start, end] = bounds.map(|bound| self.integer(bound, ty.bits()));
        let below = if ty.is_signed() { IntPredicate::SLT } else { IntPredicate::ULT };
        let counted = Counted { body, results, end, below, after: self.new_exit(results) };
        let mut progress = Progress { index: start, carried: self.all(&operands[2..]) };

        match self.job.backend.unrolls_loops().then(|| Unrolling::of(self.function, bounds, body)).flatten() {
            Some(Unrolling::Whole(trips)) => {
                progress = (0..trips).fold(progress, |progress, _| self.counted_iteration(&counted, &progress, 0));
                self.leave(&counted.after, &progress.carried);
            }
            Some(Unrolling::By(copies)) => {
                let rest = self.new_exit(results);
                let index = self.repeat(&counted, &progress, copies, &rest);
                self.emit.enter(rest.block);
                self.repeat(&counted, &Progress { index, carried: rest.values() }, 1, &counted.after);
            }
            None => drop(self.repeat(&counted, &progress, 1, &counted.after)),
        }
        self.arrive(&counted.after, results);
    }

    /// Loops while this many iterations are left, and then goes to `done`. It gives the index there.
    fn repeat(&mut self, counted: &Counted<'_, 'c>, from: &Progress<'c>, copies: u64, done: &Exit<'c>) -> Val<'c> {
        let head = self.new_exit(counted.results);
        let counter = self.emit.phi(head.block, from.index.get_type());
        counter.add_incoming(&[(&from.index, self.emit.block())]);
        self.leave(&head, &from.carried);
        self.emit.enter(head.block);

        let (emit, index) = (&self.emit, counter.as_basic_value());
        let (inside, mut goes_on) = (emit.new_block(), emit.icmp(counted.below, index, counted.end));
        if copies > 1 {
            let left = emit.sub(counted.end, index);
            goes_on = emit.and(goes_on, emit.icmp(IntPredicate::UGE, left, emit.int_like(left, copies)));
        }
        self.feed(done, &head.values());
        emit.branch(goes_on, inside, done.block);
        emit.enter(inside);
        let first = Progress { index, carried: head.values() };
        let early = if copies > 1 {
            early_instructions(self.function, counted.body, |array| self.never_changes(array))
        } else {
            0
        };
        let ahead = Vec::from_iter((0..copies).map(|copy| self.start_early(counted.body, early, index, copy)));
        let outer_scans = self.early_scans.len();
        ahead.iter().for_each(|ready| self.scan_early(&self.function.regions[counted.body].insts[early..], ready));
        let next = ahead.into_iter().fold(first, |progress, values| {
            values.into_iter().for_each(|(id, value)| self.values[id] = Some(value));
            self.counted_iteration(counted, &progress, early)
        });
        self.early_scans.truncate(outer_scans);
        counter.add_incoming(&[(&next.index, self.emit.block())]);
        self.leave(&head, &next.carried);
        index
    }

    /// Lowers the first `count` instructions of the iteration that is `ahead` of `index`, and gives their results.
    fn start_early(&mut self, body: RegionId, count: usize, index: Val<'c>, ahead: u64) -> Vec<(ValueId, Val<'c>)> {
        if count == 0 {
            return Vec::new();
        }
        let (function, region) = (self.function, &self.function.regions[body]);
        let index = self.emit.add(index, self.emit.int_like(index, ahead));
        self.values[region.params[0]] = Some(self.widen_as(region.params[0], index));
        self.is_early = true;
        self.insts(&region.insts[..count], None);
        self.is_early = false;
        let results = region.insts[..count].iter().flat_map(|&inst| function.results(inst));
        results.map(|&result| (result, self.value(result))).collect()
    }

    /// An iteration from its instruction `from` on.
    fn counted_iteration(&mut self, counted: &Counted<'_, 'c>, progress: &Progress<'c>, from: usize) -> Progress<'c> {
        let (params, latch) = (&self.function.regions[counted.body].params, self.new_exit(counted.results));
        self.values[params[0]] = Some(self.widen_as(params[0], progress.index));
        self.define(&params[1..], &progress.carried);
        self.loop_body(counted.body, from, &latch, &counted.after);
        self.emit.enter(latch.block);
        Progress {
            index: self.emit.add(progress.index, self.emit.int_like(progress.index, 1)),
            carried: latch.values(),
        }
    }
}
