//! Keeps LLVM's time in proportion to the size of a large kernel.
//!
//! Its schedulers, its instruction selection and its register allocator all take more than linear time in the length of
//! one block, so a long block is cut into several. A few passes are as slow in the whole kernel, and are left out of a
//! large one. Kernels of ordinary size meet neither.

use hashbrown::HashSet;
use inkwell::basic_block::BasicBlock;
use inkwell::module::Module;
use inkwell::values::{BasicValue, FunctionValue, InstructionOpcode, InstructionValue};

use crate::llvm::{Emitter, raw};

type Inst<'c> = InstructionValue<'c>;

/// The weight of the pieces. A block of less than twice this is left whole.
const PIECE_WEIGHT: usize = 500;
/// An access weighs more than another instruction, since the schedulers order it against every other access.
const ACCESS_WEIGHT: usize = 8;
/// A value with this many uses is taken to be live throughout its block.
const MANY_USES: usize = 8;

/// Each pass, with the most instructions and the most blocks that it is given.
const COSTLY_PASSES: [(&str, usize, usize); 6] = [
    ("slsr", 2000, usize::MAX),
    ("nary-reassociate", 2000, usize::MAX),
    // It would hoist more constants out of a loop than there are registers.
    ("early-machinelicm", 2000, usize::MAX),
    ("postmisched", 2000, usize::MAX),
    ("si-opt-vgpr-liverange", usize::MAX, 200),
    // For each block it looks at every register.
    ("machine-scheduler", usize::MAX, 600),
];

fn weight(inst: Inst<'_>) -> usize {
    use InstructionOpcode::{Alloca, AtomicCmpXchg, AtomicRMW, Load, Phi, Store};
    match inst.get_opcode() {
        Load | Store | AtomicRMW | AtomicCmpXchg => ACCESS_WEIGHT,
        // These must stay at the start, so no cut may fall among them.
        Phi | Alloca => 0,
        _ => 1,
    }
}

pub fn cut_long_blocks<'c>(emit: &Emitter<'_, 'c>, kernel: FunctionValue<'c>) {
    for block in kernel.get_basic_blocks() {
        let mut left: usize = block.get_instructions().map(weight).sum();
        if left >= 2 * PIECE_WEIGHT {
            defer_what_frees_nothing(emit, block);
        }
        while left >= 2 * PIECE_WEIGHT {
            left -= cut_piece(emit, block);
        }
    }
}

/// Moves each computation that ends no value's life down to its first use. No scheduler can once the block is cut.
fn defer_what_frees_nothing<'c>(emit: &Emitter<'_, 'c>, block: BasicBlock<'c>) {
    let sources = |inst| raw::operands(inst).filter_map(|operand| operand.as_instruction_value());
    let (mut waiting, mut in_order) = (HashSet::new(), Vec::new());
    let insts = Vec::from_iter(block.get_instructions().filter(|&inst| weight(inst) > 0));
    for &inst in &insts {
        let lives_on = |source: Inst<'c>| waiting.contains(&source) || raw::has_uses(source, MANY_USES);
        if raw::only_computes(inst) && !raw::has_uses(inst, MANY_USES) && sources(inst).all(lives_on) {
            waiting.insert(inst);
            continue;
        }
        // What still waits at the terminator is for other blocks.
        let mut pending = vec![inst];
        if inst.is_terminator() {
            pending.extend(insts.iter().rev().filter(|inst| waiting.contains(*inst)));
        }
        while let Some(&user) = pending.last() {
            match sources(user).find(|source| waiting.contains(source)) {
                Some(source) => pending.push(source),
                None => in_order.extend(pending.pop().filter(|done| waiting.remove(done) || *done == inst)),
            }
        }
    }
    emit.builder.position_at_end(block);
    for inst in in_order {
        inst.remove_from_basic_block();
        emit.builder.insert_instruction(&inst, None);
    }
}

/// Moves a block's first instructions to a new block that falls through to it, and gives their weight.
fn cut_piece<'c>(emit: &Emitter<'_, 'c>, block: BasicBlock<'c>) -> usize {
    let piece = emit.context.prepend_basic_block(block, "");
    raw::redirect_jumps(block, piece);
    emit.builder.position_at_end(piece);
    let mut moved = 0;
    while let Some(inst) = block.get_first_instruction().filter(|_| moved < PIECE_WEIGHT) {
        moved += weight(inst);
        inst.remove_from_basic_block();
        emit.builder.insert_instruction(&inst, None);
    }
    // LLVM would sink whatever only later pieces use, and so make the last one long again.
    for inst in Vec::from_iter(piece.get_instructions()) {
        let is_number =
            inst.get_type().is_float_type() || inst.get_type().is_int_type() || inst.get_type().is_vector_type();
        if is_number
            && weight(inst) > 0
            && raw::users(raw::result(inst)).iter().all(|user| user.get_parent() != Some(piece))
        {
            emit.use_without_code(inst);
        }
    }
    emit.jump(block);
    raw::keep_apart(piece);
    raw::keep_apart(block);
    moved
}

/// The passes of code generation that would take too long on a module.
pub fn costly_passes(module: &Module<'_>) -> Vec<&'static str> {
    let blocks: Vec<_> = module.get_functions().flat_map(|function| function.get_basic_block_iter()).collect();
    let insts: usize = blocks.iter().map(|block| block.get_instructions().count()).sum();
    let is_costly =
        |&(_, most_insts, most_blocks): &(&str, usize, usize)| insts > most_insts || blocks.len() > most_blocks;
    COSTLY_PASSES.into_iter().filter(is_costly).map(|(pass, ..)| pass).collect()
}
