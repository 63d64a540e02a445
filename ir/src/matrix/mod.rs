//! What is known of matrix instructions: which each target has, and which lane holds which element.

mod layout;
mod table;

pub use layout::{Layout, Side};
pub use table::{INSTRUCTIONS, Instruction, Units};

use crate::Scalar;

/// Each side of a fragment is a multiple of this, or 1.
pub const TILE: u32 = 16;

/// The type in which products of `input` are summed, if they can be.
pub fn accumulator_of(input: Scalar) -> Option<Scalar> {
    match input {
        Scalar::I8 => Some(Scalar::I32),
        Scalar::F64 => Some(Scalar::F64),
        _ => input.is_float().then_some(Scalar::F32),
    }
}

/// The elements of this type that an instruction takes as one operand: a 32-bit word of small ones.
pub fn packed_elements(ty: Scalar) -> usize {
    if ty == Scalar::Bool { 1 } else { (4 / ty.bytes()).max(1) }
}
