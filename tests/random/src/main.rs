//! Runs random kernels, and prints a shrunk report of each that fails.

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Parser;
use wavefit_random::{Choices, Kind, generate, run_seeds};

/// Compares random kernels on the emulator with the reference interpreter.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(default_value_t = 0)]
    first: u64,
    /// How many seeds to run.
    #[arg(default_value_t = 1000)]
    count: u64,
    /// How many threads to run them on.
    #[arg(default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    threads: u16,
    /// What to generate.
    #[arg(long, value_enum, default_value_t = Kind::Program)]
    kind: Kind,
    /// Runs them on this device, such as `cpu`, `hip` or `cuda`, in place of the emulator.
    #[arg(long)]
    device: Option<String>,
    /// The most runs to spend on shrinking one failure.
    #[arg(long, default_value_t = 1500)]
    shrink: usize,
    /// Prints the cases, and runs none.
    #[arg(long)]
    show: bool,
    /// Counts the finished seeds on standard error. On one thread that tells which seed is slow.
    #[arg(long)]
    progress: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let seeds = arguments.first..arguments.first.saturating_add(arguments.count);
    if arguments.show {
        seeds.for_each(|seed| println!("seed {seed}\n{}", generate(&mut Choices::from_seed(arguments.kind, seed))));
        return ExitCode::SUCCESS;
    }
    let device = match arguments.device.as_deref().map(wavefit::Device::open).transpose() {
        Ok(device) => device,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    };
    let (finished, failed) = (AtomicU64::new(0), AtomicU64::new(0));
    run_seeds(arguments.kind, seeds.clone(), device.as_ref(), arguments.threads.into(), arguments.shrink, |outcome| {
        if let Err(finding) = outcome {
            failed.fetch_add(1, Ordering::Relaxed);
            println!("{finding}");
        }
        let count = finished.fetch_add(1, Ordering::Relaxed) + 1;
        if arguments.progress {
            eprintln!("{count} finished");
        }
    });
    let (finished, failed) = (finished.into_inner(), failed.into_inner());
    println!("seeds {seeds:?}: {finished} kernels ran, and {failed} failed");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
