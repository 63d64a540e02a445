//! `wavefit._native`: the `wavefit` crate, for the Python package around it.
//!
//! It only translates, apart from the path of a repeated call, which must run no Python code. Whatever may compile or
//! wait lets go of the interpreter meanwhile.

mod algorithms;
mod buffer;
mod builder;
mod cache;
mod code;
mod dispatch;
mod dlpack;
mod errors;
mod forking;
mod gradients;
mod interrupts;
mod matching;
mod module;
mod ndarray;
mod numbers;
mod options;
mod overlap;
mod program;
mod stream;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::{
        algorithms::Algorithms,
        buffer::Buffer,
        builder::{Builder, Handle, replay},
        cache::{cache, cached},
        code::Code,
        dispatch::{Dispatcher, Specialization, set_default_stream},
        forking::{after_fork_in_child, after_fork_in_parent, before_fork},
        gradients::{Launcher, count_recorders},
        module::Module,
        options::check_options,
        overlap::overlap,
        program::Program,
        stream::{Event, Graph, Stream, device_names},
    };

    #[pymodule_export]
    const LONG_SERIAL_LOOP: i64 = crate::program::LONG_SERIAL_LOOP;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
