//! The memory through which a kernel's tasks hand values on.
//!
//! Runs that may overlap must not share it, so each stream has its own, and so has each graph.

use std::sync::{Arc, Weak};

use wavefit_ir::plan::Plan;

use crate::Stream;
use crate::buffer::Buffer;
use crate::driver::{DeviceError, Driver};
use crate::streams::Order;

/// With more streams than this, the one that was used longest ago gives its buffer up, which waits for the device.
const MOST_STREAMS: usize = 32;

pub(crate) struct States {
    bytes: u64,
    /// The byte of the slot for wrong guesses.
    zeroed: Option<u64>,
    /// The last used is the last.
    by_order: Vec<(Order, Arc<Buffer>)>,
    /// Those of the host's streams. None is given up, since it may be in a graph that the host has captured.
    borrowed: Vec<(Order, Arc<Buffer>)>,
    /// That of the last capture, with its number. The graph owns it.
    captured: (u64, Weak<Buffer>),
}

impl States {
    /// The buffer of the first stream is made now, so that a lack of memory shows early.
    pub fn new(driver: &Arc<dyn Driver>, plan: &Plan, first: &Stream) -> Result<States, DeviceError> {
        let (bytes, zeroed) = (plan.state_bytes, plan.guesses.map(|guesses| 8 * guesses.slot as u64));
        let by_order = vec![(first.order(), allocate(driver, bytes, zeroed)?)];
        Ok(States { bytes, zeroed, by_order, borrowed: Vec::new(), captured: (0, Weak::new()) })
    }

    pub fn of(
        &mut self,
        driver: &Arc<dyn Driver>,
        stream: &Stream,
        capture: Option<u64>,
    ) -> Result<Arc<Buffer>, DeviceError> {
        if self.bytes == 0 {
            return Ok(Arc::clone(&self.by_order[0].1));
        }
        let allocate = || allocate(driver, self.bytes, self.zeroed);
        if let Some(capture) = capture {
            let buffer = self.captured.1.upgrade().filter(|_| self.captured.0 == capture).map_or_else(allocate, Ok)?;
            self.captured = (capture, Arc::downgrade(&buffer));
            return Ok(buffer);
        }
        let order = stream.order();
        if stream.is_borrowed() && !stream.is_per_thread() {
            if let Some((_, buffer)) = self.borrowed.iter().find(|(own, _)| *own == order) {
                return Ok(Arc::clone(buffer));
            }
            return allocate().inspect(|buffer| self.borrowed.push((order, Arc::clone(buffer))));
        }
        let buffer = match self.by_order.iter().position(|(own, _)| *own == order) {
            Some(place) => self.by_order.remove(place).1,
            None => allocate()?,
        };
        if self.by_order.len() == MOST_STREAMS {
            self.by_order.remove(0);
        }
        self.by_order.push((order, Arc::clone(&buffer)));
        Ok(buffer)
    }
}

fn allocate(driver: &Arc<dyn Driver>, bytes: u64, zeroed: Option<u64>) -> Result<Arc<Buffer>, DeviceError> {
    let buffer = Buffer::allocate(driver, bytes)?;
    zeroed.map_or(Ok(()), |slot| buffer.write(slot, &[0; 8])).map(|()| Arc::new(buffer))
}
