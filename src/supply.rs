//! Where a kernel's machine code comes from: the compiler, or a bundle.

use std::sync::Arc;

use wavefit_ir::plan::{KernelArgument, Plan, Variant};

use crate::{Result, Target};

/// A kernel's plan, and the code of its tasks' variants.
pub(crate) trait Supply: Send + Sync {
    fn plan(&self) -> &Plan;
    fn target(&self) -> Target;
    /// The code of variants, each given with its task's number.
    fn code(&self, variants: &[(usize, Variant)]) -> Result<Supplied>;

    /// The time spent compiling so far.
    #[cfg(feature = "jit")]
    fn stages(&self) -> crate::Stages {
        crate::Stages::default()
    }
}

pub(crate) struct Supplied {
    pub image: Arc<[u8]>,
    /// The symbol and the arguments of each variant asked for.
    pub entries: Vec<(String, Vec<KernelArgument>)>,
    /// Whether the compiler had to run for any of them.
    pub compiled: bool,
}
