//! Device memory with an owner.

use std::any::Any;
use std::sync::Arc;

use crate::Stream;
use crate::driver::{DeviceError, Driver, Rows};
use crate::pool::{Pool, Rental};
use crate::queues::Transfer;
use crate::streams::Loan;

/// Bytes on a device. They are freed when it is dropped, unless they were borrowed.
pub(crate) struct Buffer {
    pub driver: Arc<dyn Driver>,
    pub address: u64,
    pub bytes: u64,
    owned: bool,
    loan: Option<Loan>,
    _rental: Option<Box<Rental>>,
}

impl Buffer {
    pub fn allocate(driver: &Arc<dyn Driver>, bytes: u64) -> Result<Buffer, DeviceError> {
        // Nothing of an empty array may be accessed, so it needs no address.
        let address = if bytes == 0 { 0 } else { driver.allocate(bytes)? };
        Ok(Buffer { driver: Arc::clone(driver), address, bytes, owned: bytes != 0, loan: None, _rental: None })
    }

    /// A GPU's atomic on a 16-bit float swaps the whole word around it.
    pub(crate) fn whole_words(driver: &Arc<dyn Driver>, bytes: u64) -> Result<Buffer, DeviceError> {
        Buffer::allocate(driver, bytes.saturating_add(3) & !3)
    }

    /// # Safety
    /// The bytes are memory of this device for as long as `owner` lives, or with none as long as they are used.
    pub unsafe fn borrow(
        driver: &Arc<dyn Driver>,
        address: u64,
        bytes: u64,
        owner: Option<Box<dyn Any + Send>>,
    ) -> Buffer {
        let loan = owner.map(|owner| Loan::new(driver, owner));
        Buffer { driver: Arc::clone(driver), address, bytes, owned: false, loan, _rental: None }
    }

    pub fn rent(
        pool: &Arc<Pool>,
        stream: &Stream,
        driver: &Arc<dyn Driver>,
        bytes: u64,
    ) -> Result<Buffer, DeviceError> {
        let (address, rental) = pool.rent(driver, stream.order(), bytes)?;
        let _rental = Some(Box::new(rental));
        Ok(Buffer { driver: Arc::clone(driver), address, bytes, owned: false, loan: None, _rental })
    }

    /// To be called before a stream is given work that uses the buffer.
    pub fn note_use(&self, stream: &Stream) {
        if let Some(loan) = &self.loan {
            loan.note_use(stream);
        }
    }

    pub fn zero(&self) -> Result<(), DeviceError> {
        // SAFETY: the buffer is live.
        if self.bytes == 0 { Ok(()) } else { unsafe { self.driver.zero(self.address, self.bytes) } }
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

    pub fn write_rows(&self, offset: u64, bytes: &[u8], rows: Rows) -> Result<(), DeviceError> {
        // SAFETY: the range is within the buffer, which is live.
        unsafe { self.driver.write_rows(self.check(offset, bytes.len())?, bytes, rows) }
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<(), DeviceError> {
        // SAFETY: the range is within the buffer, which is live.
        if bytes.is_empty() { Ok(()) } else { unsafe { self.driver.read(self.check(offset, bytes.len())?, bytes) } }
    }

    /// Writes its first bytes, in a stream's turn.
    pub fn write_on(&self, stream: &Stream, bytes: &[u8]) -> Result<(), DeviceError> {
        let (to, from) = (self.check(0, bytes.len())?, bytes.as_ptr().expose_provenance());
        // SAFETY: the range is within the buffer, which is live.
        unsafe { stream.transfer_now(Transfer::Upload { to, from, bytes: bytes.len() }) }
    }

    /// `count` 8-byte words, from the word `first` on, in a stream's turn.
    pub fn read_words(&self, stream: &Stream, first: u64, count: usize) -> Result<Vec<u64>, DeviceError> {
        let mut bytes = vec![0u8; 8 * count];
        if count > 0 {
            let (to, from) = (bytes.as_mut_ptr().expose_provenance(), self.check(8 * first, bytes.len())?);
            // SAFETY: the range is within the buffer, which is live.
            unsafe { stream.transfer_now(Transfer::Download { to, from, bytes: bytes.len() }) }?;
        }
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
