//! Splits the dual-issue pairs that gfx11 may execute wrongly, in finished code.
//!
//! A pair whose halves read two VGPRs of one parity through one port can get a stale value of either. LLVM 22 makes
//! such pairs, and stored bundles may hold them. Two plain instructions take the same bytes as their pair,
//! so nothing moves. The encodings are those of the RDNA 3 and RDNA 3.5 manuals.

use crate::code_object::code_sections;

/// The source that stands for a word after the instruction.
const LITERAL: u32 = 255;
/// The first source of an instruction whose next word says how lanes are exchanged.
const DPP: [u32; 3] = [233, 234, 250];
const FIRST_VGPR: u32 = 256;
/// The top six bits of a pair.
const VOPD: u32 = 0x32;

/// Opcodes within a pair.
const FMAAK: u32 = 1;
const FMAMK: u32 = 2;
const MOV: u32 = 8;

fn field(word: u32, first: u32, bits: u32) -> u32 {
    word >> first & ((1 << bits) - 1)
}

/// One half of a pair.
#[derive(Clone, Copy)]
struct Half {
    opcode: u32,
    destination: u32,
    /// Any source, as it is encoded.
    first: u32,
    /// The number of a VGPR.
    second: u32,
}

impl Half {
    fn both(low: u32, high: u32) -> [Half; 2] {
        let half = |opcode, destination, word| Half {
            opcode,
            destination,
            first: field(word, 0, 9),
            second: field(word, 9, 8),
        };
        let x = half(field(low, 22, 4), field(high, 24, 8), low);
        [x, half(field(low, 17, 5), field(high, 17, 7) << 1 | !x.destination & 1, high)]
    }

    /// The VGPRs on its first two ports. `fmamk` reads its second through the third.
    fn ports(self) -> [Option<u32>; 2] {
        [self.first.checked_sub(FIRST_VGPR), (![MOV, FMAMK].contains(&self.opcode)).then_some(self.second)]
    }

    fn reads(self, vgpr: u32) -> bool {
        self.first == FIRST_VGPR + vgpr || (self.opcode != MOV && self.second == vgpr)
    }

    fn has_literal(self) -> bool {
        self.first == LITERAL || [FMAAK, FMAMK].contains(&self.opcode)
    }

    /// The same operation as a VOP1 or VOP2 instruction, without its literal.
    fn alone(self) -> Option<u32> {
        let opcode = match self.opcode {
            0 => 43, // v_fmac_f32
            FMAAK => 45,
            FMAMK => 44,
            3 => 8,    // v_mul_f32
            4 => 3,    // v_add_f32
            5 => 4,    // v_sub_f32
            6 => 5,    // v_subrev_f32
            7 => 7,    // v_mul_dx9_zero_f32
            MOV => 63, // VOP1
            9 => 1,    // v_cndmask_b32
            10 => 16,  // v_max_f32
            11 => 15,  // v_min_f32
            12 => 2,   // v_dot2acc_f32_f16
            16 => 37,  // v_add_nc_u32
            17 => 24,  // v_lshlrev_b32
            18 => 27,  // v_and_b32
            _ => return None,
        };
        // VOP1 has its own opcode in the second source's place.
        let second = if self.opcode == MOV { 1 } else { self.second };
        Some(opcode << 25 | self.destination << 17 | second << 9 | self.first)
    }
}

/// The words of the instruction that starts with these two.
fn length(low: u32, high: u32) -> usize {
    let is_literal = |word, first, bits| field(word, first, bits) == LITERAL;
    let is_extended = |word| is_literal(word, 0, 9) || DPP.contains(&field(word, 0, 9));
    let (words, has_extra) = match low >> 23 {
        // VOP1, VOP2 and VOPC, with `v_fmamk` and `v_fmaak`.
        ..0x100 => (1, is_extended(low) || [44, 45, 55, 56].contains(&(low >> 25))),
        // SOP2, with `s_fmaak_f32` and `s_fmamk_f32`, and SOPC.
        top @ (..0x160 | 0x17e) => (1, is_literal(low, 0, 8) || is_literal(low, 8, 8) || [0x145, 0x146].contains(&top)),
        // SOP1.
        0x17d => (1, is_literal(low, 0, 8)),
        // SOPK, with `s_setreg_imm32_b32`, and SOPP.
        top @ ..0x180 => (1, top == 0x173),
        _ if low >> 26 == VOPD => (2, Half::both(low, high).into_iter().any(Half::has_literal)),
        // VOP3 and VOP3P.
        _ if low >> 26 == 0x35 || low >> 24 == 0xcc => {
            (2, is_extended(high) || is_literal(high, 9, 9) || is_literal(high, 18, 9))
        }
        // Memory. Wavefit's code has no instruction for images or for interpolation.
        _ => (2, false),
    };
    words + usize::from(has_extra)
}

fn is_hazardous([x, y]: [Half; 2]) -> bool {
    x.ports().into_iter().zip(y.ports()).any(|ports| matches!(ports, (Some(a), Some(b)) if a != b && a % 2 == b % 2))
}

/// The words of two instructions that do what a pair does, if they fit in its place.
fn split([x, y]: [Half; 2], literal: u32) -> Option<Vec<u32>> {
    // A pair reads before it writes.
    let order = if y.reads(x.destination) { [y, x] } else { [x, y] };
    if order[1].reads(order[0].destination) || (x.has_literal() && y.has_literal()) {
        return None;
    }
    let mut words = Vec::new();
    for half in order {
        words.push(half.alone()?);
        words.extend(half.has_literal().then_some(literal));
    }
    Some(words)
}

fn split_in(code: &mut [[u8; 4]]) -> bool {
    let (mut place, mut is_safe) = (0, true);
    while place < code.len() {
        let [low, high, literal] = [0, 1, 2].map(|word| code.get(place + word).copied().map_or(0, u32::from_le_bytes));
        let pair = Half::both(low, high);
        if low >> 26 == VOPD && is_hazardous(pair) {
            let words = split(pair, literal);
            is_safe &= words.is_some();
            for (bytes, word) in code[place..].iter_mut().zip(words.into_iter().flatten()) {
                *bytes = word.to_le_bytes();
            }
        }
        place += length(low, high);
    }
    is_safe
}

/// Splits the hazardous pairs of an ELF file for gfx11, linked or not, and says whether none is left.
///
/// A pair stays if both its halves use its literal, since they would need a word more.
pub fn split_hazardous_pairs(file: &mut [u8]) -> bool {
    let Some(sections) = code_sections(file) else { return false };
    let mut is_safe = true;
    for section in sections {
        is_safe &= split_in(file[section].as_chunks_mut().0);
    }
    is_safe
}
