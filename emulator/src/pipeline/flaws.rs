//! Instructions that a defect of the hardware makes wrong, whatever comes before them.

use wavefit_amdgpu::Family;

use crate::isa::Context;
use crate::isa::syntax::{Statement, Value};

pub fn find(text: &str, context: &Context) -> Option<String> {
    match text.split_once(" :: ") {
        Some((x, y)) if context.generation() == 11 => shared_port([x, y].map(Statement::parse)),
        None if context.processor.family == Family::Cdna2 => shift_by_last_register(&Statement::parse(text), context),
        _ => None,
    }
}

fn source(statement: &Statement<'_>, position: usize) -> Option<u16> {
    match statement.operands.get(1 + position)?.value {
        Value::Vgpr { first, .. } => Some(first),
        _ => None,
    }
}

/// On gfx11 a pair that reads two VGPRs of one parity through one port can lose the interlock of either.
fn shared_port(pair: [Statement<'_>; 2]) -> Option<String> {
    // The constant of `fmamk` stands in the second source's place, and its VGPR goes through the third port.
    (0..2).find_map(|port| {
        let (x, y) = (source(&pair[0], port)?, source(&pair[1], port)?);
        let problem = || format!("the pair reads v{x} and v{y} through one port, and on gfx11 either may be stale");
        (x != y && x % 2 == y % 2).then(problem)
    })
}

/// gfx90a reads the amount of a 64-bit shift as a pair of registers.
fn shift_by_last_register(statement: &Statement<'_>, context: &Context) -> Option<String> {
    let is_shift = matches!(statement.name, "v_lshlrev_b64" | "v_lshrrev_b64" | "v_ashrrev_i64");
    let amount = source(statement, 0).filter(|&amount| is_shift && amount + 1 == context.vgprs && amount != 255)?;
    Some(format!("on gfx90a a 64-bit shift cannot take its amount from v{amount}, the wave's last register"))
}
