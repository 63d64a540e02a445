//! The registers of the host's program, and the steps that need nothing else.

use smallvec::SmallVec;
use wavefit_ir::op::Op;
use wavefit_ir::plan::{Register, Task};
use wavefit_ir::{Constant, Scalar, eval};

use crate::facts::TaskFacts;
use crate::geometry::{Geometry, Policy};
use crate::menu;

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

    /// The numbers that a task's geometry follows from: each axis's bounds, and then its cap.
    pub fn range_numbers(&self, task: &Task) -> impl Iterator<Item = i64> + Clone {
        let registers = task
            .range
            .iter()
            .flat_map(|range| range.axes.iter().flat_map(|axis| [axis.start, axis.end]).chain([range.cap]));
        registers.map(|register| self.get(register) as i64)
    }

    /// How a task is launched with the registers as they are. `None` if its range is empty.
    pub fn geometry(&self, task: &Task, policy: Policy, facts: &TaskFacts) -> wavefit_ir::Result<Option<Geometry>> {
        let numbers: SmallVec<[_; 8]> = self.range_numbers(task).collect();
        let (bounds, cap) = numbers.as_chunks();
        let cap = cap.first().copied().unwrap_or(1);
        let ideal = match &task.range {
            Some(range) => Geometry::of(range, bounds, cap, policy, facts),
            None => Ok(Some(Geometry::serial(facts))),
        };
        ideal
            .and_then(|ideal| ideal.map(|ideal| menu::pick(task, ideal, cap, policy, facts)).transpose())
            .map_err(|kind| kind.at(task.location.as_ref()))
    }
}
