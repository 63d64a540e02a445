//! Gives what a body knows of its block one form: its shared arrays stand before the parallel loop, and a `thread_id`
//! and a `block_id` for each axis lead the body. Whatever maps the loop to threads then defines only those.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstKind, NO_GRID_CAP, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::{Draft, Job};
use crate::analysis::sees_block;
use crate::transform::{Cursor, rewrite};

pub fn gather_ids(Draft { function, .. }: &mut Draft, job: &Job<'_>) {
    let Some((parallel, body)) = function.parallel_loop() else { return };
    // Only the host needs the cap.
    let (mut operands, axes) = (Values::from(function.operands(parallel)), function.regions[body].params.len());
    operands[2 * axes] = function.intern(NO_GRID_CAP);
    function.rewrite(parallel, InstKind::Parallel(body), &operands);
    if !sees_block(function) {
        return;
    }

    let block = function.block(function.parallel(parallel, body));
    let [threads, blocks] = [(); 2].map(|()| Values::from_iter(block.iter().map(|_| function.new_scalar(Scalar::I64))));
    let mut shared = Vec::new();
    rewrite(function, |cursor, inst| {
        let axis = cursor.function.operands(inst).first().copied();
        let value = match cursor.function.kind(inst) {
            InstKind::Op(Op::ThreadId) => along(cursor, &threads, axis?),
            InstKind::Op(Op::BlockId) => along(cursor, &blocks, axis?),
            InstKind::Op(Op::WaveSize) => cursor.number(Scalar::I64, job.traits.wave_size?),
            // One lane does all of a wave's work on fragments there.
            InstKind::Op(Op::WaveBarrier) if job.traits.claims_spans => return Some(Values::new()),
            InstKind::Op(Op::LaneId) => lane(cursor, &threads, &block, job.traits.wave_size),
            InstKind::Local if cursor.function.space(cursor.function.results(inst)[0]) == Some(Space::Shared) => {
                shared.push(inst);
                return Some(Values::new());
            }
            _ => return None,
        };
        Some(Values::from_slice(&[value]))
    });

    let rest = std::mem::take(&mut function.regions[body].insts);
    for (op, ids) in [(Op::ThreadId, threads), (Op::BlockId, blocks)] {
        for (axis, id) in (0i64..).zip(ids) {
            let axis = function.intern(axis);
            function.append(body, InstKind::Op(op), &[axis], &[id], None);
        }
    }
    function.regions[body].insts.extend(rest);
    let (outermost, place) = (function.body, function.position(parallel));
    function.regions[outermost].insts.splice(place..place, shared);
}

/// The id along an axis that may be known only at run time. One that the block lacks gives zero.
fn along(cursor: &mut Cursor<'_>, ids: &[ValueId], axis: ValueId) -> ValueId {
    let (axis, mut chosen) = (cursor.cast(axis, Scalar::I64), cursor.number(Scalar::I64, 0));
    for (number, &id) in (0..).zip(ids) {
        let is_this = cursor.eq(axis, number);
        chosen = cursor.select(is_this, id, chosen);
    }
    chosen
}

fn lane(cursor: &mut Cursor<'_>, threads: &[ValueId], block: &[u32], wave_size: Option<u32>) -> ValueId {
    let mut number = threads[0];
    for (&id, &length) in threads.iter().zip(block).skip(1) {
        let outer = cursor.mul(number, length);
        number = cursor.add(outer, id);
    }
    let lanes = match wave_size {
        Some(lanes) => cursor.number(Scalar::I64, lanes),
        None => cursor.op(Op::WaveSize, &[]),
    };
    let last_lane = cursor.sub(lanes, 1);
    cursor.and(number, last_lane)
}
