//! `wavefit bindgen`.

mod c;
mod go;
mod names;
mod rust;

use std::fs::File;
use std::path::PathBuf;

use wavefit::{Bundle, Signature};

use crate::failure::{Failure, Outcome};
use crate::report;

#[derive(clap::Args)]
pub struct Bindgen {
    /// A bundle's file.
    bundle: PathBuf,
    /// The language to write.
    #[arg(long, value_enum)]
    language: Language,
    /// The Go package, or the start of the C names [default: the bundle's file name].
    #[arg(long)]
    name: Option<String>,
    /// Where to write it, if not to standard output.
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Go,
    C,
    Rust,
}

/// What wrappers are written for.
struct Input<'a> {
    name: String,
    bytes: &'a [u8],
    kernels: &'a [Signature],
    targets: String,
}

impl Bindgen {
    pub fn run(&self) -> Outcome {
        if self.bundle.is_dir() {
            return Err(Failure::Input(format!(
                "{} is a folder; a split bundle cannot be embedded",
                self.bundle.display()
            )));
        }
        let file = File::open(&self.bundle).map_err(Failure::file("read", &self.bundle))?;
        let bytes = wavefit_bundle::envelope::read(file).map_err(Failure::file("use", &self.bundle))?;
        let bundle = Bundle::from_bytes(bytes.clone()).map_err(Failure::file("use", &self.bundle))?;
        let targets = bundle.target_ids().collect::<Vec<_>>().join(", ");
        let input = Input { name: self.name()?, bytes: &bytes, kernels: bundle.signatures()?, targets };
        let text = match self.language {
            Language::Go => go::write(&input),
            Language::C => c::write(&input),
            Language::Rust => rust::write(&input),
        };
        match &self.output {
            Some(path) => super::write_output(path, text.as_bytes(), [self.bundle.as_path()]),
            None => report::emit(&text),
        }
    }

    fn name(&self) -> Outcome<String> {
        let is_plain = |own: char| own.is_ascii_alphanumeric() || own == '_';
        let is_name =
            |name: &str| name.starts_with(|first: char| first.is_ascii_alphabetic()) && name.chars().all(is_plain);
        let stem = self.bundle.file_stem().unwrap_or_default().to_string_lossy().replace(|own| !is_plain(own), "_");
        match &self.name {
            Some(name) if is_name(name) => Ok(name.clone()),
            Some(name) => {
                Err(Failure::Usage(format!("`{name}` is no name; use a letter, then letters, digits and `_`")))
            }
            None => Ok(if is_name(&stem) { stem } else { "kernels".into() }),
        }
    }
}

/// Puts values in the place of a template's `@KEY@`s, in one pass, so that a value is never taken for a key.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let value = |key| values.iter().find(|(own, _)| *own == key).expect("a template has only known keys").1;
    template.split('@').enumerate().map(|(place, piece)| if place % 2 == 0 { piece } else { value(piece) }).collect()
}

/// The inside of a string literal, in Go or Rust.
fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for &byte in bytes {
        match byte {
            b' '..=b'~' if !b"\"\\".contains(&byte) => text.push(byte.into()),
            _ => text += &format!("\\x{byte:02x}"),
        }
    }
    text
}

fn joined(items: impl IntoIterator<Item = String>, between: &str) -> String {
    items.into_iter().collect::<Vec<_>>().join(between)
}
