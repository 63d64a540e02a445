//! What `scripts/with-rocm` tells the stand-in, through the environment.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use crate::gpu::Gpu;

/// A node's properties, and the host's list of links, stay small.
const MOST_GPUS: usize = 16;

pub struct Settings {
    pub gpus: Vec<Gpu>,
    /// How long each kernel is held back, while other queues go on.
    pub delay: Duration,
    /// Off unless asked for, since HIP's own kernels come from its older LLVM, which knows fewer of the rules.
    pub checks_hazards: bool,
    /// Where directories may be made.
    pub folder: PathBuf,
}

impl Settings {
    pub fn from_environment() -> Result<Settings, String> {
        let variable = |name| env::var(name).map_err(|_| format!("{name} is not set; use scripts/with-rocm"));
        let targets = variable("WAVEFIT_KFD_TARGETS")?;
        let gpus = targets.split(',').zip(0..).map(|(target, index)| Gpu::new(index, target));
        let gpus: Vec<Gpu> = gpus.collect::<Result<_, _>>()?;
        if gpus.len() > MOST_GPUS {
            return Err(format!("there can be at most {MOST_GPUS} GPUs, not {}", gpus.len()));
        }
        let delay = variable("WAVEFIT_KFD_DELAY_MS")?;
        let delay: u32 = delay.parse().map_err(|_| format!("the delay `{delay}` is no number of milliseconds"))?;
        let checks_hazards = variable("WAVEFIT_KFD_HAZARDS")? == "1";
        let folder = variable("WAVEFIT_KFD_FOLDER")?.into();
        Ok(Settings { gpus, delay: Duration::from_millis(delay.into()), checks_hazards, folder })
    }
}
