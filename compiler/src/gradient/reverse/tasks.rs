//! Reverses what threads do alone: a parallel loop, or a branch or a loop between those.
//!
//! This is where a thread gets its [`Log`]. A short one with a constant bound is private. For any other the task runs once
//! more, to count each thread's entries, and the logs are parts of a temporary of just that length.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::log::{Entries, Log};
use super::stencils::Stencils;
use super::transposes::Transpose;
use super::{Reverser, pairs};
use crate::analysis::Ownership;
use crate::gradient::arrays::{self, TEMPORARY, store};
use crate::gradient::slice::Slice;
use crate::gradient::tree::Tree;
use crate::transform::{Cursor, access_plainly};

/// The entries that a private log may have.
const MOST_PRIVATE_ENTRIES: u64 = 32;
/// Serial code copies an array of up to this many bytes, as it does its own.
const MOST_COPIED_BYTES: u64 = 256;

pub struct Task {
    pub inst: InstId,
    /// The numbers of its `block(...)`.
    pub block: Values,
    /// The place of the iteration at hand in its range.
    pub position: Values,
    /// The arrays in whose adjoints two threads may add to one element.
    pub contended: HashSet<ValueId>,
    /// The loads whose adjoints another loop adds.
    pub elsewhere: HashSet<InstId>,
    pub stencils: Stencils,
    pub transposes: Vec<Transpose>,
    pub log: Option<Log>,
}

impl Task {
    pub fn new(inst: InstId) -> Task {
        let (block, position, contended, elsewhere, stencils, transposes, log) = Default::default();
        Task { inst, block, position, contended, elsewhere, stencils, transposes, log }
    }

    /// Whether writes to an array are undone by the log, and not from a copy.
    pub fn logs(&self, source: &Function, tree: &Tree, array: ValueId) -> bool {
        if tree.is_defined_in(array, self.inst) {
            return source.space(array) == Some(Space::Shared);
        }
        let is_constant = source.dims(array).iter().all(|&dim| source.constant(dim).is_some());
        tree.launches(self.inst) || !is_constant || source.array_bytes(array) > MOST_COPIED_BYTES
    }

    /// Has the whole block zero a shared array.
    pub fn zero_shared(&self, cursor: &mut Cursor<'_>, array: ValueId) {
        let ([mut thread, mut threads], dims) =
            ([0, 1].map(|own| cursor.number(Scalar::I64, own)), Values::from(cursor.function.dims(array)));
        let count = dims.iter().fold(threads, |count, &dim| cursor.mul(count, dim));
        for (axis, &length) in self.block.iter().enumerate() {
            let axis = cursor.number(Scalar::I64, axis as i64);
            let (before, id) = (cursor.mul(thread, length), cursor.op(Op::ThreadId, &[axis]));
            (thread, threads) = (cursor.add(before, id), cursor.mul(threads, length));
        }
        cursor.stride([thread, count], threads, |cursor, mut number| {
            let mut place = Values::from_slice(&[array]);
            for &dim in dims.iter().rev() {
                place.insert(1, cursor.rem(number, dim));
                number = cursor.div(number, dim);
            }
            let zero = cursor.function.zero(cursor.ty(array));
            store(cursor, &place, zero);
        });
        cursor.effect(Op::Barrier, &[]);
    }
}

/// What a task's log must have room for.
struct Demand {
    /// The writes and barriers that may be entries.
    sites: HashSet<InstId>,
    arrays: Values,
    /// How often one thread passes them, if that is known to be little.
    bound: Option<u64>,
}

impl<'a> Reverser<'a> {
    fn demand(&self, task: &Task, slice: &Slice<'_>) -> Demand {
        let (source, tree) = (self.source, self.tree);
        let writes = slice.writes(task.inst).filter(|&write| task.logs(source, tree, source.operands(write)[0]));
        let mut sites = Vec::from_iter(writes.chain(tree.barriers(tree.span(task.inst))));
        // What the body of a parallel loop overwrites itself is kept in values.
        sites.retain(|&site| tree.parent(site) != tree.task(site));
        let trips = |inst: InstId| match source.kind(inst) {
            InstKind::For(_) => source.constant_extent([0, 1].map(|bound| source.operands(inst)[bound])),
            InstKind::Loop(_) => None,
            _ => Some(1),
        };
        let passes = |&site: &InstId| {
            let mut around = tree.ancestors(site).take_while(|&own| tree.span(own).start >= tree.span(task.inst).start);
            around.try_fold(1u64, |passes, own| passes.checked_mul(trips(own)?))
        };
        let bound = sites.iter().try_fold(0u64, |sum, site| sum.checked_add(passes(site)?));
        Demand {
            arrays: sites.iter().filter_map(|&site| source.operands(site).first().copied()).collect(),
            bound: bound.filter(|&bound| bound <= MOST_PRIVATE_ENTRIES),
            sites: sites.into_iter().collect(),
        }
    }

