//! Works around LLVM 22's miscompilations, and its breaches of the hardware's rules. [`table`] lists them.
//!
//! A faulty pass or feature is switched off where that costs little. Otherwise the final IR is rewritten, mostly by
//! hiding a value from instruction selection, so that the faulty pattern cannot match.

mod control;
mod fences;
mod floats;
pub mod flow;
mod integers;
mod matrices;
mod memory;
mod rewriter;
mod table;

use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::targets::FileType;
use inkwell::values::FunctionValue;
use wavefit_targets::{Kind, Target};

use crate::llvm::{self, Emitter, Machine, raw};
use crate::{CompileError, Options};

pub use rewriter::Rewriter;
pub use table::DEFECTS;

/// A defect of LLVM's, and what is done about it.
#[derive(Debug)]
pub struct Defect {
    /// Its name, which is also that of its test in `tests/defects/`.
    pub name: &'static str,
    /// Its issues and pull requests in llvm-project, if any were found.
    pub reports: &'static [u32],
    targets: fn(Kind) -> bool,
    cure: Cure,
}

#[derive(Debug)]
enum Cure {
    /// Leaves out a pass of code generation.
    Skip(&'static str),
    /// Leaves it out of the modules that meet a condition.
    SkipWhere(&'static str, fn(&Module<'_>) -> bool),
    /// Repairs the object. Where that says it cannot, the object is generated again without the pass.
    Repair(fn(&mut [u8]) -> bool, &'static str),
    /// Changes the object, in a way that cannot fail.
    Patch(fn(&mut [u8])),
    /// Switches off features of the processor.
    Disable(&'static [&'static str]),
    /// As that, but an object that is broken without them is generated again with them.
    DisableUnless(&'static [&'static str], fn(&[u8]) -> bool),
    /// Rewrites the kernel before LLVM's passes.
    Prepare(fn(&Rewriter<'_, '_>)),
    /// Rewrites it after them.
    Rewrite(fn(&Rewriter<'_, '_>)),
}

impl Defect {
    /// Whether its workaround is used for a target.
    pub fn concerns(&self, target: Target) -> bool {
        (self.targets)(target.kind())
    }
}

/// The workarounds for one target, in the table's order.
#[derive(Debug)]
pub struct Workarounds {
    target: Kind,
    cures: Vec<&'static Cure>,
}

impl Workarounds {
    pub fn new(target: Kind, options: &Options) -> Self {
        let applies = |defect: &&Defect| (defect.targets)(target) && options.exposed_defect != Some(defect.name);
        Workarounds { target, cures: DEFECTS.iter().filter(applies).map(|defect| &defect.cure).collect() }
    }

    /// Generates a module's object, without the faulty passes and without those in `skipped`.
    pub fn generate(
        &self,
        machine: &Machine,
        module: &Module<'_>,
        mut skipped: Vec<&str>,
    ) -> Result<Vec<u8>, CompileError> {
        let (mut repair, mut fallback) = (None, None);
        for cure in &self.cures {
            match **cure {
                Cure::Skip(pass) => skipped.push(pass),
                Cure::SkipWhere(pass, condition) => skipped.extend(condition(module).then_some(pass)),
                // Code generation changes the module, so a second try needs a copy.
                Cure::Repair(attempt, pass) => repair = Some((attempt, pass, raw::copy_of(module))),
                Cure::DisableUnless(features, is_broken) => {
                    fallback = Some((features, is_broken, raw::copy_of(module)))
                }
                Cure::Patch(_) | Cure::Disable(_) | Cure::Prepare(_) | Cure::Rewrite(_) => {}
            }
        }
        let generate = |module, skipped: &[&str]| {
            llvm::without_passes(module, skipped, || machine.generate(module, FileType::Object))
        };
        let mut object = generate(module, &skipped)?;
        if let Some((attempt, pass, copy)) = &repair
            && !attempt(&mut object)
        {
            object = generate(copy, &[&skipped[..], &[pass]].concat())?;
        }
        if let Some((features, is_broken, copy)) = &fallback
            && is_broken(&object)
        {
            machine.enable(copy, features);
            object = generate(copy, &skipped)?;
        }
        for cure in &self.cures {
            if let Cure::Patch(patch) = cure {
                patch(&mut object);
            }
        }
        Ok(object)
    }

    pub fn disabled_features(&self) -> impl Iterator<Item = &'static str> {
        let features = |cure: &&Cure| match **cure {
            Cure::Disable(features) | Cure::DisableUnless(features, _) => features,
            _ => &[],
        };
        self.cures.iter().flat_map(features).copied()
    }

    /// Rewrites a kernel that no pass has seen yet.
    pub fn prepare<'c>(&self, context: &'c Context, module: &Module<'c>, kernel: FunctionValue<'c>) {
        let rewriter = Rewriter::new(Emitter::new(context, module, kernel), kernel, self.target);
        for cure in &self.cures {
            if let Cure::Prepare(prepare) = cure {
                prepare(&rewriter);
            }
        }
    }

    /// Rewrites a kernel that no pass but the vectoriser and those of code generation will see again.
    pub fn rewrite<'m, 'c>(
        &self,
        context: &'c Context,
        module: &'m Module<'c>,
        kernel: FunctionValue<'c>,
    ) -> Rewriter<'m, 'c> {
        let rewriter = Rewriter::new(Emitter::new(context, module, kernel), kernel, self.target);
        for cure in &self.cures {
            if let Cure::Rewrite(rewrite) = cure {
                rewrite(&rewriter);
            }
        }
        rewriter
    }
}
