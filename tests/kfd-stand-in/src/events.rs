//! Events, on which the host's threads sleep until a GPU interrupts.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::abi::{self, EventData, MemoryFault};
use crate::{Errno, INVALID, Result, lock};

/// Only signal events have a slot in the page of mailboxes, whose index is their id.
const FIRST_OTHER_ID: u32 = 1 << 30;

#[derive(Default)]
pub struct Events {
    by_id: Mutex<HashMap<u32, Event>>,
    changed: Condvar,
}

struct Event {
    kind: u32,
    auto_reset: bool,
    is_set: bool,
    /// One more than the times that it was set.
    age: u64,
    waiters: u32,
    fault: MemoryFault,
}

impl Event {
    /// Those who are waiting see the new age. An event that resets itself is kept only for a waiter still to come.
    fn set(&mut self) {
        self.is_set = !self.auto_reset || self.waiters == 0;
        self.age += 1;
    }

    /// Gives the age from which any other ends this wait.
    fn begin_wait(&mut self, data: &EventData) -> u64 {
        let was_set = self.is_set;
        self.is_set &= !self.auto_reset;
        self.waiters += 1;
        match self.age_known_to(data) {
            _ if was_set => 0,
            Some(age) => age,
            None => self.age,
        }
    }

    fn age_known_to(&self, data: &EventData) -> Option<u64> {
        // SAFETY: any bits are an age.
        Some(unsafe { data.detail.age }).filter(|&age| age != 0 && self.kind == abi::EVENT_SIGNAL)
    }
}

impl Events {
    pub fn create(&self, request: &mut abi::CreateEvent) -> Result {
        let (mut events, kind) = (lock(&self.by_id), request.event_type);
        let has_slot = matches!(kind, abi::EVENT_SIGNAL | abi::EVENT_DEBUG);
        let mut ids = if has_slot { 1..abi::SIGNAL_EVENT_LIMIT } else { FIRST_OTHER_ID..u32::MAX };
        let id = ids.find(|id| !events.contains_key(id)).ok_or(Errno(libc::ENOSPC))?;
        let (auto_reset, fault) = (request.auto_reset != 0, MemoryFault::default());
        events.insert(id, Event { kind, auto_reset, is_set: false, age: 1, waiters: 0, fault });
        // For a discrete GPU the caller has made the page itself, and only tests this offset for zero.
        request.page_offset = has_slot.into();
        (request.event_id, request.trigger_data, request.slot) = (id, id, id);
        Ok(())
    }

    pub fn destroy(&self, id: u32) -> Result {
        lock(&self.by_id).remove(&id).ok_or(INVALID)?;
        self.changed.notify_all();
        Ok(())
    }

    pub fn set(&self, id: u32) -> Result {
        lock(&self.by_id).get_mut(&id).ok_or(INVALID)?.set();
        self.changed.notify_all();
        Ok(())
    }

    pub fn reset(&self, id: u32) -> Result {
        lock(&self.by_id).get_mut(&id).ok_or(INVALID)?.is_set = false;
        Ok(())
    }

    /// A memory fault is the one kind that the driver itself tells a process of. The emulator's message has the truth.
    pub fn raise_fault(&self, gpu_id: u32) {
        for event in lock(&self.by_id).values_mut().filter(|event| event.kind == abi::EVENT_MEMORY) {
            event.fault = MemoryFault { gpu_id, imprecise: 1, ..MemoryFault::default() };
            event.set();
        }
        self.changed.notify_all();
    }

    /// Gives `WAIT_COMPLETE` or `WAIT_TIMEOUT`.
    pub fn wait(&self, awaited: &mut [EventData], for_all: bool, timeout_ms: u32) -> Result<u32> {
        let mut events = lock(&self.by_id);
        if !awaited.iter().all(|data| events.contains_key(&data.event_id)) {
            return Err(INVALID);
        }
        let ages = awaited.iter().filter_map(|data| Some(events.get_mut(&data.event_id)?.begin_wait(data)));
        let ages = Vec::from_iter(ages);
        let is_pending = |events: &mut HashMap<u32, Event>| {
            let each = awaited.iter().zip(&ages).map(|(data, &age)| Some(events.get(&data.event_id)?.age != age));
            let happened = each.map(|has_happened| has_happened.map(usize::from)).sum::<Option<usize>>();
            happened.is_some_and(|count| if for_all { count < ages.len() } else { count == 0 })
        };
        let timeout =
            if timeout_ms == abi::WAIT_FOREVER { Duration::MAX } else { Duration::from_millis(timeout_ms.into()) };
        let (mut events, time) =
            self.changed.wait_timeout_while(events, timeout, is_pending).unwrap_or_else(PoisonError::into_inner);

        let mut outcome = Ok(if time.timed_out() { abi::WAIT_TIMEOUT } else { abi::WAIT_COMPLETE });
        for (data, age) in awaited.iter_mut().zip(ages) {
            let Some(event) = events.get_mut(&data.event_id) else {
                outcome = Err(Errno(libc::EIO));
                continue;
            };
            event.waiters = event.waiters.saturating_sub(1);
            if event.age != age && event.kind == abi::EVENT_MEMORY {
                data.detail.fault = event.fault;
            } else if event.age_known_to(data).is_some() && !time.timed_out() {
                data.detail.age = event.age;
            }
        }
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create(events: &Events) -> u32 {
        // SAFETY: the structure holds only integers.
        let mut request = abi::CreateEvent { auto_reset: 1, ..unsafe { std::mem::zeroed() } };
        events.create(&mut request).unwrap();
        request.event_id
    }

    fn data(event_id: u32, age: u64) -> EventData {
        EventData { detail: abi::EventDetail { age }, extension: 0, event_id }
    }

    #[test]
    fn an_event_that_resets_itself_ends_one_wait() {
        let events = Events::default();
        let [first, second] = [(); 2].map(|()| create(&events));
        let poll = |for_all| events.wait(&mut [data(first, 0), data(second, 0)], for_all, 0);
        events.set(second).unwrap();
        assert_eq!([poll(false), poll(false)], [Ok(abi::WAIT_COMPLETE), Ok(abi::WAIT_TIMEOUT)]);
        events.set(second).unwrap();
        assert_eq!(poll(true), Ok(abi::WAIT_TIMEOUT));
        events.destroy(first).unwrap();
        assert_eq!(poll(false), Err(INVALID));
    }

    #[test]
    fn a_waiter_who_keeps_ages_sees_what_another_has_consumed() {
        let events = Events::default();
        let id = create(&events);
        events.set(id).unwrap();
        assert_eq!(events.wait(&mut [data(id, 0)], true, 0), Ok(abi::WAIT_COMPLETE));
        let mut late = [data(id, 1)];
        assert_eq!(events.wait(&mut late, true, abi::WAIT_FOREVER), Ok(abi::WAIT_COMPLETE));
        assert_eq!(events.wait(&mut late, true, 0), Ok(abi::WAIT_TIMEOUT));
    }
}
