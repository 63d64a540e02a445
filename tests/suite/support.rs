//! What several tests need.

use std::path::{Path, PathBuf};

use wavefit::{Argument, Code, Device, Kernel, Known, Module, Observer, Options, Shape, TaskLaunch};

/// One processor of each family.
pub const FAMILIES: [&str; 12] = [
    "gfx803", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1151", "gfx1201",
    "gfx1250",
];

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn example_path(name: &str) -> PathBuf {
    root().join(format!("examples/kernels/{name}.wf"))
}

pub fn parse(text: &str) -> Module {
    Module::parse("test.wf", text).unwrap_or_else(|error| panic!("{}", error.render()))
}

pub fn example(name: &str) -> Module {
    parse(&std::fs::read_to_string(example_path(name)).unwrap())
}

/// The example kernels, each with the sizes at which it is measured.
pub fn examples() -> Vec<(String, Module, Known)> {
    let sizes: serde_json::Value =
        serde_json::from_slice(&std::fs::read(root().join("examples/kernels/sizes.json")).unwrap()).unwrap();
    let known = |sizes: &serde_json::Value| {
        sizes
            .as_object()
            .unwrap()
            .iter()
            .fold(Known::new(), |known, (name, size)| known.size(name, size.as_u64().unwrap() as usize))
    };
    sizes.as_object().unwrap().iter().map(|(name, sizes)| (name.clone(), example(name), known(sizes))).collect()
}

pub fn emulator(target: &str) -> Device {
    Device::open(&format!("emu:{target}")).unwrap()
}

pub fn cpu() -> Device {
    Device::open("cpu").unwrap()
}

/// The device that the ignored tests run on.
pub fn hardware() -> Device {
    Device::open(&std::env::var("WAVEFIT_TEST_DEVICE").expect("WAVEFIT_TEST_DEVICE names a device")).unwrap()
}

pub fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

/// The only kernel of a text.
pub fn kernel(device: &Device, text: &str, options: &Options) -> Kernel {
    let module = parse(text);
    Kernel::new(device, &module, module.kernels().next().unwrap(), options)
        .unwrap_or_else(|error| panic!("{}", error.render()))
}

pub fn compile(module: &Module, target: &str, options: &Options, known: &Known) -> wavefit::Result<Code> {
    wavefit::compile(module, module.kernels().next().unwrap(), target.parse().unwrap(), options, known)
}

/// Snapshots hold one release's output, since another may allocate registers differently.
pub fn require_snapshot_llvm() {
    let (major, minor, _) = wavefit_amdgpu::llvm::version();
    assert_eq!((major, minor), (22, 1), "the snapshots are of LLVM 22.1");
}

pub fn llvm_tool(name: &str) -> PathBuf {
    let from_config = || {
        let output = std::process::Command::new("llvm-config-22")
            .arg("--bindir")
            .output()
            .expect("this test needs LLVM's tools");
        PathBuf::from(String::from_utf8(output.stdout).unwrap().trim())
    };
    std::env::var_os("LLVM_SYS_221_PREFIX")
        .map_or_else(from_config, |prefix| PathBuf::from(prefix).join("bin"))
        .join(name)
}

/// Runs a program that `scripts/setup --tests` installs on a file of these bytes, and gives its output.
pub fn run_tool(program: &str, arguments: &[&str], input: &[u8]) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("input"), input).unwrap();
    let installed = Some(root().join(".tools/venv/bin").join(program)).filter(|path| path.exists());
    let mut command = std::process::Command::new(installed.unwrap_or(program.into()));
    let output = command.current_dir(&folder).args(arguments).arg("input").output();
    let output = output.unwrap_or_else(|error| panic!("this test needs {program}: {error}"));
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if output.status.success() { Ok(out) } else { Err(errors) }
}

pub const LANGUAGE_FILES: [&str; 8] =
    ["expressions", "statements", "tasks", "blocks", "views", "arrays", "structs", "rounds"];

/// The text and the kernels of a file of `tests/language/`.
pub fn language_file(name: &&str) -> (String, Module) {
    let text = std::fs::read_to_string(root().join(format!("tests/language/{name}.wf"))).unwrap();
    let module = parse(&text);
    (text, module)
}

/// All that a launch did.
#[derive(Default)]
pub struct Trace {
    pub shapes: Vec<Shape>,
    pub grids: Vec<[u32; 3]>,
    pub widths: Vec<u32>,
    pub assembly: String,
    pub lines: Vec<String>,
    pub dropped: u64,
    pub atomics: u64,
    pub instructions: u64,
    pub waits: u64,
}

impl Observer for Trace {
    fn launched(&mut self, launch: &TaskLaunch<'_>) {
        self.shapes.push(launch.code.shape());
        self.grids.push(launch.grid);
        self.widths.push(launch.code.width());
        self.assembly += &launch.code.assembly().unwrap_or_default();
        self.atomics += launch.executed.map_or(0, |executed| executed.atomics);
        self.instructions += launch.executed.map_or(0, |executed| executed.instructions);
    }

    fn waited(&mut self) {
        self.waits += 1;
    }

    fn printed(&mut self, line: &str) {
        self.lines.push(line.into());
    }

    fn dropped_prints(&mut self, count: u64) {
        self.dropped += count;
    }
}

#[track_caller]
pub fn trace(kernel: &Kernel, arguments: &[Argument<'_>]) -> Trace {
    let mut trace = Trace::default();
    if let Err(error) = kernel.launch_observed(arguments, &mut trace) {
        panic!("{kernel:?}: {}", error.render());
    }
    trace
}
