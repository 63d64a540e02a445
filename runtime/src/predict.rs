//! Finds the variants that a launch would pick, from sizes alone and with no device.
//!
//! It follows the plan for as long as every branch is known. Past one that is not, it takes each task once, with
//! only what holds on every path.

use std::collections::HashSet;

use wavefit_ir::Dim;
use wavefit_ir::plan::{Choice, Facts, Plan, Provider, Register, Step, Variant};

use crate::facts::{self, ArrayFacts, TaskFacts};
use crate::geometry::{Geometry, Policy};
use crate::host::Registers;

/// The steps after which a host loop is no longer followed.
const STEP_LIMIT: usize = 1_000_000;

/// A variant that a launch picks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pick {
    /// The task's number.
    pub task: usize,
    /// Its variant.
    pub variant: Variant,
    /// The grid of its first launch, where that is known.
    pub grid: Option<[u32; 3]>,
}

/// `inputs` are the bits of the parameters and then the sizes, where they are known. An array whose shape is known is
/// taken to be new: row-major, and apart from the others.
pub fn predict(plan: &Plan, inputs: &[Option<u64>]) -> wavefit_ir::Result<Vec<Pick>> {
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

    let mut predictor = Predictor::new(plan, inputs, arrays, Policy { leanest: plan.leanest, short_blocks: true });
    if !predictor.follow(STEP_LIMIT)? {
        predictor.reset(inputs);
        let mut next = 0;
        while let Some(step) = plan.steps.get(next) {
            next = predictor.step(step, false)?.unwrap_or(next + 1).max(next + 1);
        }
    }
    predictor.picks.sort_by_key(|pick| pick.task);
    Ok(predictor.picks)
}

/// The variants that a run is sure to need soon, so that they can be compiled together.
pub(crate) fn foresee(plan: &Plan, inputs: &[u64], arrays: Vec<ArrayFacts>, policy: Policy) -> Vec<Pick> {
    let inputs: Vec<_> = inputs.iter().copied().map(Some).collect();
    let mut predictor = Predictor::new(plan, &inputs, arrays, policy);
    predictor.guesses = true;
    // The run itself meets an error when it gets there.
    let _ = predictor.follow(2 * plan.steps.len());
    predictor.picks
}

struct Predictor<'a> {
    plan: &'a Plan,
    policy: Policy,
    may_be_small: bool,
    /// Whether it guesses as the host does. A loop may then never end.
    guesses: bool,
    arrays: Vec<ArrayFacts>,
    registers: Registers,
    known: Vec<bool>,
    picks: Vec<Pick>,
    chosen: HashSet<(usize, Variant)>,
}

impl<'a> Predictor<'a> {
    fn new(plan: &'a Plan, inputs: &[Option<u64>], mut arrays: Vec<ArrayFacts>, policy: Policy) -> Self {
        arrays.extend(plan.provided.iter().map(|_| ArrayFacts::of_any()));
        let sizes: Option<Vec<_>> = inputs[plan.signature.parameters.len()..].iter().copied().collect();
        let may_be_small = plan.narrows && sizes.is_some_and(|sizes| facts::are_small(&sizes));
        let mut predictor = Predictor {
            plan,
            policy,
            may_be_small,
            guesses: false,
            arrays,
            registers: Registers::default(),
            known: Vec::new(),
            picks: Vec::new(),
            chosen: HashSet::new(),
        };
        predictor.reset(inputs);
        predictor
    }

    fn reset(&mut self, inputs: &[Option<u64>]) {
        (self.registers.0, self.known) = (self.plan.registers.clone(), vec![true; self.plan.registers.len()]);
        for (register, input) in inputs.iter().enumerate() {
            (self.registers.0[register], self.known[register]) = (input.unwrap_or(0), input.is_some());
        }
    }

    fn facts(&self, task: usize) -> TaskFacts {
        TaskFacts::of(&self.plan.tasks[task], self.may_be_small, |parameter| &self.arrays[parameter])
    }

    fn knows(&self, register: Register) -> bool {
        self.known[register as usize]
    }

