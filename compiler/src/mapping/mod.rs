//! Offers a launch other ways to run a kernel's plain loops. Each is a task of its own, and a [`Choice`] before the loop
//! as written says at which sizes, and for which arrays, it is right and wanted.
//!
//! Rewrites of the loop nest come first, each of which may be taken or not. They give plain loops again. Last comes a
//! [`Schedule`](crate::schedule::Schedule), which is only a description until a variant needs it. All ask [`Nest`] how
//! each access moves with each index.

mod collapse;
mod demote;
mod fuse;
mod gather;
mod host;
mod interchange;
mod jam_rows;
mod lift;
mod partials;
mod predicate;
mod promote;
mod scalarise;
mod sharing;
mod spread;
mod tile;
mod version;

use wavefit_ir::function::{InstKind, NO_GRID_CAP, ValueId};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{Axis, Choice, Facts, Mapping, Plan, Range, Step, Task};
use wavefit_ir::{Module, Result, verify};

use crate::Options;
use crate::analysis::{Definitions, Nest, for_loops};
use crate::kernel::{Observer, TaskIr, offer_variants};
use crate::traits::Traits;
use host::{Host, Number};
use version::{Search, Version, named};

/// With fewer accesses than this, a launch is all latency, and a mapping would only be one more thing to compile.
const LEAST_WORK: i64 = 4096;
/// Larger tasks are bound by their arithmetic, and the search would take long.
const MOST_INSTRUCTIONS: usize = 2000;

/// A rewrite's name, and the rewrite. It gives a better version, if it finds one.
type Rewrite = (&'static str, fn(&Version, &Nest, &mut Search<'_>) -> Option<Version>);

const REWRITES: [Rewrite; 8] = [
    ("promote", promote::promote_elements),
    ("lift", lift::lift_inner_loops),
    ("demote", demote::demote_atomics),
    ("interchange", interchange::interchange),
    ("collapse", collapse::collapse_whole_rows),
    ("collapse-inner", collapse::collapse_inner_loops),
    ("gather", gather::gather_atomics),
    ("collapse-short", collapse::collapse_short_rows),
];

struct Mapper<'a, 'o> {
    plan: &'a mut Plan,
    tasks: &'a mut Vec<TaskIr>,
    options: &'a Options,
    traits: Traits,
    observe: Observer<'o>,
    state_bytes: u64,
}

pub fn map_loops(
    module: &Module,
    (plan, tasks): (&mut Plan, &mut Vec<TaskIr>),
    options: &Options,
    traits: Traits,
    observe: Observer<'_>,
) -> Result<()> {
    let state_bytes = plan.state_bytes;
    let mut mapper = Mapper { plan, tasks, options, traits, observe, state_bytes };
    // Each is the place of a choice among the steps as they are now, and the choice.
    let mut choices = Vec::new();
    let plain = Vec::from_iter((0..mapper.tasks.len()).map(|task| mapper.is_plain(task)));
    for group in fuse::neighbours(mapper.plan, mapper.tasks, &plain) {
        let (mut search, mut launched) = (mapper.search(), &group[..]);
        while let [(first, task), _, ..] = *launched {
            let codes = Vec::from_iter(launched.iter().map(|&(_, task)| &mapper.tasks[task]));
            let (count, fused) = fuse::fuse(module, &codes, &mut search);
            if let Some(fused) = fused {
                let end = fuse::gather_launches(mapper.plan, first..launched[count - 1].0 + 1);
                (mapper.observe)("fuse", fused.function());
                choices.extend(mapper.choose(task, fused, search, end)?.map(|choice| (end - count, choice)));
            } else {
                mapper.plan.tasks[task].obstacles.extend(search.obstacles);
            }
            (search, launched) = (mapper.search(), &launched[count..]);
        }
    }
    for place in 0..mapper.plan.steps.len() {
        let (task, facts) = match mapper.plan.steps[place] {
            Step::Launch(task) => (task, Facts::NONE),
            Step::LaunchMerged { merged, .. } => (merged, Facts::NO_ALIAS),
            _ => continue,
        };
        if plain[task] {
            let (version, search) = (Version { facts, ..Version::new(mapper.tasks[task].clone()) }, mapper.search());
            choices.extend(mapper.choose(task, version, search, place + 1)?.map(|choice| (place, choice)));
        }
    }
    insert_choices(mapper.plan, choices);
    Ok(())
}

