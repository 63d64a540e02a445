//! Streams that are kept for reuse, in place of being destroyed.
//!
//! In HIP 6.3 to 7.2, work on the null stream walks the device's other streams, and crashes if a thread destroys one
//! meanwhile. So streams are destroyed only with the device's last context, when no call of ours can be under way.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::lock;
use crate::queues::Handle;

/// By device. A device can have two contexts for a moment: one that is being dropped, and its successor.
static POOLS: Mutex<BTreeMap<String, Pool>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Pool {
    contexts: usize,
    /// Each with the flags that it was made with.
    idle: Vec<(u32, Handle)>,
}

/// One context's share in its device's pool.
pub(super) struct StreamPool(String);

impl StreamPool {
    pub fn join(device: String) -> StreamPool {
        lock(&POOLS).entry(device.clone()).or_default().contexts += 1;
        StreamPool(device)
    }

    pub fn take(&self, flags: u32) -> Option<Handle> {
        let mut pools = lock(&POOLS);
        let idle = &mut pools.get_mut(&self.0)?.idle;
        Some(idle.swap_remove(idle.iter().rposition(|&(own, _)| own == flags)?).1)
    }

    /// The stream's work has ended.
    pub fn put(&self, flags: u32, stream: Handle) {
        if let Some(pool) = lock(&POOLS).get_mut(&self.0) {
            pool.idle.push((flags, stream));
        }
    }

    /// The last context to leave destroys the streams, and no other can join until it has.
    pub fn leave(&self, mut destroy: impl FnMut(Handle)) {
        let mut pools = lock(&POOLS);
        let Some(pool) = pools.get_mut(&self.0) else { return };
        pool.contexts -= 1;
        if pool.contexts == 0 {
            pool.idle.drain(..).for_each(|(_, stream)| destroy(stream));
        }
    }
}