    fn private_log(cursor: &mut Cursor<'_>, demand: &Demand) -> Option<Log> {
        let bound = demand.bound.filter(|_| !demand.sites.is_empty())?;
        let [first, count] = [0, bound.max(1)].map(|number| cursor.number(Scalar::I64, number));
        let entries = Entries::declare(cursor, &demand.arrays, count, Space::Private);
        Some(Log::new(cursor, entries, first, None))
    }

    /// Runs instructions, and gives how many entries they would log.
    fn count_entries(
        &mut self,
        cursor: &mut Cursor<'_>,
        insts: &[InstId],
        slice: &Slice<'_>,
        demand: &Demand,
    ) -> ValueId {
        let count = cursor.local("entries", Space::Private, Scalar::I64, 1);
        let [first, one] = [0, 1].map(|number| cursor.number(Scalar::I64, number));
        self.replay.insts(cursor, insts, slice, &mut |cursor, inst, _| {
            if demand.sites.contains(&inst) {
                access_plainly(cursor, Op::AtomicAdd, &[count, first, one]);
            }
            false
        });
        cursor.load(count, 0)
    }

    pub(super) fn serial_task(&mut self, cursor: &mut Cursor<'_>, inst: InstId) {
        let mut task = Task::new(inst);
        let slice = self.demands.slice(&[inst]);
        let demand = self.demand(&task, &slice);
        task.log = Self::private_log(cursor, &demand);
        if demand.bound.is_none() {
            let saved = self.save_only(cursor, inst, &slice);
            let (first, count) = (cursor.number(Scalar::I64, 0), self.count_entries(cursor, &[inst], &slice, &demand));
            saved.restore_only(cursor);
            let entries = Entries::declare(cursor, &demand.arrays, count, TEMPORARY);
            task.log = Some(Log::new(cursor, entries, first, Some(count)));
        }
        self.task = Some(task);
        self.backwards(cursor, inst);
        self.task = None;
    }

    /// Settles how a parallel loop with these operands adds the adjoints of its loads.
    fn plan(&self, cursor: &mut Cursor<'_>, inst: InstId, body: RegionId, operands: &[ValueId]) -> Task {
        let (source, tree, definitions) = (self.source, self.tree, &self.definitions);
        let (bounds, rest) = operands.split_at(2 * source.regions[body].params.len());
        let extents = Values::from_iter(bounds.as_chunks().0.iter().map(|&own| arrays::extent(cursor, own)));
        let (mut stencils, transposes) =
            (Stencils::new(bounds.as_chunks().0, &extents), self.transposes(cursor, body, &extents));
        let (elsewhere, mut loads) =
            (HashSet::from_iter(transposes.iter().flat_map(Transpose::loads)), HashMap::<_, Vec<InstId>>::new());
        for &own in tree.nested(inst).iter().filter(|&own| !elsewhere.contains(own)) {
            if source.kind(own) == InstKind::Op(Op::Load) && self.demands.involves(own) {
                loads.entry(tree.class(source.operands(own)[0])).or_default().push(own);
            }
        }
        let ownership = Ownership::of(source, definitions, inst).expect("it is a parallel loop");
        loads.retain(|class, own| {
            class.is_none() || !(ownership.is_one_to_one(own) || stencils.add(source, tree, definitions, body, own))
        });
        let is_private = |array| source.space(array) == Some(Space::Private) && tree.is_defined_in(array, inst);
        let contended =
            loads.values().flatten().map(|&load| source.operands(load)[0]).filter(|&own| !is_private(own)).collect();
        Task { block: rest[1..].into(), contended, elsewhere, stencils, transposes, ..Task::new(inst) }
    }

