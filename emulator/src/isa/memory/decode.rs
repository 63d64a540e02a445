//! Decodes the LDS, global, flat, scratch and buffer instructions, under the names of every family.

use wavefit_amdgpu::Family;

use crate::fault::Fault;
use crate::isa::Context;
use crate::isa::context::{Role, Uniform};
use crate::isa::memory::transpose::Transpose;
use crate::isa::memory::{Access, Action, Address, Atomic, FlatRules, HalfRegister, Space, Transfer, VectorPart};
use crate::isa::syntax::{Modifiers, Operand, Statement, Value};

/// What a load or a store moves.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub bytes: u32,
    pub signed: bool,
    /// Set if it concerns half a register, to whether that is the high one.
    half: Option<bool>,
}

impl Shape {
    /// From the end of a mnemonic, such as `dwordx2`, `ubyte_d16_hi` or `d16_hi_u8`.
    pub fn named(name: &str) -> Option<Shape> {
        let half = name.contains("d16").then(|| name.contains("d16_hi"));
        let name = name.replace("d16_hi", "").replace("d16", "");
        let (bytes, signed) = match name.trim_matches('_') {
            "byte" | "ubyte" | "b8" | "u8" => (1, false),
            "sbyte" | "i8" => (1, true),
            "short" | "ushort" | "b16" | "u16" => (2, false),
            "sshort" | "i16" => (2, true),
            "dword" | "b32" => (4, false),
            "dwordx2" | "b64" => (8, false),
            "dwordx3" | "b96" => (12, false),
            "dwordx4" | "b128" => (16, false),
            "dwordx8" | "b256" => (32, false),
            "dwordx16" | "b512" => (64, false),
            _ => return None,
        };
        Some(Shape { bytes, signed, half })
    }

    fn load(self, transfers: Vec<Transfer>, context: &Context) -> Action {
        let half = self.half.map(|high| HalfRegister { high, clears_other: context.has_ecc_registers });
        Action::Load { transfers, signed: self.signed, half, transpose: None }
    }

    fn store(self, transfers: Vec<Transfer>) -> Action {
        Action::Store { transfers, high_half: self.half == Some(true) }
    }
}

/// Takes the modifiers that choose how caches behave, and says whether they make the access coherent between waves.
pub(super) fn take_cache_policy(modifiers: &mut Modifiers<'_>) -> bool {
    for name in ["slc", "dlc", "scc", "nt", "nv", "th"] {
        modifiers.take(name);
    }
    ["glc", "sc0", "sc1", "scope"].map(|name| modifiers.flag(name)).contains(&true)
}

pub fn decode(statement: &mut Statement<'_>, context: &Context) -> Result<Access, Fault> {
    for operand in &statement.operands {
        operand.plain()?;
    }
    match statement.name.split_once('_') {
        Some(("ds", name)) => decode_lds(name, statement, context),
        Some((space @ ("global" | "flat" | "scratch"), name)) => decode_flat(space, name, statement, context),
        Some(("buffer", name)) => decode_buffer(name, statement, context),
        _ => Err(statement.unknown()),
    }
}

fn registers(operand: &Operand<'_>, role: Role, bytes: u32, context: &Context) -> Result<u16, Fault> {
    context.vgprs(operand, role, bytes.div_ceil(4) as u16)
}

fn single(register: u16) -> Vec<Transfer> {
    vec![Transfer { register, distance: 0 }]
}

