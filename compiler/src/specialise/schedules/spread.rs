//! Spreads an iteration's inner loops over a group of threads.
//!
//! ```text
//! for j in 0..n { sum += x[i, j]; }    becomes    for r in 0..ceil(n / 32) { part += x[i, 32 * r + lane]; }
//!                                                 sum += the parts of all 32 lanes
//! ```
//!
//! A value whose order must be kept is not divided. The threads work its terms out together, and then each takes in
//! all of them, in turn.

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::Op;

use super::exchange::Group;
use super::places::{Edge, Place, Span, thread_digits};
use super::{Site, index_at, trips};
use crate::analysis::{Recurrence, Selection, accesses, free_values, writes_shared_memory};
use crate::schedule::{Line, SharedLoop, Spread, WHOLE_ROUNDS, WHOLE_RUNS};
use crate::transform::{Cloner, Cursor, Iteration, Jam, Rules};

struct Spreader<'a> {
    site: &'a Site<'a>,
    schedule: &'a Spread,
    line: Line,
    group: Group,
    /// The thread's number in its group.
    member: ValueId,
    /// Whether it is the first of a group that has a real iteration.
    leads: ValueId,
}

/// A shared loop, as it is being built.
struct Sharer<'a> {
    of: &'a Spreader<'a>,
    shared: &'a SharedLoop,
    body: RegionId,
    params: Values,
    /// The selections among its carried values. After those, each keeps the offset of the iteration that last set it.
    selections: Vec<Selection>,
}

pub fn spread(cursor: &mut Cursor<'_>, site: &Site<'_>, schedule: &Spread) {
    let is_wide = site.has_wide_accesses(schedule.is_aligned) && site.knows(WHOLE_RUNS);
    let line = Line { run: if is_wide { schedule.line.run } else { 1 }, ..schedule.line };
    let groups = Line::new(schedule.groups, 1, 1);
    let (own, member, distance) = if schedule.lanes_follow_loops {
        let digits = thread_digits(cursor, site.thread, &[groups, line]);
        (digits[0], digits[1], 1)
    } else {
        let digits = thread_digits(cursor, site.thread, &[line, groups]);
        (digits[1], digits[0], schedule.groups)
    };

    let (mut values, (last, outer)) = (Cloner::default(), site.spans.split_last().expect("a range has an axis"));
    let place = last.places(cursor, groups, own, Edge::Repeat(1))[0];
    let indices: Values = outer.iter().map(|span| cursor.add(span.number, span.start)).chain([place.index]).collect();
    values.bind(&site.nest.indices, &indices);
    let is_first = cursor.eq(member, 0);
    let (leads, group) = (cursor.and(is_first, place.is_active), Group { threads: line.threads, distance });
    let spreader = Spreader { site, schedule, line, group, member, leads };

    let insts = site.nest.insts(cursor.function).to_vec();
    let is_together = |inst: &InstId| {
        schedule.work.outer_loops.contains(inst) || schedule.work.loops.iter().any(|shared| shared.inst == *inst)
    };
    let (together, alone) = insts.split_at(insts.iter().rposition(is_together).map_or(0, |last| last + 1));
    let mut jam = Jam { copies: vec![Iteration { values, is_active: place.is_active }] };
    jam.insts(cursor, &spreader, together);
    if alone.iter().any(|inst| schedule.work.barriers.contains(inst)) {
        cursor.effect(Op::Barrier, &[]);
    }
    cursor.when(leads, |cursor| alone.iter().for_each(|&inst| jam.copies[0].values.inst(cursor, inst)));
}

