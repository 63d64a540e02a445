//! Finds the divisions, roots and logarithms that stay away from their poles, as those of a softened distance do.

use cranelift_entity::EntitySet;
use wavefit_ir::function::{Function, InstId, InstKind, ValueId};
use wavefit_ir::op::Op;

/// No power of this that a partial derivative takes overflows an `f32`.
const LEAST: f64 = 1e-10;

/// Their results. `order` has each instruction after those that define its operands.
pub fn far_from_poles(function: &Function, order: &[InstId]) -> EntitySet<ValueId> {
    let (mut not_negative, mut large, mut found) = (EntitySet::new(), EntitySet::new(), EntitySet::new());
    for &inst in order {
        let (InstKind::Op(op), &[result]) = (function.kind(inst), function.results(inst)) else { continue };
        if !function.ty(result).is_float() || function.ty(result).bits() < 32 {
            continue;
        }
        let is_at_least = |value, least| function.constant(value).is_some_and(|own| own.to_f64() >= least);
        let is_large = |value| large.contains(value) || is_at_least(value, LEAST);
        let has_no_sign = |value| not_negative.contains(value) || is_at_least(value, 0.0);
        let operands = function.operands(inst);
        if let (Op::Sqrt | Op::Rsqrt | Op::Log, &[a]) | (Op::Div, &[_, a]) = (op, operands)
            && is_large(a)
        {
            found.insert(result);
        }
        let (stays_up, stays_large) = match (op, operands) {
            (Op::Mul, &[a, b]) => (a == b || (has_no_sign(a) && has_no_sign(b)), false),
            (Op::Add, &[a, b]) if has_no_sign(a) && has_no_sign(b) => (true, is_large(a) || is_large(b)),
            (Op::Max, &[a, b]) => (has_no_sign(a) || has_no_sign(b), is_large(a) || is_large(b)),
            (Op::Sqrt, &[a]) => (true, is_large(a)),
            (Op::Abs | Op::Exp, _) => (true, false),
            _ => (false, false),
        };
        not_negative.extend(stays_up.then_some(result));
        large.extend(stays_large.then_some(result));
    }
    found
}
