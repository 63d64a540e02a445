//! The command line's grammar.

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};
use wavefit::{Constant, Device, EmulatorOptions, Options, Pass, Shape, Target};

use crate::failure::{Failure, Outcome};

/// A JIT kernel compiler for AMD GPUs.
#[derive(Parser)]
#[command(name = "wavefit", version, args_override_self = true)]
pub enum Command {
    /// Compile a kernel and run it, or run one of a bundle (.wfb).
    Run(Run),
    /// Compile a kernel for a target, with no device.
    Compile(Compile),
    /// Run a kernel in each launch shape, check it against the interpreter, and compare the code.
    Compare(Compare),
    /// List the targets.
    Targets,
    #[command(flatten)]
    Devices(crate::devices::Command),
    #[command(flatten)]
    Bundles(crate::bundles::Command),
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub kernel: KernelChoice,
    #[command(flatten)]
    pub device: DeviceChoice,
    #[command(flatten)]
    pub code: CodeChoice,
    /// Write each `mut` array to DIR/NAME.npy.
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Write one JSON object; what the kernel prints goes to standard error.
    #[arg(long)]
    pub json: bool,
    /// The room for what one launch of a task prints [default: 4194304].
    #[arg(long, value_name = "BYTES")]
    pub print_buffer: Option<u64>,
}

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    pub kernel: KernelChoice,
    /// A target ID, such as gfx942, gfx90a:xnack-, amdgcnspirv or sm_90.
    #[arg(long)]
    pub target: String,
    /// What to write [default: hsaco, spirv or ptx, as the target has it].
    #[arg(long, value_enum, value_name = "KIND")]
    pub emit: Option<Emit>,
    /// Where to write it. Without this, text goes to standard output, and a code object is only reported on.
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub code: CodeChoice,
    /// Write one JSON object.
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Compare {
    #[command(flatten)]
    pub kernel: KernelChoice,
    #[command(flatten)]
    pub device: DeviceChoice,
    #[command(flatten)]
    pub semantics: Semantics,
}

#[derive(Args)]
pub struct KernelChoice {
    /// A file in the kernel language.
    pub file: PathBuf,
    /// A parameter: a number, a .npy file, or zeros:SHAPE, ones:SHAPE or random:SHAPE with a shape such as 64x48.
    /// `compile` takes sizes instead, such as n=1048576.
    #[arg(value_name = "NAME=VALUE", value_parser = binding)]
    pub bindings: Vec<(String, String)>,
    /// Which kernel, where the file has several.
    #[arg(long)]
    pub kernel: Option<String>,
}

#[derive(Args)]
pub struct DeviceChoice {
    /// auto, hip[:N], cuda[:N], cpu or emu[:TARGET].
    #[arg(long, default_value = "auto")]
    pub device: String,
    /// On the emulator, shuffle the order of blocks and waves by this seed.
    #[arg(long, value_name = "SEED")]
    pub shuffle: Option<u64>,
    /// On the emulator, the instructions after which a block counts as a runaway.
    #[arg(long, value_name = "N", default_value_t = EmulatorOptions::default().instruction_limit)]
    pub instruction_limit: u64,
}

/// The options that can change a kernel's results.
#[derive(Args)]
pub struct Semantics {
    /// Allow approximate math, reordering, and f32 subnormals flushed to zero.
    #[arg(long)]
    pub fast_math: bool,
    /// Never round a * b + c once.
    #[arg(long)]
    pub no_fuse: bool,
    /// Test every index.
    #[arg(long)]
    pub checked: bool,
    /// The lanes of a wave, if not the target's own number.
    #[arg(long, value_name = "LANES")]
    pub wave_size: Option<u32>,
}

