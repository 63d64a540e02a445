//! The cost of a key, a hit and a put, for an entry of the size of a small kernel.

use criterion::{Criterion, criterion_group, criterion_main};
use wavefit_cache::{Cache, Key, Limits};

fn store(criterion: &mut Criterion) {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let on_disk = Cache::new(Some(directory.path().into()), Limits { memory_bytes: 0, disk_bytes: 16 << 20 });
    let in_memory = Cache::new(None, Limits::default());
    let (key, contents) = (Key::of("kernel"), vec![7u8; 10_000]);
    for (name, cache) in [("memory hit", &in_memory), ("disk hit", &on_disk)] {
        cache.put(&key, &contents);
        criterion.bench_function(name, |bencher| bencher.iter(|| cache.get(&key).unwrap()));
    }
    let mut keys = (0u64..).map(|number| Key::of(&number));
    criterion.bench_function("disk put", |bencher| bencher.iter(|| on_disk.put(&keys.next().unwrap(), &contents)));
    let fields: Vec<_> = (0..10_000u32).map(Some).collect();
    criterion.bench_function("key of 20,000 numbers", |bencher| bencher.iter(|| Key::of(&fields)));
}

criterion_group!(benches, store);
criterion_main!(benches);
