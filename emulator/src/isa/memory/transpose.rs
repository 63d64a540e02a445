//! The LDS loads that transpose a tile for a matrix instruction. Each lane loads as usual, and then they exchange.

use crate::state::{Vgpr, Word, low_bits};

#[derive(Clone, Copy)]
pub struct Transpose {
    /// What a lane loads, and the size of an element.
    pub bytes: u32,
    element_bits: usize,
    /// The lane from which a lane gets its `n`th element. Which of that lane's it gets, its own number says.
    source: fn(lane: usize, n: usize) -> usize,
}

impl Transpose {
    /// From a mnemonic without its `ds_`.
    pub fn named(name: &str) -> Option<Transpose> {
        let (bytes, element_bits, source): (_, _, fn(usize, usize) -> usize) = match name {
            "read_b64_tr_b16" => (8, 16, |lane, n| lane / 16 * 16 + 4 * n + lane / 4 % 4),
            "read_b64_tr_b8" => (8, 8, |lane, n| lane / 16 * 16 + 2 * n + lane / 8 % 2),
            "load_tr16_b128" => (16, 16, |lane, n| lane / 8 * 8 + n),
            "load_tr8_b64" => (8, 8, |lane, n| lane / 16 * 16 + n / 4 * 8 + lane / 8 % 2 * 4 + n % 4),
            _ => return None,
        };
        Some(Transpose { bytes, element_bits, source })
    }

    pub fn exchange(&self, registers: &mut [Vgpr], lanes: usize) {
        let (loaded, bits) = (registers.to_vec(), self.element_bits);
        let per_register = 32 / bits;
        for lane in 0..lanes {
            let from = lane % (per_register * loaded.len()) * bits;
            for (index, register) in registers.iter_mut().enumerate() {
                let mut word = Word::defined(0);
                for place in 0..per_register {
                    let source = loaded[from / 32].get((self.source)(lane, index * per_register + place));
                    let mask = (low_bits(bits as u32) as u32) << (place * bits);
                    word.merge(source.map(|word| word >> (from % 32) << (place * bits)), mask);
                }
                register.set(lane, word);
            }
        }
    }
}
