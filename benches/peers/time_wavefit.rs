//! Wavefit's times for `scripts/peers`, as JSON: medians of a few runs, where criterion would take many minutes.

#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use clap::Parser;
use serde_json::{Value, json};
use wavefit::{Device, Target};
use wavefit_hip_stand_in::StandIn;

use support::compiling::{self, STAGES, Times};
use support::disk_cache::DiskCache;
use support::generated::{KINDS, OPERATIONS, generate};
use support::heap;
use support::launching::{self, Call};

#[derive(Parser)]
enum Measure {
    /// Milliseconds by stage for each example kernel, in a warm process with no cache.
    Compile { target: Target, rounds: usize },
    /// Milliseconds by stage and the peak heap for each generated kernel.
    Scaling,
    /// Milliseconds for a hit on disk for each example kernel, or null where there was none.
    Cache { command: PathBuf },
    /// The same, where one process loads them all in turn, after another kernel.
    LaterHits,
    /// One such process.
    #[command(hide = true)]
    LoadAll,
    /// Nanoseconds for a repeated launch and for the bare HIP call.
    Launch,
}

fn median_ms(times: impl Iterator<Item = Duration>) -> f64 {
    let mut times: Vec<_> = times.collect();
    times.sort();
    (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() / 2.0 * 1e3
}

fn by_stage(runs: &[Times]) -> Value {
    STAGES.iter().enumerate().map(|(stage, &name)| (name, median_ms(runs.iter().map(|run| run[stage])))).collect()
}

fn compile(target: Target, rounds: usize) -> Value {
    let examples = compiling::examples();
    let mut runs = vec![Vec::new(); examples.len()];
    // As for the peers: each round goes through all the kernels, and the first only warms the process up.
    for _ in 0..=rounds {
        for (example, runs) in examples.iter().zip(&mut runs) {
            runs.push(example.compile(target));
        }
    }
    examples.iter().zip(runs).map(|(example, runs)| (&example.name, by_stage(&runs[1..]))).collect()
}

fn scaling() -> Value {
    let target = "gfx942".parse().unwrap();
    generate(KINDS[0], OPERATIONS[0]).compile(target);
    let sizes = |kind| {
        let figures = OPERATIONS.map(|operations| {
            let input = generate(kind, operations);
            let (watched, usage) = heap::watch(|| input.compile(target));
            // The largest kernels take LLVM so long that one run must serve, with the counting in its times.
            let runs = match operations == OPERATIONS[OPERATIONS.len() - 1] {
                true => vec![watched],
                false => (0..3).map(|_| input.compile(target)).collect(),
            };
            json!({"operations": operations, "stages_ms": by_stage(&runs), "peak_heap_bytes": usage.peak_bytes})
        });
        (kind.0, json!(figures))
    };
    KINDS.into_iter().map(sizes).collect()
}

fn cache(command: PathBuf) -> Value {
    let cache = DiskCache::new(command);
    let hit_ms = |example| {
        cache.compile(example);
        let hits: Option<Vec<_>> = (0..5).map(|_| cache.compile(example)).collect();
        hits.map(|hits| median_ms(hits.into_iter()))
    };
    compiling::examples().iter().map(|example| (example.name.clone(), json!(hit_ms(example)))).collect()
}

fn load_all() -> Value {
    let target = "gfx942".parse().unwrap();
    generate(KINDS[1], 100).load(target);
    json!(Vec::from_iter(compiling::examples().iter().map(|example| example.load(target))))
}

fn later_hits() -> Value {
    let folder = tempfile::tempdir().unwrap();
    let run = |_| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let output = command.arg("load-all").env("WAVEFIT_CACHE_DIR", folder.path()).output().unwrap();
        serde_json::from_slice::<Vec<Option<Duration>>>(&output.stdout).unwrap()
    };
    // The first run fills the cache.
    let runs = Vec::from_iter((0..=5).map(run));
    let hit_ms = |place: usize| {
        let hits: Option<Vec<_>> = runs[1..].iter().map(|run| run[place]).collect();
        hits.map(|hits| median_ms(hits.into_iter()))
    };
    compiling::examples().into_iter().enumerate().map(|(place, example)| (example.name, json!(hit_ms(place)))).collect()
}

/// The median of batches short enough that most are not interrupted.
fn nanoseconds(call: impl Fn()) -> f64 {
    const CALLS: u32 = 1000;
    let batch = |_| {
        let start = Instant::now();
        (0..CALLS).for_each(|_| call());
        start.elapsed()
    };
    median_ms((0..501).map(batch)) * 1e6 / f64::from(CALLS)
}

fn launch() -> Value {
    let hip = StandIn::idle("gfx942");
    let device = Device::open_hip_library(hip.path(), 0).unwrap();
    let launches = || hip.calls("hipModuleLaunchKernel") + hip.calls("hipExtModuleLaunchKernel");
    let figures = |name| {
        let call = Call::new(&device, name, launching::LENGTH);
        // SAFETY: the library is idle.
        let (repeated, bare) = (call.repeated(), unsafe { call.bare(&hip) });
        let before = (launches(), hip.calls("hipGetDevice"));
        let ((), usage) = heap::watch(&repeated);
        let figures = json!({
            "hip_launches": launches() - before.0, "device_queries": hip.calls("hipGetDevice") - before.1,
            "allocations": usage.allocations, "wavefit_ns": nanoseconds(repeated), "bare_ns": nanoseconds(bare),
        });
        (name, figures)
    };
    launching::KERNELS.into_iter().map(figures).collect()
}

fn main() {
    let figures = match Measure::parse() {
        Measure::Compile { target, rounds } => compile(target, rounds),
        Measure::Scaling => scaling(),
        Measure::Cache { command } => cache(command),
        Measure::LaterHits => later_hits(),
        Measure::LoadAll => load_all(),
        Measure::Launch => launch(),
    };
    println!("{figures}");
}
