//! The type rules of the operations on fragments.

use super::{Checked, constant_from, count, describe, place, scalar, typed, within};
use crate::function::{Function, ValueId};
use crate::op::Op;
use crate::{ErrorKind, Fragment, Scalar, limits, matrix};

fn fragment(function: &Function, value: ValueId, name: &str) -> Checked<Fragment> {
    let what = format_args!("an operand of `{name}`");
    function.fragment(value).ok_or_else(|| ErrorKind::wrong_type(what, "a fragment", describe(function, value)))
}

pub(crate) fn shape(fragment: Fragment) -> Checked<Fragment> {
    for side in fragment.shape() {
        within("a side of a fragment", side as usize, limits::FRAGMENT_SIDE)?;
        if side != 1 && (side == 0 || !side.is_multiple_of(matrix::TILE)) {
            let expected = format_args!("1 or a multiple of {}, not {side}", matrix::TILE);
            return Err(ErrorKind::bad_value("a side of a fragment", expected));
        }
    }
    within("the number of a fragment's elements", fragment.elements(), limits::FRAGMENT_ELEMENTS).map(|()| fragment)
}

/// The type with these constants for its sides.
pub(crate) fn stated(function: &Function, element: Scalar, sides: &[ValueId]) -> Checked<Fragment> {
    count("sides of a fragment", 2, sides.len())?;
    let side = |place: usize| {
        constant_from(function, sides[place], 1, "a side of a fragment").map(|side| side.try_into().unwrap_or(u32::MAX))
    };
    shape(Fragment::new(element, side(0)?, side(1)?))
}

/// Checks an operation, and gives its result's type.
pub(super) fn op(function: &Function, op: Op, operands: &[ValueId]) -> Checked<Option<Fragment>> {
    let (name, expected) = (op.spelling(), op.facts().operands.len());
    if op.effect().has_place() {
        return access(function, op, operands);
    }
    count(format_args!("arguments to `{name}`"), expected, operands.len())?;
    if op == Op::FragmentSplat {
        let element = scalar(function, operands[0], format_args!("the value of `{name}`"))?;
        return stated(function, element, &operands[1..]).map(Some);
    }
    let first = fragment(function, operands[0], name)?;
    let (element, [rows, columns]) = (first.element(), first.shape());
    Ok(Some(match op {
        Op::FragmentMma => product(function, first, operands[1], operands[2])?,
        Op::FragmentTranspose => Fragment::new(element, columns, rows),
        _ if !op.facts().class.admits(element) => {
            let (what, class) = (format_args!("an element of the operand of `{name}`"), op.facts().class);
            return Err(ErrorKind::wrong_type(what, class.describe(), format_args!("`{element}`")));
        }
        _ => match constant_from(function, operands[1], 0, format_args!("the axis of `{name}`"))? {
            0 => Fragment::new(element, 1, columns),
            1 => Fragment::new(element, rows, 1),
            axis => {
                return Err(ErrorKind::bad_value(format_args!("the axis of `{name}`"), format!("0 or 1, not {axis}")));
            }
        },
    }))
}

fn access(function: &Function, op: Op, operands: &[ValueId]) -> Checked<Option<Fragment>> {
    let name = op.spelling();
    let split = operands.len().checked_sub(op.facts().operands.len()).map(|length| operands.split_at(length));
    let Some((&[array, ref indices @ ..], rest)) = split else {
        return Err(ErrorKind::bad_value(format_args!("the first operand of `{name}`"), "an array's element"));
    };
    place(function, array, indices, op.effect().writes())?;
    if indices.len() < 2 {
        return Err(unfit_array(function, op, array));
    }
    if op == Op::FragmentLoad {
        return stated(function, function.ty(array), rest).map(Some);
    }
    let [rows, columns] = fragment(function, rest[0], name)?.shape();
    typed(function, rest[0], Fragment::new(function.ty(array), rows, columns), "what is stored").map(|()| None)
}

fn product(function: &Function, left: Fragment, right: ValueId, addend: ValueId) -> Checked<Fragment> {
    let name = Op::FragmentMma.spelling();
    let (input, [rows, depth], [_, columns]) = (left.element(), left.shape(), fragment(function, right, name)?.shape());
    let Some(sum) = matrix::accumulator_of(input) else {
        let what = format_args!("an element of a factor of `{name}`");
        return Err(ErrorKind::wrong_type(what, "a float or `i8`", format_args!("`{input}`")));
    };
    typed(function, right, Fragment::new(input, depth, columns), format_args!("the right factor of `{name}`"))?;
    if [rows, depth, columns].contains(&1) {
        let expected = format_args!("a multiple of {}, not 1", matrix::TILE);
        return Err(ErrorKind::bad_value(format_args!("a side of a factor of `{name}`"), expected));
    }
    let result = Fragment::new(sum, rows, columns);
    typed(function, addend, result, format_args!("the addend of `{name}`")).map(|()| result)
}

/// The shape of a map's result. An operand's side of 1 is repeated.
pub(crate) fn broadcast(function: &Function, operands: &[ValueId]) -> Checked<[u32; 2]> {
    if operands.is_empty() {
        return Err(ErrorKind::bad_value("the number of fragments in a map", "at least 1"));
    }
    let mut common = [1, 1];
    for &operand in operands {
        let own = fragment(function, operand, "fragment_map")?.shape();
        if (0..2).any(|axis| own[axis] != common[axis] && own[axis] != 1 && common[axis] != 1) {
            let expected = format_args!("equal or 1, not {} x {} and {} x {}", common[0], common[1], own[0], own[1]);
            return Err(ErrorKind::bad_value("the sides of fragments that are combined by elements", expected));
        }
        common = [0, 1].map(|axis| common[axis].max(own[axis]));
    }
    shape(Fragment::new(Scalar::Bool, common[0], common[1])).map(|_| common)
}

pub(crate) fn unfit_array(function: &Function, op: Op, array: ValueId) -> ErrorKind {
    let expected = "a global or shared array with at least two axes";
    ErrorKind::wrong_type(format_args!("what `{}` accesses", op.spelling()), expected, describe(function, array))
}
