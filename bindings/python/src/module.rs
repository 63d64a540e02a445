//! Modules of kernels, and bundles of their code.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavefit::{Bundle, BundleBuilder, Device, Dim, Kernel, Known, Options, Signature};

use crate::errors::{OrRaise, bad_argument, detached};
use crate::numbers::named_inputs;
use crate::options;

/// A name, a type, an array's dimensions as lengths or the names of sizes, and whether it may be written.
type Parameter = (String, &'static str, Option<Vec<String>>, bool);

#[derive(Clone)]
pub enum Kernels {
    Source(Arc<wavefit::Module>),
    Compiled(Bundle),
}

impl Kernels {
    pub fn source(&self) -> PyResult<&wavefit::Module> {
        match self {
            Kernels::Source(module) => Ok(module),
            Kernels::Compiled(_) => Err(bad_argument("a kernel from `wf.load` is compiled already, and has no source")),
        }
    }

    pub fn signature(&self, kernel: &str) -> PyResult<Signature> {
        match self {
            Kernels::Source(module) => module.signature(kernel).or_raise(),
            Kernels::Compiled(bundle) => {
                let found = bundle.signatures().or_raise()?.iter().find(|own| own.kernel == kernel);
                found.cloned().ok_or_else(|| bad_argument(format!("there is no kernel `{kernel}`")))
            }
        }
    }

    pub fn prepare(&self, device: &Device, kernel: &str, options: &Options) -> wavefit::Result<Kernel> {
        match self {
            Kernels::Source(module) => Kernel::new(device, module, kernel, options),
            Kernels::Compiled(bundle) => bundle.kernel(device, kernel),
        }
    }
}

#[pyclass(frozen, module = "wavefit._native")]
pub struct Module(pub Kernels);

impl Module {
    pub fn new(mut module: wavefit::Module, libraries: Vec<Vec<u8>>) -> Module {
        for (place, bitcode) in libraries.iter().enumerate() {
            module.link(&format!("`link[{place}]`"), bitcode);
        }
        Module(Kernels::Source(Arc::new(module)))
    }
}

#[pymethods]
impl Module {
    #[staticmethod]
    fn parse(py: Python<'_>, name: &str, text: &str, libraries: Vec<Vec<u8>>) -> PyResult<Module> {
        detached(py, || Ok(Module::new(wavefit::Module::parse(name, text)?, libraries)))
    }

    #[staticmethod]
    fn load(bytes: &[u8]) -> PyResult<Module> {
        Ok(Module(Kernels::Compiled(Bundle::from_bytes(bytes.to_vec()).or_raise()?)))
    }

    /// The bundle of some kernels, each given with its options and the values that it has pinned.
    fn to_bytes(
        &self,
        py: Python<'_>,
        targets: Vec<String>,
        kernels: Vec<(String, Bound<'_, PyDict>, Bound<'_, PyDict>)>,
        sizes: Vec<Bound<'_, PyDict>>,
    ) -> PyResult<Vec<u8>> {
        let (module, mut requests) = (self.0.source()?, Vec::new());
        for (name, settings, pins) in kernels {
            let (signature, mut known) = (self.0.signature(&name)?, Vec::new());
            for own in &sizes {
                let inputs = named_inputs(&signature, own)?.into_iter();
                known.push(inputs.fold(Known::new(), |known, (name, value)| known.scalar(&name, value)));
            }
            requests.push((name, options::with_pins(&settings, &signature, &pins)?, known));
        }
        detached(py, || {
            let targets = targets.iter().map(|target| target.parse()).collect::<Result<Vec<_>, _>>()?;
            let mut bundle = BundleBuilder::new(&targets)?;
            requests.iter().try_for_each(|(name, options, known)| bundle.add(module, name, options, known))?;
            bundle.finish()
        })
    }

    fn kernels(&self) -> PyResult<Vec<&str>> {
        Ok(match &self.0 {
            Kernels::Source(module) => module.kernels().collect(),
            Kernels::Compiled(bundle) => bundle.signatures().or_raise()?.iter().map(|own| &*own.kernel).collect(),
        })
    }

    fn parameters(&self, kernel: &str) -> PyResult<Vec<Parameter>> {
        let signature = self.0.signature(kernel)?;
        let dim = |dim: &Dim| match dim {
            Dim::Constant(length) => length.to_string(),
            Dim::Size(size) => signature.sizes[*size].clone(),
            _ => String::new(),
        };
        let row = |own: &wavefit::Parameter| {
            (own.name.clone(), own.ty.name(), own.is_array().then(|| own.dims.iter().map(dim).collect()), own.mutable)
        };
        Ok(signature.parameters.iter().map(row).collect())
    }

    /// The array's name and the line of each.
    fn contended_atomics(&self, kernel: &str) -> PyResult<Vec<(String, Option<u32>)>> {
        let found = wavefit::contended_atomics(self.0.source()?, kernel).or_raise()?.into_iter();
        Ok(found.map(|(name, at)| (name, at.map(|at| at.line()))).collect())
    }

    #[getter]
    fn has_source(&self) -> bool {
        matches!(self.0, Kernels::Source(_))
    }

    fn text(&self, with_places: bool) -> PyResult<String> {
        self.0.source().map(|module| if with_places { format!("{module:#}") } else { module.to_string() })
    }
}
