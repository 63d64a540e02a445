//! Arrays on a device, and views of them.

use std::any::Any;
use std::cmp::Reverse;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wavefit_ir::plan::{Facts, row_major_strides};
use wavefit_ir::{Scalar, views};

use crate::buffer::Buffer;
use crate::driver::{Driver, Rows, is_same_device};
use crate::facts::{self, ArrayFacts};
use crate::{ArrayError, Element, Pool, RunError, Stream, element};

/// How coherent memory is, which decides how atomics on it must be compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grain {
    /// The device's own memory, as `hipMalloc` gives it.
    Coarse,
    /// Managed, registered or pinned host memory, or another device's. Some chips' float atomics do nothing on it.
    Fine,
}

/// An array on a device: a base address, a shape and strides.
///
/// Clones and views share its memory, which is freed with the last of them, once launches that use it have ended.
#[derive(Clone)]
pub struct Array {
    buffer: Arc<Buffer>,
    ty: Scalar,
    shape: Vec<usize>,
    strides: Vec<isize>,
    pub(crate) facts: ArrayFacts,
    is_transposed: bool,
    /// A number that only its clones share, by which a launch knows an argument that it has checked before.
    pub(crate) identity: u64,
}

/// The first numbers stand for the types of scalar arguments.
static IDENTITIES: AtomicU64 = AtomicU64::new(Scalar::ALL.len() as u64);

fn bad_view(reason: impl ToString) -> ArrayError {
    ArrayError::View { reason: reason.to_string() }
}

pub(crate) fn dense_bytes(ty: Scalar, shape: &[usize]) -> Result<usize, ArrayError> {
    let bytes = shape.iter().try_fold(ty.bytes(), |bytes, &length| bytes.checked_mul(length.max(1)));
    let bytes = bytes
        .filter(|&bytes| isize::try_from(bytes).is_ok())
        .ok_or_else(|| ArrayError::TooLarge { shape: shape.to_vec() })?;
    Ok(if shape.contains(&0) { 0 } else { bytes })
}

/// Zeroed host memory, or an error where a failed allocation would end the process.
fn host_bytes(length: usize, shape: &[usize]) -> Result<Vec<u8>, ArrayError> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(length).map_err(|_| ArrayError::TooLarge { shape: shape.to_vec() })?;
    bytes.resize(length, 0);
    Ok(bytes)
}

impl Array {
    /// A row-major array with unspecified contents.
    pub fn allocate(driver: &Arc<dyn Driver>, ty: Scalar, shape: &[usize]) -> Result<Array, RunError> {
        let allocate = if matches!(ty, Scalar::F16 | Scalar::BF16) { Buffer::whole_words } else { Buffer::allocate };
        let buffer = allocate(driver, dense_bytes(ty, shape)? as u64)?;
        Ok(Array::new(Arc::new(buffer), ty, 0, shape, &row_major_strides(shape), Grain::Coarse)?)
    }

    /// One whose memory comes from a pool, and goes back when it is dropped. The next user does not wait for work on any
    /// other stream than this.
    pub fn temporary(
        driver: &Arc<dyn Driver>,
        (pool, stream): (&Arc<Pool>, &Stream),
        ty: Scalar,
        shape: &[usize],
    ) -> Result<Array, RunError> {
        let buffer = Buffer::rent(pool, stream, driver, dense_bytes(ty, shape)? as u64)?;
        Ok(Array::new(Arc::new(buffer), ty, 0, shape, &row_major_strides(shape), Grain::Coarse)?)
    }

    /// An array in memory that another owns. `owner` is dropped once the array and all work on it are gone.
    ///
    /// # Safety
    /// Every element is memory of this device for as long as `owner` lives, or with none for as long as the array, a
    /// view of it or a launch with it does.
    pub unsafe fn borrow(
        driver: &Arc<dyn Driver>,
        address: u64,
        ty: Scalar,
        shape: &[usize],
        strides: &[isize],
        grain: Grain,
        owner: Option<Box<dyn Any + Send>>,
    ) -> Result<Array, RunError> {
        let size = ty.bytes() as i128;
        let reach = facts::reach(shape, strides).filter(|_| address.is_multiple_of(size as u64));
        let bytes = reach.and_then(|reach| {
            let byte = |element: i128| u64::try_from(element.checked_mul(size)?.checked_add(address.into())?).ok();
            Some(byte(reach.start)?..byte(reach.end)?)
        });
        let bytes =
            bytes.ok_or_else(|| bad_view("it is not aligned to its element, or reaches outside the address space"))?;
        // SAFETY: the caller vouches for the elements, and beside them only the gaps between them are ever read.
        let buffer = unsafe { Buffer::borrow(driver, bytes.start, bytes.end - bytes.start, owner) };
        Ok(Array::new(Arc::new(buffer), ty, (address - bytes.start) as usize, shape, strides, grain)?)
    }

