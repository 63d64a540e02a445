//! Host memory.

use std::ffi::c_void;
use std::ptr::NonNull;

const ALIGNMENT: usize = 256;
/// From this size on, memory asks for huge pages.
const LEAST_HUGE: usize = 4 << 20;
const HUGE_PAGE: usize = 2 << 20;

/// Bytes with unspecified contents.
pub struct Allocation(NonNull<c_void>);

impl Allocation {
    pub fn new(bytes: u64) -> Option<Allocation> {
        let (bytes, mut start) = (usize::try_from(bytes.max(1)).ok()?, std::ptr::null_mut());
        // SAFETY: the alignment is a power of two, and `start` is written only on success.
        unsafe { libc::posix_memalign(&mut start, ALIGNMENT, bytes) };
        let start = NonNull::new(start)?;
        #[cfg(target_os = "linux")]
        if bytes >= LEAST_HUGE {
            let skipped = start.cast::<u8>().align_offset(HUGE_PAGE);
            // SAFETY: the range is within the allocation, and this advice changes no contents.
            unsafe { libc::madvise(start.as_ptr().byte_add(skipped), bytes - skipped, libc::MADV_HUGEPAGE) };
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
        NonNull::new(address as *mut c_void).map(Allocation)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it came from `posix_memalign`, and has one owner.
        unsafe { libc::free(self.0.as_ptr()) }
    }
}

pub fn installed_bytes() -> u64 {
    // SAFETY: `sysconf` only answers.
    let [pages, size] = [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    (pages.max(0) as u64).saturating_mul(size.max(0) as u64)
}
