//! MFMA and WMMA: D = A * B + C, for matrices that are spread over the lanes of a wave.

mod decode;
mod element;
mod execute;
mod forms;

use wavefit_amdgpu::Family;

use crate::isa::Usage;
use crate::isa::usage::{MatrixUnit, Purpose, Span};
use crate::number::summation::Summation;

pub use decode::decode;
use element::Element;
use forms::Form;

pub struct Product {
    family: Family,
    form: &'static Form,
    factors: [Matrix; 2],
    addend: Addend,
    result: Matrix,
    signs: Signs,
    summation: Summation,
    unit: MatrixUnit,
}

/// An operand in vector registers.
#[derive(Clone, Copy)]
struct Matrix {
    first: u16,
    registers: u16,
    element: Element,
    /// In bits: where a lane's first element starts, and how far apart they are.
    start: usize,
    stride: usize,
}

#[derive(Clone, Copy)]
enum Addend {
    Matrix(Matrix),
    /// An inline constant, for every element.
    Constant(f64),
}

#[derive(Clone, Copy, Default)]
struct Signs {
    /// For A and B, whether the even and the odd elements of a lane are negated.
    negates_factors: [[bool; 2]; 2],
    /// For C. The magnitude is taken first.
    abs: bool,
    neg: bool,
}

impl Product {
    pub fn note(&self, usage: &mut Usage) {
        let span = |matrix: Matrix| Span::vgprs(matrix.first, matrix.registers.into());
        usage.reads.extend(self.factors.map(span));
        if let Addend::Matrix(matrix) = self.addend {
            usage.reads.push(span(matrix).used_as(Purpose::Addend));
        }
        usage.writes.push(span(self.result));
        usage.matrix_unit = Some(self.unit);
    }
}
