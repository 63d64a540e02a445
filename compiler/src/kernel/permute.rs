//! Takes arrays with their axes in the order in which they lie in memory, so that a transposed view is row-major to
//! every later pass.
//!
//! ```text
//! kernel k(x: [f32; h, w]) { ... x[i, j] ... }        becomes        kernel k(x: [f32; w, h]) { ... x[j, i] ... }
//! ```

use wavefit_ir::function::{Function, Values};

use crate::analysis::accesses;

/// The place of a parameter, and its axes from the slowest to the fastest.
pub type AxisOrder = (usize, Vec<usize>);

pub fn permute_axes(kernel: &mut Function, orders: &[AxisOrder]) {
    let all = Vec::from_iter(accesses(kernel, &kernel.regions[kernel.body].insts));
    for (parameter, order) in orders {
        let array = kernel.params[*parameter].value;
        for &access in &all {
            let (own, indices, rest) = kernel.place(access);
            if own == array {
                let indices = order.iter().map(|&axis| indices[axis]);
                let operands: Values = [array].into_iter().chain(indices).chain(rest.iter().copied()).collect();
                kernel.rewrite(access, kernel.kind(access), &operands);
            }
        }
        if let Some(array) = kernel.array_mut(array) {
            array.dims = order.iter().map(|&axis| array.dims[axis]).collect();
        }
    }
}
