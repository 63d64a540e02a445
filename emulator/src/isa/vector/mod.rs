//! Vector arithmetic. Operand fetch, modifiers, EXEC and write-back are written once, in `execute`, so that an
//! operation is a function of one lane's values.

pub mod bits;
mod compare;
mod convert;
mod decode;
mod dpp;
mod execute;
mod float;
mod integer;
mod lane;
mod modifiers;
mod packed;
mod usage;

use std::sync::Arc;

use crate::isa::context::Uniform;
use crate::state::low_bits;

pub use decode::{decode, decode_dual, decode_scalar_float};
use dpp::Dpp;
pub use execute::{Workspace, execute_pair};
use lane::{Kind, Operation};

/// One operation, with its operands resolved.
#[derive(Clone)]
pub struct Alu {
    operation: Operation,
    sources: Vec<Source>,
    destination: Option<Destination>,
    /// The scalar registers that get the operation's flags. `v_cmpx` can have two.
    flag_destinations: Vec<u8>,
    dpp: Option<Arc<Dpp>>,
    /// Whether it computes one value from scalar operands, whatever EXEC is.
    scalar: bool,
    /// The operands to whose register numbers M0 is added: a bit for each of three sources, then the destination.
    relative: u32,
}

#[derive(Clone, Copy, Debug)]
enum Place {
    Vgpr(u16),
    Uniform(Uniform),
    /// Each lane gets its own bit.
    Mask(Uniform),
    LaneNumber,
    /// A vector register that the wave does not have, reached by an index. All its bits are undefined.
    Missing(u32),
}

/// Some of the bits of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Field {
    shift: u32,
    width: u32,
}

impl Field {
    const WHOLE: Field = Field { shift: 0, width: 32 };

    fn half(high: bool) -> Field {
        Field { shift: if high { 16 } else { 0 }, width: 16 }
    }

    #[inline(always)]
    fn mask(self) -> u32 {
        (low_bits(self.width) << self.shift) as u32
    }
}

#[derive(Clone, Copy, Debug)]
struct Source {
    place: Place,
    /// What the register holds. A mixed-precision operation widens it to the kind that it takes.
    kind: Kind,
    field: Field,
    sign_extend: bool,
    abs: bool,
    neg: bool,
}

/// What a result that is narrower than its register does to the other bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rest {
    Zero,
    /// Those above get its sign, and those below zero.
    Sign,
    Preserve,
}

#[derive(Clone, Copy, Debug)]
struct Destination {
    /// A vector register, or a scalar one if the operation is scalar.
    index: u16,
    kind: Kind,
    field: Field,
    rest: Rest,
    /// The output modifier's factor.
    factor: Option<f64>,
    clamp: Option<Clamp>,
}

/// Clamps a float to [0, 1].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Clamp {
    ZeroingNan,
    KeepingNan,
}
