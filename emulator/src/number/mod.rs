//! The hardware's arithmetic, as AMD's ISA manuals define it, on top of the host's `f32` and `f64`.

pub mod division;
mod float;
pub mod minifloat;
pub mod summation;
pub mod trigonometry;

pub use float::{Brain, Float, Half, NanRule, power_of_two, scale};
