//! The commands that make and read bundles.

mod bindgen;
mod export;
mod inspect;
mod make;

use std::path::Path;

use wavefit::Signature;

use crate::failure::{Failure, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compile kernels for a list of targets into a bundle, which runs without LLVM.
    Bundle(make::Make),
    /// Show the kernels, resources and instructions of a bundle, a code object or a clang offload bundle.
    Inspect(inspect::Inspect),
    /// Write typed wrappers of a bundle's kernels, with the bundle embedded, for Go, C or Rust.
    Bindgen(bindgen::Bindgen),
    /// Write a kernel of a bundle as a clang offload bundle.
    Export(export::Export),
}

impl Command {
    pub fn run(&self) -> Outcome {
        match self {
            Command::Bundle(call) => call.run(),
            Command::Inspect(call) => call.run(),
            Command::Bindgen(call) => call.run(),
            Command::Export(call) => call.run(),
        }
    }
}

/// Writes a file, unless it is one that the call reads.
fn write_output<'a>(output: &Path, bytes: &[u8], inputs: impl IntoIterator<Item = &'a Path>) -> Outcome {
    let real = output.canonicalize().ok();
    if real.is_some() && inputs.into_iter().any(|input| input.canonicalize().ok() == real) {
        return Err(Failure::Input(format!("{} is an input; write to another place", output.display())));
    }
    crate::files::write(output, bytes)
}

/// A kernel's first line in the kernel language.
fn declaration(signature: &Signature) -> String {
    let parameters = signature.parameters.iter().map(|parameter| {
        format!("{}: {}{}", parameter.name, if parameter.mutable { "mut " } else { "" }, signature.type_of(parameter))
    });
    let results: Vec<_> = signature.results.iter().map(|ty| ty.name()).collect();
    let results = match &results[..] {
        [] => String::new(),
        [only] => format!(" -> {only}"),
        several => format!(" -> ({})", several.join(", ")),
    };
    format!("kernel {}({}){results}", signature.kernel, parameters.collect::<Vec<_>>().join(", "))
}
