//! Offers tiles: a block takes a box of the range, because its iterations have loads or atomics in common, or because
//! their accesses are consecutive along different axes.

mod contraction;
mod matrices;
mod products;
mod scatter;
mod stencil;
mod transposition;

use wavefit_ir::function::{Function, InstId, InstKind, ValueId};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{Layout, ROW_ALIGNMENT};

use super::LEAST_WORK;
use super::host::Number;
use super::version::{Search, Version, apart};
use crate::analysis::{Motion, Nest, accesses, for_loops, runs_whole, with_sources};
use crate::schedule::{Line, Schedule, Sharing, Tile};

const BLOCK_THREADS: u32 = 256;
/// The operations that all a thread's iterations may come to.
const MOST_OPERATIONS: usize = 2000;

/// A nest that may be tiled.
struct Tiling<'a, 's> {
    version: Version,
    function: &'a Function,
    nest: &'a Nest,
    search: &'a mut Search<'s>,
    extents: Vec<Number>,
    found: Vec<Version>,
}

pub fn tiles(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Vec<Version> {
    let function = version.function();
    // Each iteration would have its own array.
    if !runs_whole(function, nest.body)
        || function.walk(&[nest.parallel]).any(|inst| function.kind(inst) == InstKind::Local)
    {
        return Vec::new();
    }
    let mut version = version.clone();
    let extents = version.extents(&mut search.host, nest);
    version.spare_atomics(&mut search.host, nest, &[nest.parallel]);
    let mut tiling = Tiling { version, function, nest, search, extents, found: Vec::new() };
    if for_loops(function, &[nest.parallel]).next().is_some() {
        tiling.contractions();
    } else {
        tiling.transpositions();
        tiling.stencils();
        tiling.scatters();
    }
    tiling.found
}

/// About how many operations some instructions come to.
fn weight(function: &Function, insts: &[InstId]) -> usize {
    let of = |inst| match function.kind(inst) {
        InstKind::Op(op) if op.is_library_function() => 20,
        InstKind::Loop(_) => 100,
        _ => 1,
    };
    function.walk(insts).map(of).sum()
}

impl Tiling<'_, '_> {
    fn last(&self) -> usize {
        self.nest.indices.len() - 1
    }

    /// The most iterations that a thread's code has room for.
    fn room(&self) -> u32 {
        (MOST_OPERATIONS / weight(self.function, self.nest.insts(self.function)).max(1)) as u32
    }

    /// What the busiest compute unit takes for tiles of this size along an axis and the last, whose iterations have a
    /// cost. It counts what they waste at the edges and in the last round of blocks.
    fn time(&mut self, axis: usize, tile: [u32; 2], cost: i64) -> Number {
        let (last, host, mut blocks) = (self.last(), &mut self.search.host, self.extents.clone());
        for (own, length) in [axis, last].into_iter().zip(tile) {
            blocks[own] = host.div_ceil(blocks[own], length);
        }
        let blocks = host.product(&blocks);
        let busiest = host.div_ceil(blocks, self.search.traits.compute_units());
        host.product(&[busiest, (cost * i64::from(tile[0] * tile[1] / BLOCK_THREADS)).into()])
    }

    /// The plain accesses among these instructions that go from one element to the next along an index.
    fn consecutive(&self, insts: &[InstId], index: ValueId) -> Vec<InstId> {
        let steps = |&access: &InstId| {
            matches!(self.function.kind(access), InstKind::Op(Op::Load | Op::Store))
                && matches!(self.nest.motion(self.function, access, index), Motion::Step(1))
        };
        accesses(self.function, insts).filter(steps).collect()
    }

    /// The elements of one wide access for all of those, and whether the accesses are aligned for it.
    fn run(&self, insts: &[InstId], index: ValueId, start: ValueId) -> (u32, bool) {
        let accesses = self.consecutive(insts, index);
        let bytes =
            accesses.iter().map(|&access| self.function.ty(self.function.operands(access)[0]).bytes() as u32).max();
        let run = 1
            << bytes.map_or(1, |bytes| ROW_ALIGNMENT as u32 / bytes).min(self.search.options.width).clamp(1, 8).ilog2();
        (run, accesses.iter().all(|&access| self.nest.is_aligned(self.function, access, [index, start], run)))
    }

    fn run_along(&self, insts: &[InstId], axis: usize) -> (u32, bool) {
        self.run(insts, self.nest.indices[axis], self.nest.bounds(self.function)[axis][0])
    }

    /// Those of `all` that give a value, if any thread could do them for any iteration.
    fn slice(&self, all: &[InstId], value: ValueId) -> Option<Vec<InstId>> {
        let needed = with_sources(self.function, all, self.nest.definitions.get(value).into_iter());
        let slice = Vec::from_iter(all.iter().copied().filter(|inst| needed.contains(inst)));
        let is_harmless = |inst| match self.function.kind(inst) {
            InstKind::Op(op) => matches!(op.effect(), Effect::Pure | Effect::Read),
            kind => matches!(kind, InstKind::If(..) | InstKind::Yield),
        };
        (!self.nest.sees_writes(value) && self.function.walk(&slice).all(is_harmless)).then_some(slice)
    }

    /// Adds a tile, whose lines are those given and one iteration along the other axes.
    fn offer(
        &mut self,
        words: String,
        given: &[(usize, Line)],
        (sharing, is_aligned): (Sharing, bool),
        wishes: &[Number],
    ) -> &mut Version {
        let (host, mut lines) = (&mut self.search.host, vec![Line::ONE; self.extents.len()]);
        given.iter().for_each(|&(axis, line)| lines[axis] = line);
        let tile = Tile { lines, sharing, is_aligned };
        let sizes = Vec::from_iter(tile.lines.iter().map(|line| line.length().to_string()));
        let mut version = self.version.step(
            format!("a block takes {} iterations, {words}", sizes.join(" x ")),
            apart(),
            Layout::Rows,
        );

        let (mut whole, iterations) = (Vec::new(), host.product(&self.extents));
        for (axis, &extent) in self.extents.iter().enumerate() {
            let run = tile.longest_run(axis);
            let fits = if run > 1 { host.at_least(extent, run) } else { true.into() };
            version.require(host, &[fits]);
            // Along other axes a stencil's runs move back.
            if axis == tile.lines.len() - 1 || !matches!(tile.sharing, Sharing::Neighbours(_)) {
                whole.push(host.are_multiples(&[extent], run));
            }
        }
        let is_large = host.at_least(iterations, LEAST_WORK / 4);
        version.want(host, &[&[is_large], wishes].concat());
        (version.conditions, version.code.schedule) = (vec![host.all(&whole)], Some(Schedule::Tile(tile)));
        self.found.push(version);
        self.found.last_mut().expect("it was just added")
    }
}
