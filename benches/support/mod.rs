//! What the criterion benchmarks and `scripts/peers` both measure.

#![allow(dead_code, reason = "each benchmark uses only a part")]

pub mod compiling;
pub mod disk_cache;
pub mod generated;
pub mod heap;
pub mod launching;
