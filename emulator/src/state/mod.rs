//! What waves and blocks hold: registers, LDS and scratch, each with which of its bits are defined.

mod definedness;
mod lds;
mod scratch;
pub mod sgprs;
mod vgprs;
mod wave;

pub use definedness::{Origin, PROBES, Word, WordMemory, filling};
pub use lds::{Lds, Touch};
pub use scratch::Scratch;
pub use sgprs::Sgprs;
pub use vgprs::{Row, Vgpr, lane_bit, lanes_where};
pub use wave::{Mode, Wave};

/// The lanes of a mask, from the lowest.
#[inline(always)]
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// A mask of the lowest `count` bits, for any count.
#[inline(always)]
pub const fn low_bits(count: u32) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}
