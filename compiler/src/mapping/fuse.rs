//! Fuses neighbouring parallel loops over one range, where each iteration of a later one needs only the same iteration
//! of the earlier.
//!
//! ```text
//! parallel for i in 0..n { t[i] = 2 * x[i]; }       parallel for i in 0..n {
//! parallel for i in 0..n { y[i] = t[i] + x[i]; }        let a = x[i]; t[i] = 2 * a; y[i] = 2 * a + a; }
//! ```

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, Input, InstId, InstKind, NO_GRID_CAP, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{ArgumentSource, Layout, Plan, Step};
use wavefit_ir::{Module, Scalar};

use super::version::{Search, Version, apart, loops_named, unused_name};
use crate::analysis::{Definitions, accesses, accesses_by_array, for_loops, runs_whole};
use crate::kernel::TaskIr;
use crate::transform::Copier;

const MOST_LOOPS: usize = 12;
/// A longer body waits for its arithmetic and not for memory, and would run short of registers.
const MOST_INSTRUCTIONS: usize = 300;

/// The runs of plain loops that have only the host's own work between them, each with its step and its task.
pub fn neighbours(plan: &Plan, tasks: &[TaskIr], plain: &[bool]) -> Vec<Vec<(usize, usize)>> {
    let target = |step: &Step| if let Step::Jump(to) | Step::JumpUnless(_, to) = *step { Some(to) } else { None };
    let targets: HashSet<_> = plan.steps.iter().filter_map(target).collect();
    let is_whole = |function: &Function| function.parallel_loop().is_some_and(|(_, body)| runs_whole(function, body));
    let mut runs = vec![Vec::new()];
    for (place, step) in plan.steps.iter().enumerate() {
        let own = if let Step::Launch(task) = *step { Some(task) } else { None };
        let own = own.filter(|&task| plain[task] && is_whole(&tasks[task].function));
        if targets.contains(&place) || (own.is_none() && !matches!(step, Step::Compute { .. } | Step::Provide(..))) {
            runs.push(Vec::new());
        }
        runs.last_mut().into_iter().for_each(|run| run.extend(own.map(|task| (place, task))));
    }
    runs
}

/// Moves the host's own work among these steps before their launches. Gives their end.
pub fn gather_launches(plan: &mut Plan, steps: Range<usize>) -> usize {
    plan.steps[steps.clone()].sort_by_key(|step| matches!(step, Step::Launch(_)));
    steps.end
}

/// Fuses as many of the first tasks as it can. Gives how many those are, and the fused task if they are several.
pub fn fuse(module: &Module, tasks: &[&TaskIr], search: &mut Search<'_>) -> (usize, Option<Version>) {
    let mut best = (1, None);
    for count in 2..=tasks.len().min(MOST_LOOPS) {
        let Some(fused) = is_worth_it(&tasks[..count]).then(|| join(module, &tasks[..count], search)).flatten() else {
            break;
        };
        best = (count, Some(fused));
    }
    if let Some(fused) = &mut best.1 {
        fused.tidy();
        drop_overwritten_stores(&mut fused.code.function);
    }
    best
}

fn rank(function: &Function) -> usize {
    function.parallel_loop().map_or(0, |(_, body)| function.regions[body].params.len())
}

fn is_worth_it(tasks: &[&TaskIr]) -> bool {
    let functions = || tasks.iter().map(|task| &task.function);
    let has_loop = |function: &&Function| for_loops(function, &function.regions[function.body].insts).next().is_some();
    // Rows can share several loops in turn, and tiles cannot.
    functions().all(|function| rank(function) == rank(&tasks[0].function))
        && (rank(&tasks[0].function) == 1 || functions().filter(has_loop).count() <= 1)
        && functions().map(|function| function.all_insts().count()).sum::<usize>() <= MOST_INSTRUCTIONS
}

