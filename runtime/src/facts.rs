//! The facts about arrays that a variant may rely on. An array works its own out once, when it is made.

use std::ops::Range;

use wavefit_ir::Scalar;
use wavefit_ir::plan::{ArrayUse, Layout, Variant, row_major_strides};

use crate::Grain;
use crate::geometry::Geometry;

/// Below this, lengths and byte offsets fit 32 bits, signed or not.
const SMALL: u64 = 1 << 31;

#[derive(Clone, Debug)]
pub(crate) struct ArrayFacts {
    pub address: u64,
    /// The addresses from its lowest element to the end of its highest.
    pub span: Range<u64>,
    pub grain: Grain,
    layout: Layout,
    small: bool,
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
        let small =
            reach.start == 0 && span.end - span.start < SMALL && shape.iter().all(|&length| (length as u64) < SMALL);
        ArrayFacts { address, span, grain, layout, small }
    }

    /// The facts of a new row-major array of this shape, which overlaps no other.
    pub fn of_new(ty: Scalar, shape: &[usize]) -> ArrayFacts {
        let bytes = shape.iter().fold(ty.bytes() as u64, |bytes, &length| bytes.saturating_mul(length as u64));
        let small = bytes < SMALL && shape.iter().all(|&length| (length as u64) < SMALL);
        ArrayFacts { address: 0, span: 0..0, grain: Grain::Coarse, layout: Layout::Dense, small }
    }

    /// The facts that hold of any array.
    pub fn of_any() -> ArrayFacts {
        ArrayFacts { address: 0, span: 0..u64::MAX, grain: Grain::Fine, layout: Layout::Strided, small: false }
    }

    pub fn is_dense(&self) -> bool {
        self.layout == Layout::Dense
    }
}

/// The leanest variant that is right for these arrays. `facts` gives those of a parameter.
pub(crate) fn variant<'a>(geometry: &Geometry, uses: &[ArrayUse], facts: impl Fn(usize) -> &'a ArrayFacts) -> Variant {
    let Geometry { block, shapes, .. } = *geometry;
    let mut variant = Variant { block, shapes, layout: Layout::Dense, small: true, apart: true, coarse: true };
    for (position, usage) in uses.iter().enumerate() {
        let own = facts(usage.parameter);
        variant.layout = variant.layout.min(own.layout);
        variant.small &= own.small;
        variant.coarse &= !usage.atomic || own.grain == Grain::Coarse;
        variant.apart &= uses[..position].iter().filter(|other| other.written || usage.written).all(|other| {
            let other = &facts(other.parameter).span;
            own.span.end <= other.start || other.end <= own.span.start
        });
    }
    variant
}
