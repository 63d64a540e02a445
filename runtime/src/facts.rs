//! The facts about arrays that a variant may rely on. An array works its own out once, when it is made.

use std::ops::Range;

use wavefit_ir::Scalar;
use wavefit_ir::plan::{Layout, ROW_ALIGNMENT, SMALL_LENGTH, TABLE_ELEMENTS, Task, row_major_strides};

use crate::Grain;

/// Below this, byte offsets fit 32 bits, signed or not.
const SMALL_BYTES: u64 = 1 << 31;

#[derive(Clone, Debug)]
pub(crate) struct ArrayFacts {
    pub address: u64,
    /// The addresses from its lowest element to the end of its highest.
    pub span: Range<u64>,
    pub grain: Grain,
    elements: u64,
    layout: Layout,
    small: bool,
    aligned: bool,
}

/// What holds of all the arrays of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TaskFacts {
    pub layout: Layout,
    pub small: bool,
    pub apart: bool,
    pub coarse: bool,
    pub aligned: bool,
    /// The elements of the largest, which hints at the extent of a range that only the device knows.
    pub most_elements: u64,
    /// The elements of those that a block could keep copies of, if it can of all.
    pub table_elements: Option<u64>,
}

/// The elements from a view's lowest to past its highest, counted from the one with all indices zero.
pub(crate) fn reach(shape: &[usize], strides: &[isize]) -> Option<Range<i128>> {
    if shape.contains(&0) {
        return Some(0..0);
    }
    shape.iter().zip(strides).try_fold(0i128..1, |reach, (&length, &stride)| {
        let step = (length as i128 - 1).checked_mul(stride as i128)?;
        Some(reach.start.checked_add(step.min(0))?..reach.end.checked_add(step.max(0))?)
    })
}

fn rows_are_aligned(ty: Scalar, shape: &[usize], strides: &[isize]) -> bool {
    let step = ROW_ALIGNMENT as usize / ty.bytes();
    shape
        .iter()
        .zip(strides)
        .rev()
        .skip(1)
        .all(|(&length, stride)| length == 1 || stride.unsigned_abs().is_multiple_of(step))
}

impl ArrayFacts {
    /// The view must lie within the address space.
    pub fn of(address: u64, ty: Scalar, shape: &[usize], strides: &[isize], grain: Grain) -> ArrayFacts {
        let reach = reach(shape, strides).unwrap_or(0..0);
        let byte = |element: i128| (i128::from(address) + element * ty.bytes() as i128) as u64;
        let span = byte(reach.start)..byte(reach.end);
        // The stride of an axis with one index is never used, and no stride of an empty array is.
        let dense = row_major_strides(shape);
        let is_dense = |axis: usize| strides[axis] == dense[axis] || shape[axis] == 1 || span.is_empty();
        let layout = match (0..shape.len()).rev().take_while(|&axis| is_dense(axis)).count() {
            count if count == shape.len() => Layout::Dense,
            0 => Layout::Strided,
            _ => Layout::Rows,
        };
        let small = reach.start == 0 && span.end - span.start < SMALL_BYTES;
        let aligned = address.is_multiple_of(ROW_ALIGNMENT) && rows_are_aligned(ty, shape, strides);
        ArrayFacts { address, span, grain, layout, small, aligned, ..ArrayFacts::of_new(ty, shape) }
    }

    /// The facts of a new row-major array of this shape, which overlaps no other.
    pub fn of_new(ty: Scalar, shape: &[usize]) -> ArrayFacts {
        let elements = shape.iter().fold(1u64, |elements, &length| elements.saturating_mul(length as u64));
        let small = elements < SMALL_BYTES / ty.bytes() as u64;
        let aligned = rows_are_aligned(ty, shape, &row_major_strides(shape));
        ArrayFacts { address: 0, span: 0..0, grain: Grain::Coarse, elements, layout: Layout::Dense, small, aligned }
    }

    /// The facts that hold of any array.
    pub fn of_any() -> ArrayFacts {
        ArrayFacts {
            address: 0,
            span: 0..u64::MAX,
            grain: Grain::Fine,
            elements: u64::MAX,
            layout: Layout::Strided,
            small: false,
            aligned: false,
        }
    }

    pub fn is_dense(&self) -> bool {
        self.layout == Layout::Dense
    }
}

/// Whether the kernel's sizes leave its tasks free to be small.
pub(crate) fn are_small(sizes: &[u64]) -> bool {
    sizes.iter().all(|&size| size < SMALL_LENGTH)
}

impl TaskFacts {
    /// What holds of new arrays.
    pub const ALL: TaskFacts = TaskFacts {
        layout: Layout::Dense,
        small: true,
        apart: true,
        coarse: true,
        aligned: true,
        most_elements: 0,
        table_elements: None,
    };
    /// What holds of any.
    pub const NONE: TaskFacts = TaskFacts {
        layout: Layout::Strided,
        small: false,
        apart: false,
        coarse: false,
        aligned: false,
        ..TaskFacts::ALL
    };

    /// `facts` gives those of a parameter.
    pub fn of<'a>(task: &Task, may_be_small: bool, facts: impl Fn(usize) -> &'a ArrayFacts) -> TaskFacts {
        let tables = task.range.as_ref().map(|range| &range.tables).filter(|tables| !tables.is_empty());
        let fits = |&place: &usize| {
            Some(facts(place))
                .filter(|table| table.is_dense() && table.elements <= TABLE_ELEMENTS)
                .map(|table| table.elements)
        };
        let table_elements = tables.and_then(|tables| tables.iter().map(fits).sum());
        let mut all = TaskFacts { small: may_be_small, table_elements, ..TaskFacts::ALL };
        for (position, usage) in task.arrays.iter().enumerate() {
            let own = facts(usage.parameter);
            (all.layout, all.most_elements) = (all.layout.min(own.layout), all.most_elements.max(own.elements));
            all.small &= own.small;
            all.aligned &= own.aligned;
            all.coarse &= !usage.atomic || own.grain == Grain::Coarse;
            all.apart &= task.arrays[..position].iter().filter(|other| other.written || usage.written).all(|other| {
                let other = &facts(other.parameter).span;
                own.span.end <= other.start || other.end <= own.span.start
            });
        }
        all
    }
}
