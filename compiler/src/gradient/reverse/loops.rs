//! Reverses a serial loop, an iteration at a time from the last.
//!
//! Its state is the carried values and the memory that partial derivatives need. A sum needs none, and so stores nothing.
//! Any other loop gets each iteration's state from [`Checkpoints`]. One that can be left early first runs to count its
//! iterations.

use hashbrown::HashSet;
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::checkpoints::Checkpoints;
use super::log::assert;
use super::state::Saved;
use super::sums::is_sum;
use super::{Reverser, pairs};
use crate::analysis::has_effect;
use crate::gradient::arrays;
use crate::gradient::slice::Slice;
use crate::gradient::structure::Trip;
use crate::transform::Cursor;

/// A loop, with what is needed to run its iterations again.
struct Rerun<'a> {
    trip: Trip<'a>,
    slice: Slice<'a>,
    /// The carried values that are needed, and what they become.
    params: Values,
    nexts: Values,
}

/// Those of some values whose places among `params` have a property.
fn picked(values: &[ValueId], params: &[ValueId], has: impl Fn(ValueId) -> bool) -> Values {
    pairs(values, params).filter(|&(_, param)| has(param)).map(|(value, _)| value).collect()
}

impl<'a> Reverser<'a> {
    pub(super) fn serial_loop(&mut self, cursor: &mut Cursor<'_>, inst: InstId, body: RegionId) {
        self.keep_for_transpose(cursor, inst);
        let (trip, slice) = (Trip::of(self.source, inst, body), self.demands.slice(&[inst]));
        let [params, nexts, firsts] =
            [trip.params, trip.nexts, trip.firsts].map(|values| picked(values, trip.params, |own| slice.needs(own)));
        let (state, firsts) = (self.state(inst, &slice), self.replay.values(&firsts));
        let most =
            trip.range.map(|[_, start, end]| arrays::extent(cursor, [start, end].map(|own| self.replay.value(own))));
        let checkpoints =
            (!state.is_empty() || !params.is_empty()).then(|| Checkpoints::new(cursor, state, &firsts, most));
        let rerun = Rerun { trip, slice, params, nexts };
        let trips = match (most, &checkpoints) {
            (Some(most), _) if rerun.trip.exit.is_none() => most,
            (_, Some(checkpoints)) => self.count_trips(cursor, &rerun, &checkpoints.memory, most, &firsts),
            (_, None) => {
                let nothing = self.save_only(cursor, inst, &rerun.slice);
                self.count_trips(cursor, &rerun, &nothing, most, &firsts)
            }
        };
        self.check_uniform(cursor, inst, &rerun.trip, trips);
        self.reverse_trips(cursor, inst, &rerun, checkpoints.as_ref(), trips);
    }

    fn reverse_trips(
        &mut self,
        cursor: &mut Cursor<'_>,
        inst: InstId,
        rerun: &Rerun<'_>,
        checkpoints: Option<&Checkpoints>,
        trips: ValueId,
    ) {
        let (source, trip, activity) = (self.source, &rerun.trip, self.activity);
        let (results, is_active) = (source.results(inst), |value| activity.is_active(value));
        // The adjoint of a sum is the same in every iteration, and so is not carried.
        let sums = picked(trip.params, trip.params, |own| is_active(own) && is_sum(source, self.tree, inst, own));
        let [summed, sum_firsts, sum_results] =
            [trip.nexts, trip.firsts, results].map(|own| picked(own, trip.params, |param| sums.contains(&param)));
        let sum_adjoints = self.take(cursor, &sum_results);

        // A `for` gives what its last iteration hands on. A `loop` gives what its test does, and hands nothing on there.
        let [params, mut handed, firsts, mut given] = [trip.params, trip.nexts, trip.firsts, results]
            .map(|values| picked(values, trip.params, |own| is_active(own) && !sums.contains(&own)));
        if let (None, Some((_, left))) = (trip.range, trip.exit) {
            handed.extend(picked(left, results, is_active));
            given = params.iter().copied().chain(picked(results, results, is_active)).collect();
        }
        let (loads, mut captured) = (self.invariant_loads(inst, trip), self.captured(inst));
        captured.extend(loads.iter().map(|&load| source.results(load)[0]));
        let (seeded, wanted) = ([&captured[..], &handed].concat(), [&captured[..], &params].concat());
        let (mut carried, zero) = (self.take(cursor, &[&captured[..], &given].concat()), cursor.number(Scalar::I64, 0));
        carried.push(zero);

        self.postponed.extend(&loads);
        let (last, is_ordered) =
            (cursor.sub(trips, 1), checkpoints.is_some() || !handed.is_empty() || self.writes_in_order(inst));
        let adjoints = cursor.repeat([zero, trips], &carried, |cursor, done, carried| {
            let (target, mut top) = (if is_ordered { cursor.sub(last, done) } else { done }, carried[seeded.len()]);
            if let Some(checkpoints) = checkpoints {
                let found = checkpoints.seek(cursor, top, target, &mut |cursor, number, values| {
                    self.advance(cursor, rerun, &checkpoints.memory, number, values)
                });
                self.replay.bind(&rerun.params, &found[1..]);
                top = found[0];
            }
            self.bind_index(cursor, trip, target);
            let seeds = Vec::from_iter(pairs(&seeded, carried).chain(pairs(&summed, &sum_adjoints)));
            let mut next = self.nested(cursor, trip.insts, &seeds, &wanted);
            next.extend(seeded[wanted.len()..].iter().map(|&value| cursor.function.zero(cursor.ty(value))));
            next.push(top);
            next
        });
        for (value, adjoint) in
            pairs(&[&captured[..], &firsts].concat(), &adjoints).chain(pairs(&sum_firsts, &sum_adjoints))
        {
            self.accumulate(cursor, value, adjoint);
        }
        // Only a loop that runs has indices that are known to be in bounds.
        let has_run = cursor.lt(zero, trips);
        cursor.when(has_run, |cursor| loads.iter().for_each(|&load| self.backwards(cursor, load)));
        self.postponed.retain(|load| !loads.contains(load));
    }

