//! A task on its way to being a mapping, with what a launch must show for it.

use hashbrown::HashMap;
use wavefit_ir::function::{Function, Input, InstId, ValueId};
use wavefit_ir::op::Effect;
use wavefit_ir::plan::{ArgumentSource, Facts, Layout, SMALL_LENGTH, TABLE_ELEMENTS};
use wavefit_ir::{Location, Scalar, sweep};

use super::host::{Host, Number};
use super::scalarise::scalarise_private_arrays;
use crate::Options;
use crate::analysis::{Aliasing, Interval, Nest, accesses, for_loops};
use crate::kernel::TaskIr;
use crate::schedule::Schedule;
use crate::traits::Traits;
use crate::transform;

/// What holds when a task's arrays are apart from each other and from themselves, so that its indices tell which
/// accesses meet.
pub fn apart() -> Facts {
    Facts::NO_ALIAS | Facts::INJECTIVE
}

/// What the search for one choice's mappings shares.
pub struct Search<'a> {
    pub host: Host,
    pub options: &'a Options,
    pub traits: Traits,
    /// What stopped a better mapping, in words.
    pub obstacles: Vec<String>,
    /// The bytes of the state buffer that the kernel has for itself, and those that mappings need in all.
    pub state_bytes: [u64; 2],
}

#[derive(Clone)]
pub struct Version {
    pub code: TaskIr,
    pub facts: Facts,
    pub layout: Layout,
    pub is_right: Number,
    pub is_wanted: Number,
    /// How it differs from the loop as written, in words.
    pub story: Vec<String>,
    /// The inner loops that were made here from parts of a range. Their iterations may come in any order.
    pub parts: HashMap<InstId, Trips>,
    /// Its range's conditions.
    pub conditions: Vec<Number>,
    /// The tasks that are launched before it.
    pub earlier: Vec<Version>,
}

/// What the host knows of an inner loop's iterations.
#[derive(Clone)]
pub struct Trips {
    pub likely: Number,
    /// Numbers whose common divisors divide every count. There are none where the counts are data.
    pub lengths: Vec<Number>,
    /// Whether it is always `likely`.
    pub is_exact: bool,
}

impl Search<'_> {
    /// The blocks of 256 threads that a compute unit must have room for: those that the user's waves make, or `planned`.
    pub fn resident_blocks(&self, planned: u32) -> u32 {
        self.options.waves.map_or(planned, |waves| (4 * self.traits.lanes() * waves.min(32)).div_ceil(256))
    }

    /// The shared memory that each of those may have, if that is less than `most`.
    pub fn shared_bytes(&self, most: u32) -> u32 {
        most.min(self.traits.shared_bytes / self.resident_blocks(1))
    }

    pub fn note(&mut self, obstacle: String) {
        if !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle);
        }
    }
}

impl Version {
    pub fn new(code: TaskIr) -> Version {
        let (story, parts, conditions, earlier) = Default::default();
        let (is_right, is_wanted) = (true.into(), true.into());
        Version {
            code,
            facts: Facts::NONE,
            layout: Layout::Strided,
            is_right,
            is_wanted,
            story,
            parts,
            conditions,
            earlier,
        }
    }

    pub fn function(&self) -> &Function {
        &self.code.function
    }

    pub fn nest(&self) -> Nest {
        Nest::of(self.function()).expect("only a parallel task is mapped")
    }

    /// A copy that takes a further step, which needs more of the arrays.
    pub fn step(&self, words: String, facts: Facts, layout: Layout) -> Version {
        let mut next = Version { facts: self.facts | facts, layout: self.layout.max(layout), ..self.clone() };
        next.story.push(words);
        next
    }

    pub fn require(&mut self, host: &mut Host, conditions: &[Number]) {
        self.is_right = host.all(&[&[self.is_right], conditions].concat());
    }

    pub fn want(&mut self, host: &mut Host, conditions: &[Number]) {
        self.is_wanted = host.all(&[&[self.is_wanted], conditions].concat());
    }

    pub fn wanted_if(mut self, host: &mut Host, conditions: &[Number]) -> Version {
        self.want(host, conditions);
        self
    }

    /// The iterations between two bounds, if the host has them. It requires them to be small, so that no sum wraps.
    pub fn extent(&mut self, host: &mut Host, nest: &Nest, bounds: [ValueId; 2]) -> Option<Number> {
        let [start, end] = bounds.map(|bound| host.of(&self.code, &nest.definitions, bound));
        let (start, end, most) = (start?, end?, SMALL_LENGTH as i64 - 1);
        let end = host.max(end, start);
        let limits = [host.at_least(start, -most), host.at_most(end, most)];
        self.require(host, &limits);
        Some(host.sub(end, start))
    }

    /// Those of each axis of the range.
    pub fn extents(&mut self, host: &mut Host, nest: &Nest) -> Vec<Number> {
        let extents = nest.bounds(self.function()).into_iter().map(|bounds| self.extent(host, nest, bounds));
        extents.collect::<Option<_>>().expect("the host has the bounds of a mapped range")
    }

    pub fn trips(&mut self, host: &mut Host, nest: &Nest, inst: InstId) -> Option<Trips> {
        self.parts.get(&inst).cloned().or_else(|| {
            let operands = self.function().operands(inst);
            let likely = self.extent(host, nest, [operands[0], operands[1]])?;
            Some(Trips { likely, lengths: vec![likely], is_exact: true })
        })
    }

    /// The elements of an array.
    pub fn elements(&self, host: &mut Host, nest: &Nest, array: ValueId) -> Option<Number> {
        let dims = self.function().dims(array).iter().map(|&dim| host.of(&self.code, &nest.definitions, dim));
        dims.collect::<Option<Vec<_>>>().map(|dims| host.product(&dims))
    }