/// Why a plain loop must run as written, if it must.
fn obstacle(code: &TaskIr, bounds: &[[ValueId; 2]]) -> Option<String> {
    let (function, mut host, definitions) = (&code.function, Host::new(0), Definitions::of(&code.function));
    if bounds.as_flattened().iter().any(|&bound| host.of(code, &definitions, bound).is_none()) {
        return Some("the device works out its bounds".into());
    }
    if function.all_insts().count() > MOST_INSTRUCTIONS {
        return Some(format!("it has more than {MOST_INSTRUCTIONS} operations"));
    }
    function.all_insts().find_map(|inst| {
        let what = match function.kind(inst) {
            InstKind::Print(_) => "`print`",
            InstKind::Assert(_) => "`assert` or index check",
            InstKind::Op(Op::CallExternal) => "external function",
            kind => (kind.effect() == Some(Effect::Fence)).then_some("fence")?,
        };
        Some(format!("{} needs its order", named(function, what, inst)))
    })
}

/// A jump to a step now leads to the first choice before it.
fn insert_choices(plan: &mut Plan, mut choices: Vec<(usize, Choice)>) {
    choices.sort_by_key(|&(place, _)| place);
    let places = Vec::from_iter(choices.iter().map(|&(place, _)| place));
    let moved = |target: usize| target + places.partition_point(|&place| place < target);
    let mut choices = choices.into_iter().peekable();
    for (place, mut step) in std::mem::take(&mut plan.steps).into_iter().enumerate() {
        while let Some((_, choice)) = choices.next_if(|&(own, _)| own == place) {
            plan.steps.push(Step::Choose(plan.choices.len()));
            plan.choices.push(Choice { end: moved(choice.end), ..choice });
        }
        if let Step::Jump(target) | Step::JumpUnless(_, target) = &mut step {
            *target = moved(*target);
        }
        plan.steps.push(step);
    }
}

