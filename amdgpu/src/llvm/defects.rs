//! The code that LLVM 22's disassembler crashes on or misreads, found by feeding it random bytes.

/// An instruction and what follows it. The longest is an image instruction with three words of addresses.
pub(super) type Window = [u8; 20];

/// A constant that LLVM prints faithfully.
const STAND_IN: u32 = 0x5a5a;

/// Whether these bytes are no valid instruction, and LLVM would crash instead of saying so.
pub(super) fn would_crash(bytes: &Window, generation: u32) -> bool {
    match generation {
        ..=10 => has_reserved_sdwa_selector(bytes),
        11 => false,
        _ => is_barrier_with_literal(bytes),
    }
}

fn has_reserved_sdwa_selector(bytes: &Window) -> bool {
    let [first, second, _, encoding, _, destination, source0, source1, ..] = *bytes;
    // A one-word vector instruction whose first source, of nine bits, is 0xf9.
    let is_sdwa = encoding >> 7 == 0 && first == 0xf9 && second & 1 == 0;
    // A comparison keeps a register number where the others keep the destination's selectors.
    let is_comparison = encoding >> 1 == 0x3e;
    let bad_destination = !is_comparison && (destination & 7 == 7 || destination >> 3 & 3 == 3);
    is_sdwa && (bad_destination || source0 & 7 == 7 || source1 & 7 == 7)
}

fn is_barrier_with_literal(bytes: &Window) -> bool {
    // The source, the opcode, the destination and the nine bits that mark a scalar instruction of one source.
    matches!(bytes, [0xfe | 0xff, 0x4e..=0x52 | 0x57, 0x80..=0xff, 0xbe, ..])
}

/// Decodes a multiply-add whose built-in constant is 0x80 to 0xff. `None` for any other instruction.
///
/// LLVM takes such a constant for an operand code: it prints 0x81 as 1 and 0xf2 as 1.0, and crashes on 0xff. So it
/// is shown another constant, and the real one is put back in the text.
pub(super) fn decode_with_small_constant(
    bytes: &Window,
    decode: impl Fn(&Window) -> Option<(usize, String)>,
) -> Option<(usize, String)> {
    // The constant is the second word, or the third of a dual instruction.
    [4, 8].into_iter().find_map(|offset| {
        let [constant @ 0x80..=0xff, 0, 0, 0, ..] = bytes[offset..] else { return None };
        let mut probe = *bytes;
        probe[offset..offset + 4].copy_from_slice(&STAND_IN.to_le_bytes());
        let (size, text) = decode(&probe)?;
        let stand_in = format!("{STAND_IN:#x}");
        let has_constant = ["madak", "madmk", "fmaak", "fmamk"].iter().any(|name| text.contains(name));
        (has_constant && size > offset && text.contains(&stand_in))
            .then(|| (size, text.replace(&stand_in, &format!("{constant:#x}"))))
    })
}
