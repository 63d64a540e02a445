//! The registers of the host's program, and the steps that need nothing else.

use smallvec::SmallVec;
use wavefit_ir::op::Op;
use wavefit_ir::plan::{Choice, Mapping, Plan, Register, Step, Task};
use wavefit_ir::{Constant, Scalar, eval};

use crate::facts::TaskFacts;
use crate::geometry::{Geometry, Policy};
use crate::variant_set;

/// The mappings of a choice that are right, with `None` for the loops as written. The first is the default.
pub(crate) type Candidates = SmallVec<[Option<usize>; 16]>;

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

    /// The numbers that a task's geometry follows from: each axis's bounds, its cap, and then its conditions.
    pub fn range_numbers(&self, task: &Task) -> impl Iterator<Item = i64> + Clone {
        let registers = task.range.iter().flat_map(|range| {
            let bounds = range.axes.iter().flat_map(|axis| [axis.start, axis.end]);
            bounds.chain([range.cap]).chain(range.conditions.iter().copied())
        });
        registers.map(|register| self.get(register) as i64)
    }

    /// How a task is launched with the registers as they are. `None` if its range is empty.
    pub fn geometry(&self, task: &Task, policy: Policy, facts: &TaskFacts) -> wavefit_ir::Result<Option<Geometry>> {
        let numbers: SmallVec<[_; 8]> = self.range_numbers(task).collect();
        let (bounds, rest) = numbers.split_at(task.range.as_ref().map_or(0, |range| 2 * range.axes.len()));
        let (&cap, conditions) = rest.split_first().unwrap_or((&1, &[]));
        let ideal = match &task.range {
            Some(range) => Geometry::of(range, bounds.as_chunks().0, cap, policy, facts),
            None => Ok(Some(Geometry::serial(facts))),
        };
        let pick = |mut ideal: Geometry| {
            ideal.variant.conditions =
                conditions.iter().rev().fold(0, |bits, &holds| bits << 1 | u32::from(holds != 0));
            variant_set::pick(task, ideal, cap, policy, facts)
        };
        ideal.and_then(|ideal| ideal.map(pick).transpose()).map_err(|kind| kind.at(task.location.as_ref()))
    }

    /// Runs a choice's steps, and finds what it leaves. `facts` are those of the arrays of its tasks.
    pub fn candidates(&mut self, plan: &Plan, choice: &Choice, policy: Policy, facts: &TaskFacts) -> Candidates {
        for step in &choice.steps {
            if let Step::Compute { op, operands, result } = step {
                self.compute(*op, operands, *result);
            }
        }
        let is_right = |mapping: &Mapping| {
            // A bundle may have no variant for the launch.
            let can_launch = |task: &Task| task.variants.is_none() || self.geometry(task, policy, facts).is_ok();
            self.get(mapping.is_right) != 0
                && facts.has(mapping.facts)
                && facts.layout >= mapping.layout
                && mapping.tasks.iter().all(|&task| can_launch(&plan.tasks[task]))
        };
        let right = (0..choice.mappings.len()).filter(|&number| is_right(&choice.mappings[number]));
        let mut candidates: Candidates = right.map(Some).chain([None]).collect();
        // The others go by their distance from the default, since neighbours suit neighbouring sizes.
        let is_wanted = |own: &Option<usize>| own.is_none_or(|own| self.get(choice.mappings[own].is_wanted) != 0);
        let default = candidates.iter().position(is_wanted).and_then(|place| candidates[place]);
        let number = |own: Option<usize>| own.unwrap_or(choice.mappings.len());
        candidates.sort_by_key(|&own| number(own).abs_diff(number(default)));
        candidates
    }
}
