//! The memory of temporaries, which is kept from one run to the next.
//!
//! A run gives its memory back when its last task has been launched, which is before that task ends. So a buffer serves
//! only the stream that it was first taken for, whose later work waits anyway.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};

use crate::buffer::Buffer;
use crate::driver::{DeviceError, Driver};
use crate::lock;
use crate::streams::Order;

/// The sizes between two powers of two, so that a temporary which grows a little keeps its buffer.
const STEPS_OF_A_DOUBLING: u64 = 8;

/// The buffers of one device that no run holds, by their stream and their bytes. No list is empty.
#[derive(Default)]
pub struct Pool(Mutex<HashMap<Order, BySize>>);

type BySize = BTreeMap<u64, Vec<Lease>>;

pub(crate) struct Lease {
    pub buffer: Buffer,
    order: Order,
    /// Whether a graph has its address, so that it is freed only with the pool.
    is_in_graph: bool,
}

/// A lease that goes back when it is dropped. It does not keep the pool alive.
pub(crate) struct Rental {
    lease: Option<Lease>,
    pool: Weak<Pool>,
}

impl Drop for Rental {
    fn drop(&mut self) {
        if let Some((pool, lease)) = self.pool.upgrade().zip(self.lease.take()) {
            pool.give_back(lease);
        }
    }
}

fn remove(idle: &mut BySize, bytes: u64, place: usize) -> Option<Lease> {
    let leases = idle.get_mut(&bytes)?;
    let lease = leases.swap_remove(place);
    if leases.is_empty() {
        idle.remove(&bytes);
    }
    Some(lease)
}

impl Pool {
    /// Frees what it can. Says whether that was anything.
    pub fn release(&self) -> bool {
        let mut freed = Vec::new();
        for idle in lock(&self.0).values_mut() {
            idle.retain(|_, leases| {
                freed.extend(leases.extract_if(.., |own| !own.is_in_graph));
                !leases.is_empty()
            });
        }
        !freed.is_empty()
    }

    /// The smallest buffer of a stream that has this many bytes, or else a new one in place of the largest.
    pub(crate) fn take(
        &self,
        driver: &Arc<dyn Driver>,
        order: Order,
        bytes: u64,
        is_for_graph: bool,
    ) -> Result<Lease, DeviceError> {
        let mut all = lock(&self.0);
        let idle = all.entry(order).or_default();
        let smallest = idle.range(bytes..).next().map(|(&own, leases)| (own, leases.len() - 1));
        if let Some(lease) = smallest.and_then(|(own, place)| remove(idle, own, place)) {
            return Ok(Lease { is_in_graph: lease.is_in_graph || is_for_graph, ..lease });
        }
        // Freeing waits for the device, which would spoil a capture.
        let may_go = |own: &Lease| !is_for_graph && !own.is_in_graph;
        let largest = idle.iter().rev().find_map(|(&own, leases)| Some((own, leases.iter().position(may_go)?)));
        let outgrown = largest.and_then(|(own, place)| remove(idle, own, place));
        drop((all, outgrown));

        let roomy = bytes.next_multiple_of(((1 << bytes.max(1).ilog2()) / STEPS_OF_A_DOUBLING).max(256));
        let buffer = Buffer::allocate(driver, roomy).or_else(|_| {
            if !is_for_graph {
                self.release();
            }
            Buffer::whole_words(driver, bytes)
        })?;
        Ok(Lease { buffer, order, is_in_graph: is_for_graph })
    }

    /// As [`Pool::take`], for an array. Gives the address too.
    pub(crate) fn rent(
        self: &Arc<Self>,
        driver: &Arc<dyn Driver>,
        order: Order,
        bytes: u64,
    ) -> Result<(u64, Rental), DeviceError> {
        let lease = self.take(driver, order, bytes, false)?;
        Ok((lease.buffer.address, Rental { lease: Some(lease), pool: Arc::downgrade(self) }))
    }

    pub(crate) fn give_back(&self, lease: Lease) {
        lock(&self.0).entry(lease.order).or_default().entry(lease.buffer.bytes).or_default().push(lease);
    }
}
