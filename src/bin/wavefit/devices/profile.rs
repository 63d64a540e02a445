//! `wavefit profile`.

use std::path::PathBuf;

use super::calls::Calls;
use crate::failure::Outcome;
use crate::{files, report};

#[derive(clap::Args)]
pub struct Profile {
    #[command(flatten)]
    calls: Calls,
    /// How often to launch each kernel.
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
    /// Also write a Chrome trace, which Perfetto and chrome://tracing open.
    #[arg(long, value_name = "PATH")]
    trace: Option<PathBuf>,
}

impl Profile {
    pub fn run(&self) -> Outcome {
        if let Some((path, choice)) = self.trace.as_ref().zip(self.calls.file()) {
            files::refuse_to_replace_input(path, &choice)?;
        }
        let device = self.calls.device.open()?;
        device.start_profile()?;
        self.calls.for_each(&device, |call| {
            let launch = call.launcher();
            Ok((0..self.repeats).try_for_each(|_| launch())?)
        })?;
        device.synchronize()?;
        let profile = device.finish_profile()?;
        let mut text = format!("Profiled on {}.\n\n{profile}", self.calls.device.describe(&device));
        if let Some(path) = &self.trace {
            files::write(path, profile.chrome_trace().as_bytes())?;
            text += &format!("\nwrote {}\n", path.display());
        }
        report::emit(&text)
    }
}
