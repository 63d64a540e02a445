//! Streams, graphs, borrowing, profiles and failures: on the emulator, on the CPU, and through HIP's and CUDA's loaders
//! on the library that stands in for both. That library runs nothing until it is waited for, so a missing wait shows.

mod borrowing;
mod commands;
mod copies;
mod costs;
mod failures;
mod foreign_code;
mod graphs;
mod heap;
mod profiles;
mod real_hip;
mod streams;
mod support;
mod versions;
