//! Arrays on a device.

use std::ops::Range;

use crate::{Element, Grain, Result, Scalar};

/// An array on a device: a base address, a shape and strides. A [`crate::Device`] makes one.
///
/// Clones and views share its memory, which is freed with the last of them, once the launches that use it have ended.
/// A copy waits for the launches before it, and writes none of the gaps between a view's elements.
#[derive(Clone, Debug)]
pub struct Array(pub(crate) wavefit_runtime::Array);

impl Array {
    /// The type of its elements.
    pub fn ty(&self) -> Scalar {
        self.0.ty()
    }

    /// Its length along each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The step along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        self.0.strides()
    }

    /// The device address of the element with all indices zero.
    pub fn address(&self) -> u64 {
        self.0.address()
    }

    /// How coherent its memory is.
    pub fn grain(&self) -> Grain {
        self.0.grain()
    }

    /// The view of every `step`th index of `range` along one axis. A negative step starts from the range's end.
    pub fn slice(&self, axis: usize, range: Range<usize>, step: isize) -> Result<Array> {
        Ok(Array(self.0.slice(axis, range, step)?))
    }

    /// The view whose axis `i` is this one's axis `order[i]`.
    pub fn transpose(&self, order: &[usize]) -> Result<Array> {
        Ok(Array(self.0.transpose(order)?))
    }

    /// Any view within the same memory. It starts `offset` elements after this one, and its strides count elements.
    pub fn view(&self, offset: isize, shape: &[usize], strides: &[isize]) -> Result<Array> {
        Ok(Array(self.0.view(offset, shape, strides)?))
    }

    /// The view of its bytes as another type. If that has another width, the last axis must have no gaps, and gets as long
    /// as its bytes allow. So an array of structs is made of any array whose rows are laid out as they are.
    pub fn reinterpret(&self, ty: Scalar) -> Result<Array> {
        Ok(Array(self.0.reinterpret(&format!("{}{:?}", self.ty(), self.shape()), ty)?))
    }

    /// Its elements, in row-major order.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        Ok(self.0.read()?)
    }

    /// The little-endian bytes of its elements, in row-major order.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(self.0.read_bytes()?)
    }

    /// Sets its elements from values in row-major order.
    pub fn copy_from<T: Element>(&self, values: &[T]) -> Result<()> {
        Ok(self.0.write(values)?)
    }

    /// Sets its elements from little-endian bytes in row-major order.
    pub fn copy_from_bytes(&self, bytes: &[u8]) -> Result<()> {
        Ok(self.0.write_bytes(bytes)?)
    }
}
