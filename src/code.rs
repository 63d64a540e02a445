//! Compiled code to look at.

use std::sync::Arc;

use wavefit_amdgpu::CodeObject;

use crate::{DeviceError, Resources, Result, Shape, Target};

/// One variant of one task, in a linked code object. Every figure is read back from that object.
#[derive(Clone, Debug)]
pub struct TaskCode {
    pub(crate) image: Arc<[u8]>,
    pub(crate) target: Target,
    pub(crate) symbol: String,
    pub(crate) variant: wavefit_ir::plan::Variant,
}

impl TaskCode {
    /// Its name in the code object.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }

    /// What it was compiled for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// How it covers its range: the most general of its axes' shapes.
    pub fn shape(&self) -> Shape {
        self.variant.shape()
    }

    /// The threads of a block along x, y and z.
    pub fn block(&self) -> [u32; 3] {
        self.variant.block
    }

    /// The neighbouring iterations that a thread takes.
    pub fn width(&self) -> u32 {
        self.variant.width
    }

    /// The ELF file that holds it.
    pub fn code_object(&self) -> &[u8] {
        &self.image
    }

    /// Its registers, memory and occupancy.
    pub fn resources(&self) -> Result<Resources> {
        self.read(|object, kernel| Ok(kernel.resources(object.target.processor())))
    }

    /// How many instructions it has, padding left out.
    #[cfg(feature = "jit")]
    pub fn instruction_count(&self) -> Result<u32> {
        Ok(self.listing()?.instruction_count())
    }

    /// Its disassembly.
    #[cfg(feature = "jit")]
    pub fn assembly(&self) -> Result<String> {
        Ok(self.listing()?.to_string())
    }

    #[cfg(feature = "jit")]
    fn listing(&self) -> Result<wavefit_amdgpu::Listing> {
        self.read(|object, kernel| Ok(object.listing(kernel)?))
    }

    fn read<T>(
        &self,
        read: impl FnOnce(&CodeObject, &wavefit_amdgpu::Kernel) -> std::result::Result<T, DeviceError>,
    ) -> Result<T> {
        let object = CodeObject::parse(&self.image).map_err(DeviceError::from)?;
        let kernel =
            object.kernel(&self.symbol).ok_or_else(|| DeviceError::NoSuchFunction { symbol: self.symbol.clone() })?;
        Ok(read(&object, kernel)?)
    }
}
