//! Compiling kernels into a bundle.

use wavefit_bundle::{Archive, BundleError, Entry, KernelCode};
use wavefit_compiler::Program;

use crate::{Error, Known, Module, Options, Result, Target};

/// Compiles kernels for a list of targets into a [`Bundle`](crate::Bundle)'s file. It needs no device.
///
/// The same kernels, options and targets give the same bytes, in whatever order they come.
#[derive(Clone, Debug)]
pub struct BundleBuilder {
    /// Sorted by ID, and the kernels of each by name.
    targets: Vec<(Target, Vec<KernelCode>)>,
}

fn refusal(reason: impl Into<String>) -> Error {
    BundleError::BadRequest { reason: reason.into() }.into()
}

impl BundleBuilder {
    /// A bundle for these GPUs, with no kernel yet.
    pub fn new(targets: &[Target]) -> Result<BundleBuilder> {
        if targets.is_empty() {
            return Err(refusal("it needs a target"));
        }
        if targets.contains(&Target::CPU) {
            return Err(refusal("code for `cpu` is made only for the machine at hand"));
        }
        let mut targets = targets.to_vec();
        targets.sort_by_cached_key(Target::to_string);
        targets.dedup();
        Ok(BundleBuilder { targets: targets.into_iter().map(|target| (target, Vec::new())).collect() })
    }

    /// Compiles a kernel, with variants for any valid launch. For each of `sizes`, which gives all of the kernel's, it
    /// also gets exactly those that the JIT would compile. After an error, the bundle is as it was.
    pub fn add(&mut self, module: &Module, kernel: &str, options: &Options, sizes: &[Known]) -> Result<()> {
        let earlier = &self.targets[0].1;
        let Err(place) = earlier.binary_search_by(|code| code.plan.signature.kernel.as_str().cmp(kernel)) else {
            return Err(refusal(format!("two kernels are called `{kernel}`")));
        };
        // A bundle does not tune, so it has no use for the mappings that only tuning takes.
        let mut options = options.clone();
        options.tune = false;
        let options = &options;
        let compile =
            |&(target, _): &(Target, _)| compile(&Program::new(module, kernel, target, options)?, options, sizes);
        let compiled = self.targets.iter().map(compile).collect::<Result<Vec<_>>>()?;
        self.targets.iter_mut().zip(compiled).for_each(|((_, kernels), code)| kernels.insert(place, code));
        Ok(())
    }

    /// The bytes of the file.
    pub fn finish(&self) -> Result<Vec<u8>> {
        if self.targets[0].1.is_empty() {
            return Err(refusal("it needs a kernel"));
        }
        // What would be refused on a user's machine must be refused here.
        let archive = Archive::read(wavefit_bundle::write(&self.targets).into())?;
        for (target, kernels) in &self.targets {
            kernels.iter().try_for_each(|code| archive.code(*target, &code.plan.signature.kernel).map(drop))?;
        }
        Ok(archive.bytes().to_vec())
    }
}

fn compile(program: &Program, options: &Options, sizes: &[Known]) -> Result<KernelCode> {
    let mut plan = program.plan().clone();
    let mut sets = wavefit_runtime::variant_set::covering_variants(&plan);
    // A launch takes its ideal variant wherever that stands. Last, one for small sizes is never a large launch's second best.
    for known in sizes {
        let (signature, inputs) = (&plan.signature, known.inputs(&plan.signature, options)?);
        // With a size missing, the variants would be ones that no launch finds ideal.
        if let Some((size, _)) =
            signature.sizes.iter().zip(&inputs[signature.parameters.len()..]).find(|(_, own)| own.is_none())
        {
            return Err(refusal(format!("the sizes for `{}` lack `{size}`", signature.kernel)));
        }
        for choice in wavefit_runtime::predict(&plan, &inputs)? {
            if !sets[choice.task].contains(&choice.variant) {
                sets[choice.task].push(choice.variant);
            }
        }
    }
    let numbered = sets.iter().enumerate().flat_map(|(task, set)| set.iter().map(move |&variant| (task, variant)));
    let compiled = program.compile(&numbered.collect::<Vec<_>>())?;
    let mut all = compiled.entries.into_iter().map(|entry| Entry { symbol: entry.symbol, arguments: entry.arguments });
    let entries = sets.iter().map(|set| all.by_ref().take(set.len()).collect()).collect();
    plan.tasks.iter_mut().zip(sets).for_each(|(task, set)| task.variants = Some(set));
    Ok(KernelCode { plan, entries, image: compiled.image.into() })
}