fn decode_lds(name: &str, statement: &mut Statement<'_>, context: &Context) -> Result<Access, Fault> {
    let (unknown, unknown_form) = (statement.unknown(), statement.unknown_form());
    let modifiers = &mut statement.modifiers;
    let vgprs = |operand, role, bytes| registers(operand, role, bytes, context);
    let (loading, storing) = (["read", "load_"], ["write", "store_"]);
    let strip = |verbs: [&str; 2]| verbs.iter().find_map(|verb| name.strip_prefix(verb));

    let (pointer, bytes, action) = if let Some(transpose) = Transpose::named(name) {
        let [to, pointer] = statement.operands.as_slice() else { return Err(unknown_form) };
        let transfers = single(vgprs(to, Role::Destination, transpose.bytes)?);
        (pointer, transpose.bytes, Action::Load { transfers, signed: false, half: None, transpose: Some(transpose) })
    } else if let Some(rest) = strip(loading).or(strip(storing)) {
        let (form, shape) = match rest.strip_prefix('2') {
            Some(rest) => rest.rsplit_once('_').map(|(form, shape)| (Some(form), shape)).unwrap_or_default(),
            None => (None, rest),
        };
        let shape = Shape::named(shape).filter(|shape| shape.bytes <= 16).ok_or(unknown)?;
        let bytes = shape.bytes;
        // Two addresses have offsets in elements, or in 64s of them.
        let mut distance = |name| {
            let unit = i64::from(bytes) * if form.is_some_and(|form| form.ends_with("64")) { 64 } else { 1 };
            Ok::<_, Fault>(modifiers.integer(name)?.unwrap_or(0) * unit)
        };
        let mut both = |first, second| {
            let first = Transfer { register: first, distance: distance("offset0")? };
            Ok::<_, Fault>(vec![first, Transfer { register: second, distance: distance("offset1")? }])
        };
        match (strip(loading).is_some(), form, statement.operands.as_slice()) {
            (true, None, [to, pointer]) => {
                (pointer, bytes, shape.load(single(vgprs(to, Role::Destination, bytes)?), context))
            }
            (true, Some(_), [to, pointer]) if bytes >= 4 => {
                let first = vgprs(to, Role::Destination, 2 * bytes)?;
                (pointer, bytes, shape.load(both(first, first + bytes as u16 / 4)?, context))
            }
            (false, None, [pointer, data]) => {
                (pointer, bytes, shape.store(single(vgprs(data, Role::Source(1), bytes)?)))
            }
            (false, Some(_), [pointer, first, second]) => {
                let transfers = both(vgprs(first, Role::Source(1), bytes)?, vgprs(second, Role::Source(2), bytes)?)?;
                (pointer, bytes, shape.store(transfers))
            }
            _ => return Err(unknown_form),
        }
    } else {
        let atomic = Atomic::named(name, context).ok_or(unknown)?;
        let (result, operands) =
            statement.operands.split_at(usize::from(name.contains("_rtn")).min(statement.operands.len()));
        let destination = result.first().map(|result| vgprs(result, Role::Destination, atomic.bytes)).transpose()?;
        let data = |operand, position| vgprs(operand, Role::Source(position), atomic.bytes);
        let (pointer, operand, compare) = match (atomic.compares(), operands) {
            (false, [pointer, operand]) => (pointer, data(operand, 1)?, None),
            // gfx11 renamed the instruction and exchanged its operands.
            (true, [pointer, a, b]) if name.starts_with("cmpstore") => (pointer, data(a, 1)?, Some(data(b, 2)?)),
            (true, [pointer, a, b]) => (pointer, data(b, 2)?, Some(data(a, 1)?)),
            _ => return Err(unknown_form),
        };
        (pointer, atomic.bytes, Action::Atomic { atomic, operand, compare, destination })
    };
    let address = Address {
        space: Space::Lds { limited_by_m0: context.generation() == 8 },
        scalar: Uniform::Constant(0),
        vector: Some(VectorPart::Unsigned(vgprs(pointer, Role::Source(0), 4)?)),
        offset: modifiers.integer("offset")?.unwrap_or(0),
    };
    Ok(Access { address, bytes, action, is_coherent: false, lds_banks: context.lds_banks() })
}

/// An atomic whose operand is followed, in the next registers, by the value to compare with.
fn atomic_action(
    atomic: Atomic,
    data: &Operand<'_>,
    role: Role,
    destination: Option<u16>,
    context: &Context,
) -> Result<Action, Fault> {
    let operand = registers(data, role, atomic.bytes << u32::from(atomic.compares()), context)?;
    let compare = atomic.compares().then_some(operand + atomic.bytes as u16 / 4);
    Ok(Action::Atomic { atomic, operand, compare, destination })
}

