//! Finding and opening devices.

use std::path::Path;
use std::sync::Arc;

#[cfg(feature = "cuda")]
use wavefit_runtime::cuda::Cuda;
use wavefit_runtime::hip::{self, Hip};

use crate::{Device, DeviceError, Error, Result};

/// What `emu` emulates.
#[cfg(feature = "emulator")]
const DEFAULT_EMULATED: &str = "gfx942";

impl Device {
    /// Opens `hip[:N]`, `cuda[:N]`, `cpu`, `emu[:TARGET]`, or `auto`: the first of these kinds that there is.
    pub fn open(name: &str) -> Result<Device> {
        let unknown = || Error::UnknownDevice(name.into());
        let index = |detail: Option<&str>| detail.unwrap_or("0").parse::<u32>().map_err(|_| unknown());
        #[allow(unused_variables, reason = "a full build leaves nothing out")]
        let left_out = |feature| Err::<Device, _>(Error::Unavailable { what: name.into(), feature });
        match name.split_once(':').map_or((name, None), |(kind, detail)| (kind, Some(detail))) {
            ("auto", None) => Device::open_first(),
            ("hip", detail) => Ok(Device::new(Arc::new(Hip::open(index(detail)?)?))),
            #[cfg(feature = "cuda")]
            ("cuda", detail) => Ok(Device::new(Arc::new(Cuda::open(index(detail)?)?))),
            #[cfg(not(feature = "cuda"))]
            ("cuda", _) => left_out("cuda"),
            ("cpu", None) => Ok(Device::new(crate::cpu::open()?)),
            #[cfg(feature = "emulator")]
            ("emu", target) => Device::emulator(target.unwrap_or(DEFAULT_EMULATED).parse()?, &Default::default()),
            #[cfg(not(feature = "emulator"))]
            ("emu", _) => left_out("emulator"),
            _ => Err(unknown()),
        }
    }

    /// Every device that there is, in the order in which `auto` tries them: AMD GPUs, NVIDIA GPUs, the CPU and the
    /// emulator of one target.
    pub fn all() -> Result<Vec<Device>> {
        let mut devices = Vec::new();
        for kind in ["hip", "cuda"] {
            for index in 0.. {
                match Device::open(&format!("{kind}:{index}")) {
                    Ok(device) => devices.push(device),
                    // A GPU that is too old to compile for must not hide the others.
                    Err(error) if is_unsupported(&error) => {}
                    Err(error) if is_absence(kind, &error) => break,
                    Err(error) => return Err(error),
                }
            }
        }
        for kind in ["cpu", "emu"] {
            match Device::open(kind) {
                Err(error) if is_absence(kind, &error) => {}
                opened => devices.push(opened?),
            }
        }
        Ok(devices)
    }

    /// Opens the emulator of an AMD GPU.
    #[cfg(feature = "emulator")]
    pub fn emulator(target: crate::Target, options: &crate::EmulatorOptions) -> Result<Device> {
        let not_amd = || DeviceError::NotEmulated { target, reason: "it is no AMD GPU".into() };
        let emulator = wavefit_emulator::Emulator::new(target.amd().ok_or_else(not_amd)?, options.clone())?;
        Ok(Device {
            step_limit: options.instruction_limit,
            checks_source: options.checks_source,
            ..Device::new(Arc::new(emulator))
        })
    }

    /// Opens a GPU through this HIP library, in place of the search for one.
    pub fn open_hip_library(library: &Path, index: u32) -> Result<Device> {
        Ok(Device::new(Arc::new(Hip::open_library(library, index)?)))
    }

    /// Opens a GPU through this CUDA driver library, in place of the system's.
    #[cfg(feature = "cuda")]
    pub fn open_cuda_library(library: &Path, index: u32) -> Result<Device> {
        Ok(Device::new(Arc::new(Cuda::open_library(library, index)?)))
    }

    /// With no device at all, the error is HIP's, which says where it was looked for.
    fn open_first() -> Result<Device> {
        let no_amd_gpu = match Device::open("hip") {
            Err(error) if is_absence("hip", &error) || is_unsupported(&error) => error,
            opened => return opened,
        };
        for kind in ["cuda", "cpu", "emu"] {
            match Device::open(kind) {
                Err(error) if is_absence(kind, &error) || is_unsupported(&error) => {}
                opened => {
                    let passed_over = (is_unsupported(&no_amd_gpu) || hip::has_driver()).then(|| Arc::new(no_amd_gpu));
                    return opened.map(|device| Device { passed_over, ..device });
                }
            }
        }
        Err(no_amd_gpu)
    }
}

fn is_unsupported(error: &Error) -> bool {
    matches!(error, Error::Device { error: DeviceError::Target(_) | DeviceError::TooOld { .. }, .. })
}

/// Whether an error says only that there is no such device, and not that one is broken.
fn is_absence(kind: &str, error: &Error) -> bool {
    // A library that the user named and that is not there is a mistake to report.
    let is_named =
        || std::env::var_os(format!("WAVEFIT_{}_LIBRARY", kind.to_uppercase())).is_some_and(|path| !path.is_empty());
    match error {
        Error::Unavailable { .. } => true,
        Error::Device { error: DeviceError::LibraryNotFound { .. }, .. } => !is_named(),
        Error::Device { error, .. } => matches!(error, DeviceError::NoGpu { .. } | DeviceError::NoSuchDevice { .. }),
        _ => false,
    }
}
