//! A call of the builder, by its name.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use wavefit::{ArrayKind, Builder, Callee, KernelError, Loop, ParallelRange, Slice, Value, Variable};

use super::types;
use crate::errors::{bad_argument, raise};
use crate::numbers::{scalar_type, to_constant};

#[derive(Clone, Copy)]
pub enum Item {
    Value(Value),
    Variable(Variable),
    Loop(Loop),
    Function(Callee),
}

impl Item {
    pub fn value(self) -> PyResult<Value> {
        match self {
            Item::Value(value) => Ok(value),
            Item::Variable(_) => Err(bad_argument("a value is needed here, not a variable; read it with `get`")),
            Item::Loop(_) | Item::Function(_) => Err(bad_argument("a value is needed here, not a loop or a function")),
        }
    }
}

/// So that `?` takes both kinds of error.
struct Failure(PyErr);

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure(error)
    }
}

impl From<KernelError> for Failure {
    fn from(error: KernelError) -> Failure {
        Failure(raise(error.into()))
    }
}

type Outcome<T> = Result<T, Failure>;

fn malformed(name: &str) -> Failure {
    bad_argument(format!("these operands do not suit `{name}`")).into()
}

fn values(items: &[Item]) -> PyResult<Vec<Value>> {
    items.iter().map(|item| item.value()).collect()
}

/// Makes one call, and gives its results. What `detail` holds depends on the name.
pub fn perform(b: &mut Builder<'_>, name: &str, operands: &[Item], detail: &Bound<'_, PyAny>) -> PyResult<Vec<Item>> {
    with_items(b, name, operands, detail).map_err(|Failure(error)| error)
}

fn with_items(b: &mut Builder<'_>, name: &str, operands: &[Item], detail: &Bound<'_, PyAny>) -> Outcome<Vec<Item>> {
    let made = match (name, operands) {
        ("variable", [first]) => {
            let name = detail.extract::<Option<PyBackedStr>>()?;
            return Ok(vec![Item::Variable(b.variable(name.as_deref().unwrap_or("v"), first.value()?)?)]);
        }
        ("loop" | "for" | "parallel", _) => {
            let indices = open_loop(b, name, &values(operands)?, detail)?;
            return Ok([Item::Loop(b.innermost_loop()?)]
                .into_iter()
                .chain(indices.into_iter().map(Item::Value))
                .collect());
        }
        ("get", &[Item::Variable(own)]) => vec![b.get(own)?],
        ("set", &[Item::Variable(own), value]) => b.set(own, value.value()?).map(|()| Vec::new())?,
        ("break", &[Item::Loop(own)]) => b.break_loop(own).map(|()| Vec::new())?,
        ("continue", &[Item::Loop(own)]) => b.continue_loop(own).map(|()| Vec::new())?,
        ("call", [Item::Function(callee), arguments @ ..]) => b.call(*callee, &values(arguments)?)?,
        ("get" | "set" | "break" | "continue" | "call", _) => return Err(malformed(name)),
        ("map", _) => b.begin_map(&values(operands)?)?,
        _ => Vec::from_iter(with_values(b, name, &values(operands)?, detail)?),
    };
    Ok(made.into_iter().map(Item::Value).collect())
}

/// A parallel loop's operands are its cap on blocks, each axis's bounds, and its block. Its detail is its rank.
fn open_loop(b: &mut Builder<'_>, name: &str, operands: &[Value], detail: &Bound<'_, PyAny>) -> Outcome<Vec<Value>> {
    Ok(match (name, operands) {
        ("loop", []) => b.begin_loop().map(|_| Vec::new())?,
        ("for", &[start, end]) => vec![b.begin_for(start, end)?],
        ("parallel", &[cap, start, end, ref rest @ ..]) => {
            let bounds = 2 * detail.extract::<usize>()?.saturating_sub(1);
            let (bounds, block) = rest.split_at_checked(bounds).ok_or_else(|| malformed(name))?;
            let range = bounds.chunks(2).fold(ParallelRange::new(start, end), |range, pair| range.by(pair[0], pair[1]));
            b.begin_parallel(range.block(block.iter().copied()).grid(cap))?
        }
        _ => return Err(malformed(name)),
    })
}

