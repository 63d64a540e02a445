//! The layer on disk: a file for each entry, whose time of modification is that of its last use.
//!
//! An entry is written under a name of its own and then renamed, so readers take no lock. Nothing is synced: what a
//! power cut leaves fails its checksum.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use crate::ledger::Ledger;
use crate::{Key, entry};

const ENTRY_SUFFIX: &str = ".wavefit";
const PARTIAL_SUFFIX: &str = ".wavefit-partial";
const PARTIAL_RANDOM_LETTERS: usize = 8;
const LEDGER_NAME: &str = "wavefit-ledger";
/// File systems give out space in blocks of about this size.
const BLOCK_BYTES: u64 = 4096;
/// Long enough for another writer to sweep a large cache.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Disk {
    directory: PathBuf,
    limit: u64,
    /// Whether the last wait for the lock was in vain, so that a stopped process delays this one only once.
    lock_is_stuck: AtomicBool,
}

impl Disk {
    pub fn new(directory: PathBuf, limit: u64) -> Disk {
        Disk { directory, limit, lock_is_stuck: AtomicBool::new(false) }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn read(&self, key: &Key) -> Option<Arc<[u8]>> {
        let (file, metadata) = open_plain_file(File::options().read(true), &self.path(key)).ok()?;
        if space(metadata.len()) > self.slack() {
            return None;
        }
        let contents = entry::read(&file, metadata.len(), key)?;
        mark_used(&file);
        Some(contents)
    }

    pub fn write(&self, key: &Key, contents: &[u8]) -> io::Result<()> {
        let needed = space(entry::file_bytes(contents));
        if needed > self.slack() {
            return Err(ErrorKind::FileTooLarge.into());
        }
        let ledger = self.lock()?;
        let fits = |used: &u64| *used <= self.limit - needed;
        let used = ledger.used_bytes().filter(fits).map_or_else(|| self.sweep(), Ok)?;
        if !fits(&used) {
            return Err(ErrorKind::QuotaExceeded.into());
        }
        // Before the entry, so that the size is not too low if the process dies in between.
        ledger.record(used + needed)?;
        self.publish(key, contents).or_else(|error| ledger.record(used).and(Err(error)))
    }

    /// The room that a sweep leaves, and so also the most that one entry may take.
    fn slack(&self) -> u64 {
        self.limit / 4
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.directory.join(format!("{key}{ENTRY_SUFFIX}"))
    }

    fn lock(&self) -> io::Result<Ledger> {
        let path = self.directory.join(LEDGER_NAME);
        let open = || open_plain_file(File::options().read(true).write(true).create(true).truncate(false), &path);
        // Private, because whoever can write an entry chooses code that will be run.
        let make_directory = || DirBuilder::new().recursive(true).mode(0o700).create(&self.directory);
        let (file, _) = open().or_else(|_| make_directory().and_then(|()| open()))?;
        let ledger = Ledger::lock(file, if self.lock_is_stuck.load(Relaxed) { Duration::ZERO } else { LOCK_PATIENCE });
        self.lock_is_stuck.store(ledger.is_err(), Relaxed);
        ledger
    }

    /// The partial file is removed if any step fails.
    fn publish(&self, key: &Key, contents: &[u8]) -> io::Result<()> {
        let partial = tempfile::Builder::new()
            .prefix(&format!("{key}-"))
            .rand_bytes(PARTIAL_RANDOM_LETTERS)
            .suffix(PARTIAL_SUFFIX)
            // Less the umask, as for any file: the directory decides who shares the cache.
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&self.directory)?;
        entry::write(partial.as_file(), key, contents)?;
        mark_used(partial.as_file());
        partial.persist(self.path(key))?;
        Ok(())
    }

    /// Removes the files used longest ago until the slack is free, and gives the space that the rest take.
    ///
    /// The partial file of a writer that died is counted and removed like an entry.
    fn sweep(&self) -> io::Result<u64> {
        let own = fs::read_dir(&self.directory)?.flatten().filter(|file| is_own_name(&file.file_name()));
        let described = own.filter_map(|file| {
            let metadata = file.metadata().ok().filter(Metadata::is_file)?;
            let (last_use, bytes) = (metadata.modified().ok()?, space(metadata.len()));
            // An oversized file can never be a hit, so it goes before any that can.
            Some((bytes <= self.slack(), last_use, file.file_name(), u128::from(bytes)))
        });
        let mut files: Vec<_> = described.collect();
        files.sort_unstable();
        let mut used: u128 = files.iter().map(|(.., bytes)| bytes).sum();
        for (.., name, bytes) in files {
            if used <= (self.limit - self.slack()).into() {
                break;
            }
            match fs::remove_file(self.directory.join(name)) {
                Err(error) if error.kind() != ErrorKind::NotFound => {}
                _ => used -= bytes,
            }
        }
        Ok(used.try_into().unwrap_or(u64::MAX))
    }
}

fn space(file_bytes: u64) -> u64 {
    file_bytes.max(1).div_ceil(BLOCK_BYTES).saturating_mul(BLOCK_BYTES)
}

/// On a read-only disk this fails, and nothing is evicted there either.
fn mark_used(file: &File) {
    file.set_modified(SystemTime::now()).ok();
}

/// Follows no link, which could lead to someone else's file, and does not wait on a pipe.
fn open_plain_file(options: &mut OpenOptions, path: &Path) -> io::Result<(File, Metadata)> {
    let file = options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(ErrorKind::InvalidInput.into()) }
}

/// Whether this is exactly the name of an entry or of a partial one.
fn is_own_name(name: &OsStr) -> bool {
    let Some((key, rest)) = name.to_str().and_then(|name| name.split_at_checked(2 * size_of::<Key>())) else {
        return false;
    };
    let random = rest.strip_prefix('-').and_then(|rest| rest.strip_suffix(PARTIAL_SUFFIX));
    key.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        && (rest == ENTRY_SUFFIX || random.is_some_and(|letters| letters.len() == PARTIAL_RANDOM_LETTERS))
}
