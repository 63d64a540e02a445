//! Vectors and structs, and arrays of them. Each is a list of parts that the IR does have:
//!
//! | | Its parts |
//! |---|---|
//! | A vector or a struct | Its scalars |
//! | An array of vectors | One array, with an axis for the components |
//! | An array of structs | Those of an array for each field |

use std::fmt::Display;

use super::{Builder, Handle, Value, Variable};
use crate::op::{Effect, Op, Operand};
use crate::rules::{self, Checked};
use crate::{Constant, ErrorKind, Result, Scalar, Type};

#[derive(Clone, Debug)]
pub(super) struct Aggregate {
    pub is_array: bool,
    pub parts: Vec<Value>,
}

/// A function's parameters and results as they were declared.
#[derive(Clone, Debug, Default)]
pub(crate) struct Interface {
    pub params: Vec<Formal>,
    pub results: Vec<Type>,
}

#[derive(Clone, Debug)]
pub(crate) struct Formal {
    pub name: String,
    /// Its type, or that of its elements.
    pub ty: Type,
    pub is_array: bool,
}

impl Value {
    pub(super) fn is_aggregate(self) -> bool {
        matches!(self.0, Handle::Aggregate { .. })
    }
}

fn part_count(ty: Type, is_array: bool) -> usize {
    if is_array { ty.leaves("").len() } else { ty.scalars() }
}

fn describe(ty: Type, is_array: bool) -> String {
    if is_array { format!("an array of `{ty}`") } else { format!("`{ty}`") }
}