fn decode_flat(space: &str, name: &str, statement: &mut Statement<'_>, context: &Context) -> Result<Access, Fault> {
    let (verb, rest) = name.split_once('_').unwrap_or_default();
    let shape = || Shape::named(rest).filter(|shape| shape.bytes <= 16).ok_or_else(|| statement.unknown());
    let (operands, base) = match statement.operands.split_last() {
        Some((base, operands)) if !matches!(base.value, Value::Vgpr { .. }) => (operands, Some(base)),
        _ => (statement.operands.as_slice(), None),
    };
    let (pointer, bytes, action) = match (verb, operands) {
        ("load", [to, pointer]) => {
            let shape = shape()?;
            (pointer, shape.bytes, shape.load(single(registers(to, Role::Destination, shape.bytes, context)?), context))
        }
        ("store", [pointer, data]) => {
            let shape = shape()?;
            (pointer, shape.bytes, shape.store(single(registers(data, Role::Source(1), shape.bytes, context)?)))
        }
        ("atomic", [result @ .., pointer, data]) if result.len() < 2 => {
            let atomic = Atomic::named(rest, context).ok_or_else(|| statement.unknown())?;
            let result = result.first().map(|result| registers(result, Role::Destination, atomic.bytes, context));
            (pointer, atomic.bytes, atomic_action(atomic, data, Role::Source(1), result.transpose()?, context)?)
        }
        _ => return Err(statement.unknown()),
    };

    let (gfx1250, needs_base) = (context.processor.family == Family::Cdna5, !context.has_architected_scratch());
    let space = match space {
        "global" => Space::Global,
        "flat" => Space::Flat(FlatRules { scratch_needs_base: needs_base, scratch_names_lane: gfx1250 }),
        _ => Space::Scratch { needs_base },
    };
    let scratch = matches!(space, Space::Scratch { .. });
    let base = base.filter(|base| !matches!(base.value, Value::Off | Value::Null));
    let scalar = match base {
        Some(base) => Uniform::Sgpr { index: context.sgprs(base, if scratch { 1 } else { 2 })?, wide: !scratch },
        None => Uniform::Constant(0),
    };
    let register = |count| context.vgprs(pointer, Role::Source(0), count);
    let vector = match pointer.value {
        Value::Off if scratch => None,
        _ if base.is_none() && !scratch => Some(VectorPart::Pair(register(2)?)),
        _ if gfx1250 => {
            let scale = if statement.modifiers.flag("scale_offset") { bytes } else { 1 };
            Some(VectorPart::Signed { register: register(1)?, scale })
        }
        _ => Some(VectorPart::Unsigned(register(1)?)),
    };
    let is_coherent = take_cache_policy(&mut statement.modifiers);
    let offset = statement.modifiers.integer("offset")?.unwrap_or(0);
    Ok(Access {
        address: Address { space, scalar, vector, offset },
        bytes,
        action,
        is_coherent,
        lds_banks: context.lds_banks(),
    })
}

fn decode_buffer(name: &str, statement: &mut Statement<'_>, context: &Context) -> Result<Access, Fault> {
    let (verb, rest) = name.split_once('_').unwrap_or_default();
    let [data, pointer, resource, scalar] = statement.exactly().map_err(|_| statement.unknown())?;
    let (shape, atomic) = (Shape::named(rest).filter(|shape| shape.bytes <= 16), Atomic::named(rest, context));
    let transfer = |shape: Shape| registers(&data, Role::Destination, shape.bytes, context).map(single);
    let (bytes, action) = match (verb, shape, atomic) {
        ("load", Some(shape), _) => (shape.bytes, shape.load(transfer(shape)?, context)),
        ("store", Some(shape), _) => (shape.bytes, shape.store(transfer(shape)?)),
        ("atomic", _, Some(atomic)) => {
            let modifiers = &mut statement.modifiers;
            let returns = modifiers.flag("glc")
                | modifiers.flag("sc0")
                | modifiers.take("th").is_some_and(|hint| hint.contains("RETURN"));
            let first = registers(&data, Role::Destination, atomic.bytes << u32::from(atomic.compares()), context)?;
            (atomic.bytes, atomic_action(atomic, &data, Role::Destination, returns.then_some(first), context)?)
        }
        _ => return Err(statement.unknown()),
    };
    let wide = context.processor.family == Family::Cdna5;
    let space = Space::Buffer {
        resource: context.sgprs(&resource, 4)?,
        wide,
        range_includes_scalar: context.generation() >= 10,
    };
    let vector = statement.modifiers.flag("offen").then(|| context.vgprs(&pointer, Role::Source(0), 1)).transpose()?;
    let is_coherent = take_cache_policy(&mut statement.modifiers);
    let offset = statement.modifiers.integer("offset")?.unwrap_or(0);
    let address =
        Address { space, scalar: Uniform::new(&scalar, false)?, vector: vector.map(VectorPart::Unsigned), offset };
    Ok(Access { address, bytes, action, is_coherent, lds_banks: context.lds_banks() })
}
