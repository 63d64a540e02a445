//! Makes inner loops whose iterations are independent an axis of the range. Several such loops over one range become one
//! axis, wherever they stand, and what is outside them is repeated.
//!
//! ```text
//! parallel for i in 0..m {                            parallel for (i, j) in (0..m, 0..n) {
//!     for j in 0..n { c[i, j] = 0; }                      c[i, j] = 0;
//!     for k in 0..p { for j in 0..n { ... } }             for k in 0..p { ... }
//! }                                                   }
//! ```

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::plan::Layout;

use super::LEAST_WORK;
use super::promote::promote_elements;
use super::version::{Search, Version, apart, named};
use crate::analysis::{Interval, Nest, accesses_by_array, for_loops, free_values, is_private, runs_whole, writes};
use crate::transform::{Cloner, rewrite};

/// The operations that each iteration of the new axis may repeat.
const MOST_REPEATED: usize = 32;

pub fn lift_inner_loops(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Option<Version> {
    // A CPU has threads enough, and its inner loops are vectorised where they stand.
    let once = lift_one(version, nest, search).filter(|_| !search.traits.claims_spans)?;
    let all = lift_inner_loops(&once, &once.nest(), search).unwrap_or(once);
    // An element that followed a lifted loop may now be fixed.
    Some(promote_elements(&all, &all.nest(), search).unwrap_or(all))
}

fn lift_one(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Option<Version> {
    let (function, host) = (version.function(), &mut search.host);
    let carries_nothing =
        |&(inst, body): &(InstId, RegionId)| function.results(inst).is_empty() && runs_whole(function, body);
    let candidates = Vec::from_iter(for_loops(function, &[nest.parallel]).filter(carries_nothing));
    let (loops, bounds) = candidates.iter().find_map(|&seed| {
        let [start, end] =
            [0, 1].map(|bound| host.of(&version.code, &nest.definitions, function.operands(seed.0)[bound]));
        Some((companions(function, nest, &candidates, seed)?, [start?, end?]))
    })?;

    let words = format!("{} becomes an axis of the range", named(function, "loop", loops[0].0));
    let mut better = version.step(words, apart(), Layout::Strided);
    let bounds = bounds.map(|bound| better.take(host, "bound", bound, Interval::BOUND));
    let function = &mut better.code.function;
    let (index, mut operands) = (function.new_scalar(Scalar::I64), Values::from(function.operands(nest.parallel)));
    operands.insert_from_slice(2 * nest.indices.len(), &bounds);
    function.rewrite(nest.parallel, InstKind::Parallel(nest.body), &operands);
    function.regions[nest.body].params.push(index);
    rewrite(function, |cursor, inst| {
        let &(_, body) = loops.iter().find(|&&(own, _)| own == inst)?;
        let (mut cloner, old) = (Cloner::default(), cursor.function.regions[body].params[0]);
        cloner.bind(&[old], &[cursor.cast(index, cursor.ty(old))]);
        Some(cloner.iteration(cursor, body, 0, &[]))
    });
    better.tidy();
    let extents = better.extents(host, &better.nest());
    let iterations = host.product(&extents);
    let wishes = [host.at_least(extents[extents.len() - 1], 2), host.at_least(iterations, LEAST_WORK / 4)];
    better.want(host, &wishes);
    Some(better)
}

/// The loops over the range of `seed` that hold every write, and every read of what is written, if the iterations of
/// each meet only the same iterations of the others.
fn companions(
    function: &Function,
    nest: &Nest,
    candidates: &[(InstId, RegionId)],
    seed: (InstId, RegionId),
) -> Option<Vec<(InstId, RegionId)>> {
    let holds = |outer: InstId, inst: InstId| function.walk(&[outer]).any(|own| own == inst);
    let index = |body: RegionId| -> ValueId { function.regions[body].params[0] };
    let alike = candidates.iter().copied().filter(|&(inst, _)| function.operands(inst) == function.operands(seed.0));
    let (alike, mut loops) = (Vec::from_iter(alike), vec![seed]);
    let mut arrays = accesses_by_array(function, &[nest.parallel]);
    arrays.retain(|&(array, _)| nest.written.contains(&array) && !is_private(function, array));
    for (_, mut accesses) in arrays {
        accesses.sort_by_key(|&access| !holds(seed.0, access));
        let (is_free, mut keyed) = (nest.commuting(function, &accesses).is_some(), Vec::new());
        for access in accesses {
            let suits = |&&(inst, body): &&(InstId, RegionId)| {
                let is_apart =
                    |&(other, _): &(InstId, RegionId)| other == inst || !(holds(other, inst) || holds(inst, other));
                let with_this = [&keyed[..], &[(access, index(body))]].concat();
                holds(inst, access)
                    && loops.iter().all(is_apart)
                    && (is_free || nest.share_key(function, &with_this, nest.insts(function)))
            };
            let &own = alike.iter().find(suits)?;
            keyed.push((access, index(own.1)));
            loops.extend((!loops.contains(&own)).then_some(own));
        }
    }

    let writes_outer_private = |&(inst, _): &(InstId, RegionId)| {
        let outer = free_values(function, &[inst]);
        let mut written =
            function.walk(&[inst]).filter(|&own| writes(function, own)).map(|own| function.operands(own)[0]);
        written.any(|array| is_private(function, array) && outer.contains(&array))
    };
    let is_outside = |&inst: &InstId| loops.iter().all(|&(own, _)| !holds(own, inst) && !holds(inst, own));
    let outside = Vec::from_iter(function.walk(nest.insts(function)).filter(is_outside));
    let repeats_loop = outside.iter().any(|&inst| matches!(function.kind(inst), InstKind::For(_) | InstKind::Loop(_)));
    (!repeats_loop && outside.len() <= MOST_REPEATED && !loops.iter().any(writes_outer_private)).then_some(loops)
}
