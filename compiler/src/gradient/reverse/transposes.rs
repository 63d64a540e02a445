//! Gives the adjoints of an inner sum's loads a loop of their own, where many iterations read each element.
//!
//! ```text
//! parallel for i in 0..m {                       parallel for i in 0..m { seeds[i] = y_adjoint[i]; ... }
//!     for j in 0..n { s += a[i, j] * x[j]; }     parallel for (j, i) in (0..n, 0..m) {
//!     y[i] = s;                                      atomic_add(x_adjoint[j], seeds[i] * a[i, j]);
//! }                                              }
//! ```
//!
//! The atomics' element then does not follow the last axes, and the compiler's mappings make a reduction of that. The first
//! loop leaves in temporaries what the sum's body takes from it.

use hashbrown::HashSet;
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, NO_GRID_CAP, RegionId, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::sums::is_sum;
use super::tasks::Task;
use super::{Reverser, pairs};
use crate::analysis::{Linear, accesses, free_values, has_effect};
use crate::gradient::arrays::{self, TEMPORARY};
use crate::gradient::structure::Trip;
use crate::transform::Cursor;

/// Each set of indices costs another run of the body.
const MOST_GROUPS: usize = 3;

/// A sum in the body of a parallel loop.
pub struct Transpose {
    inst: InstId,
    body: RegionId,
    /// The loads, by the indices that they follow.
    groups: Vec<(Values, Vec<InstId>)>,
    /// What the body takes from its iteration of the parallel loop, and the sums, each with its temporary.
    inputs: Vec<(ValueId, ValueId)>,
    sums: Vec<(ValueId, ValueId)>,
}

impl Transpose {
    pub fn loads(&self) -> impl Iterator<Item = InstId> {
        self.groups.iter().flat_map(|(_, loads)| loads).copied()
    }
}

