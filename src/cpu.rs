//! Opening this machine's processor as a device.

use std::sync::Arc;

use wavefit_runtime::driver::Driver;

use crate::Result;

#[cfg(feature = "cpu")]
pub(crate) fn open() -> Result<Arc<dyn Driver>> {
    Ok(Arc::new(wavefit_cpu::Cpu::open()?))
}

#[cfg(not(feature = "cpu"))]
pub(crate) fn open() -> Result<Arc<dyn Driver>> {
    Err(crate::Error::Unavailable { what: "cpu".into(), feature: "cpu" })
}