    /// `offset` is the bytes from the buffer's start to the element with all indices zero.
    fn new(
        buffer: Arc<Buffer>,
        ty: Scalar,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
        grain: Grain,
    ) -> Result<Array, ArrayError> {
        if shape.len() != strides.len() {
            return Err(bad_view("it needs a stride for each axis"));
        }
        dense_bytes(ty, shape)?;
        let offset = if shape.contains(&0) { 0 } else { offset };
        let [before, after] = [offset as i128, i128::from(buffer.bytes) - offset as i128]
            .map(|bytes| bytes.div_euclid(ty.bytes() as i128));
        if facts::reach(shape, strides).is_none_or(|reach| reach.start < -before || reach.end > after) {
            return Err(bad_view(format_args!("it reaches outside the {} elements of its memory", before + after)));
        }
        let address = if shape.contains(&0) {
            buffer.address.next_multiple_of(ty.bytes() as u64)
        } else {
            buffer.address + offset as u64
        };
        let facts = ArrayFacts::of(address, ty, shape, strides, grain);
        let mut long_axes = shape.iter().zip(strides).filter(|&(&length, _)| length > 1).map(|(_, &stride)| stride);
        let is_transposed = long_axes.next_back().is_some_and(|last| last != 1) && long_axes.any(|stride| stride == 1);
        Ok(Array {
            buffer,
            ty,
            shape: shape.to_vec(),
            strides: strides.to_vec(),
            facts,
            is_transposed,
            identity: IDENTITIES.fetch_add(1, Ordering::Relaxed),
        })
    }

    /// Whether its elements are consecutive along another axis than its last.
    pub fn is_transposed(&self) -> bool {
        self.is_transposed
    }

