//! Turns the atomics that no other thread contends for into plain accesses, which have plain derivatives.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::arrays::store;
use super::ownership::is_one_to_one;
use super::tree::Tree;
use crate::analysis::Definitions;
use crate::transform::{Cursor, rewrite};

pub fn lower_uncontended(kernel: &mut Function, are_apart: bool) {
    let (tree, definitions) = (Tree::of(kernel, are_apart), Definitions::of(kernel));
    let mut groups = HashMap::<_, Vec<InstId>>::new();
    for &inst in tree.order.iter().filter(|&&inst| kernel.kind(inst).effect().is_some_and(Effect::has_place)) {
        groups.entry((tree.task(inst), tree.class(kernel.operands(inst)[0]))).or_default().push(inst);
    }
    let mut uncontended = HashSet::<InstId>::new();
    for ((task, _), accesses) in &groups {
        let has = |effect| accesses.iter().any(|&own| kernel.kind(own).effect() == Some(effect));
        if task.is_none() || !has(Effect::Atomic) || is_one_to_one(kernel, &tree, &definitions, accesses) {
            uncontended.extend(accesses);
        }
    }
    rewrite(kernel, |cursor, inst| match cursor.function.kind(inst) {
        InstKind::Op(op) if op.effect().is_atomic() && uncontended.contains(&inst) => {
            let operands = Values::from(cursor.function.operands(inst));
            Some(Values::from_slice(&[plain(cursor, op, &operands)]))
        }
        _ => None,
    });
}

/// Does what an atomic or a store does, by plain accesses. Gives the element's old value.
pub fn plain(cursor: &mut Cursor<'_>, op: Op, operands: &[ValueId]) -> ValueId {
    let (place, values) = operands.split_at(1 + cursor.function.rank(operands[0]));
    let old = cursor.op(Op::Load, place);
    let new = match (op.facts().combiner, values) {
        (Some(combiner), &[value]) => cursor.op(combiner, &[old, value]),
        (None, &[value]) => value,
        (_, &[expected, value]) => {
            let [found, expected] = [old, expected].map(|own| cursor.bits(own));
            let swaps = cursor.eq(found, expected);
            cursor.select(swaps, value, old)
        }
        _ => return old,
    };
    store(cursor, place, new);
    old
}
