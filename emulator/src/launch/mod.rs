//! Launches of one kernel.

use wavefit_amdgpu::{CodeObject, Kernel, Processor};
use wavefit_runtime::driver::{DeviceError, Dispatch, Executed, FaultKind};

use crate::EmulatorOptions;
use crate::memory::Memory;

pub struct Launcher {
    symbol: String,
}

impl Launcher {
    pub fn new(_: &'static Processor, _: &CodeObject, kernel: &Kernel) -> Result<Self, DeviceError> {
        Ok(Launcher { symbol: kernel.name.clone() })
    }

    pub fn launch(
        &mut self,
        _: &CodeObject,
        _: &Dispatch<'_>,
        _: &mut Memory,
        _: &EmulatorOptions,
    ) -> Result<Executed, DeviceError> {
        let detail = "the emulator knows no instruction".into();
        Err(DeviceError::Fault { symbol: self.symbol.clone(), kind: FaultKind::UnknownInstruction, detail })
    }
}