    /// Its axes from the slowest to the fastest. Those that go nowhere come first.
    pub fn memory_order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.shape.len());
        let stride = |axis: usize| if self.shape[axis] > 1 { self.strides[axis] } else { 0 };
        order.sort_by_key(|&axis| (stride(axis) != 0, stride(axis) == 1, Reverse(stride(axis).unsigned_abs())));
        order
    }

    /// The view with its axes in that order. It keeps the identity, so no launcher may be given both.
    pub fn in_memory_order(&self) -> Array {
        let order = self.memory_order();
        let (shape, strides): (Vec<_>, Vec<_>) =
            order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        let facts = ArrayFacts::of(self.facts.address, self.ty, &shape, &strides, self.facts.grain);
        Array { buffer: Arc::clone(&self.buffer), shape, strides, facts, is_transposed: false, ..*self }
    }

    /// Arrays with the same contents, which overlap and are aligned as these are. Those marked as written may be changed
    /// with no effect on the originals. `None` if that takes copies of more than `most_bytes`.
    pub fn stand_ins(arrays: &[(Array, bool)], most_bytes: u64) -> Result<Option<Vec<Array>>, RunError> {
        const ALIGNMENT: u64 = 256;
        let span = |place: usize| &arrays[place].0.facts.footprint.span;
        let mut places: Vec<_> = (0..arrays.len()).filter(|&place| !span(place).is_empty()).collect();
        places.sort_by_key(|&place| span(place).start);
        let mut groups: Vec<(Range<u64>, Vec<usize>)> = Vec::new();
        for place in places {
            match groups.last_mut().filter(|(bytes, _)| span(place).start < bytes.end) {
                Some((bytes, members)) => {
                    bytes.end = bytes.end.max(span(place).end);
                    members.push(place);
                }
                None => groups.push((span(place).start / ALIGNMENT * ALIGNMENT..span(place).end, vec![place])),
            }
        }
        groups.retain(|(_, members)| members.iter().any(|&place| arrays[place].1));
        if groups.iter().map(|(bytes, _)| u128::from(bytes.end - bytes.start)).sum::<u128>() > most_bytes.into() {
            return Ok(None);
        }

        let mut stand_ins: Vec<_> = arrays.iter().map(|(array, _)| array.clone()).collect();
        for (bytes, members) in groups {
            let buffer = Arc::new(Buffer::whole_words(&arrays[members[0]].0.buffer.driver, bytes.end - bytes.start)?);
            for place in members {
                let array @ Array { ty, shape, strides, .. } = &arrays[place].0;
                buffer.write(span(place).start - bytes.start, &array.read_span()?)?;
                let offset = (array.address() - bytes.start) as usize;
                stand_ins[place] = Array::new(Arc::clone(&buffer), *ty, offset, shape, strides, array.grain())?;
            }
        }
        Ok(Some(stand_ins))
    }

    /// The type of its elements.
    pub fn ty(&self) -> Scalar {
        self.ty
    }

    /// Whether the two may have a byte in common.
    pub fn may_overlap(&self, other: &Array) -> bool {
        let (a, b) = (&self.facts.footprint, &other.facts.footprint);
        !(a.span.is_empty() || b.span.is_empty() || Facts::of_written_pair(a, b).contains(Facts::NO_ALIAS))
    }

    /// Whether it is sure that no two indices name one element.
    pub fn has_distinct_elements(&self) -> bool {
        self.facts.holding.contains(Facts::INJECTIVE) || self.shape.contains(&0)
    }

    /// Its length along each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The step along each axis, in elements.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The device address of the element with all indices zero.
    pub fn address(&self) -> u64 {
        self.facts.address
    }

    /// How coherent its memory is.
    pub fn grain(&self) -> Grain {
        self.facts.grain
    }

    /// Any view of the same memory. It starts `offset` elements after this one, and its strides count elements.
    pub fn view(&self, offset: isize, shape: &[usize], strides: &[isize]) -> Result<Array, ArrayError> {
        let offset = self.offset().checked_add_signed(offset.saturating_mul(self.ty.bytes() as isize));
        let offset = offset.or(shape.contains(&0).then_some(0));
        let offset = offset.ok_or_else(|| bad_view("it starts before its memory"))?;
        Array::new(Arc::clone(&self.buffer), self.ty, offset, shape, strides, self.facts.grain)
    }

    /// The view of its bytes as another type. Errors call it `name`.
    pub fn reinterpret(&self, name: &str, ty: Scalar) -> Result<Array, ArrayError> {
        let retyped = views::retyped(name, (self.address(), self.ty), (&self.shape, &self.strides), ty);
        let (shape, strides) = retyped.map_err(bad_view)?;
        Array::new(Arc::clone(&self.buffer), ty, self.offset(), &shape, &strides, self.facts.grain)
    }

    /// The same elements, in memory that it does not keep alive.
    ///
    /// # Safety
    /// The result is not used once that memory is gone.
    pub(crate) unsafe fn unowned(&self) -> Array {
        let Buffer { driver, address, bytes, .. } = &*self.buffer;
        // SAFETY: the caller makes the same promise.
        Array { buffer: Arc::new(unsafe { Buffer::borrow(driver, *address, *bytes, None) }), ..self.clone() }
    }

    fn offset(&self) -> usize {
        (self.address() - self.buffer.address) as usize
    }

    /// The view of every `step`th index of `range` along one axis. A negative step starts from the range's end.
    pub fn slice(&self, axis: usize, range: Range<usize>, step: isize) -> Result<Array, ArrayError> {
        if self.shape.get(axis).is_none_or(|&length| range.start > range.end || range.end > length) || step == 0 {
            return Err(bad_view(format_args!(
                "shape {:?} has no {range:?} in steps of {step} on axis {axis}",
                self.shape
            )));
        }
        let (mut shape, mut strides) = (self.shape.clone(), self.strides.clone());
        (shape[axis], strides[axis]) = (range.len().div_ceil(step.unsigned_abs()), strides[axis].saturating_mul(step));
        let first = if step > 0 { range.start } else { range.end.saturating_sub(1) };
        self.view((first as isize).saturating_mul(self.strides[axis]), &shape, &strides)
    }

    /// The view whose axis `i` is this one's axis `order[i]`.
    pub fn transpose(&self, order: &[usize]) -> Result<Array, ArrayError> {
        if order.len() != self.shape.len() || !(0..order.len()).all(|axis| order.contains(&axis)) {
            return Err(bad_view(format_args!("{order:?} is no order of {} axes", self.shape.len())));
        }
        let (shape, strides): (Vec<_>, Vec<_>) =
            order.iter().map(|&axis| (self.shape[axis], self.strides[axis])).unzip();
        self.view(0, &shape, &strides)
    }

    /// Its elements in row-major order, after the launches before this call.
    pub fn read_bytes(&self) -> Result<Vec<u8>, RunError> {
        let mut bytes = host_bytes(dense_bytes(self.ty, &self.shape)?, &self.shape)?;
        if self.facts.is_dense() {
            self.buffer.read(self.span_offset(), &mut bytes)?;
        } else {
            let span = self.read_span()?;
            bytes
                .chunks_exact_mut(self.ty.bytes())
                .zip(self.places())
                .for_each(|(element, place)| element.copy_from_slice(&span[place]));
        }
        Ok(bytes)
    }

    /// Sets its elements from bytes in row-major order. The gaps between them are not touched: they may be another's.
    pub fn write_bytes(&self, bytes: &[u8]) -> Result<(), RunError> {
        let expected = dense_bytes(self.ty, &self.shape)?;
        if bytes.len() != expected {
            return Err(ArrayError::Length { shape: self.shape.clone(), expected, found: bytes.len() }.into());
        }
        if self.facts.is_dense() {
            return Ok(self.buffer.write(self.span_offset(), bytes)?);
        }
        let mut span = self.new_span()?;
        bytes
            .chunks_exact(self.ty.bytes())
            .zip(self.places())
            .for_each(|(element, place)| span[place].copy_from_slice(element));
        let (rows, outer) = self.rows();
        let count: usize = outer.iter().map(|&(_, length)| length).product();
        for mut number in 0..count {
            let mut start = 0;
            for &(pitch, length) in &outer {
                (start, number) = (start + number % length * pitch, number / length);
            }
            self.buffer.write_rows(self.span_offset() + start as u64, &span[start..][..rows.reach()], rows)?;
        }
        Ok(())
    }

    /// Its span as the most rows without gaps that one copy can take, and the pitch and the length of each other axis.
    fn rows(&self) -> (Rows, Vec<(usize, usize)>) {
        let axes = self.strides.iter().zip(&self.shape).filter(|&(_, &length)| length > 1);
        let mut axes: Vec<_> =
            axes.map(|(stride, &length)| (stride.unsigned_abs() * self.ty.bytes(), length)).collect();
        axes.sort_unstable();
        let mut bytes = self.ty.bytes();
        axes.retain(|&(pitch, length)| {
            let leaves_gaps = pitch > bytes;
            bytes += if leaves_gaps { 0 } else { (length - 1) * pitch };
            leaves_gaps
        });
        axes.sort_by_key(|&(_, length)| length);
        let (pitch, count) = axes.pop().unwrap_or((bytes, 1));
        (Rows { bytes, pitch, count }, axes)
    }

    /// Its elements in row-major order.
    pub fn read<T: Element>(&self) -> Result<Vec<T>, RunError> {
        self.check_type(T::TYPE)?;
        Ok(element::from_bytes(&self.read_bytes()?))
    }

    /// Sets its elements from values in row-major order.
    pub fn write<T: Element>(&self, values: &[T]) -> Result<(), RunError> {
        self.check_type(T::TYPE)?;
        self.write_bytes(element::as_bytes(values))
    }

    /// Zeroes the whole of its memory.
    pub fn clear(&self) -> Result<(), RunError> {
        Ok(self.buffer.zero()?)
    }

    pub(crate) fn buffer(&self) -> &Arc<Buffer> {
        &self.buffer
    }

    pub(crate) fn is_on(&self, driver: &Arc<dyn Driver>) -> bool {
        is_same_device(&self.buffer.driver, driver)
    }

    fn check_type(&self, asked: Scalar) -> Result<(), ArrayError> {
        if asked == self.ty { Ok(()) } else { Err(ArrayError::Type { actual: self.ty, asked }) }
    }

    fn span_offset(&self) -> u64 {
        self.facts.footprint.span.start - self.buffer.address
    }

    fn new_span(&self) -> Result<Vec<u8>, ArrayError> {
        host_bytes((self.facts.footprint.span.end - self.facts.footprint.span.start) as usize, &self.shape)
    }

    /// The bytes from its lowest element to its highest.
    pub(crate) fn read_span(&self) -> Result<Vec<u8>, RunError> {
        let mut span = self.new_span()?;
        self.buffer.read(self.span_offset(), &mut span)?;
        Ok(span)
    }

    /// Where in the span each element is, in row-major order.
    fn places(&self) -> impl Iterator<Item = Range<usize>> {
        let (size, first) = (self.ty.bytes(), (self.facts.address - self.facts.footprint.span.start) as usize);
        (0..self.shape.iter().product()).map(move |mut number: usize| {
            let mut offset = 0;
            for (&length, &stride) in self.shape.iter().zip(&self.strides).rev() {
                offset += (number % length) as isize * stride;
                number /= length;
            }
            let start = first.wrapping_add_signed(offset * size as isize);
            start..start + size
        })
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{:?} with strides {:?} at {:#x}", self.ty, self.shape, self.strides, self.address())
    }
}