impl Rules for Spreader<'_> {
    fn special(&self, jam: &mut Jam, cursor: &mut Cursor<'_>, inst: InstId) -> Option<Values> {
        let work = &self.schedule.work;
        if work.barriers.contains(&inst) {
            cursor.effect(Op::Barrier, &[]);
        }
        if let Some(shared) = work.loops.iter().find(|shared| shared.inst == inst) {
            return Some(Sharer::new(self, cursor.function, shared).build(cursor, &jam.copies[0]));
        }
        if work.outer_loops.contains(&inst) || !writes_shared_memory(cursor.function, inst) {
            return None;
        }
        let copy = Iteration { is_active: self.leads, ..jam.copies[0].clone() };
        Some(Jam { copies: vec![copy] }.one_by_one(cursor, self, inst))
    }

    fn sees_writes(&self, value: ValueId) -> bool {
        self.site.nest.sees_writes(value)
    }
}

impl<'a> Sharer<'a> {
    fn new(of: &'a Spreader<'a>, function: &Function, shared: &'a SharedLoop) -> Self {
        let InstKind::For(body) = function.kind(shared.inst) else { unreachable!("only a `for` is shared") };
        let mut selections = Vec::new();
        for recurrence in &shared.carried {
            match recurrence {
                Recurrence::Selection(own) if !selections.contains(own) => selections.push(*own),
                _ => {}
            }
        }
        Sharer { of, shared, body, params: function.regions[body].params.clone(), selections }
    }

