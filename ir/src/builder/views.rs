//! Rows, slices and choices of arrays.

use super::{Builder, Value};
use crate::function::{Array, InstKind, Space, ValueId, Values};
use crate::rules::views::ViewType;
use crate::rules::{self, Checked};
use crate::views::{Axes, Part};
use crate::{ErrorKind, Result, Scalar};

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
    /// A row or a slice of an array, in the same memory. Axes after those that are given stay whole, and at least one
    /// axis must be left. [`Builder::select`] and [`Builder::variable`] take arrays too.
    pub fn view(&mut self, array: Value, slices: &[Slice]) -> Result<Value> {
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

    /// The axes of an array. Any other value has none.
    pub fn rank(&mut self, array: Value) -> Result<usize> {
        self.checked(|this| this.resolve(array).map(|array| this.function.dims(array).len()))
    }

    /// The length of one axis of an array, as an `i64`.
    pub fn length(&mut self, array: Value, axis: usize) -> Result<Value> {
        self.checked(|this| {
            let array = this.resolve(array)?;
            let own = rules::views::array(&this.function, array, "what has a length")?;
            let Some(&dim) = own.dims.get(axis) else {
                let expected = format_args!("less than {}, the rank of `{}`", own.dims.len(), own.name);
                return Err(ErrorKind::bad_value(format_args!("the axis {axis}"), expected));
            };
            if own.space != Space::View {
                return Ok(this.handle(dim));
            }
            let length = this.function.new_scalar(Scalar::I64);
            this.emit(InstKind::Length(axis as u32), &[array], &[length])?;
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
        self.function.new_array(Array { name, element, dims, space: Space::View, mutable })
    }
}
