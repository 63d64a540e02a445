//! Atomics, in the forms whose results do not depend on the order of the threads.

use wavefit::Scalar;
use wavefit_ir::op::Class;

use super::arrays::{Access, Array, Combine, Content, Part};
use super::scope::{Dim, Leaves};
use super::{Generator, when};
use crate::Feature;

impl Generator<'_> {
    /// A type, and a way to combine values of it.
    pub(super) fn combination(&mut self) -> (Scalar, Combine) {
        let ty = self.ty(Class::Atomic);
        let bitwise = when(ty.is_integer(), 2);
        let combine = self.choices.weighted(&[
            // A sum of 16-bit floats soon rounds, and then depends on its order.
            (when(ty.bits() > 16, 10), Combine::Sum),
            (3, Combine::Min),
            (3, Combine::Max),
            (bitwise, Combine::And),
            (bitwise, Combine::Or),
            (bitwise, Combine::Xor),
            (1, Combine::Flag),
        ]);
        (ty, combine)
    }

    /// A statement that binds a value to a name, and an expression of it. For a float that is never zero, so that no
    /// minimum or maximum has a tie of zeros.
    fn untied(&mut self, ty: Scalar) -> (String, String) {
        let name = self.name("u");
        let value = if ty.is_float() { format!("select({name} == 0.0, 0.5, {name})") } else { name.clone() };
        (format!("let {name} = {};\n", self.limited(ty, 2, Leaves::Anything)), value)
    }

    /// Combines a value into an element, and leaves the result unused.
    pub(super) fn combine_into(&mut self, place: &str, ty: Scalar, combine: Combine) -> String {
        self.note_if(self.scope.in_task() && self.scope.in_loop, Feature::AtomicInInnerLoop);
        let function = match combine {
            Combine::Sum => self.choices.weighted(&[(4, "add"), (1, "sub")]),
            Combine::Min => "min",
            Combine::Max => "max",
            Combine::And => "and",
            Combine::Or => "or",
            Combine::Xor => "xor",
            Combine::Flag => self.choices.pick(&["store", "exchange"]),
        };
        let (before, value) = match combine {
            Combine::Flag => (String::new(), "1".into()),
            Combine::Sum if !self.choices.percent(75) => (String::new(), "1".into()),
            Combine::Sum if ty.is_float() => (String::new(), self.whole_float(ty, 15)),
            Combine::Min | Combine::Max if ty.is_float() => self.untied(ty),
            _ => (String::new(), self.limited(ty, 2, Leaves::Anything)),
        };
        format!("{before}atomic_{function}({place}, {value});\n")
    }

    pub(super) fn combining_atomic(&mut self) -> String {
        let combined = |array: &Array| match array.access {
            Access::Combine(combine) => Some((array.clone(), combine)),
            _ => None,
        };
        if let Some((array, combine)) = self.scope.arrays.iter().rev().find_map(combined) {
            let place = self.any_element(&array);
            return self.combine_into(&place.text, array.ty, combine);
        }
        let (ty, combine) = self.combination();
        let access = Access::Combine(combine);
        let place = match self.choices.weighted(&[(5, "cell"), (4, "bins"), (2, "anywhere")]) {
            "cell" => return self.combine_into_cell(ty, combine),
            "bins" => {
                self.note_if(self.scope.in_task(), Feature::Histogram);
                let bins = self.choices.pick(&[2, 3, 4, 10, 16, 64, 100, 256, 1000]);
                let array = self.cells(ty, 0..bins, access);
                let bin =
                    self.below(bins, if array.twin.is_some() { Scalar::I64 } else { Scalar::U32 }, Leaves::Anything);
                self.place(&array, vec![bin])
            }
            _ => match self.whole_array(ty, None, access) {
                Some(array) => self.any_element(&array),
                None => unreachable!("the kernel can always add an array"),
            },
        };
        self.combine_into(&place.text, ty, combine)
    }

    fn combine_into_cell(&mut self, ty: Scalar, combine: Combine) -> String {
        self.note_if(self.scope.in_task(), Feature::AtomicOnOneAddress);
        let cell = self.choices.weighted(&[(4, 0), (1, 1), (1, 2)]);
        let array = self.cells(ty, cell..cell + 1, Access::Combine(combine));
        let [place, again] = [(); 2].map(|()| self.place(&array, vec![cell.to_string()]).text);
        let (function, holds) = match combine {
            Combine::Min => ("min", "min"),
            Combine::Max => ("max", "max"),
            Combine::And => ("and", "|"),
            Combine::Or => ("or", "&"),
            _ => return self.combine_into(&place, ty, combine),
        };
        if ty.is_float() || !self.choices.percent(30) {
            return self.combine_into(&place, ty, combine);
        }
        // These only ever move one way, so a thread sees its own part in the element whatever the others do.
        self.note(Feature::AtomicReadBack);
        let (before, value) = self.untied(ty);
        let seen = match holds {
            "min" => format!("max(atomic_load({again}), {value})"),
            "max" => format!("min(atomic_load({again}), {value})"),
            operator => format!("atomic_load({again}) {operator} {value}"),
        };
        format!("{before}atomic_{function}({place}, {value});\n{}", self.bind(ty, &seen))
    }

    /// Any atomic on an element that only this thread touches, so that its result is defined too.
    pub(super) fn exclusive_atomic(&mut self) -> String {
        let (ty, leaves) = (self.ty(Class::Atomic), self.scope.leaves);
        self.scope.leaves = Leaves::Streams;
        let place = if self.scope.in_task() {
            self.own_element(ty, Access::Exclusive, |own| Class::Atomic.admits(own))
        } else {
            let array = self.cells(ty, 0..2, Access::Exclusive);
            let index = self.index(&Dim::constant(2), false);
            self.place(&array, vec![index])
        };
        self.scope.leaves = leaves;
        self.atomic_with_result(&place.text, place.ty)
    }

    /// `place` is evaluated several times, so it must have no effect and always be the same element.
    pub(super) fn atomic_with_result(&mut self, place: &str, ty: Scalar) -> String {
        self.note(Feature::AtomicResult);
        // A float sum whose result goes unused could be reordered with those of a loop's other trips.
        let sums = when(ty.is_integer() || !self.scope.in_loop, 1);
        let bitwise = when(ty.is_integer(), 1);
        let functions =
            [(1, "load"), (1, "exchange"), (2, "cas"), (1, "min"), (1, "max"), (sums, "add"), (sums, "sub")];
        let function =
            self.choices.weighted(&[&functions[..], &["and", "or", "xor"].map(|name| (bitwise, name))].concat());
        let (before, operands) = match function {
            "load" => (String::new(), String::new()),
            "min" | "max" if ty.is_float() => {
                let (before, value) = self.untied(ty);
                (format!("{before}if is_nan({place}) {{\n{place} = nan;\n}}\n"), format!(", {value}"))
            }
            "add" | "sub" if ty == Scalar::F32 => {
                // AMD's manuals say that this flushes subnormals before gfx12, where LLVM holds that it does not.
                let normal = |value: &str| format!("select(abs({value}) < 1e-30, 0.0, {value})");
                let name = self.name("u");
                let before = format!("let {name} = {};\n{place} = {};\n", self.shallow(ty), normal(place));
                (before, format!(", {}", normal(&name)))
            }
            "cas" => {
                let present = if ty.is_float() { format!("max({place}, -inf)") } else { place.into() };
                let expected = if self.choices.percent(50) { self.number(ty) } else { present };
                (String::new(), format!(", {expected}, {}", self.shallow(ty)))
            }
            _ => (String::new(), format!(", {}", self.shallow(ty))),
        };
        before + &self.bind(ty, &format!("atomic_{function}({place}{operands})"))
    }

    /// Adds to a list through a counter. The order is open, so nothing else may read the list.
    pub(super) fn append(&mut self) -> String {
        self.note(Feature::Append);
        let (ty, count_type) = (self.ty(Class::Any), self.ty(Class::IntegerWord));
        let (start, most_slots) = (self.choices.pick(&[0, 0, 3]), self.choices.weighted(&[(3, 1), (1, 2)]));
        let capacity = self.size(start + most_slots * self.scope.repeats);
        let list = self.add_global(ty, vec![capacity], Content::Reserved);
        let count = self.add_global(count_type, vec![Dim::constant(1)], Content::Known(start as i64));
        self.lists.push((list, count));
        let [list, count] = [list, count].map(|global| self.claim(global, Access::Exclusive, Part::Whole).name);

        let condition = self.several(60, 1, Self::condition).pop();
        let value = self.limited(ty, 2, Leaves::Anything);
        let text = if most_slots == 1 {
            format!("{list}[atomic_add({count}[0], 1)] = {value};\n")
        } else {
            let [item, slots, first, slot] = ["item", "slots", "first", "slot"].map(|prefix| self.name(prefix));
            format!(
                "let {item} = {value};\nlet {slots} = {};\nlet {first} = atomic_add({count}[0], {slots});\n\
                 for {slot} in {first}..{first} + {slots} {{\n{list}[{slot}] = {item};\n}}\n",
                self.below(most_slots + 1, count_type, Leaves::Anything),
            )
        };
        condition.map_or(text.clone(), |condition| format!("if {condition} {{\n{text}}}\n"))
    }

    pub(super) fn fence(&mut self) -> String {
        self.choices.pick(&["device_fence();\n", "block_fence();\n"]).into()
    }
}