    /// Gives the loop's results.
    fn build(&self, cursor: &mut Cursor<'_>, outer: &Iteration) -> Values {
        let Spreader { site, schedule, line, group, .. } = *self.of;
        let operands = outer.values.values(cursor.function.operands(self.shared.inst));
        let (start, initial, most) = (operands[0], &operands[2..], site.most_trips(cursor.function, self.body));
        let extent = trips(cursor, [start, operands[1]], most);
        let first = |(&value, recurrence): (&ValueId, &Recurrence)| match *recurrence {
            Recurrence::Fold(op) if !is_idempotent(op) => cursor.identity(op, cursor.ty(value)),
            _ => value,
        };
        let mut state: Values = initial.iter().zip(&self.shared.carried).map(first).collect();
        state.extend(self.selections.iter().map(|_| cursor.number(Scalar::I64, -1)));

        let (zero, may_be_cut) = (cursor.number(Scalar::I64, 0), !site.knows(WHOLE_ROUNDS));
        let span = |number| Span { start, extent, number, length: line.length(), may_be_cut };
        state = if schedule.is_one_round {
            self.round(cursor, outer, span(zero), state)
        } else {
            let rounded_up = cursor.add(extent, line.length() - 1);
            let rounds = cursor.div(rounded_up, line.length());
            cursor.repeat([zero, rounds], &state, |cursor, round, state| {
                self.round(cursor, outer, span(round), state.into())
            })
        };

        let is_divided = |place: &usize| self.shared.carried.get(*place) != Some(&Recurrence::Ordered);
        let divided = Vec::from_iter((0..state.len()).filter(is_divided));
        if !divided.is_empty() {
            let whole = |parts: &[ValueId]| {
                let mut whole = state.clone();
                divided.iter().zip(parts).for_each(|(&place, &part)| whole[place] = part);
                whole
            };
            let parts = |whole: &[ValueId]| Values::from_iter(divided.iter().map(|&place| whole[place]));
            let combine = |cursor: &mut Cursor<'_>, a: &[ValueId], b: &[ValueId]| {
                parts(&self.combine(cursor, &whole(a), &whole(b)))
            };
            state = whole(&group.combine(cursor, site, parts(&state), &combine, !schedule.work.outer_loops.is_empty()));
        }
        let result = |((&total, &initial), recurrence): ((&ValueId, &ValueId), &Recurrence)| match *recurrence {
            Recurrence::Fold(op) if !is_idempotent(op) => cursor.op(op, &[initial, total]),
            _ => total,
        };
        state.iter().zip(initial).zip(&self.shared.carried).map(result).collect()
    }

    /// The thread's iterations of one round, which take its state on.
    fn round(&self, cursor: &mut Cursor<'_>, outer: &Iteration, span: Span, mut state: Values) -> Values {
        let (line, rules) = (self.of.line, self.of.site.nest);
        let places = span.places(cursor, line, self.of.member, Edge::Repeat(line.run));
        let copy = |place: &Place| {
            let mut values = outer.values.clone();
            values.bind(&self.params[..1], &[place.index]);
            (values, place.is_active)
        };
        let (mut jam, mut last) = (Jam { copies: Vec::new() }, None);
        for (values, own) in places.iter().map(copy) {
            // A run's copies must have one value for this, to share their guards.
            let both =
                last.filter(|&(of, _)| of == own).map_or_else(|| cursor.and(own, outer.is_active), |(_, both)| both);
            last = Some((own, both));
            jam.copies.push(Iteration { values, is_active: both });
        }
        jam.insts(cursor, rules, &self.shared.terms);
        let seen = self.take_in_order(cursor, &jam, outer, span, &mut state);

        // What no divided value reaches goes first, for all copies together, so that their loads start together.
        let (independent, dependent) = self.divide_body(cursor.function);
        jam.bind(&self.params[1..], &seen);
        jam.insts(cursor, rules, &independent);
        for (place, (copy, seen)) in
            places.iter().zip(jam.copies.into_iter().zip(seen.chunks(self.params.len().max(2) - 1)))
        {
            let mut alone = Jam { copies: vec![copy] };
            let own = |carried: usize| {
                if self.shared.carried[carried] == Recurrence::Ordered { seen[carried] } else { state[carried] }
            };
            alone.bind(&self.params[1..], &Values::from_iter((0..seen.len()).map(own)));
            alone.insts(cursor, rules, &dependent);
            self.advance(cursor, &alone.copies[0].values, span, place, &mut state);
        }
        state
    }

    /// The instructions of the body that are left after the terms: those that need not wait for the iteration before,
    /// and the rest.
    fn divide_body(&self, function: &Function) -> (Vec<InstId>, Vec<InstId>) {
        let insts = &function.regions[self.body].insts;
        let divided = self.params[1..].iter().zip(&self.shared.carried).filter(|(_, own)| **own != Recurrence::Ordered);
        let (mut late, mut is_held_up) = (Vec::from_iter(divided.map(|(&value, _)| value)), false);
        insts[..insts.len() - 1].iter().filter(|inst| !self.shared.terms.contains(inst)).partition(|&&inst| {
            // Accesses of what is written keep their order.
            let touches_written = accesses(function, &[inst])
                .any(|access| self.of.site.nest.written.contains(&function.operands(access)[0]));
            let waits =
                (is_held_up && touches_written) || free_values(function, &[inst]).iter().any(|own| late.contains(own));
            if waits {
                late.extend(function.results(inst));
                is_held_up |= touches_written;
            }
            !waits
        })
    }

    /// Takes one copy's next values into the divided part of the state.
    fn advance(&self, cursor: &mut Cursor<'_>, values: &Cloner, span: Span, place: &Place, state: &mut Values) {
        let end = *cursor.function.regions[self.body].insts.last().expect("a region has a terminator");
        let next = values.values(cursor.function.operands(end));
        for (carried, recurrence) in self.shared.carried.iter().enumerate() {
            if *recurrence != Recurrence::Ordered {
                state[carried] = cursor.select(place.is_active, next[carried], state[carried]);
            }
        }
        for (selection, position) in self.selections.iter().zip(&mut state[next.len()..]) {
            let (earlier, within) = (cursor.mul(span.number, span.length), cursor.add(place.within.0, place.within.1));
            let (offset, is_taken) =
                (cursor.add(earlier, within), cursor.and(values.value(selection.condition), place.is_active));
            *position = cursor.select(is_taken, offset, *position);
        }
    }

    /// Runs the whole round's ordered part. Gives the carried values with which each copy's own iteration began.
    fn take_in_order(
        &self,
        cursor: &mut Cursor<'_>,
        jam: &Jam,
        outer: &Iteration,
        span: Span,
        state: &mut Values,
    ) -> Values {
        let (function, line, carried) = (&*cursor.function, self.of.line, self.params.len() - 1);
        let mut seen = Values::from(state[..carried].repeat(jam.copies.len()));
        let ordered = Vec::from_iter((0..carried).filter(|&own| self.shared.carried[own] == Recurrence::Ordered));
        if ordered.is_empty() {
            return seen;
        }
        let next =
            Values::from(function.operands(*function.regions[self.body].insts.last().expect("it has a terminator")));
        let mut terms = free_values(function, &self.shared.in_order);
        terms.extend(ordered.iter().map(|&own| next[own]));
        terms.retain(|value| self.shared.terms.iter().any(|&inst| function.results(inst).contains(value)));

        let (first, earlier) =
            (self.of.group.first(cursor, self.of.site, self.of.group.distance), cursor.mul(span.number, span.length));
        for within in 0..line.length() {
            let member = within / line.run % line.threads;
            let copy = (within / (line.run * line.threads) * line.run + within % line.run) as usize;
            let (lane, offset) = (cursor.add(first, member * self.of.group.distance), cursor.add(earlier, within));
            let mut values = outer.values.clone();
            values.bind(&self.params, &[index_at(cursor, span.start, offset)]);
            values.bind(&self.params[1..], state);
            for &term in &terms {
                values.bind(&[term], &[cursor.op(Op::WaveShuffle, &[jam.copies[copy].values.value(term), lane])]);
            }
            self.shared.in_order.iter().for_each(|&inst| values.inst(cursor, inst));
            let is_own = cursor.eq(self.of.member, member);
            let exists = if span.may_be_cut { cursor.lt(offset, span.extent) } else { cursor.function.intern(true) };
            for &own in &ordered {
                seen[copy * carried + own] = cursor.select(is_own, state[own], seen[copy * carried + own]);
                state[own] = cursor.select(exists, values.value(next[own]), state[own]);
            }
        }
        seen
    }

    /// Two threads' states as one.
    fn combine(&self, cursor: &mut Cursor<'_>, a: &[ValueId], b: &[ValueId]) -> Values {
        let carried = self.shared.carried.len();
        let second_wins = |(place, selection): (usize, &Selection)| {
            let positions = [b[carried + place], a[carried + place]];
            let Some((key, comparison)) = selection.key else { return cursor.op(Op::Gt, &positions) };
            // Of equal keys, a strict comparison keeps the first, and another the last.
            let order = if matches!(comparison, Op::Lt | Op::Gt) { Op::Lt } else { Op::Gt };
            let strict = if matches!(comparison, Op::Lt | Op::Le) { Op::Lt } else { Op::Gt };
            let (is_better, is_equal) = (cursor.op(strict, &[b[key], a[key]]), cursor.eq(b[key], a[key]));
            let has_precedence = cursor.op(order, &positions);
            let wins_tie = cursor.and(is_equal, has_precedence);
            cursor.or(is_better, wins_tie)
        };
        let winners: Values = self.selections.iter().enumerate().map(second_wins).collect();
        let of = |place: usize| {
            let selection = match self.shared.carried.get(place) {
                Some(Recurrence::Ordered) => return a[place],
                Some(&Recurrence::Fold(op)) => return cursor.op(op, &[a[place], b[place]]),
                Some(Recurrence::Selection(own)) => self.selections.iter().position(|other| other == own),
                None => Some(place - carried),
            };
            cursor.select(winners[selection.expect("each is listed")], b[place], a[place])
        };
        (0..a.len()).map(of).collect()
    }
}

/// Whether a value may be taken in many times, so that each thread can start from it.
fn is_idempotent(combiner: Op) -> bool {
    matches!(combiner, Op::Min | Op::Max | Op::And | Op::Or)
}
