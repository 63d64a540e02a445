//! Host memory that a GPU can copy while the host goes on.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};
use std::{fmt, ptr, slice};

use smallvec::SmallVec;
use wavefit_ir::Scalar;

use super::{Event, Order, Stream};
use crate::array::dense_bytes;
use crate::driver::{DeviceError, Driver};
use crate::queues::Resource;
use crate::{ArrayError, Element, RunError, lock};

/// A row-major array in page-locked host memory. Clones share it.
#[derive(Clone)]
pub struct PinnedArray(Arc<Inner>);

struct Inner {
    driver: Arc<dyn Driver>,
    ty: Scalar,
    shape: Vec<usize>,
    address: usize,
    bytes: usize,
    /// The memory, unless a GPU's library gave it. It is accessed only through `address`.
    heap: Option<Vec<u64>>,
    access: Mutex<Access>,
}

#[derive(Default)]
struct Access {
    /// Whether a guard exists.
    is_locked: bool,
    /// The end of the last copy in each order.
    copies: SmallVec<[(Order, Event); 1]>,
    /// A copy was started whose end could not be marked.
    is_unmarked: bool,
}

impl PinnedArray {
    /// An array of zeros.
    pub fn allocate(driver: &Arc<dyn Driver>, ty: Scalar, shape: &[usize]) -> Result<PinnedArray, RunError> {
        let bytes = dense_bytes(ty, shape)?;
        let (address, heap) = match driver.queues().filter(|_| bytes > 0) {
            Some(queues) => {
                let address = queues.allocate_pinned(bytes)?;
                // SAFETY: the allocation has this many bytes, and nothing else knows of it.
                unsafe { ptr::write_bytes(ptr::with_exposed_provenance_mut::<u8>(address), 0, bytes) };
                (address, None)
            }
            None => {
                let (mut heap, words) = (Vec::<u64>::new(), bytes.div_ceil(8));
                heap.try_reserve_exact(words).map_err(|_| ArrayError::TooLarge { shape: shape.to_vec() })?;
                heap.resize(words, 0);
                (heap.as_mut_ptr().expose_provenance(), Some(heap))
            }
        };
        let (driver, shape) = (Arc::clone(driver), shape.to_vec());
        Ok(PinnedArray(Arc::new(Inner { driver, ty, shape, address, bytes, heap, access: Mutex::default() })))
    }

    /// The type of its elements.
    pub fn ty(&self) -> Scalar {
        self.0.ty
    }

    /// Its length along each axis.
    pub fn shape(&self) -> &[usize] {
        &self.0.shape
    }

    /// The exposed address of its first element.
    pub fn address(&self) -> usize {
        self.0.address
    }

    /// Waits for the copies that use it, and gives its elements.
    pub fn lock<T: Element>(&self) -> Result<PinnedGuard<'_, T>, RunError> {
        if T::TYPE != self.ty() {
            return Err(ArrayError::Type { actual: self.ty(), asked: T::TYPE }.into());
        }
        let mut bytes = self.lock_bytes()?;
        if T::TYPE == Scalar::Bool {
            // Any other byte would be no `bool`.
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        std::mem::forget(bytes);
        Ok(PinnedGuard { array: &self.0, elements: PhantomData })
    }

    /// Waits for the copies that use it, and gives its bytes.
    pub fn lock_bytes(&self) -> Result<PinnedGuard<'_, u8>, RunError> {
        let mut access = lock(&self.0.access);
        if access.is_locked {
            return Err(ArrayError::Locked.into());
        }
        if access.is_unmarked {
            self.0.driver.synchronize()?;
        }
        access.copies.iter().try_for_each(|(_, event)| event.synchronize())?;
        *access = Access { is_locked: true, ..Access::default() };
        Ok(PinnedGuard { array: &self.0, elements: PhantomData })
    }

    /// Starts work on a stream that copies to or from these arrays, which are distinct and in order of address.
    pub(super) fn use_all(
        arrays: &[PinnedArray],
        stream: &Stream,
        start: impl FnOnce() -> Result<(), RunError>,
    ) -> Result<(), RunError> {
        arrays.iter().try_for_each(|array| array.check_stream(stream))?;
        let mut accesses: SmallVec<[_; 2]> = arrays.iter().map(|array| lock(&array.0.access)).collect();
        if accesses.iter().any(|access| access.is_locked) {
            return Err(ArrayError::Locked.into());
        }
        if !arrays.is_empty() && stream.is_captured_by_host()? {
            return Err(DeviceError::Capturing { what: "copying a pinned array into the host's graph".into() }.into());
        }
        let started = start();
        if arrays.is_empty() {
            return started;
        }
        let (order, end) = (stream.order(), started.and_then(|()| Ok(stream.record()?)));
        for access in &mut accesses {
            match &end {
                Ok(event) => {
                    access.copies.retain(|(own, _)| *own != order);
                    access.copies.push((order, event.clone()));
                }
                Err(_) => access.is_unmarked = true,
            }
        }
        end.map(drop)
    }

    fn check_stream(&self, stream: &Stream) -> Result<(), DeviceError> {
        stream.check_device(&self.0.driver).map_err(|_| DeviceError::OtherDevice { what: "pinned array" })
    }
}

impl fmt::Debug for PinnedArray {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "pinned {}{:?} at {:#x}", self.ty(), self.shape(), self.address())
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let (None, Some(queues)) = (&self.heap, self.driver.queues()) {
            // SAFETY: this was the memory's only owner.
            unsafe { queues.release(Resource::Pinned(self.address)) };
        }
    }
}

/// The elements of a pinned array, as a slice. While it lives, no copy can use the array.
pub struct PinnedGuard<'a, T> {
    array: &'a Inner,
    elements: PhantomData<&'a mut [T]>,
}

impl<T: Element> Deref for PinnedGuard<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the memory is aligned and holds valid elements, and only this guard may access it.
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.array.address), self.length()) }
    }
}

impl<T: Element> DerefMut for PinnedGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`.
        unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(self.array.address), self.length()) }
    }
}

impl<T> PinnedGuard<'_, T> {
    fn length(&self) -> usize {
        self.array.bytes / size_of::<T>()
    }
}

impl<T: Element + fmt::Debug> fmt::Debug for PinnedGuard<'_, T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(out)
    }
}

impl<T> Drop for PinnedGuard<'_, T> {
    fn drop(&mut self) {
        lock(&self.array.access).is_locked = false;
    }
}