    /// Asks that no atomic among these instructions would do better as written: with a table, or as a wave's counter.
    pub fn spare_atomics(&mut self, host: &mut Host, nest: &Nest, insts: &[InstId]) {
        let (function, mut wishes) = (self.function(), Vec::new());
        for atomic in accesses(function, insts).filter(|&own| function.kind(own).effect() == Some(Effect::Atomic)) {
            let (array, indices, _) = function.place(atomic);
            if function.results(atomic).iter().any(|&result| nest.is_used(result)) {
                wishes.push(false.into());
            } else if !indices.iter().all(|&index| nest.is_fixed(function, index, &[nest.parallel])) {
                wishes.extend(self.elements(host, nest, array).map(|own| host.at_least(own, TABLE_ELEMENTS + 1)));
            }
        }
        self.want(host, &wishes);
    }

    /// An `i64` of the host's as a value of the task. `interval` holds of it in a small variant, where that is right.
    pub fn take(&mut self, host: &mut Host, name: &str, number: Number, interval: Interval) -> ValueId {
        let TaskIr { function, sources, small_intervals, .. } = &mut self.code;
        if let Number::Constant(constant) = number {
            return function.intern(constant);
        }
        let source = ArgumentSource::Register(host.register(number));
        let known = function.inputs().map(|input| input.value).find(|value| sources[value] == source);
        let value = known.unwrap_or_else(|| {
            let value = function.new_scalar(Scalar::I64);
            function.params.push(Input { name: unused_name(function, name), value });
            sources.insert(value, source);
            value
        });
        small_intervals.push((value, interval));
        value
    }

    /// Whether a launch of it is small enough for a test to interpret, however ill its schedule suits the sizes.
    pub fn is_small_launch(&mut self, host: &mut Host) -> Number {
        let nest = self.nest();
        let extents = self.extents(host, &nest);
        let Some((tile, threads)) = self.code.schedule.as_ref().map(|own| own.block(extents.len())) else {
            return true.into();
        };
        let blocks =
            Vec::from_iter(extents.into_iter().zip(tile).map(|(extent, length)| host.div_ceil(extent, length)));
        let blocks = host.product(&blocks);
        // Every thread of a group repeats the loops around the shared ones.
        let outer_loops = match &self.code.schedule {
            Some(Schedule::Spread(spread)) => spread.work.outer_loops.clone(),
            _ => Vec::new(),
        };
        let mut rounds = vec![blocks];
        rounds.extend(outer_loops.into_iter().filter_map(|inst| Some(self.trips(host, &nest, inst)?.likely)));
        let rounds = host.product(&rounds);
        let limits = [host.at_most(blocks, (1 << 13) / threads), host.at_most(rounds, (1 << 16) / threads)];
        host.all(&limits)
    }

    /// Simplifies it, as its facts allow.
    pub fn tidy(&mut self) {
        let (given, function) = (self.code.general_intervals(), &mut self.code.function);
        let distinct = function.params.iter().map(|param| param.value).filter(|_| self.facts.contains(Facts::NO_ALIAS));
        let aliasing = Aliasing { distinct: distinct.collect() };
        transform::simplify(function, &given, &aliasing);
        scalarise_private_arrays(function);
        sweep::drop_dead_code(function);
        transform::move_invariants(function);
    }

    /// A nest in which some load repeats another, if its arrays are apart, is mapped only where they are.
    pub fn without_repeated_loads(self) -> Version {
        let (function, count) =
            (self.function(), |code: &Function| accesses(code, &code.regions[code.body].insts).count());
        let has_axes = function.parallel_loop().is_some_and(|(_, body)| function.regions[body].params.len() > 1);
        if !has_axes && for_loops(function, &function.regions[function.body].insts).next().is_none() {
            return self;
        }
        let mut tidy = Version { facts: self.facts | Facts::NO_ALIAS, ..self.clone() };
        tidy.tidy();
        if count(tidy.function()) < count(function) { tidy } else { self }
    }
}

pub fn unused_name(function: &Function, wanted: &str) -> String {
    let numbered = (1..).map(|number| format!("{wanted}_{number}"));
    let is_unused = |name: &String| function.inputs().all(|input| input.name != *name);
    [wanted.to_owned()].into_iter().chain(numbered).find(is_unused).unwrap_or_default()
}

/// "the loop at line 7", or "the loop" if the kernel has no text.
pub fn named(function: &Function, what: &str, inst: InstId) -> String {
    function.location(inst).map_or(format!("the {what}"), |at| format!("the {what} at line {}", at.line()))
}

/// "the loops at lines 3 and 7".
pub fn loops_named<'a>(places: impl Iterator<Item = Option<&'a Location>>) -> String {
    let places = Vec::from_iter(places);
    let (plural, mut lines) = (
        if places.len() > 1 { "s" } else { "" },
        Vec::from_iter(places.iter().flatten().map(|at| at.line().to_string())),
    );
    lines.dedup();
    match lines.len() {
        0 => format!("the loop{plural}"),
        1 => format!("the loop{plural} at line {}", lines[0]),
        _ => format!("the loops at lines {}", listed(&lines)),
    }
}

/// "`x` and `y`": the arrays that these instructions access.
pub fn arrays_named(function: &Function, insts: &[InstId]) -> String {
    let mut names = Vec::new();
    for array in accesses(function, insts).filter_map(|access| function.array(function.operands(access)[0])) {
        let name = format!("`{}`", array.name);
        names.extend((!names.contains(&name)).then_some(name));
    }
    listed(&names)
}

fn listed(names: &[String]) -> String {
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}
