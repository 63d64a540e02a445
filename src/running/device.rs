//! Opening a device, and making arrays on it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use wavefit_runtime::driver::Driver;
use wavefit_runtime::hip::Hip;

use crate::{Array, DeviceError, DeviceInfo, Element, Error, Grain, Result, Scalar};

/// What `emu` emulates.
#[cfg(feature = "emulator")]
const DEFAULT_EMULATED: &str = "gfx942";

/// A GPU, or the emulator. Cloning it is cheap, and it can be used from many threads.
#[derive(Clone)]
pub struct Device {
    pub(crate) driver: Arc<dyn Driver>,
    /// The steps after which a kernel's host loop counts as a runaway.
    pub(crate) step_limit: u64,
}

impl Device {
    /// Opens `hip[:N]`, `cuda[:N]`, `cpu`, `emu[:TARGET]`, or `auto`: the first GPU if there is one, else the CPU.
    pub fn open(name: &str) -> Result<Device> {
        let unknown = || Error::UnknownDevice(name.into());
        let left_out = |feature| Err(Error::Unavailable { what: name.into(), feature });
        match name.split_once(':').map_or((name, None), |(kind, detail)| (kind, Some(detail))) {
            ("auto", None) => match Hip::open(0) {
                // A library that the user named and that is not there is a mistake to report, not a lack of a GPU.
                Err(DeviceError::LibraryNotFound { .. })
                    if std::env::var_os("WAVEFIT_HIP_LIBRARY").is_none_or(|named| named.is_empty()) =>
                {
                    Device::open("emu")
                }
                Err(DeviceError::NoGpu { .. }) => Device::open("emu"),
                opened => Ok(Device::gpu(opened?)),
            },
            ("hip", index) => Ok(Device::gpu(Hip::open(index.unwrap_or("0").parse().map_err(|_| unknown())?)?)),
            #[cfg(feature = "emulator")]
            ("emu", target) => Device::emulator(target.unwrap_or(DEFAULT_EMULATED).parse()?, &Default::default()),
            #[cfg(not(feature = "emulator"))]
            ("emu", _) => left_out("emulator"),
            ("cpu", None) => Ok(Device { driver: crate::cpu::open()?, step_limit: u64::MAX }),
            ("cuda", _) => left_out("cuda"),
            _ => Err(unknown()),
        }
    }

    /// Opens the emulator of an AMD GPU.
    #[cfg(feature = "emulator")]
    pub fn emulator(target: crate::Target, options: &crate::EmulatorOptions) -> Result<Device> {
        let not_amd = || DeviceError::NotEmulated { target, reason: "it is no AMD GPU".into() };
        let emulator = wavefit_emulator::Emulator::new(target.amd().ok_or_else(not_amd)?, options.clone())?;
        Ok(Device { driver: Arc::new(emulator), step_limit: options.instruction_limit })
    }

    /// Opens a GPU through this HIP library, in place of the search for one.
    pub fn open_hip_library(library: &Path, index: u32) -> Result<Device> {
        Ok(Device::gpu(Hip::open_library(library, index)?))
    }

    fn gpu(hip: Hip) -> Device {
        Device { driver: Arc::new(hip), step_limit: u64::MAX }
    }

    /// What it is.
    pub fn info(&self) -> &DeviceInfo {
        self.driver.info()
    }

    /// Waits for every launch, and reports one that failed.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.driver.synchronize()?)
    }

    /// A row-major array with unspecified contents.
    pub fn allocate(&self, ty: Scalar, shape: &[usize]) -> Result<Array> {
        Ok(Array(wavefit_runtime::Array::allocate(&self.driver, ty, shape)?))
    }

    /// A row-major array of zeros.
    pub fn zeros(&self, ty: Scalar, shape: &[usize]) -> Result<Array> {
        let array = self.allocate(ty, shape)?;
        array.0.clear()?;
        Ok(array)
    }

    /// A row-major array of these values.
    pub fn upload<T: Element>(&self, values: &[T], shape: &[usize]) -> Result<Array> {
        let array = self.allocate(T::TYPE, shape)?;
        array.copy_from(values).map(|()| array)
    }

    /// A row-major array of these little-endian bytes, for the types that Rust lacks.
    pub fn upload_bytes(&self, ty: Scalar, bytes: &[u8], shape: &[usize]) -> Result<Array> {
        let array = self.allocate(ty, shape)?;
        array.copy_from_bytes(bytes).map(|()| array)
    }

    /// An array in memory that the caller owns. `address` is that of the element with all indices zero, and the
    /// strides count elements. Where the memory's grain is in doubt, [`Grain::Fine`] is always right.
    ///
    /// # Safety
    /// The bytes from its lowest element to its highest are memory that this device can access, until the array and
    /// its views are dropped and the launches that use them have ended.
    #[allow(unsafe_code, reason = "it only hands the caller's promise on")]
    pub unsafe fn borrow(
        &self,
        address: u64,
        ty: Scalar,
        shape: &[usize],
        strides: &[isize],
        grain: Grain,
    ) -> Result<Array> {
        // SAFETY: the caller makes the same promise.
        Ok(Array(unsafe { wavefit_runtime::Array::borrow(&self.driver, address, ty, shape, strides, grain) }?))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(out)
    }
}
