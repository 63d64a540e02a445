//! The cache, over real directories and among real processes.

mod bad_disks;
mod eviction;
mod sharing;

use std::fs;
use std::path::{Path, PathBuf};

use wavefit_cache::{Cache, Key, Limits};

const BLOCK: u64 = 4096;
const LEDGER: &str = "wavefit-ledger";

/// A cache with no memory, so that every hit comes from the directory.
fn on_disk(directory: &Path, blocks: u64) -> Cache {
    Cache::new(Some(directory.into()), Limits { memory_bytes: 0, disk_bytes: blocks * BLOCK })
}

fn key(number: u32) -> Key {
    Key::of(&number)
}

/// Different for each number, and one block on disk.
fn contents(number: u32) -> Vec<u8> {
    number.to_le_bytes().repeat(250)
}

fn put(cache: &Cache, numbers: impl IntoIterator<Item = u32>) {
    numbers.into_iter().for_each(|number| cache.put(&key(number), &contents(number)));
}

/// Those of the numbers that are hits, whose contents must be right.
fn hits(cache: &Cache, numbers: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let is_hit =
        |&number: &u32| cache.get(&key(number)).inspect(|found| assert_eq!(**found, contents(number))).is_some();
    numbers.into_iter().filter(is_hit).collect()
}

fn entry_path(directory: &Path, number: u32) -> PathBuf {
    directory.join(format!("{}.wavefit", key(number)))
}

/// Everything in the directory but the ledger.
fn files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|file| file.unwrap().path());
    paths.filter(|path| !path.ends_with(LEDGER)).collect()
}
