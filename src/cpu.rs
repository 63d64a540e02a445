//! Opening this machine's processor as a device.

use std::sync::Arc;

use wavefit_runtime::driver::Driver;

use crate::{Error, Result};

pub(crate) fn open() -> Result<Arc<dyn Driver>> {
    Err(Error::Unavailable { what: "cpu".into(), feature: "cpu" })
}
