//! Advances a counter with one atomic for all the iterations of a wave's threads.
//!
//! ```text
//! if a { p = atomic_add(count[0], 1); ... }        one lane: old = atomic_add(count[0], votes for a + votes for b)
//! if b { q = atomic_add(count[0], 1); ... }        if a { p = old + rank; ... } if b { q = old + rank; ... }
//! ```
//!
//! A counter's element and its step are the same in the whole launch. Each of its atomics stands in one region, or first
//! in a branch there, so its part is known from the conditions. The lanes vote on each in turn, and get their values in
//! that order. So where the values are places in a list, each store of the wave is to neighbours.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Level, Op};
use wavefit_ir::sweep;

use super::block::alone;
use super::{Draft, Job};
use crate::analysis::{Aliasing, Definitions, Variance, escapes, repeats};
use crate::transform::{Cursor, rewrite};

/// One of a counter's atomics.
#[derive(Clone, Copy)]
struct Member {
    atomic: InstId,
    /// The `if` that it is in, and what the condition is there.
    branch: Option<(InstId, bool)>,
}

/// The rank of an iteration that does not take its branch.
const NO_RANK: u32 = u32::MAX;

/// Atomics that can all be made before the instruction `first`.
struct Group {
    first: InstId,
    members: Vec<Member>,
    /// What has been defined since.
    later: HashSet<ValueId>,
}

struct Finder<'a> {
    function: &'a Function,
    aliasing: &'a Aliasing,
    /// What is the same in every thread and at every time.
    fixed: HashSet<ValueId>,
    found: Vec<Group>,
}

pub fn share_counters(draft: &mut Draft, job: &Job<'_>) {
    let is_atomic_sum = |inst| matches!(draft.function.kind(inst), InstKind::Op(Op::AtomicAdd | Op::AtomicSub));
    if !draft.function.all_insts().any(is_atomic_sum) {
        return;
    }
    draft.simplify(job);
    let (function, variance) = (&draft.function, Variance::of(&draft.function));
    let outermost = function.regions[function.body].insts.iter().flat_map(|&inst| function.results(inst)).copied();
    let fixed = outermost.filter(|&value| variance.level(value) == Level::Launch);
    let fixed = fixed.chain(function.inputs().map(|input| input.value)).collect();
    let mut finder = Finder { function, aliasing: &draft.aliasing, fixed, found: Vec::new() };
    function.all_regions().for_each(|region| finder.region(region));

    let groups: Vec<_> = finder.found.into_iter().filter(|group| group.members.len() > 1).collect();
    let definitions = Definitions::of(function);
    let (mut olds, mut branches) = (HashMap::new(), HashMap::new());
    // Two walks, since one reaches a branch only after what is in it.
    rewrite(&mut draft.function, |cursor, inst| {
        for group in groups.iter().filter(|group| group.first == inst) {
            for (member, (rank, old)) in group.members.iter().zip(advance(cursor, job, &definitions, &group.members)) {
                olds.insert(member.atomic, old);
                let branch = member.branch.filter(|_| job.traits.scalar_masks);
                branches.extend(branch.map(|(branch, holds)| (branch, (rank, holds))));
            }
        }
        None
    });
    rewrite(&mut draft.function, |cursor, inst| {
        if let Some(&(rank, holds)) = branches.get(&inst) {
            let condition = cursor.binary(if holds { Op::Ne } else { Op::Eq }, rank, NO_RANK);
            cursor.function.rewrite(inst, cursor.function.kind(inst), &[condition]);
        }
        Some(Values::from_slice(&[*olds.get(&inst)?]))
    });
    // Or simplification would bring the first comparisons back.
    sweep::drop_dead_code(&mut draft.function);
}

