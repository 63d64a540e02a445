//! Finds the block operations that surely only some threads of a block reach.
//!
//! Where [`Variance`] cannot rule that out, the first block is run with only its ids known. A condition or a bound that
//! then differs between two threads parts them for certain. One that depends on data proves nothing.

use hashbrown::HashMap;
use wavefit_ir::Constant;
use wavefit_ir::eval::{evaluate, extent};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId};
use wavefit_ir::op::{Effect, Level, Op};

use super::{Variance, escapes, has_effect};

/// A value in each thread of the block.
type Known = Vec<Constant>;

struct FirstBlock<'f> {
    task: &'f Function,
    /// The numbers of `block(...)`.
    block: Vec<u32>,
    wave_size: Option<u32>,
    known: HashMap<ValueId, Known>,
    found: Vec<InstId>,
}

pub fn divergent_barriers(task: &Function, wave_size: Option<u32>) -> Vec<InstId> {
    let Some((parallel, body)) = task.parallel_loop() else { return Vec::new() };
    if !waits(task, &[parallel]) {
        return Vec::new();
    }
    let variance = Variance::of(task);
    let may_part =
        |inst| variance.control(inst) > Level::Block && (waits(task, &[inst]) || !escapes(task, inst).is_empty());
    if !task.walk(&task.regions[body].insts).any(may_part) {
        return Vec::new();
    }

    let operands = task.parallel(parallel, body);
    let mut first =
        FirstBlock { task, block: task.block(operands), wave_size, known: HashMap::new(), found: Vec::new() };
    let axes = task.regions[body].params.iter().zip(operands.bounds).rev().zip((0..first.block.len()).rev());
    for ((&index, bounds), axis) in axes {
        if let Some(start) = task.constant(bounds[0]) {
            let ids = first.thread_ids(axis).map(|id| start.to_i64().wrapping_add(id).into());
            first.known.insert(index, ids.collect());
        }
    }
    first.region(body, vec![true; first.threads()]);
    first.found
}

fn waits(task: &Function, insts: &[InstId]) -> bool {
    has_effect(task, insts, |effect| effect == Effect::Block)
}

impl FirstBlock<'_> {
    fn threads(&self) -> usize {
        self.block.iter().product::<u32>() as usize
    }

    fn thread_ids(&self, axis: usize) -> impl Iterator<Item = i64> + use<> {
        let (inner, length) = (self.block[axis + 1..].iter().product::<u32>(), self.block[axis]);
        (0..self.threads() as u32).map(move |thread| (thread / inner % length).into())
    }

    fn value(&self, value: ValueId) -> Option<Known> {
        self.task.constant(value).map(|constant| vec![constant; self.threads()]).or(self.known.get(&value).cloned())
    }

    fn compute(&self, op: Op, inst: InstId) -> Option<Known> {
        let operands: Vec<_> =
            self.task.operands(inst).iter().map(|&value| self.value(value)).collect::<Option<_>>()?;
        if op == Op::ThreadId {
            let axis = self.task.constant(self.task.operands(inst)[0])?.bits() as usize;
            return (axis < self.block.len()).then(|| self.thread_ids(axis).map(Constant::from).collect());
        }
        if let (Op::LaneId, Some(lanes)) = (op, self.wave_size) {
            return Some((0..self.threads() as i64).map(|thread| (thread % i64::from(lanes)).into()).collect());
        }
        let ty = self.task.ty(*self.task.results(inst).first()?);
        let own = |thread: usize| Vec::from_iter(operands.iter().map(|operand| operand[thread]));
        (0..self.threads()).map(|thread| evaluate(op, &own(thread), ty)).collect()
    }

    /// `active` are the threads that can come here. Gives those that can reach the region's end.
    fn region(&mut self, region: RegionId, mut active: Vec<bool>) -> Vec<bool> {
        let task = self.task;
        let only = |active: &[bool], holds: &dyn Fn(usize) -> bool| {
            Vec::from_iter((0..active.len()).map(|thread| active[thread] && holds(thread)))
        };
        for &inst in &task.regions[region].insts {
            let operand = |place: usize| self.value(task.operands(inst)[place]);
            match task.kind(inst) {
                InstKind::Op(op) if op.effect() == Effect::Block => {
                    self.found.extend((active.contains(&true) && active.contains(&false)).then_some(inst));
                }
                InstKind::Op(op) => {
                    if let Some(known) = self.compute(op, inst) {
                        self.known.insert(task.results(inst)[0], known);
                    }
                }
                InstKind::If(then, otherwise) => {
                    let condition = operand(0);
                    let [first, second] = [(then, true), (otherwise, false)].map(|(arm, holds)| {
                        let takes = |thread: usize| condition.as_ref().is_none_or(|own| own[thread] == holds.into());
                        self.region(arm, only(&active, &takes))
                    });
                    active = only(&active, &|thread| first[thread] || second[thread]);
                }
                InstKind::For(body) => {
                    // Only the threads with the most iterations reach the last, unless a jump ends the loop early.
                    let ends_early = task.walk(&[inst]).any(|nested| matches!(task.kind(nested), InstKind::Break(_)));
                    let bounds = operand(0).zip(operand(1)).filter(|_| !ends_early);
                    let trips = |thread: usize| {
                        bounds.as_ref().map_or(1, |(start, end)| extent(start[thread].to_i64(), end[thread].to_i64()))
                    };
                    let most = (0..active.len()).filter(|&thread| active[thread]).map(trips).max().unwrap_or(0);
                    self.region(body, only(&active, &|thread| most > 0 && trips(thread) == most));
                }
                InstKind::Loop(body) => _ = self.region(body, active.clone()),
                InstKind::Break(_) | InstKind::Continue(_) | InstKind::Unreachable => active.fill(false),
                _ => {}
            }
        }
        active
    }
}
