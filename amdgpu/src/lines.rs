//! Reads the DWARF line table that LLVM writes into a relocatable object for its one function with debug information.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

fn section<'a>(relocatable: &'a [u8], name: &str) -> Option<&'a [u8]> {
    ElfFile64::<LittleEndian>::parse(relocatable).ok()?.section_by_name(name)?.data().ok()
}

/// Whether two relocatable objects have the same instructions.
pub fn have_same_code(one: &[u8], other: &[u8]) -> bool {
    section(one, ".text").is_some_and(|code| Some(code) == section(other, ".text"))
}

/// The line of the instruction that is `offset` bytes into the function. The table must be of DWARF version 4.
pub fn line_at(relocatable: &[u8], offset: u64) -> Option<u32> {
    let table = section(relocatable, ".debug_line")?;
    let (&[_, _, _, _, 4, 0, a, b, c, d], rest) = table.split_first_chunk()? else { return None };
    let (header, mut program) = rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)?;
    let (&[step, _, _, line_base, line_range, first_special], operand_counts) = header.split_first_chunk()?;
    let advance = |opcode: u8| Some(u64::from(opcode.checked_sub(first_special)?.checked_div(line_range)?));

    let (mut address, mut line, mut found) = (0u64, 1i64, None);
    loop {
        let opcode = *program.split_off_first()?;
        let (mut steps, mut lines) = (0, 0);
        match opcode {
            _ if opcode >= first_special => {
                steps = advance(opcode)?;
                lines = i64::from(line_base as i8) + i64::from((opcode - first_special) % line_range);
            }
            EXTENDED => {
                let length = number(&mut program)?.0 as usize;
                if program.split_off(..length)?.first() == Some(&END_SEQUENCE) {
                    return found.filter(|_| offset < address);
                }
            }
            ADVANCE_PC => steps = number(&mut program)?.0,
            ADVANCE_LINE => {
                let (bits, unused) = number(&mut program)?;
                lines = (bits << unused) as i64 >> unused;
            }
            CONST_ADD_PC => steps = advance(u8::MAX)?,
            _ => (0..*operand_counts.get(usize::from(opcode) - 1)?).try_for_each(|_| number(&mut program).map(drop))?,
        }
        (address, line) = (address.checked_add(steps.checked_mul(step.into())?)?, line.checked_add(lines)?);
        if (opcode == COPY || opcode >= first_special) && address <= offset {
            found = u32::try_from(line).ok();
        }
    }
}

const EXTENDED: u8 = 0;
const COPY: u8 = 1;
const ADVANCE_PC: u8 = 2;
const ADVANCE_LINE: u8 = 3;
const CONST_ADD_PC: u8 = 8;
/// The extended opcode that ends the table. The only other that matters sets the address to the function's start.
const END_SEQUENCE: u8 = 1;

/// An LEB128 number, and how many of the 64 bits it leaves unused.
fn number(bytes: &mut &[u8]) -> Option<(u64, u32)> {
    let length = bytes.iter().take(9).position(|byte| byte & 0x80 == 0)? + 1;
    let value = bytes.split_off(..length)?.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f));
    Some((value, 64 - 7 * length as u32))
}
