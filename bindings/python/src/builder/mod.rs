//! The builder: one call at a time for `wf.Builder`, or all that the front end has recorded of a kernel.

mod calls;
mod types;

use std::collections::HashMap;
use std::ptr::NonNull;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use wavefit::{Effects, Source};

use crate::errors::{OrRaise, bad_argument};
use crate::module::Module;
use calls::{Item, perform};

/// A file's name, a line, a column, a length and the line's text.
type Place<'py> = (PyBackedStr, u32, u32, u32, Bound<'py, PyAny>);
/// A name, a place, the numbers of the results and of the operands, and a detail that depends on the name.
type Call<'py> = (PyBackedStr, Place<'py>, Vec<usize>, Vec<usize>, Bound<'py, PyAny>);

/// A module of one kernel. `files` has the text of each file that a place names.
#[pyfunction]
pub fn replay(name: &str, files: HashMap<String, String>, calls: Vec<Call<'_>>) -> PyResult<Module> {
    let sources: HashMap<_, _> = files.iter().map(|(name, text)| (&**name, Source::new(name, text))).collect();
    let (mut module, mut items) = (wavefit::Module::new(), HashMap::new());
    let mut builder = module.build_kernel(name);
    for (name, (file, line, column, length, _), results, operands, detail) in &calls {
        if let Some(source) = sources.get(&**file) {
            builder.at(source.location(*line, *column, *length));
        }
        let operands = operands.iter().map(|number| items.get(number).copied()).collect::<Option<Vec<_>>>();
        let operands = operands.ok_or_else(|| bad_argument("a value is used before it is made: a fault in Wavefit"))?;
        items.extend(results.iter().copied().zip(perform(&mut builder, name, &operands, detail)?));
    }
    builder.finish().or_raise()?;
    Ok(Module::new(module, Vec::new()))
}

/// A value, a variable, a loop or a function.
#[pyclass(frozen, module = "wavefit._native")]
pub struct Handle(Item);

#[pymethods]
impl Handle {
    /// The type of a value or a variable, as [`types::describe`] gives it.
    fn described<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        match self.0 {
            Item::Value(value) => types::describe(py, value.whole_type()).map(Some),
            Item::Variable(variable) => types::describe(py, variable.whole_type()).map(Some),
            _ => Ok(None),
        }
    }
}

#[pyclass(unsendable, module = "wavefit._native")]
pub struct Builder {
    /// The function under way. It borrows the module, which nothing else touches meanwhile.
    open: Option<wavefit::Builder<'static>>,
    /// From a `Box`, which would claim to be the only way to it.
    module: NonNull<wavefit::Module>,
    sources: HashMap<String, Source>,
}

impl Drop for Builder {
    fn drop(&mut self) {
        self.open = None;
        // SAFETY: it was leaked for this builder, and its one borrower is gone.
        drop(unsafe { Box::from_raw(self.module.as_ptr()) });
    }
}

fn not_open() -> PyErr {
    bad_argument("this must stand in a `with` of the builder's `kernel` or `function`")
}

impl Builder {
    /// The caller must not let the borrow outlive the builder.
    fn module(&mut self) -> PyResult<&'static mut wavefit::Module> {
        if self.open.is_some() {
            return Err(bad_argument("this cannot stand in a `with` of the builder's `kernel` or `function`"));
        }
        // SAFETY: it lives as long as the builder, and nothing borrows it now.
        Ok(unsafe { self.module.as_mut() })
    }

    fn open(&mut self) -> PyResult<&mut wavefit::Builder<'static>> {
        self.open.as_mut().ok_or_else(not_open)
    }
}

#[pymethods]
impl Builder {
    #[new]
    fn new() -> Builder {
        Builder { open: None, module: Box::leak(Box::new(wavefit::Module::new())).into(), sources: HashMap::new() }
    }

    fn begin(&mut self, name: &str, is_kernel: bool) -> PyResult<()> {
        let module = self.module()?;
        self.open = Some(if is_kernel { module.build_kernel(name) } else { module.build_function(name) });
        Ok(())
    }

    /// With a symbol and whether that is pure, the function is an external one.
    fn end(&mut self, external: Option<(String, bool)>) -> PyResult<Handle> {
        let open = self.open.take().ok_or_else(not_open)?;
        let callee = match external {
            Some((symbol, true)) => open.finish_external(&symbol, Effects::Pure),
            Some((symbol, false)) => open.finish_external(&symbol, Effects::Memory),
            None => open.finish(),
        };
        Ok(Handle(Item::Function(callee.or_raise()?)))
    }

    fn abandon(&mut self) {
        self.open = None;
    }

    fn add_source(&mut self, name: &str, text: &str) {
        self.sources.insert(name.into(), Source::new(name, text));
    }

    fn at(&mut self, file: &str, line: u32, column: u32, length: u32) -> PyResult<()> {
        let source = self.sources.entry(file.into()).or_insert_with(|| Source::new(file, ""));
        let location = source.location(line, column, length);
        self.open()?.at(location);
        Ok(())
    }

    fn call(
        &mut self,
        name: &str,
        operands: Vec<PyRef<'_, Handle>>,
        detail: &Bound<'_, PyAny>,
    ) -> PyResult<Vec<Handle>> {
        let operands = Vec::from_iter(operands.iter().map(|own| own.0));
        Ok(perform(self.open()?, name, &operands, detail)?.into_iter().map(Handle).collect())
    }

    /// The rank of an array, and `None` for any other value.
    fn rank(&mut self, value: &Handle) -> PyResult<Option<usize>> {
        let (open, value) = (self.open()?, value.0.value()?);
        open.is_array(value).then(|| open.rank(value).or_raise()).transpose()
    }

    /// Gives the module, and starts a new one.
    fn finish(&mut self, libraries: Vec<Vec<u8>>) -> PyResult<Module> {
        Ok(Module::new(std::mem::take(self.module()?), libraries))
    }
}
