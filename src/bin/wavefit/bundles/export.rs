//! `wavefit export`.

use std::path::PathBuf;

use wavefit::Bundle;

use crate::failure::{Failure, Outcome};
use crate::report;

#[derive(clap::Args)]
pub struct Export {
    /// A bundle's file, or the folder of a split one.
    bundle: PathBuf,
    /// Which kernel, where the bundle has several.
    #[arg(long)]
    kernel: Option<String>,
    /// Where to write it.
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
}

impl Export {
    pub fn run(&self) -> Outcome {
        let bundle = Bundle::open(&self.bundle)?;
        let names: Vec<_> = bundle.signatures()?.iter().map(|signature| signature.kernel.as_str()).collect();
        let kernel = self.kernel.as_deref().or((names.len() == 1).then(|| names[0])).ok_or_else(|| {
            Failure::Usage(format!(
                "the bundle has several kernels; choose one of `{}` with `--kernel`",
                names.join("`, `")
            ))
        })?;
        super::write_output(&self.output, &bundle.offload_bundle(kernel)?, [self.bundle.as_path()])?;
        report::emit(&format!("wrote {}\n", self.output.display()))
    }
}
