//! Regions, branches and serial loops. What flows through a terminator becomes a phi.

use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::values::PhiValue;
use wavefit_ir::function::{InstId, InstKind, RegionId, ValueId};

use super::Lowering;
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

impl<'c> Lowering<'_, 'c> {
    pub(super) fn region(&mut self, region: RegionId, yields_to: Option<&Exit<'c>>) {
        let outer_scans = self.scans.get_mut().len();
        for &inst in &self.function.regions[region].insts {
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
                self.loop_body(body, &head, &after);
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

    fn loop_body(&mut self, body: RegionId, next: &Exit<'c>, after: &Exit<'c>) {
        self.loops.insert(body, [next.clone(), after.clone()]);
        self.region(body, None);
    }

    fn counted_loop(&mut self, body: RegionId, operands: &[ValueId], results: &[ValueId]) {
        let params = &self.function.regions[body].params;
        let ty = self.narrow_type([operands[0], operands[1]]).unwrap_or(self.function.ty(params[0]));
        let [start, end] = [operands[0], operands[1]].map(|bound| self.integer(bound, ty.bits()));
        let (head, latch, after) = (self.new_exit(results), self.new_exit(results), self.new_exit(results));
        let counter = self.emit.phi(head.block, start.get_type());
        counter.add_incoming(&[(&start, self.emit.block())]);
        self.leave(&head, &self.all(&operands[2..]));
        self.arrive(&head, &params[1..]);

        let (index, inside) = (counter.as_basic_value(), self.emit.new_block());
        self.feed(&after, &head.values());
        self.emit.branch(
            self.emit.icmp(if ty.is_signed() { IntPredicate::SLT } else { IntPredicate::ULT }, index, end),
            inside,
            after.block,
        );
        self.emit.enter(inside);
        self.values[params[0]] = Some(self.widen_as(params[0], index));
        self.loop_body(body, &latch, &after);

        self.emit.enter(latch.block);
        counter.add_incoming(&[(&self.emit.add(index, self.emit.int_like(index, 1)), latch.block)]);
        self.leave(&head, &latch.values());
        self.arrive(&after, results);
    }
}
