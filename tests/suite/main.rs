//! Wavefit as its users meet it. One binary, since each takes long to link.

mod cache;
mod cli;
mod cliffs;
mod code;
mod defects;
mod deleted_waits;
mod emulator;
mod facts;
mod folder;
mod fragments;
mod hip;
mod language;
mod launches;
mod limits;
mod mappings;
mod nvidia;
mod ops;
mod reports;
mod spirv;
mod spirv_lowering;
mod support;
mod verify;
mod views;
mod warnings;
