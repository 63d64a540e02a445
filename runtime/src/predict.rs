//! Finds the variants that a launch would pick, from sizes alone and with no device.
//!
//! It follows the plan for as long as every branch is known. Past one that is not, it takes each task once, with
//! only what holds on every path.

use wavefit_ir::Dim;
use wavefit_ir::plan::{Plan, Register, Shape, Step, Variant};

use crate::facts::{self, ArrayFacts};
use crate::geometry::Geometry;
use crate::host::Registers;

/// The steps after which a host loop is no longer followed.
const STEP_LIMIT: usize = 1_000_000;

/// A variant that a launch picks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Choice {
    /// The task's number.
    pub task: usize,
    /// Its variant.
    pub variant: Variant,
    /// The grid of its first launch, where that is known.
    pub grid: Option<[u32; 3]>,
}

/// `inputs` are the bits of the parameters and then the sizes, where they are known. An array whose shape is known is
/// taken to be new: row-major, and apart from the others.
pub fn predict(plan: &Plan, inputs: &[Option<u64>], leanest: Shape) -> wavefit_ir::Result<Vec<Choice>> {
    let parameters = &plan.signature.parameters;
    let length = |dim: &Dim| match *dim {
        Dim::Constant(length) => Some(length as usize),
        Dim::Size(size) => inputs[parameters.len() + size].map(|length| length as usize),
        _ => None,
    };
    let shapes = parameters
        .iter()
        .map(|parameter| (parameter.ty, parameter.dims.iter().map(length).collect::<Option<Vec<_>>>()));
    let arrays = shapes
        .map(|(ty, shape)| shape.map_or_else(ArrayFacts::of_any, |shape| ArrayFacts::of_new(ty, &shape)))
        .collect();

    let mut predictor =
        Predictor { plan, leanest, arrays, registers: Registers::default(), known: Vec::new(), choices: Vec::new() };
    predictor.reset(inputs);
    if !predictor.follow()? {
        predictor.reset(inputs);
        plan.steps.iter().try_for_each(|step| predictor.step(step, false))?;
    }
    predictor.choices.sort_by_key(|choice| choice.task);
    Ok(predictor.choices)
}

struct Predictor<'a> {
    plan: &'a Plan,
    leanest: Shape,
    arrays: Vec<ArrayFacts>,
    registers: Registers,
    known: Vec<bool>,
    choices: Vec<Choice>,
}

impl Predictor<'_> {
    fn reset(&mut self, inputs: &[Option<u64>]) {
        (self.registers.0, self.known) = (self.plan.registers.clone(), vec![true; self.plan.registers.len()]);
        for (register, input) in inputs.iter().enumerate() {
            (self.registers.0[register], self.known[register]) = (input.unwrap_or(0), input.is_some());
        }
    }

    fn knows(&self, register: Register) -> bool {
        self.known[register as usize]
    }

    /// Whether the end was reached.
    fn follow(&mut self) -> wavefit_ir::Result<bool> {
        let mut next = 0;
        for _ in 0..STEP_LIMIT {
            let step = &self.plan.steps[next];
            self.step(step, true)?;
            next = match *step {
                Step::Return(_) => return Ok(true),
                Step::JumpUnless(condition, _) if !self.knows(condition) => break,
                Step::JumpUnless(condition, target) if self.registers.get(condition) == 0 => target,
                Step::Jump(target) => target,
                _ => next + 1,
            };
        }
        Ok(false)
    }

    /// `is_reached` says whether control is known to come this way.
    fn step(&mut self, step: &Step, is_reached: bool) -> wavefit_ir::Result<()> {
        match step {
            Step::Compute { op, operands, result } => {
                self.known[result.0 as usize] = operands.iter().all(|&(register, _)| self.knows(register));
                self.registers.compute(*op, operands, *result);
            }
            Step::Move { from, to } => {
                let known: Vec<_> = from.iter().map(|&register| is_reached && self.knows(register)).collect();
                to.iter().zip(known).for_each(|(&register, known)| self.known[register as usize] = known);
                self.registers.copy(from, to);
            }
            Step::Fetch(slots) => slots.iter().for_each(|&(_, register)| self.known[register as usize] = false),
            // A launch that may never happen is no error yet.
            Step::Launch(task) => {
                return self.launch(*task).or_else(|error| if is_reached { Err(error) } else { Ok(()) });
            }
            Step::Jump(_) | Step::JumpUnless(..) | Step::Return(_) => {}
        }
        Ok(())
    }

    fn launch(&mut self, number: usize) -> wavefit_ir::Result<()> {
        let task = &self.plan.tasks[number];
        let unknown = task.range.as_ref().filter(|range| {
            !self.knows(range.cap) || range.axes.iter().any(|axis| !self.knows(axis.start) || !self.knows(axis.end))
        });
        let geometry = match unknown {
            Some(range) => Some(Geometry::general(range, 1)),
            None => self.registers.geometry(task, self.leanest)?,
        };
        if let Some(geometry) = geometry {
            let variant = facts::variant(&geometry, &task.arrays, |parameter| &self.arrays[parameter]);
            if !self.choices.iter().any(|choice| (choice.task, choice.variant) == (number, variant)) {
                self.choices.push(Choice { task: number, variant, grid: unknown.is_none().then_some(geometry.grid) });
            }
        }
        Ok(())
    }
}
