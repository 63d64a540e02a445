//! Decodes a vector instruction's operands and modifiers, guided by the types of its lane function.

use std::sync::Arc;

use crate::fault::Fault;
use crate::isa::context::{Role, Uniform};
use crate::isa::syntax::{Modifiers, Operand, Statement, Value, unknown_modifier};
use crate::isa::vector::lane::{Kind, Operation};
use crate::isa::vector::{Alu, Clamp, Destination, Dpp, Field, Place, Rest, Source};
use crate::isa::vector::{bits, compare, convert, float, integer, packed};
use crate::isa::{Context, Instruction, Unit};
use crate::number::{Float, Half};
use crate::state::{Mode, sgprs};

pub fn decode(statement: &mut Statement<'_>, context: &Context) -> Result<Instruction, Fault> {
    let name = statement.name;
    let alu = if let Some(rest) = name.strip_prefix("v_pk_") {
        return Ok(Instruction::Pair(Box::new(packed::decode(&format!("v_{rest}"), statement, context)?)));
    } else if let Some(width) = name.strip_prefix("v_swap_") {
        return decode_swap(&format!("v_mov_{width}"), statement, context);
    } else if let Some(operation) = float::mixed(name) {
        packed::decode_mixed(operation, statement, context)?
    } else if let Some(rest) = name.strip_prefix("v_s_") {
        decode_as(&format!("v_{rest}"), true, statement, context)?
    } else {
        decode_as(name, false, statement, context)?
    };
    Ok(Instruction::Alu(Unit::Vector, alu))
}

/// The scalar unit's float instructions compute what the vector ones of the same names do.
pub fn decode_scalar_float(statement: &mut Statement<'_>, context: &Context) -> Result<Alu, Fault> {
    match statement.name.strip_prefix("s_").filter(|name| name.contains("_f16") || name.contains("_f32")) {
        Some(name) => decode_as(&format!("v_{name}"), true, statement, context),
        None => Err(statement.unknown()),
    }
}

