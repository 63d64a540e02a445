//! What each layer keeps, and what it drops.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::sync::Arc;
use std::time::SystemTime;

use tempfile::tempdir;
use wavefit_cache::{Cache, Limits};

use crate::{BLOCK, LEDGER, contents, entry_path, files, hits, key, on_disk, put};

#[test]
fn entries_outlive_their_cache_and_a_disk_hit_is_kept_in_memory() {
    let parent = tempdir().unwrap();
    let directory = parent.path().join("not/yet/there");
    let open = || Cache::new(Some(directory.clone()), Limits::default());
    assert!(open().get(&key(0)).is_none() && !directory.exists());
    for bytes in [&b""[..], b"first", &[9; 300_000]] {
        open().put(&key(0), bytes);
        assert_eq!(open().get(&key(0)).as_deref(), Some(bytes));
    }
    assert_eq!(fs::metadata(&directory).unwrap().permissions().mode() & 0o777, 0o700);

    let cache = open();
    let first = cache.get(&key(0)).unwrap();
    fs::remove_dir_all(&directory).unwrap();
    assert!(Arc::ptr_eq(&first, &cache.get(&key(0)).unwrap()));
    put(&cache, [1]);
    assert_eq!(hits(&open(), 0..2), [1]);
}

#[test]
fn memory_drops_what_was_used_longest_ago() {
    let cache = Cache::new(None, Limits { memory_bytes: 3600, disk_bytes: 0 });
    put(&cache, [0, 1, 2, 2, 2]);
    assert_eq!(hits(&cache, [0]), [0]);
    put(&cache, [3]);
    cache.put(&key(4), &[0; 3601]);
    assert_eq!(hits(&cache, 0..5), [0, 2, 3]);

    (0..1000).for_each(|number| cache.put(&key(number), &[]));
    assert!(cache.get(&key(900)).is_none() && cache.get(&key(999)).is_some());
}

#[test]
fn the_disk_drops_what_was_used_longest_ago() {
    let directory = tempdir().unwrap();
    let cache = on_disk(directory.path(), 8);
    put(&cache, 0..8);
    // Some file systems keep only whole seconds.
    for number in 0..8 {
        let long_ago = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(1000 * u64::from(number));
        File::open(entry_path(directory.path(), number)).unwrap().set_modified(long_ago).unwrap();
    }
    assert_eq!(hits(&on_disk(directory.path(), 8), [0, 2]), [0, 2]);
    put(&cache, [8]);
    assert_eq!(hits(&cache, 0..9), [0, 2, 4, 5, 6, 7, 8]);
}

#[test]
fn the_bound_holds_after_every_put_whatever_becomes_of_the_ledger() {
    let directory = tempdir().unwrap();
    let ledger = directory.path().join(LEDGER);
    for number in 0..300 {
        match number % 70 {
            20 => fs::remove_file(&ledger).unwrap(),
            40 => fs::write(&ledger, [0; 16]).unwrap(),
            60 => fs::write(&ledger, "short").unwrap(),
            _ => {}
        }
        on_disk(directory.path(), 20).put(&key(number), &vec![1; number as usize * 50]);
        let blocks = files(directory.path()).into_iter().map(|path| path.metadata().unwrap().len().div_ceil(BLOCK));
        assert!(blocks.sum::<u64>() <= 20 && entry_path(directory.path(), number).exists(), "after {number}");
    }
}

#[test]
fn the_directory_is_scanned_only_when_the_ledger_is_full() {
    let directory = tempdir().unwrap();
    let cache = on_disk(directory.path(), 40);
    put(&cache, 0..41);
    assert_eq!(files(directory.path()).len(), 31);
    // The ledger does not know of this dead writer's file, so only a scan can find it.
    let bait = directory.path().join(format!("{}-a1b2c3d4.wavefit-partial", key(99)));
    File::create(&bait).unwrap().set_len(100 * BLOCK).unwrap();
    put(&cache, 41..50);
    assert!(hits(&cache, 0..50).len() == 40 && bait.exists());
    put(&cache, [50]);
    assert!(hits(&cache, 0..51).len() == 31 && !bait.exists());
}

#[test]
fn an_entry_above_a_quarter_of_the_limit_evicts_nothing() {
    let directory = tempdir().unwrap();
    let cache = on_disk(directory.path(), 8);
    put(&cache, 0..8);
    cache.put(&key(8), &[0; 2 * BLOCK as usize]);
    assert_eq!(hits(&cache, 0..9), Vec::from_iter(0..8));
}

#[test]
fn the_extreme_limits_mean_nothing_and_everything() {
    let directory = tempdir().unwrap();
    for (bytes, expected) in [(0, 0), (1, 0), (u64::MAX, 1)] {
        let cache = Cache::new(Some(directory.path().into()), Limits { memory_bytes: bytes, disk_bytes: bytes });
        put(&cache, [0]);
        assert_eq!((hits(&cache, [0]).len(), files(directory.path()).len()), (expected, expected));
    }
}

#[test]
fn other_files_are_neither_counted_nor_removed() {
    let directory = tempdir().unwrap();
    let hex = key(1000).to_string();
    let names = [
        "notes.txt".into(),
        "kernel.wavefit".into(),
        hex.clone(),
        format!("{hex}.wavefit.bak"),
        format!("{hex}-mine.wavefit-partial"),
        format!("{}.wavefit", hex.to_uppercase()),
        format!("x{}.wavefit", "é".repeat(32)),
    ];
    let mut paths = names.map(|name| directory.path().join(name)).to_vec();
    let (folder, link) = (entry_path(directory.path(), 1001), entry_path(directory.path(), 1002));
    fs::create_dir(&folder).unwrap();
    paths.push(entry_path(&folder, 1003));
    paths.iter().for_each(|path| fs::write(path, contents(7)).unwrap());
    symlink(&paths[0], &link).unwrap();

    let cache = on_disk(directory.path(), 4);
    put(&cache, (0..30).chain([1001]));
    assert_eq!(hits(&cache, 0..1004).len(), 3);
    for path in paths.iter().chain([&link]) {
        assert_eq!(fs::read(path).unwrap(), contents(7), "{}", path.display());
    }
}
