//! What several tests need.

use std::path::{Path, PathBuf};

use wavefit::{Argument, Device, Kernel, Known, Module, Observer, Options, Shape, TaskLaunch};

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

/// All that a launch did.
#[derive(Default)]
pub struct Trace {
    pub shapes: Vec<Shape>,
    pub grids: Vec<[u32; 3]>,
    pub assembly: String,
    pub lines: Vec<String>,
    pub dropped: u64,
    pub atomics: u64,
}

impl Observer for Trace {
    fn launched(&mut self, launch: &TaskLaunch<'_>) {
        self.shapes.push(launch.code.shape());
        self.grids.push(launch.grid);
        self.assembly += &launch.code.assembly().unwrap();
        self.atomics += launch.executed.map_or(0, |executed| executed.atomics);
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
