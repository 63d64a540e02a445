//! Does the language's 64-bit integer arithmetic in 32 bits, where the intervals show that it gives the same.
//!
//! ```text
//! let k: i64 = i + 1;        becomes        let k: i64 = add_exact(i as u32, 1u32) as i64;
//! ```
//!
//! Each result keeps its type, and simplification then removes the conversions between one operation and the next.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, RegionId, Values};
use wavefit_ir::op::{Effect, Op};

use super::{Draft, Job};
use crate::analysis::Intervals;
use crate::transform::{Cursor, rewrite};

pub fn narrow(Draft { function, given, .. }: &mut Draft, job: &Job<'_>) {
    let intervals = Intervals::of(function, given);
    rewrite(function, |cursor, inst| {
        match cursor.function.kind(inst) {
            InstKind::Op(op) => _ = operation(cursor, &intervals, op, inst),
            InstKind::For(body) => _ = index(cursor, &intervals, inst, body, 0),
            // On a GPU, the mapping to the grid works the indices out.
            InstKind::Parallel(body) if job.traits.claims_spans => {
                for axis in 0..cursor.function.regions[body].params.len() {
                    index(cursor, &intervals, inst, body, axis);
                }
            }
            _ => {}
        }
        None
    });
}

fn operation(cursor: &mut Cursor<'_>, intervals: &Intervals, op: Op, inst: InstId) -> Option<()> {
    let (operands, &result) = (Values::from(cursor.function.operands(inst)), cursor.function.results(inst).first()?);
    let narrow_op = match op {
        Op::Add => Some(Op::AddExact),
        Op::Sub => Some(Op::SubExact),
        Op::Mul => Some(Op::MulExact),
        Op::Div | Op::Rem | Op::Min | Op::Max => Some(op),
        // These take narrow operands, and give what they gave.
        Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::Gt | Op::Ge => None,
        Op::Cast if cursor.ty(result).is_float() => None,
        _ => return None,
    };
    let ty = intervals.narrow_type(cursor.function, operands.iter().copied().chain(narrow_op.map(|_| result)))?;
    let halves: Values = operands.iter().map(|&value| cursor.cast(value, ty)).collect();
    match narrow_op {
        Some(narrow_op) => {
            let low = cursor.op(narrow_op, &halves);
            let is_signed = intervals.get(cursor.function, result).0 < 0;
            let low = cursor.cast(low, if is_signed { Scalar::I32 } else { Scalar::U32 });
            cursor.function.rewrite(inst, InstKind::Op(Op::Cast), &[low]);
        }
        None => cursor.function.rewrite(inst, InstKind::Op(op), &halves),
    }
    Some(())
}

fn index(cursor: &mut Cursor<'_>, intervals: &Intervals, inst: InstId, body: RegionId, axis: usize) -> Option<()> {
    let mut operands = Values::from(cursor.function.operands(inst));
    let ty = intervals.narrow_type(cursor.function, operands[2 * axis..][..2].iter().copied())?;
    for bound in &mut operands[2 * axis..][..2] {
        *bound = cursor.cast(*bound, ty);
    }
    let function = &mut *cursor.function;
    function.rewrite(inst, function.kind(inst), &operands);
    let counter = function.new_scalar(ty);
    let index = std::mem::replace(&mut function.regions[body].params[axis], counter);
    let widening = function.new_inst(InstKind::Op(Op::Cast), &[counter], &[index], cursor.at.as_ref());
    // The ids must still lead a parallel loop's body.
    let is_id = |&&inst: &&InstId| function.kind(inst).effect() == Some(Effect::Id);
    let ids = function.regions[body].insts.iter().take_while(is_id).count();
    function.regions[body].insts.insert(ids, widening);
    Some(())
}
