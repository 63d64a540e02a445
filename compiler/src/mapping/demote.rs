//! Makes plain updates of atomics on elements that only one iteration touches. So a front end can give every `+=` as an
//! atomic, and leave the proof to us.
//!
//! ```text
//! parallel for i in 0..n { atomic_add(y[i], x[i]); }    becomes    parallel for i in 0..n { y[i] += x[i]; }
//! ```

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::Layout;

use super::version::{Search, Version, apart, arrays_named};
use crate::analysis::{Nest, accesses_by_array, for_loops};
use crate::transform::{access_plainly, rewrite};

pub fn demote_atomics(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Option<Version> {
    let function = version.function();
    // A GPU's threads can share a loop of atomics, which have no order. Plain updates would tie them to one.
    let loops = for_loops(function, &[nest.parallel]).filter(|_| !search.traits.claims_spans);
    let in_loops: HashSet<_> = loops.flat_map(|(inst, _)| function.walk(&[inst])).collect();
    let mut atomics = Vec::new();
    for (_, accesses) in accesses_by_array(function, &[nest.parallel]) {
        let own = Vec::from_iter(accesses.iter().copied().filter(|&access| update(function, access).is_some()));
        if !own.is_empty() && !own.iter().any(|own| in_loops.contains(own)) && nest.are_owned(function, &accesses) {
            atomics.extend(own);
        }
    }
    let words =
        format!("each iteration has its own elements of {}, and needs no atomic", arrays_named(function, &atomics));
    let mut better = (!atomics.is_empty()).then(|| version.step(words, apart(), Layout::Strided))?;
    let atomics: HashSet<_> = atomics.into_iter().collect();
    rewrite(&mut better.code.function, |cursor, inst| {
        let op = update(cursor.function, inst).filter(|_| atomics.contains(&inst))?;
        let operands = Values::from(cursor.function.operands(inst));
        Some(Values::from_slice(&[access_plainly(cursor, op, &operands)]))
    });
    better.tidy();
    Some(better)
}

fn update(function: &Function, inst: InstId) -> Option<Op> {
    match function.kind(inst) {
        InstKind::Op(op) if op.effect() == Effect::Atomic && op.facts().combiner.is_some() => Some(op),
        _ => None,
    }
}
