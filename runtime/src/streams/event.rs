//! A point in a stream's work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::driver::{DeviceError, Driver, is_same_device};
use crate::queues::{Handle, Queues, Resource};

/// The end of the work that a stream had been given. Clones are the same event.
#[derive(Clone)]
pub struct Event(Arc<Inner>);

struct Inner {
    driver: Arc<dyn Driver>,
    mark: Mark,
}

enum Mark {
    Device(Handle),
    Host(Instant),
}

impl Event {
    /// # Safety
    /// The stream is a live one of this device.
    pub(super) unsafe fn record(driver: &Arc<dyn Driver>, stream: Handle) -> Result<Event, DeviceError> {
        let mark = match driver.queues() {
            // SAFETY: the caller vouches for the stream.
            Some(queues) => Mark::Device(unsafe { queues.record(stream) }?),
            None => driver.synchronize().map(|()| Mark::Host(Instant::now()))?,
        };
        Ok(Event(Arc::new(Inner { driver: Arc::clone(driver), mark })))
    }

    /// Its handle, if it is an event of this GPU.
    pub(super) fn handle_on(&self, driver: &Arc<dyn Driver>) -> Option<Handle> {
        self.0.native().map(|(_, event)| event).filter(|_| is_same_device(&self.0.driver, driver))
    }

    /// Waits for it.
    pub fn synchronize(&self) -> Result<(), DeviceError> {
        // SAFETY: the event is live until it is dropped.
        self.0.native().map_or(Ok(()), |(queues, event)| unsafe { queues.synchronize_event(event) })
    }

    /// Whether it has happened.
    pub fn is_done(&self) -> Result<bool, DeviceError> {
        // SAFETY: the event is live until it is dropped.
        self.0.native().map_or(Ok(true), |(queues, event)| unsafe { queues.has_happened(event) })
    }

    /// Waits for both, and gives the time from `start` to this one, or zero if this one came first.
    pub fn elapsed_since(&self, start: &Event) -> Result<Duration, DeviceError> {
        if self.0.driver.info().emulated {
            return Err(DeviceError::Untimed);
        }
        match (&start.0.mark, &self.0.mark, self.0.driver.queues()) {
            _ if !is_same_device(&start.0.driver, &self.0.driver) => Err(DeviceError::OtherDevice { what: "event" }),
            (Mark::Host(start), Mark::Host(end), _) => Ok(end.saturating_duration_since(*start)),
            (&Mark::Device(first), &Mark::Device(last), Some(queues)) => {
                start.synchronize().and_then(|()| self.synchronize())?;
                // SAFETY: both are live events of this device.
                unsafe { queues.elapsed(first, last) }
            }
            _ => Err(DeviceError::OtherDevice { what: "event" }),
        }
    }
}

impl Inner {
    fn native(&self) -> Option<(&dyn Queues, Handle)> {
        if let Mark::Device(event) = self.mark { Some((self.driver.queues()?, event)) } else { None }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let Some((queues, event)) = self.native() {
            // SAFETY: this was the event's only owner.
            unsafe { queues.release(Resource::Event(event)) };
        }
    }
}
