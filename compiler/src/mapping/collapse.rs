//! Makes one index of two that run through whole rows, so that a short or odd row wastes no lanes and breaks no wide access.
//!
//! ```text
//! parallel for (i, j) in (0..n, 0..c) { x[i, j] *= s[j]; }    becomes    parallel for t in 0..n * c { x[t] *= s[t % c]; }
//! ```
//!
//! An array whose accesses all end with the two indices gets its last two axes merged, which needs it dense.

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, Input, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{Facts, Layout};

use super::LEAST_WORK;
use super::host::{Host, Number};
use super::version::{Search, Version, named};
use crate::analysis::{Interval, Nest, accesses_by_array, for_loops, runs_whole};
use crate::transform::{Cloner, Cursor, rewrite};

/// Rows of a multiple of this fill their waves and keep their alignment as they are.
const GOOD_ROW: u32 = 256;
/// A row of fewer elements is worth a division in each iteration.
const SHORT_ROW: i64 = 64;

/// Two indices, of which the second is the faster, with their ends. Both start at zero.
struct Pair {
    indices: [ValueId; 2],
    ends: [Number; 2],
}

/// The range's last axes, as long as nothing needs their indices apart.
pub fn collapse_whole_rows(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Option<Version> {
    let (mut better, row, is_whole) = collapse_axes(version, nest, &mut search.host)?;
    let function = version.function();
    let has_atomics = function.all_insts().any(|inst| function.kind(inst).effect() == Some(Effect::Atomic));
    if !has_atomics {
        let is_good = search.host.are_multiples(&[row], GOOD_ROW);
        let is_poor = search.host.not(is_good);
        better.want(&mut search.host, &[is_poor]);
    }
    is_whole.then(|| collapse_whole_rows(&better, &better.nest(), search).unwrap_or(better))
}

pub fn collapse_short_rows(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Option<Version> {
    let is_flat = for_loops(version.function(), &[nest.parallel]).next().is_none();
    let (mut better, row, is_whole) =
        (is_flat && !search.traits.claims_spans).then(|| collapse_axes(version, nest, &mut search.host))??;
    let is_short = search.host.at_most(row, SHORT_ROW - 1);
    better.want(&mut search.host, &[is_short]);
    (!is_whole).then_some(better)
}

/// Also gives the length of a row, and whether the old indices are gone.
fn collapse_axes(version: &Version, nest: &Nest, host: &mut Host) -> Option<(Version, Number, bool)> {
    let (function, first) = (version.function(), nest.indices.len().checked_sub(2)?);
    let (bounds, indices) = (nest.bounds(function), [nest.indices[first], nest.last()]);
    let mut better = version.step("the range's last two axes are collapsed".into(), Facts::NONE, Layout::Dense);
    let pair = Pair::new(&mut better, nest, host, indices, [bounds[first], bounds[first + 1]])?;
    let extents = better.extents(host, nest);
    let (joined, iterations) =
        (merge_arrays(&mut better, nest, host, std::slice::from_ref(&pair))?[0], host.product(&extents));
    let is_large = host.at_least(iterations, LEAST_WORK);
    better.want(host, &[is_large]);

    let [row, end] = pair.lengths(&mut better, host);
    let function = &mut better.code.function;
    let mut operands = Values::from(function.operands(nest.parallel));
    operands.drain(2 * first + 1..2 * first + 3);
    operands[2 * first + 1] = end;
    function.rewrite(nest.parallel, InstKind::Parallel(nest.body), &operands);
    function.regions[nest.body].params.truncate(first);
    function.regions[nest.body].params.push(joined);
    let is_whole = pair.is_gone(function);
    pair.recover(function, nest.body, joined, row);
    better.tidy();
    Some((better, pair.ends[1], is_whole))
}

/// Each `for` that has only another in it, if nothing needs their indices apart. The order of iterations stays.
pub fn collapse_inner_loops(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Option<Version> {
    let (function, host) = (version.function(), &mut search.host);
    let perfect = |(outer, body): (InstId, RegionId)| {
        let &[inner, end] = &function.regions[body].insts[..] else { return None };
        let InstKind::For(inner_body) = function.kind(inner) else { return None };
        let is_handed_on = function.operands(inner)[2..] == function.regions[body].params[1..]
            && function.operands(end) == function.results(inner);
        let carried = &function.regions[body].params[1..];
        let is_read_inside = function
            .walk(&function.regions[inner_body].insts)
            .any(|inst| function.operands(inst).iter().any(|own| carried.contains(own)));
        let is_whole = runs_whole(function, body)
            && runs_whole(function, inner_body)
            && for_loops(function, &[inner]).count() == 1;
        (is_handed_on && is_whole && !is_read_inside).then_some([(outer, body), (inner, inner_body)])
    };
    let nests = Vec::from_iter(for_loops(function, &[nest.parallel]).filter_map(perfect));
    let words = format!("{} is collapsed with the one in it", named(function, "loop", nests.first()?[0].0));
    let mut better = version.step(words, Facts::NONE, Layout::Dense);
    let pair = |loops: &[(InstId, RegionId); 2]| {
        let bounds = loops.map(|(inst, _)| [function.operands(inst)[0], function.operands(inst)[1]]);
        Pair::new(&mut better, nest, host, loops.map(|(_, body)| function.regions[body].params[0]), bounds)
    };
    let pairs: Vec<_> = nests.iter().map(pair).collect::<Option<_>>()?;
    let joined = merge_arrays(&mut better, nest, host, &pairs)?;
    let ends = Vec::from_iter(pairs.iter().map(|pair| pair.lengths(&mut better, host)[1]));
    if !pairs.iter().all(|pair| pair.is_gone(better.function())) {
        return None;
    }
    rewrite(&mut better.code.function, |cursor, inst| {
        let place = nests.iter().position(|own| own[0].0 == inst)?;
        let (body, carried) = (nests[place][1].1, Values::from(&cursor.function.operands(inst)[2..]));
        let bounds = [cursor.number(Scalar::I64, 0), ends[place]];
        Some(cursor.repeat(bounds, &carried, |cursor, index, carried| {
            let mut cloner = Cloner::default();
            cloner.bind(&[joined[place]], &[index]);
            cloner.bind(&cursor.function.regions[body].params[1..], carried);
            cloner.iteration(cursor, body, 0, carried)
        }))
    });
    better.tidy();
    Some(collapse_inner_loops(&better, &better.nest(), search).unwrap_or(better))
}

impl Pair {
    fn new(
        version: &mut Version,
        nest: &Nest,
        host: &mut Host,
        indices: [ValueId; 2],
        bounds: [[ValueId; 2]; 2],
    ) -> Option<Pair> {
        let from_zero = bounds.iter().all(|own| version.function().constant(own[0]) == Some(0i64.into()));
        let ends = bounds.map(|own| from_zero.then(|| version.extent(host, nest, own)).flatten());
        Some(Pair { indices, ends: [ends[0]?, ends[1]?] })
    }

    /// A row's length, and the end of the joined index.
    fn lengths(&self, version: &mut Version, host: &mut Host) -> [ValueId; 2] {
        let end = host.mul(self.ends[0], self.ends[1]);
        [version.take(host, "row", self.ends[1], Interval::SIZE), version.take(host, "elements", end, Interval::LENGTH)]
    }

    /// Defines the old indices at the start of a region.
    fn recover(&self, function: &mut Function, region: RegionId, joined: ValueId, row: ValueId) {
        let (rest, at) = (std::mem::take(&mut function.regions[region].insts), function.location.clone());
        let mut cursor = Cursor { function, region, at };
        cursor.push(InstKind::Op(Op::Div), &[joined, row], &self.indices[..1]);
        cursor.push(InstKind::Op(Op::Rem), &[joined, row], &self.indices[1..]);
        function.regions[region].insts.extend(rest);
    }

    fn is_gone(&self, function: &Function) -> bool {
        function.all_insts().flat_map(|inst| function.operands(inst)).all(|value| !self.indices.contains(value))
    }
}

/// Merges the last axes of the arrays that are only accessed at such pairs, if there are any. Gives each pair's new index.
fn merge_arrays(version: &mut Version, nest: &Nest, host: &mut Host, pairs: &[Pair]) -> Option<Values> {
    let joined: Values = pairs.iter().map(|_| version.code.function.new_scalar(Scalar::I64)).collect();
    let mut has_merged = false;
    for (array, accesses) in
        accesses_by_array(version.function(), &version.function().regions[version.function().body].insts)
    {
        let function = version.function();
        let pair_of =
            |&access: &InstId| pairs.iter().position(|pair| function.place(access).1.ends_with(&pair.indices));
        let own = accesses.iter().map(pair_of).collect::<Option<Vec<_>>>();
        let Some(own) = own.filter(|_| function.space(array) == Some(Space::Parameter)) else { continue };
        let &[.., rows, row] = function.dims(array) else { continue };
        let [rows, row] = [rows, row].map(|dim| host.of(&version.code, &nest.definitions, dim));
        let (length, row) = (host.mul(rows?, row?), row?);
        let are_whole = Vec::from_iter(own.iter().map(|&pair| host.equal(pairs[pair].ends[1], row)));
        version.require(host, &are_whole);
        let length = version.take(host, "length", length, Interval::LENGTH);

        let function = &mut version.code.function;
        for (access, pair) in accesses.into_iter().zip(own) {
            let (mut operands, rank) = (Values::from(function.operands(access)), function.rank(array));
            operands.remove(rank);
            operands[rank - 1] = joined[pair];
            function.rewrite(access, function.kind(access), &operands);
        }
        let dims = &mut function.array_mut(array)?.dims;
        dims.truncate(dims.len() - 2);
        dims.push(length);
        has_merged = true;
    }
    sort_inputs(&mut version.code.function);
    has_merged.then_some(joined)
}

/// The sizes are exactly the scalars that some array has for a dimension.
fn sort_inputs(function: &mut Function) {
    let all: Vec<Input> = function.sizes.drain(..).chain(function.params.drain(..)).collect();
    let is_dim = |input: &Input| all.iter().any(|array| function.dims(array.value).contains(&input.value));
    (function.sizes, function.params) = all.iter().cloned().partition(is_dim);
}
