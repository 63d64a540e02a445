//! Keeps an element that an inner loop updates in a register: scalar promotion. The loop then carries a value, which
//! later steps can reason about.
//!
//! ```text
//! for k in 0..n { c[i] += a[i, k]; }    becomes    var sum = c[i]; for k in 0..n { sum += a[i, k]; } c[i] = sum;
//! ```

use hashbrown::HashSet;
use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{Facts, Layout};

use super::version::{Search, Version, apart, arrays_named};
use crate::analysis::{
    Linear, Nest, accesses, accesses_by_array, for_loops, free_values, is_private, runs_whole, with_sources, writes,
};
use crate::transform::{Cloner, Cursor, rewrite};

/// Each takes registers for the whole loop.
const MOST_ELEMENTS: usize = 16;

/// The accesses of one element in a loop, and the pure operations in it that give the first one's indices.
struct Element {
    of_loop: InstId,
    accesses: Vec<InstId>,
    indexing: Vec<InstId>,
}

pub fn promote_elements(version: &Version, nest: &Nest, _: &mut Search<'_>) -> Option<Version> {
    let (function, elements) = (version.function(), find(version.function(), nest));
    let all = Vec::from_iter(elements.iter().flat_map(|element| element.accesses.iter().copied()));
    let is_passed = all.iter().any(|&access| !is_private(function, function.operands(access)[0]));
    let words = format!("inner loops keep their elements of {} in registers", arrays_named(function, &all));
    let facts = if is_passed { apart() } else { Facts::NONE };
    let mut better = (!all.is_empty()).then(|| version.step(words, facts, Layout::Strided))?;
    promote(&mut better.code.function, &elements);
    better.tidy();
    Some(better)
}

/// Promotes whatever can be of private arrays.
pub fn promote_private(function: &mut Function) {
    let mut elements = Nest::of(function).map_or(Vec::new(), |nest| find(function, &nest));
    elements.retain(|element| is_private(function, function.operands(element.accesses[0])[0]));
    promote(function, &elements);
}

fn find(function: &Function, nest: &Nest) -> Vec<Element> {
    let (mut found, mut taken) = (Vec::new(), HashSet::<InstId>::new());
    let everywhere = accesses_by_array(function, &[nest.parallel]);
    let is_regular = |inst: InstId| {
        function.walk(&[inst]).all(|own| match function.kind(own) {
            InstKind::For(body) => runs_whole(function, body),
            InstKind::Loop(_) => accesses(function, &[own]).next().is_none(),
            _ => true,
        })
    };
    for (inst, _) in for_loops(function, &[nest.parallel]).filter(|&(inst, _)| is_regular(inst)) {
        let outside = free_values(function, &[inst]);
        for (array, own) in accesses_by_array(function, &[inst]) {
            // The element is written back whether or not the loop did, so no other iteration may use it.
            let is_owned = || everywhere.iter().any(|(other, all)| *other == array && nest.are_owned(function, all));
            let is_candidate =
                outside.contains(&array) && !taken.contains(&own[0]) && own.iter().any(|&own| writes(function, own));
            let elements = is_candidate.then(|| elements_of(function, nest, inst, &own)).flatten();
            if let Some(elements) = elements.filter(|_| is_private(function, array) || is_owned())
                && found.len() + elements.len() <= MOST_ELEMENTS
            {
                taken.extend(own);
                found.extend(elements);
            }
        }
    }
    found
}

/// Sorts one array's accesses in a loop by their elements, if those are fixed and surely differ.
fn elements_of(function: &Function, nest: &Nest, of_loop: InstId, accesses: &[InstId]) -> Option<Vec<Element>> {
    let inside = Vec::from_iter(function.walk(&[of_loop]).skip(1));
    let pure =
        Vec::from_iter(inside.iter().copied().filter(|&inst| function.kind(inst).effect() == Some(Effect::Pure)));
    let (outside, mut elements) = (free_values(function, &[of_loop]), Vec::<(Vec<Linear>, Element)>::new());
    for &access in accesses {
        let indices = function.place(access).1;
        let forms = Vec::from_iter(indices.iter().map(|&index| Linear::of(function, &nest.definitions, index)));
        let gives_index = |&inst: &InstId| indices.contains(&function.results(inst)[0]);
        let needed = with_sources(function, &pure, pure.iter().copied().filter(gives_index));
        let indexing = Vec::from_iter(pure.iter().copied().filter(|inst| needed.contains(inst)));
        let is_had = |value: &ValueId| outside.contains(value) || function.constant(*value).is_some();
        let is_fixed = free_values(function, &indexing).iter().all(is_had)
            && indices
                .iter()
                .all(|index| is_had(index) || nest.definitions.get(*index).is_some_and(|own| needed.contains(&own)));
        let differs =
            |other: &[Linear]| forms.iter().zip(other).any(|(a, b)| a.terms == b.terms && a.constant != b.constant);
        let is_plain = matches!(function.kind(access), InstKind::Op(Op::Load | Op::Store));
        let has_one_width = |(_, other): &(_, Element)| {
            function
                .place(other.accesses[0])
                .1
                .iter()
                .zip(indices)
                .all(|(&a, &b)| function.ty(a).bits() == function.ty(b).bits())
        };
        if !is_plain
            || !is_fixed
            || !elements.iter().all(|own| has_one_width(own) && (own.0 == forms || differs(&own.0)))
        {
            return None;
        }
        match elements.iter_mut().find(|(other, _)| *other == forms) {
            Some((_, element)) => element.accesses.push(access),
            None => elements.push((forms, Element { of_loop, accesses: vec![access], indexing })),
        }
    }
    Some(elements.into_iter().map(|(_, element)| element).collect())
}

