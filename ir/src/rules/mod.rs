//! The type rules of single instructions. The builder applies them as it goes, and the verifier to a whole function.

pub(crate) mod fragments;
pub(crate) mod views;

use std::fmt::Display;

use crate::function::{Function, NO_GRID_CAP, Space, ValueId};
use crate::op::{Op, Operand, Outcome};
use crate::{ErrorKind, Message, Scalar, Type, limits};

pub(crate) type Checked<T = ()> = Result<T, ErrorKind>;

/// A value's type, for a message.
pub(crate) fn describe(function: &Function, value: ValueId) -> String {
    match function.array(value) {
        Some(array) => format!("the {}-dimensional array `{}` of `{}`", array.dims.len(), array.name, array.element),
        None => format!("`{}`", function.whole_type(value)),
    }
}

pub(crate) fn scalar(function: &Function, value: ValueId, what: impl Display) -> Checked<Scalar> {
    match (function.array(value), function.whole_type(value)) {
        (None, Type::Scalar(ty)) => Ok(ty),
        _ => Err(ErrorKind::wrong_type(what, "a scalar", describe(function, value))),
    }
}

pub(crate) fn typed(function: &Function, value: ValueId, ty: impl Into<Type>, what: impl Display) -> Checked {
    let ty = ty.into();
    if function.array(value).is_none() && function.whole_type(value) == ty {
        return Ok(());
    }
    Err(ErrorKind::wrong_type(what, format_args!("`{ty}`"), describe(function, value)))
}

pub(crate) fn integer(function: &Function, value: ValueId, what: impl Display) -> Checked {
    if function.array(value).is_none() && function.fragment(value).is_none() && function.ty(value).is_integer() {
        return Ok(());
    }
    Err(ErrorKind::wrong_type(what, "an integer", describe(function, value)))
}

pub(crate) fn count(what: impl Display, expected: usize, found: usize) -> Checked {
    if expected == found { Ok(()) } else { Err(ErrorKind::WrongCount { what: what.to_string(), expected, found }) }
}

pub(crate) fn within(what: impl Display, found: usize, limit: usize) -> Checked {
    if found <= limit { Ok(()) } else { Err(ErrorKind::limit(what, limit)) }
}

/// The value of an integer constant that is at least `least`.
pub(crate) fn constant_from(function: &Function, value: ValueId, least: i64, what: impl Display) -> Checked<i64> {
    integer(function, value, &what)?;
    let constant = function.constant(value).ok_or_else(|| ErrorKind::bad_value(&what, "a constant"))?;
    match i64::try_from(constant.integer()) {
        Ok(number) if number >= least => Ok(number),
        Ok(number) => Err(ErrorKind::bad_value(what, format_args!("at least {least}, not {number}"))),
        Err(_) => Err(ErrorKind::bad_value(what, "within the range of `i64`")),
    }
}

/// Checks an array and its indices.
pub(crate) fn place(function: &Function, array: ValueId, indices: &[ValueId], writes: bool) -> Checked {
    let rank = function.rank(array);
    let Some(array) = function.array(array) else {
        return Err(ErrorKind::wrong_type("what is indexed", "an array", describe(function, array)));
    };
    count(format_args!("indices for `{}`", array.name), rank, indices.len())?;
    if writes && !array.mutable {
        return Err(ErrorKind::NotWritable { name: array.name.clone(), reason: "it is not declared `mut`" });
    }
    indices.iter().try_for_each(|&index| integer(function, index, "an index"))
}

/// Checks an operation, and gives its result's type. `given` is the type that a conversion states.
pub(crate) fn op(function: &Function, op: Op, operands: &[ValueId], given: Option<Scalar>) -> Checked<Option<Type>> {
    let last = operands.last().map(|&last| function.ty(last));
    Ok(match op {
        _ if op.is_on_fragments() => fragments::op(function, op, operands)?.map(Type::Fragment),
        // Its factors are words, and its addend comes last.
        Op::MatrixMultiply => last.map(Type::Scalar),
        // Its arguments have the types that the function was declared with.
        Op::CallPure | Op::CallExternal => given.map(Type::Scalar),
        Op::LoadMatrices => scalar_op(function, op, operands, given)?.and(Some(Scalar::U32.into())),
        _ => scalar_op(function, op, operands, given)?.map(Type::Scalar),
    })
}