impl Reverser<'_> {
    /// Finds those of a parallel loop, whose range has these lengths, and declares their temporaries.
    pub(super) fn transposes(&self, cursor: &mut Cursor<'_>, body: RegionId, extents: &[ValueId]) -> Vec<Transpose> {
        let region = &self.source.regions[body];
        region.insts.iter().filter_map(|&inst| self.transpose(cursor, inst, &region.params, extents)).collect()
    }

    fn transpose(
        &self,
        cursor: &mut Cursor<'_>,
        inst: InstId,
        outer: &[ValueId],
        extents: &[ValueId],
    ) -> Option<Transpose> {
        let (source, tree, task) = (self.source, self.tree, self.tree.task(inst)?);
        let InstKind::For(body) = source.kind(inst) else { return None };
        let (trip, slice) = (Trip::of(source, inst, body), self.demands.slice(&[inst]));
        let [index, start, end] = trip.range.filter(|_| self.demands.involves(inst) && trip.exit.is_none())?;
        let is_inner = |value| tree.is_defined_in(value, task);
        // Its iterations must be free to run anywhere, and after the whole loop.
        let is_movable = |access: InstId| {
            let array = source.operands(access)[0];
            !(slice.keeps(access) || self.demands.involves(access))
                || (!is_inner(array) && tree.writes(tree.class(array), tree.span(task)).next().is_none())
        };
        let is_summed = |&param: &ValueId| {
            !slice.needs(param) && (!self.activity.is_active(param) || is_sum(source, tree, inst, param))
        };
        let is_free = source.ty(index) == Scalar::I64
            && !(is_inner(start) || is_inner(end) || has_effect(source, &[inst], Effect::needs_block))
            && accesses(source, &[inst]).all(is_movable)
            && trip.params.iter().all(is_summed);

        let mut groups = Vec::<(Values, Vec<InstId>)>::new();
        for load in accesses(source, &[inst]).filter(|&own| is_free && self.demands.involves(own)) {
            let terms = source.place(load).1.iter().flat_map(|&own| Linear::of(source, &self.definitions, own).terms);
            let mut followed = Values::from_iter(terms.map(|(value, _)| value).filter(|&value| is_inner(value)));
            followed.sort_unstable();
            followed.dedup();
            let is_plain = followed.iter().all(|own| *own == index || outer.contains(own));
            if is_plain && followed.contains(&index) && followed.len() <= outer.len() {
                match groups.iter_mut().find(|group| group.0 == followed) {
                    Some((_, loads)) => loads.push(load),
                    None => groups.push((followed, vec![load])),
                }
            }
        }
        groups.truncate(MOST_GROUPS);
        groups.first()?;

        let mut with_temporary =
            |value| (value, arrays::declare(cursor, "kept".into(), source.ty(value), extents, TEMPORARY));
        let is_input = |&value: &ValueId| {
            is_inner(value) && !tree.is_defined_in(value, inst) && !outer.contains(&value) && slice.needs(value)
        };
        let inputs = free_values(source, trip.insts).into_iter().filter(is_input).map(&mut with_temporary).collect();
        let sums = pairs(source.results(inst), trip.params).filter(|&(_, param)| self.activity.is_active(param));
        Some(Transpose { inst, body, groups, inputs, sums: sums.map(|(result, _)| with_temporary(result)).collect() })
    }

    /// Fills the temporaries of a loop that is about to be reversed, if it has any.
    pub(super) fn keep_for_transpose(&self, cursor: &mut Cursor<'_>, inst: InstId) {
        let Some(task) = &self.task else { return };
        for Transpose { inputs, sums, .. } in task.transposes.iter().filter(|own| own.inst == inst) {
            let inputs = inputs.iter().map(|&(value, temporary)| (Some(self.replay.value(value)), temporary));
            let seeds = sums.iter().map(|&(sum, temporary)| (self.adjoints.get(&sum).copied(), temporary));
            for (value, temporary) in inputs.chain(seeds) {
                let value = value.unwrap_or_else(|| cursor.function.zero(cursor.ty(temporary)));
                arrays::store(cursor, &[&[temporary], &task.position[..]].concat(), value);
            }
        }
    }

    /// To be called after the parallel loop `task`, which has these indices and bounds.
    pub(super) fn run_transpose(
        &mut self,
        cursor: &mut Cursor<'_>,
        task: InstId,
        outer: &[(ValueId, [ValueId; 2])],
        own: &Transpose,
    ) {
        let (source, trip) = (self.source, Trip::of(self.source, own.inst, own.body));
        let Some([index, start, end]) = trip.range else { return };
        for (followed, loads) in &own.groups {
            let mut axes = [outer, &[(index, [start, end].map(|bound| self.replay.value(bound)))]].concat();
            axes.sort_by_key(|(index, _)| !followed.contains(index));
            let cap = cursor.function.intern(NO_GRID_CAP);
            let operands = Values::from_iter(axes.iter().flat_map(|axis| axis.1).chain([cap]));
            let mut others = HashSet::from_iter(accesses(source, &[own.inst]));
            others.retain(|load| !loads.contains(load));
            let contended = loads.iter().map(|&load| source.operands(load)[0]).collect();
            self.task = Some(Task { contended, elsewhere: others, ..Task::new(task) });
            arrays::parallel(cursor, &operands, axes.len(), |cursor, indices| {
                self.replay.bind(&Values::from_iter(axes.iter().map(|axis| axis.0)), indices);
                let position = Values::from_iter(
                    outer.iter().map(|&(index, [first, _])| cursor.sub(self.replay.value(index), first)),
                );
                let mut load = |temporary| cursor.op(Op::Load, &[&[temporary], &position[..]].concat());
                own.inputs.iter().for_each(|&(value, temporary)| self.replay.bind(&[value], &[load(temporary)]));
                let nexts = pairs(trip.nexts, trip.params).filter(|&(_, param)| self.activity.is_active(param));
                let seeds =
                    Vec::from_iter(nexts.zip(&own.sums).map(|((next, _), &(_, temporary))| (next, load(temporary))));
                self.nested(cursor, trip.insts, &seeds, &[]);
            });
            self.task = None;
        }
    }
}
