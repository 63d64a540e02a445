//! Decodes a product's name, operands and modifiers.

use wavefit_amdgpu::Family;

use crate::fault::Fault;
use crate::isa::Context;
use crate::isa::context::Role;
use crate::isa::matrix::{Addend, Element, Form, Matrix, Product, Signs};
use crate::isa::syntax::{Modifiers, Operand, Statement, Value, unknown_modifier};
use crate::isa::usage::MatrixUnit;
use crate::number::summation::{Precision, Summation};

pub fn decode(statement: &mut Statement<'_>, context: &Context) -> Result<Product, Fault> {
    let (form, mut elements) = parse_name(statement.name, context).ok_or_else(|| statement.unknown())?;
    let (family, modifiers) = (context.processor.family, &mut statement.modifiers);
    let mut summation = summation(form, elements, family);
    let signs = take_signs(modifiers, &mut elements, family)?;
    if summation == Summation::Integer && context.generation() >= 11 && modifiers.flag("clamp") {
        summation = if context.generation() == 11 { Summation::SaturatingPairs } else { Summation::SaturatingOctets };
    }
    // gfx11 gives each 16-bit sum a register, of which `op_sel` picks the half.
    let is_spread = context.generation() == 11 && elements[3].bits() == 16;
    let start = if is_spread && take_bits(modifiers, "op_sel", 0b100)? != 0 { 16 } else { 0 };

    let matrix = |operand: &Operand<'_>, position: usize| {
        let (element, is_sum) = (elements[position], position >= 2);
        let count = if is_sum { form.side / form.sums.groups() } else { form.depth / form.factors.groups() };
        let (start, stride) = if is_sum && is_spread { (start, 32) } else { (0, element.bits()) };
        let registers = (count * stride / 32) as u16;
        let role = if position == 3 { Role::Destination } else { Role::Source(position) };
        operand.plain()?;
        Ok::<_, Fault>(Matrix { first: context.vgprs(operand, role, registers)?, registers, element, start, stride })
    };
    let [d, a, b, c] = statement.exactly()?;
    let addend = match (c.plain()?, elements[2]) {
        (Value::Integer(bits), element) => Addend::Constant(element.widen(bits as u64)),
        (Value::Float(value), Element::I32) => Addend::Constant(((value as f32).to_bits() as i32).into()),
        // An inline constant for a bfloat16 is the upper half of a single.
        (Value::Float(value), Element::Bf16) => {
            Addend::Constant(Element::Bf16.widen(((value as f32).to_bits() >> 16).into()))
        }
        (Value::Float(value), element) => Addend::Constant(element.widen(element.narrow(value))),
        _ => Addend::Matrix(matrix(&c, 2)?),
    };
    let (factors, result) = ([matrix(&a, 0)?, matrix(&b, 1)?], matrix(&d, 3)?);
    Ok(Product { family, form, factors, addend, result, signs, summation, unit: unit(form, elements[0], family) })
}

/// The form and the elements of A, B, C and D, from a name such as `v_mfma_f32_16x16x32_fp8_bf8`. On gfx90a, no
/// underscore follows the shape.
fn parse_name(name: &str, context: &Context) -> Option<(&'static Form, [Element; 4])> {
    let (sums, rest) = name.splitn(3, '_').nth(2)?.split_once('_')?;
    let (m, rest) = rest.split_once('x')?;
    let (n, rest) = rest.split_once('x')?;
    let (k, inputs) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
    let inputs = inputs.trim_start_matches('_');
    let form = Form::find([m.parse().ok()?, n.parse().ok()?, k.parse().ok()?], inputs, context)?;

    let inputs = inputs.trim_end_matches("_1k");
    let (a, b) = inputs.split_once('_').unwrap_or((inputs, inputs));
    let (d, c) = if sums == "bf16f32" { ("bf16", "f32") } else { (sums, sums) };
    let element = |name| Element::named(name, context.processor.fp8);
    Some((form, [element(a)?, element(b)?, element(c)?, element(d)?]))
}

