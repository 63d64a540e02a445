//! How the values that a `for` loop carries go from one iteration to the next, and so whether threads can share the loop.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId};
use wavefit_ir::op::Op;

use super::Definitions;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recurrence {
    /// Terms are combined into it by an associative and commutative operation, and nothing else reads it.
    Fold(Op),
    /// It takes a new value wherever `condition` holds, as an argmax does.
    Selection(Selection),
    /// Anything else: the iterations must come in order.
    Ordered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selection {
    pub condition: ValueId,
    /// The place of the carried value that the condition compares, and how a new one must compare with the old. Without
    /// one, the last iteration in which the condition holds decides.
    pub key: Option<(usize, Op)>,
}

struct Finder<'f> {
    function: &'f Function,
    definitions: &'f Definitions,
    body: RegionId,
    /// All in the loop.
    insts: Vec<InstId>,
    uses: HashMap<ValueId, usize>,
    carried: &'f [ValueId],
    next: &'f [ValueId],
}

/// One for each carried value of a loop that [runs whole](super::runs_whole).
pub fn recurrences(function: &Function, definitions: &Definitions, body: RegionId) -> Vec<Recurrence> {
    let region = &function.regions[body];
    let (insts, mut uses) = (Vec::from_iter(function.walk(&region.insts)), HashMap::new());
    insts.iter().flat_map(|&inst| function.operands(inst)).for_each(|&value| *uses.entry(value).or_default() += 1);
    let (carried, next) = (&region.params[1..], function.operands(region.insts[region.insts.len() - 1]));
    let finder = Finder { function, definitions, body, insts, uses, carried, next };
    let of = |place| finder.fold(place).map(Recurrence::Fold).or(finder.selection(place).map(Recurrence::Selection));
    (0..carried.len()).map(|place| of(place).unwrap_or(Recurrence::Ordered)).collect()
}

