//! Wavefit's times for `scripts/peers`, as JSON: medians of a few runs, where criterion would take many minutes.

#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use clap::Parser;
use serde_json::{Value, json};
use wavefit::Target;

use support::compiling::{self, STAGES, Times};

#[derive(Parser)]
enum Measure {
    /// Milliseconds by stage for each example kernel, in a warm process with no cache.
    Compile { target: Target, rounds: usize },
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
    let (examples, options) = (compiling::examples(), compiling::options());
    let mut runs = vec![Vec::new(); examples.len()];
    // As for the peers: each round goes through all the kernels, and the first only warms the process up.
    for _ in 0..=rounds {
        for (example, runs) in examples.iter().zip(&mut runs) {
            runs.push(example.compile(target, &options).1);
        }
    }
    examples.iter().zip(runs).map(|(example, runs)| (&example.name, by_stage(&runs[1..]))).collect()
}

fn main() {
    let figures = match Measure::parse() {
        Measure::Compile { target, rounds } => compile(target, rounds),
    };
    println!("{}", json!(figures));
}
