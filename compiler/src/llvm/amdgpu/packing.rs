//! CDNA 2 and later do two `f32` operations in one instruction. LLVM's SLP vectoriser finds the pairs.

use inkwell::module::Module;
use inkwell::values::{FunctionValue, InstructionOpcode};

use crate::CompileError;
use crate::llvm::Machine;

/// With fewer `f32` operations there is nothing to gain.
const LEAST_OPERATIONS: usize = 8;
/// The vectoriser's time grows faster than the kernel.
const MOST_INSTRUCTIONS: usize = 1500;
/// It starts a search at each comparison of floats, and one can take milliseconds.
const MOST_COMPARISONS: usize = 8;

pub fn pair_operations(
    machine: &Machine,
    module: &Module<'_>,
    kernel: FunctionValue<'_>,
    fast_math: bool,
) -> Result<(), CompileError> {
    use InstructionOpcode::{FAdd, FCmp, FMul, FSub};
    let insts = || kernel.get_basic_block_iter().flat_map(|block| block.get_instructions());
    let f32_type = module.get_context().f32_type().into();
    let operations =
        insts().filter(|inst| matches!(inst.get_opcode(), FAdd | FSub | FMul) && inst.get_type() == f32_type);
    // With neither wide accesses nor sums that it may reorder, the moves that make pairs cost more than these save.
    let has_pairs = fast_math || insts().any(|inst| inst.get_type().is_vector_type());
    let comparisons = insts().filter(|inst| inst.get_opcode() == FCmp).count();
    let is_quick = insts().count() <= MOST_INSTRUCTIONS && comparisons <= MOST_COMPARISONS;
    if !has_pairs || operations.count() < LEAST_OPERATIONS || !is_quick {
        return Ok(());
    }
    machine.optimize(module, "function(slp-vectorizer)")
}
