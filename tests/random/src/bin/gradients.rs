//! Differentiates random kernels, and prints each whose derivatives disagree.

use std::ops::Range;
use std::process::ExitCode;

use clap::Parser;
use wavefit::Device;
use wavefit_random::gradients::{MOST_STATEMENTS, check, check_values, generate_within};
use wavefit_random::{Choices, Kind};

/// Holds reverse mode to forward mode, and both to differences, on the interpreter.
#[derive(Parser)]
struct Arguments {
    /// The first seed.
    #[arg(default_value_t = 0)]
    first: u64,
    /// How many seeds to run.
    #[arg(default_value_t = 1000)]
    count: u64,
    /// Also runs both modes on this device, such as `cpu` or `emu:gfx942`. It may be repeated.
    #[arg(long)]
    device: Vec<String>,
    /// The most statements in a kernel.
    #[arg(long, default_value_t = MOST_STATEMENTS as u16, conflicts_with = "kind")]
    statements: u16,
    /// Takes this generator's kernels instead, and checks only their values, and that they compile for the devices.
    #[arg(long, value_enum, conflicts_with = "show")]
    kind: Option<Kind>,
    /// Prints the kernels, and runs none.
    #[arg(long)]
    show: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let seeds = arguments.first..arguments.first.saturating_add(arguments.count);
    if arguments.show {
        seeds.for_each(|seed| println!("{}", generate_within(seed, arguments.statements.into())));
        return ExitCode::SUCCESS;
    }
    let devices = match arguments.device.iter().map(|name| Device::open(name)).collect::<Result<Vec<_>, _>>() {
        Ok(devices) => devices,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    };
    let failed = match arguments.kind {
        Some(kind) => check_kind(kind, seeds, &devices),
        None => check_derivatives(seeds, arguments.statements.into(), &devices),
    };
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Gives how many failed.
fn check_kind(kind: Kind, seeds: Range<u64>, devices: &[Device]) -> u64 {
    let (targets, mut failed, mut derived) = (Vec::from_iter(devices.iter().map(|own| own.info().target)), 0, 0);
    for seed in seeds.clone() {
        let case = wavefit_random::generate(&mut Choices::from_seed(kind, seed));
        match check_values(&case, &targets) {
            Ok(count) => derived += count,
            Err(why) => {
                failed += 1;
                println!("seed {seed} failed: {why}\n{case}");
            }
        }
    }
    println!("seeds {seeds:?}: {failed} failed, and the others gave {derived} derived kernels");
    failed
}

/// Gives how many failed.
fn check_derivatives(seeds: Range<u64>, statements: usize, devices: &[Device]) -> u64 {
    let (mut failed, mut rough, mut rough_gradients, mut varied) = (0, 0, 0, 0);
    for seed in seeds.clone() {
        let problem = generate_within(seed, statements);
        match check(&problem, devices) {
            Ok(checked) => {
                rough += u64::from(checked.is_rough);
                rough_gradients += u64::from(checked.is_gradient_rough);
                varied += u64::from(checked.varies);
            }
            Err(why) => {
                failed += 1;
                println!("seed {seed} failed: {why}\n{problem}");
            }
        }
    }
    println!("seeds {seeds:?}: {failed} failed, and {varied} of the others had a derivative that is not trivial");
    println!("differences were too rough to judge {rough} first derivatives and {rough_gradients} second ones");
    failed
}
