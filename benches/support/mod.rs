//! What the criterion benchmarks and `scripts/peers` both measure.

#![allow(dead_code, reason = "each benchmark uses only a part")]

pub mod compiling;
