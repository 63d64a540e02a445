//! Host memory.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const ALIGNMENT: usize = 256;
/// The C library starts all large blocks at one place of a page, so a loop over many arrays would use one set of the
/// cache for them all. From this size on, successive allocations start at different places.
const LEAST_STAGGERED: usize = 64 << 10;
const PLACES: usize = 16;
/// From this size on, memory asks for huge pages.
const LEAST_HUGE: usize = 4 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// Bytes with unspecified contents. Just before them stands the address of the C library's block that holds them.
pub struct Allocation(NonNull<*mut c_void>);

impl Allocation {
    pub fn new(bytes: u64) -> Option<Allocation> {
        static STAGGERED: AtomicUsize = AtomicUsize::new(0);
        let (bytes, mut block) = (usize::try_from(bytes.max(1)).ok()?, std::ptr::null_mut());
        let place = if bytes >= LEAST_STAGGERED { STAGGERED.fetch_add(1, Relaxed) % PLACES } else { 0 };
        let lead = (1 + place) * ALIGNMENT;
        // SAFETY: the alignment is a power of two, and `block` is written only on success. The lead is within the
        // block, and has room for an address.
        let start = unsafe {
            libc::posix_memalign(&mut block, ALIGNMENT, bytes.checked_add(lead)?);
            let start = NonNull::new(block)?.byte_add(lead).cast::<*mut c_void>();
            start.sub(1).write(block);
            start
        };
        #[cfg(target_os = "linux")]
        if bytes >= LEAST_HUGE {
            let skipped = start.cast::<u8>().align_offset(HUGE_PAGE);
            // SAFETY: the range is within the allocation, and this advice changes no contents.
            unsafe { libc::madvise(start.as_ptr().byte_add(skipped).cast(), bytes - skipped, libc::MADV_HUGEPAGE) };
        }
        Some(Allocation(start))
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_ptr().cast()
    }

    pub fn into_address(self) -> u64 {
        std::mem::ManuallyDrop::new(self).start() as u64
    }

    /// # Safety
    /// The address came from [`Allocation::into_address`], and is not used again.
    pub unsafe fn from_address(address: u64) -> Option<Allocation> {
        NonNull::new(address as *mut *mut c_void).map(Allocation)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: `new` put the block's address there, and the block has one owner.
        unsafe { libc::free(self.0.sub(1).read()) }
    }
}

pub fn installed_bytes() -> u64 {
    // SAFETY: `sysconf` only answers.
    let [pages, size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    (pages.max(0) as u64).saturating_mul(size.max(0) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_arrays_are_aligned_but_start_at_different_places_of_a_page() {
        let arrays = [(); 4].map(|()| Allocation::new(64 << 20).unwrap());
        let places: std::collections::HashSet<_> = arrays.iter().map(|array| array.start() as usize % 4096).collect();
        assert!(places.len() == 4 && places.iter().all(|place| place % ALIGNMENT == 0), "{places:?}");
        assert!(Allocation::new(u64::MAX).is_none() && Allocation::new(1 << 62).is_none());
    }
}