    /// Whether the end was reached.
    fn follow(&mut self, steps: usize) -> wavefit_ir::Result<bool> {
        let mut next = 0;
        for _ in 0..steps {
            let step = &self.plan.steps[next];
            let skipped_to = self.step(step, true)?;
            next = match *step {
                Step::Return(_) => return Ok(true),
                Step::JumpUnless(condition, _) if !self.knows(condition) => break,
                Step::JumpUnless(condition, target) if self.registers.get(condition) == 0 => target,
                Step::Jump(target) => target,
                _ => skipped_to.unwrap_or(next + 1),
            };
        }
        Ok(false)
    }

    /// `is_reached` says whether control is known to come this way. Gives the step after a mapping, if it takes one.
    fn step(&mut self, step: &Step, is_reached: bool) -> wavefit_ir::Result<Option<usize>> {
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
            Step::Provide(number, shape) => self.provide(*number, shape),
            &Step::Guess { result, holds } => {
                self.known[result as usize] = is_reached && self.guesses;
                self.registers.set(result, holds.into());
            }
            Step::Fetch(slots) => slots.iter().for_each(|&(_, register)| self.known[register as usize] = false),
            &Step::Launch(task) => self.launch(task, is_reached)?,
            &Step::LaunchMerged { merged, .. } if self.facts(merged).has(Facts::NO_ALIAS) => {
                self.launch(merged, is_reached)?
            }
            Step::LaunchMerged { otherwise, .. } => {
                otherwise.iter().try_for_each(|&task| self.launch(task, is_reached))?
            }
            &Step::Choose(number) => return self.choose(&self.plan.choices[number], is_reached),
            Step::Jump(_) | Step::JumpUnless(..) | Step::Return(_) => {}
        }
        Ok(None)
    }

    fn provide(&mut self, number: usize, registers: &[Register]) {
        let (own, place) = (&self.plan.provided[number], self.plan.signature.parameters.len() + number);
        let shape = Vec::from_iter(registers.iter().map(|&register| self.registers.get(register)));
        let is_known = registers.iter().all(|&register| self.knows(register));
        self.may_be_small &= is_known && facts::are_small(&shape);
        let new = ArrayFacts::of_new(own.ty, &Vec::from_iter(shape.iter().map(|&length| length as usize)));
        self.arrays[place] = match own.provider {
            _ if !is_known => ArrayFacts::of_any(),
            Provider::Pool | Provider::Table(_) => new,
            Provider::Field(base) if self.arrays[base].is_dense() => new,
            // It overlaps its array, whose address is unknown.
            Provider::Alias(_) | Provider::Field(_) => ArrayFacts::of_any(),
        };
    }

    fn choose(&mut self, choice: &Choice, is_reached: bool) -> wavefit_ir::Result<Option<usize>> {
        if !choice.inputs.iter().all(|&register| self.knows(register)) {
            return Ok(None);
        }
        let facts = self.facts(choice.first_task());
        let Some(mapping) = self.registers.candidates(self.plan, choice, self.policy, &facts)[0] else {
            return Ok(None);
        };
        choice.mappings[mapping].tasks.iter().try_for_each(|&task| self.launch(task, is_reached))?;
        Ok(Some(choice.end))
    }

    fn launch(&mut self, number: usize, is_reached: bool) -> wavefit_ir::Result<()> {
        let (task, facts) = (&self.plan.tasks[number], self.facts(number));
        let unknown = task.range.as_ref().filter(|range| {
            !self.knows(range.cap) || range.axes.iter().any(|axis| !self.knows(axis.start) || !self.knows(axis.end))
        });
        let geometry = match unknown {
            // A bundle's variant is picked only once the bounds are known.
            Some(_) if task.variants.is_some() => None,
            Some(range) => Some(Geometry::general(range, 1, &facts)),
            None if is_reached => self.registers.geometry(task, self.policy, &facts)?,
            // A launch that may never happen is no error yet.
            None => self.registers.geometry(task, self.policy, &facts).unwrap_or(None),
        };
        if let Some(Geometry { variant, grid, is_free, .. }) = geometry
            && self.chosen.insert((number, variant))
        {
            self.picks.push(Pick { task: number, variant, grid: (!is_free).then_some(grid) });
        }
        Ok(())
    }
}
