//! Restores the waits for address translation that LLVM 22 drops on gfx125x, in finished code.
//!
//! An access may be issued again until its address is translated, so its operands must be kept until `xcnt` drops. Where
//! a path with a vector access joins one with a scalar load, LLVM takes a wait for either kind to cover both. That wait
//! becomes `s_wait_idle`, which has the same size. A jump drains `xcnt`, so only the path that falls through matters.

use std::collections::BTreeSet;

use crate::Processor;
use crate::code_object::code_sections;
use crate::listing::Line;
use crate::llvm::Disassembler;

const WAIT_IDLE: u32 = 0xbf8a_0000;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Vector,
    Scalar,
}

/// Widens each such wait of an object for gfx125x.
pub fn restore_translation_waits(file: &mut [u8]) {
    let processor = Processor::named("gfx1251").expect("it is in the table");
    let disassembler = Disassembler::new(processor, 32).expect("the LLVM that made the code can read it");
    for section in code_sections(file).unwrap_or_default() {
        let code = &mut file[section];
        for address in short_waits(&Line::decode(&disassembler, code, 0)) {
            code[address as usize..][..4].copy_from_slice(&WAIT_IDLE.to_le_bytes());
        }
    }
}

/// The addresses of the waits for one kind of access that follow a join, while the other kind may be untranslated.
fn short_waits(lines: &[Line]) -> Vec<u64> {
    let joins: BTreeSet<_> = lines.iter().filter_map(|line| line.branch_target).collect();
    let (mut untranslated, mut has_joined, mut found) = (None, false, Vec::new());
    for line in lines {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| line.text.starts_with(prefix));
        has_joined |= joins.contains(&line.addresses.start);
        let awaits_other_kind = match untranslated {
            Some(Access::Vector) => line.text == "s_wait_kmcnt 0x0",
            Some(Access::Scalar) => starts(&["s_wait_loadcnt"]),
            None => false,
        };
        if has_joined && awaits_other_kind {
            found.push(line.addresses.start);
            untranslated = None;
        } else if starts(&["s_load_", "s_buffer_load_"]) {
            (untranslated, has_joined) = (Some(Access::Scalar), false);
        } else if starts(&["global_", "flat_", "scratch_", "buffer_"]) && !starts(&["global_wb", "global_inv"]) {
            (untranslated, has_joined) = (Some(Access::Vector), false);
        } else if starts(&["s_wait_xcnt 0x0", "s_branch", "s_endpgm", "s_set_pc", "s_swap_pc"])
            || (untranslated == Some(Access::Scalar) && line.text == "s_wait_kmcnt 0x0")
        {
            untranslated = None;
        }
    }
    found
}
