//! Makes views, and checks their bounds.

use super::Slot;
use crate::function::{Function, InstId, InstKind};
use crate::interpret::Machine;
use crate::interpret::memory::{Memory, View};
use crate::rules::Checked;
use crate::views::{Part, retyped};
use crate::{ErrorKind, Message};

/// The result of an instruction on arrays as values.
pub(super) fn operate(memory: &mut Memory<'_>, function: &Function, inst: InstId, operands: &[Slot]) -> Checked<Slot> {
    let (axes, whole) = match (function.kind(inst), operands[0]) {
        (InstKind::Length(axis), Slot::Array(view)) => {
            return Ok(Slot::exact((memory.shape(view)[axis as usize] as i64).into()));
        }
        (InstKind::View(axes), Slot::Array(view)) => (axes, memory.view(view)),
        (_, condition) => return Ok(operands[if condition.scalar() == true.into() { 1 } else { 2 }]),
    };
    let name = function.array(function.operands(inst)[0]).map_or("", |array| &array.name);
    let mut view = View { shape: Vec::new(), strides: Vec::new(), ..*whole };
    let parts = axes.parts(whole.shape.len(), operands[1..].iter().map(|slot| slot.scalar().to_i64()));
    for (axis, part) in parts.into_iter().enumerate() {
        let (dim, stride) = (whole.shape[axis] as i64, whole.strides[axis]);
        let (first, length) = match part {
            Part::All => (0, Some(dim)),
            Part::Index(index) if axes.is_recalled || (0..dim).contains(&index) => (index, None),
            Part::Range(start, end) if end <= start => (0, Some(0)),
            Part::Range(start, end) if 0 <= start && end <= dim => (start, Some(end - start)),
            _ => {
                let numbers = part.numbers().chain([dim]).map(Into::into);
                return Err(ErrorKind::failed(Message::outside_axis(name, axis, part).fill(numbers)));
            }
        };
        view.offset = view.offset.wrapping_add_signed((first as isize).wrapping_mul(stride));
        view.shape.extend(length.map(|length| length as usize));
        view.strides.extend(length.map(|_| stride));
    }
    Ok(Slot::Array(memory.add_view(view)))
}

/// An array's bytes as the type of the instruction's result.
pub(super) fn reinterpret(machine: &mut Machine<'_>, function: &Function, inst: InstId, whole: Slot) -> Checked<Slot> {
    let (Slot::Array(whole), element) = (whole, function.ty(function.results(inst)[0])) else {
        unreachable!("the verifier has seen an array")
    };
    let name = function.array(function.operands(inst)[0]).map_or("", |array| &array.name);
    let whole = machine.memory.view(whole);
    let (first, placed) = (whole.offset.wrapping_mul(whole.element.bytes()), (&whole.shape[..], &whole.strides[..]));
    let (shape, strides) = retyped(name, (first as u64, whole.element), placed, element)?;
    let view = View { buffer: whole.buffer, element, offset: first / element.bytes(), shape, strides };
    if let Some(doubts) = machine.doubts.as_mut().filter(|_| element != whole.element) {
        doubts.pun(view.buffer);
    }
    Ok(Slot::Array(machine.memory.add_view(view)))
}
