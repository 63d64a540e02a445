//! Damaged entries, and directories that cannot be used.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use tempfile::tempdir;
use wavefit_cache::{Cache, Limits};

use crate::{BLOCK, LEDGER, entry_path, files, hits, key, on_disk, put};

#[test]
fn every_changed_byte_and_every_wrong_length_is_a_miss() {
    let directory = tempdir().unwrap();
    let (cache, path) = (on_disk(directory.path(), 100), entry_path(directory.path(), 0));
    cache.put(&key(0), b"some code");
    let whole = fs::read(&path).unwrap();
    let changed = (0..whole.len()).map(|at| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat());
    let truncated = (0..whole.len()).map(|length| whole[..length].to_vec());
    for damaged in changed.chain(truncated).chain([[&whole[..], &[0]].concat()]) {
        fs::write(&path, &damaged).unwrap();
        assert_eq!(cache.get(&key(0)), None, "{damaged:x?}");
    }
    cache.put(&key(0), b"some code");
    assert_eq!(fs::read(&path).unwrap(), whole);
}

#[test]
fn whatever_else_has_an_entrys_name_is_a_miss_and_is_replaced() {
    let directory = tempdir().unwrap();
    let (cache, path) = (on_disk(directory.path(), 100), |number| entry_path(directory.path(), number));
    put(&cache, [0]);
    fs::copy(path(0), path(1)).unwrap();
    fs::write(path(2), "another program's file\n".repeat(20)).unwrap();
    File::create(path(3)).unwrap().set_len(1 << 36).unwrap();
    symlink(path(0), path(4)).unwrap();
    assert!(Command::new("mkfifo").arg(path(5)).status().unwrap().success());
    on_disk(directory.path(), 1000).put(&key(6), &[0; 25 * BLOCK as usize]);
    assert!(path(6).exists());

    assert_eq!(hits(&cache, 0..7), [0]);
    put(&cache, 1..7);
    assert_eq!(hits(&cache, 0..7), Vec::from_iter(0..7));
}

#[test]
fn memory_serves_where_the_directory_cannot_be_made() {
    let parent = tempdir().unwrap();
    let file = parent.path().join("file");
    fs::write(&file, "mine").unwrap();
    for directory in [file.clone(), file.join("below"), parent.path().join("nul\0"), "".into()] {
        let cache = Cache::new(Some(directory), Limits::default());
        put(&cache, [0]);
        assert_eq!(hits(&cache, 0..2), [0]);
    }
    assert_eq!((files(parent.path()), fs::read(&file).unwrap()), (vec![file], b"mine".to_vec()));
}

/// File modes do not stop root, so this makes the first step of a write fail as it does on a read-only disk.
#[test]
fn a_directory_that_cannot_be_written_still_gives_hits() {
    let (directory, elsewhere) = (tempdir().unwrap(), tempdir().unwrap());
    let (ledger, precious) = (directory.path().join(LEDGER), elsewhere.path().join("precious"));
    let cache = on_disk(directory.path(), 100);
    put(&cache, [0]);
    fs::write(&precious, "mine").unwrap();
    fs::remove_file(&ledger).unwrap();
    symlink(&precious, &ledger).unwrap();
    put(&cache, [1]);
    assert_eq!((hits(&cache, 0..2), fs::read(&precious).unwrap()), (vec![0], b"mine".to_vec()));
}

#[test]
fn a_writer_that_never_lets_go_holds_up_neither_readers_nor_writers() {
    let directory = tempdir().unwrap();
    let cache = on_disk(directory.path(), 100);
    put(&cache, [0]);
    let stopped_writer = File::open(directory.path().join(LEDGER)).unwrap();
    stopped_writer.lock().unwrap();
    put(&cache, 1..50);
    assert_eq!(hits(&cache, 0..50), [0]);
    stopped_writer.unlock().unwrap();
    put(&cache, [1]);
    assert_eq!(hits(&cache, 0..50), [0, 1]);
}