impl Finder<'_> {
    fn region(&mut self, region: RegionId) {
        let (function, mut open) = (self.function, Vec::<Group>::new());
        for &inst in &function.regions[region].insts {
            for member in self.members(inst) {
                let joins = |group: &&mut Group| {
                    let first = group.members[0].atomic;
                    (function.kind(first), function.operands(first))
                        == (function.kind(member.atomic), function.operands(member.atomic))
                        && member.branch.is_none_or(|(branch, _)| !group.later.contains(&function.operands(branch)[0]))
                        && function.operands(member.atomic).iter().all(|operand| !group.later.contains(operand))
                };
                match open.iter_mut().find(joins) {
                    Some(group) => group.members.push(member),
                    None => open.push(Group { first: inst, members: vec![member], later: HashSet::new() }),
                }
            }
            self.found.extend(Vec::from_iter(open.extract_if(.., |group| self.is_in_the_way(inst, &group.members))));
            open.iter_mut().for_each(|group| group.later.extend(function.results(inst)));
        }
        self.found.extend(open);
    }

    fn members(&self, inst: InstId) -> Vec<Member> {
        let function = self.function;
        let InstKind::If(then, otherwise) = function.kind(inst) else {
            return Vec::from_iter(self.is_counter(inst).then_some(Member { atomic: inst, branch: None }));
        };
        let first_of = |(arm, holds): (RegionId, bool)| {
            let insts = &function.regions[arm].insts;
            let place = insts.iter().position(|&inst| self.is_counter(inst))?;
            let member = Member { atomic: insts[place], branch: Some((inst, holds)) };
            insts[..place].iter().all(|&earlier| !self.is_in_the_way(earlier, &[member])).then_some(member)
        };
        [(then, true), (otherwise, false)].into_iter().filter_map(first_of).collect()
    }

    fn is_counter(&self, inst: InstId) -> bool {
        let (function, operands) = (self.function, self.function.operands(inst));
        matches!(function.kind(inst), InstKind::Op(Op::AtomicAdd | Op::AtomicSub))
            && function.space(operands[0]) == Some(Space::Parameter)
            && function.ty(operands[0]).is_integer()
            && operands.iter().all(|&operand| self.fixed.contains(&operand) || function.constant(operand).is_some())
    }

    /// Whether a later atomic on these members' element may not go ahead of an instruction.
    fn is_in_the_way(&self, inst: InstId, members: &[Member]) -> bool {
        let (function, (array, element, _)) = (self.function, self.function.place(members[0].atomic));
        let differ = |(&a, &b): (&ValueId, &ValueId)| {
            function.constant(a).zip(function.constant(b)).is_some_and(|(a, b)| a.integer() != b.integer())
        };
        let conflicts = |nested: InstId| match (function.kind(nested), function.kind(nested).effect()) {
            _ if members.iter().any(|member| member.atomic == nested) => false,
            (InstKind::Assert(_), _) => true,
            (InstKind::Loop(body), _) => repeats(function, body),
            (_, Some(effect)) if effect.has_place() => {
                let (other, indices, _) = function.place(nested);
                self.aliasing.may_overlap(function, array, other)
                    && !(other == array && indices.iter().zip(element).any(differ))
            }
            // A fence orders a thread's own atomics, and not those that another lane makes for it.
            (_, effect) => effect.is_some_and(Effect::orders_memory),
        };
        function.walk(&[inst]).any(conflicts) || !escapes(function, inst).is_empty()
    }
}

/// Makes the one atomic, and gives each member's rank and its old value.
fn advance(
    cursor: &mut Cursor<'_>,
    job: &Job<'_>,
    definitions: &Definitions,
    members: &[Member],
) -> Vec<(ValueId, ValueId)> {
    let mut place = Values::from(cursor.function.operands(members[0].atomic));
    let mut step = place.pop().expect("an atomic has a value");
    if cursor.function.kind(members[0].atomic) == InstKind::Op(Op::AtomicSub) {
        step = cursor.op(Op::Neg, &[step]);
    }
    let steps = |cursor: &mut Cursor<'_>, count: ValueId| {
        let count = cursor.cast(count, cursor.ty(step));
        cursor.mul(count, step)
    };

    let (lanes, mut count, mut ranks) = (cursor.op(Op::ActiveLanes, &[]), cursor.function.intern(0u32), Values::new());
    for member in members {
        let takes_part = member.branch.map(|(branch, holds)| {
            let mut condition = cursor.function.operands(branch)[0];
            // Compared only now, so that one mask lives at a time.
            if let Some((op, operands)) = definitions.op(cursor.function, condition)
                && op.effect() == Effect::Pure
                && job.traits.scalar_masks
            {
                let operands = Values::from(operands);
                condition = cursor.op(op, &operands);
            }
            if holds { condition } else { cursor.op(Op::Not, &[condition]) }
        });
        let votes = takes_part.map_or(lanes, |takes_part| cursor.op(Op::Vote, &[lanes, takes_part]));
        let (below, all) = (cursor.op(Op::LanesBelow, &[votes]), cursor.op(Op::CountOnes, &[votes]));
        let mut rank = cursor.add(count, below);
        // The rank stands in for the condition and the count, which would each hold scalar registers until the branch.
        if let Some(takes_part) = takes_part.filter(|_| job.traits.scalar_masks) {
            let none = cursor.function.intern(NO_RANK);
            rank = cursor.select(takes_part, rank, none);
            rank = cursor.op(Op::Settle, &[rank]);
        }
        ranks.push(rank);
        let all = cursor.cast(all, cursor.ty(count));
        count = cursor.add(count, all);
    }
    let lane = cursor.op(Op::LanesBelow, &[lanes]);
    // If no iteration takes the branch, the element need not exist.
    let (is_first, is_wanted) = (cursor.eq(lane, 0), cursor.ne(count, 0));
    let (makes_it, nothing) = (cursor.and(is_first, is_wanted), cursor.number(cursor.ty(step), 0));
    let add = |cursor: &mut Cursor<'_>| {
        alone(cursor, job, &mut place);
        let total = steps(cursor, count);
        cursor.op(Op::AtomicAdd, &[&place[..], &[total]].concat())
    };
    let old = cursor.choose(makes_it, add, nothing);
    let old = cursor.op(Op::FirstLane, &[lanes, old]);
    let own = |rank| {
        let before = steps(cursor, rank);
        (rank, cursor.add(old, before))
    };
    ranks.into_iter().map(own).collect()
}
