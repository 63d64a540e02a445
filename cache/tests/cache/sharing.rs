//! Threads and processes on one directory. A test that needs processes runs itself again, with `ROLE` set.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, io, thread};

use tempfile::tempdir;
use wavefit_cache::{Cache, Limits};

use crate::{BLOCK, files, hits, key, on_disk, put};

const ROLE: &str = "WAVEFIT_CACHE_TEST_ROLE";

fn role() -> Option<u32> {
    env::var(ROLE).ok().map(|role| role.parse().unwrap())
}

/// Starts the running test again after a shell command, with the shared cache in `directory`.
fn start(role: u32, prelude: &str, directory: &Path, blocks: u64) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{prelude}\nexec \"$@\""), "sh"]).arg(env::current_exe().unwrap());
    shell.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(ROLE, role.to_string());
    shell.env("WAVEFIT_CACHE_DIR", directory).env("WAVEFIT_CACHE_BYTES", (blocks * BLOCK).to_string());
    shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Lets children that wait for the end of their input go on together, and checks that they pass.
fn finish(mut children: Vec<Child>) {
    children.iter_mut().for_each(|child| drop(child.stdin.take()));
    for child in children {
        let output = child.wait_with_output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
}

fn wait_for_the_others() {
    io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

/// Puts and gets keys that other threads put too.
fn churn(cache: &Cache, seed: u32) {
    thread::scope(|scope| {
        for thread in 0..3 {
            scope.spawn(move || {
                let numbers = (0..150).map(|step| (step * 7 + seed * 13 + thread) % 60);
                let found = numbers.map(|number| {
                    put(cache, [number]);
                    hits(cache, [number, (number + 53) % 60]).len()
                });
                assert!(found.sum::<usize>() > 0);
            });
        }
    });
}

#[test]
fn threads_share_both_layers() {
    let directory = tempdir().unwrap();
    churn(&Cache::new(Some(directory.path().into()), Limits { memory_bytes: 8000, disk_bytes: 32 * BLOCK }), 0);
    assert!((24..=32).contains(&files(directory.path()).len()));
}

#[test]
fn processes_find_each_others_entries() {
    if let Some(role) = role() {
        wait_for_the_others();
        return put(Cache::shared(), role * 50..role * 50 + 100);
    }
    let directory = tempdir().unwrap();
    finish((0..4).map(|role| start(role, "", directory.path(), 1000)).collect());
    assert_eq!(hits(&on_disk(directory.path(), 1000), 0..300), Vec::from_iter(0..250));
    assert_eq!(files(directory.path()).len(), 250);
}

#[test]
fn processes_that_evict_each_others_entries_keep_the_bound() {
    if let Some(role) = role() {
        wait_for_the_others();
        return churn(&on_disk(Cache::shared().directory().unwrap(), 32), role);
    }
    let directory = tempdir().unwrap();
    finish((0..4).map(|role| start(role, "", directory.path(), 32)).collect());
    let whole = hits(&on_disk(directory.path(), 32), 0..60).len();
    assert!((24..=32).contains(&whole) && files(directory.path()).len() == whole, "{whole}");
}

#[test]
fn an_entry_is_whole_while_it_is_replaced_and_after_its_writer_is_killed() {
    let large = |filling| vec![filling; 200_000];
    if role().is_some() {
        // The end of the input stops it, should the test that is to kill it fail first.
        let parent = thread::spawn(wait_for_the_others);
        for filling in [1, 2].into_iter().cycle().take_while(|_| !parent.is_finished()) {
            Cache::shared().put(&key(0), &large(filling));
            eprintln!();
        }
        return;
    }
    let directory = tempdir().unwrap();
    let (cache, mut writer) = (on_disk(directory.path(), 10_000), start(0, "", directory.path(), 10_000));
    let assert_whole = || assert!([large(1), large(2)].contains(&cache.get(&key(0)).unwrap().to_vec()));
    let mut puts = BufReader::new(writer.stderr.take().unwrap()).lines();
    for _ in 0..100 {
        assert_eq!(puts.next().unwrap().unwrap(), "");
        (0..3).for_each(|_| assert_whole());
    }
    writer.kill().unwrap();
    writer.wait().unwrap();
    assert_whole();
    put(&cache, [1]);
    assert_eq!(hits(&cache, [1]), [1]);
}

/// A limit on the size of files makes a write fail halfway, as a full disk does.
#[test]
fn a_full_disk_leaves_no_partial_file_and_evicts_nothing() {
    if role().is_some() {
        for number in 10..100 {
            Cache::shared().put(&key(number), &[3; 7000]);
            assert_eq!(Cache::shared().get(&key(number)).as_deref(), Some(&[3; 7000][..]));
        }
        return assert_eq!(hits(Cache::shared(), 0..10).len(), 10);
    }
    let directory = tempdir().unwrap();
    put(&on_disk(directory.path(), 12), 0..10);
    finish(vec![start(0, "trap '' XFSZ; ulimit -f 4", directory.path(), 12)]);
    assert_eq!(files(directory.path()).len(), 10);
}
