//! Wavefit as its users meet it. One binary, since each takes long to link.

mod cache;
mod cli;
mod code;
mod facts;
mod folder;
mod hip;
mod language;
mod launches;
mod nvidia;
mod ops;
mod reports;
mod spirv;
mod spirv_lowering;
mod support;
