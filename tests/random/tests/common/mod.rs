//! Cases that are written out, not generated.

use std::collections::BTreeSet;

use wavefit::Constant;
use wavefit_ir::interpret::{Argument, View};
use wavefit_random::{Buffer, Case, Configuration, Launch};

pub fn array<T: Into<Constant>>(values: impl IntoIterator<Item = T>) -> Buffer {
    let values: Vec<Constant> = values.into_iter().map(Into::into).collect();
    Buffer::new(values[0].ty(), values)
}

/// A kernel whose parameters are arrays of one axis, each a whole buffer.
pub fn case(target: &str, source: &str, buffers: impl Into<Vec<Buffer>>) -> Case {
    let buffers = buffers.into();
    let whole = |(number, Buffer { ty, bytes }): (usize, &Buffer)| {
        Argument::Array(View::row_major(number, *ty, &[bytes.len() / ty.bytes()]))
    };
    let arguments = buffers.iter().enumerate().map(whole).collect();
    Case {
        source: source.into(),
        launches: vec![Launch { arguments, buffers, ..Launch::default() }],
        configurations: vec![Configuration::new(target.parse().unwrap())],
        features: BTreeSet::new(),
    }
}
