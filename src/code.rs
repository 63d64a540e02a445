//! Compiled code to look at, and compiling with no device.

use std::sync::Arc;
use std::time::Instant;

use wavefit_amdgpu::{CodeObject, Listing};
use wavefit_compiler::Program;
use wavefit_ir::Given;

use crate::{
    Constant, DeviceError, KernelErrorKind, Module, Options, Resources, Result, Scalar, Shape, Signature, Stages,
    Target,
};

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

    /// The bits of the parameters and then the sizes.
    fn inputs(&self, signature: &Signature) -> wavefit_ir::Result<Vec<Option<u64>>> {
        let names =
            signature.parameters.iter().map(|parameter| &parameter.name).chain(&signature.sizes).map(String::as_str);
        let mut inputs = vec![None; names.clone().count()];
        for (name, value) in &self.0 {
            let place = names.clone().position(|own| own == name);
            let place =
                place.ok_or_else(|| KernelErrorKind::unknown("parameter or size", name, names.clone()).at(None))?;
            match signature.parameters.get(place) {
                Some(parameter) => signature
                    .check(parameter, Given { ty: value.ty(), shape: None })
                    .map_err(|error| KernelErrorKind::Argument(error).at(None))?,
                None if value.ty() == Scalar::I64 && value.to_i64() >= 0 => {}
                None => return Err(KernelErrorKind::failed(format!("the size `{name}` cannot be {value:?}")).at(None)),
            }
            inputs[place] = Some(value.bits());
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
    let choices = wavefit_runtime::predict(program.plan(), &known.inputs(&program.plan().signature)?, options.shape)?;
    let passes = start.elapsed();

    let variants: Vec<_> = choices.iter().map(|choice| (choice.task, choice.variant)).collect();
    let mut compiled = program.compile(&variants, false)?;
    compiled.stages.passes = passes;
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

    /// The LLVM IR that went into code generation. It is made again, since few callers want it kept.
    pub fn llvm_ir(&self) -> Result<String> {
        Ok(self.program.compile(&self.variants, true)?.llvm_ir.unwrap_or_default())
    }
}
