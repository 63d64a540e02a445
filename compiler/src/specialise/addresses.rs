//! Gives every array one index, which counts elements from its address. Dimensions and strides become plain arguments.
//!
//! ```text
//! x[i, j]        becomes        x[i * x_stride0 + j]        or, if it is dense,        x[i * w + j]
//! ```
//!
//! A `u32` index says that the element lies within 2 GiB of the address. For indices within bounds nothing wraps, and
//! knowing that, a back end moves constants into the access itself.

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::{ArgumentSource, Facts, Layout, ROW_ALIGNMENT};

use super::draft::{Inputs, name_of};
use super::{Draft, Job};
use crate::analysis::Definitions;
use crate::transform::{Cursor, rewrite};

pub fn flatten_arrays(Draft { function, inputs, .. }: &mut Draft, job: &Job<'_>) {
    let definitions = Definitions::of(function);
    rewrite(function, |cursor, inst| {
        let kind = cursor.function.kind(inst);
        kind.effect().filter(|&effect| Effect::has_place(effect))?;
        let (array, indices, rest) = cursor.function.place(inst);
        let (indices, rest) = (Values::from(indices), Values::from(rest));
        let offset = match (cursor.function.space(array)?, inputs.sources.get(&array)) {
            (Space::Global | Space::Owned, _) => return None,
            (_, Some(&ArgumentSource::Address(parameter))) => {
                passed_offset(cursor, inputs, job, array, parameter, &indices)
            }
            (Space::Shared, _) => shared_offset(cursor, &definitions, array, &indices),
            _ => row_major_offset(cursor, array, &indices, Scalar::U32),
        };
        cursor.function.rewrite(inst, kind, &[&[array, offset], &rest[..]].concat());
        None
    });
    drop_shapes(function);
}

fn drop_shapes(function: &mut Function) {
    for array in
        Vec::from_iter(function.values().map(|(value, _)| value).filter(|&value| function.array(value).is_some()))
    {
        let length = function.intern((function.array_bytes(array) / function.ty(array).bytes() as u64) as i64);
        let Some(array) = function.array_mut(array) else { continue };
        match array.space {
            Space::Parameter => (array.space, array.dims) = (Space::Global, Values::new()),
            Space::Shared | Space::Private => array.dims = Values::from_slice(&[length]),
            Space::Global | Space::Owned | Space::View | Space::Provided(_) => {}
        }
    }
    let sizes = std::mem::take(&mut function.sizes);
    function.params.extend(sizes);
}

/// An element's place in an array with no gaps.
pub fn row_major_offset(cursor: &mut Cursor<'_>, array: ValueId, indices: &[ValueId], ty: Scalar) -> ValueId {
    let dims = Values::from(cursor.function.dims(array));
    horner(cursor, &dims, indices, ty)
}

/// The constants that are added to any index come last, so that all the accesses of a tile share one register.
fn shared_offset(cursor: &mut Cursor<'_>, definitions: &Definitions, array: ValueId, indices: &[ValueId]) -> ValueId {
    let split = |&index: &ValueId| {
        let function = &*cursor.function;
        let narrow = match definitions.op(function, index) {
            Some((Op::Cast, &[narrow])) if function.ty(index) == Scalar::I64 => narrow,
            _ => index,
        };
        match definitions.op(function, narrow).filter(|_| function.ty(narrow) == Scalar::U32) {
            Some((Op::AddExact, &[base, constant])) if let Some(constant) = cursor.known(constant) => (base, constant),
            _ => (index, 0),
        }
    };
    let (bases, constants): (Values, Vec<u64>) = indices.iter().map(split).unzip();
    let constants = Values::from_iter(constants.into_iter().map(|constant| cursor.number(Scalar::U32, constant)));
    let [base, constant] = [bases, constants].map(|own| row_major_offset(cursor, array, &own, Scalar::U32));
    cursor.add_exact(base, constant)
}

/// The constants at the end are added last, so that neighbours differ by one sum.
fn horner(cursor: &mut Cursor<'_>, dims: &[ValueId], indices: &[ValueId], ty: Scalar) -> ValueId {
    let is_constant = |axis: &usize| cursor.known(indices[*axis]).and(cursor.known(dims[*axis])).is_some();
    let varying = indices.len() - (1..indices.len()).rev().take_while(is_constant).count();
    let (mut offset, mut constant) = (cursor.cast(indices[0], ty), cursor.number(ty, 0));
    for axis in 1..indices.len() {
        let [dim, index] = [dims[axis], indices[axis]].map(|value| cursor.cast(value, ty));
        offset = cursor.mul_exact(offset, dim);
        if axis < varying {
            offset = cursor.add_exact(offset, index);
        } else {
            constant = cursor.mul(constant, dim);
            constant = cursor.add(constant, index);
        }
    }
    if varying < indices.len() { cursor.add_exact(offset, constant) } else { offset }
}

fn passed_offset(
    cursor: &mut Cursor<'_>,
    inputs: &mut Inputs,
    job: &Job<'_>,
    array: ValueId,
    parameter: usize,
    indices: &[ValueId],
) -> ValueId {
    // A 32-bit offset saves a CPU nothing, and hides from its vectoriser that accesses are consecutive.
    let (variant, last) = (job.variant, indices.len() - 1);
    let is_small = variant.has(Facts::SMALL) && !job.traits.claims_spans;
    // The mask changes no offset, but shows that each row is aligned.
    let row_mask =
        if variant.has(Facts::ALIGNED) { !(ROW_ALIGNMENT / cursor.ty(array).bytes() as u64 - 1) } else { u64::MAX };
    let layout = variant.layout_of(job.planned, parameter);
    if layout == Layout::Dense {
        let (ty, mut dims) =
            (if is_small { Scalar::U32 } else { Scalar::U64 }, Values::from(cursor.function.dims(array)));
        if variant.has(Facts::ALIGNED) {
            let row = cursor.cast(dims[last], ty);
            dims[last] = cursor.and(row, row_mask);
        }
        return horner(cursor, &dims, indices, ty);
    }

    let (ty, name) = (if is_small { Scalar::U32 } else { Scalar::I64 }, name_of(cursor.function, array));
    let mut offset = cursor.number(ty, 0);
    for (axis, &index) in indices.iter().enumerate() {
        let mut term = cursor.cast(index, ty);
        if axis < last || layout == Layout::Strided {
            let source = ArgumentSource::Stride(parameter, axis);
            let mut stride = inputs.scalar(cursor.function, format!("{name}_stride{axis}"), source, ty);
            if axis < last {
                stride = cursor.and(stride, row_mask);
            }
            term = cursor.mul_exact(term, stride);
        }
        offset = cursor.add_exact(offset, term);
    }
    offset
}
