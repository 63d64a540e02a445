//! The command line's grammar.

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};
use wavefit::{Constant, Device, EmulatorOptions, Options, Target};

use crate::failure::{Failure, Outcome};
use crate::settings::Settings;

/// A JIT kernel compiler for AMD GPUs.
#[derive(Parser)]
#[command(name = "wavefit", version, args_override_self = true)]
pub enum Command {
    /// Compile a kernel and run it, or run one of a bundle (.wfb).
    Run(Run),
    /// Compile a kernel for a target, with no device.
    Compile(Compile),
    /// Check the code that `run` executes against the interpreter, and compare it with other launch shapes.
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
    pub code: CodeChoice,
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
    #[command(flatten)]
    pub libraries: Libraries,
}

#[derive(Args, Clone)]
pub struct Libraries {
    /// LLVM bitcode that defines the file's `extern` functions. It may be given once for each kind of target.
    #[arg(long, value_name = "FILE")]
    pub link: Vec<PathBuf>,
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
    /// On the emulator, stop at a race on global memory between waves or blocks.
    #[arg(long)]
    pub races: bool,
}

#[derive(Args)]
pub struct CodeChoice {
    #[command(flatten)]
    settings: Settings,
    /// Build the value that this call gives a scalar or a size into the code.
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub pin: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Emit {
    /// The file in the kernel language, one operation a line.
    Ir,
    /// The kernel's tasks, after the passes, in the kernel language.
    Tasks,
    /// The program of one thread of each task, as the back end is given it.
    Thread,
    /// The IR after each pass.
    Passes,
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
        options.checks_global_races = self.races;
        let device = Device::open(name)?;
        if let Some(reason) = device.passed_over() {
            let _ = writeln!(std::io::stderr(), "note: no AMD GPU can be used: {reason}");
        }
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

impl CodeChoice {
    /// For a command that launches nothing.
    pub fn refuse_verify(&self) -> Outcome {
        let problem = "`--verify` checks a launch, and this command makes none; try `wavefit compare`";
        if self.settings.0.verify { Err(Failure::Usage(problem.into())) } else { Ok(()) }
    }

    /// `values` are the scalars and the sizes that the call gives.
    pub fn options(&self, values: &[(String, Constant)]) -> Outcome<Options> {
        let mut options = self.settings.0.clone();
        for pin in &self.pin {
            let unknown =
                || Failure::Input(format!("`{pin}` cannot be pinned: the call gives no scalar or size of that name"));
            options.pinned.push(values.iter().find(|(name, _)| name == pin).ok_or_else(unknown)?.clone());
        }
        Ok(options)
    }
}