fn summation(form: &Form, [input, _, _, result]: [Element; 4], family: Family) -> Summation {
    let precision = match result {
        Element::F16 => Precision::Half,
        Element::Bf16 => Precision::Brain,
        _ => Precision::Single,
    };
    match (family, input) {
        _ if result == Element::I32 => Summation::Integer,
        (_, Element::F64) => Summation::Double,
        (_, Element::F32) => Summation::Single,
        (Family::Cdna2, _) if form.depth / form.factors.groups() == 2 => Summation::Cdna2Pairs,
        (Family::Cdna2, _) => Summation::Cdna2Quads,
        (Family::Cdna3, Element::Xf32) => Summation::Cdna3Xf32,
        (Family::Cdna3, Element::F8(_)) => Summation::Cdna3Bytes,
        (Family::Cdna3, _) => Summation::Cdna3,
        (Family::Rdna3 | Family::Rdna35, _) => Summation::Rdna3(precision),
        (Family::Rdna4, Element::F8(_)) => Summation::Rdna4Bytes,
        (Family::Rdna4, _) => Summation::Rdna4(precision),
        // No results of gfx950 or gfx1250 are known.
        _ => Summation::Single,
    }
}

fn unit(form: &Form, input: Element, family: Family) -> MatrixUnit {
    let side = form.side as u8;
    match (family, input) {
        (_, Element::F64) => MatrixUnit::Dgemm,
        (Family::Cdna2, _) => MatrixUnit::Xdl { passes: side / 2 },
        (Family::Cdna3 | Family::Cdna4, Element::F32) => MatrixUnit::Sgemm { passes: side / 2 },
        (Family::Cdna3 | Family::Cdna4, _) => MatrixUnit::Xdl { passes: side / 4 },
        (Family::Cdna5, Element::I8 | Element::U8) => MatrixUnit::Wmma { overlaps: 8 },
        (Family::Cdna5, _) if input != Element::F32 => MatrixUnit::Wmma { overlaps: 4 },
        _ => MatrixUnit::Wmma { overlaps: 0 },
    }
}

/// A modifier with a bit for each of A, B and C, of which only those in `known` may be set.
fn take_bits(modifiers: &mut Modifiers<'_>, name: &str, known: u32) -> Result<u32, Fault> {
    match modifiers.bits(name)?.unwrap_or(0) {
        bits if bits & !known == 0 => Ok(bits),
        bits => Err(unknown_modifier(name, &format!("[{},{},{}]", bits & 1, bits >> 1 & 1, bits >> 2))),
    }
}

/// For `iu8`, `neg_lo` makes the elements of A or B signed instead.
fn take_signs(modifiers: &mut Modifiers<'_>, elements: &mut [Element; 4], family: Family) -> Result<Signs, Fault> {
    let input = elements[0];
    let (name, known_low, known_high) = match (family, input) {
        (_, Element::F64) => ("neg", 0b111, 0),
        (_, Element::U8) => ("neg_lo", 0b011, 0),
        (Family::Cdna5, Element::F32) => ("neg_lo", 0b111, 0b100),
        (Family::Cdna5, Element::F8(_)) => ("neg_lo", 0b100, 0b100),
        (_, Element::F16 | Element::Bf16) => ("neg_lo", 0b111, 0b111),
        // LLVM gives C modifiers on gfx120x's 8-bit floats too, but the chip ignores them.
        _ => return Ok(Signs::default()),
    };
    let (low, high) = (take_bits(modifiers, name, known_low)?, take_bits(modifiers, "neg_hi", known_high)?);
    let has = |bits: u32, position: usize| bits >> position & 1 != 0;
    if input == Element::U8 {
        (0..2).filter(|&position| has(low, position)).for_each(|position| elements[position] = Element::I8);
        return Ok(Signs::default());
    }
    let odd = if input.bits() == 16 { high } else { low };
    let negates_factors = [0, 1].map(|position| [has(low, position), has(odd, position)]);
    Ok(Signs { negates_factors, abs: has(high, 2), neg: has(low, 2) })
}
