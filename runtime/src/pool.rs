//! The memory of temporaries, which is kept from one run to the next.
//!
//! A run gives its memory back when its last task has been launched, which is before that task ends. So a buffer serves
//! only the stream that it was first taken for, whose later work waits anyway.

use std::sync::{Arc, Mutex};

use crate::buffer::Buffer;
use crate::driver::{DeviceError, Driver};
use crate::lock;
use crate::streams::Order;

/// The sizes between two powers of two, so that a temporary which grows a little keeps its buffer.
const STEPS_OF_A_DOUBLING: u64 = 8;

/// The buffers of one device that no run holds.
#[derive(Default)]
pub struct Pool(Mutex<Vec<Lease>>);

pub(crate) struct Lease {
    pub buffer: Buffer,
    order: Order,
    /// Whether a graph has its address, so that it is freed only with the pool.
    is_in_graph: bool,
}

impl Pool {
    /// Frees what it can. Says whether that was anything.
    pub fn release(&self) -> bool {
        let freed = Vec::from_iter(lock(&self.0).extract_if(.., |own| !own.is_in_graph));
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
        let mut idle = lock(&self.0);
        let own =
            idle.iter().enumerate().filter(|(_, own)| own.order == order).map(|(place, own)| (own.buffer.bytes, place));
        if let Some((_, place)) = own.clone().filter(|&(own, _)| own >= bytes).min() {
            let lease = idle.swap_remove(place);
            return Ok(Lease { is_in_graph: lease.is_in_graph || is_for_graph, ..lease });
        }
        // Freeing waits for the device, which would spoil a capture.
        let outgrown = own.filter(|&(_, place)| !is_for_graph && !idle[place].is_in_graph).max();
        let outgrown = outgrown.map(|(_, place)| idle.swap_remove(place));
        drop((idle, outgrown));

        let roomy = bytes.next_multiple_of(((1 << bytes.max(1).ilog2()) / STEPS_OF_A_DOUBLING).max(256));
        let buffer = Buffer::allocate(driver, roomy).or_else(|_| {
            if !is_for_graph {
                self.release();
            }
            Buffer::whole_words(driver, bytes)
        })?;
        Ok(Lease { buffer, order, is_in_graph: is_for_graph })
    }

    pub(crate) fn give_back(&self, lease: Lease) {
        lock(&self.0).push(lease);
    }
}
