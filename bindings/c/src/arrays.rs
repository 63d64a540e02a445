//! Arrays on a device, and in pinned host memory.

use std::ffi::c_void;
use std::ptr;

use wavefit::{Array, Grain, PinnedArray};
use wavefit_ir::limits::RANK;
use wavefit_ir::plan::row_major_strides;

use crate::devices::{DeviceHandle, device};
use crate::pointers::{List, NewHandle, given};
use crate::status::{Failure, Outcome, Status, guard};
use crate::values::Type;

fn lengths(shape: &List<usize>, rank: usize) -> Outcome<&[usize]> {
    if rank > RANK {
        return Err(Failure::call(format_args!("`rank` must be at most {RANK}, not {rank}")));
    }
    shape.get(rank, "shape")
}

fn steps(strides: &List<isize>, shape: &[usize]) -> Outcome<Vec<isize>> {
    Ok(if strides.is_null() { row_major_strides(shape) } else { strides.get(shape.len(), "strides")?.to_vec() })
}

/// Defines the functions that make a row-major array.
macro_rules! makers {
    ($($name:ident $method:ident $made:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(
            handle: Option<&DeviceHandle>,
            ty: Type,
            rank: usize,
            shape: List<usize>,
            made: NewHandle<'_, $made>,
        ) -> Status {
            made.make(|| Ok(device(handle)?.$method(ty.scalar()?, lengths(&shape, rank)?)?))
        }
    )*};
}

makers! {
    wavefit_array_allocate allocate Array;
    wavefit_array_zeros zeros Array;
    wavefit_pinned_zeros pinned PinnedArray;
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_array_borrow(
    handle: Option<&DeviceHandle>,
    address: u64,
    ty: Type,
    rank: usize,
    shape: List<usize>,
    strides: List<isize>,
    grain: i32,
    array: NewHandle<'_, Array>,
) -> Status {
    array.make(|| {
        let (device, shape) = (device(handle)?, lengths(&shape, rank)?);
        let grain = match grain {
            0 => Grain::Fine,
            1 => Grain::Coarse,
            _ => return Err(Failure::call(format_args!("{grain} is no `wavefit_grain`"))),
        };
        given((address != 0 || shape.contains(&0)).then_some(()), "address")?;
        // SAFETY: the header asks the caller for the same promise.
        Ok(unsafe { device.borrow(address, ty.scalar()?, shape, &steps(&strides, shape)?, grain) }?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_array_view(
    array: Option<&Array>,
    offset: isize,
    rank: usize,
    shape: List<usize>,
    strides: List<isize>,
    view: NewHandle<'_, Array>,
) -> Status {
    view.make(|| {
        let shape = lengths(&shape, rank)?;
        Ok(given(array, "array")?.view(offset, shape, &steps(&strides, shape)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_array_type(array: Option<&Array>) -> Type {
    array.map_or_else(Type::default, |array| Type::of(array.ty()))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_array_rank(array: Option<&Array>) -> usize {
    array.map_or(0, |array| array.shape().len())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_array_shape(array: Option<&Array>) -> *const usize {
    array.map_or(ptr::null(), |array| array.shape().as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_array_strides(array: Option<&Array>) -> *const isize {
    array.map_or(ptr::null(), |array| array.strides().as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_array_address(array: Option<&Array>) -> u64 {
    array.map_or(0, Array::address)
}

/// The array, if its elements have this many bytes.
fn sized(array: Option<&Array>, bytes: usize) -> Outcome<&Array> {
    let array = given(array, "array")?;
    let (shape, ty) = (array.shape(), array.ty());
    match shape.iter().fold(ty.bytes(), |own, &length| own.saturating_mul(length)) {
        own if own == bytes => Ok(array),
        own => Err(Failure::call(format_args!("an array of `{ty}` with shape {shape:?} has {own} bytes, not {bytes}"))),
    }
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_array_write(array: Option<&Array>, from: List<u8>, bytes: usize) -> Status {
    guard(|| Ok(sized(array, bytes)?.copy_from_bytes(from.get(bytes, "from")?)?))
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_array_read(array: Option<&Array>, mut to: List<u8>, bytes: usize) -> Status {
    guard(|| {
        let array = sized(array, bytes)?;
        to.room(bytes, "to")?.write_copy_of_slice(&array.to_bytes()?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_pinned_data(pinned: Option<&PinnedArray>) -> *mut c_void {
    pinned.map_or(ptr::null_mut(), |pinned| pinned.as_ptr().cast())
}

#[unsafe(no_mangle)]
extern "C" fn wavefit_array_reinterpret(array: Option<&Array>, ty: Type, view: NewHandle<'_, Array>) -> Status {
    view.make(|| Ok(given(array, "array")?.reinterpret(ty.scalar()?)?))
}
