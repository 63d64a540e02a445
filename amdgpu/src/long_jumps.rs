//! Finds the long jumps that LLVM 22 breaks on gfx125x where it may use no 64-bit literals.
//!
//! It gives `s_add_pc_i64` a literal of 32 bits and then writes a distance of 64 there. The upper half of a backward one
//! lands on the next instruction.

use crate::code_object::code_sections;

const ADD_PC_OF_LITERAL: u32 = 0xbe80_4bff;

/// Whether an object for gfx125x may have such a jump.
pub fn has_broken_long_jump(file: &[u8]) -> bool {
    code_sections(file).unwrap_or_default().into_iter().any(|section| {
        let words = Vec::from_iter(file[section].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
        words.windows(2).any(|pair| pair[0] == ADD_PC_OF_LITERAL && pair[1].cast_signed() < 0)
    })
}
