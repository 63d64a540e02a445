//! The `wavefit` command.

mod bundles;
mod cli;
mod compare;
mod compile;
mod devices;
mod failure;
mod files;
mod inputs;
mod npy;
mod report;
mod run;
mod settings;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use cli::Command;

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Run(call) => run::run(&call),
        Command::Compile(call) => compile::compile(&call),
        Command::Compare(call) => compare::compare(&call),
        Command::Targets => report::emit(&report::targets()),
        Command::Devices(call) => call.run(),
        Command::Bundles(call) => call.run(),
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    // With standard error closed there is nowhere left to say so.
    let _ = writeln!(std::io::stderr(), "{failure}");
    failure.exit_code()
}
