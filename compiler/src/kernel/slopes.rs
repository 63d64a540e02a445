//! Removes what only differentiation reads, so that it costs a kernel nothing.
//!
//! ```text
//! with_slope(stop_gradient(a), x, slope)        becomes        a
//! ```

use wavefit_ir::function::{Function, InstKind, Values};
use wavefit_ir::op::Op;

use crate::transform::rewrite;

fn is_slope(kind: InstKind) -> bool {
    matches!(kind, InstKind::Op(Op::StopGradient | Op::WithSlope))
}

pub fn has_slopes(kernel: &Function) -> bool {
    kernel.all_insts().any(|inst| is_slope(kernel.kind(inst)))
}

pub fn drop_slopes(kernel: &mut Function) {
    rewrite(kernel, |cursor, inst| {
        is_slope(cursor.function.kind(inst)).then(|| Values::from(&cursor.function.operands(inst)[..1]))
    });
}
