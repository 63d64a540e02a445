//! Keeps copies from racing. Arrays are shared between threads, so safe code can start two on the same bytes at once.

use std::ops::Range;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};

/// Some addresses, and whether they are written.
type Access = (Range<u64>, bool);

#[derive(Default)]
struct Table {
    under_way: Mutex<Vec<Access>>,
    /// The copies that wait. It changes only under the lock, and spares the others a system call.
    waiting: AtomicUsize,
    ended: Condvar,
}

static TABLE: AtomicPtr<Table> = AtomicPtr::new(std::ptr::null_mut());

/// A forked child has none of the threads that held claims or the lock, and so starts afresh.
extern "C" fn new_table() {
    TABLE.store(Box::into_raw(Box::default()), Ordering::Release);
}

impl Table {
    fn shared() -> &'static Table {
        static START: Once = Once::new();
        START.call_once(|| {
            new_table();
            // SAFETY: the handler only allocates, which the C library allows in a child.
            unsafe { libc::pthread_atfork(None, None, Some(new_table)) };
        });
        // SAFETY: there is a table by now, and none is ever freed.
        unsafe { &*TABLE.load(Ordering::Acquire) }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Access>> {
        self.under_way.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// While it lives, no other copy writes its bytes, nor reads them if it writes.
pub struct Claim(&'static Table, Access);

impl Claim {
    pub fn reading(address: u64, bytes: usize) -> Claim {
        Claim::new(address..address + bytes as u64, false)
    }

    pub fn writing(address: u64, bytes: usize) -> Claim {
        Claim::new(address..address + bytes as u64, true)
    }

    fn new(own: Range<u64>, writes: bool) -> Claim {
        let table = Table::shared();
        let conflicts =
            |(other, is_written): &Access| (writes || *is_written) && own.start < other.end && other.start < own.end;
        let mut under_way = table.lock();
        while under_way.iter().any(conflicts) {
            table.waiting.fetch_add(1, Ordering::Relaxed);
            under_way = table.ended.wait(under_way).unwrap_or_else(PoisonError::into_inner);
            table.waiting.fetch_sub(1, Ordering::Relaxed);
        }
        under_way.push((own.clone(), writes));
        Claim(table, (own, writes))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut under_way = self.0.lock();
        if let Some(place) = under_way.iter().position(|access| *access == self.1) {
            under_way.swap_remove(place);
        }
        if self.0.waiting.load(Ordering::Relaxed) > 0 {
            self.0.ended.notify_all();
        }
    }
}