    /// The loads that every iteration makes of one element, which the loop does not write.
    fn invariant_loads(&self, inst: InstId, trip: &Trip<'_>) -> Vec<InstId> {
        let (source, tree) = (self.source, self.tree);
        let is_invariant = |&load: &InstId| {
            source.kind(load) == InstKind::Op(Op::Load)
                && self.demands.involves(load)
                && source.operands(load).iter().all(|&own| !tree.is_defined_in(own, inst))
                && tree.writes(tree.class(source.operands(load)[0]), tree.span(inst)).next().is_none()
        };
        // After a barrier another thread may take the sum.
        trip.insts.iter().copied().filter(|load| !tree.has_barrier(inst) && is_invariant(load)).collect()
    }

    /// Whether adjoints may pass from one iteration to another through memory.
    fn writes_in_order(&self, inst: InstId) -> bool {
        let (source, involved) =
            (self.source, self.tree.nested(inst).iter().filter(|&&own| self.demands.involves(own)));
        let class = |access: InstId| self.tree.class(source.operands(access)[0]);
        let loads = involved.clone().filter(|&&own| source.kind(own) == InstKind::Op(Op::Load));
        let loaded = HashSet::<_>::from_iter(loads.map(|&load| class(load)));
        involved.copied().any(|own| match source.kind(own).effect() {
            Some(Effect::Write) => !self.tree.is_defined_in(source.operands(own)[0], inst),
            Some(Effect::Atomic) => loaded.contains(&class(own)),
            _ => false,
        })
    }

    fn bind_index(&mut self, cursor: &mut Cursor<'_>, trip: &Trip<'_>, number: ValueId) {
        if let Some([index, start, _]) = trip.range {
            let offset = cursor.cast(number, self.source.ty(index));
            let own = cursor.add(offset, self.replay.value(start));
            self.replay.bind(&[index], &[own]);
        }
    }

    /// Runs the iteration of a number again.
    fn advance(
        &mut self,
        cursor: &mut Cursor<'_>,
        rerun: &Rerun<'_>,
        saved: &Saved,
        number: ValueId,
        values: &[ValueId],
    ) -> Values {
        self.bind_index(cursor, &rerun.trip, number);
        self.replay.bind(&rerun.params, values);
        self.run(cursor, rerun.trip.insts, &rerun.slice, saved);
        self.replay.values(&rerun.nexts)
    }

    /// Runs the loop, and gives how many iterations it starts.
    fn count_trips(
        &mut self,
        cursor: &mut Cursor<'_>,
        rerun: &Rerun<'_>,
        saved: &Saved,
        most: Option<ValueId>,
        firsts: &[ValueId],
    ) -> ValueId {
        let firsts = [&[cursor.number(Scalar::I64, 0)], firsts].concat();
        let params = cursor.new_values(&firsts);
        let inside = &mut cursor.nested(&params);
        let (body, number) = (inside.region, params[0]);
        if let Some(most) = most {
            let is_done = inside.binary(Op::Ge, number, most);
            inside.leave_if(is_done, InstKind::Break(body), &[number]);
        }
        let (values, next) = (self.advance(inside, rerun, saved, number, &params[1..]), inside.add(number, 1));
        if let Some((leaves, _)) = rerun.trip.exit {
            inside.leave_if(self.replay.value(leaves), InstKind::Break(body), &[next]);
        }
        inside.push(InstKind::Continue(body), &[&[next], &values[..]].concat(), &[]);
        let trips = cursor.function.new_scalar(Scalar::I64);
        cursor.push(InstKind::Loop(body), &firsts, &[trips]);
        trips
    }

    /// Threads that meet in a loop's first iterations would not meet backwards if some had more.
    fn check_uniform(&self, cursor: &mut Cursor<'_>, inst: InstId, trip: &Trip<'_>, trips: ValueId) {
        let Some(task) = self.tree.task(inst).filter(|_| has_effect(self.source, &[inst], Effect::is_cooperative))
        else {
            return;
        };
        let is_fixed =
            |[_, start, end]: [ValueId; 3]| [start, end].iter().all(|&own| !self.tree.is_defined_in(own, task));
        if trip.exit.is_some() || !trip.range.is_some_and(is_fixed) {
            let is_of_block = has_effect(self.source, &[inst], |effect| effect == Effect::Block);
            let most = cursor.op(if is_of_block { Op::BlockMax } else { Op::WaveMax }, &[trips]);
            let agrees = cursor.eq(most, trips);
            assert(
                cursor,
                agrees,
                "the gradient needs threads that cooperate in this loop to have equally many iterations",
            );
        }
    }
}