fn scalar_op(function: &Function, op: Op, operands: &[ValueId], given: Option<Scalar>) -> Checked<Option<Scalar>> {
    let (facts, name) = (op.facts(), op.spelling());
    let (mut own_type, mut rest) = (None, operands);
    let expected = match (facts.operands.last(), operands.first()) {
        (Some(Operand::Several), _) if !facts.effect.has_place() => operands.len(),
        (Some(Operand::Several), Some(&array)) => operands.len().saturating_sub(1 + function.rank(array)),
        _ => facts.operands.len(),
    };
    if facts.effect.has_place() {
        let split = operands.len().checked_sub(expected).map(|length| operands.split_at(length));
        let Some(([array, indices @ ..], others)) = split else {
            return Err(ErrorKind::bad_value(format_args!("the first operand of `{name}`"), "an array's element"));
        };
        place(function, *array, indices, facts.effect.writes())?;
        (own_type, rest) = (Some(function.ty(*array)), others);
    }
    count(format_args!("arguments to `{name}`"), expected, rest.len())?;
    for (&rule, &value) in facts.operands.iter().chain(std::iter::repeat(&Operand::Several)).zip(rest) {
        match (rule, own_type) {
            (Operand::Bool, _) => typed(function, value, Scalar::Bool, format_args!("the condition of `{name}`"))?,
            (Operand::Count, _) => integer(function, value, format_args!("the last operand of `{name}`"))?,
            (Operand::Immediate, _) => _ = constant_from(function, value, 0, format_args!("an immediate of `{name}`"))?,
            (Operand::T | Operand::Several, Some(element)) if facts.effect.has_place() => {
                typed(
                    function,
                    value,
                    element,
                    format_args!("a value for an element of {}", Quoted(function, operands[0])),
                )?;
            }
            (Operand::T | Operand::Several | Operand::Fragment, _) => {
                let right = scalar(function, value, format_args!("an operand of `{name}`"))?;
                let left = *own_type.get_or_insert(right);
                if left != right {
                    return Err(ErrorKind::MixedTypes { operation: name, left, right });
                }
            }
        }
    }
    // A conversion has rules of its own, with better words.
    if let Some(ty) = own_type.filter(|&ty| facts.result != Outcome::Given && !facts.class.admits(ty)) {
        return Err(ErrorKind::wrong_type(
            format_args!("an operand of `{name}`"),
            facts.class.describe(),
            format_args!("`{ty}`"),
        ));
    }
    match (facts.result, own_type, given) {
        (Outcome::T | Outcome::Several, ..) => Ok(own_type),
        (Outcome::Bits, ..) => Ok(own_type.map(Scalar::unsigned)),
        (Outcome::Given, Some(from), Some(to)) => conversion(op, from, to).map(|()| Some(to)),
        (Outcome::Given, ..) => Err(ErrorKind::Malformed { problem: "a conversion states no type" }),
        (outcome, ..) => Ok(outcome.fixed()),
    }
}

/// An array's name, formatted only if a message needs it.
struct Quoted<'a>(&'a Function, ValueId);

impl Display for Quoted<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "`{}`", self.0.array(self.1).map_or("", |array| &array.name))
    }
}

fn conversion(op: Op, from: Scalar, to: Scalar) -> Checked {
    match op {
        Op::FromBits if !to.is_float() => {
            Err(ErrorKind::wrong_type("what is made from bits", "a float", format_args!("`{to}`")))
        }
        Op::FromBits if from != to.unsigned() => {
            let what = format_args!("the operand of `{to}_from_bits`");
            Err(ErrorKind::wrong_type(what, format_args!("`{}`", to.unsigned()), format_args!("`{from}`")))
        }
        Op::Cast if to == Scalar::Bool && from != to => {
            Err(ErrorKind::misplaced(format_args!("`{from}`"), "cannot be converted to `bool`; compare it with zero"))
        }
        _ => Ok(()),
    }
}

/// Checks a private or a shared array against the limit on its bytes.
pub fn local_size(function: &Function, array: ValueId) -> Checked {
    let bytes = usize::try_from(function.array_bytes(array)).unwrap_or(usize::MAX);
    within(format_args!("the size of {} in bytes", Quoted(function, array)), bytes, limits::LOCAL_ARRAY_BYTES)
}

