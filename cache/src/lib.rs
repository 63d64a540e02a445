//! A bounded store of bytes under 256-bit keys: a layer in memory over a directory that processes share.
//!
//! Nothing here fails. Whatever is wrong with the disk or an entry, [`Cache::get`] gives bytes that were put under that
//! very key, or nothing. `docs/cache.md` describes the files.
//!
//! ```
//! use wavefit_cache::{Cache, KeyBuilder, Limits};
//!
//! let cache = Cache::new(None, Limits::default());
//! let key = KeyBuilder::new().field("saxpy").field(&256).build();
//! assert_eq!(cache.get(&key), None);
//! cache.put(&key, b"code");
//! assert_eq!(cache.get(&key).as_deref(), Some(&b"code"[..]));
//! ```
//!
//! This crate is internal to Wavefit. Programs depend on `wavefit`, whose interface is stable.

#![forbid(unsafe_code)]

mod disk;
mod entry;
mod key;
mod ledger;
mod memory;
mod settings;

use std::path::{self, Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, fmt};

use disk::Disk;
pub use key::{Key, KeyBuilder};
use memory::Memory;
pub use settings::Limits;

/// The store. Each layer drops what was used longest ago.
pub struct Cache {
    memory: Mutex<Memory>,
    disk: Option<Disk>,
}

impl Cache {
    /// A cache over this directory, which is made when it is first written to, or in memory alone.
    pub fn new(directory: Option<PathBuf>, limits: Limits) -> Cache {
        // Absolute, so that the cache stays where it is if the program changes its working directory.
        let directory = directory.filter(|_| limits.disk_bytes > 0).and_then(|path| path::absolute(path).ok());
        Cache {
            memory: Mutex::new(Memory::new(limits.memory_bytes)),
            disk: directory.map(|directory| Disk::new(directory, limits.disk_bytes)),
        }
    }

    /// The process's cache, set up at the first call from `WAVEFIT_CACHE_DIR` and `WAVEFIT_CACHE_BYTES`.
    pub fn shared() -> &'static Cache {
        static SHARED: LazyLock<Cache> = LazyLock::new(|| {
            let variable = |name: &str| env::var_os(name);
            Cache::new(settings::directory(variable, env::home_dir()), settings::limits(variable))
        });
        &SHARED
    }

    /// Where the entries on disk are, unless this cache is in memory alone.
    pub fn directory(&self) -> Option<&Path> {
        self.disk.as_ref().map(Disk::directory)
    }

    /// Bytes that were put under this key, if they are still there and whole.
    pub fn get(&self, key: &Key) -> Option<Arc<[u8]>> {
        if let Some(bytes) = self.memory().get(key) {
            return Some(bytes);
        }
        let bytes = self.disk.as_ref()?.read(key)?;
        self.memory().insert(*key, bytes.clone());
        Some(bytes)
    }

    /// Stores bytes in each layer that can take them. A key must always stand for the same bytes, or for ones that are
    /// as good: another cache over the same directory may go on giving the earlier ones.
    pub fn put(&self, key: &Key, bytes: &[u8]) {
        let copy = bytes.into();
        self.memory().insert(*key, copy);
        if let Some(disk) = &self.disk {
            // An entry that cannot be written is a later miss, and no more.
            disk.write(key, bytes).ok();
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Cache").field("directory", &self.directory()).finish_non_exhaustive()
    }
}
