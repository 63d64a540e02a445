//! What the tests and the benchmark share: LLVM's tools, and a device with typed buffers.

#![allow(dead_code, reason = "the benchmark uses only a part")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::{env, fmt, fs};

use wavefit_amdgpu::{Processor, Target};
use wavefit_emulator::{Emulator, EmulatorOptions};
use wavefit_runtime::driver::{DeviceError, Dispatch, Driver, Executed, LoadedModule};

/// A target at one wave size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Chip {
    pub name: &'static str,
    pub lanes: u32,
}

pub const fn chip(name: &'static str, lanes: u32) -> Chip {
    Chip { name, lanes }
}

pub const GFX942: Chip = chip("gfx942", 64);
pub const GFX1100: Chip = chip("gfx1100", 32);

impl Chip {
    pub fn target(self) -> Target {
        self.name.parse().unwrap()
    }

    pub fn processor(self) -> &'static Processor {
        self.target().processor()
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} with {} lanes", self.name, self.lanes)
    }
}

static LLVM_TOOLS: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("LLVM_SYS_221_PREFIX") {
    Some(prefix) => Path::new(&prefix).join("bin"),
    None => {
        let output = Command::new("llvm-config-22").arg("--bindir").output();
        let output = output.expect("the tests need LLVM 22: set LLVM_SYS_221_PREFIX, or put llvm-config-22 on PATH");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }
});

fn run_tool(tool: &str, arguments: &[&str], folder: &Path) {
    let path = LLVM_TOOLS.join(tool);
    let output = Command::new(&path).args(arguments).current_dir(folder).output();
    let output = output.unwrap_or_else(|error| panic!("the tests need {}: {error}", path.display()));
    assert!(output.status.success(), "{tool} {arguments:?}:\n{}", String::from_utf8_lossy(&output.stderr));
}

/// Compiles HIP for the device alone. It may include the files of `tests/hip`.
pub fn compile_hip(chip: Chip, source: &str, flags: &[&str]) -> Vec<u8> {
    let processor = chip.processor();
    // What the kernels call a wave is what `ds_bpermute` reaches.
    let wave = if processor.permutes_across_halves() { chip.lanes } else { 32 };
    let (architecture, wave) = (format!("--offload-arch={}", chip.name), format!("-DWAVE={wave}"));
    let version = format!("-mcode-object-version={}", processor.code_object_version());
    let lanes = if chip.lanes == 64 { "-mwavefrontsize64" } else { "-mno-wavefrontsize64" };
    let mut arguments = vec!["-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib"];
    arguments.extend(["-O3", "-munsafe-fp-atomics", "-I", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/hip")]);
    arguments.extend([&architecture, &wave, &version, lanes, "source", "-o", "image"]);
    if processor.generation() == 11 {
        // This clang makes pairs that the emulator refuses.
        arguments.extend(["-mllvm", "-amdgpu-enable-vopd=0"]);
    }
    arguments.extend(flags);
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("source"), source).unwrap();
    run_tool("clang", &arguments, folder.path());
    fs::read(folder.path().join("image")).unwrap()
}

/// Assembles a kernel `test` that takes one 8-byte argument, and starts with its address in `s[0:1]`.
/// It has 32 vector registers by default. `directives` are more lines for its descriptor, without their `.amdhsa_`.
pub fn assemble(chip: Chip, directives: &[&str], code: &str) -> Vec<u8> {
    let mut lines = vec!["user_sgpr_kernarg_segment_ptr 1", "next_free_sgpr 32"];
    let has = |name| directives.iter().any(|line| line.starts_with(name));
    lines.extend((!has("next_free_vgpr")).then_some("next_free_vgpr 32"));
    lines.extend(
        (["gfx90a", "gfx942", "gfx950"].contains(&chip.name) && !has("accum_offset")).then_some("accum_offset 28"),
    );
    lines.extend(directives);
    let directives: String = lines.iter().map(|line| format!(".amdhsa_{line}\n")).collect();
    let source = format!(
        ".text\n.globl test\n.p2align 8\n.type test,@function\ntest:\n{code}\n.Lend:\n.size test, .Lend-test
        .rodata\n.p2align 6\n.amdhsa_kernel test\n{directives}.end_amdhsa_kernel
        .amdgpu_metadata
        {{amdhsa.version: [1, 2], amdhsa.kernels: [{{.name: test, .symbol: test.kd, .kernarg_segment_size: 16,
          .args: [{{.offset: 0, .size: 8, .value_kind: by_value}}], .kernarg_segment_align: 8,
          .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: {lanes}, .sgpr_count: 32,
          .vgpr_count: 32, .max_flat_workgroup_size: 256}}]}}
        .end_amdgpu_metadata\n",
        lanes = chip.lanes
    );
    let (processor, lanes) = (format!("-mcpu={}", chip.name), format!("-mattr=+wavefrontsize{}", chip.lanes));
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("source"), source).unwrap();
    let arguments = ["-triple=amdgcn-amd-amdhsa", &processor, &lanes, "-filetype=obj", "source", "-o", "object"];
    run_tool("llvm-mc", &arguments, folder.path());
    run_tool("ld.lld", &["-shared", "object", "-o", "image"], folder.path());
    fs::read(folder.path().join("image")).unwrap()
}

