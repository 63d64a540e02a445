//! The registers of the host's program, and the steps that need nothing else.

use smallvec::SmallVec;
use wavefit_ir::op::Op;
use wavefit_ir::plan::{Register, Shape, Task};
use wavefit_ir::{Constant, Scalar, eval};

use crate::geometry::Geometry;

#[derive(Default)]
pub(crate) struct Registers(pub Vec<u64>);

impl Registers {
    pub fn get(&self, register: Register) -> u64 {
        self.0[register as usize]
    }

    pub fn set(&mut self, register: Register, bits: u64) {
        self.0[register as usize] = bits;
    }

    pub fn compute(&mut self, op: Op, operands: &[(Register, Scalar)], (result, ty): (Register, Scalar)) {
        let values: SmallVec<[_; 3]> =
            operands.iter().map(|&(register, ty)| Constant::from_bits(ty, self.get(register))).collect();
        self.set(result, eval::evaluate(op, &values, ty).map_or(0, Constant::bits));
    }

    pub fn copy(&mut self, from: &[Register], to: &[Register]) {
        let values: SmallVec<[_; 8]> = from.iter().map(|&register| self.get(register)).collect();
        to.iter().zip(values).for_each(|(&register, bits)| self.set(register, bits));
    }

    /// How a task is launched with the registers as they are. `None` if its range is empty.
    pub fn geometry(&self, task: &Task, leanest: Shape) -> wavefit_ir::Result<Option<Geometry>> {
        let Some(range) = &task.range else { return Ok(Some(Geometry::serial())) };
        let extents =
            range.axes.iter().map(|axis| eval::extent(self.get(axis.start) as i64, self.get(axis.end) as i64));
        Geometry::of(range, extents.collect(), self.get(range.cap) as i64, leanest)
            .map_err(|kind| kind.at(task.location.as_ref()))
    }
}
