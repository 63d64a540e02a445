//! Wavefit as its users meet it. One binary, since each takes long to link.

mod cli;
mod code;
mod hip;
mod language;
mod launches;
mod ops;
mod reports;
mod support;
