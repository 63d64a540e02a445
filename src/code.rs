//! Compiled code to look at, and compiling with no device.

use std::sync::Arc;
use std::time::Instant;

use wavefit_amdgpu::{CodeObject, Listing};
use wavefit_compiler::Program;

use crate::{Constant, DeviceError, Module, Options, Resources, Result, Shape, Signature, Stages, Target};

/// One variant of one task, in a linked code object. Every figure is read back from that object.
#[derive(Clone, Debug)]
pub struct TaskCode {
    pub(crate) image: Arc<[u8]>,
    pub(crate) symbol: String,
    pub(crate) variant: wavefit_ir::plan::Variant,
}

impl TaskCode {
    /// Its name in the code object.
    pub fn symbol(&self) -> &str {
        &self.symbol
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
    pub fn instruction_count(&self) -> Result<u32> {
        Ok(self.listing()?.instruction_count())
    }

    /// Its disassembly.
    pub fn assembly(&self) -> Result<String> {
        Ok(self.listing()?.to_string())
    }

    fn listing(&self) -> Result<Listing> {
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

/// The sizes and scalar arguments that [`compile`] is to build for.
#[derive(Clone, Debug, Default)]
pub struct Known(Vec<(String, Constant)>);

impl Known {
    /// Nothing, which gives the variants that suit any launch.
    pub fn new() -> Known {
        Known::default()
    }

    /// Adds a size. Arrays whose sizes are all known are taken to be row-major and apart.
    pub fn size(self, name: &str, length: usize) -> Known {
        self.scalar(name, i64::try_from(length).unwrap_or(i64::MAX))
    }

    /// Adds a scalar argument. It counts only where a range follows from it, and is not built into the code.
    pub fn scalar(mut self, name: &str, value: impl Into<Constant>) -> Known {
        self.0.push((name.into(), value.into()));
        self
    }

    /// The bits of the parameters and then the sizes. A pinned size is a constant by now.
    fn inputs(&self, signature: &Signature, options: &Options) -> wavefit_ir::Result<Vec<Option<u64>>> {
        let mut inputs = vec![None; signature.parameters.len() + signature.sizes.len()];
        for (name, value) in self.0.iter().filter(|known| !options.pinned.contains(known)) {
            inputs[signature.place_of(name, *value)?] = Some(value.bits());
        }
        Ok(inputs)
    }
}

/// A kernel's tasks in one code object, from [`compile`].
#[derive(Clone, Debug)]
pub struct Code {
    program: Program,
    image: Arc<[u8]>,
    variants: Vec<(usize, wavefit_ir::plan::Variant)>,
    tasks: Vec<(TaskCode, Option<[u32; 3]>)>,
    stages: Stages,
}

/// Compiles exactly the variants that a launch with the known sizes would pick. It needs no device and no ROCm.
pub fn compile(module: &Module, kernel: &str, target: Target, options: &Options, known: &Known) -> Result<Code> {
    let start = Instant::now();
    let program = Program::new(module, kernel, target, options)?;
    let choices = wavefit_runtime::predict(program.plan(), &known.inputs(&program.plan().signature, options)?)?;
    let passes = start.elapsed();

    let variants: Vec<_> = choices.iter().map(|choice| (choice.task, choice.variant)).collect();
    let mut compiled = program.compile(&variants)?;
    compiled.stages += Stages::of_passes(passes);
    let image: Arc<[u8]> = compiled.image.into();
    let tasks = choices.iter().zip(compiled.entries).map(|(choice, entry)| {
        (TaskCode { image: Arc::clone(&image), symbol: entry.symbol, variant: choice.variant }, choice.grid)
    });
    Ok(Code { tasks: tasks.collect(), program, image, variants, stages: compiled.stages })
}

impl Code {
    /// The linked ELF file.
    pub fn code_object(&self) -> &[u8] {
        &self.image
    }

    /// Each task, with its grid in blocks along x, y and z where that is known. One whose range is empty has no code.
    pub fn tasks(&self) -> impl Iterator<Item = (&TaskCode, Option<[u32; 3]>)> {
        self.tasks.iter().map(|(code, grid)| (code, *grid))
    }

    /// Where the time of compiling went.
    pub fn stages(&self) -> Stages {
        self.stages
    }

    /// The tasks in the kernel language, each as a kernel of its own.
    pub fn tasks_ir(&self) -> String {
        self.program.tasks_text()
    }

    /// The LLVM IR that went into code generation, a module for each task. It is made again, since few callers want it kept.
    pub fn llvm_ir(&self) -> Result<String> {
        Ok(self.program.llvm_ir(&self.variants)?.join("\n"))
    }
}
