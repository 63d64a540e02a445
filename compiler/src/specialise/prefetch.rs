//! Starts the loads and the wave scans of several iterations together, in a loop whose barriers would keep them apart.
//!
//! ```text
//! for t in 0..n {                       for t in (0..n).step_by(2) {
//!     let v = x[t]; barrier(); ...          let v = x[t]; let w = x[t + 1]; barrier(); ... barrier(); ...
//! }                                     }
//! ```
//!
//! LLVM never unrolls such a loop, since it does not know that the whole block takes the same path.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::{Draft, Job};
use crate::analysis::{escapes, free_values, has_effect, with_sources, written_arrays};
use crate::transform::{Cloner, Cursor, operations, rewrite};

const MOST_COPIES: u64 = 4;
/// Each takes a register until its iteration comes.
const MOST_EARLY_LOADS: usize = 16;

pub fn unroll_loops_with_barriers(Draft { function, .. }: &mut Draft, job: &Job<'_>) {
    rewrite(function, |cursor, inst| {
        let function = &*cursor.function;
        let InstKind::For(body) = function.kind(inst) else { return None };
        let copies = MOST_COPIES.min(job.traits.unrolled_operations / operations(function, body)?);
        let waits = has_effect(function, &[inst], |effect| effect == Effect::Block);
        let breaks = function.walk(&[inst]).any(|nested| function.kind(nested) == InstKind::Break(body));
        if copies > 1 && waits && !breaks && escapes(function, inst).is_empty() {
            peel_rounds(cursor, inst, body, copies);
        }
        None
    });
}

/// Puts a loop of several copies of the body before this one, which is left the rest.
fn peel_rounds(cursor: &mut Cursor<'_>, inst: InstId, body: RegionId, copies: u64) {
    let (operands, params) =
        (Values::from(cursor.function.operands(inst)), cursor.function.regions[body].params.clone());
    let (start, ty) = (operands[0], cursor.ty(operands[0]));
    let end = cursor.op(Op::Max, &[operands[1], start]);
    let trips = cursor.sub(end, start);
    let trips = cursor.cast(trips, ty.unsigned());
    let (first, rounds) = (cursor.number(ty.unsigned(), 0), cursor.div(trips, copies));
    let index = |cursor: &mut Cursor<'_>, round: ValueId, copy: u64| {
        let done = cursor.mul(round, copies);
        let done = cursor.cast(done, ty);
        let own = cursor.add(start, done);
        cursor.add(own, copy)
    };

    let own_params = cursor.new_values(&[&[first], &params[1..]].concat());
    let (mut inside, mut carried) = (cursor.nested(&own_params), Values::from(&own_params[1..]));
    for copy in 0..copies {
        let mut cloner = Cloner::default();
        cloner.bind(&params, &[index(&mut inside, own_params[0], copy)]);
        cloner.bind(&params[1..], &carried);
        carried = cloner.iteration(&mut inside, body, 0, &carried);
    }
    let region = inside.region;
    inside.push(InstKind::Continue(region), &carried, &[]);
    let results = cursor.new_values(&carried);
    cursor.push(InstKind::For(region), &[&[first, rounds], &operands[2..]].concat(), &results);
    let rest = [&[index(cursor, rounds, 0), operands[1]], &results[..]].concat();
    cursor.function.rewrite(inst, InstKind::For(body), &rest);
}

pub fn start_loads_early(Draft { function, aliasing, pinned_loads, .. }: &mut Draft, _: &Job<'_>) {
    let unchanging = &aliasing.distinct - &written_arrays(function);
    let body = |inst| if let InstKind::For(body) = function.kind(inst) { Some(body) } else { None };
    for body in Vec::from_iter(function.all_insts().filter_map(body)) {
        let insts = function.regions[body].insts.clone();
        if insts.iter().filter(|&&inst| function.kind(inst) == InstKind::Op(Op::Barrier)).count() < 2 {
            continue;
        }
        let movable = movable(function, &insts, &unchanging);
        let loads = |&inst: &InstId| has_effect(function, &[inst], |effect| effect == Effect::Read);
        let scans = |&inst: &InstId| function.kind(inst).effect() == Some(Effect::Wave);
        let loading = with_sources(function, &movable, movable.iter().copied().filter(loads).take(MOST_EARLY_LOADS));
        let scanning = with_sources(function, &movable, movable.iter().copied().filter(scans));
        let early = function.walk(&Vec::from_iter(loading.iter().copied()));
        pinned_loads.extend(early.flat_map(|inst| function.operands(inst)).filter(|&value| unchanging.contains(value)));
        function.regions[body].insts.sort_by_key(|inst| (!loading.contains(inst), !scanning.contains(inst)));
    }
}

/// The instructions of a region that could stand at its start, in order.
fn movable(function: &Function, insts: &[InstId], unchanging: &HashSet<ValueId>) -> Vec<InstId> {
    let is_harmless = |inst: InstId| match function.kind(inst).effect() {
        Some(Effect::Read) => unchanging.contains(&function.operands(inst)[0]),
        Some(effect) => matches!(effect, Effect::Pure | Effect::Id | Effect::Wave),
        None => matches!(function.kind(inst), InstKind::If(..) | InstKind::Yield),
    };
    let may_end = |inst: InstId| {
        !escapes(function, inst).is_empty()
            || function.walk(&[inst]).any(|own| matches!(function.kind(own), InstKind::Assert(_)))
    };
    let (mut movable, mut late) = (Vec::new(), HashSet::<ValueId>::new());
    for &inst in insts.iter().take_while(|&&inst| !may_end(inst)) {
        if function.walk(&[inst]).all(is_harmless)
            && free_values(function, &[inst]).iter().all(|value| !late.contains(value))
        {
            movable.push(inst);
        } else {
            late.extend(function.results(inst));
        }
    }
    movable
}
