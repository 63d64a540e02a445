//! The VOP3P encoding: packed math, which is two ordinary operations on the halves of registers, and mixed precision.

use crate::fault::Fault;
use crate::isa::Context;
use crate::isa::context::{Role, Uniform};
use crate::isa::syntax::{Operand, Statement, Value};
use crate::isa::vector::decode::{lookup, modify_output, resolve_operands, source};
use crate::isa::vector::lane::{Kind, Operation};
use crate::isa::vector::{Alu, Destination, Field, Place, Rest, Source};
use wavefit_amdgpu::Family;

/// `name` is that of the operation on one half.
pub fn decode(name: &str, statement: &mut Statement<'_>, context: &Context) -> Result<[Alu; 2], Fault> {
    let operation = lookup(name, statement, context)?;
    let (Some(kind), false) = (operation.value.filter(|kind| kind.bits() <= 32), operation.flag) else {
        return Err(statement.unknown());
    };
    let modifiers = &mut statement.modifiers;
    let selects = [modifiers.bits("op_sel")?.unwrap_or(0), modifiers.bits("op_sel_hi")?.unwrap_or(0b111)];
    let negations = match kind.is_float() {
        true => [modifiers.bits("neg_lo")?.unwrap_or(0), modifiers.bits("neg_hi")?.unwrap_or(0)],
        false => [0, 0],
    };
    let (result, operands) = statement.operands.split_first().ok_or_else(|| statement.unknown_form())?;
    let first = context.vgprs(result, Role::Destination, kind.bits() as u16 / 16)?;

    let half = |half: usize| {
        let operand = |position: usize, selects: u32| {
            let (operand, role) = match operands.get(position) {
                Some(operand) => (operand, Role::Source(position)),
                None if name.starts_with("v_fmac") => (result, Role::Destination),
                None => return Err(statement.unknown_form()),
            };
            let source = half_of(operand, kind, role, selects >> position & 1 != 0, context)?;
            Ok(Source { neg: negations[half] >> position & 1 != 0, ..source })
        };
        let sources = match name {
            // Each half of the result comes from its own source, and `op_sel` picks for both.
            "v_mov_b32" => vec![operand(half, selects[0])?],
            _ => (0..operation.sources.len())
                .map(|position| operand(position, selects[half]))
                .collect::<Result<_, _>>()?,
        };
        let (index, field) =
            if kind.bits() == 16 { (first, Field::half(half == 1)) } else { (first + half as u16, Field::WHOLE) };
        let destination = Some(Destination { index, kind, field, rest: Rest::Preserve, factor: None, clamp: None });
        let (operation, flag_destinations) = (operation.clone(), Vec::new());
        Ok::<_, Fault>(Alu {
            operation,
            sources,
            destination,
            flag_destinations,
            dpp: None,
            scalar: false,
            relative: 0,
        })
    };
    let (mut low, mut high) = (half(0)?, half(1)?);
    modify_output(&mut low, &mut statement.modifiers.clone(), context)?;
    modify_output(&mut high, &mut statement.modifiers, context)?;
    Ok([low, high])
}

/// The low or the high element of a packed operand whose elements are of `kind`.
fn half_of(operand: &Operand<'_>, kind: Kind, role: Role, high: bool, context: &Context) -> Result<Source, Fault> {
    operand.plain()?;
    if kind.bits() == 16 {
        return Ok(Source { field: Field::half(high), ..source(operand, kind, role, context)? });
    }
    // gfx1250 gives both elements the first 32 bits of a scalar operand.
    let high = high && (context.processor.family != Family::Cdna5 || matches!(operand.value, Value::Vgpr { .. }));
    let place = match operand.value {
        Value::Vgpr { .. } => Place::Vgpr(context.vgprs(operand, role, 2)? + u16::from(high)),
        Value::Sgpr { .. } => {
            Place::Uniform(Uniform::Sgpr { index: context.sgprs(operand, 2)? + u8::from(high), wide: false })
        }
        _ => match Uniform::new(operand, false)? {
            Uniform::Constant(bits) if high => Place::Uniform(Uniform::Constant(bits >> 32)),
            uniform => Place::Uniform(uniform),
        },
    };
    Ok(Source::plain(place, kind))
}

/// A multiply-add in which `op_sel_hi` marks the 16-bit sources, and `op_sel` picks their halves.
pub fn decode_mixed(operation: Operation, statement: &mut Statement<'_>, context: &Context) -> Result<Alu, Fault> {
    let name = statement.name;
    let mut alu = resolve_operands(name, operation, false, statement, context)?;
    let modifiers = &mut statement.modifiers;
    let (high, short) = (modifiers.bits("op_sel")?.unwrap_or(0), modifiers.bits("op_sel_hi")?.unwrap_or(0));
    let kind = if name.ends_with("bf16") { Kind::Bf16 } else { Kind::F16 };
    for (position, (resolved, operand)) in alu.sources.iter_mut().zip(&statement.operands[1..]).enumerate() {
        if short >> position & 1 != 0 {
            let field = Field::half(high >> position & 1 != 0);
            *resolved = Source { field, ..source(operand, kind, Role::Source(position), context)? };
        }
    }
    if let Some(destination) = alu.destination.as_mut().filter(|_| name.contains("mixhi")) {
        destination.field = Field::half(true);
    }
    modify_output(&mut alu, modifiers, context)?;
    Ok(alu)
}
