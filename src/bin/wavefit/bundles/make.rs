//! `wavefit bundle`.

use std::io::Write;
use std::path::{Path, PathBuf};

use wavefit::{Bundle, BundleBuilder, Known, Module, Signature, Target};

use crate::cli::{CodeChoice, Libraries};
use crate::failure::{Failure, Outcome};
use crate::inputs::{self, Values};
use crate::{files, report};

type Bindings = Vec<(String, String)>;

#[derive(clap::Args)]
pub struct Make {
    /// Files in the kernel language. With sizes, such as n=1048576, each kernel that has them also gets exactly the
    /// variants that `run` would pick.
    #[arg(required = true, value_name = "FILE|NAME=VALUE")]
    inputs: Vec<PathBuf>,
    /// Target IDs, such as gfx942,gfx11-generic,amdgcnspirv,sm_80.
    #[arg(long, required = true, value_delimiter = ',')]
    target: Vec<String>,
    /// Only these kernels.
    #[arg(long, value_delimiter = ',')]
    kernel: Vec<String>,
    /// One more set of sizes.
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = bindings)]
    sizes: Vec<Bindings>,
    /// Write a folder, with a file for each target.
    #[arg(long)]
    split: bool,
    /// The file to write, by custom NAME.wfb, or the folder.
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    #[command(flatten)]
    code: CodeChoice,
    #[command(flatten)]
    libraries: Libraries,
}

fn binding(text: &str) -> Option<(String, String)> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|own| own.is_alphanumeric() || own == '_');
    text.split_once('=').filter(|(name, _)| is_name(name)).map(|(name, value)| (name.into(), value.into()))
}

fn bindings(text: &str) -> Result<Bindings, &'static str> {
    text.split(',').map(binding).collect::<Option<_>>().ok_or("write it as NAME=VALUE, with commas between several")
}

fn parse(source: &Path) -> Outcome<Module> {
    let text = files::read_text(source).map_err(Failure::file("read", source))?;
    Ok(Module::parse(&source.display().to_string(), &text)?)
}

fn has_input(signature: &Signature, name: &str) -> bool {
    signature.parameters.iter().map(|parameter| &parameter.name).chain(&signature.sizes).any(|own| own == name)
}

/// The values of those bindings that are this kernel's.
fn values(signature: &Signature, bindings: &Bindings) -> Outcome<Values> {
    let own: Bindings = bindings.iter().filter(|(name, _)| has_input(signature, name)).cloned().collect();
    inputs::for_compiling(signature, &own)
}

/// Whether the values give all of a kernel's sizes. That they give only some is pointed out.
fn gives_sizes(signature: &Signature, values: &Values) -> bool {
    let missing: Vec<_> = signature.sizes.iter().filter(|&size| values.iter().all(|(name, _)| name != size)).collect();
    if let Some(size) = missing.first().filter(|_| missing.len() < signature.sizes.len()) {
        warn(format_args!("`{}` gets no variants for the given sizes, which lack `{size}`", signature.kernel));
    }
    missing.is_empty()
}

fn warn(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "warning: {text}");
}

impl Make {
    pub fn run(&self) -> Outcome {
        let targets = self.target.iter().map(|id| id.parse()).collect::<Result<Vec<Target>, _>>()?;
        let as_binding = |input: &Path| input.to_str().and_then(binding);
        let given: Bindings = self.inputs.iter().filter_map(|input| as_binding(input)).collect();
        let sources: Vec<_> =
            self.inputs.iter().map(PathBuf::as_path).filter(|input| as_binding(input).is_none()).collect();
        if sources.is_empty() {
            return Err(Failure::Usage("name a file in the kernel language".into()));
        }
        let modules =
            sources.iter().map(|source| files::link(parse(source)?, &self.libraries)).collect::<Outcome<Vec<_>>>()?;
        let kernels = self.kernels(&modules)?;
        let is_unknown =
            |(name, _): &&(String, String)| !kernels.iter().any(|(_, signature)| has_input(signature, name));
        if let Some((name, _)) = given.iter().chain(self.sizes.iter().flatten()).find(is_unknown) {
            return Err(Failure::Input(format!("no kernel has a parameter or size `{name}`")));
        }

        let given_values =
            kernels.iter().map(|(_, signature)| values(signature, &given)).collect::<Outcome<Vec<_>>>()?;
        self.code.refuse_verify()?;
        let mut builder = BundleBuilder::new(&targets)?;
        for ((module, signature), own) in kernels.iter().zip(&given_values) {
            // A name that only other kernels have is pinned in those.
            let mut options = self.code.options(&[own.clone(), given_values.concat()].concat())?;
            options.pinned.retain(|pin| own.contains(pin));
            let mut sets = vec![own.clone()];
            for bindings in &self.sizes {
                sets.push([values(signature, bindings)?, options.pinned.clone()].concat());
            }
            let known = |set: &Values| set.iter().fold(Known::new(), |known, (name, value)| known.scalar(name, *value));
            let sizes: Vec<_> = sets.iter().filter(|set| gives_sizes(signature, set)).map(known).collect();
            builder.add(module, &signature.kernel, &options, &sizes)?;
        }
        let bytes = builder.finish()?;
        if self.split { self.write_parts(bytes, &sources) } else { write(&self.output, &bytes, &sources) }
    }

    fn kernels<'a>(&self, modules: &'a [Module]) -> Outcome<Vec<(&'a Module, Signature)>> {
        let all = || modules.iter().flat_map(|module| module.kernels().map(move |name| (module, name)));
        if let Some(wanted) = self.kernel.iter().find(|&wanted| all().all(|(_, name)| name != wanted)) {
            let names: Vec<_> = all().map(|(_, name)| format!("`{name}`")).collect();
            return Err(Failure::Input(format!("there is no kernel `{wanted}`; there are {}", names.join(", "))));
        }
        let chosen =
            all().filter(|(_, name)| self.kernel.is_empty() || self.kernel.iter().any(|wanted| wanted == name));
        chosen.map(|(module, name)| Ok((module, module.signature(name)?))).collect()
    }

    fn write_parts(&self, bytes: Vec<u8>, sources: &[&Path]) -> Outcome {
        let (bundle, folder) = (Bundle::from_bytes(bytes)?, &self.output);
        std::fs::create_dir_all(folder).map_err(Failure::file("make the folder", folder))?;
        bundle.split()?.iter().try_for_each(|(name, part)| write(&folder.join(name), part, sources))?;
        // They may be meant, where each target is built by a call of its own, or they may be stale.
        for id in Bundle::open(folder)?.target_ids().filter(|&id| bundle.target_ids().all(|own| own != id)) {
            warn(format_args!("{} also has earlier code for {id}", folder.display()));
        }
        Ok(())
    }
}

fn write(path: &Path, bytes: &[u8], sources: &[&Path]) -> Outcome {
    super::write_output(path, bytes, sources.iter().copied())?;
    report::emit(&format!("wrote {} ({} bytes)\n", path.display(), bytes.len()))
}
