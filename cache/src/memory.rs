//! The layer in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::Key;

/// About what the two maps take for an entry, so that empty entries are bounded too.
const OVERHEAD_BYTES: u64 = 160;

pub(crate) struct Memory {
    entries: HashMap<Key, Entry>,
    by_last_use: BTreeMap<u64, Key>,
    clock: u64,
    bytes: u64,
    limit: u64,
}

struct Entry {
    bytes: Arc<[u8]>,
    last_use: u64,
}

fn cost(bytes: &[u8]) -> u64 {
    bytes.len() as u64 + OVERHEAD_BYTES
}

impl Memory {
    pub fn new(limit: u64) -> Memory {
        Memory { entries: HashMap::new(), by_last_use: BTreeMap::new(), clock: 0, bytes: 0, limit }
    }

    pub fn get(&mut self, key: &Key) -> Option<Arc<[u8]>> {
        let entry = self.entries.get_mut(key)?;
        self.by_last_use.remove(&entry.last_use);
        self.clock += 1;
        entry.last_use = self.clock;
        self.by_last_use.insert(self.clock, *key);
        Some(entry.bytes.clone())
    }

    pub fn insert(&mut self, key: Key, bytes: Arc<[u8]>) {
        self.remove(&key);
        let Some(room_for_others) = self.limit.checked_sub(cost(&bytes)) else { return };
        while self.bytes > room_for_others
            && let Some((_, oldest)) = self.by_last_use.pop_first()
        {
            self.remove(&oldest);
        }
        self.clock += 1;
        self.bytes += cost(&bytes);
        self.by_last_use.insert(self.clock, key);
        self.entries.insert(key, Entry { bytes, last_use: self.clock });
    }

    fn remove(&mut self, key: &Key) {
        if let Some(entry) = self.entries.remove(key) {
            self.by_last_use.remove(&entry.last_use);
            self.bytes -= cost(&entry.bytes);
        }
    }
}
