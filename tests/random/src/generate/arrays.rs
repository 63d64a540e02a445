//! Finds or adds an array that code may use without racing.
//!
//! Each use of a global array in a task is recorded, and a new one must be [compatible](Use::is_compatible) with them
//! all. The same records later decide which arrays may overlap. Serial code runs alone, and needs none.

use std::ops::Range;

use wavefit::Scalar;

use super::Generator;
use super::scope::{Dim, Level};
use super::views::Placement;
use crate::Feature;

/// Atomics that leave the same value in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Combine {
    Sum,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// Every thread stores the same value.
    Flag,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    /// Reading and writing what no other thread touches.
    Exclusive,
    Combine(Combine),
}

/// The elements that a use may touch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Whole,
    /// Those of one iteration: on each axis an index that follows from the loop's, or `None` for any.
    Own(Vec<Option<String>>),
    /// These of an array with one axis.
    Cells(Range<usize>),
}

#[derive(Clone, Debug)]
pub(super) struct Use {
    task: usize,
    access: Access,
    part: Part,
}

impl Use {
    /// Whether the two cannot race. Parts tell nothing unless both are of one view.
    pub fn is_compatible(&self, other: &Use, same_view: bool) -> bool {
        let apart = match (&self.part, &other.part) {
            (Part::Own(first), Part::Own(second)) => first == second,
            (Part::Cells(first), Part::Cells(second)) => first.end <= second.start || second.end <= first.start,
            _ => false,
        };
        self.task != other.task
            || (self.access == other.access && self.access != Access::Exclusive)
            || (same_view && apart)
    }
}

/// What a global array holds, which limits what may be done to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Any,
    /// Floats that are small whole numbers, to which only such are added.
    WholeNumbers,
    /// Floats whose NaNs are quiet. Before gfx12, an atomic minimum or maximum does not ignore a stored signalling one.
    QuietNans,
    /// This number in each element at first. Only the code that added the array writes it.
    Known(i64),
    /// Only the code that added the array touches it.
    Reserved,
}

impl Content {
    fn needed(ty: Scalar, access: Access) -> Content {
        match access {
            Access::Combine(Combine::Sum) if ty.is_float() => Content::WholeNumbers,
            Access::Combine(Combine::Min | Combine::Max) if ty.is_float() => Content::QuietNans,
            _ => Content::Any,
        }
    }
}

/// A second parameter for the same memory. Its last axis starts `shift` elements earlier.
#[derive(Clone, Debug)]
pub(super) struct Twin {
    pub name: String,
    pub shift: usize,
}

/// An array as code sees it.
#[derive(Clone, Debug)]
pub(super) struct Array {
    pub name: String,
    pub ty: Scalar,
    pub dims: Vec<Dim>,
    pub access: Access,
    pub is_global: bool,
    pub twin: Option<Twin>,
}

impl Array {
    pub fn local(name: String, ty: Scalar, dims: Vec<Dim>, access: Access) -> Array {
        Array { name, ty, dims, access, is_global: false, twin: None }
    }

    pub fn type_text(&self) -> String {
        format!("[{}; {}]", self.ty, self.dims.iter().map(|dim| dim.text.as_str()).collect::<Vec<_>>().join(", "))
    }

    pub fn parameter(&self, is_mutable: bool) -> String {
        format!("{}: {}{}", self.name, if is_mutable { "mut " } else { "" }, self.type_text())
    }

    pub fn is_empty(&self) -> bool {
        self.dims.iter().any(|dim| dim.length == 0)
    }

    pub fn twin_array(&self) -> Option<Array> {
        let Twin { name, shift } = self.twin.clone()?;
        let mut dims = self.dims.clone();
        if let (Some(last), 1..) = (dims.last_mut(), shift) {
            *last = Dim { text: format!("{name}_length"), length: last.length + shift };
        }
        Some(Array { name, dims, twin: None, ..self.clone() })
    }
}

/// An array parameter of the kernel.
#[derive(Clone, Debug)]
pub(super) struct Global {
    pub array: Array,
    pub content: Content,
    pub uses: Vec<Use>,
    pub written: bool,
    pub placement: Placement,
}

impl Global {
    /// The elements that each iteration of this task already has to itself.
    pub fn own_part(&self, level: &Level) -> Option<Part> {
        let is_own = |own: &&Use| Level::Task(own.task) == *level && matches!(own.part, Part::Own(_));
        self.uses.iter().find(is_own).map(|own| own.part.clone())
    }

    fn allows(&self, access: Access, part: &Part, level: &Level) -> bool {
        let suits = match access {
            Access::Read => self.content != Content::Reserved,
            _ => self.content == Content::needed(self.array.ty, access),
        };
        let Level::Task(task) = *level else { return suits };
        let new = Use { task, access, part: part.clone() };
        suits && self.uses.iter().all(|old| old.is_compatible(&new, true))
    }
}

