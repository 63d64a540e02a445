//! The options of `wf.kernel` and `wf.compile`.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavefit::settings::{Kind, Setting};
use wavefit::{Options, Signature};

use crate::errors::bad_argument;
use crate::numbers::named_inputs;

/// A value as the texts that the table takes.
fn texts(setting: &Setting, value: &Bound<'_, PyAny>) -> PyResult<Vec<String>> {
    Ok(match setting.kind {
        Kind::Switch(_) => vec![u8::from(value.extract::<bool>()?).to_string()],
        Kind::Count(_) => Vec::from_iter(value.extract::<Option<i64>>()?.map(|count| count.to_string())),
        Kind::OneOf(..) => vec![value.extract()?],
        Kind::AnyOf(..) => value.extract()?,
    })
}

pub fn with_pins(settings: &Bound<'_, PyDict>, signature: &Signature, pins: &Bound<'_, PyDict>) -> PyResult<Options> {
    let mut options = from_python(settings)?;
    options.pinned = named_inputs(signature, pins)?;
    Ok(options)
}

fn from_python(settings: &Bound<'_, PyDict>) -> PyResult<Options> {
    let mut options = Options::default();
    for (name, value) in settings {
        let unknown = || {
            bad_argument(format!("there is no option `{name}`; the options are {}, default_float", Setting::names()))
        };
        let setting = Setting::named(&name.to_string()).ok_or_else(unknown)?;
        let unfit = |_| bad_argument(format!("the option `{name}` cannot be {value:?}"));
        for text in texts(setting, &value).map_err(unfit)? {
            setting.set(&mut options, &text).map_err(bad_argument)?;
        }
    }
    Ok(options)
}

#[pyfunction]
pub fn check_options(settings: &Bound<'_, PyDict>) -> PyResult<()> {
    from_python(settings).map(drop)
}
