//! Finds which facts hold of a launch. An array works its own out once, when it is made.

use std::ops::Range;

use wavefit_ir::Scalar;
use wavefit_ir::plan::{
    Exceptions, Facts, Footprint, Layout, Placement, SMALL_LENGTH, TABLE_ELEMENTS, Task, row_major_strides,
};

use crate::Grain;

#[derive(Clone, Debug)]
pub(crate) struct ArrayFacts {
    pub address: u64,
    pub footprint: Footprint,
    pub grain: Grain,
    elements: u64,
    layout: Layout,
    pub holding: Facts,
}

/// What holds of all the arrays of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TaskFacts {
    pub layout: Layout,
    pub holding: Facts,
    pub exceptions: Exceptions,
    /// Whether no other array overlaps one that is accessed atomically, so that those atomics may be put off.
    pub may_privatise: bool,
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

impl ArrayFacts {
    /// The view must lie within the address space.
    pub fn of(address: u64, ty: Scalar, shape: &[usize], strides: &[isize], grain: Grain) -> ArrayFacts {
        let reach = reach(shape, strides).unwrap_or(0..0);
        let placement = Placement { address, ty, shape, strides, reach, is_coarse: grain == Grain::Coarse };
        let (footprint, holding) = (Footprint::of(&placement), Facts::of_array(&placement));
        // The stride of an axis with one index is never used, and no stride of an empty array is.
        let dense = row_major_strides(shape);
        let is_dense = |axis: usize| strides[axis] == dense[axis] || shape[axis] == 1 || footprint.span.is_empty();
        let layout = match (0..shape.len()).rev().take_while(|&axis| is_dense(axis)).count() {
            count if count == shape.len() => Layout::Dense,
            0 => Layout::Strided,
            _ => Layout::Rows,
        };
        let elements = shape.iter().fold(1u64, |elements, &length| elements.saturating_mul(length as u64));
        ArrayFacts { address, footprint, grain, elements, layout, holding }
    }

    /// The facts of a new row-major array of this shape, which overlaps no other.
    pub fn of_new(ty: Scalar, shape: &[usize]) -> ArrayFacts {
        let elements = shape.iter().fold(1u64, |elements, &length| elements.saturating_mul(length as u64));
        let (strides, reach) = (&row_major_strides(shape), 0..elements.into());
        let holding = Facts::of_array(&Placement { address: 0, ty, shape, strides, reach, is_coarse: true });
        ArrayFacts {
            address: 0,
            footprint: Footprint::default(),
            grain: Grain::Coarse,
            elements,
            layout: Layout::Dense,
            holding,
        }
    }

    /// The facts that hold of any array.
    pub fn of_any() -> ArrayFacts {
        ArrayFacts {
            address: 0,
            footprint: Footprint::ANYWHERE,
            grain: Grain::Fine,
            elements: u64::MAX,
            layout: Layout::Strided,
            holding: Facts::NO_ALIAS,
        }
    }

    pub fn is_dense(&self) -> bool {
        self.layout == Layout::Dense
    }

    /// Those of an alias of this array, of which `own` are the facts by itself. Fields are apart if the rows are.
    pub fn of_alias(&self, mut own: ArrayFacts, place: usize, is_field: bool) -> ArrayFacts {
        own.footprint.siblings = (is_field && self.holding.contains(Facts::INJECTIVE)).then_some(place as u64);
        own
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
        holding: Facts::ALL,
        exceptions: Exceptions { apart: 0, dense: 0 },
        may_privatise: true,
        most_elements: 0,
        table_elements: None,
    };
    /// What holds of any.
    pub const NONE: TaskFacts =
        TaskFacts { layout: Layout::Strided, holding: Facts::NONE, may_privatise: false, ..TaskFacts::ALL };

    pub fn has(&self, facts: Facts) -> bool {
        self.holding.contains(facts)
    }

    /// Those that tell variants apart. Alignment does only where wide accesses need it.
    pub fn of_variant(&self, wants_alignment: bool) -> Facts {
        self.holding.keeping_if(Facts::INJECTIVE, false).keeping_if(Facts::ALIGNED, wants_alignment)
    }

    pub fn small_if(self, may_be_small: bool) -> TaskFacts {
        TaskFacts { holding: self.holding.keeping_if(Facts::SMALL, may_be_small), ..self }
    }

    /// `facts` gives those of a parameter.
    pub fn of<'a>(task: &Task, may_be_small: bool, facts: impl Fn(usize) -> &'a ArrayFacts) -> TaskFacts {
        let tables = task.range.as_ref().map(|range| &range.tables).filter(|tables| !tables.is_empty());
        let fits = |&place: &usize| {
            Some(facts(place))
                .filter(|table| table.is_dense() && table.elements <= TABLE_ELEMENTS)
                .map(|table| table.elements)
        };
        let table_elements = tables.and_then(|tables| tables.iter().map(fits).sum());
        let mut all = TaskFacts { table_elements, ..TaskFacts::ALL }.small_if(may_be_small);
        let (mut overlapping, mut dense) = (0, 0);
        for (position, usage) in task.arrays.iter().enumerate() {
            let own = facts(usage.parameter);
            (all.layout, all.most_elements) = (all.layout.min(own.layout), all.most_elements.max(own.elements));
            all.holding = all.holding & own.holding.in_use(*usage);
            dense |= if own.is_dense() { Exceptions::bit(position) } else { 0 };
            for (earlier, other) in
                task.arrays[..position].iter().enumerate().filter(|(_, own)| own.written || usage.written)
            {
                let of_pair = Facts::of_written_pair(&own.footprint, &facts(other.parameter).footprint);
                all.holding = all.holding & of_pair;
                if !of_pair.contains(Facts::NO_ALIAS) {
                    overlapping |= Exceptions::bit(position) | Exceptions::bit(earlier);
                    all.may_privatise &= !usage.atomic && !other.atomic;
                }
            }
        }
        let every = Exceptions::bit(task.arrays.len()).wrapping_sub(1);
        let apart = if all.has(Facts::NO_ALIAS) { 0 } else { every & !overlapping };
        // Past the arrays that have a bit, one could be apart and not be known as such.
        all.may_privatise &= all.has(Facts::NO_ALIAS) || task.arrays.len() <= u32::BITS as usize;
        TaskFacts {
            exceptions: Exceptions { apart, dense: if all.layout == Layout::Dense { 0 } else { dense } },
            ..all
        }
    }
}
