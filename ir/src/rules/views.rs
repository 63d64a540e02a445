//! The type rules of views.

use std::fmt::Display;

use super::{Checked, count, describe, typed};
use crate::function::{Array, Function, ValueId};
use crate::views::{Axes, Part};
use crate::{ErrorKind, Scalar};

/// What a view's type is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ViewType {
    pub element: Scalar,
    pub rank: usize,
    pub mutable: bool,
}

impl ViewType {
    pub fn of(array: &Array) -> ViewType {
        ViewType { element: array.element, rank: array.dims.len(), mutable: array.mutable }
    }
}

pub(crate) fn array(function: &Function, value: ValueId, what: impl Display) -> Checked<&Array> {
    function.array(value).ok_or_else(|| ErrorKind::wrong_type(what, "an array", describe(function, value)))
}

/// Checks that a value can stand where an array of this type is needed.
pub(crate) fn suits(function: &Function, value: ValueId, wanted: ViewType, what: impl Display) -> Checked<&Array> {
    let ViewType { element, rank, mutable } = wanted;
    let Some(given) = function.array(value).filter(|given| (given.element, given.dims.len()) == (element, rank)) else {
        let expected = format_args!("a {rank}-dimensional array of `{element}`");
        return Err(ErrorKind::wrong_type(what, expected, describe(function, value)));
    };
    if mutable && !given.mutable {
        return Err(ErrorKind::NotWritable { name: given.name.clone(), reason: "it is not declared `mut`" });
    }
    Ok(given)
}

/// `numbers` are those of the view's parts.
pub(crate) fn view(function: &Function, whole: ValueId, axes: Axes, numbers: &[ValueId]) -> Checked<ViewType> {
    let whole = array(function, whole, "what is indexed")?;
    count("numbers for a view", axes.numbers(), numbers.len())?;
    numbers.iter().try_for_each(|&number| typed(function, number, Scalar::I64, "an index"))?;
    let parts = axes.parts(whole.dims.len(), numbers);
    Ok(ViewType { rank: parts.iter().filter(|part| !matches!(part, Part::Index(_))).count(), ..ViewType::of(whole) })
}

pub(crate) fn reinterpret(function: &Function, whole: ValueId, element: Scalar) -> Checked<ViewType> {
    let whole = array(function, whole, "what is viewed as another type")?;
    if whole.dims.is_empty() && whole.element.bytes() != element.bytes() {
        let what = format_args!("a type for `{}`, which has no axis,", whole.name);
        return Err(ErrorKind::bad_value(what, format_args!("as wide as `{}`", whole.element)));
    }
    Ok(ViewType { element, ..ViewType::of(whole) })
}

/// It may be written if both sides may.
pub(crate) fn select(function: &Function, [condition, a, b]: [ValueId; 3]) -> Checked<ViewType> {
    typed(function, condition, Scalar::Bool, "the condition of `select`")?;
    let first = ViewType::of(array(function, a, "what `select` chooses against an array")?);
    let second = suits(function, b, ViewType { mutable: false, ..first }, "the last operand of `select`")?;
    Ok(ViewType { mutable: first.mutable && second.mutable, ..first })
}
