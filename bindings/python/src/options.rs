//! The options of `wf.kernel` and `wf.compile`.

use pyo3::prelude::*;
use wavefit::{Options, Pass, Shape};

use crate::errors::bad_argument;

const SHAPES: [(&str, Shape); 3] = [("loop", Shape::Loop), ("guard", Shape::Guard), ("exact", Shape::Exact)];
const PASSES: [(&str, Pass); 5] = [
    ("narrow", Pass::Narrow),
    ("hoist", Pass::Hoist),
    ("reduce", Pass::Reduce),
    ("merge", Pass::Merge),
    ("short-blocks", Pass::ShortBlocks),
];

fn named<T: Copy>(option: &str, name: &str, table: &[(&str, T)]) -> PyResult<T> {
    table.iter().find(|row| row.0 == name).map(|row| row.1).ok_or_else(|| {
        let names: Vec<_> = table.iter().map(|row| row.0).collect();
        bad_argument(format!("`{option}` does not know `{name}`, only {}", names.join(", ")))
    })
}

fn field<'py, T: FromPyObjectOwned<'py>>(settings: &Bound<'py, PyAny>, name: &str) -> PyResult<T> {
    let value = settings.getattr(name)?;
    value.extract().map_err(|_| bad_argument(format!("the option `{name}` cannot be {value:?}")))
}

pub fn from_python(settings: &Bound<'_, PyAny>) -> PyResult<Options> {
    let mut options = Options::default();
    options.fast_math = field(settings, "fast_math")?;
    options.fuse = field(settings, "fuse")?;
    options.checked = field(settings, "checked")?;
    options.cache = field(settings, "cache")?;
    options.preload = field(settings, "preload")?;
    options.wave_size = field(settings, "wave_size")?;
    options.width = field::<Option<u32>>(settings, "width")?.unwrap_or(options.width);
    options.shape = named("shape", &field::<String>(settings, "shape")?, &SHAPES)?;
    for name in field::<Vec<String>>(settings, "without")? {
        options.without.push(named("without", &name, &PASSES)?);
    }
    Ok(options)
}

#[pyfunction]
pub fn check_options(settings: &Bound<'_, PyAny>) -> PyResult<()> {
    from_python(settings).map(drop)
}