fn with_values(
    b: &mut Builder<'_>,
    name: &str,
    operands: &[Value],
    detail: &Bound<'_, PyAny>,
) -> Outcome<Option<Value>> {
    let text = || detail.extract::<PyBackedStr>();
    let named_type =
        || detail.extract::<(PyBackedStr, Bound<'_, PyAny>)>().and_then(|(name, ty)| Ok((name, types::read(&ty)?)));
    let mut array = |kind| named_type().map(|(name, ty)| b.array(&name, ty, operands, kind));
    Ok(Some(match (name, operands) {
        ("array_parameter", _) => array(ArrayKind::Parameter)??,
        ("mut_array_parameter", _) => array(ArrayKind::MutParameter)??,
        ("private_array", _) => array(ArrayKind::Private)??,
        ("shared_array", _) => array(ArrayKind::Shared)??,
        ("temporary_array", _) => array(ArrayKind::Temporary)??,
        ("parameter", []) => named_type().map(|(name, ty)| b.typed_parameter(&name, ty))??,
        ("table", _) => {
            let (own, ty, rank): (PyBackedStr, Bound<'_, PyAny>, usize) = detail.extract()?;
            let (dims, elements) = operands.split_at_checked(rank).ok_or_else(|| malformed(name))?;
            b.table(&own, types::read(&ty)?, dims, elements)?
        }
        ("constant", []) => {
            let (ty, number): (PyBackedStr, Bound<'_, PyAny>) = detail.extract()?;
            let unfit = || bad_argument(format!("{number:?} is no value of {ty}"));
            to_constant(&number, scalar_type(&ty)?).ok_or_else(unfit)?.into()
        }
        ("size", []) => b.size(&text()?)?,
        ("cast", &[value]) => b.cast(value, scalar_type(&text()?)?)?,
        ("from_bits", &[value]) => b.float_from_bits(value, scalar_type(&text()?)?)?,
        ("compose", members) => b.compose(types::read(detail)?, members)?,
        ("member", &[whole, index]) => b.member(whole, index)?,
        ("with_member", &[whole, index, member]) => b.with_member(whole, index, member)?,
        ("view", [array, bounds @ ..]) => b.view(*array, &slices(&text()?, bounds).ok_or_else(|| malformed(name))?)?,
        ("reinterpret", &[array]) => b.reinterpret(array, types::read(detail)?)?,
        ("length", &[array]) => b.length(array, detail.extract()?)?,
        ("end_map", &[element]) => b.end_map(element)?,
        _ => return statement(b, name, operands, detail),
    }))
}

/// `kinds` has a letter for each axis: `i` takes one of the bounds as an index, `r` two as a range, and `a` none.
fn slices(kinds: &str, bounds: &[Value]) -> Option<Vec<Slice>> {
    let mut bounds = bounds.iter().copied();
    let slice = |kind| match kind {
        'i' => bounds.next().map(Slice::Index),
        'r' => Some(Slice::Range(bounds.next()?, bounds.next()?)),
        _ => Some(Slice::All),
    };
    kinds.chars().map(slice).collect()
}

fn statement(b: &mut Builder<'_>, name: &str, operands: &[Value], detail: &Bound<'_, PyAny>) -> Outcome<Option<Value>> {
    let text = || detail.extract::<PyBackedStr>();
    match (name, operands) {
        ("if", &[condition]) => b.begin_if(condition)?,
        ("else", []) => b.begin_else()?,
        ("end", []) => b.end()?,
        ("print", values) => b.print(&text()?, values)?,
        ("assert", [condition, values @ ..]) => b.assert(*condition, &text()?, values)?,
        ("result", []) => b.add_result(types::read(detail)?),
        ("return", values) => b.return_values(values)?,
        _ => return Ok(b.operation(name, operands)?),
    }
    Ok(None)
}