pub fn decode_dual(mut statements: [Statement<'_>; 2], context: &Context) -> Result<Instruction, Fault> {
    let [first, second] = statements.each_mut().map(|statement| {
        let alu = decode_as(&statement.name.replace("v_dual_", "v_"), false, statement, context)?;
        statement.modifiers.finish().map(|()| alu)
    });
    Ok(Instruction::Pair(Box::new([first?, second?])))
}

fn decode_swap(mov: &str, statement: &mut Statement<'_>, context: &Context) -> Result<Instruction, Fault> {
    let forth = decode_as(mov, false, statement, context)?;
    let mut back = forth.clone();
    let (Some(destination), [source @ Source { place: Place::Vgpr(_), .. }]) =
        (&mut back.destination, &mut *back.sources)
    else {
        return Err(statement.unknown_form());
    };
    if let Place::Vgpr(index) = &mut source.place {
        std::mem::swap(index, &mut destination.index);
    }
    std::mem::swap(&mut source.field, &mut destination.field);
    Ok(Instruction::Pair(Box::new([forth, back])))
}

/// The operation of this name. An integer one takes `clamp` out of the modifiers, since that changes which it is.
pub(super) fn lookup(name: &str, statement: &mut Statement<'_>, context: &Context) -> Result<Operation, Fault> {
    let name = &match (name, context.generation()) {
        ("v_add_u32" | "v_sub_u32" | "v_subrev_u32", 8) => name.replace("_u32", "_co_u32"),
        _ if name.starts_with("v_mad_nc") || name.ends_with("_f32") => name.into(),
        _ => name.replace("_nc_", "_").replace("_legacy_", "_"),
    };
    if name.starts_with("v_bitop") {
        let table = statement.modifiers.integer("bitop3")?.unwrap_or(0);
        return bits::truth_table(name, table as u8).ok_or_else(|| statement.unknown());
    }
    if name.contains("_iu") {
        // Here `neg_lo` says which operands are signed.
        let signed = statement.modifiers.bits("neg_lo")?.unwrap_or(0);
        return integer::mixed_sign_dot(name, [signed & 1 != 0, signed & 2 != 0]).ok_or_else(|| statement.unknown());
    }
    if let Some(operation) = integer::saturating(name)
        && statement.modifiers.flag("clamp")
    {
        return Ok(operation);
    }
    bits::lookup(name)
        .or_else(|| compare::lookup(name))
        .or_else(|| convert::lookup(name, context))
        .or_else(|| integer::lookup(name))
        .or_else(|| float::lookup(name, context))
        .ok_or_else(|| statement.unknown())
}

fn decode_as(name: &str, scalar: bool, statement: &mut Statement<'_>, context: &Context) -> Result<Alu, Fault> {
    let operation = lookup(name, statement, context)?;
    let mut alu = resolve_operands(name, operation, scalar, statement, context)?;
    let modifiers = &mut statement.modifiers;
    select_halves(&mut alu, modifiers)?;
    select_bytes(&mut alu, modifiers)?;
    alu.dpp = Dpp::decode(modifiers)?.map(Arc::new);
    modify_output(&mut alu, modifiers, context)?;
    alu.relative = match name {
        "v_movrels_b32" => 0b0001,
        "v_movreld_b32" => 0b1000,
        "v_movrelsd_b32" => 0b1001,
        _ => 0,
    };
    Ok(alu)
}

pub(super) fn resolve_operands(
    name: &str,
    operation: Operation,
    scalar: bool,
    statement: &Statement<'_>,
    context: &Context,
) -> Result<Alu, Fault> {
    let mut operands = statement.operands.iter();
    let mut next = || operands.next().ok_or_else(|| statement.unknown_form());
    let destination = operation.value.map(|kind| destination(name, next()?, kind, scalar, context)).transpose()?;

    let mut flag_destinations = Vec::new();
    let writes_exec = name.starts_with("v_cmpx_");
    if operation.flag && scalar {
        flag_destinations.push(sgprs::SCC);
    } else if operation.flag && !(writes_exec && context.generation() >= 10) {
        flag_destinations.push(context.scalar_destination(next()?, context.mask_registers())?);
    }
    flag_destinations.extend(writes_exec.then_some(sgprs::EXEC));

    let mut sources = Vec::new();
    for (position, &kind) in operation.sources.iter().enumerate() {
        let vcc = Uniform::Sgpr { index: sgprs::VCC, wide: context.wave64 };
        sources.push(match operands.next() {
            Some(operand) => source(operand, kind, Role::Source(position), context)?,
            // The operands that the text leaves out.
            None if kind == Kind::Mask => Source::plain(Place::Mask(vcc), kind),
            None if name.starts_with("v_mbcnt") => Source::plain(Place::LaneNumber, kind),
            None if position == 2 && name.contains("c_") => {
                source(&statement.operands[0], kind, Role::Destination, context)?
            }
            None => return Err(statement.unknown_form()),
        });
    }
    if operands.next().is_some() {
        return Err(statement.unknown_form());
    }
    Ok(Alu { operation, sources, destination, flag_destinations, dpp: None, scalar, relative: 0 })
}

fn destination(
    name: &str,
    operand: &Operand<'_>,
    kind: Kind,
    scalar: bool,
    context: &Context,
) -> Result<Destination, Fault> {
    let index = match scalar {
        true => context.scalar_destination(operand, 1)?.into(),
        false => context.vgprs(operand, Role::Destination, kind.bits().div_ceil(32) as u16)?,
    };
    let high = matches!(operand.plain()?, Value::Vgpr { high: true, .. });
    let field = if kind.bits() == 16 { Field::half(high) } else { Field::WHOLE };
    let rest = if !scalar && preserves_other_half(name, context) { Rest::Preserve } else { Rest::Zero };
    Ok(Destination { index, kind, field, rest, factor: None, clamp: None })
}

/// Whether a 16-bit result leaves the rest of its register alone. gfx8 clears it, and so do the instructions that gfx9
/// kept from gfx8.
fn preserves_other_half(name: &str, context: &Context) -> bool {
    const NEW_IN_GFX9: &[&str] =
        &["v_mad", "v_mac", "v_fma", "v_div_fixup", "3_", "v_add_i16", "v_sub_i16", "v_cvt_pk_", "v_ashr_pk"];
    match context.generation() {
        8 => false,
        9 => !name.contains("legacy") && NEW_IN_GFX9.iter().any(|part| name.contains(part)),
        _ => true,
    }
}

impl Source {
    pub(super) fn plain(place: Place, kind: Kind) -> Self {
        Source { place, kind, field: Field::WHOLE, sign_extend: false, abs: false, neg: false }
    }
}

pub(super) fn source(operand: &Operand<'_>, kind: Kind, role: Role, context: &Context) -> Result<Source, Fault> {
    let registers = if kind == Kind::Mask { context.mask_registers() } else { kind.bits().div_ceil(32) as u8 };
    let constant = |bits: u64| Uniform::Constant(bits);
    let bare = Operand { neg: false, abs: false, sext: false, ..*operand };
    let uniform = match (operand.value, kind) {
        (Value::Vgpr { .. }, _) if kind != Kind::Mask => None,
        (Value::Sgpr { count, .. }, _) if count != registers => return Err(operand.unknown()),
        (Value::Float(value), Kind::F16) => Some(constant(Half::narrow(value).bits())),
        (Value::Literal(bits), Kind::F64) => Some(constant(u64::from(bits) << 32)),
        (Value::Literal(bits), Kind::Signed64) => Some(constant(bits as i32 as u64)),
        _ => Some(Uniform::new(&bare, kind.bits() == 64)?),
    };
    let place = match uniform {
        Some(uniform) if kind == Kind::Mask => Place::Mask(uniform),
        Some(uniform) => Place::Uniform(uniform),
        None => Place::Vgpr(context.vgprs(operand, role, registers.into())?),
    };
    let field = match (operand.value, kind) {
        // An inline constant for a bfloat16 is a single, so a packed operation must select its high half.
        (Value::Vgpr { high: true, .. }, _) | (Value::Float(_), Kind::Bf16) => Field::half(true),
        _ => Field::WHOLE,
    };
    Ok(Source { place, kind, field, sign_extend: operand.sext, abs: operand.abs, neg: operand.neg })
}

/// `op_sel`, which has a bit for each source and then one for the destination.
fn select_halves(alu: &mut Alu, modifiers: &mut Modifiers<'_>) -> Result<(), Fault> {
    let Some(list) = modifiers.list("op_sel")? else { return Ok(()) };
    let unknown = || unknown_modifier("op_sel", &format!("{list:?}"));
    let sources = list.len().saturating_sub(alu.destination.iter().len());
    for (position, _) in list.iter().enumerate().filter(|(_, high)| **high != 0) {
        if position < sources {
            let source = alu.sources.get_mut(position).filter(|source| source.kind.bits() == 16);
            source.ok_or_else(unknown)?.field = Field::half(true);
        } else {
            let destination = alu.destination.as_mut().filter(|destination| destination.kind.bits() == 16);
            let destination = destination.ok_or_else(unknown)?;
            (destination.field, destination.rest) = (Field::half(true), Rest::Preserve);
        }
    }
    Ok(())
}

/// SDWA's selects, and `byte_sel`.
fn select_bytes(alu: &mut Alu, modifiers: &mut Modifiers<'_>) -> Result<(), Fault> {
    let byte = |index: u32| Field { shift: index % 4 * 8, width: 8 };
    let mut field = |name: &str| {
        let parse = |text: &str| match text.split_once('_') {
            None if text == "DWORD" => Ok(Field::WHOLE),
            Some(("WORD", index @ ("0" | "1"))) => Ok(Field::half(index == "1")),
            Some(("BYTE", index)) if let Ok(index @ 0..4) = index.parse() => Ok(byte(index)),
            _ => Err(unknown_modifier(name, text)),
        };
        modifiers.take(name).map(parse).transpose()
    };
    for (source, name) in alu.sources.iter_mut().zip(["src0_sel", "src1_sel"]) {
        source.field = field(name)?.unwrap_or(source.field);
    }
    if let Some(destination) = alu.destination.as_mut().filter(|destination| destination.kind.bits() <= 32)
        && let Some(field) = field("dst_sel")?
    {
        destination.field = field;
        destination.rest = match modifiers.take("dst_unused") {
            Some("UNUSED_PAD") => Rest::Zero,
            Some("UNUSED_SEXT") => Rest::Sign,
            Some("UNUSED_PRESERVE") => Rest::Preserve,
            other => return Err(unknown_modifier("dst_unused", other.unwrap_or_default())),
        };
    }
    if let [source] = &mut *alu.sources
        && let Some(index) = modifiers.integer("byte_sel")?
    {
        source.field = byte(index as u32);
    }
    Ok(())
}

pub(super) fn modify_output(alu: &mut Alu, modifiers: &mut Modifiers<'_>, context: &Context) -> Result<(), Fault> {
    let Some(destination) = alu.destination.as_mut().filter(|destination| destination.kind.is_float()) else {
        return Ok(());
    };
    let (gfx12, mode) = (context.generation() >= 12, context.mode.0);
    let clamp = if gfx12 || mode & Mode::DX10_CLAMP != 0 { Clamp::ZeroingNan } else { Clamp::KeepingNan };
    destination.clamp = modifiers.flag("clamp").then_some(clamp);
    // In IEEE mode the hardware may ignore an output modifier, so there it stays unknown.
    if mode & Mode::IEEE == 0 {
        let (multiplier, divisor) = (modifiers.integer("mul")?, modifiers.integer("div")?);
        destination.factor = multiplier.map(|factor| factor as f64).or(divisor.map(|divisor| 1.0 / divisor as f64));
    }
    Ok(())
}
