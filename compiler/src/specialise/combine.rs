//! Makes one wide access of several to neighbouring elements of global or shared memory.
//!
//! ```text
//! let a = x[i + 1]; let b = x[i];        becomes        let (b, a) = load_wide(x[i], 4);
//! ```
//!
//! Loads move up to the first of them, and stores down to the last, as long as nothing between may touch their array.

use hashbrown::HashMap;
use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{Facts, ROW_ALIGNMENT};

use super::{Draft, Job};
use crate::analysis::{Aliasing, Definitions, Linear, escapes, trailing_zeros};
use crate::transform::{Cursor, rewrite};

/// Loads, or stores, of one array whose indices differ by constants.
struct Group {
    op: Op,
    array: ValueId,
    /// Its indices, but for the constant.
    form: Linear,
    /// Each with its constant, in the order of the code.
    members: Vec<(i64, InstId)>,
    /// For loads, the constants of the stores that have come between.
    overwritten: Vec<i64>,
}

/// The accesses that become one, in the order of their elements.
struct Wide {
    members: Vec<InstId>,
    alignment: u32,
    /// The member that comes first in the code, and how far the first element is from its own.
    earliest: InstId,
    distance: i64,
}

struct Finder<'a> {
    function: &'a Function,
    definitions: Definitions,
    aliasing: &'a Aliasing,
    job: &'a Job<'a>,
    /// By the member whose place it takes. The other members have `None`.
    found: HashMap<InstId, Option<Wide>>,
}

pub fn combine_accesses(Draft { function, aliasing, .. }: &mut Draft, job: &Job<'_>) {
    let mut finder = Finder { function, definitions: Definitions::of(function), aliasing, job, found: HashMap::new() };
    function.all_regions().for_each(|region| finder.region(region));
    let found = finder.found;
    rewrite(function, |cursor, inst| {
        found.get(&inst)?.iter().for_each(|wide| wide.build(cursor));
        Some(Values::new())
    });
}

impl Finder<'_> {
    fn region(&mut self, region: RegionId) {
        let (function, mut open) = (self.function, Vec::<Group>::new());
        for &inst in &function.regions[region].insts {
            let access = self.access(inst);
            let constant_in = |group: &Group| {
                let is_beside = |own: &&Group| (own.array, &own.form) == (group.array, &group.form);
                access.as_ref().filter(is_beside).map(|own| (own.op, own.members[0].0))
            };
            let must_close = |group: &mut Group| match constant_in(group) {
                Some((Op::Store, constant)) if group.op == Op::Load => {
                    group.overwritten.push(constant);
                    false
                }
                Some((_, constant)) => {
                    group.overwritten.contains(&constant) || group.members.iter().any(|member| member.0 == constant)
                }
                None => self.is_in_the_way(inst, group),
            };
            Vec::from_iter(open.extract_if(.., must_close)).into_iter().for_each(|group| self.divide(group));
            let is_member = |group: &Group| constant_in(group).is_some_and(|(op, _)| op == group.op);
            match (open.iter().position(is_member), access) {
                (Some(place), Some(access)) => open[place].members.extend(access.members),
                (_, access) => open.extend(access),
            }
        }
        open.into_iter().for_each(|group| self.divide(group));
    }

    /// A plain access to global or shared memory, as a group of its own.
    fn access(&self, inst: InstId) -> Option<Group> {
        let (InstKind::Op(op @ (Op::Load | Op::Store)), &[array, index, ..]) =
            (self.function.kind(inst), self.function.operands(inst))
        else {
            return None;
        };
        let mut form = Linear::of(self.function, &self.definitions, index);
        let members = vec![(std::mem::take(&mut form.constant), inst)];
        matches!(self.function.space(array), Some(Space::Global | Space::Shared)).then_some(Group {
            op,
            array,
            form,
            members,
            overwritten: Vec::new(),
        })
    }

    fn is_in_the_way(&self, inst: InstId, group: &Group) -> bool {
        let function = self.function;
        let conflicts = |nested: InstId| match function.kind(nested).effect() {
            Some(effect) if effect.has_place() => {
                (effect != Effect::Read || group.op == Op::Store)
                    && self.aliasing.may_overlap(function, group.array, function.operands(nested)[0])
            }
            effect => effect.is_some_and(|effect| effect.orders_memory() || effect == Effect::Runtime),
        };
        function.walk(&[inst]).any(conflicts) || !escapes(function, inst).is_empty()
    }

    /// Cuts a group into the longest accesses that the target can make.
    fn divide(&mut self, group: Group) {
        let (function, bytes) = (self.function, self.function.ty(group.array).bytes() as u32);
        let zeros = |&(value, factor): &(ValueId, i64)| {
            factor.trailing_zeros() + trailing_zeros(function, &self.definitions, value)
        };
        // A shared array is aligned, and its accesses must be on every chip.
        let is_shared = function.space(group.array) == Some(Space::Shared);
        let known_zeros = if is_shared || self.job.variant.has(Facts::ALIGNED) {
            group.form.terms.iter().map(zeros).min().unwrap_or(64)
        } else {
            0
        };
        let mut sorted = group.members.clone();
        sorted.sort_unstable();
        for mut run in sorted.chunk_by(|a, b| a.0.checked_add(1) == Some(b.0)) {
            while let [(first, _), ..] = *run {
                let most = ROW_ALIGNMENT as u32 / bytes;
                let aligned = 1 << known_zeros.min(first.trailing_zeros()).min(most.ilog2());
                let count = (1 << run.len().ilog2()).min(if is_shared || self.job.traits.aligns_accesses {
                    aligned
                } else {
                    most
                });
                let (taken, rest) = run.split_at(count as usize);
                run = rest;
                if count == 1 {
                    continue;
                }
                let in_order: Vec<_> = group.members.iter().filter(|member| taken.contains(member)).collect();
                let (&(constant, earliest), stays) =
                    (in_order[0], in_order[if group.op == Op::Load { 0 } else { in_order.len() - 1 }].1);
                let members: Vec<_> = taken.iter().map(|&(_, inst)| inst).collect();
                self.found.extend(members.iter().map(|&inst| (inst, None)));
                let wide =
                    Wide { members, alignment: aligned.min(count) * bytes, earliest, distance: first - constant };
                self.found.insert(stays, Some(wide));
            }
        }
    }
}

impl Wide {
    fn build(&self, cursor: &mut Cursor<'_>) {
        let function = &*cursor.function;
        let &[array, index, ..] = function.operands(self.earliest) else { unreachable!("an access has a place") };
        let results: Values = self.members.iter().flat_map(|&member| function.results(member)).copied().collect();
        let stored: Values = self.members.iter().flat_map(|&member| function.place(member).2).copied().collect();
        let index = if self.distance == 0 { index } else { cursor.add(index, self.distance) };
        cursor.at = cursor.function.location(self.earliest).cloned();
        let (op, alignment) =
            (if results.is_empty() { Op::StoreWide } else { Op::LoadWide }, cursor.number(Scalar::U32, self.alignment));
        cursor.push(InstKind::Op(op), &[&[array, index, alignment], &stored[..]].concat(), &results);
    }
}
