//! The sixteen kernels of `examples/kernels`, with valid arguments at sizes that fill a GPU.

use wavefit::{Argument, Array, Constant, Device, Dim, Module, Parameter, Result, Scalar, Signature, Target};

/// A kernel, and how to call it.
pub struct Workload {
    pub name: &'static str,
    source: &'static str,
    /// Its sizes, for this share of the full work.
    sizes: fn(Share) -> Vec<(&'static str, usize)>,
    /// The scalars, and the arrays that are not random floats from 0.5 to 2.
    values: &'static [(&'static str, Values)],
    /// The arrays that it both reads and writes.
    pub updated: &'static [&'static str],
}

#[derive(Clone, Copy)]
enum Values {
    Number(f64),
    /// Random, from the first up to the second.
    Between(f64, f64),
    /// Random, below this size.
    Below(&'static str),
    /// The starts of rows of [`ROW_LENGTH`].
    RowStarts,
}

use Values::{Below, Between, Number, RowStarts};

const ROW_LENGTH: usize = 16;

/// The full work is divided by this.
#[derive(Clone, Copy)]
pub struct Share(pub u32);

impl Share {
    /// The full work needs a little over 1 GiB. A CPU takes too long for it.
    pub fn for_device(device: &Device) -> Share {
        let info = device.info();
        Share(match info.target {
            _ if info.emulated => 1 << 18,
            Target::CPU => 16,
            _ if info.memory_bytes < 3 << 30 => 4,
            _ => 1,
        })
    }

    /// A length whose `power` is proportional to the work, as a multiple of 16.
    fn of(self, full: usize, power: i32) -> usize {
        let length = full as f64 / f64::from(self.0).powf(1.0 / f64::from(power));
        (length.round() as usize / 16).max(1) * 16
    }
}

macro_rules! workloads {
    ($($name:ident($share:pat_param) { $($size:ident = $length:expr),* } $values:tt $updated:tt;)*) => {
        pub const WORKLOADS: &[Workload] = &[$(Workload {
            name: stringify!($name),
            source: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/kernels/", stringify!($name), ".wf")),
            sizes: |$share| vec![$((stringify!($size), $length)),*],
            values: &$values,
            updated: &$updated,
        }),*];
    };
}

workloads! {
    fill_exact(_) {} [("value", Number(2.5))] [];
    saxpy(share) { n = share.of(1 << 27, 1) } [("a", Number(2.5))] ["y"];
    jacobi(share) { h = share.of(8192, 2), w = share.of(16384, 2) } [] [];
    dot(share) { n = share.of(1 << 27, 1) } [] [];
    max_abs(share) { n = share.of(1 << 28, 1) } [("x", Between(-3.0, 1.0))] [];
    histogram(share) { n = share.of(1 << 28, 1) } [("pixels", Between(0.0, 256.0))] [];
    black_scholes(share) { n = share.of(1 << 26, 1) } [("rate", Number(0.02)), ("sigma", Number(0.3))] [];
    mandelbrot(share) { h = share.of(4096, 2), w = share.of(4096, 2) } [("limit", Number(256.0))] [];
    nbody(share) { n = share.of(1 << 16, 2) } [("softening", Number(0.1)), ("pos", Between(-1.0, 1.0))] [];
    spmv(share) {
        rows = share.of(1 << 22, 1),
        fences = share.of(1 << 22, 1) + 1,
        nonzeros = share.of(1 << 22, 1) * ROW_LENGTH,
        columns = share.of(1 << 22, 1)
    } [("row_start", RowStarts), ("column", Below("columns"))] [];
    llg_torque(share) { n = share.of(1 << 25, 1) } [("alpha", Number(0.1))] [];
    particles_to_grid(share) { n = share.of(1 << 24, 1), g = share.of(1024, 2) }
        [("particle_mass", Number(0.7)), ("pos", Between(0.2, 0.8))] ["momentum", "mass"];
    matmul(share) { m = share.of(4096, 3), k = share.of(4096, 3), n = share.of(4096, 3) } [] [];
    group_offsets(share) { groups = share.of(1 << 16, 1), fences = share.of(1 << 16, 1) + 1 }
        [("lengths", Between(0.0, 1e6))] [];
    select_and_scale(share) { n = share.of(1 << 26, 1) } [("threshold", Number(0.25)), ("x", Between(-1.0, 1.0))] [];
    rigid_step(share) { links = 32, envs = share.of(1 << 18, 1) } [
        ("dt", Number(0.001)), ("gravity", Number(9.81)), ("active", Between(0.0, 3.0)), ("floor_height", Between(-2.0, 0.0))
    ] ["pos", "vel", "spin", "quat"];
}

/// An argument that is owned.
pub enum Owned {
    Scalar(Constant),
    Array(Array),
}

impl Owned {
    pub fn argument(&self) -> Argument<'_> {
        match self {
            Owned::Scalar(value) => (*value).into(),
            Owned::Array(array) => array.into(),
        }
    }
}

