//! Finds whether a group of threads can share an iteration's inner loops, and where its threads must wait for each other.

use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId};
use wavefit_ir::op::{Effect, Op};

use super::version::{Version, named};
use crate::analysis::{
    Motion, Nest, Recurrence, accesses, accesses_by_array, for_loops, free_values, is_private, recurrences, runs_whole,
    with_sources, writes, writes_shared_memory,
};
use crate::schedule::{SharedLoop, Work};

/// The operations that every thread may do for every iteration, to keep an order.
const MOST_IN_ORDER: usize = 16;

/// Why not, in words.
type Found<T> = Result<T, String>;

/// The loops to share: those of the body that walk memory, or those in them along which accesses are closer.
pub fn choose_loops(function: &Function, nest: &Nest) -> Work {
    fn visit(function: &Function, nest: &Nest, region: RegionId, work: &mut Work) {
        for &inst in &function.regions[region].insts {
            let InstKind::For(body) = function.kind(inst) else { continue };
            let traffic =
                |(_, body): (InstId, RegionId)| nest.traffic(function, &[inst], function.regions[body].params[0]);
            let own = traffic((inst, body));
            let inner =
                for_loops(function, &function.regions[body].insts).map(traffic).filter(|&inner| inner > 0).min();
            // Every group of a block must come to the same barriers.
            let is_in_step = function.operands(inst)[..2]
                .iter()
                .all(|&bound| !nest.follows(bound, nest.last()) && !nest.sees_writes(bound));
            let earlier = work.loops.len();
            if inner.is_some_and(|inner| inner < own || own == 0) && is_in_step && runs_whole(function, body) {
                visit(function, nest, body, work);
            }
            if work.loops.len() > earlier {
                work.outer_loops.push(inst);
            } else if own > 0 {
                work.loops.push(SharedLoop { inst, carried: Vec::new(), terms: Vec::new(), in_order: Vec::new() });
            }
        }
    }
    let mut work = Work::default();
    visit(function, nest, nest.body, &mut work);
    work
}

pub fn body_of(function: &Function, inst: InstId) -> RegionId {
    function.kind(inst).regions().next().expect("a loop has a body")
}

pub fn index_of(function: &Function, inst: InstId) -> ValueId {
    function.regions[body_of(function, inst)].params[0]
}

/// Fills in how the chosen loops are shared. With `reorders`, float arithmetic may be reordered.
pub fn complete(version: &Version, nest: &Nest, mut work: Work, reorders: bool) -> Found<Work> {
    let function = version.function();
    for shared in &mut work.loops {
        let is_free = reorders || version.parts.contains_key(&shared.inst);
        share(function, nest, shared, is_free).map_err(|why| {
            format!("{} is not spread over threads, since {why}", named(function, "loop", shared.inst))
        })?;
    }
    let together = Vec::from_iter(work.loops.iter().map(|shared| shared.inst).chain(work.outer_loops.iter().copied()));
    let insts = nest.insts(function);
    let (before, alone) =
        insts.split_at(insts.iter().rposition(|inst| together.contains(inst)).map_or(0, |last| last + 1));
    let regions = work.outer_loops.iter().flat_map(|&outer| &function.regions[body_of(function, outer)].insts);
    for &inst in before.iter().chain(regions).filter(|inst| !together.contains(inst)) {
        let writes_private = accesses(function, &[inst])
            .any(|own| writes(function, own) && is_private(function, function.operands(own)[0]));
        let is_needed_by_all = writes_private || function.results(inst).iter().any(|&result| nest.is_used(result));
        if writes_shared_memory(function, inst) && is_needed_by_all {
            let what = named(function, "statement", inst);
            return Err(format!("inner loops are not spread over threads, since {what} both writes and gives a value"));
        }
    }

    for (array, all) in accesses_by_array(function, insts) {
        let is_passed_on =
            nest.written.contains(&array) && !is_private(function, array) && nest.commuting(function, &all).is_none();
        if is_passed_on && !has_one_thread_an_element(function, nest, &work, &all, alone) {
            work.exchanged.push(array);
        }
    }
    place_barriers(function, insts, &mut work, &mut Vec::new());
    Ok(work)
}

fn share(function: &Function, nest: &Nest, shared: &mut SharedLoop, is_free: bool) -> Found<()> {
    let (inst, body) = (shared.inst, body_of(function, shared.inst));
    if !runs_whole(function, body) {
        return Err("it can end early".into());
    }
    if function.operands(inst)[..2].iter().any(|&bound| nest.sees_writes(bound)) {
        return Err("its bounds follow from an array that is written".into());
    }
    let (index, outer) = (index_of(function, inst), free_values(function, &[inst]));
    for (array, all) in accesses_by_array(function, &[inst]) {
        let keyed = Vec::from_iter(all.iter().map(|&access| (access, index)));
        let is_apart = !is_private(function, array)
            && (nest.commuting(function, &all).is_some() || nest.share_key(function, &keyed, &[inst]));
        if !is_apart && outer.contains(&array) && all.iter().any(|&access| writes(function, access)) {
            return Err(format!(
                "its iterations may meet in `{}`",
                function.array(array).map_or("", |array| &array.name)
            ));
        }
    }

    let params = &function.regions[body].params[1..];
    let keeps_order = |(recurrence, &value): (Recurrence, &ValueId)| match recurrence {
        Recurrence::Fold(Op::Add | Op::Mul) if function.ty(value).is_float() && !is_free => Recurrence::Ordered,
        other => other,
    };
    shared.carried = recurrences(function, &nest.definitions, body).into_iter().zip(params).map(keeps_order).collect();
    divide_ordered(function, nest, shared).ok_or_else(|| "each iteration needs too much of the one before".into())
}

