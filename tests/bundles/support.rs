//! What several tests need.

use std::path::{Path, PathBuf};

use rmpv::Value;
use wavefit::{Argument, Bundle, BundleBuilder, Constant, Device, Kernel, Known, Module, Observer, Options};
use wavefit::{Target, TaskCode, TaskLaunch};
use wavefit_bundle::envelope;

pub const VERSION_1: &[u8] = include_bytes!("fixtures/version_1.wfb");

pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

pub fn module(relative: &str) -> Module {
    Module::parse(relative, &std::fs::read_to_string(path(relative)).unwrap()).unwrap()
}

pub fn example(name: &str) -> Module {
    module(&format!("examples/kernels/{name}.wf"))
}

pub fn target(id: &str) -> Target {
    id.parse().unwrap()
}

/// A bundle of all of a module's kernels, for targets with commas between.
pub fn build(module: &Module, targets: &str, sizes: &[Known]) -> Vec<u8> {
    let mut builder = BundleBuilder::new(&targets.split(',').map(target).collect::<Vec<_>>()).unwrap();
    module.kernels().for_each(|kernel| builder.add(module, kernel, &Options::default(), sizes).unwrap());
    builder.finish().unwrap()
}

pub fn bundle(module: &Module, targets: &str) -> Bundle {
    Bundle::from_bytes(build(module, targets, &[])).unwrap()
}

pub fn emulator(target: &str) -> Device {
    Device::open(&format!("emu:{target}")).unwrap()
}

/// What a launch did.
#[derive(Default)]
pub struct Seen {
    pub code: Vec<TaskCode>,
    pub lines: Vec<String>,
    pub results: Vec<Constant>,
}

impl Observer for Seen {
    fn launched(&mut self, launch: &TaskLaunch<'_>) {
        self.code.push(launch.code.clone());
    }

    fn printed(&mut self, line: &str) {
        self.lines.push(line.into());
    }
}

pub fn watch(kernel: &Kernel, arguments: &[Argument<'_>]) -> wavefit::Result<Seen> {
    let mut seen = Seen::default();
    seen.results = kernel.launch_observed(arguments, &mut seen)?;
    Ok(seen)
}

/// A bundle with one kernel and one target, taken apart as docs/bundles.md describes it, to be changed and sealed again.
#[derive(Clone)]
pub struct Opened {
    pub index: Value,
    pub plan: Value,
    pub image: Vec<u8>,
}

/// The value at a path such as `tasks.0.range`.
pub fn at<'a>(value: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(value, |value, step| match value {
        Value::Map(fields) => &mut fields.iter_mut().find(|(key, _)| key.as_str() == Some(step)).expect(step).1,
        Value::Array(items) => &mut items[step.parse::<usize>().unwrap()],
        _ => panic!("nothing is at {step} of {path}"),
    })
}

fn packed(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).unwrap();
    bytes
}

impl Opened {
    /// The fixture's code for one target.
    pub fn version_1(file_name: &str) -> Opened {
        let parts = Bundle::from_bytes(VERSION_1).unwrap().split().unwrap();
        Opened::new(&parts.into_iter().find(|(name, _)| name == file_name).unwrap().1)
    }

    pub fn new(file: &[u8]) -> Opened {
        let mut sections = envelope::open(file).unwrap();
        let mut index = rmpv::decode::read_value(&mut sections).unwrap();
        let [mut plan, image] = ["plan", "image"].map(|name| {
            let place = at(&mut index, &format!("targets.0.kernels.0.{name}"));
            &sections[place[0].as_u64().unwrap() as usize..][..place[1].as_u64().unwrap() as usize]
        });
        Opened { index, plan: rmpv::decode::read_value(&mut plan).unwrap(), image: image.to_vec() }
    }

    pub fn sealed(mut self) -> Vec<u8> {
        let plan = packed(&self.plan);
        let sections = at(&mut self.index, "targets.0.kernels.0");
        *at(sections, "plan") = Value::from_iter([0, plan.len()]);
        *at(sections, "image") = Value::from_iter([plan.len(), self.image.len()]);
        envelope::seal(&[packed(&self.index), plan, self.image].concat())
    }

    /// With the index as it is, whether or not it fits the sections.
    pub fn sealed_as_indexed(self) -> Vec<u8> {
        envelope::seal(&[packed(&self.index), packed(&self.plan), self.image].concat())
    }
}