impl Generator<'_> {
    /// Adds a parameter, and gives its place in `globals`.
    pub(super) fn add_global(&mut self, ty: Scalar, dims: Vec<Dim>, content: Content) -> usize {
        let name = self.name("x");
        let (placement, shift) = self.part(|this| {
            (Placement::choose(this.choices), this.choices.weighted(&[(40, None), (1, Some(0)), (1, Some(1))]))
        });
        let twin = shift.map(|shift| Twin { name: format!("{name}_again"), shift });
        let array = Array { name, ty, dims, access: Access::Read, is_global: true, twin };
        self.globals.push(Global { array, content, uses: Vec::new(), written: false, placement });
        self.globals.len() - 1
    }

    /// Records a use of a global array.
    pub(super) fn claim(&mut self, global: usize, access: Access, part: Part) -> Array {
        let Global { array, uses, written, .. } = &mut self.globals[global];
        *written |= access != Access::Read;
        let array = Array { access, ..array.clone() };
        if let Level::Task(task) = self.scope.level {
            uses.push(Use { task, access, part });
            let has = |wanted: fn(Access) -> bool| uses.iter().any(|own| own.task == task && wanted(own.access));
            let is_both = has(|access| access == Access::Read) && has(|access| matches!(access, Access::Combine(_)));
            self.note_if(is_both, Feature::AtomicBesideRead);
        }
        array
    }

    /// Claims a part of a global array. `part_of` says which, if an array will do. Where none does, and now and then
    /// anyway, `fresh` gives the axes and the part of a new one of the type `ty`.
    pub(super) fn claim_some(
        &mut self,
        ty: Scalar,
        access: Access,
        part_of: impl Fn(&Global) -> Option<Part>,
        fresh: impl FnOnce(&mut Self) -> (Vec<Dim>, Part),
    ) -> (Array, Part) {
        let candidates = self.globals.iter().enumerate().rev().filter_map(|(place, global)| {
            part_of(global).filter(|part| global.allows(access, part, &self.scope.level)).map(|part| (place, part))
        });
        let candidates: Vec<_> = candidates.collect();
        let wants_fresh = self.choices.percent(if self.globals.len() < 6 { 30 } else { 5 });
        let (global, part) = self.choices.pick_any(&candidates).filter(|_| !wants_fresh).unwrap_or_else(|| {
            let (dims, part) = self.part(fresh);
            (self.add_global(ty, dims, Content::needed(ty, access)), part)
        });
        (self.claim(global, access, part.clone()), part)
    }

    /// An array of any space, any element of which may be accessed so. If `rank` is given it has that rank and the
    /// type `ty`; otherwise only a new array is sure to have the type.
    pub(super) fn whole_array(&mut self, ty: Scalar, rank: Option<usize>, access: Access) -> Option<Array> {
        let fits = move |array: &Array| {
            let suits_atomics = !matches!(access, Access::Combine(_)) || array.ty == ty;
            !array.is_empty() && suits_atomics && rank.is_none_or(|rank| (array.ty, array.dims.len()) == (ty, rank))
        };
        let allows = |own: Access| own == access || (own, access) == (Access::Exclusive, Access::Read);
        let locals: Vec<_> =
            self.scope.arrays.iter().rev().filter(|array| allows(array.access) && fits(array)).cloned().collect();
        let local = self.choices.pick_any(&locals).map(|array| Array { access, ..array });
        let has_globals = self.scope.in_kernel() && !(self.scope.in_task() && access == Access::Exclusive);
        if !has_globals || (!self.choices.percent(30) && local.is_some()) {
            return local;
        }
        let fresh = |this: &mut Self| {
            let rank = rank.unwrap_or_else(|| this.choices.weighted(&[(6, 1), (3, 2), (1, 3)]));
            let most = [1100, 40, 9].get(rank - 1).copied().unwrap_or(3);
            ((0..rank).map(|_| this.dim(1, most)).collect(), Part::Whole)
        };
        Some(self.claim_some(ty, access, |global| fits(&global.array).then_some(Part::Whole), fresh).0)
    }

    /// A global array with one axis, of which these elements may be accessed so.
    pub(super) fn cells(&mut self, ty: Scalar, cells: Range<usize>, access: Access) -> Array {
        let (end, part) = (cells.end, Part::Cells(cells));
        let fits = |array: &Array| {
            (access == Access::Read || array.ty == ty) && matches!(&array.dims[..], [dim] if dim.length >= end)
        };
        let fresh = |this: &mut Self| {
            let length = end + this.choices.weighted(&[(3, 0), (1, 1), (1, 3)]);
            (vec![if this.choices.percent(20) { this.size(length) } else { Dim::constant(length) }], part.clone())
        };
        self.claim_some(ty, access, |global| fits(&global.array).then(|| part.clone()), fresh).0
    }
}
