//! The arrays of the kernels that multiply matrices. Their values are small whole numbers, which every type holds.

use fastrand::Rng;
use wavefit::{Constant, Scalar};
use wavefit_ir::interpret::{Argument, View};
use wavefit_ir::plan::row_major_strides;

use crate::{Buffer, Choices, KERNEL, Launch};

/// The types whose products can be summed, each with how often it is picked.
pub(super) const FACTOR_TYPES: [(u32, Scalar); 9] = [
    (6, Scalar::F16),
    (2, Scalar::BF16),
    (2, Scalar::F32),
    (2, Scalar::F64),
    (3, Scalar::I8),
    (1, Scalar::F8E4M3),
    (1, Scalar::F8E5M2),
    (1, Scalar::F8E4M3Fnuz),
    (1, Scalar::F8E5M2Fnuz),
];

#[derive(Default)]
pub(super) struct Arrays {
    /// Whether they may be other than dense.
    pub are_varied: bool,
    parameters: Vec<String>,
    launch: Launch,
}

impl Arrays {
    /// Adds a parameter with values from 1 to `most`, of either sign if they are integers, and gives its name. Each
    /// axis has its text and its length.
    pub fn add(
        &mut self,
        choices: &mut Choices,
        ty: Scalar,
        axes: &[(&str, usize)],
        is_mutable: bool,
        most: i64,
    ) -> String {
        let (number, shape) = (self.parameters.len(), Vec::from_iter(axes.iter().map(|axis| axis.1)));
        let (mut view, last) = (View::row_major(number, ty, &shape), shape.len() - 1);
        match choices.within(0..=if self.are_varied { 6 } else { 0 }) {
            1 => view.offset = 1,
            2 => view.strides = row_major_strides(&[&shape[..last], &[shape[last] + 8]].concat()),
            3 => view.strides.iter_mut().for_each(|stride| *stride *= 2),
            4 => {
                view.strides = row_major_strides(&Vec::from_iter(shape.iter().rev().copied()));
                view.strides.reverse();
            }
            5 => (view.offset, view.strides[last]) = (shape[last].saturating_sub(1), -1),
            _ => {}
        }
        let reach = |(&length, &stride): (&usize, &isize)| length.saturating_sub(1) * stride.max(0) as usize;
        let length = view.offset + shape.iter().zip(&view.strides).map(reach).sum::<usize>() + 1;
        let mut random = Rng::with_seed(choices.seed());
        let value = |_| Constant::from(random.i64(if ty.is_signed() { -most } else { 1 }..=most)).cast(ty);
        self.launch.buffers.push(Buffer::new(ty, (0..length).map(value)));
        self.launch.arguments.push(Argument::Array(view));
        let dims = Vec::from_iter(axes.iter().map(|axis| axis.0)).join(", ");
        self.parameters.push(format!("x{number}: {}[{ty}; {dims}]", if is_mutable { "mut " } else { "" }));
        format!("x{number}")
    }

    /// Lets the floats that are written be a little off. With terms of both signs, gfx11 does not sum exactly.
    pub fn tolerate_rounding(&mut self) {
        let buffers = self.launch.buffers.iter().zip(&self.parameters).enumerate();
        let written = buffers.filter(|(_, (buffer, text))| buffer.ty == Scalar::F32 && text.contains("mut "));
        self.launch.tolerances =
            written.map(|(number, (buffer, _))| (number, vec![0.05; buffer.bytes.len() / 4])).collect();
    }

    pub fn into_kernel(self, body: &str) -> (String, Launch) {
        (format!("kernel {KERNEL}({}) {{\n{body}}}\n", self.parameters.join(", ")), self.launch)
    }
}
