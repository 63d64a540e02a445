//! The example kernels, and compiling a source text with the time of each stage.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use wavefit::{Known, Module, Options, Target};

/// The names of [`Times`], in order.
pub const STAGES: [&str; 7] = ["parse", "passes", "lower", "optimize", "generate", "link", "total"];

/// The wall time of each of [`STAGES`]. The total is clocked around the whole, so it misses nothing between stages.
pub type Times = [Duration; STAGES.len()];

/// A kernel, with the sizes to compile it for.
pub struct Input {
    pub name: String,
    pub source: String,
    pub sizes: BTreeMap<String, usize>,
}

pub fn example_path(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/kernels").join(file)
}

/// The sixteen kernels of `examples/kernels`, at the sizes of `sizes.json`.
pub fn examples() -> Vec<Input> {
    let read = |file: &str| fs::read_to_string(example_path(file)).expect("an example");
    let sizes: BTreeMap<String, _> = serde_json::from_str(&read("sizes.json")).unwrap();
    sizes.into_iter().map(|(name, sizes)| Input { source: read(&format!("{name}.wf")), name, sizes }).collect()
}

/// Fast math, as the peers have it, and no cache.
pub fn options() -> Options {
    let mut options = Options::default();
    options.cache = false;
    options.fast_math = true;
    options
}

impl Input {
    pub fn parse(&self) -> Module {
        Module::parse(&self.name, &self.source).unwrap()
    }

    /// From source text to a loadable code object.
    pub fn compile(&self, target: Target) -> Times {
        let (times, is_hit) = self.time(target, &options());
        assert!(!is_hit, "{} came from a cache, which `options` must turn off", self.name);
        times
    }

    /// The same through the cache. It gives the whole time if that was a hit.
    pub fn load(&self, target: Target) -> Option<Duration> {
        let mut cached = options();
        cached.cache = true;
        let ([.., total], is_hit) = self.time(target, &cached);
        is_hit.then_some(total)
    }

    fn time(&self, target: Target, options: &Options) -> (Times, bool) {
        let known = self.sizes.iter().fold(Known::new(), |known, (size, &length)| known.size(size, length));
        let start = Instant::now();
        let module = self.parse();
        let parse = start.elapsed();
        let code = wavefit::compile(&module, &self.name, target, options, &known).unwrap();
        let (total, stages) = (start.elapsed(), code.stages());
        let times = [parse, stages.passes, stages.lower, stages.optimize, stages.generate, stages.link, total];
        (times, stages.generate.is_zero())
    }
}
