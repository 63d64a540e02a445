//! Compile time for gfx942: by stage for the examples and for generated kernels, and of a hit in the cache on disk.

mod support;

use std::cell::OnceCell;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, BenchmarkId, Criterion, SamplingMode, Throughput};
use wavefit::Target;

use support::compiling::{self, Input, STAGES};
use support::disk_cache::DiskCache;
use support::generated::{KINDS, OPERATIONS, generate};
use support::heap;

fn target() -> Target {
    "gfx942".parse().unwrap()
}

/// Every iteration compiles the whole kernel, and counts one stage's share. `first` runs if a filter leaves any stage.
fn by_stage(group: &mut BenchmarkGroup<'_, WallTime>, label: &str, input: &Input, first: impl Fn()) {
    let once = OnceCell::new();
    group.sampling_mode(SamplingMode::Flat);
    for (stage, name) in STAGES.into_iter().enumerate() {
        group.bench_function(BenchmarkId::new(name, label), |bencher| {
            once.get_or_init(&first);
            bencher.iter_custom(|runs| (0..runs).map(|_| input.compile(target())[stage]).sum());
        });
    }
}

fn examples(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("examples");
    for example in compiling::examples() {
        by_stage(&mut group, &example.name, &example, || {});
    }
}

/// A stage that grows linearly has the same throughput at each size.
fn generated(criterion: &mut Criterion) {
    // `cargo test` runs each benchmark once, unoptimised, for which the smallest size is enough.
    let sizes = if cfg!(debug_assertions) { &OPERATIONS[..1] } else { &OPERATIONS[..] };
    for kind in KINDS {
        let mut group = criterion.benchmark_group(format!("generated/{}", kind.0));
        for &operations in sizes {
            let input = generate(kind, operations);
            group.throughput(Throughput::Elements(operations as u64));
            by_stage(&mut group, &operations.to_string(), &input, || {
                let bytes = heap::watch(|| input.compile(target())).1.peak_bytes;
                println!("\npeak heap outside LLVM: {bytes} bytes, {} an operation", bytes / operations);
            });
        }
    }
}

fn disk_hits(criterion: &mut Criterion) {
    let cache = DiskCache::new(env!("CARGO_BIN_EXE_wavefit"));
    let mut group = criterion.benchmark_group("disk_hit");
    group.sampling_mode(SamplingMode::Flat);
    for example in compiling::examples() {
        group.bench_function(&example.name, |bencher| {
            cache.compile(&example);
            bencher.iter_custom(|runs| (0..runs).map(|_| cache.compile(&example).expect("a hit in the cache")).sum());
        });
    }
}

fn main() {
    // There are some two hundred benchmarks, and each iteration takes milliseconds or more.
    let (warm_up, measurement) = (Duration::from_millis(100), Duration::from_millis(500));
    let criterion = Criterion::default().sample_size(10).warm_up_time(warm_up).measurement_time(measurement);
    let mut criterion = criterion.configure_from_args();
    examples(&mut criterion);
    generated(&mut criterion);
    disk_hits(&mut criterion);
    criterion.final_summary();
}
