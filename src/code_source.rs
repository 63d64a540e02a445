//! Where a kernel's machine code comes from: the compiler, or a bundle.

use std::sync::Arc;

use wavefit_ir::plan::{KernelArgument, Plan, Variant};

use crate::{Result, Target};

/// A kernel's plan, and the code of its tasks' variants.
pub(crate) trait CodeSource: Send + Sync {
    fn plan(&self) -> &Plan;
    fn target(&self) -> Target;
    /// The code of variants, each given with its task's number.
    fn code(&self, variants: &[(usize, Variant)]) -> Result<Image>;

    fn warnings(&self) -> Vec<crate::Warning> {
        Vec::new()
    }

    /// Whether its mappings are to be timed.
    fn tunes(&self) -> bool {
        false
    }

    /// What tuning found on a device of this name, for the launches that have this key.
    fn recall(&self, _device: &str, _key: &[u64]) -> Option<usize> {
        None
    }

    fn remember(&self, _device: &str, _key: &[u64], _place: usize) {}

    /// The program that each variant is checked against before its first launch, if it is.
    #[cfg(feature = "jit")]
    fn verified(&self) -> Option<&wavefit_compiler::Program> {
        None
    }

    /// The program that the code is compiled from, if there is one.
    #[cfg(all(feature = "jit", feature = "emulator"))]
    fn program(&self) -> Option<&wavefit_compiler::Program> {
        None
    }

    /// The time spent compiling so far.
    #[cfg(feature = "jit")]
    fn stages(&self) -> crate::Stages {
        crate::Stages::default()
    }
}

pub(crate) struct Image {
    pub image: Arc<[u8]>,
    /// The symbol and the arguments of each variant asked for.
    pub entries: Vec<(String, Vec<KernelArgument>)>,
    /// Whether the compiler had to run for any of them.
    pub compiled: bool,
}
