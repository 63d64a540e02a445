//! Neighbouring lanes whose atomics go to one element make one between them, by a segmented scan.
//!
//! ```text
//! elements   3  3  3  7  7          lane 2 adds a + b + c to element 3,
//! values     a  b  c  d  e          and lane 4 adds d + e to element 7
//! ```

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, ValueId, Values};
use wavefit_ir::op::Op;
use wavefit_ir::plan::Facts;

use super::Site;
use crate::transform::{Cursor, Jam};

/// Builds the atomic for every copy. Its results are unused.
pub fn combine(cursor: &mut Cursor<'_>, site: &Site<'_>, jam: &Jam, atomic: InstId) -> Values {
    let InstKind::Op(op) = cursor.function.kind(atomic) else { unreachable!("an atomic is an operation") };
    let (combiner, lanes) = (op.commuting().expect("its updates commute"), site.lanes());
    let thread = cursor.cast(site.thread, Scalar::U32);
    let lane = cursor.and(thread, lanes - 1);
    let [before, after] = [-1, 1].map(|side| cursor.add(thread, side));
    for copy in &jam.copies {
        let mut operands = copy.values.values(cursor.function.operands(atomic));
        let value = operands.pop().expect("it takes a value");
        let identity = cursor.identity(combiner, cursor.ty(value));
        let value = cursor.select(copy.is_active, value, identity);
        let mut differs = |neighbour: ValueId, edge: u32| {
            let at_edge = cursor.eq(lane, edge);
            let varying = Values::from_iter(operands[1..].iter().copied().filter(|&own| cursor.known(own).is_none()));
            varying.into_iter().fold(at_edge, |differs, index| {
                // An index within bounds fits 32 bits in a small array, and one shuffle.
                let is_small = site.job.variant.has(Facts::SMALL) && cursor.ty(index).bits() > 32;
                let index = if is_small { cursor.cast(index, Scalar::U32) } else { index };
                let theirs = cursor.op(Op::WaveShuffle, &[index, neighbour]);
                let is_other = cursor.ne(theirs, index);
                cursor.or(differs, is_other)
            })
        };
        let (starts, ends) = (differs(before, 0), differs(after, lanes - 1));
        let all_differ = cursor.op(Op::WaveAll, &[starts]);
        let total = cursor.branch(all_differ, |cursor, holds| {
            Values::from_slice(&[if holds { value } else { scan(cursor, site, combiner, [thread, starts], value) }])
        })[0];
        operands.push(total);
        cursor.when(ends, |cursor| _ = cursor.op(op, &operands));
    }
    let unused = cursor.function.zero(cursor.ty(cursor.function.results(atomic)[0]));
    Values::from_elem(unused, jam.copies.len())
}

/// The values of the lanes from the last that `starts` up to this one, combined.
fn scan(
    cursor: &mut Cursor<'_>,
    site: &Site<'_>,
    combiner: Op,
    [thread, starts]: [ValueId; 2],
    mut sum: ValueId,
) -> ValueId {
    // The bits of the lanes up to this one, with its own at the top: the zeros before a one count the run's others.
    let (starting, lanes) = (cursor.op(Op::WaveBallot, &[starts]), cursor.op(Op::WaveSize, &[]));
    let (lanes, top) = (cursor.cast(lanes, Scalar::U32), cursor.number(Scalar::U32, 63));
    let last_lane = cursor.sub(lanes, 1);
    let lane = cursor.and(thread, last_lane);
    let shift = cursor.sub(top, lane);
    let below = cursor.op(Op::Shl, &[starting, shift]);
    let others = cursor.op(Op::LeadingZeros, &[below]);
    let others = cursor.cast(others, Scalar::U32);
    for distance in (0..site.lanes().ilog2()).map(|step| 1u32 << step) {
        let lower = cursor.sub(thread, distance);
        let theirs = cursor.op(Op::WaveShuffle, &[sum, lower]);
        let (is_in_run, combined) = (cursor.binary(Op::Ge, others, distance), cursor.op(combiner, &[theirs, sum]));
        sum = cursor.select(is_in_run, combined, sum);
    }
    sum
}
