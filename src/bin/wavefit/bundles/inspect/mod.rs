//! `wavefit inspect`.

mod contents;
mod show;

use std::path::PathBuf;

use crate::failure::Outcome;
use crate::report;

#[derive(clap::Args)]
pub struct Inspect {
    /// A bundle or its folder, an AMD code object, or a clang offload bundle, alone or in a HIP program.
    file: PathBuf,
    /// Only the code that a GPU of this target ID would get.
    #[arg(long)]
    target: Option<String>,
    /// Only this kernel.
    #[arg(long)]
    kernel: Option<String>,
    /// Show the instructions too.
    #[arg(long)]
    asm: bool,
    /// Write one JSON object.
    #[arg(long)]
    json: bool,
}

impl Inspect {
    pub fn run(&self) -> Outcome {
        let filter = contents::Filter {
            device: self.target.as_deref().map(str::parse).transpose()?,
            kernel: self.kernel.as_deref(),
        };
        let contents = contents::read(&self.file, filter)?;
        report::emit(&if self.json { show::json(&contents, self.asm) } else { show::text(&contents, self.asm) })
    }
}
