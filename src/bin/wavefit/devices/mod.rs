//! The commands that ask and time devices.

mod bench;
mod calls;
mod list;
mod profile;
mod timing;
mod workloads;

use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the devices, and say where a GPU's library was looked for if there is none.
    Devices(list::List),
    /// Time a kernel with the device's events. With no FILE, time sixteen kernels at sizes that fill the device.
    Bench(bench::Bench),
    /// Run a kernel, and show the calls, times, variants and cache hits of its tasks. With no FILE, run sixteen kernels.
    Profile(profile::Profile),
}

impl Command {
    pub fn run(&self) -> Outcome {
        match self {
            Command::Devices(call) => call.run(),
            Command::Bench(call) => call.run(),
            Command::Profile(call) => call.run(),
        }
    }
}
