//! Takes inner loops out of their branch, and leaves them no iterations where it is not taken. All threads of a block
//! then come to them, and can share them.
//!
//! ```text
//! if c { a; for j in 0..n { ... } b }    becomes    if c { a } for j in 0..select(c, n, 0) { ... } if c { b }
//! ```

use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::plan::{Facts, Layout};

use super::version::{Version, named};
use crate::analysis::{Nest, for_loops};
use crate::transform::{Cloner, Cursor, both_yield, rewrite};

/// The first branch of the body that has loops directly in it, and then any further ones.
pub fn predicate_loops(version: &Version, nest: &Nest) -> Option<Version> {
    let function = version.function();
    let is_loop = |&inst: &InstId| matches!(function.kind(inst), InstKind::For(_));
    let (branch, arms, looping) = nest.insts(function).iter().find_map(|&inst| {
        let InstKind::If(then, otherwise) = function.kind(inst) else { return None };
        let (arms, insts) = ([then, otherwise], |arm: RegionId| &function.regions[arm].insts);
        let looping = arms.iter().position(|&arm| insts(arm).iter().any(is_loop))?;
        let declares = insts(arms[looping]).iter().any(|&own| function.kind(own) == InstKind::Local);
        let is_alone = for_loops(function, insts(arms[1 - looping])).next().is_none();
        (both_yield(function, arms) && is_alone && !declares).then_some((inst, arms, looping))
    })?;
    let words = format!("the loops in {} run empty where it is not taken", named(function, "branch", branch));
    let mut flat = version.step(words, Facts::NONE, Layout::Strided);
    rewrite(&mut flat.code.function, |cursor, inst| (inst == branch).then(|| flatten(cursor, branch, arms, looping)));
    flat.tidy();
    Some(predicate_loops(&flat, &flat.nest()).unwrap_or(flat))
}

fn flatten(cursor: &mut Cursor<'_>, branch: InstId, arms: [RegionId; 2], looping: usize) -> Values {
    let (condition, mut cloner) = (cursor.function.operands(branch)[0], Cloner::default());
    let is_taken = cursor.eq(condition, u32::from(looping == 0));
    let mut rest = cursor.function.regions[arms[looping]].insts.clone();
    while let Some(place) = rest.iter().position(|&own| matches!(cursor.function.kind(own), InstKind::For(_))) {
        let (before, inner) = (Vec::from_iter(rest.drain(..place)), rest.remove(0));
        let defined: Values = before.iter().flat_map(|&own| cursor.function.results(own)).copied().collect();
        let values = cursor.guarded(is_taken, &defined, |cursor| run(cursor, &mut cloner, &before, &defined));
        cloner.bind(&defined, &values);
        cloner.inst(cursor, inner);
        // The loop was added last, and its new end must come before it.
        let copy = cursor.function.regions[cursor.region].insts.pop().expect("the loop was just added");
        let mut operands = Values::from(cursor.function.operands(copy));
        operands[1] = cursor.select(is_taken, operands[1], operands[0]);
        cursor.function.rewrite(copy, cursor.function.kind(copy), &operands);
        cursor.function.regions[cursor.region].insts.push(copy);
    }
    cursor.branch(is_taken, |cursor, holds| {
        let insts = if holds { rest.clone() } else { cursor.function.regions[arms[1 - looping]].insts.clone() };
        let (insts, yielded) = split_yield(cursor.function, &insts);
        run(cursor, &mut cloner, insts, &yielded)
    })
}

fn split_yield<'i>(function: &Function, insts: &'i [InstId]) -> (&'i [InstId], Values) {
    let (&end, others) = insts.split_last().expect("a region has a terminator");
    (others, function.operands(end).into())
}

fn run(cursor: &mut Cursor<'_>, cloner: &mut Cloner, insts: &[InstId], wanted: &[ValueId]) -> Values {
    insts.iter().for_each(|&inst| cloner.inst(cursor, inst));
    cloner.values(wanted)
}
