//! Applies relocations, by the table in LLVM's AMDGPU guide ("Relocation Records").

use super::LinkError;
use super::input::{Input, Place, Relocation};
use super::layout::Layout;

const NONE: u32 = 0;
const REL32: u32 = 4;
const REL64: u32 = 5;
const REL32_LO: u32 = 10;
const REL32_HI: u32 = 11;

pub(super) fn apply(input: &Input<'_>, layout: &Layout, image: &mut [u8]) -> Result<(), LinkError> {
    for relocation in input.relocations.iter().filter(|relocation| relocation.kind != NONE) {
        let (value, width) = evaluate(relocation, input, layout)?;
        let piece_bytes = input.pieces[relocation.piece].bytes.len() as u64;
        if relocation.offset.saturating_add(width as u64) > piece_bytes {
            return Err(LinkError::Elf("a relocation lies outside its section".into()));
        }
        let start = layout.piece_offset(relocation.piece) + relocation.offset as usize;
        image[start..start + width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
    Ok(())
}

/// The value to store, and its width in bytes.
fn evaluate(relocation: &Relocation, input: &Input<'_>, layout: &Layout) -> Result<(u64, usize), LinkError> {
    let symbol = &input.symbols[relocation.symbol];
    if !matches!(symbol.place, Place::Piece(_)) {
        return Err(LinkError::UnplacedSymbol { name: symbol.display_name() });
    }
    let place = layout.piece_address(relocation.piece).wrapping_add(relocation.offset);
    let distance = layout.resolve(symbol).1.wrapping_add_signed(relocation.addend).wrapping_sub(place);
    match relocation.kind {
        REL64 => Ok((distance, 8)),
        REL32_LO => Ok((distance, 4)),
        REL32_HI => Ok((distance >> 32, 4)),
        REL32 if i32::try_from(distance as i64).is_ok() => Ok((distance, 4)),
        REL32 => Err(LinkError::OutOfRange { kind: name(REL32), symbol: symbol.display_name() }),
        kind => Err(LinkError::UnsupportedRelocation { kind: name(kind), symbol: symbol.display_name() }),
    }
}

fn name(kind: u32) -> String {
    let name = match kind {
        1 => "ABS32_LO",
        2 => "ABS32_HI",
        3 => "ABS64",
        REL32 => "REL32",
        6 => "ABS32",
        7 => "GOTPCREL",
        8 => "GOTPCREL32_LO",
        9 => "GOTPCREL32_HI",
        13 => "RELATIVE64",
        14 => "REL16",
        _ => return format!("of type {kind}"),
    };
    format!("R_AMDGPU_{name}")
}