#[derive(Args)]
pub struct CodeChoice {
    #[command(flatten)]
    pub semantics: Semantics,
    /// The leanest launch shape allowed.
    #[arg(long, value_enum, default_value_t = ShapeName::Exact)]
    pub shape: ShapeName,
    /// Leave the amdgpu-no-* attributes off, to see what they buy.
    #[arg(long)]
    pub no_attributes: bool,
    /// The most iterations that one thread may take together. 1 turns wide accesses off.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub width: Option<u32>,
    /// Leave an optimisation out, to see what it buys.
    #[arg(long, value_enum, value_name = "PASS", value_delimiter = ',')]
    pub without: Vec<PassName>,
    /// Build the value that this call gives a scalar or a size into the code.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub pin: Vec<String>,
    /// Have the first arguments preloaded into registers, on the chips that can.
    #[arg(long)]
    pub preload: bool,
    /// Neither read nor write the cache of compiled code.
    #[arg(long)]
    pub no_cache: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ShapeName {
    Loop,
    Guard,
    Exact,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PassName {
    Narrow,
    Hoist,
    Reduce,
    Merge,
    ShortBlocks,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Emit {
    /// The file in the kernel language, one operation a line.
    Ir,
    /// The kernel's tasks, after the passes, in the kernel language.
    Tasks,
    /// LLVM IR.
    Llvm,
    /// The disassembly of the code object.
    Asm,
    /// One code object with all the tasks, for an AMD processor.
    Hsaco,
    /// One SPIR-V module with all the tasks, for amdgcnspirv.
    Spirv,
    /// PTX with all the tasks, for an NVIDIA GPU.
    Ptx,
}

pub fn binding(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

impl DeviceChoice {
    pub fn open(&self) -> wavefit::Result<Device> {
        self.open_named(&self.device)
    }

    fn open_named(&self, name: &str) -> wavefit::Result<Device> {
        let mut options = EmulatorOptions::default();
        (options.shuffle_seed, options.instruction_limit) = (self.shuffle, self.instruction_limit);
        let device = Device::open(name)?;
        if device.info().emulated { Device::emulator(device.info().target, &options) } else { Ok(device) }
    }

    /// As `open`, for a command that reads AMD code: `auto` falls back to the emulator.
    pub fn open_amd(&self) -> wavefit::Result<Device> {
        let device = self.open()?;
        if self.device == "auto" && device.info().target.amd().is_none() { self.open_named("emu") } else { Ok(device) }
    }

    /// Where a kernel ran, in words.
    pub fn describe(&self, device: &Device) -> String {
        let info = device.info();
        match (info.emulated, self.device == "auto") {
            (true, true) => format!("the emulator ({}), as no AMD GPU was found", info.id),
            (true, false) => format!("the emulator ({})", info.id),
            (false, true) if info.target == Target::CPU => format!("the CPU ({}), as no GPU was found", info.name),
            (false, _) if info.target == Target::CPU => format!("the CPU ({})", info.name),
            (false, _) => format!("{} ({}, {})", info.name, info.id, info.target),
        }
    }
}

impl Semantics {
    pub fn options(&self) -> Options {
        let mut options = Options::default();
        (options.fast_math, options.fuse, options.checked, options.wave_size) =
            (self.fast_math, !self.no_fuse, self.checked, self.wave_size);
        options
    }
}

impl CodeChoice {
    /// `values` are the scalars and the sizes that the call gives.
    pub fn options(&self, values: &[(String, Constant)]) -> Outcome<Options> {
        let mut options = self.semantics.options();
        (options.attributes, options.preload, options.cache) = (!self.no_attributes, self.preload, !self.no_cache);
        options.width = self.width.unwrap_or(options.width);
        options.without.extend(self.without.iter().map(|pass| match pass {
            PassName::Narrow => Pass::Narrow,
            PassName::Hoist => Pass::Hoist,
            PassName::Reduce => Pass::Reduce,
            PassName::Merge => Pass::Merge,
            PassName::ShortBlocks => Pass::ShortBlocks,
        }));
        for pin in &self.pin {
            let unknown =
                || Failure::Input(format!("`{pin}` cannot be pinned: the call gives no scalar or size of that name"));
            options.pinned.push(values.iter().find(|(name, _)| name == pin).ok_or_else(unknown)?.clone());
        }
        options.shape = match self.shape {
            ShapeName::Loop => Shape::Loop,
            ShapeName::Guard => Shape::Guard,
            ShapeName::Exact => Shape::Exact,
        };
        Ok(options)
    }
}
