//! The back end for the processor that compiles.

use wavefit_targets::Target;

use crate::toolchain::Toolchain;
use crate::{CompileError, Options};

pub fn toolchain(_options: &Options) -> Result<Box<dyn Toolchain>, CompileError> {
    Err(CompileError::LeftOut { target: Target::CPU, feature: "cpu" })
}
