//! Turns contended atomic minima and maxima into a search for each element's winner, which then updates it alone.
//!
//! ```text
//! parallel for i in 0..n {               for round in 0..2 {
//!     atomic_max(m[k], v);                   seen = best; winner = none;
//! }                                          parallel for i in 0..n {
//!                                                atomic_max(best[k], v);
//!                                                if v == seen[k] { atomic_min(winner[k], i); }
//!                                            }
//!                                        }
//!                                        parallel for i in 0..n { if winner[k] == i { m[k] = max(m[k], v); } }
//! ```
//!
//! Both rounds are one task. Two tasks could fuse `v` differently, and then no value would equal the best.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::{Result, Scalar};

use super::activity::Activity;
use super::arrays::{self, TEMPORARY, Workers};
use super::refusals::{DEPENDS_ON_ORDER, refuse};
use super::replay::Replay;
use super::slice::{Need, Slice};
use super::tree::Tree;
use crate::analysis::accesses_by_array;
use crate::transform::{Cursor, access_plainly, rewrite};

/// The atomics of one loop on one array.
type Contest = (ValueId, Vec<InstId>);

/// `None` if the kernel has none with a derivative.
pub fn lower_extremes(source: &Function, tree: &Tree, activity: &Activity) -> Result<Option<Function>> {
    let is_extreme = |&inst: &InstId| {
        matches!(source.kind(inst), InstKind::Op(Op::AtomicMin | Op::AtomicMax)) && activity.concerns(source, inst)
    };
    let tasks =
        HashSet::<InstId>::from_iter(tree.order.iter().filter(|own| is_extreme(own)).filter_map(|&own| tree.task(own)));
    if tasks.is_empty() {
        return Ok(None);
    }
    let used = HashSet::<ValueId>::from_iter(tree.order.iter().flat_map(|&inst| source.operands(inst)).copied());
    let mut searches = HashMap::new();
    for &task in tree.order.iter().filter(|&task| tasks.contains(task)) {
        let mut contests = accesses_by_array(source, &[task]);
        contests.retain(|(_, accesses)| accesses.iter().any(is_extreme));
        for (place, (array, accesses)) in contests.iter().enumerate() {
            let first = accesses.iter().copied().find(is_extreme).unwrap_or(task);
            let may_overlap = |other| tree.class(other) == tree.class(*array) && tree.base(other) != tree.base(*array);
            if contests[..place].iter().any(|&(other, _)| may_overlap(other)) {
                let reason = "its loop takes extremes in another array too, and the two are not promised to be apart";
                return Err(refuse(source, first, reason));
            }
            if tree.is_defined_in(*array, task) || accesses.iter().any(|&own| source.kind(own) != source.kind(first)) {
                return Err(refuse(source, first, "its array is shared, or its loop accesses that in another way too"));
            }
            if let Some(&inst) = accesses.iter().find(|&&own| used.contains(&source.results(own)[0])) {
                return Err(refuse(source, inst, DEPENDS_ON_ORDER));
            }
        }
        let sites = contests.iter().flat_map(|(_, accesses)| accesses).copied().map(Need::Inst);
        let slice = Slice::of(source, tree, &[task], sites);
        if let Some(inst) = slice.race() {
            return Err(refuse(source, inst, DEPENDS_ON_ORDER));
        }
        searches.insert(task, (contests, slice));
    }

    let (mut lowered, mut winners) = (source.clone(), HashMap::new());
    rewrite(&mut lowered, |cursor, task| {
        let ((contests, slice), InstKind::Parallel(body)) = (searches.get(&task)?, source.kind(task)) else {
            return None;
        };
        let found = search(cursor, (source, tree), (task, body), contests, slice);
        for ((_, sites), winner) in contests.iter().zip(found) {
            winners.extend(sites.iter().map(|&site| (site, (winner, task, body))));
        }
        None
    });
    rewrite(&mut lowered, |cursor, site| {
        let (&(winner, task, body), InstKind::Op(op)) = (winners.get(&site)?, source.kind(site)) else { return None };
        let own = arrays::iteration_number(cursor, source.operands(task), &source.regions[body].params);
        let winner = cursor.op(Op::Load, &[&[winner], source.place(site).1].concat());
        let has_won = cursor.eq(winner, own);
        cursor.when(has_won, |cursor| _ = access_plainly(cursor, op, source.operands(site)));
        Some(Values::new())
    });
    Ok(Some(lowered))
}