/// A number that travels to and from a device.
pub trait Plain: Copy {
    fn to_bytes(self) -> Vec<u8>;
    fn from_bytes(bytes: &[u8]) -> Self;
}

macro_rules! plain {
    ($($type:ty)*) => {$(
        impl Plain for $type {
            fn to_bytes(self) -> Vec<u8> {
                self.to_le_bytes().into()
            }
            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_le_bytes(bytes.try_into().unwrap())
            }
        }
    )*};
}

plain!(u8 i8 u16 i16 u32 i32 u64 i64 f32 f64 half::f16 half::bf16);

/// Lays a kernel's arguments out, each at its natural alignment.
#[macro_export]
macro_rules! arguments {
    ($($argument:expr),*) => {{
        let mut bytes = Vec::<u8>::new();
        $(
            let argument = $crate::support::Plain::to_bytes($argument);
            bytes.resize(bytes.len().next_multiple_of(argument.len()), 0);
            bytes.extend(argument);
        )*
        bytes
    }};
}

/// An emulator with one module loaded.
pub struct Device {
    pub chip: Chip,
    pub emulator: Emulator,
    pub module: Arc<dyn LoadedModule>,
}

impl Device {
    pub fn new(chip: Chip, image: &[u8]) -> Self {
        Self::with_options(chip, image, |_| {})
    }

    pub fn with_options(chip: Chip, image: &[u8], change: impl FnOnce(&mut EmulatorOptions)) -> Self {
        let mut options = EmulatorOptions::default();
        change(&mut options);
        let emulator = Emulator::new(chip.target(), options).unwrap();
        Device { chip, module: emulator.load(image).unwrap(), emulator }
    }

    pub fn upload<T: Plain>(&self, values: &[T]) -> u64 {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_bytes()).collect();
        let address = self.emulator.allocate(bytes.len() as u64).unwrap();
        // SAFETY: the emulator checks every address.
        unsafe { self.emulator.write(address, &bytes) }.unwrap();
        address
    }

    pub fn zeros<T: Plain + Default>(&self, count: usize) -> u64 {
        self.upload(&vec![T::default(); count])
    }

    pub fn download<T: Plain>(&self, address: u64, count: usize) -> Vec<T> {
        let mut bytes = vec![0; count * size_of::<T>()];
        // SAFETY: the emulator checks every address.
        unsafe { self.emulator.read(address, &mut bytes) }.unwrap();
        bytes.chunks(size_of::<T>()).map(T::from_bytes).collect()
    }

    pub fn dispatch(&self, kernel: &str, dispatch: &Dispatch<'_>) -> Result<Executed, DeviceError> {
        let function = self.module.clone().function(kernel)?;
        // SAFETY: the emulator checks every access.
        unsafe { function.launch(dispatch) }.map(Option::unwrap)
    }

    pub fn launch(&self, kernel: &str, blocks: u32, threads: u32, arguments: &[u8]) -> Result<Executed, DeviceError> {
        self.dispatch(
            kernel,
            &Dispatch { grid: [blocks, 1, 1], block: [threads, 1, 1], items: None, dynamic_lds_bytes: 0, arguments },
        )
    }

    /// A launch in two dimensions that must succeed.
    pub fn run(&self, kernel: &str, grid: [usize; 2], block: [u32; 2], arguments: &[u8]) -> Executed {
        let (grid, block) = ([grid[0] as u32, grid[1] as u32, 1], [block[0], block[1], 1]);
        let executed = self.dispatch(kernel, &Dispatch { grid, block, items: None, dynamic_lds_bytes: 0, arguments });
        executed.unwrap_or_else(|error| panic!("{}: {error}", self.chip))
    }
}
