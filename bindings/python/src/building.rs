//! Modules: parsed from the kernel language, or built from the calls that the front end has recorded.

use std::collections::HashMap;
use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use wavefit::{Builder, Dim, KernelError, Loop, ParallelRange, Scalar, Source, Value, Variable};

use crate::errors::{OrRaise, detached};
use crate::numbers::{scalar_type, to_constant};

/// A file's name, a line, a column, a length and the line's text.
type Place<'py> = (PyBackedStr, u32, u32, u32, Bound<'py, PyAny>);
/// A name, a place, the numbers of the results and of the operands, and a detail that depends on the name.
type Call<'py> = (PyBackedStr, Place<'py>, Vec<usize>, Vec<usize>, Bound<'py, PyAny>);
/// A name, a type, each dimension as a length or a size's name, and whether it may be written.
type Parameter = (String, &'static str, Vec<String>, bool);

#[pyclass(frozen, module = "wavefit._native")]
pub struct Module(pub Arc<wavefit::Module>);

#[pymethods]
impl Module {
    #[staticmethod]
    fn parse(py: Python<'_>, name: &str, text: &str) -> PyResult<Module> {
        detached(py, || Ok(Module(Arc::new(wavefit::Module::parse(name, text)?))))
    }

    /// A module of one kernel. `files` has the text of each file that a place names.
    #[staticmethod]
    fn build(name: &str, files: HashMap<String, String>, calls: Vec<Call<'_>>) -> PyResult<Module> {
        let sources: HashMap<_, _> = files.iter().map(|(name, text)| (&**name, Source::new(name, text))).collect();
        let mut module = wavefit::Module::new();
        let mut replay = Replay { builder: module.build_kernel(name), handles: Handles::default() };
        for (name, (file, line, column, length, _), results, operands, detail) in &calls {
            if let Some(source) = sources.get(&**file) {
                replay.builder.at(source.location(*line, *column, *length));
            }
            match replay.call(name, results, operands, detail) {
                Ok(()) => {}
                Err(Failure::Python(error)) => return Err(error),
                Err(Failure::Kernel(error)) => return Err(error).or_raise(),
            }
        }
        replay.builder.finish().or_raise()?;
        Ok(Module(Arc::new(module)))
    }

    fn kernels(&self) -> Vec<&str> {
        self.0.kernels().collect()
    }

    fn parameters(&self, kernel: &str) -> PyResult<Vec<Parameter>> {
        let signature = self.0.signature(kernel).or_raise()?;
        let dim = |dim: &Dim| match dim {
            Dim::Constant(length) => length.to_string(),
            Dim::Size(size) => signature.sizes[*size].clone(),
            _ => String::new(),
        };
        let row = |own: &wavefit::Parameter| {
            (own.name.clone(), own.ty.name(), own.dims.iter().map(dim).collect(), own.mutable)
        };
        Ok(signature.parameters.iter().map(row).collect())
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

enum Failure {
    Python(PyErr),
    Kernel(KernelError),
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure::Python(error)
    }
}

impl From<KernelError> for Failure {
    fn from(error: KernelError) -> Failure {
        Failure::Kernel(error)
    }
}

/// What the front end's numbers stand for.
#[derive(Default)]
struct Handles {
    values: HashMap<usize, Value>,
    variables: HashMap<usize, Variable>,
    loops: HashMap<usize, Loop>,
}

fn malformed() -> PyErr {
    PyValueError::new_err("the front end has made a malformed call, which is a fault in Wavefit")
}

fn find<T: Copy>(table: &HashMap<usize, T>, number: usize) -> PyResult<T> {
    table.get(&number).copied().ok_or_else(malformed)
}

fn named_type(detail: &Bound<'_, PyAny>) -> PyResult<(String, Scalar)> {
    let (name, ty): (String, PyBackedStr) = detail.extract()?;
    Ok((name, scalar_type(&ty)?))
}

struct Replay<'m> {
    builder: Builder<'m>,
    handles: Handles,
}

impl Replay<'_> {
    fn call(
        &mut self,
        name: &str,
        results: &[usize],
        operands: &[usize],
        detail: &Bound<'_, PyAny>,
    ) -> Result<(), Failure> {
        let Replay { builder, handles: Handles { values, variables, loops } } = self;
        match (name, results, operands) {
            ("variable", &[own], &[first]) => drop(variables.insert(own, builder.variable("v", find(values, first)?)?)),
            ("get", &[result], &[own]) => drop(values.insert(result, builder.get(find(variables, own)?)?)),
            ("set", [], &[own, value]) => builder.set(find(variables, own)?, find(values, value)?)?,
            ("break", [], &[label]) => builder.break_loop(find(loops, label)?)?,
            ("continue", [], &[label]) => builder.continue_loop(find(loops, label)?)?,
            _ => {
                let operands = operands.iter().map(|&number| find(values, number)).collect::<PyResult<Vec<_>>>()?;
                if let ("loop" | "for" | "parallel", [label, indices @ ..]) = (name, results) {
                    values.extend(indices.iter().copied().zip(open_loop(builder, name, indices.len(), &operands)?));
                    loops.insert(*label, builder.innermost_loop()?);
                } else if name == "map" {
                    values.extend(results.iter().copied().zip(builder.begin_map(&operands)?));
                } else {
                    values.extend(results.iter().copied().zip(apply(builder, name, &operands, detail)?));
                }
            }
        }
        Ok(())
    }
}

