//! What the rewrites need to know of a kernel's control flow.

use hashbrown::HashSet;
use inkwell::basic_block::BasicBlock;
use inkwell::values::FunctionValue;

use super::rewriter::Inst;
use crate::llvm::raw;

/// The blocks that an edge leads back to, in a depth-first walk.
pub fn loop_headers(function: FunctionValue<'_>) -> HashSet<BasicBlock<'_>> {
    let (mut seen, mut open, mut headers) = (HashSet::new(), HashSet::new(), HashSet::new());
    let mut pending: Vec<_> = function.get_first_basic_block().map(|entry| (entry, false)).into_iter().collect();
    while let Some((block, is_done)) = pending.pop() {
        if is_done {
            open.remove(&block);
        } else if seen.insert(block) {
            open.insert(block);
            pending.push((block, true));
            headers.extend(raw::successors(block).filter(|next| open.contains(next)));
            pending.extend(raw::successors(block).map(|next| (next, false)));
        }
    }
    headers
}

/// These instructions, and all that can run after one of them.
pub fn reachable_from<'c>(starts: impl IntoIterator<Item = Inst<'c>>) -> HashSet<Inst<'c>> {
    let (mut pending, mut reached) = (Vec::from_iter(starts), HashSet::new());
    while let Some(inst) = pending.pop() {
        if reached.insert(inst) {
            let blocks = inst.get_parent().filter(|_| inst.is_terminator()).into_iter().flat_map(raw::successors);
            pending.extend(blocks.filter_map(|block| block.get_first_instruction()).chain(inst.get_next_instruction()));
        }
    }
    reached
}
