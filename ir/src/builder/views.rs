//! Rows, slices and choices of arrays.

use super::{Builder, Value};
use crate::function::{Array, InstKind, Space, ValueId, Values};
use crate::rules::views::ViewType;
use crate::rules::{self, Checked};
use crate::views::{Axes, Part};
use crate::{ErrorKind, Field, Result, Scalar, Type};

/// What a [view](Builder::view) has of one axis. Its numbers may be of any integer types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slice {
    /// One index, so that the view lacks the axis.
    Index(Value),
    /// The indices from the first number up to the second, and without it.
    Range(Value, Value),
    /// The whole axis.
    All,
}

impl Builder<'_> {
    /// A row or a slice of an array, in the same memory. Axes after those that are given stay whole. With an index on
    /// each it has rank 0, and is a pointer to that element. [`Builder::select`] and [`Builder::variable`] take arrays too.
    pub fn view(&mut self, array: Value, slices: &[Slice]) -> Result<Value> {
        if array.is_aggregate() && self.is_array(array) {
            let (rank, what) = (self.rank(array)?, format!("indices for an array of `{}`", array.whole_type()));
            self.checked(|_| rules::count(what, rank, slices.len().max(rank)))?;
            return self.map_parts(array, |this, part| this.view(part, slices));
        }
        self.checked(|this| {
            let array = this.resolve(array)?;
            let whole = rules::views::array(&this.function, array, "what is indexed")?;
            let (rank, name) = (whole.dims.len(), format!("{}[..]", whole.name.trim_end_matches("[..]")));
            rules::count(format_args!("indices for `{}`", whole.name), rank, slices.len().max(rank))?;
            let part = |&slice: &Slice| match slice {
                Slice::Index(index) => Part::Index(index),
                Slice::Range(start, end) => Part::Range(start, end),
                Slice::All => Part::All,
            };
            let parts = Vec::from_iter(slices.iter().map(part));
            let numbers = parts.iter().flat_map(|part| part.numbers()).map(|number| this.widen(number, "an index"));
            let (numbers, axes) = (numbers.collect::<Checked<Values>>()?, Axes::of(&parts));
            let ty = rules::views::view(&this.function, array, axes, &numbers)?;
            let view = this.new_view(name, ty);
            this.emit(InstKind::View(axes), &[&[array], &numbers[..]].concat(), &[view])?;
            Ok(this.handle(view))
        })
    }

    /// The bytes of an array of scalars, as another type. Its last axis must have no gaps, and its rows must be aligned
    /// for that type. For a scalar that axis gets as long as its bytes allow. For a vector or a struct it holds one, and
    /// the view lacks it.
    pub fn reinterpret(&mut self, array: Value, element: Type) -> Result<Value> {
        let rank = self.rank(array)?;
        match element {
            Type::Scalar(element) => self.checked(|this| {
                let array = this.resolve(array)?;
                let ty = rules::views::reinterpret(&this.function, array, element)?;
                let view =
                    this.new_view(this.function.array(array).map(|own| own.name.clone()).unwrap_or_default(), ty);
                this.emit(InstKind::Reinterpret, &[array], &[view]).map(|()| this.handle(view))
            }),
            Type::Vector(_) | Type::Struct(_) if rank > 0 => {
                let mut parts = Vec::new();
                for Field { ty, offset, .. } in element.leaves("") {
                    let (typed, first) = (self.reinterpret(array, ty.element().into())?, offset / ty.element().bytes());
                    let [start, end] = [first, first + ty.scalars()].map(|index| Value::from(index as i64));
                    let mut slices = vec![Slice::All; rank - 1];
                    slices.push(if ty.is_aggregate() { Slice::Range(start, end) } else { Slice::Index(start) });
                    parts.push(self.view(typed, &slices)?);
                }
                Ok(self.assemble(element, true, parts))
            }
            _ => self.checked(|_| {
                Err(ErrorKind::misplaced(format_args!("`{element}`"), "cannot be the element of this view"))
            }),
        }
    }

    /// The axes of an array. Any other value has none.
    pub fn rank(&mut self, array: Value) -> Result<usize> {
        self.checked(|this| {
            let (first, leaf) = (this.parts(array)?[0], array.whole_type().leaves("")[0].ty);
            let rank = this.resolve(first).map(|first| this.function.dims(first).len())?;
            Ok(rank.saturating_sub(leaf.is_aggregate().into()))
        })
    }

    /// The length of one axis of an array, as an `i64`.
    pub fn length(&mut self, array: Value, axis: usize) -> Result<Value> {
        let rank = self.rank(array)?;
        self.checked(|this| {
            let array = this.resolve(if this.is_array(array) { this.parts(array)?[0] } else { array })?;
            let own = rules::views::array(&this.function, array, "what has a length")?;
            let Some(&dim) = own.dims[..rank].get(axis) else {
                let expected = format_args!("less than {rank}, the rank of `{}`", own.name);
                return Err(ErrorKind::bad_value(format_args!("the axis {axis}"), expected));
            };
            if own.space != Space::View {
                return Ok(this.handle(dim));
            }
            let length = this.function.new_scalar(Scalar::I64);
            this.emit(InstKind::Length(axis as u32), &[array], &[length])?;
            this.lengths.insert(length);
            Ok(this.handle(length))
        })
    }

    /// The dimensions of an array, as `i64` values. A scalar has none.
    pub fn shape(&mut self, array: Value) -> Result<Vec<Value>> {
        (0..self.rank(array)?).map(|axis| self.length(array, axis)).collect()
    }

    pub(super) fn select_array(&mut self, operands: [ValueId; 3]) -> Checked<ValueId> {
        let ty = rules::views::select(&self.function, operands)?;
        let chosen = self.new_view("select(..)".into(), ty);
        self.emit(InstKind::SelectArray, &operands, &[chosen]).map(|()| chosen)
    }

    pub(super) fn new_view(&mut self, name: String, ViewType { element, rank, mutable }: ViewType) -> ValueId {
        let dims = Values::from_elem(self.function.intern(false), rank);
        self.function.new_array(Array { mutable, ..Array::new(name, element, &dims, Space::View) })
    }
}