    pub(super) fn parallel(&mut self, cursor: &mut Cursor<'_>, inst: InstId, body: RegionId) {
        let (source, operands) = (self.source, self.replay.values(self.source.operands(inst)));
        let (params, insts) = (&source.regions[body].params, &source.regions[body].insts);
        let axes = Vec::from_iter(params.iter().copied().zip(operands.as_chunks().0.iter().copied()));
        let (insts, mut task) = (&insts[..insts.len() - 1], self.plan(cursor, inst, body, &operands));
        let slice = self.demands.slice(&[inst]);
        let demand = self.demand(&task, &slice);

        // A thread that must see its own atomics makes them plain, to undo them. No thread may read an element that others
        // contend for, so it does no harm that those are spoilt until the copy comes back.
        let spoils = slice.writes(inst).any(|write| source.kind(write).effect() == Some(Effect::Atomic));
        let saved = (spoils || demand.bound.is_none()).then(|| self.save_only(cursor, inst, &slice));
        let shares =
            demand.bound.is_none().then(|| self.share_log(cursor, (&operands, params, insts), &slice, &demand));
        saved.iter().filter(|_| shares.is_some()).for_each(|saved| saved.restore_only(cursor));

        let captured = self.captured(inst);
        let declare = |&value: &ValueId| arrays::declare(cursor, "sum".into(), cursor.ty(value), &[], Space::Private);
        let sums = Values::from_iter(captured.iter().map(declare));
        arrays::parallel(cursor, &operands, params.len(), |cursor, indices| {
            task.log = Self::private_log(cursor, &demand);
            if let Some((entries, shares)) = shares {
                let own = arrays::iteration_number(cursor, &operands, indices);
                let [first, end] = shares.map(|bounds| cursor.op(Op::Load, &[bounds, own]));
                task.log = Some(Log::new(cursor, entries, first, Some(end)));
            }
            task.position = indices.iter().zip(&axes).map(|(&index, axis)| cursor.sub(index, axis.1[0])).collect();
            self.task = Some(task);
            self.replay.bind(params, indices);
            let parts = self.nested(cursor, insts, &[], &captured);
            for (sum, part) in pairs(&sums, &parts) {
                if cursor.known(part) != Some(0) {
                    cursor.op(Op::AtomicAdd, &[sum, part]);
                }
            }
        });
        if let Some(task) = self.task.take() {
            task.stencils.gather(cursor, self.tree.are_apart, |array| self.shadows[&array]);
            task.transposes.iter().for_each(|own| self.run_transpose(cursor, inst, &axes, own));
        }
        saved.iter().filter(|_| spoils).for_each(|saved| saved.restore_only(cursor));
        for (value, sum) in pairs(&captured, &sums) {
            let sum = cursor.op(Op::Load, &[sum]);
            self.accumulate(cursor, value, sum);
        }
    }

    /// Runs a parallel loop to count its entries. Gives room for them, and arrays with each iteration's first and its end.
    fn share_log(
        &mut self,
        cursor: &mut Cursor<'_>,
        (operands, params, insts): (&[ValueId], &[ValueId], &[InstId]),
        slice: &Slice<'_>,
        demand: &Demand,
    ) -> (Entries, [ValueId; 2]) {
        let one = cursor.number(Scalar::I64, 1);
        let iterations = operands.as_chunks().0[..params.len()].iter().fold(one, |count, &bounds| {
            let length = arrays::extent(cursor, bounds);
            cursor.mul(count, length)
        });
        let total = arrays::declare(cursor, "log_total".into(), Scalar::I64, &[], Space::Private);
        let shares = ["log_firsts", "log_ends"]
            .map(|name| arrays::declare(cursor, name.into(), Scalar::I64, &[iterations], TEMPORARY));
        arrays::parallel(cursor, operands, params.len(), |cursor, indices| {
            self.replay.bind(params, indices);
            let count = self.count_entries(cursor, insts, slice, demand);
            let first = cursor.op(Op::AtomicAdd, &[total, count]);
            let (own, end) = (arrays::iteration_number(cursor, operands, indices), cursor.add(first, count));
            pairs(&shares, &[first, end]).for_each(|(bounds, bound)| store(cursor, &[bounds, own], bound));
        });
        let total = cursor.op(Op::Load, &[total]);
        (Entries::declare(cursor, &demand.arrays, total, TEMPORARY), shares)
    }
}
