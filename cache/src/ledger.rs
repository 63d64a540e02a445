//! The file through which writers share the directory's size, so that they need not add it up, and take turns.
//!
//! The size may be too high, which only brings the next sweep forward. Readers never open the ledger.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::Duration;

const RETRY_AFTER: Duration = Duration::from_micros(250);

/// The ledger, locked until it is dropped. The system also ends the lock of a process that dies.
pub(crate) struct Ledger(File);

impl Ledger {
    /// Waits for about `patience` at most, since the holder may have been stopped.
    pub fn lock(file: File, mut patience: Duration) -> io::Result<Ledger> {
        // Some clusters' file systems have no locks. Entries are safe without, and only the size can then drift.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            patience = patience.checked_sub(RETRY_AFTER).ok_or(ErrorKind::TimedOut)?;
            thread::sleep(RETRY_AFTER);
        }
        Ok(Ledger(file))
    }

    /// Nothing if the ledger is new or damaged.
    pub fn used_bytes(&self) -> Option<u64> {
        let mut words = [[0; 8]; 2];
        self.0.read_exact_at(words.as_flattened_mut(), 0).ok()?;
        let [bytes, complement] = words.map(u64::from_le_bytes);
        (bytes == !complement).then_some(bytes)
    }

    pub fn record(&self, bytes: u64) -> io::Result<()> {
        self.0.write_all_at([bytes, !bytes].map(u64::to_le_bytes).as_flattened(), 0)
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // Closing is not enough: a child that was forked meanwhile would keep the lock.
        self.0.unlock().ok();
    }
}