/// A parallel loop's operands are its cap on blocks, each axis's bounds, and its block.
fn open_loop(builder: &mut Builder<'_>, name: &str, rank: usize, operands: &[Value]) -> Result<Vec<Value>, Failure> {
    Ok(match (name, operands) {
        ("loop", []) => builder.begin_loop().map(|_| Vec::new())?,
        ("for", &[start, end]) => vec![builder.begin_for(start, end)?],
        ("parallel", &[cap, start, end, ref rest @ ..]) => {
            let (bounds, block) = rest.split_at_checked(2 * rank.saturating_sub(1)).ok_or_else(malformed)?;
            let range = bounds.chunks(2).fold(ParallelRange::new(start, end), |range, pair| range.by(pair[0], pair[1]));
            builder.begin_parallel(range.block(block.iter().copied()).grid(cap))?
        }
        _ => return Err(malformed().into()),
    })
}

fn apply(
    b: &mut Builder<'_>,
    name: &str,
    operands: &[Value],
    detail: &Bound<'_, PyAny>,
) -> Result<Option<Value>, Failure> {
    let text = || detail.extract::<PyBackedStr>();
    let value = match (name, operands) {
        ("constant", []) => {
            let (ty, number): (PyBackedStr, Bound<'_, PyAny>) = detail.extract()?;
            to_constant(&number, scalar_type(&ty)?).ok_or_else(malformed)?.into()
        }
        ("cast", &[value]) => b.cast(value, scalar_type(&text()?)?)?,
        ("from_bits", &[value]) => b.float_from_bits(value, scalar_type(&text()?)?)?,
        ("end_map", &[element]) => b.end_map(element)?,
        ("size", []) => b.size(&text()?)?,
        ("parameter" | "array_parameter" | "mut_array_parameter" | "private_array" | "shared_array", dims) => {
            let (own, ty) = named_type(detail)?;
            match name {
                "parameter" => b.parameter(&own, ty),
                "array_parameter" => b.array_parameter(&own, ty, dims),
                "mut_array_parameter" => b.mut_array_parameter(&own, ty, dims),
                "private_array" => b.private_array(&own, ty, dims),
                _ => b.shared_array(&own, ty, dims),
            }?
        }
        _ => {
            match (name, operands) {
                ("if", &[condition]) => b.begin_if(condition)?,
                ("else", []) => b.begin_else()?,
                ("end", []) => b.end()?,
                ("print", values) => b.print(&text()?, values)?,
                ("assert", [condition, values @ ..]) => b.assert(*condition, &text()?, values)?,
                ("return", values) => {
                    b.returns(&values.iter().map(|value| value.ty()).collect::<Vec<_>>());
                    b.return_values(values)?;
                }
                _ => return Ok(b.operation(name, operands)?),
            }
            return Ok(None);
        }
    };
    Ok(Some(value))
}