pub(crate) fn message(function: &Function, message: &Message, values: &[ValueId]) -> Checked {
    count("values for the message", message.holes(), values.len())?;
    within("the number of values in a message", values.len(), limits::MESSAGE_VALUES)?;
    values.iter().try_for_each(|&value| scalar(function, value, "a value in a message").map(drop))
}

pub(crate) fn returned(function: &Function, values: &[ValueId]) -> Checked {
    count(format_args!("results of `{}`", function.name), function.results.len(), values.len())?;
    let mut pairs = values.iter().zip(&function.results);
    pairs.try_for_each(|(&value, &ty)| typed(function, value, ty, format_args!("a result of `{}`", function.name)))
}

pub(crate) fn serial_bounds(function: &Function, start: ValueId, end: ValueId) -> Checked {
    [start, end].into_iter().try_for_each(|bound| integer(function, bound, "a bound of a range"))?;
    let (left, right) = (function.ty(start), function.ty(end));
    if left == right { Ok(()) } else { Err(ErrorKind::MixedTypes { operation: "..", left, right }) }
}

/// Checks what stands between a parallel loop's range and its body.
pub(crate) fn launch_hints(function: &Function, rank: usize, cap: ValueId, block: &[ValueId]) -> Checked {
    within("the number of a range's axes", rank, limits::RANK)?;
    if rank == 0 {
        return Err(ErrorKind::bad_value("the number of a range's axes", "at least 1"));
    }
    if function.constant(cap).is_some_and(|cap| cap.to_i64() != NO_GRID_CAP) {
        constant_from(function, cap, 1, "the number in `grid(...)`")?;
    }
    if block.len() > 1 {
        count("numbers in `block(...)`", rank, block.len())?;
    }
    // The others become constants when the kernel is compiled, and are checked then.
    let constants = block.iter().filter_map(|&number| function.constant(number));
    self::block(&Vec::from_iter(constants.map(|number| number.to_i64()))).map(drop)
}

/// Checks the numbers of a `block(...)`.
pub(crate) fn block(numbers: &[i64]) -> Checked<Vec<u32>> {
    if let Some(number) = numbers.iter().find(|&&number| number < 1) {
        return Err(ErrorKind::bad_value("a number in `block(...)`", format_args!("at least 1, not {number}")));
    }
    let threads = numbers.iter().fold(1usize, |threads, &number| threads.saturating_mul(number as usize));
    within("the number of threads in a block", threads, limits::BLOCK_THREADS)?;
    Ok(numbers.iter().map(|&number| number as u32).collect())
}

pub(crate) fn call(function: &Function, callee: &Function, arguments: &[ValueId]) -> Checked {
    if callee.is_kernel {
        return Err(ErrorKind::misplaced(
            format_args!("`{}`", callee.name),
            "is a kernel, which only the host can launch",
        ));
    }
    count(format_args!("arguments to `{}`", callee.name), callee.params.len(), arguments.len())?;
    // The constants that the callee's sizes are known to have at this call.
    let mut bound: Vec<(ValueId, u64)> = Vec::new();
    for (param, &argument) in callee.params.iter().zip(arguments) {
        let what = format_args!("the argument `{}` of `{}`", param.name, callee.name);
        let Some(wanted) = callee.array(param.value) else {
            typed(function, argument, callee.whole_type(param.value), what)?;
            continue;
        };
        let given = views::suits(function, argument, views::ViewType::of(wanted), what)?;
        for (axis, (&dim, &length)) in wanted.dims.iter().zip(&given.dims).enumerate() {
            let Some(length) = function.constant(length).filter(|_| given.space != Space::View) else { continue };
            let earlier = bound.iter().find(|(size, _)| *size == dim).map(|&(_, length)| length);
            match callee.constant(dim).map(|dim| dim.bits()).or(earlier) {
                Some(needed) if needed != length.bits() => {
                    return Err(ErrorKind::bad_value(
                        format_args!("axis {axis} of {what}"),
                        format_args!("{needed} long, not {length}"),
                    ));
                }
                Some(_) => {}
                None => bound.push((dim, length.bits())),
            }
        }
    }
    Ok(())
}
