//! Compiled code to look at.

use std::sync::Arc;

use wavefit_amdgpu::CodeObject;
use wavefit_ir::plan::{Plan, Variant};

use crate::{DeviceError, Error, Resources, Result, Shape, Target};

/// One variant of one task, in the image that a device loads. Every figure is read back from that image.
#[derive(Clone, Debug)]
pub struct TaskCode {
    pub(crate) image: Arc<[u8]>,
    pub(crate) target: Target,
    pub(crate) symbol: String,
    pub(crate) variant: Variant,
    mapping: Arc<[String]>,
    obstacles: Arc<[String]>,
}

impl TaskCode {
    pub(crate) fn new(
        image: &Arc<[u8]>,
        target: Target,
        symbol: String,
        plan: &Plan,
        (task, variant): (usize, Variant),
    ) -> TaskCode {
        let (own, mut obstacles) = (&plan.tasks[task], plan.tasks[task].obstacles.clone());
        obstacles.extend(plan.passed_over(task, variant).map(String::from));
        TaskCode {
            image: Arc::clone(image),
            target,
            symbol,
            variant,
            mapping: own.mapping[..].into(),
            obstacles: obstacles.into(),
        }
    }

    /// How it differs from its loop as written, a sentence for each step. The wording may change.
    pub fn mapping(&self) -> &[String] {
        &self.mapping
    }

    /// What stopped a better mapping, a sentence for each cause. The wording may change.
    pub fn obstacles(&self) -> &[String] {
        &self.obstacles
    }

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

    /// The image that holds it: an ELF file for an AMD GPU, a SPIR-V module, or PTX.
    pub fn code_object(&self) -> &[u8] {
        &self.image
    }

    /// Its registers, memory and occupancy. Only code for an AMD processor has them; a driver settles those of others.
    pub fn resources(&self) -> Result<Resources> {
        self.read("resource figures", |object, kernel| Ok(kernel.resources(object.target.processor())))
    }

    /// How many instructions it has, padding left out.
    #[cfg(feature = "jit")]
    pub fn instruction_count(&self) -> Result<u32> {
        Ok(self.listing()?.instruction_count())
    }

    /// Its disassembly, or for an NVIDIA GPU its PTX.
    #[cfg(feature = "jit")]
    pub fn assembly(&self) -> Result<String> {
        self.ptx().map_or_else(|| Ok(self.listing()?.to_string()), |ptx| Ok(ptx.into()))
    }

    #[cfg(feature = "jit")]
    fn ptx(&self) -> Option<&str> {
        let text = str::from_utf8(&self.image).ok()?;
        let entry = &text[text.find(&format!(".visible .entry {}(", self.symbol))?..];
        Some(&entry[..entry.find("\n}\n")? + 3])
    }

    #[cfg(feature = "jit")]
    fn listing(&self) -> Result<wavefit_amdgpu::Listing> {
        self.read("machine code", |object, kernel| Ok(object.listing(kernel)?))
    }

    fn read<T>(
        &self,
        what: &'static str,
        read: impl FnOnce(&CodeObject, &wavefit_amdgpu::Kernel) -> std::result::Result<T, DeviceError>,
    ) -> Result<T> {
        self.target.amd().ok_or(Error::NotKnown { what, target: self.target })?;
        let object = CodeObject::parse(&self.image).map_err(DeviceError::from)?;
        let kernel =
            object.kernel(&self.symbol).ok_or_else(|| DeviceError::NoSuchFunction { symbol: self.symbol.clone() })?;
        Ok(read(&object, kernel)?)
    }
}
