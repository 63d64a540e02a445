//! A kernel with its launches and the configurations to run it in.

use std::collections::BTreeSet;
use std::fmt;

use wavefit::{Constant, Device, Options, Scalar, Target};
use wavefit_ir::interpret::{Argument, View};

use crate::Feature;

/// The name of the kernel in every case.
pub const KERNEL: &str = "main";

/// All that one comparison needs. It is displayed in full.
#[derive(Clone, Debug)]
pub struct Case {
    /// A module in the kernel language, with a kernel named [`KERNEL`].
    pub source: String,
    /// Launches of one compiled kernel, in turn, each on memory of its own.
    pub launches: Vec<Launch>,
    /// How to compile and run it.
    pub configurations: Vec<Configuration>,
    /// What the generator put in.
    pub features: BTreeSet<Feature>,
}

/// What a kernel is launched with.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// The kernel's arguments. Its arrays are views of `buffers`.
    pub arguments: Vec<Argument>,
    /// The memory before the launch.
    pub buffers: Vec<Buffer>,
    /// The arrays that are filled in no defined order.
    pub appended: Vec<Appended>,
    /// The buffers that need not be exact, each by its number, with how far each element may be off. One that may be infinitely far may be a NaN too.
    pub tolerances: Vec<(usize, Vec<f64>)>,
}

/// One allocation.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The type of its elements.
    pub ty: Scalar,
    /// Their little-endian bytes.
    pub bytes: Vec<u8>,
}

/// A list that iterations add to with `list[atomic_add(count[0], 1)]`.
#[derive(Clone, Debug)]
pub struct Appended {
    /// The list, of one axis.
    pub list: View,
    /// The array whose first element is its length.
    pub count: View,
}

/// One way to compile and run a kernel.
#[derive(Clone, Debug)]
pub struct Configuration {
    /// What the emulator is, or `device`.
    pub target: Target,
    /// The device to run on in place of the emulator.
    pub device: Option<Device>,
    /// A bit for each parameter, modulo 8, whose value or sizes are pinned. Each launch is then compiled anew.
    pub pins: u8,
    /// What the compiler is told.
    pub options: Options,
    /// The seed of the order of blocks and waves.
    pub shuffle_seed: Option<u64>,
}

impl Case {
    /// The same case on a device, if one is given.
    pub fn on(mut self, device: Option<&Device>) -> Case {
        for (configuration, device) in self.configurations.iter_mut().zip(device.into_iter().cycle()) {
            (configuration.target, configuration.device) = (device.info().target, Some(device.clone()));
            configuration.options.wave_size = None;
        }
        self
    }
}

impl Buffer {
    /// A buffer of values that have the type `ty`.
    pub fn new(ty: Scalar, values: impl IntoIterator<Item = Constant>) -> Buffer {
        let bytes = values.into_iter().flat_map(|value| value.bits().to_le_bytes().into_iter().take(ty.bytes()));
        Buffer { ty, bytes: bytes.collect() }
    }

    /// The bits of each element, those that a `bool` must leave clear too.
    pub(crate) fn words(&self) -> impl Iterator<Item = u64> {
        let elements = self.bytes.chunks_exact(self.ty.bytes());
        elements.map(|bytes| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    }
}

impl Configuration {
    /// The default options but for fusing, which would change the bits of results, and for the cache.
    pub fn new(target: Target) -> Configuration {
        let mut options = Options::default();
        (options.fuse, options.cache) = (false, false);
        Configuration { target, device: None, pins: 0, options, shuffle_seed: None }
    }

    /// The lanes of a wave.
    pub fn wave_size(&self) -> u32 {
        self.options.wave_size.or(self.target.wave_size()).expect("a device has a wave size")
    }
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Configuration { target, pins, options, shuffle_seed, .. } in &self.configurations {
            writeln!(out, "on {target} with shuffle seed {shuffle_seed:?}, pins {pins:#b} and {options:?}")?;
        }
        write!(out, "\n{}", self.source)?;
        self.launches.iter().enumerate().try_for_each(|(number, launch)| write!(out, "\nlaunch {number}\n{launch}"))
    }
}

impl fmt::Display for Launch {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (place, argument) in self.arguments.iter().enumerate() {
            match argument {
                Argument::Scalar(value) => writeln!(out, "argument {place}: {value:?} ({:#x})", value.bits())?,
                Argument::Array(View { buffer, offset, shape, strides, .. }) => writeln!(
                    out,
                    "argument {place}: buffer {buffer} from element {offset}, shape {shape:?}, strides {strides:?}"
                )?,
            }
        }
        for (number, buffer) in self.buffers.iter().enumerate() {
            let values = buffer.words().map(|bits| match Constant::from_bits(buffer.ty, bits) {
                value if value.to_f64().is_nan() => format!("nan({bits:#x})"),
                value => value.to_string(),
            });
            writeln!(out, "buffer {number}, of {}: [{}]", buffer.ty, values.collect::<Vec<_>>().join(", "))?;
        }
        Ok(())
    }
}
