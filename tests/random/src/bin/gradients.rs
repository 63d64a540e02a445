//! Differentiates random kernels, and prints each whose derivatives disagree.

use std::process::ExitCode;

use clap::Parser;
use wavefit::Device;
use wavefit_random::gradients::{check, generate};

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
    /// Prints the kernels, and runs none.
    #[arg(long)]
    show: bool,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let seeds = arguments.first..arguments.first.saturating_add(arguments.count);
    if arguments.show {
        seeds.for_each(|seed| println!("{}", generate(seed)));
        return ExitCode::SUCCESS;
    }
    let devices = match arguments.device.iter().map(|name| Device::open(name)).collect::<Result<Vec<_>, _>>() {
        Ok(devices) => devices,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    };
    let (mut failed, mut rough, mut rough_gradients, mut varied) = (0, 0, 0, 0);
    for seed in seeds.clone() {
        let problem = generate(seed);
        match check(&problem, &devices) {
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
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