impl Finder<'_> {
    /// Follows the running value through the body. Every use must hand it on, with a term or without.
    fn fold(&self, place: usize) -> Option<Op> {
        let function = self.function;
        let (mut running, mut combiner) = (HashSet::from([self.carried[place]]), None);
        // Each value that jumps and branches lead to, with all that can reach it.
        let mut flows = self.flows();
        flows.extend(self.carried.iter().copied().zip(self.next.iter().copied()));
        for &inst in &self.insts {
            let (kind, operands) = (function.kind(inst), function.operands(inst));
            let places = Vec::from_iter((0..operands.len()).filter(|&place| running.contains(&operands[place])));
            let op = match (kind, &places[..]) {
                (_, []) => continue,
                (InstKind::Op(Op::Select), [1, 2]) => None,
                (InstKind::Op(Op::Sub), [0]) | (InstKind::Op(Op::Fma), [2]) => Some(Op::Add),
                (InstKind::Op(op @ (Op::Add | Op::Mul | Op::Min | Op::Max | Op::And | Op::Or | Op::Xor)), [_]) => {
                    Some(op)
                }
                (InstKind::For(_), [0 | 1, ..]) => return None,
                (InstKind::Continue(body), _) if body != self.body && !self.is_for(body) => return None,
                (InstKind::For(_) | InstKind::Yield | InstKind::Continue(_), _) => {
                    self.spread(&flows, &mut running);
                    continue;
                }
                _ => return None,
            };
            if op.is_some_and(|op| *combiner.get_or_insert(op) != op) {
                return None;
            }
            running.insert(function.results(inst)[0]);
        }
        let is_closed = flows.iter().all(|(to, from)| running.contains(to) == running.contains(from));
        let is_alone = self.carried.iter().filter(|value| running.contains(*value)).count() == 1;
        combiner.filter(|_| is_closed && is_alone)
    }

    fn is_for(&self, body: RegionId) -> bool {
        self.insts.iter().any(|&inst| self.function.kind(inst) == InstKind::For(body))
    }

    fn spread(&self, flows: &[(ValueId, ValueId)], running: &mut HashSet<ValueId>) {
        for (to, from) in flows {
            if running.contains(from) {
                running.insert(*to);
            }
        }
    }

    /// Pairs of a value and one that it can take, through the branches and the `for` loops in the body.
    fn flows(&self) -> Vec<(ValueId, ValueId)> {
        let (function, mut flows) = (self.function, Vec::new());
        let mut add = |to: &[ValueId], from: &[ValueId]| flows.extend(to.iter().copied().zip(from.iter().copied()));
        for &inst in &self.insts {
            match function.kind(inst) {
                InstKind::If(then, otherwise) => {
                    let ends = [then, otherwise].map(|arm| self.end_of(arm));
                    let yields = ends.into_iter().filter(|&end| function.kind(end) == InstKind::Yield);
                    yields.for_each(|end| add(function.results(inst), function.operands(end)));
                }
                InstKind::For(body) => {
                    let carried = &function.regions[body].params[1..];
                    add(carried, &function.operands(inst)[2..]);
                    add(function.results(inst), carried);
                    for jump in function.walk(&[inst]) {
                        match function.kind(jump) {
                            InstKind::Continue(own) if own == body => add(carried, function.operands(jump)),
                            InstKind::Break(own) if own == body => add(function.results(inst), function.operands(jump)),
                            _ => {}
                        }
                    }
                }
                _ => {}
            }
        }
        flows
    }

    fn end_of(&self, region: RegionId) -> InstId {
        *self.function.regions[region].insts.last().expect("a region has a terminator")
    }

    fn uses(&self, value: ValueId) -> usize {
        self.uses.get(&value).copied().unwrap_or(0)
    }

    /// The condition under which a carried value changes, the instruction that chooses, and the new value.
    fn update(&self, place: usize) -> Option<(ValueId, InstId, ValueId)> {
        let (function, next) = (self.function, self.next[place]);
        let inst = self.definitions.get(next).filter(|inst| function.regions[self.body].insts.contains(inst))?;
        let (new, old) = match function.kind(inst) {
            InstKind::Op(Op::Select) => (function.operands(inst)[1], function.operands(inst)[2]),
            InstKind::If(then, otherwise) => {
                let own = function.results(inst).iter().position(|&result| result == next)?;
                let yielded = |arm| Some(self.end_of(arm)).filter(|&end| function.kind(end) == InstKind::Yield);
                (function.operands(yielded(then)?)[own], function.operands(yielded(otherwise)?)[own])
            }
            _ => return None,
        };
        (old == self.carried[place] && self.uses(next) == 1).then_some((function.operands(inst)[0], inst, new))
    }

    fn selection(&self, place: usize) -> Option<Selection> {
        let (function, (condition, ..)) = (self.function, self.update(place)?);
        let members = (0..self.carried.len()).filter_map(|own| Some((own, self.update(own)?)));
        let members: Vec<_> = members.filter(|(_, update)| update.0 == condition).collect();
        let key = self.definitions.op(function, condition).and_then(|(op, operands)| {
            let compares = |&(own, (_, _, new)): &(usize, (ValueId, InstId, ValueId))| match (op, operands) {
                (Op::Lt | Op::Le | Op::Gt | Op::Ge, _) if *operands == [new, self.carried[own]] => Some((own, op)),
                (Op::Lt, _) if *operands == [self.carried[own], new] => Some((own, Op::Gt)),
                (Op::Le, _) if *operands == [self.carried[own], new] => Some((own, Op::Ge)),
                (Op::Gt, _) if *operands == [self.carried[own], new] => Some((own, Op::Lt)),
                (Op::Ge, _) if *operands == [self.carried[own], new] => Some((own, Op::Le)),
                _ => None,
            };
            members.iter().find_map(compares)
        });
        let is_unread =
            |own: usize| self.uses(self.carried[own]) == 1 + usize::from(key.is_some_and(|key| key.0 == own));
        // A thread that sees only its own iterations finds the comparison true in others than the whole loop does.
        let choosers: HashSet<_> = members.iter().map(|(_, update)| update.1).collect();
        let is_pure = |&inst: &InstId| function.kind(inst).effect().is_none_or(|effect| effect.is_removable());
        let only_chooses = self.uses(condition) == choosers.len()
            && choosers.iter().map(|&inst| function.results(inst).len()).sum::<usize>() == members.len()
            && choosers.iter().all(|&inst| function.walk(&[inst]).all(|own| is_pure(&own)));
        let is_sound = members.iter().all(|&(own, _)| is_unread(own)) && (key.is_none() || only_chooses);
        is_sound.then_some(Selection { condition, key })
    }
}
