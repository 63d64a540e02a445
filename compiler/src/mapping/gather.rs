//! Turns atomics whose element does not follow some axis into a reduction along it. That axis becomes an inner loop, in
//! chunks, with one atomic for each.
//!
//! ```text
//! parallel for (i, j) in (0..h, 0..w) {       parallel for (c, i) in (0..chunks, 0..h) {
//!     atomic_add(sums[i], x[i, j]);               var sum = -0.0; for j in chunk c { sum += x[i, j]; }
//! }                                               atomic_add(sums[i], sum); }
//! ```

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{Facts, Layout};

use super::LEAST_WORK;
use super::host::{Host, Number};
use super::promote::promote_private;
use super::version::{Search, Trips, Version, arrays_named};
use crate::analysis::{Interval, Nest, accesses_by_array, free_values, runs_whole, with_sources};
use crate::transform::{Cloner, Cursor, publish, rewrite};

/// A chunk is a multiple of this, so that it keeps alignment and is whole rounds.
pub const CHUNK_UNIT: i64 = 512;
/// The elements that one block of a reduction takes.
const BLOCK_ELEMENTS: i64 = 16384;
const MOST_SITES: usize = 16;

/// An atomic, and the instructions that give its indices.
struct Site {
    atomic: InstId,
    combiner: Op,
    indexing: Vec<InstId>,
}

/// An axis in pieces of one length, but for the last.
pub struct Chunks {
    pub count: Number,
    pub trips: Trips,
    /// The length, in [`CHUNK_UNIT`]s.
    units: ValueId,
}

impl Chunks {
    pub fn new(version: &mut Version, host: &mut Host, extent: Number, units: Number) -> Chunks {
        let length = host.mul(units, CHUNK_UNIT);
        let trips = Trips { likely: host.min(extent, length), lengths: vec![extent, length], is_exact: false };
        let units = version.take(host, "units", units, Interval(0, Interval::SIZE.1 / i128::from(CHUNK_UNIT) + 1));
        Chunks { count: host.div_ceil(extent, length), trips, units }
    }

    /// The bounds of a chunk, in the type of the axis's.
    pub fn bounds(&self, cursor: &mut Cursor<'_>, bounds: [ValueId; 2], chunk: ValueId) -> [ValueId; 2] {
        let [start, end] = bounds.map(|bound| cursor.cast(bound, Scalar::I64));
        let (earlier, length) = (cursor.mul(chunk, self.units), cursor.mul(self.units, CHUNK_UNIT));
        // The minimum changes nothing, but shows that the product is small.
        let earlier = cursor.binary(Op::Min, earlier, 2 * Interval::SIZE.1 as i64 / CHUNK_UNIT);
        let earlier = cursor.mul(earlier, CHUNK_UNIT);
        let first = cursor.add(earlier, start);
        let past = cursor.add(first, length);
        [first, cursor.op(Op::Min, &[past, end])].map(|bound| cursor.cast(bound, cursor.ty(bounds[0])))
    }
}

