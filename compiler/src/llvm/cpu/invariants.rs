//! Finds the loops that LLVM's vectoriser would take exponential time to interleave.
//!
//! For each value that no iteration changes and that is still in the loop, its `isUniformAcrossVFsAndUFs` follows every
//! path through the operands, and remembers nothing.

use hashbrown::{HashMap, HashSet};
use inkwell::basic_block::BasicBlock;
use inkwell::module::Module;
use inkwell::values::{BasicValue, FunctionValue, InstructionOpcode, InstructionValue};

use crate::llvm::defects::flow::loop_headers;
use crate::llvm::raw;

/// A loop with so much work has little to gain from interleaving anyway.
const MOST_PATHS: u32 = 2000;

pub fn are_too_tangled(module: &Module<'_>) -> bool {
    module.get_functions().flat_map(innermost_loops).any(|mut own| own.is_too_tangled())
}

struct Loop<'c> {
    header: BasicBlock<'c>,
    blocks: HashSet<BasicBlock<'c>>,
    /// `None` for a value that changes.
    paths: HashMap<InstructionValue<'c>, Option<u32>>,
}

impl<'c> Loop<'c> {
    fn is_too_tangled(&mut self) -> bool {
        let insts = Vec::from_iter(self.blocks.iter().flat_map(|block| block.get_instructions()));
        insts.into_iter().any(|inst| self.paths_of(inst) > Some(MOST_PATHS))
    }

    fn paths_of(&mut self, inst: InstructionValue<'c>) -> Option<u32> {
        let Some(block) = inst.get_parent().filter(|block| self.blocks.contains(block)) else { return Some(0) };
        if inst.is_terminator() || (block == self.header && inst.get_opcode() == InstructionOpcode::Phi) {
            return None;
        }
        if let Some(&known) = self.paths.get(&inst) {
            return known;
        }
        let mut operands = inst.get_operands().filter_map(|operand| operand?.value()?.as_instruction_value());
        let paths = operands.try_fold(1, |sum: u32, operand| Some(sum.saturating_add(self.paths_of(operand)?)));
        self.paths.insert(inst, paths);
        paths
    }
}

/// Of a loop that has others in it, this gives only the cycles that pass none of them.
fn innermost_loops(function: FunctionValue<'_>) -> Vec<Loop<'_>> {
    let headers = loop_headers(function);
    Vec::from_iter(headers.iter().map(|&header| {
        let (mut sources, mut pending) = (HashMap::<_, Vec<_>>::new(), vec![header]);
        while let Some(block) = pending.pop() {
            for next in raw::successors(block) {
                let known = sources.entry(next).or_default();
                if known.is_empty() && !headers.contains(&next) {
                    pending.push(next);
                }
                known.push(block);
            }
        }
        let (mut blocks, mut pending) = (HashSet::new(), vec![header]);
        while let Some(block) = pending.pop() {
            if blocks.insert(block) {
                pending.extend(sources.get(&block).into_iter().flatten());
            }
        }
        Loop { header, blocks, paths: HashMap::new() }
    }))
}