fn join(module: &Module, tasks: &[&TaskIr], search: &mut Search<'_>) -> Option<Version> {
    let (first, host) = (&tasks[0].function, &mut search.host);
    let mut code = TaskIr::new(Function::new(first.name.clone(), true));
    let mut copiers = Vec::from_iter(tasks.iter().map(|task| Copier::new(module, &task.function)));
    share_inputs(&mut code, tasks, &mut copiers);

    let function = &mut code.function;
    let indices: Values = (0..rank(first)).map(|_| function.new_scalar(Scalar::I64)).collect();
    let (outermost, fused) = (function.body, function.new_region(&indices));
    let (mut operands, mut numbers, mut agree, mut starts) = (Values::new(), Vec::new(), Vec::new(), Vec::new());
    for (task, copier) in tasks.iter().zip(&mut copiers) {
        let (from, definitions) = (&task.function, Definitions::of(&task.function));
        let (parallel, body) = from.parallel_loop()?;
        copier.insts(function, outermost, &from.regions[from.body].insts[..from.position(parallel)]);
        from.regions[body].params.iter().zip(&indices).for_each(|(&old, &new)| copier.bind(old, new));
        starts.push(function.regions[fused].insts.len());
        copier.insts(function, fused, from.regions[body].insts.split_last()?.1);
        for (place, &bound) in from.parallel(parallel, body).bounds.as_flattened().iter().enumerate() {
            let own = host.of(task, &definitions, bound)?;
            match numbers.get(place) {
                Some(&first) => agree.push(host.equal(first, own)),
                None => {
                    operands.push(copier.value(function, bound));
                    numbers.push(own);
                }
            }
        }
    }
    function.append(fused, InstKind::Continue(fused), &[], &[], None);
    operands.push(function.intern(NO_GRID_CAP));
    function.location = first.location.clone();
    function.append(outermost, InstKind::Parallel(fused), &operands, &[], first.location.as_ref());
    function.append(outermost, InstKind::Return, &[], &[], None);

    let places = Vec::from_iter(tasks.iter().map(|task| task.function.location(task.function.parallel_loop()?.0)));
    let mut version =
        Version::new(code).step(format!("it fuses {}", loops_named(places.iter().copied())), apart(), Layout::Strided);
    let (nest, function) = (version.nest(), version.function());
    let insts = nest.insts(function);
    let newest: HashSet<InstId> = accesses(function, &insts[starts[starts.len() - 1]..]).collect();
    let mut meets = false;
    for (array, own) in accesses_by_array(function, &function.regions[function.body].insts) {
        let is_common = own.iter().any(|inst| newest.contains(inst)) && own.iter().any(|inst| !newest.contains(inst));
        meets |= is_common;
        if is_common
            && nest.written.contains(&array)
            && !nest.are_owned(function, &own)
            && nest.commuting(function, &own).is_none()
        {
            let (name, later) = (&function.array(array)?.name, loops_named(places.last().copied().into_iter()));
            search.note(format!("it is not fused with {later}, whose iterations meet other iterations in `{name}`"));
            return None;
        }
    }
    // Unrelated ranges are seldom equal, and would keep the loops before them from being fused.
    let is_likely = meets || agree.iter().all(|&own| own == true.into());
    version.require(host, &agree);
    Some(version).filter(|own| is_likely && !own.is_right.is_false())
}

/// Gives the fused task one input for each source.
fn share_inputs(code: &mut TaskIr, tasks: &[&TaskIr], copiers: &mut [Copier<'_>]) {
    let mut shared = HashMap::<ArgumentSource, ValueId>::new();
    for are_sizes in [true, false] {
        for (task, copier) in tasks.iter().zip(&mut *copiers) {
            for input in if are_sizes { &task.function.sizes } else { &task.function.params } {
                let (source, function) = (task.sources[&input.value], &mut code.function);
                let value = *shared.entry(source).or_insert_with(|| {
                    let own =
                        Input { name: unused_name(function, &input.name), value: copier.define(function, input.value) };
                    let value = own.value;
                    if are_sizes { &mut function.sizes } else { &mut function.params }.push(own);
                    value
                });
                copier.bind(input.value, value);
                code.sources.insert(value, source);
                let known = task.small_intervals.iter().filter(|&&(own, _)| own == input.value);
                code.small_intervals.extend(known.map(|&(_, interval)| (value, interval)));
            }
        }
    }
}

/// Drops each store of the loop's own region that a later one overwrites before anything reads the array.
fn drop_overwritten_stores(function: &mut Function) {
    let Some((_, body)) = function.parallel_loop() else { return };
    let (mut insts, mut later) = (function.regions[body].insts.clone(), HashMap::<ValueId, Vec<Values>>::new());
    insts.reverse();
    insts.retain(|&inst| {
        if function.kind(inst) != InstKind::Op(Op::Store) {
            accesses(function, &[inst]).for_each(|access| _ = later.remove(&function.operands(access)[0]));
            return true;
        }
        let (array, indices, _) = function.place(inst);
        let stored = later.entry(array).or_default();
        let is_needed = !stored.iter().any(|own| own[..] == *indices);
        stored.push(indices.into());
        is_needed
    });
    insts.reverse();
    function.regions[body].insts = insts;
}