impl<'a> Mapper<'a, '_> {
    fn search(&self) -> Search<'a> {
        let (host, state_bytes) = (Host::new(self.plan.registers.len()), [self.state_bytes; 2]);
        Search { host, options: self.options, traits: self.traits, obstacles: Vec::new(), state_bytes }
    }

    /// Whether a task is a parallel loop that leaves its mapping to the compiler, and that can be mapped.
    fn is_plain(&mut self, task: usize) -> bool {
        let (code, planned) = (&self.tasks[task], &mut self.plan.tasks[task]);
        let function = &code.function;
        let (Some(range), Some((parallel, body))) = (&planned.range, function.parallel_loop()) else { return false };
        let operands = function.parallel(parallel, body);
        if !range.block.is_empty() || function.constant(operands.cap) != Some(NO_GRID_CAP.into()) {
            return false;
        }
        let obstacle = obstacle(code, operands.bounds);
        // One axis with no loop in it is best as written, whatever it holds.
        let is_nest = operands.bounds.len() > 1 || for_loops(function, &[parallel]).next().is_some();
        planned
            .obstacles
            .extend(obstacle.iter().filter(|_| is_nest).map(|why| format!("it is not mapped, since {why}")));
        obstacle.is_none()
    }

    /// Adds a version, its rewrites and their schedules to `found`, the better before the plainer.
    fn explore(&mut self, version: Version, rewrites: &[Rewrite], search: &mut Search<'_>, found: &mut Vec<Version>) {
        let nest = version.nest();
        for (place, &(name, rewrite)) in rewrites.iter().enumerate() {
            let Some(better) = rewrite(&version, &nest, search).filter(|own| !own.is_right.is_false()) else {
                continue;
            };
            (self.observe)(name, better.function());
            let needs = |own: &Version| (own.facts, own.layout, own.is_wanted);
            let is_always_better = needs(&better) == needs(&version);
            self.explore(better, &rewrites[place + 1..], search, found);
            if is_always_better {
                return;
            }
        }
        if self.traits.claims_spans {
            found.extend(
                jam_rows::jam_outer_axis(&version, &nest, search)
                    .inspect(|own| (self.observe)("jam-rows", own.function())),
            );
        } else {
            found.extend(tile::tiles(&version, &nest, search));
            found.extend(spread::spreads(&version, &nest, search));
        }
        found.extend((!version.story.is_empty()).then_some(version));
    }

    /// The choice among a version's mappings, if it has any. They are named after `task`, which hears of the obstacles.
    fn choose(
        &mut self,
        task: usize,
        mut version: Version,
        mut search: Search<'_>,
        end: usize,
    ) -> Result<Option<Choice>> {
        let (arrays, mut found) = (version.code.array_uses(), Vec::new());
        let is_fused = !version.story.is_empty();
        // Writing a loop out may have proved a check, or left an array unused.
        let is_alike = |rolled: &TaskIr| rolled.array_uses() == arrays && obstacle(rolled, &[]).is_none();
        if let Some(rolled) = version.code.rolled.take().filter(|rolled| is_alike(rolled)) {
            let rolled = Version { code: *rolled, ..version.clone() };
            self.explore(rolled.without_repeated_loads(), &REWRITES, &mut search, &mut found);
            // With a thread to itself, a loop is better written out.
            found.retain(|own| own.code.schedule.is_some() || own.nest().indices.len() > version.nest().indices.len());
        }
        self.explore(version.without_repeated_loads(), &REWRITES, &mut search, &mut found);
        let may_be_taken = self.options.tune || self.options.forced_mapping.is_some();
        found.retain(|own| !own.is_right.is_false() && (may_be_taken || !own.is_wanted.is_false()));
        if let Some(seed) = self.options.forced_mapping {
            let first = seed as usize % found.len().max(1);
            found.rotate_left(first);
            found.iter_mut().for_each(|own| own.is_wanted = own.is_small_launch(&mut search.host));
        }
        let Search { mut host, obstacles, state_bytes: [_, state_bytes], .. } = search;
        if !is_fused {
            self.plan.tasks[task].obstacles.extend(obstacles.iter().cloned());
        }

        let mut mappings = Vec::new();
        for (number, mut version) in found.into_iter().enumerate() {
            let (facts, layout) = (version.facts, version.layout);
            let (is_right, is_wanted) = (host.register(version.is_right), host.register(version.is_wanted));
            let (mut tasks, earlier) = (Vec::new(), std::mem::take(&mut version.earlier));
            for (phase, mut own) in earlier.into_iter().chain([version]).enumerate() {
                let Task { symbol, location, obstacles: earlier, is_gated, .. } = self.plan.tasks[task].clone();
                let kind = if is_fused { "fused" } else { "mapped" };
                own.code.function.name = format!("{symbol}_{kind}_{number}{}", "_next".repeat(phase));
                let obstacles = if is_fused { obstacles.clone() } else { earlier };
                let planned = Task { symbol, location, arrays: arrays.clone(), obstacles, is_gated, ..Task::default() };
                tasks.push(self.add_task(planned, own, &mut host)?);
            }
            mappings.push(Mapping { tasks, facts, layout, is_right, is_wanted });
        }
        if mappings.is_empty() {
            return Ok(None);
        }
        self.plan.registers.extend(host.registers);
        self.plan.state_bytes = self.plan.state_bytes.max(state_bytes);
        Ok(Some(Choice { inputs: host.inputs, steps: host.steps, mappings, end }))
    }

    fn add_task(&mut self, planned: Task, version: Version, host: &mut Host) -> Result<usize> {
        let Version { mut code, story, conditions, .. } = version;
        if cfg!(debug_assertions) {
            verify::verify_thread(&code.function)?;
        }
        let (parallel, body) = code.function.parallel_loop().expect("a mapping is a parallel task");
        let definitions = Definitions::of(&code.function);
        let axis = |bounds: &[_; 2]| {
            let bounds = bounds.map(|bound| host.of(&code, &definitions, bound).expect("the host has its bounds"));
            let [start, end] = bounds.map(|bound| host.register(bound));
            Axis { start, end, is_constant: bounds.iter().all(|bound| matches!(bound, Number::Constant(_))) }
        };
        let axes = code.function.parallel(parallel, body).bounds.iter().map(axis).collect();
        let conditions = conditions.into_iter().map(|condition| host.register(condition)).collect();
        let mut range = Range { axes, cap: host.register(NO_GRID_CAP.into()), conditions, ..Range::default() };
        offer_variants(&mut code, &mut range, self.options, self.traits);
        self.plan.tasks.push(Task { range: Some(range), mapping: story, ..planned });
        self.tasks.push(code);
        Ok(self.tasks.len() - 1)
    }
}
