//! Expands the atomic updates of 16-bit floats that no back end has into loops of swaps. They all have the sum of `f16`.
//!
//! ```text
//! atomic_max(y[i], v)     becomes     loop (seen = atomic_load(y[i])) { old = atomic_cas(y[i], seen, max(seen, v)); ... }
//! ```
//!
//! A GPU swaps whole words. So in a shared array each such element gets a word of its own, where a neighbour could be
//! unwritten, or another thread's to write.

use hashbrown::HashSet;
use wavefit_ir::Scalar;
use wavefit_ir::function::{Array, Function, InstId, InstKind, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::{Draft, Job};
use crate::transform::rewrite;

/// The operation by which such an update combines.
fn combiner(function: &Function, inst: InstId) -> Option<Op> {
    let InstKind::Op(op) = function.kind(inst) else { return None };
    let (combiner, array) =
        (op.facts().combiner.filter(|_| op.effect() == Effect::Atomic)?, function.operands(inst)[0]);
    let is_shared = function.space(array) == Some(Space::Shared);
    let is_native = function.ty(array) == Scalar::F16 && op.commuting() == Some(Op::Add) && !is_shared;
    let is_own = matches!(function.space(array), Some(Space::Private | Space::Owned));
    (function.ty(array).bits() == 16 && !is_native && !is_own).then_some(combiner)
}

/// The shared array of 16-bit floats that an instruction accesses.
fn shared_halves(function: &Function, inst: InstId) -> Option<ValueId> {
    let &array = function.operands(inst).first()?;
    (function.space(array) == Some(Space::Shared) && function.ty(array).bits() == 16).then_some(array)
}

fn is_atomic(function: &Function, inst: InstId) -> bool {
    function.kind(inst).effect().is_some_and(Effect::is_atomic)
}

pub fn has_halves(task: &Function) -> bool {
    task.all_insts()
        .any(|inst| combiner(task, inst).is_some() || (is_atomic(task, inst) && shared_halves(task, inst).is_some()))
}

pub fn expand_half_atomics(Draft { function, .. }: &mut Draft, _: &Job<'_>) {
    expand_updates(function);
    widen_shared_arrays(function);
}

fn widen_shared_arrays(function: &mut Function) {
    let atomics = function.all_insts().filter(|&inst| is_atomic(function, inst));
    let mut narrow: HashSet<_> = atomics.filter_map(|inst| shared_halves(function, inst)).collect();
    for inst in function.all_insts() {
        use Op::{AtomicCas, AtomicExchange, AtomicLoad, AtomicStore, Load, Store};
        if !matches!(
            function.kind(inst),
            InstKind::Op(Load | Store | AtomicLoad | AtomicStore | AtomicExchange | AtomicCas)
        ) {
            shared_halves(function, inst).map(|array| narrow.remove(&array));
        }
    }
    let mut wide = HashSet::new();
    rewrite(function, |cursor, inst| {
        let (operands, result) =
            (Values::from(cursor.function.operands(inst)), cursor.function.results(inst).first().copied());
        if let Some(old) = result.filter(|own| narrow.contains(own)) {
            let new = cursor.function.new_array(Array { element: Scalar::U32, ..cursor.function.array(old)?.clone() });
            cursor.push(InstKind::Local, &operands, &[new]);
            wide.insert(new);
            return Some(Values::from_elem(new, 1));
        }
        let (InstKind::Op(op), true) = (cursor.function.kind(inst), wide.contains(operands.first()?)) else {
            return None;
        };
        let (place, values) = operands.split_at(1 + cursor.function.rank(operands[0]));
        let words = Values::from_iter(values.iter().map(|&value| cursor.encode(value, Scalar::U32)));
        let Some(result) = result else {
            cursor.effect(op, &[place, &words].concat());
            return Some(Values::new());
        };
        let word = cursor.op(op, &[place, &words].concat());
        Some(Values::from_elem(cursor.decode(word, cursor.ty(result)), 1))
    });
}

fn expand_updates(function: &mut Function) {
    rewrite(function, |cursor, inst| {
        let (combiner, operands) = (combiner(cursor.function, inst)?, Values::from(cursor.function.operands(inst)));
        let (&value, place) = operands.split_last()?;
        let first = cursor.op(Op::AtomicLoad, place);
        let (seen, result) = (cursor.new_values(&[first]), cursor.new_values(&[first]));
        let mut inside = cursor.nested(&seen);
        let (body, wanted) = (inside.region, inside.op(combiner, &[seen[0], value]));
        let old = inside.op(Op::AtomicCas, &[place, &[seen[0], wanted]].concat());
        let [old_bits, seen_bits] = [old, seen[0]].map(|float| inside.bits(float));
        let has_swapped = inside.eq(old_bits, seen_bits);
        inside.leave_if(has_swapped, InstKind::Break(body), &[old]);
        inside.push(InstKind::Continue(body), &[old], &[]);
        cursor.push(InstKind::Loop(body), &[first], &result);
        Some(result)
    });
}
