//! Regions, branches and serial loops. What flows through a terminator becomes a phi.

use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::values::PhiValue;
use wavefit_ir::function::{InstId, InstKind, RegionId, ValueId};
use wavefit_ir::matrix::INSTRUCTIONS;
use wavefit_ir::op::Op;

use super::{Translator, immediate};
use crate::analysis::repeats;
use crate::llvm::Val;

/// The iterations of a serial task's innermost loop that count as one for polling, so that it can be vectorised.
const STRIP: u64 = 1 << 12;

/// A block that terminators lead to, with a phi for each of their operands.
#[derive(Clone)]
pub struct Exit<'c> {
    pub block: BasicBlock<'c>,
    phis: Vec<PhiValue<'c>>,
}

impl<'c> Exit<'c> {
    fn values(&self) -> Vec<Val<'c>> {
        self.phis.iter().map(|phi| phi.as_basic_value()).collect()
    }
}

impl<'c> Translator<'_, 'c> {
    pub fn region(&mut self, region: RegionId, yields_to: Option<&Exit<'c>>) {
        self.function.regions[region].insts.iter().for_each(|&inst| self.inst(inst, yields_to));
    }

    /// An exit that takes values of the types of `like`.
    pub fn new_exit(&self, like: &[ValueId]) -> Exit<'c> {
        let block = self.emit.new_block();
        Exit { block, phis: like.iter().map(|&value| self.emit.phi(block, self.type_of(value))).collect() }
    }

    pub fn define(&mut self, ids: &[ValueId], values: &[Val<'c>]) {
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

    pub fn inst(&mut self, inst: InstId, yields_to: Option<&Exit<'c>>) {
        let function = self.function;
        let (operands, results) = (function.operands(inst), function.results(inst));
        self.emit.mark(inst);
        match function.kind(inst) {
            InstKind::Op(Op::Lend | Op::LendMut) => self.define(results, &[self.lend(inst)]),
            InstKind::Op(Op::CallPure | Op::CallExternal) => self.define(results, &[self.call_external(inst)]),
            InstKind::Op(Op::LoadWide) => self.define(results, &self.load_wide(inst)),
            InstKind::Op(Op::MatrixMultiply) => {
                let (instruction, operands) =
                    (&INSTRUCTIONS[immediate(self.value(operands[0]))], self.all(&operands[1..]));
                self.define(results, &self.isa.multiply(self.emit, instruction, &operands))
            }
            InstKind::Op(Op::LoadMatrices) => {
                let transposes = immediate(self.value(function.place(inst).2[0])) != 0;
                self.define(results, &self.isa.load_matrices(self.emit, self.address(inst), transposes))
            }
            InstKind::Op(Op::StoreWide) if let Some(load) = self.copied_by(inst) => {
                self.isa.start_copy(self.emit, self.address(inst), self.address(load))
            }
            InstKind::Op(op) => {
                if op == Op::Barrier && self.thread.copies_async {
                    self.isa.finish_copies(self.emit);
                }
                self.define(results, self.operation(op, inst).as_slice())
            }
            InstKind::Local => self.values[results[0]] = Some(self.local_array(results[0], operands)),
            InstKind::If(then, otherwise) => {
                let (blocks, merge) = ([self.emit.new_block(), self.emit.new_block()], self.new_exit(results));
                self.emit.branch(self.value(operands[0]), blocks[0], blocks[1]);
                for (block, region) in blocks.into_iter().zip([then, otherwise]) {
                    self.emit.enter(block);
                    self.region(region, Some(&merge));
                }
                self.arrive(&merge, results);
            }
            InstKind::For(body) if self.isa.polls() && function.parallel_loop().is_none() => {
                self.serial_loop(body, operands, results)
            }
            InstKind::For(body) => self.counted_loop(body, &self.all(operands), results, None),
            InstKind::Loop(body) => {
                let params = &function.regions[body].params;
                let (head, after) = (self.new_exit(params), self.new_exit(results));
                let counter = repeats(function, body).then(|| self.poll_counter()).flatten();
                self.leave(&head, &self.all(operands));
                self.arrive(&head, params);
                self.poll(counter);
                self.loop_body(body, &head, &after);
                self.arrive(&after, results);
            }
            InstKind::Yield => self.leave(yields_to.expect("a yield ends a branch"), &self.all(operands)),
            InstKind::Continue(body) => self.leave(&self.loops[&body][0], &self.all(operands)),
            InstKind::Break(body) => self.leave(&self.loops[&body][1], &self.all(operands)),
            InstKind::Return => self.emit.return_void(),
            InstKind::Unreachable => self.emit.unreachable(),
            kind @ (InstKind::Call(_)
            | InstKind::Parallel(_)
            | InstKind::Map(_)
            | InstKind::View(_)
            | InstKind::SelectArray
            | InstKind::Reinterpret
            | InstKind::Length(_)
            | InstKind::Print(_)
            | InstKind::Assert(_)) => {
                unreachable!("the passes leave no {kind:?} here")
            }
        }
    }

    fn loop_body(&mut self, body: RegionId, next: &Exit<'c>, after: &Exit<'c>) {
        self.loops.insert(body, [next.clone(), after.clone()]);
        self.region(body, None);
    }

    /// A `for` of a serial task, which polls in each iteration if it holds a loop, and else after each strip.
    fn serial_loop(&mut self, body: RegionId, operands: &[ValueId], results: &[ValueId]) {
        let (emit, function, counter) = (self.emit, self.function, self.poll_counter());
        let (params, values) = (&function.regions[body].params, self.all(operands));
        let is_loop = |inst| matches!(function.kind(inst), InstKind::For(_) | InstKind::Loop(_));
        let leaves = |inst| function.kind(inst) == InstKind::Break(body);
        let is_short = function.constant(operands[1]).zip(function.constant(operands[0]));
        let is_short = is_short.is_some_and(|(end, start)| end.bits().wrapping_sub(start.bits()) <= STRIP);
        if function.walk(&function.regions[body].insts).any(|inst| is_loop(inst) || leaves(inst)) {
            return self.counted_loop(body, &values, results, counter);
        }
        if is_short || function.ty(params[0]).bits() < 32 {
            return self.counted_loop(body, &values, results, None);
        }
        let (strip, after, end) = (self.new_exit(params), self.new_exit(results), values[1]);
        self.leave(&strip, &[&values[..1], &values[2..]].concat());
        emit.enter(strip.block);
        let (first, length) = (strip.values()[0], emit.int_like(end, STRIP));
        let has_more =
            emit.and(self.is_below(params[0], first, end), emit.icmp(IntPredicate::UGT, emit.sub(end, first), length));
        let stop = emit.select(has_more, emit.add(first, length), end);
        self.counted_loop(body, &[&[first, stop], &strip.values()[1..]].concat(), results, None);
        self.poll(counter);
        self.feed(&strip, &[vec![stop], self.all(results)].concat());
        self.feed(&after, &self.all(results));
        emit.branch(has_more, strip.block, after.block);
        self.arrive(&after, results);
    }

    pub fn is_below(&self, index: ValueId, a: Val<'c>, b: Val<'c>) -> Val<'c> {
        self.emit.icmp(if self.function.ty(index).is_signed() { IntPredicate::SLT } else { IntPredicate::ULT }, a, b)
    }

    fn counted_loop(&mut self, body: RegionId, operands: &[Val<'c>], results: &[ValueId], counter: Option<Val<'c>>) {
        let (emit, params) = (self.emit, &self.function.regions[body].params);
        let [head, latch, after] = [params, results, results].map(|like: &[ValueId]| self.new_exit(like));
        self.leave(&head, &[&operands[..1], &operands[2..]].concat());
        self.arrive(&head, params);
        let (index, inside) = (self.value(params[0]), emit.new_block());
        self.feed(&after, &head.values()[1..]);
        emit.branch(self.is_below(params[0], index, operands[1]), inside, after.block);
        emit.enter(inside);
        self.loop_body(body, &latch, &after);
        emit.enter(latch.block);
        self.poll(counter);
        self.leave(&head, &[vec![emit.add(index, emit.int_like(index, 1))], latch.values()].concat());
        self.arrive(&after, results);
    }
}
