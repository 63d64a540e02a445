//! Host memory for copies that do not make the host wait.

use crate::{Element, PinnedGuard, Result, Scalar};

/// A row-major array in page-locked host memory, from [`Device::pinned`](crate::Device::pinned).
///
/// Clones share its memory, which is freed with the last of them, once the copies that use it have ended.
#[derive(Clone, Debug)]
pub struct PinnedArray(pub(crate) wavefit_runtime::PinnedArray);

impl PinnedArray {
    /// The type of its elements.
    pub fn ty(&self) -> Scalar {
        self.0.ty()
    }

    /// Its length along each axis.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// Its first element, which never moves. Accessing it under a copy or a guard is a data race.
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0.address())
    }

    /// Waits for the copies that use it, and gives its elements as a mutable slice. Until the guard is dropped, a copy
    /// that uses the array is an error, and so is another lock.
    pub fn lock<T: Element>(&self) -> Result<PinnedGuard<'_, T>> {
        Ok(self.0.lock()?)
    }

    /// As [`PinnedArray::lock`], for the bytes of any type.
    pub fn lock_bytes(&self) -> Result<PinnedGuard<'_, u8>> {
        Ok(self.0.lock_bytes()?)
    }
}