/// Finds what gives the next ordered values: the terms, and the little that must wait for the iteration before.
fn divide_ordered(function: &Function, nest: &Nest, shared: &mut SharedLoop) -> Option<()> {
    let region = &function.regions[body_of(function, shared.inst)];
    let (&end, insts) = region.insts.split_last()?;
    let ordered =
        Vec::from_iter((0..shared.carried.len()).filter(|&place| shared.carried[place] == Recurrence::Ordered));
    let needed = with_sources(
        function,
        insts,
        ordered.iter().filter_map(|&place| nest.definitions.get(function.operands(end)[place])),
    );
    let (mut late, mut has_written) = (Vec::from_iter(ordered.iter().map(|&place| region.params[place + 1])), false);
    for &inst in insts {
        let (uses, has) =
            (free_values(function, &[inst]), |wanted: &dyn Fn(InstId) -> bool| function.walk(&[inst]).any(wanted));
        if !needed.contains(&inst) {
            has_written |= has(&|own| writes(function, own));
        } else if uses.iter().any(|value| late.contains(value)) {
            let is_arithmetic = |own| {
                matches!(function.kind(own), InstKind::If(..) | InstKind::Yield)
                    || function.kind(own).effect() == Some(Effect::Pure)
            };
            (!has(&|own| !is_arithmetic(own))).then(|| shared.in_order.push(inst))?;
            late.extend(function.results(inst));
        } else {
            // The terms come first, so they must not overtake a write.
            let is_in_order = !has_written || uses.iter().all(|&value| !nest.sees_writes(value));
            let only_reads = !has(&|own| {
                function.kind(own) == InstKind::Local
                    || function.kind(own).effect().is_some_and(|effect| !effect.is_removable())
            });
            let is_divided = |value: &ValueId| region.params[1..].contains(value);
            (is_in_order && only_reads && !uses.iter().any(is_divided)).then(|| shared.terms.push(inst))?;
        }
    }
    let weight = |inst| if matches!(function.kind(inst), InstKind::Op(op) if op.is_library_function()) { 4 } else { 1 };
    (function.walk(&shared.in_order).map(weight).sum::<usize>() <= MOST_IN_ORDER).then_some(())
}

/// Whether all of an array's accesses are the first thread's, or each element's are those of the thread that has one
/// iteration of the shared loops.
fn has_one_thread_an_element(function: &Function, nest: &Nest, work: &Work, all: &[InstId], alone: &[InstId]) -> bool {
    let loop_of = |access: InstId| {
        work.loops.iter().map(|own| own.inst).find(|&own| function.walk(&[own]).any(|inst| inst == access))
    };
    let loops = Vec::from_iter(all.iter().map(|&access| loop_of(access)));
    if loops.iter().all(Option::is_none) {
        return all
            .iter()
            .all(|&access| writes(function, access) || accesses(function, alone).any(|own| own == access));
    }
    let Some(loops) = loops.into_iter().collect::<Option<Vec<_>>>() else { return false };
    let (start, insts) = (function.operands(loops[0])[0], nest.insts(function));
    let keyed = Vec::from_iter(all.iter().zip(&loops).map(|(&access, &own)| (access, index_of(function, own))));
    let is_once = loops.iter().all(|&own| own == loops[0]) && insts.contains(&loops[0]);
    is_once
        || (loops.iter().all(|&own| function.operands(own)[0] == start)
            && nest.is_fixed(function, start, insts)
            && nest.share_key(function, &keyed, insts))
}

/// `pending` are the exchanged arrays that have been accessed since the last barrier, each with whether it was written.
fn place_barriers(function: &Function, insts: &[InstId], work: &mut Work, pending: &mut Vec<(ValueId, bool)>) {
    for &inst in insts {
        let own = accesses(function, &[inst]).map(|access| (function.operands(access)[0], writes(function, access)));
        let own = Vec::from_iter(own.filter(|(array, _)| work.exchanged.contains(array)));
        if work.outer_loops.contains(&inst) && !own.is_empty() {
            // One at the start of the body parts it from what came before, and from its own last iteration.
            let (body, mut inside) = (&function.regions[body_of(function, inst)].insts, Vec::new());
            work.barriers.push(body[0]);
            place_barriers(function, body, work, &mut inside);
            pending.extend(inside);
            continue;
        }
        if own.iter().any(|&(array, writes)| pending.iter().any(|&(other, wrote)| other == array && (writes || wrote)))
        {
            work.barriers.push(inst);
            pending.clear();
        }
        pending.extend(own);
    }
}

/// The accesses of the shared loops that go from one element to the next, each with its loop.
pub fn consecutive(function: &Function, nest: &Nest, work: &Work) -> Vec<(InstId, InstId)> {
    let of = |inst: InstId| {
        let steps = move |&access: &InstId| {
            matches!(nest.motion(function, access, index_of(function, inst)), Motion::Step(1 | -1))
        };
        accesses(function, &[inst]).filter(steps).map(move |access| (access, inst))
    };
    work.loops.iter().flat_map(|shared| of(shared.inst)).collect()
}
