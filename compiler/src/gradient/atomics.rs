//! Turns the atomics that no other thread contends for into plain accesses, which have plain derivatives.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, Values};
use wavefit_ir::op::Effect;

use super::tree::Tree;
use crate::analysis::{Definitions, Ownership};
use crate::transform::{access_plainly, rewrite};

pub fn lower_uncontended(kernel: &mut Function, are_apart: bool) {
    let (tree, definitions) = (Tree::of(kernel, are_apart), Definitions::of(kernel));
    let mut groups = HashMap::<_, Vec<InstId>>::new();
    for &inst in tree.order.iter().filter(|&&inst| kernel.kind(inst).effect().is_some_and(Effect::has_place)) {
        groups.entry((tree.task(inst), tree.class(kernel.operands(inst)[0]))).or_default().push(inst);
    }
    let mut uncontended = HashSet::<InstId>::new();
    for ((task, class), accesses) in &groups {
        let has = |effect| accesses.iter().any(|&own| kernel.kind(own).effect() == Some(effect));
        let ownership = || task.and_then(|task| Ownership::of(kernel, &definitions, task));
        if !has(Effect::Atomic) || ownership().is_none_or(|own| class.is_some() && own.is_one_to_one(accesses)) {
            uncontended.extend(accesses);
        }
    }
    rewrite(kernel, |cursor, inst| match cursor.function.kind(inst) {
        InstKind::Op(op) if op.effect().is_atomic() && uncontended.contains(&inst) => {
            let operands = Values::from(cursor.function.operands(inst));
            Some(Values::from_slice(&[access_plainly(cursor, op, &operands)]))
        }
        _ => None,
    });
}