fn promote(function: &mut Function, elements: &[Element]) {
    rewrite(function, |cursor, inst| {
        let own = Vec::from_iter(elements.iter().filter(|element| element.of_loop == inst));
        let (mut places, results) = (Vec::new(), Values::from(cursor.function.results(inst)));
        for element in &own {
            let mut cloner = Cloner::default();
            element.indexing.iter().for_each(|&inst| cloner.inst(cursor, inst));
            let (array, indices, _) = cursor.function.place(element.accesses[0]);
            let place = cloner.values(&[&[array], indices].concat());
            // The loop might never have come to the element, which then need not exist.
            let (exists, zero) = (is_within(cursor, &place), cursor.function.zero(cursor.ty(array)));
            let first = cursor.choose(exists, |cursor| cursor.op(Op::Load, &place), zero);
            let last = carry(cursor.function, inst, &element.accesses, first);
            places.push((exists, place, last));
        }
        own.first()?;
        cursor.function.regions[cursor.region].insts.push(inst);
        for (exists, place, last) in places {
            cursor.when(exists, |cursor| cursor.effect(Op::Store, &[&place[..], &[last]].concat()));
        }
        // The loop is in place already, and its results stand for themselves.
        Some(results)
    });
}

fn is_within(cursor: &mut Cursor<'_>, place: &[ValueId]) -> ValueId {
    let mut holds = cursor.function.intern(true);
    for (&index, dim) in place[1..].iter().zip(Values::from(cursor.function.dims(place[0]))) {
        let index = cursor.cast(index, Scalar::I64);
        for own in [cursor.binary(Op::Ge, index, 0), cursor.lt(index, dim)] {
            holds = cursor.and(holds, own);
        }
    }
    holds
}

/// Makes an instruction take the element's value in, and gives what stands for that after it.
fn carry(function: &mut Function, inst: InstId, accesses: &[InstId], value: ValueId) -> ValueId {
    let (kind, ty) = (function.kind(inst), function.ty(value));
    let changes = function.walk(&[inst]).any(|own| accesses.contains(&own) && writes(function, own));
    if !changes {
        kind.regions().for_each(|region| _ = carry_through(function, region, accesses, value));
        return value;
    }
    let add_operand = |function: &mut Function, inst: InstId, value: ValueId| {
        let operands = [function.operands(inst), &[value]].concat();
        function.rewrite(inst, function.kind(inst), &operands);
    };
    let mut entering = value;
    if let InstKind::For(body) = kind {
        add_operand(function, inst, value);
        entering = function.new_scalar(ty);
        function.regions[body].params.push(entering);
    }
    for region in kind.regions() {
        let leaving = carry_through(function, region, accesses, entering);
        add_operand(function, *function.regions[region].insts.last().expect("a region has a terminator"), leaving);
    }
    let result = function.new_scalar(ty);
    function.set_results(inst, &[function.results(inst), &[result]].concat());
    result
}

fn carry_through(function: &mut Function, region: RegionId, accesses: &[InstId], mut value: ValueId) -> ValueId {
    for inst in std::mem::take(&mut function.regions[region].insts) {
        if !accesses.contains(&inst) {
            value = carry(function, inst, accesses, value);
        } else if writes(function, inst) {
            value = function.place(inst).2[0];
            continue;
        } else {
            function.rewrite(inst, InstKind::Op(Op::Cast), &[value]);
        }
        function.regions[region].insts.push(inst);
    }
    value
}
