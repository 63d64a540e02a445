//! The back end for the processor that compiles.

#[cfg(feature = "cpu")]
mod entry;
#[cfg(feature = "cpu")]
mod guard;
#[cfg(feature = "cpu")]
mod host;
#[cfg(feature = "cpu")]
mod math;
#[cfg(feature = "cpu")]
mod rounding;

use crate::toolchain::Toolchain;
use crate::{CompileError, Options};

#[cfg(feature = "cpu")]
pub fn toolchain(_options: &Options) -> Result<Box<dyn Toolchain>, CompileError> {
    Ok(Box::new(host::Host))
}

#[cfg(not(feature = "cpu"))]
pub fn toolchain(_options: &Options) -> Result<Box<dyn Toolchain>, CompileError> {
    Err(CompileError::LeftOut { target: wavefit_targets::Target::CPU, feature: "cpu" })
}