impl Workload {
    pub fn module(&self) -> Result<Module> {
        Ok(Module::parse(&format!("{}.wf", self.name), self.source)?)
    }

    /// Its scalars and its sizes, by name.
    pub fn numbers(&self, module: &Module, share: Share) -> Result<Vec<(String, Constant)>> {
        let signature = module.signature(self.name)?;
        let scalars = signature.parameters.iter().filter_map(|own| Some((own.name.clone(), self.scalar(own)?)));
        Ok(scalars
            .chain((self.sizes)(share).into_iter().map(|(name, size)| (name.into(), (size as i64).into())))
            .collect())
    }

    /// The same at every call.
    pub fn arguments(&self, device: &Device, module: &Module, share: Share) -> Result<Vec<Owned>> {
        let (signature, numbers) = (module.signature(self.name)?, self.numbers(module, share)?);
        let mut random = fastrand::Rng::with_seed(0);
        let argument = |parameter: &Parameter| {
            if let Some(value) = self.scalar(parameter) {
                return Ok(Owned::Scalar(value));
            }
            let shape = shape(&signature, parameter, &numbers);
            // A lack of memory is an error here, where the host's own allocation below would end the process.
            let array = device.allocate(parameter.ty, &shape)?;
            let (low, high) = match self.values_of(parameter) {
                Between(low, high) => (low, high),
                Below(name) => (0.0, size(name, &numbers) as f64),
                Number(_) | RowStarts => (0.0, 0.0),
            };
            let step = if let RowStarts = self.values_of(parameter) { ROW_LENGTH } else { 0 };
            let values =
                (0..shape.iter().product()).map(|at: usize| (at * step) as f64 + low + (high - low) * random.f64());
            match parameter.ty {
                Scalar::F32 => array.copy_from(&Vec::from_iter(values.map(|value| value as f32))),
                Scalar::U8 => array.copy_from(&Vec::from_iter(values.map(|value| value as u8))),
                Scalar::I32 => array.copy_from(&Vec::from_iter(values.map(|value| value as i32))),
                Scalar::I64 => array.copy_from(&Vec::from_iter(values.map(|value| value as i64))),
                _ => array.copy_from(&Vec::from_iter(values)),
            }
            .map(|()| Owned::Array(array))
        };
        signature.parameters.iter().map(argument).collect()
    }

    fn values_of(&self, parameter: &Parameter) -> Values {
        self.values.iter().find(|(name, _)| *name == parameter.name).map_or(Between(0.5, 2.0), |&(_, values)| values)
    }

    fn scalar(&self, parameter: &Parameter) -> Option<Constant> {
        if let Number(value) = self.values_of(parameter) {
            Some(Constant::from(value).cast(parameter.ty))
        } else {
            None
        }
    }
}

/// The bytes of a kernel's arrays at the sizes among `numbers`, with those that are `updated` counted twice. No launch
/// need touch them all.
pub fn bytes(signature: &Signature, numbers: &[(String, Constant)], updated: &[&str]) -> u64 {
    let bytes = |parameter: &Parameter| {
        let passes = if updated.contains(&&*parameter.name) { 2 } else { 1 };
        passes * (shape(signature, parameter, numbers).iter().product::<usize>() * parameter.ty.bytes()) as u64
    };
    signature.parameters.iter().filter(|parameter| parameter.is_array()).map(bytes).sum()
}

fn shape(signature: &Signature, array: &Parameter, numbers: &[(String, Constant)]) -> Vec<usize> {
    let length = |dim: &Dim| match *dim {
        Dim::Constant(length) => length as usize,
        Dim::Size(place) => size(&signature.sizes[place], numbers),
        _ => unreachable!("a length is a constant or a size"),
    };
    array.dims.iter().map(length).collect()
}

fn size(name: &str, numbers: &[(String, Constant)]) -> usize {
    numbers.iter().find(|(own, _)| own == name).expect("every size is known").1.to_i64() as usize
}
