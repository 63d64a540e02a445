//! Elements of arrays, with indices that stay in bounds.

use wavefit::Scalar;
use wavefit_ir::op::Class;

use super::arrays::{Access, Array, Global, Part};
use super::expressions::convert;
use super::scope::{Counter, Dim, Leaves, Level};
use super::values::literal;
use super::{Generator, when};
use crate::Feature;

/// An element, as text.
pub(super) struct Place {
    pub text: String,
    pub ty: Scalar,
}

pub(super) fn plus(text: &str, offset: i64) -> String {
    match offset {
        0 => text.into(),
        1.. => format!("{text} + {offset}"),
        _ => format!("{text} - {}", -offset),
    }
}

/// The offset nearest to `wanted` that keeps a counter within an axis that is wide enough for it.
fn offset_within(counter: &Counter, dim: &Dim, wanted: i64) -> i64 {
    wanted.min(dim.length as i64 - counter.high).max(-counter.low)
}

/// Each iteration's own elements of an array whose last axes are wide enough for the loop's.
fn own_part(array: &Array, axes: &[Counter]) -> Option<Part> {
    let free = array.dims.len().checked_sub(axes.len()).filter(|&free| free <= 1)?;
    let (leading, matched) = array.dims.split_at(free);
    let fits = leading.iter().all(|dim| dim.length > 0)
        && matched.iter().zip(axes).all(|(dim, axis)| axis.width() <= dim.length);
    let indices = matched.iter().zip(axes).map(|(dim, axis)| Some(plus(&axis.text, offset_within(axis, dim, 0))));
    fits.then(|| Part::Own(leading.iter().map(|_| None).chain(indices).collect()))
}

