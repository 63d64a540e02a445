//! A bundle's kernel as the source of a [`Kernel`](crate::Kernel).

use std::sync::Arc;

use wavefit_bundle::{BundleError, KernelCode};
use wavefit_ir::plan::{Facts, Layout, Plan, Variant};

use crate::code_source::{CodeSource, Image};
use crate::{Result, Target, TaskCode};

pub(super) struct Stored {
    pub code: KernelCode,
    pub target: Target,
}

impl CodeSource for Stored {
    fn plan(&self) -> &Plan {
        &self.code.plan
    }

    fn target(&self) -> Target {
        self.target
    }

    fn code(&self, variants: &[(usize, Variant)]) -> Result<Image> {
        let entry = |&(task, wanted): &(usize, Variant)| {
            let (_, entry) = self.code.variants(task).find(|&(variant, _)| variant == wanted)?;
            Some((entry.symbol.clone(), entry.arguments.clone()))
        };
        let entries = variants.iter().map(entry).collect::<Option<_>>();
        let entries =
            entries.ok_or_else(|| BundleError::Invalid { problem: "a launch needs a variant that it lacks".into() })?;
        Ok(Image { image: Arc::clone(&self.code.image), entries, compiled: false })
    }
}

impl TaskCode {
    /// The facts of a launch that it relies on, in words for `wavefit inspect`.
    #[doc(hidden)]
    pub fn needs(&self) -> Vec<&'static str> {
        let variant = self.variant;
        let layouts = [("dense", variant.layout == Layout::Dense), ("rows", variant.layout == Layout::Rows)];
        let facts = Facts::ROWS.iter().map(|fact| (fact.name, variant.has(fact.alone)));
        let all =
            layouts.into_iter().chain(facts).chain([("short-blocks", variant.short), ("tables", variant.has_tables)]);
        all.filter_map(|(name, is_needed)| is_needed.then_some(name)).collect()
    }
}