pub fn gather_atomics(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Option<Version> {
    let (function, host, last) = (version.function(), &mut search.host, nest.indices.len() - 1);
    // A CPU's thread has a table for the other axes, and walks the last in order.
    let axes = (0..=last).filter(|&axis| last > 0 && (axis == last || !search.traits.claims_spans));
    let (axis, sites) = axes.map(|axis| (axis, sites(function, nest, axis))).max_by_key(|(_, sites)| sites.len())?;
    if sites.is_empty() || !runs_whole(function, nest.body) {
        return None;
    }
    let atomics = Vec::from_iter(sites.iter().map(|site| site.atomic));
    let words = format!("the atomics on {} become a reduction along axis {axis}", arrays_named(function, &atomics));
    let mut better = version.step(words, Facts::NO_ALIAS, Layout::Strided);
    let extents = better.extents(host, nest);
    let iterations = host.product(&extents);
    let wishes = [host.at_least(extents[axis], 8), host.at_least(iterations, LEAST_WORK)];
    better.want(host, &wishes);
    // A block takes one row, or up to 32 columns.
    let columns = if axis == last { 1i64.into() } else { host.min(extents[last], 32) };
    let columns = host.max(columns, 1);
    let units = host.div((BLOCK_ELEMENTS / CHUNK_UNIT).into(), columns);
    let chunks = Chunks::new(&mut better, host, extents[axis], units);
    let count = better.take(host, "chunks", chunks.count, Interval::SIZE);

    let (function, mut made) = (&mut better.code.function, None);
    rewrite(function, |cursor, inst| {
        (inst == nest.parallel).then(|| {
            made = Some(rebuild(cursor, nest, axis, (&chunks, count), &sites, search.options.fast_math));
            Values::new()
        })
    });
    promote_private(function);
    better.parts.insert(made?, chunks.trips);
    better.tidy();
    Some(better)
}

/// The atomics that may be put off, and whose element follows another axis and not this one.
fn sites(function: &Function, nest: &Nest, axis: usize) -> Vec<Site> {
    let insts = nest.insts(function);
    let is_pure = |inst: &InstId| function.kind(*inst).effect() == Some(Effect::Pure);
    // A load under a branch might be out of bounds outside it.
    let is_load = |inst: &InstId| function.kind(*inst).effect() == Some(Effect::Read) && insts.contains(inst);
    let movable = Vec::from_iter(function.walk(insts).filter(|inst| is_pure(inst) || is_load(inst)));
    let (mut had, mut found) = (free_values(function, &[nest.parallel]), Vec::new());
    had.extend(nest.indices.iter().filter(|&&index| index != nest.indices[axis]));
    for (_, accesses) in accesses_by_array(function, &function.regions[function.body].insts) {
        let Some(combiner) = nest.commuting(function, &accesses) else { continue };
        for atomic in accesses {
            let indices = function.place(atomic).1;
            let needed = with_sources(
                function,
                &movable,
                movable.iter().copied().filter(|&own| indices.contains(&function.results(own)[0])),
            );
            let indexing = Vec::from_iter(movable.iter().copied().filter(|inst| needed.contains(inst)));
            let is_had = |value: &ValueId| had.contains(value) || function.constant(*value).is_some();
            let is_fixed = free_values(function, &indexing).iter().all(|own| is_had(own) && !nest.sees_writes(*own))
                && indices.iter().all(|index| {
                    is_had(index) || nest.definitions.get(*index).is_some_and(|own| needed.contains(&own))
                });
            if is_fixed && indices.iter().any(|&own| nest.indices.iter().any(|&index| nest.follows(own, index))) {
                found.push(Site { atomic, combiner, indexing });
            }
        }
    }
    found.truncate(MOST_SITES);
    found
}

/// Builds the new parallel loop, and gives the loop over a chunk. Each site has a private element for now.
fn rebuild(
    cursor: &mut Cursor<'_>,
    nest: &Nest,
    axis: usize,
    (chunks, count): (&Chunks, ValueId),
    sites: &[Site],
    fast_math: bool,
) -> InstId {
    let (mut bounds, mut indices) = (nest.bounds(cursor.function), nest.indices.clone());
    let (cap, along, index) =
        (cursor.function.parallel(nest.parallel, nest.body).cap, bounds.remove(axis), indices.remove(axis));
    bounds.insert(0, [cursor.number(Scalar::I64, 0), count]);
    indices.insert(0, cursor.function.new_scalar(Scalar::I64));

    let mut inside = cursor.nested(&indices);
    let mut cells = Vec::new();
    for site in sites {
        let (mut cloner, (array, place, _)) = (Cloner::default(), inside.function.place(site.atomic));
        let (place, ty) = ([&[array], place].concat(), inside.ty(array));
        site.indexing.iter().for_each(|&inst| cloner.inst(&mut inside, inst));
        let (cell, identity) = (inside.local("part", Space::Private, ty, 1), inside.identity(site.combiner, ty));
        inside.store(cell, 0, identity);
        cells.push((cell, cloner.values(&place)));
    }
    let (body, own) = (inside.region, chunks.bounds(&mut inside, along, indices[0]));
    inside.function.regions[nest.body].params = Values::from_slice(&[index]);
    inside.push(InstKind::For(nest.body), &own, &[]);
    let inner = *inside.function.regions[body].insts.last().expect("it was just added");
    for (site, (cell, place)) in sites.iter().zip(&cells) {
        let total = inside.load(*cell, 0);
        publish(&mut inside, site.combiner, place, total, fast_math);
    }
    inside.push(InstKind::Continue(body), &[], &[]);
    cursor.push(InstKind::Parallel(body), &[bounds.as_flattened(), &[cap]].concat(), &[]);

    for region in Vec::from_iter(cursor.function.walk(&[inner]).flat_map(|inst| cursor.function.kind(inst).regions())) {
        for inst in std::mem::take(&mut cursor.function.regions[region].insts) {
            let Some((_, &(cell, _))) = sites.iter().zip(&cells).find(|(site, _)| site.atomic == inst) else {
                cursor.function.regions[region].insts.push(inst);
                continue;
            };
            let (InstKind::Op(op), value) = (cursor.function.kind(inst), cursor.function.place(inst).2[0]) else {
                continue;
            };
            let mut here = Cursor { at: cursor.function.location(inst).cloned(), function: cursor.function, region };
            let old = here.load(cell, 0);
            let new = here.op(op.facts().combiner.expect("it commutes"), &[old, value]);
            here.store(cell, 0, new);
        }
    }
    inner
}