impl Builder<'_> {
    /// A vector of its components, or a struct of its fields. With none it is zero, and one scalar fills a vector.
    pub fn compose(&mut self, ty: Type, members: &[Value]) -> Result<Value> {
        self.checked(|this| {
            if !ty.is_aggregate() {
                return Err(ErrorKind::wrong_type("what is composed", "a vector or a struct", format_args!("`{ty}`")));
            }
            let members = match (ty, members) {
                (_, []) => {
                    let zero = |(_, ty): (String, Type)| Constant::from_bits(ty.element(), 0).into();
                    return Ok(this.assemble(ty, false, ty.flattened("").into_iter().map(zero).collect()));
                }
                (Type::Vector(vector), &[each]) => vec![each; vector.components()],
                _ => members.to_vec(),
            };
            rules::count(format_args!("values for `{ty}`"), ty.members().len(), members.len())?;
            let mut parts = Vec::new();
            for (place, (member, own)) in members.into_iter().zip(ty.members()).enumerate() {
                parts.extend(this.parts_as(member, own, false, member_name(ty, place))?);
            }
            Ok(this.assemble(ty, false, parts))
        })
    }

    /// A struct's field, by its constant place among the fields, or a vector's component. Of an array, it is the array
    /// of that field or component in the same memory. An index past a vector's components is undefined.
    pub fn member(&mut self, whole: Value, index: impl Into<Value>) -> Result<Value> {
        let (ty, index) = (whole.whole_type(), index.into());
        let (Aggregate { is_array, parts }, place) = self.checked(|this| this.locate(whole, index))?;
        if let (Type::Vector(_), true) = (ty, is_array) {
            let mut slices = vec![super::Slice::All; self.rank(whole)?];
            slices.push(super::Slice::Index(index));
            return self.view(parts[0], &slices);
        }
        let Some(place) = place else {
            let index = self.cast(index, Scalar::I64)?;
            return (1i64..).zip(&parts[1..]).try_fold(parts[0], |chosen, (number, &own)| {
                let is_own = self.eq(index, number)?;
                self.select(is_own, own, chosen)
            });
        };
        Ok(self.assemble(ty.members()[place], is_array, parts[span(ty, is_array, place)].to_vec()))
    }

    /// A struct or a vector with one field or component replaced.
    pub fn with_member(&mut self, whole: Value, index: impl Into<Value>, member: impl Into<Value>) -> Result<Value> {
        let (ty, index, member) = (whole.whole_type(), index.into(), member.into());
        let (mut parts, place, new) = self.checked(|this| {
            let place = this.locate(whole, index)?.1;
            let (own, what) = (ty.members()[place.unwrap_or(0)], member_name(ty, place.unwrap_or(0)));
            Ok((
                this.parts_as(whole, ty, false, "what has a member replaced")?,
                place,
                this.parts_as(member, own, false, what)?,
            ))
        })?;
        if let Some(place) = place {
            parts.splice(span(ty, false, place), new);
        } else {
            let index = self.cast(index, Scalar::I64)?;
            for (number, part) in (0i64..).zip(&mut parts) {
                let is_own = self.eq(index, number)?;
                *part = self.select(is_own, member, *part)?;
            }
        }
        Ok(self.assemble(ty, false, parts))
    }

    /// The variable that is one member of another, which holds no array.
    pub(crate) fn member_variable(&mut self, whole: Variable, index: Value) -> Result<Variable> {
        self.member(whole.0, index).map(Variable)
    }

    /// An array of vectors as one of scalars.
    pub(crate) fn components(&mut self, vectors: Value) -> Result<Value> {
        self.checked(|this| Ok(this.parts(vectors)?[0]))
    }

    /// Whether a value is an array of this function.
    pub fn is_array(&self, value: Value) -> bool {
        match value.0 {
            Handle::Defined { owner, id, .. } => owner == self.owner && self.function.array(id).is_some(),
            Handle::Aggregate { .. } => self.aggregate(value).is_ok_and(|own| own.is_array),
            Handle::Constant(_) => false,
        }
    }

    pub(crate) fn holds_array(&self, variable: Variable) -> bool {
        match variable.0.0 {
            Handle::Defined { id, .. } => self.array_variables.contains_key(&id),
            _ => self.is_array(variable.0),
        }
    }

    /// The aggregate, and the place of its member if that is a constant.
    fn locate(&mut self, whole: Value, index: Value) -> Checked<(Aggregate, Option<usize>)> {
        let (aggregate, ty, number) = (self.aggregate(whole)?.clone(), whole.whole_type(), self.resolve(index)?);
        let what = format_args!("the place of a member of `{ty}`");
        rules::integer(&self.function, number, what)?;
        if index.constant().is_none() && matches!(ty, Type::Vector(_)) {
            return Ok((aggregate, None));
        }
        match rules::constant_from(&self.function, number, 0, what)? as usize {
            place if place < ty.members().len() => Ok((aggregate, Some(place))),
            place => Err(ErrorKind::bad_value(what, format_args!("less than {}, not {place}", ty.members().len()))),
        }
    }

    pub(super) fn aggregate(&self, value: Value) -> Checked<&Aggregate> {
        match value.0 {
            Handle::Aggregate { owner, index, .. } if owner == self.owner => Ok(&self.aggregates[index]),
            Handle::Aggregate { .. } => Err(ErrorKind::OutOfScope { what: "value" }),
            _ => {
                let found = describe(value.whole_type(), self.is_array(value));
                Err(ErrorKind::wrong_type("what has members", "a struct or a vector", found))
            }
        }
    }

    /// Any other value is its own only part.
    pub(crate) fn parts(&self, value: Value) -> Checked<Vec<Value>> {
        if value.is_aggregate() { Ok(self.aggregate(value)?.parts.clone()) } else { Ok(vec![value]) }
    }

    /// The parts of a value that must have this type.
    pub(super) fn parts_as(&self, value: Value, ty: Type, is_array: bool, what: impl Display) -> Checked<Vec<Value>> {
        let (parts, found) = (self.parts(value)?, (value.whole_type(), self.is_array(value)));
        if found == (ty, is_array) {
            return Ok(parts);
        }
        Err(ErrorKind::wrong_type(what, describe(ty, is_array), describe(found.0, found.1)))
    }

    pub(crate) fn assemble(&mut self, ty: Type, is_array: bool, parts: Vec<Value>) -> Value {
        if !ty.is_aggregate() {
            return parts[0];
        }
        // A comparison or a conversion of a vector has another type than its operands.
        let ty = if let Type::Vector(vector) = ty { vector.with_element(parts[0].ty()).into() } else { ty };
        self.aggregates.push(Aggregate { is_array, parts });
        Value(Handle::Aggregate { owner: self.owner, index: self.aggregates.len() - 1, ty })
    }

    /// The values of these types, which take the parts in turn.
    pub(crate) fn assemble_all(&mut self, types: &[Type], parts: impl IntoIterator<Item = Value>) -> Vec<Value> {
        let mut parts = parts.into_iter();
        types.iter().map(|&ty| self.assemble(ty, false, parts.by_ref().take(ty.scalars()).collect())).collect()
    }

    /// An aggregate like this one, of what `make` gives for each part.
    pub(super) fn map_parts(
        &mut self,
        whole: Value,
        mut make: impl FnMut(&mut Self, Value) -> Result<Value>,
    ) -> Result<Value> {
        let Aggregate { is_array, parts } = self.checked(|this| this.aggregate(whole).cloned())?;
        let parts = parts.into_iter().map(|part| make(self, part)).collect::<Result<_>>()?;
        Ok(self.assemble(whole.whole_type(), is_array, parts))
    }

    /// An operation that has an aggregate among its operands. It is applied to each part, and a scalar serves for all.
    pub(super) fn operate_on_parts(
        &mut self,
        op: Op,
        operands: &[Value],
        given: Option<Scalar>,
    ) -> Result<Option<Value>> {
        if op.effect().has_place() && self.is_array(operands[0]) && operands[0].is_aggregate() && !op.is_on_fragments()
        {
            return self.access_members(op, operands);
        }
        let whole = operands.iter().copied().find(|own| own.is_aggregate()).unwrap_or(operands[0]);
        let (ty, is_array) = (whole.whole_type(), self.is_array(whole));
        let columns = self.checked(|this| {
            let computes = !op.effect().has_place() && !op.is_on_fragments() && op.effect() != Effect::Id;
            let is_vector = matches!(ty, Type::Vector(_)) && !is_array;
            let only_moves = op == Op::Select || (op == Op::WaveShuffle && !is_array);
            if !(only_moves || (computes && is_vector)) {
                let what = format_args!("an operand of `{}`", op.spelling());
                return Err(ErrorKind::wrong_type(
                    what,
                    if computes { "a scalar or a vector" } else { "a scalar" },
                    describe(ty, is_array),
                ));
            }
            rules::count(format_args!("arguments to `{}`", op.spelling()), op.facts().operands.len(), operands.len())?;
            let column = |(&operand, &rule): (&Value, &Operand)| match ty {
                _ if !is_vector && rule != Operand::T => {
                    this.resolve(operand).map(|_| vec![operand; part_count(ty, is_array)])
                }
                Type::Vector(_)
                    if is_vector
                        && !operand.is_aggregate()
                        && operand.fragment().is_none()
                        && !this.is_array(operand) =>
                {
                    Ok(vec![operand; ty.scalars()])
                }
                _ => {
                    let own = if let (Type::Vector(vector), true) = (ty, is_vector) {
                        vector.with_element(operand.ty()).into()
                    } else {
                        ty
                    };
                    this.parts_as(operand, own, is_array, format_args!("an operand of `{}`", op.spelling()))
                }
            };
            operands.iter().zip(op.facts().operands).map(column).collect::<Checked<Vec<_>>>()
        })?;
        let part = |place: usize| self.compute(op, &Vec::from_iter(columns.iter().map(|own| own[place])), given);
        let parts = (0..part_count(ty, is_array)).map(part).collect::<Result<_>>()?;
        Ok(Some(self.assemble(ty, is_array, parts)))
    }

    /// A load, a store, or for a vector an atomic on each component.
    fn access_members(&mut self, op: Op, operands: &[Value]) -> Result<Option<Value>> {
        let (array, ty, rank) = (operands[0], operands[0].whole_type(), self.rank(operands[0])?);
        let (indices, values) = operands[1..].split_at((operands.len() - 1).saturating_sub(op.facts().operands.len()));
        self.checked(|this| {
            if op.effect().is_atomic() && matches!(ty, Type::Struct(_)) {
                let what = format_args!("an operand of `{}`", op.spelling());
                return Err(ErrorKind::wrong_type(
                    what,
                    "a scalar or a vector, such as a field",
                    format_args!("`{ty}`"),
                ));
            }
            rules::count(format_args!("indices for an array of `{ty}`"), rank, indices.len())?;
            values.iter().try_for_each(|&value| this.parts_as(value, ty, false, "a value for an element").map(drop))
        })?;
        let mut results = Vec::new();
        for place in (0..ty.members().len()).map(|place| Value::from(place as i64)) {
            let mut own = match ty {
                Type::Vector(_) => [&[self.components(array)?], indices, &[place]].concat(),
                _ => [&[self.member(array, place)?], indices].concat(),
            };
            for &value in values {
                own.push(self.member(value, place)?);
            }
            results.extend(self.operate(op, &own, None)?);
        }
        (!results.is_empty()).then(|| self.compose(ty, &results)).transpose()
    }
}

/// Where among an aggregate's parts those of one member are.
fn span(ty: Type, is_array: bool, place: usize) -> std::ops::Range<usize> {
    let members = ty.members();
    let first = members[..place].iter().map(|&own| part_count(own, is_array)).sum();
    first..first + part_count(members[place], is_array)
}

fn member_name(ty: Type, place: usize) -> String {
    match ty {
        Type::Struct(own) => format!("the field `{}` of `{ty}`", own.fields()[place].name),
        _ => format!("a component of `{ty}`"),
    }
}
