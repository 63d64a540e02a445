//! Device memory with an owner.

use std::sync::Arc;

use crate::driver::{DeviceError, Driver};

/// Bytes on a device. They are freed when it is dropped, unless they were borrowed.
pub(crate) struct Buffer {
    pub driver: Arc<dyn Driver>,
    pub address: u64,
    pub bytes: u64,
    owned: bool,
}

impl Buffer {
    pub fn allocate(driver: &Arc<dyn Driver>, bytes: u64) -> Result<Buffer, DeviceError> {
        // Nothing of an empty array may be accessed, so it needs no address.
        let address = if bytes == 0 { 0 } else { driver.allocate(bytes)? };
        Ok(Buffer { driver: Arc::clone(driver), address, bytes, owned: bytes != 0 })
    }

    /// # Safety
    /// The bytes are memory of this device for as long as the buffer lives.
    pub unsafe fn borrow(driver: &Arc<dyn Driver>, address: u64, bytes: u64) -> Buffer {
        Buffer { driver: Arc::clone(driver), address, bytes, owned: false }
    }

    fn check(&self, offset: u64, bytes: usize) -> Result<u64, DeviceError> {
        let (address, bytes) = (self.address.wrapping_add(offset), bytes as u64);
        if offset.checked_add(bytes).is_some_and(|end| end <= self.bytes) {
            Ok(address)
        } else {
            Err(DeviceError::BadAddress { address, bytes })
        }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), DeviceError> {
        // SAFETY: the range is within the buffer, which is live.
        if bytes.is_empty() { Ok(()) } else { unsafe { self.driver.write(self.check(offset, bytes.len())?, bytes) } }
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        // SAFETY: the range is within the buffer, which is live.
        if bytes.is_empty() { Ok(()) } else { unsafe { self.driver.read(self.check(offset, bytes.len())?, bytes) } }
    }

    /// `count` 8-byte words, from the word `first` on.
    pub fn read_words(&self, first: u64, count: usize) -> Result<Vec<u64>, DeviceError> {
        let mut bytes = vec![0; 8 * count];
        self.read(8 * first, &mut bytes)?;
        Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.owned {
            // SAFETY: the address came from `allocate`, and this was its only owner. A device that refuses to free
            // has failed for good, which its next call reports.
            let _ = unsafe { self.driver.free(self.address) };
        }
    }
}
