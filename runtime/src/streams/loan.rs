//! Keeps the owner of borrowed memory alive until the work that uses the memory has ended, without making the host wait.
//!
//! A binding may borrow a tensor for a single launch. Waiting for the device when that array is dropped would make every
//! such launch synchronous, so the owner is set aside with an event for each stream that used it, and dropped later.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use smallvec::SmallVec;

use super::{Event, Order, Stream};
use crate::driver::{DeviceError, Driver, is_same_device};
use crate::lock;
use crate::queues::Handle;

type Owner = Box<dyn Any + Send>;

/// The owners whose arrays are gone, oldest first, each with the events that it must outlive.
type Owners = VecDeque<(Vec<Event>, Owner)>;

static SET_ASIDE: Mutex<Vec<(Arc<dyn Driver>, Owners)>> = Mutex::new(Vec::new());

/// The way to the end of a stream's work, which outlasts the stream.
pub(super) struct Trail {
    driver: Arc<dyn Driver>,
    stream: Handle,
    is_borrowed: bool,
    /// The end of the stream's work, once the stream is gone.
    closed: Mutex<Option<End>>,
}

#[derive(Clone)]
enum End {
    Reached,
    At(Event),
    /// The work went into a graph of the host's, which must keep the memory alive itself.
    Captured,
    /// Only waiting for the whole device tells.
    Unknown,
}

impl Trail {
    pub fn new(driver: &Arc<dyn Driver>, stream: Handle, is_borrowed: bool) -> Trail {
        Trail { driver: Arc::clone(driver), stream, is_borrowed, closed: Mutex::new(None) }
    }

    /// The stream must be live.
    pub fn is_captured_by_host(&self) -> Result<bool, DeviceError> {
        let queues = self.driver.queues().filter(|_| self.is_borrowed);
        // SAFETY: the stream is live until the trail is closed.
        queues.map_or(Ok(false), |queues| unsafe { queues.is_captured(self.stream) })
    }

    /// To be called while the stream is still live.
    pub fn close(&self) {
        let mut closed = lock(&self.closed);
        *closed = Some(self.find_end());
    }

    fn end(&self) -> End {
        lock(&self.closed).clone().unwrap_or_else(|| self.find_end())
    }

    fn find_end(&self) -> End {
        let Some(queues) = self.driver.queues() else { return End::Reached };
        // SAFETY: the trail is not closed, and its lock is held, so the stream is live.
        let find = || unsafe {
            Ok::<_, DeviceError>(if self.is_captured_by_host()? {
                End::Captured
            } else if queues.is_idle(self.stream)? {
                End::Reached
            } else {
                End::At(Event::record(&self.driver, self.stream)?)
            })
        };
        find().map_err(|error| queues.defer(error)).unwrap_or(End::Unknown)
    }
}

/// The owner of some memory, and the streams that have used the memory.
pub(crate) struct Loan {
    driver: Arc<dyn Driver>,
    state: Mutex<State>,
}

struct State {
    owner: Option<Owner>,
    trails: SmallVec<[(Order, Arc<Trail>); 1]>,
    /// A thread's own stream cannot be asked from the thread that drops the loan.
    is_untraceable: bool,
}

impl Loan {
    pub fn new(driver: &Arc<dyn Driver>, owner: Owner) -> Loan {
        let state = State { owner: Some(owner), trails: SmallVec::new(), is_untraceable: false };
        Loan { driver: Arc::clone(driver), state: Mutex::new(state) }
    }

    pub fn note_use(&self, stream: &Stream) {
        let mut state = lock(&self.state);
        state.is_untraceable |= stream.is_per_thread();
        if !state.trails.iter().any(|(_, trail)| Arc::ptr_eq(trail, stream.trail())) {
            // The work to come is behind all that was given in the same order through a stream that is gone.
            let order = stream.order();
            state.trails.retain(|(own, trail)| *own != order || lock(&trail.closed).is_none());
            state.trails.push((order, Arc::clone(stream.trail())));
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let state = self.state.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner);
        let Some((owner, queues)) = state.owner.take().zip(self.driver.queues()) else { return };
        let (mut events, mut is_unknown) = (Vec::new(), state.is_untraceable);
        for (_, trail) in &state.trails {
            match trail.end() {
                End::Reached => {}
                End::At(event) => events.push(event),
                // Asking about other events could spoil the host's capture.
                End::Captured if state.trails.len() == 1 => return,
                End::Captured => {}
                End::Unknown => is_unknown = true,
            }
        }
        if is_unknown && !queues.drain() {
            // The device may still be using the memory, so losing it is the lesser harm.
            return std::mem::forget(owner);
        }
        if !events.is_empty() {
            let mut devices = lock(&SET_ASIDE);
            match devices.iter_mut().find(|(driver, _)| is_same_device(driver, &self.driver)) {
                Some((_, owners)) => owners.push_back((events, owner)),
                None => devices.push((Arc::clone(&self.driver), [(events, owner)].into())),
            }
        }
        return_loans(&self.driver);
    }
}

/// Drops the owners whose memory this device no longer uses.
pub fn return_loans(driver: &Arc<dyn Driver>) {
    /// A busy stream may have thousands waiting, and asking about each at every call would cost their square.
    const MOST_BUSY: usize = 4;
    let Some(queues) = driver.queues() else { return };
    let is_over = |event: &Event| {
        event.is_done().inspect_err(|error| queues.defer(error.clone())).unwrap_or_else(|error| error.is_fatal())
    };
    let (mut returned, mut busy, mut devices) = (Vec::new(), 0, lock(&SET_ASIDE));
    if let Some((_, owners)) = devices.iter_mut().find(|(own, _)| is_same_device(own, driver)) {
        while busy < MOST_BUSY.min(owners.len()) {
            if owners[busy].0.iter().all(is_over) {
                returned.extend(owners.remove(busy));
            } else {
                busy += 1;
            }
        }
    }
    devices.retain(|(_, owners)| !owners.is_empty());
    // An owner's drop may do anything, such as drop another loan.
    drop(devices);
}
