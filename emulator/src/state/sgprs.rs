//! A wave's scalar registers. The special ones have indices too, the same on every family.

use crate::fault::Fault;
use crate::state::{Origin, Word};

pub const VCC: u8 = 106;
pub const TTMP: u8 = 108;
pub const M0: u8 = 124;
pub const EXEC: u8 = 126;
pub const SCC: u8 = 128;
pub const FLAT_SCRATCH: u8 = 130;
/// Takes the results that are written to `null`.
pub const DISCARD: u8 = 132;
/// Leaves room for the longest run of registers, 16, to start at any index.
const COUNT: usize = DISCARD as usize + 16;

pub fn name(index: u8) -> String {
    match index {
        ..VCC => format!("s{index}"),
        VCC..TTMP => "vcc".into(),
        TTMP..M0 => format!("ttmp{}", index - TTMP),
        M0 => "m0".into(),
        EXEC..SCC => "exec".into(),
        SCC => "scc".into(),
        FLAT_SCRATCH..DISCARD => "flat_scratch".into(),
        _ => "a scalar register out of range".into(),
    }
}

#[derive(Clone)]
pub struct Sgprs([Word; COUNT]);

impl Sgprs {
    pub fn undefined() -> Self {
        let mut words = std::array::from_fn(|index| Word::undefined(Origin::Sgpr(index as u32)));
        words[usize::from(SCC)].undefined = 1;
        Sgprs(words)
    }

    #[inline(always)]
    pub fn get(&self, index: u8) -> Word {
        self.0[usize::from(index)]
    }

    #[inline(always)]
    pub fn set(&mut self, index: u8, word: Word) {
        self.0[usize::from(index)] = word;
    }

    pub fn set_pair(&mut self, index: u8, value: u64) {
        self.set_bits(index, true, value, 0, Origin::Vgpr(0));
    }

    /// The value and the undefined bits of one register, or of two if `wide`.
    #[inline(always)]
    pub fn bits(&self, index: u8, wide: bool) -> (u64, u64) {
        let (low, high) = (self.get(index), if wide { self.get(index + 1) } else { Word::defined(0) });
        let join = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        (join(low.value, high.value), join(low.undefined, high.undefined))
    }

    #[inline(always)]
    pub fn set_bits(&mut self, index: u8, wide: bool, value: u64, undefined: u64, origin: Origin) {
        self.set(index, Word { value: value as u32, undefined: undefined as u32, origin });
        if wide {
            self.set(index + 1, Word { value: (value >> 32) as u32, undefined: (undefined >> 32) as u32, origin });
        }
    }

    /// Where the undefined bits of a register come from, or else those of the next.
    pub fn origin(&self, index: u8) -> Origin {
        self.get(index + u8::from(self.get(index).undefined == 0)).origin
    }

    /// A pair of registers that is about to take effect as `what`.
    #[inline(always)]
    pub fn require_pair(&self, index: u8, what: &str) -> Result<u64, Fault> {
        match self.bits(index, true) {
            (value, 0) => Ok(value),
            _ => Err(Fault::undefined(self.origin(index), None, what)),
        }
    }
}
