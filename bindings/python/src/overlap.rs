//! Whether arrays share memory, which decides if an update needs an atomic and if one slice can be copied to another.

use pyo3::prelude::*;
use smallvec::SmallVec;

use crate::buffer::Buffer;
use crate::errors::bad_argument;
use crate::ndarray::NdArray;

/// The bytes that an array's elements take.
#[derive(PartialEq)]
pub struct Footprint {
    is_on_host: bool,
    address: i128,
    item_bytes: i128,
    /// Each length, with its stride in bytes.
    axes: SmallVec<[(usize, isize); 4]>,
}

impl Footprint {
    pub fn of(value: &Bound<'_, PyAny>) -> Option<Footprint> {
        let Ok(buffer) = value.cast::<Buffer>() else {
            let host = NdArray::of(value)?;
            let axes = host.shape.iter().copied().zip(host.byte_strides).collect();
            let item_bytes = host.ty.bytes() as i128;
            return Some(Footprint { is_on_host: true, address: host.address.into(), item_bytes, axes });
        };
        let Buffer { array, home, .. } = buffer.get();
        let size = array.ty().bytes() as isize;
        let strides = array.strides().iter().map(|stride| stride.saturating_mul(size));
        Some(Footprint {
            is_on_host: home.get().device.info().host_memory,
            address: array.address().into(),
            item_bytes: size as i128,
            axes: array.shape().iter().copied().zip(strides).collect(),
        })
    }

    /// `"apart"`; `"same"` if two elements coincide just where their indices are equal; or else, and in doubt, `"partly"`.
    pub fn overlap(&self, other: &Footprint) -> &'static str {
        if self == other {
            return if self.has_distinct_elements() { "same" } else { "partly" };
        }
        let is_empty = self.axes.iter().chain(&other.axes).any(|&(length, _)| length == 0);
        if is_empty || self.is_on_host != other.is_on_host {
            return "apart";
        }
        let (a, b) = (self.span(|_| true), other.span(|_| true));
        // Columns of one table interleave, but lie apart modulo the stride of its rows.
        let is_apart_modulo = |period: i128| {
            let (a, b) = (self.span(|stride| stride % period != 0), other.span(|stride| stride % period != 0));
            (a.1 - a.0..=period - (b.1 - b.0)).contains(&(b.0 - a.0).rem_euclid(period))
        };
        let mut periods = self.steps().chain(other.steps()).map(|(_, stride)| stride.abs()).filter(|&own| own != 0);
        if a.1 <= b.0 || b.1 <= a.0 || periods.any(is_apart_modulo) { "apart" } else { "partly" }
    }

    /// How many steps each axis takes that takes any, and their stride.
    fn steps(&self) -> impl Iterator<Item = (i128, i128)> {
        self.axes.iter().filter(|axis| axis.0 > 1).map(|&(length, stride)| (length as i128 - 1, stride as i128))
    }

    /// From the lowest byte to past the highest, along the axes whose strides count.
    fn span(&self, counts: impl Fn(i128) -> bool) -> (i128, i128) {
        let reaches = self.steps().filter(|&(_, stride)| counts(stride)).map(|(count, stride)| count * stride);
        let first = (self.address, self.address + self.item_bytes);
        reaches.fold(first, |(low, high), reach| (low + reach.min(0), high + reach.max(0)))
    }

    /// Whether each axis steps over all that the finer ones cover.
    fn has_distinct_elements(&self) -> bool {
        let mut steps: SmallVec<[_; 4]> = self.steps().map(|(count, stride)| (stride.abs(), count)).collect();
        steps.sort_unstable();
        let cover = |covered, (stride, count): (i128, i128)| (stride >= covered).then(|| covered + stride * count);
        self.axes.iter().any(|axis| axis.0 == 0) || steps.into_iter().try_fold(self.item_bytes, cover).is_some()
    }
}

/// How two arrays, of Wavefit's or NumPy's, overlap: `"apart"`, `"same"` or `"partly"`.
#[pyfunction]
pub fn overlap(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> PyResult<&'static str> {
    let footprint = |value| Footprint::of(value).ok_or_else(|| bad_argument("this is no array that a kernel can take"));
    Ok(footprint(a)?.overlap(&footprint(b)?))
}
