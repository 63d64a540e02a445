//! Decides how many neighbouring iterations a thread takes, and which of their accesses become one.
//!
//! Iterations may run at once, so a thread may interleave several instruction by instruction. An access of the loop's
//! own body whose last index steps by one with them, and whose others stay, then covers neighbouring elements.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::ROW_ALIGNMENT;
use wavefit_ir::{Constant, Scalar};

use super::{Counter, Reductions};
use crate::passes::escapes;

/// The operations that a widened body may have. Past that, memory is not what it waits for, and registers run short.
const MOST_OPERATIONS: usize = 400;
/// What a division or a math function counts for.
const LONG_OPERATION: usize = 8;
/// The iterations of a thread whose block has an ending to pay for: a reduction, or a table to write out.
const REDUCING_WIDTH: usize = 8;
const TABULATING_WIDTH: usize = 16;
/// Those of a thread whose wave shares an atomic among them. Atomics on one address are made one by one.
const COUNTING_WIDTH: usize = 16;

#[derive(Debug, Default)]
pub struct Widening {
    /// The most iterations that a thread should take: a power of two.
    pub width: u32,
    /// How many of the body's first instructions are interleaved. The next may end an iteration.
    pub interleaved: usize,
    /// Those of them that give the same in each of a thread's iterations.
    pub shared: HashSet<InstId>,
    /// Those that access neighbouring elements.
    pub wide: HashSet<InstId>,
}

impl Widening {
    pub fn find(task: &Function, body: RegionId, reductions: &Reductions, counters: &[Counter], most: u32) -> Widening {
        let region = &task.regions[body];
        let ends = |&inst: &InstId| task.kind(inst).is_terminator() || !escapes(task, inst).is_empty();
        let mut found =
            Widening { interleaved: region.insts.iter().position(ends).unwrap_or(0), ..Widening::default() };
        let mut stepping: HashSet<ValueId> = region.params.last().copied().into_iter().collect();
        let mut varying = stepping.clone();
        for &inst in &region.insts[..found.interleaved] {
            let (operands, effect) = (task.operands(inst), task.kind(inst).effect());
            let stay = |values: &[ValueId]| values.iter().all(|value| !varying.contains(value));
            let steps = match (task.kind(inst), operands) {
                (InstKind::Op(Op::Add | Op::Sub), [a, b]) if stepping.contains(a) && stay(&[*b]) => true,
                (InstKind::Op(Op::Add), [a, b]) => stay(&[*a]) && stepping.contains(b),
                _ => false,
            };
            if matches!(effect, Some(Effect::Read | Effect::Write)) {
                let (array, indices, _) = task.place(inst);
                let is_global = task.array(array).is_some_and(|array| array.space == Space::Parameter);
                if is_global
                    && indices.split_last().is_some_and(|(last, others)| stepping.contains(last) && stay(others))
                {
                    found.wide.insert(inst);
                }
            }
            if matches!(effect, Some(Effect::Pure | Effect::Read)) && stay(operands) {
                found.shared.insert(inst);
            } else {
                varying.extend(task.results(inst));
                stepping.extend(task.results(inst).iter().filter(|_| steps));
            }
        }

        let widest = found.wide.iter().map(|&inst| task.ty(task.operands(inst)[0])).map(Scalar::bytes).max();
        let gathering = reductions
            .all
            .iter()
            .map(|reduction| if reduction.indices.is_some() { REDUCING_WIDTH } else { TABULATING_WIDTH });
        let is_interleaved = |counter: &Counter| region.insts[..found.interleaved].contains(&counter.within);
        let counting = counters.iter().any(is_interleaved).then_some(COUNTING_WIDTH);
        let wanted =
            gathering.chain(counting).fold(widest.map_or(1, |bytes| ROW_ALIGNMENT as usize / bytes), usize::max);
        let affordable = task
            .walk(&region.insts)
            .map(|inst| cost(task, inst))
            .sum::<Option<usize>>()
            .map_or(1, |cost| MOST_OPERATIONS / cost.max(1));
        found.width = 1 << wanted.min(affordable).min(most as usize).max(1).ilog2();
        found
    }

    /// Whether there are wide accesses, and each is aligned in a row that is, with the last axis starting at `start`.
    pub fn stays_aligned(&self, task: &Function, body: RegionId, start: Option<Constant>) -> bool {
        let is_own = |&inst: &InstId| task.place(inst).1.last() == task.regions[body].params.last();
        start.is_some_and(|start| start.bits().is_multiple_of(self.width.into()))
            && !self.wide.is_empty()
            && self.wide.iter().all(is_own)
    }
}

/// `None` for what may be long, or takes much room for each iteration.
fn cost(task: &Function, inst: InstId) -> Option<usize> {
    match task.kind(inst) {
        InstKind::For(_) | InstKind::Local | InstKind::Print(_) => None,
        // An inlined function's loop runs once.
        InstKind::Loop(body) => {
            task.walk(&[inst]).all(|nested| task.kind(nested) != InstKind::Continue(body)).then_some(1)
        }
        InstKind::Op(
            Op::Div | Op::Rem | Op::Sqrt | Op::Rsqrt | Op::Exp | Op::Exp2 | Op::Log | Op::Log2 | Op::Log10,
        )
        | InstKind::Assert(_) => Some(LONG_OPERATION),
        InstKind::Op(op) if op.is_library_function() => Some(LONG_OPERATION * LONG_OPERATION),
        kind => Some((!kind.is_terminator()).into()),
    }
}
