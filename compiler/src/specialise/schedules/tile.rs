//! Gives each thread a box of iterations, interleaved, so that what several of them load or work out is done once.

use wavefit_ir::function::{InstId, ValueId, Values};
use wavefit_ir::op::Op;

use super::places::{Edge, Place, thread_digits};
use super::{Site, equal_elements, matrices, neighbours, staging};
use crate::analysis::with_sources;
use crate::schedule::{Line, Sharing, Tile, WHOLE_RUNS};
use crate::transform::{Cloner, Cursor, Iteration, Jam, Rules, needs_guard};

pub struct Tiler<'a> {
    pub site: &'a Site<'a>,
    pub schedule: &'a Tile,
    /// Along each axis.
    pub edges: Vec<Edge>,
    /// For each copy, its place along each axis.
    pub places: Vec<Vec<Place>>,
    /// Whether a run of neighbours in memory can be one access.
    pub is_wide: bool,
}

/// A copy for each combination of places, of which the last axis's vary fastest.
pub fn combinations(axes: &[Vec<Place>]) -> Vec<Vec<Place>> {
    axes.iter().fold(vec![Vec::new()], |earlier, own| {
        earlier.iter().flat_map(|earlier| own.iter().map(move |&place| [&earlier[..], &[place]].concat())).collect()
    })
}

pub fn tile(cursor: &mut Cursor<'_>, site: &Site<'_>, schedule: &Tile) {
    let is_staged = matches!(schedule.sharing, Sharing::Transposed(..) | Sharing::Operands(..) | Sharing::Matrices(_));
    let is_wide = site.has_wide_accesses(schedule.is_aligned) && (site.knows(WHOLE_RUNS) || !is_staged);
    let mut lines = schedule.lines.clone();
    // An operand's runs are those of its loads from shared memory.
    if !is_wide && !matches!(schedule.sharing, Sharing::Operands(..)) {
        lines.last_mut().into_iter().for_each(|line| line.run = 1);
    }
    let edge = |(axis, line): (usize, &Line)| match is_staged {
        true => Edge::Repeat(if is_wide { schedule.longest_run(axis) } else { 1 }),
        false if axis == lines.len() - 1 && site.knows(WHOLE_RUNS) => Edge::Repeat(line.run),
        false => Edge::Shift,
    };
    let (edges, digits) =
        (Vec::from_iter(lines.iter().enumerate().map(edge)), thread_digits(cursor, site.thread, &lines));
    let along = |axis: usize| match &schedule.sharing {
        Sharing::Matrices(own) if let Some(side) = own.axes.iter().position(|&own| own == axis) => {
            site.spans[axis].places_by(cursor, own.sum_side(side), site.thread, edges[axis])
        }
        _ => site.spans[axis].places(cursor, lines[axis], digits[axis], edges[axis]),
    };
    let axes = Vec::from_iter((0..lines.len()).map(along));
    let places = combinations(&axes);

    let mut jam = Jam { copies: Vec::new() };
    for (copy, own) in places.iter().enumerate() {
        let mut values = Cloner::default();
        values.bind(&site.nest.indices, &Values::from_iter(own.iter().map(|place| place.index)));
        let is_as_last = copy > 0 && places[copy - 1].iter().zip(own).all(|(a, b)| a.is_active == b.is_active);
        let is_active = match jam.copies.last() {
            Some(last) if is_as_last => last.is_active,
            _ => all_hold(cursor, own.iter().map(|place| place.is_active)),
        };
        jam.copies.push(Iteration { values, is_active });
    }
    let tiler = Tiler { site, schedule, edges, places, is_wide };
    if is_staged || site.spans.iter().all(|span| !span.may_be_cut) {
        return tiler.body(cursor, jam);
    }
    // With no barrier to come to, a wave that has no iteration can leave. A run that has one has its last.
    let last_of_first_run = |axis: usize| axes[axis][lines[axis].run as usize - 1].is_active;
    let has_any = all_hold(cursor, (0..lines.len()).map(last_of_first_run));
    let is_needed = cursor.op(Op::WaveAny, &[has_any]);
    cursor.when(is_needed, |cursor| tiler.body(cursor, jam.clone()));
}

fn all_hold(cursor: &mut Cursor<'_>, conditions: impl Iterator<Item = ValueId>) -> ValueId {
    let always = cursor.function.intern(true);
    conditions.filter(|&own| own != always).reduce(|all, own| cursor.and(all, own)).unwrap_or(always)
}

impl Tiler<'_> {
    fn body(&self, cursor: &mut Cursor<'_>, mut jam: Jam) {
        let mut insts = self.site.nest.insts(cursor.function).to_vec();
        let together: Vec<InstId> = match &self.schedule.sharing {
            Sharing::Neighbours(all) => {
                let first = with_sources(cursor.function, &insts, all.iter().map(|neighbour| neighbour.of));
                insts.sort_by_key(|inst| !first.contains(inst));
                all.iter().map(|neighbour| neighbour.load).collect()
            }
            Sharing::Transposed(staged) => {
                staging::transpose(cursor, self, &mut jam, staged);
                insts.retain(|&inst| staged.iter().all(|own| cursor.function.results(inst) != [own.value]));
                Vec::new()
            }
            Sharing::Operands(_, loops) => loops.iter().map(|&(inst, _)| inst).collect(),
            Sharing::Matrices(own) => own.loops.iter().map(|own| own.inst).collect(),
            Sharing::EqualElements(atomics) => atomics.clone(),
        };
        let apart = insts.iter().rposition(|inst| together.contains(inst)).map_or(0, |last| last + 1);
        let unguarded = insts[apart..].iter().take_while(|&&inst| !needs_guard(cursor.function, self, inst)).count();
        let (first, rest) = insts.split_at(apart + unguarded);
        jam.insts(cursor, self, first);

        // Nearly every thread has all its iterations, and then needs one test for them all.
        let corners = [&self.places[0], &self.places[self.places.len() - 1]];
        let is_whole = all_hold(cursor, corners.into_iter().flatten().map(|place| place.is_active));
        let is_sure = cursor.known(is_whole).is_some();
        cursor.branch(is_whole, |cursor, holds| {
            let (mut jam, always) = (jam.clone(), cursor.function.intern(true));
            jam.copies.iter_mut().filter(|_| holds).for_each(|copy| copy.is_active = always);
            jam.insts(cursor, self.site.nest, if holds || !is_sure { rest } else { &[] });
            Values::new()
        });
    }
}

impl Rules for Tiler<'_> {
    fn special(&self, jam: &mut Jam, cursor: &mut Cursor<'_>, inst: InstId) -> Option<Values> {
        match &self.schedule.sharing {
            Sharing::Neighbours(all) => {
                let neighbour = all.iter().find(|neighbour| neighbour.load == inst && self.is_wide)?;
                Some(neighbours::hand_over(cursor, self, jam, neighbour))
            }
            Sharing::Transposed(..) => None,
            Sharing::Operands(depth, loops) => {
                let (_, staged) = loops.iter().find(|(own, _)| *own == inst)?;
                Some(staging::contract(cursor, self, jam, inst, staged, *depth))
            }
            Sharing::Matrices(own) => {
                let products = own.loops.iter().find(|own| own.inst == inst)?;
                Some(matrices::sum_products(cursor, self, jam, own, products))
            }
            Sharing::EqualElements(atomics) => {
                atomics.contains(&inst).then(|| equal_elements::combine(cursor, self.site, jam, inst))
            }
        }
    }

    fn sees_writes(&self, value: ValueId) -> bool {
        self.site.nest.sees_writes(value)
    }
}