impl Generator<'_> {
    /// The element with these indices, now and then through the array's twin. They are `i64` if it has one.
    pub(super) fn place(&mut self, array: &Array, mut indices: Vec<String>) -> Place {
        let mut name = &array.name;
        if let (true, Some(twin), Some(last)) = (self.choices.percent(50), &array.twin, indices.last_mut()) {
            (name, *last) = (&twin.name, plus(last, twin.shift as i64));
        }
        Place { text: format!("{name}[{}]", indices.join(", ")), ty: array.ty }
    }

    pub(super) fn any_element(&mut self, array: &Array) -> Place {
        let indices = array.dims.iter().map(|dim| self.index(dim, array.twin.is_none())).collect();
        self.place(array, indices)
    }

    /// An index into an axis that is not empty.
    pub(super) fn index(&mut self, dim: &Dim, any_type: bool) -> String {
        #[derive(Clone, Copy)]
        enum Form {
            Constant,
            Counted,
            Mirrored,
            Wrapped(Leaves),
            Clamped,
            Masked,
        }
        let counters = self.scope.counters.iter().rev().chain(&self.scope.axes);
        let mut fitting: Vec<_> = counters.filter(|counter| counter.width() <= dim.length).cloned().collect();
        if fitting.iter().any(|counter| counter.dim == *dim) {
            fitting.retain(|counter| counter.dim == *dim);
        }
        let is_free = self.scope.leaves == Leaves::Anything;
        let form = self.choices.weighted(&[
            (3, Form::Constant),
            (when(!fitting.is_empty(), if is_free { 12 } else { 40 }), Form::Counted),
            (when(!fitting.is_empty() && is_free, 2), Form::Mirrored),
            (when(is_free, 6), Form::Wrapped(Leaves::Anything)),
            (when(is_free, 1), Form::Wrapped(Leaves::Arguments)),
            (when(is_free, 2), Form::Clamped),
            (when(is_free, 2), Form::Masked),
        ]);
        let length = &dim.text;
        let (text, ty) = match form {
            Form::Constant => return self.choices.within(0..=dim.length - 1).to_string(),
            Form::Counted | Form::Mirrored => {
                let counter = self.choices.pick(&fitting);
                let index = plus(&counter.text, offset_within(&counter, dim, self.choices.pick(&[0, 0, 1, -1, 3])));
                let mirrored = format!("{length} - 1 - ({index})");
                (if matches!(form, Form::Counted) { index } else { mirrored }, Scalar::I64)
            }
            Form::Wrapped(leaves) => {
                let ty = self.choices.pick(&[Scalar::U32, Scalar::U64]);
                (format!("{} % ({length} as {ty})", self.limited(ty, 1, leaves)), ty)
            }
            Form::Clamped => (format!("clamp({}, 0, {length} - 1)", self.shallow(Scalar::I64)), Scalar::I64),
            Form::Masked => {
                let ty = self.ty(Class::Integer);
                (format!("{} & {}", self.shallow(ty), (1 << dim.length.ilog2().min(ty.bits() - 1)) - 1), ty)
            }
        };
        let narrowed = self.choices.weighted(&[(8, ty), (1, Scalar::I32), (1, Scalar::U32)]);
        match if any_type { narrowed } else { Scalar::I64 } {
            wanted if wanted == ty => text,
            wanted => format!("(({text}) as {wanted})"),
        }
    }

    /// An element that no other iteration of the task touches, of an array whose type will do or of a new one.
    pub(super) fn own_element(&mut self, ty: Scalar, access: Access, will_do: impl Fn(Scalar) -> bool) -> Place {
        let (axes, level) = (self.scope.axes.clone(), self.scope.level.clone());
        let part_of = |global: &Global| {
            let part = global.own_part(&level).or_else(|| own_part(&global.array, &axes));
            part.filter(|_| will_do(global.array.ty))
        };
        let (array, part) = self.claim_some(ty, access, part_of, Self::fresh_own_array);
        let Part::Own(indices) = part else { unreachable!("only an iteration's own part was offered") };
        self.note_if(indices.contains(&None), Feature::RowsOfOwnElements);
        let indices = indices.into_iter().zip(&array.dims);
        let indices = indices.map(|(own, dim)| own.unwrap_or_else(|| self.index(dim, false))).collect();
        self.place(&array, indices)
    }

    fn fresh_own_array(&mut self) -> (Vec<Dim>, Part) {
        let own = |axis: &Counter| (axis.dim.clone(), Some(plus(&axis.text, offset_within(axis, &axis.dim, 0))));
        let mut axes: Vec<_> = self.scope.axes.iter().map(own).collect();
        match self.choices.weighted(&[(14, "plain"), (2, "rows"), (1, "columns"), (1, "transposed"), (2, "flat")]) {
            "rows" => axes.insert(0, (self.row_count(), None)),
            "columns" => axes.push((self.row_count(), None)),
            "transposed" => axes.reverse(),
            "flat" => {
                let step = self.choices.weighted(&[(2, 1), (1, 2)]);
                let length = axes.iter().map(|(dim, _)| dim.length).product::<usize>() * step;
                let terms = axes.iter().filter_map(|(dim, index)| Some((&dim.text, index.clone()?)));
                let flat = terms.reduce(|(_, outer), (dim, index)| (dim, format!("({outer}) * {dim} + {index}")));
                let flat = flat.map(|(_, flat)| if step == 1 { flat } else { format!("({flat}) * {step} + 1") });
                axes = vec![(self.size(length), flat)];
            }
            _ => {}
        }
        let (dims, indices) = axes.into_iter().unzip();
        (dims, Part::Own(indices))
    }

    /// The axis of an inner loop if there is one, as the `k` of `m[k, i]` needs, else some short one.
    fn row_count(&mut self) -> Dim {
        let inner = self.scope.counters.last().map(|counter| counter.dim.clone());
        inner.filter(|dim| (1..=8).contains(&dim.length)).unwrap_or_else(|| self.dim(1, 4))
    }

    /// Reads the iteration's own element of an array, or a neighbour of it.
    pub(super) fn stream_load(&mut self, ty: Scalar) -> String {
        // What an index is made of must get shallower, or this would not end.
        let leaves = self.scope.leaves;
        self.scope.leaves = Leaves::Streams;
        let place =
            if self.choices.percent(50) { self.neighbour(ty) } else { self.own_element(ty, Access::Read, |_| true) };
        self.scope.leaves = leaves;
        convert(place.text, place.ty, ty)
    }

    fn neighbour(&mut self, ty: Scalar) -> Place {
        let axes = self.scope.axes.clone();
        let fresh = |this: &mut Self| {
            let rows =
                this.choices.percent(if this.scope.counters.is_empty() { 10 } else { 60 }).then(|| this.row_count());
            let mut dims: Vec<_> = rows.into_iter().chain(axes.iter().map(|axis| axis.dim.clone())).collect();
            if let (true, Some(last)) = (this.choices.percent(20), dims.last_mut()) {
                *last = this.size(last.length + 4);
            }
            (dims, Part::Whole)
        };
        let part_of = |global: &Global| own_part(&global.array, &axes).map(|_| Part::Whole);
        let (array, _) = self.claim_some(ty, Access::Read, part_of, fresh);
        let (rows, matched) = array.dims.split_at(array.dims.len() - axes.len());
        let mut indices: Vec<_> = rows.iter().map(|dim| self.index(dim, false)).collect();
        for (axis, dim) in axes.iter().zip(matched) {
            let offset = offset_within(axis, dim, self.choices.pick(&[0, 1, -1, 2, -2, 4]));
            self.note_if(offset != 0, Feature::Stencil);
            indices.push(plus(&axis.text, offset));
        }
        self.place(&array, indices)
    }

    /// Reads any element of any array.
    pub(super) fn load(&mut self, ty: Scalar) -> String {
        let place = if self.scope.in_kernel() && self.choices.percent(25) {
            let cell = self.choices.within(0..=2);
            let array = self.cells(ty, cell..cell + 1, Access::Read);
            Some(self.place(&array, vec![cell.to_string()]))
        } else {
            self.whole_array(ty, None, Access::Read).map(|array| self.any_element(&array))
        };
        match place {
            Some(place) => convert(place.text, place.ty, ty),
            None => literal(self.value(ty)),
        }
    }

    /// An element that this thread may read and write as it likes, if there is one.
    pub(super) fn exclusive_element(&mut self, ty: Scalar) -> Option<Place> {
        let has_private = self.scope.arrays.iter().any(|array| array.access == Access::Exclusive);
        if self.scope.in_task() && !self.choices.percent(when(has_private, 60)) {
            return Some(self.own_element(ty, Access::Exclusive, |_| true));
        }
        let array = self.whole_array(ty, None, Access::Exclusive)?;
        self.note_if(array.is_global && self.scope.level == Level::Serial, Feature::SerialStore);
        Some(self.any_element(&array))
    }
}
