//! Gives an iteration several rows, interleaved: unroll and jam of an axis of the range. What the rows have in common is
//! then loaded once, and a line of the cache that is walked across is used whole.
//!
//! ```text
//! parallel for (i, j) in (0..m, 0..n) { body(i, j) }    becomes    parallel for (r, j) in (0..m / 4, 0..n) {
//!                                                                      body(4 * r, j) and ... and body(4 * r + 3, j) }
//! ```

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, Values};
use wavefit_ir::plan::Layout;

use super::LEAST_WORK;
use super::host::{Host, Number};
use super::sharing::index_of;
use super::version::{Search, Version, apart};
use crate::analysis::{Interval, Motion, Nest, accesses, for_loops, runs_whole, writes};
use crate::transform::{Cloner, Iteration, Jam, rewrite};

const MOST_OPERATIONS: usize = 600;

/// For a CPU, whose vectors follow the last axis. The rows that are left over take a launch of their own.
pub fn jam_outer_axis(version: &Version, nest: &Nest, search: &mut Search<'_>) -> Option<Version> {
    let (function, host, insts) = (version.function(), &mut search.host, nest.insts(version.function()));
    let loops = Vec::from_iter(for_loops(function, insts).map(|(inst, _)| inst));
    let rows_of = |axis: usize| {
        let motions = |access| [nest.indices[axis], nest.last()].map(|index| nest.motion(function, access, index));
        let is_transposed =
            accesses(function, insts).any(|own| matches!(motions(own), [Motion::Step(1), Motion::Across(_)]));
        let is_reused = accesses(function, &loops)
            .any(|own| matches!(motions(own), [Motion::Still, other] if other != Motion::Still));
        let rows = if is_reused { 8 } else { (is_transposed && loops.is_empty()).then_some(16)? };
        Some((axis, affordable(function, nest, rows)))
    };
    let (axis, rows) = (0..nest.indices.len() - 1).rev().find_map(rows_of).filter(|&(_, rows)| rows > 1)?;

    let mut whole = version.step(format!("an iteration takes {rows} of axis {axis}"), apart(), Layout::Rows);
    let extents = whole.extents(host, nest);
    let (iterations, count) = (host.product(&extents), host.div(extents[axis], rows));
    let wishes = [host.at_least(iterations, LEAST_WORK), host.at_least(count, 2)];
    whole.want(host, &wishes);
    let (done, start) =
        (host.mul(count, rows), host.of(&version.code, &nest.definitions, nest.bounds(function)[axis][0])?);
    let first = host.add(start, done);

    let mut rest = Version { story: vec![format!("it takes what is left of axis {axis}")], ..whole.clone() };
    let mut operands = Values::from(function.operands(nest.parallel));
    operands[2 * axis] = rest.take(host, "first", first, Interval::BOUND);
    rest.code.function.rewrite(nest.parallel, InstKind::Parallel(nest.body), &operands);
    jam(&mut whole, nest, host, (axis, rows, count), false);
    whole.earlier.push(rest);
    Some(whole)
}

/// For reductions along rows that all read the same vector, as in a matrix times one.
pub fn pair_rows(version: &Version, nest: &Nest, loops: &[InstId], host: &mut Host) -> Option<Version> {
    let (function, axis) = (version.function(), nest.indices.len() - 1);
    let reads_common = |&inst: &InstId| {
        let motions =
            |access| [index_of(function, inst), nest.last()].map(|index| nest.motion(function, access, index));
        accesses(function, &[inst]).any(|access| matches!(motions(access), [Motion::Step(_), Motion::Still]))
    };
    let is_uniform = |&inst: &InstId| {
        function.operands(inst)[..2].iter().all(|&bound| nest.is_fixed(function, bound, &[nest.parallel]))
    };
    let only_reads = accesses(function, loops)
        .all(|access| !writes(function, access) && !nest.sees_writes(function.operands(access)[0]));
    let suits =
        loops.iter().all(reads_common) && loops.iter().all(is_uniform) && only_reads && version.parts.is_empty();
    if !suits || affordable(function, nest, 2) < 2 {
        return None;
    }
    let mut paired =
        version.step("an iteration takes two rows, for the sake of what both read".into(), apart(), Layout::Rows);
    let extent = paired.extents(host, nest)[axis];
    let count = host.div_ceil(extent, 2);
    jam(&mut paired, nest, host, (axis, 2, count), true);
    Some(paired)
}

fn affordable(function: &Function, nest: &Nest, rows: u32) -> u32 {
    let insts = || function.walk(&[nest.parallel]);
    let can_jam = runs_whole(function, nest.body) && insts().all(|inst| function.kind(inst) != InstKind::Local);
    if can_jam { rows.min(1 << (MOST_OPERATIONS / insts().count()).max(1).ilog2()) } else { 1 }
}

/// Makes the axis `count` iterations of `rows` each. With `may_be_cut`, the last may reach past its end.
fn jam(
    version: &mut Version,
    nest: &Nest,
    host: &mut Host,
    (axis, rows, count): (usize, u32, Number),
    may_be_cut: bool,
) {
    let count = version.take(host, "groups", count, Interval::SIZE);
    rewrite(&mut version.code.function, |cursor, inst| {
        (inst == nest.parallel).then(|| {
            let (mut operands, [start, end]) =
                (Values::from(cursor.function.operands(inst)), nest.bounds(cursor.function)[axis]);
            (operands[2 * axis], operands[2 * axis + 1]) = (cursor.number(Scalar::I64, 0), count);
            let indices = cursor.new_values(&nest.indices);
            let mut inside = cursor.nested(&indices);
            let (body, earlier) = (inside.region, inside.mul(indices[axis], rows));
            let first = inside.add(earlier, start);
            let copy = |row: u32| {
                let (mut values, own) = (Cloner::default(), inside.add(first, row));
                let is_active = if may_be_cut && row > 0 { inside.lt(own, end) } else { inside.function.intern(true) };
                values.bind(&nest.indices, &indices);
                values.bind(&[nest.indices[axis]], &[inside.select(is_active, own, first)]);
                Iteration { values, is_active }
            };
            Jam { copies: (0..rows).map(copy).collect() }.region(&mut inside, nest, nest.body);
            inside.push(InstKind::Continue(body), &[], &[]);
            cursor.push(InstKind::Parallel(body), &operands, &[]);
            Values::new()
        })
    });
    version.tidy();
}