/// Gives, for each contest, the array with the number of the first iteration that offers each element its best value.
fn search(
    cursor: &mut Cursor<'_>,
    (source, tree): (&Function, &Tree),
    (task, body): (InstId, RegionId),
    contests: &[Contest],
    slice: &Slice<'_>,
) -> Values {
    let beside = |cursor: &mut Cursor<'_>, array, suffix, ty, space: Space| {
        arrays::declare(cursor, arrays::name(source, array, suffix), ty, source.dims(array), space)
    };
    let mut tables = Vec::new();
    for &(array, ref sites) in contests {
        let ty = source.ty(array);
        let own = [("best", ty), ("seen", ty), ("winner", Scalar::I64)];
        let own = own.map(|(suffix, ty)| beside(cursor, array, suffix, ty, TEMPORARY));
        let worst =
            cursor.identity(if source.kind(sites[0]) == InstKind::Op(Op::AtomicMin) { Op::Min } else { Op::Max }, ty);
        arrays::fill(cursor, Workers::Task, own[0], worst);
        tables.push(own);
    }
    let mut saved = Vec::new();
    // The search itself updates a contest's array only if it might read that under another name.
    let is_written = |&array: &ValueId| tree.class(array).is_none() || contests.iter().all(|own| own.0 != array);
    for array in slice.written(task).into_iter().filter(is_written) {
        let copy = beside(cursor, array, "saved", source.ty(array), TEMPORARY);
        arrays::copy(cursor, Workers::Task, &[array], &[copy]);
        saved.push((array, copy));
    }
    let [zero, two, none] = [0, 2, i64::MAX].map(|number| cursor.number(Scalar::I64, number));
    cursor.repeat([zero, two], &[], |cursor, _, _| {
        for &[best, seen, winner] in &tables {
            arrays::copy(cursor, Workers::Task, &[best], &[seen]);
            arrays::fill(cursor, Workers::Task, winner, none);
        }
        let region = &source.regions[body];
        arrays::parallel(cursor, source.operands(task), region.params.len(), |cursor, indices| {
            let (mut replay, own) =
                (Replay::new(source, tree), arrays::iteration_number(cursor, source.operands(task), indices));
            replay.bind(&region.params, indices);
            replay.insts(cursor, &region.insts[..region.insts.len() - 1], slice, &mut |cursor, inst, operands| {
                let contest = contests.iter().position(|(_, sites)| sites.contains(&inst));
                let (Some(contest), InstKind::Op(op), [_, at @ .., value]) = (contest, source.kind(inst), operands)
                else {
                    return false;
                };
                let ([best, seen, winner], value) = (tables[contest], cursor.op(Op::StopGradient, &[*value]));
                cursor.op(op, &[&[best], at, &[value]].concat());
                let seen = cursor.op(Op::Load, &[&[seen], at].concat());
                let ties = cursor.eq(value, seen);
                cursor.when(ties, |cursor| _ = cursor.op(Op::AtomicMin, &[&[winner], at, &[own]].concat()));
                if is_written(&contests[contest].0) {
                    access_plainly(cursor, op, operands);
                }
                true
            });
        });
        saved.iter().for_each(|&(array, copy)| arrays::copy(cursor, Workers::Task, &[copy], &[array]));
        Values::new()
    });
    tables.iter().map(|&[.., winner]| winner).collect()
}
