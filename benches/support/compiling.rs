//! The example kernels, and compiling a source text with the time of each stage.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use wavefit::{Code, Known, Module, Options, Target};

/// The names of [`Times`], in order.
pub const STAGES: [&str; 7] = ["parse", "passes", "lower", "optimize", "generate", "link", "total"];

/// The wall time of each of [`STAGES`]. The total is clocked around the whole, so it misses nothing between stages.
pub type Times = [Duration; STAGES.len()];

/// A kernel, with the sizes to compile it for.
pub struct Input {
    pub name: String,
    pub source: String,
    pub known: Known,
}

/// The sixteen kernels of `examples/kernels`, at the sizes of `sizes.json`.
pub fn examples() -> Vec<Input> {
    let read = |file: &str| {
        fs::read_to_string(format!("{}/examples/kernels/{file}", env!("CARGO_MANIFEST_DIR"))).expect("an example")
    };
    let sizes: BTreeMap<String, BTreeMap<String, usize>> = serde_json::from_str(&read("sizes.json")).unwrap();
    let input = |(name, sizes): (String, BTreeMap<String, usize>)| Input {
        source: read(&format!("{name}.wf")),
        known: sizes.iter().fold(Known::new(), |known, (size, &length)| known.size(size, length)),
        name,
    };
    sizes.into_iter().map(input).collect()
}

/// Fast math, as the peers have it, and no cache.
pub fn options() -> Options {
    let mut options = Options::default();
    options.fast_math = true;
    options
}

impl Input {
    pub fn parse(&self) -> Module {
        Module::parse(&self.name, &self.source).unwrap()
    }

    /// From source text to a loadable code object.
    pub fn compile(&self, target: Target, options: &Options) -> (Code, Times) {
        let start = Instant::now();
        let module = self.parse();
        let parse = start.elapsed();
        let code = wavefit::compile(&module, &self.name, target, options, &self.known).unwrap();
        let (total, stages) = (start.elapsed(), code.stages());
        (code, [parse, stages.passes, stages.lower, stages.optimize, stages.generate, stages.link, total])
    }
}
