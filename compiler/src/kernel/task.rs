//! A task, before any launch's facts are known.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use wavefit_ir::function::{Function, Input, InstKind, Space, ValueData, ValueId};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{ArgumentSource, ArrayUse, Report};
use wavefit_ir::sweep;

use crate::analysis::{Aliasing, Interval};
use crate::schedule::Schedule;
use crate::transform;

/// A task as a kernel with no calls. Its body is serial code, or a few reads and then one parallel loop.
#[derive(Clone, Debug)]
pub struct TaskIr {
    pub function: Function,
    /// Where each of its parameters and sizes comes from.
    pub sources: HashMap<ValueId, ArgumentSource>,
    /// Where in the state buffer those of its private arrays are that live there. Each has whole rows of 16 bytes.
    pub in_state: BTreeMap<ValueId, u64>,
    /// What is known, in a variant that is small, of the integers that come from outside it.
    pub small_intervals: Vec<(ValueId, Interval)>,
    /// How a block's threads share its iterations, unless each takes its own.
    pub schedule: Option<Schedule>,
    /// The task with its longer constant loops not written out, if it has any, for threads to share.
    pub rolled: Option<Box<TaskIr>>,
}

/// Where a parameter of an interpreted task comes from.
#[derive(Clone, Copy, Debug)]
pub enum Origin {
    /// The launch passes it.
    Passed(ArgumentSource),
    /// It starts as zeros, and ends at this byte of the state buffer.
    Declared(u64),
}

impl TaskIr {
    pub fn new(function: Function) -> TaskIr {
        TaskIr {
            function,
            sources: HashMap::new(),
            in_state: BTreeMap::new(),
            small_intervals: Vec::new(),
            schedule: None,
            rolled: None,
        }
    }

    /// What is known of those integers in every variant.
    pub fn general_intervals(&self) -> Vec<(ValueId, Interval)> {
        self.function.sizes.iter().map(|size| (size.value, Interval::LENGTH)).collect()
    }

    pub(super) fn simplify(&mut self) {
        let given = self.general_intervals();
        transform::simplify(&mut self.function, &given, &Aliasing::default());
        // An array that only later tasks use would look dead.
        if self.in_state.is_empty() {
            sweep::drop_dead_code(&mut self.function);
        }
    }

    /// The task with a parameter for each array that it leaves in the state buffer, so that its contents can be seen.
    pub fn interpretable(&self) -> (Function, Vec<Origin>) {
        let mut task = self.function.clone();
        let mut origins: Vec<_> = task.params.iter().map(|param| Origin::Passed(self.sources[&param.value])).collect();
        let (body, mut insts) = (task.body, task.regions[task.body].insts.clone());
        insts.retain(|&inst| {
            let &[value] = task.results(inst) else { return true };
            let (ValueData::Array(array), Some(&offset)) = (task.value(value), self.in_state.get(&value)) else {
                return true;
            };
            task.arrays[array].space = Space::Parameter;
            task.params.push(Input { name: task.arrays[array].name.clone(), value });
            origins.push(Origin::Declared(offset));
            false
        });
        task.regions[body].insts = insts;
        (task, origins)
    }

    /// Whether its threads hold fragments, whose elements are mostly neighbours in memory.
    pub fn has_fragments(&self) -> bool {
        self.function.all_insts().any(|inst| self.function.kind(inst) == InstKind::Op(Op::WaveBarrier))
    }

    pub fn array_uses(&self) -> Vec<ArrayUse> {
        let function = &self.function;
        let mut uses: Vec<ArrayUse> = Vec::new();
        for inst in function.all_insts() {
            let Some(effect) = function.kind(inst).effect().filter(|effect| effect.has_place()) else { continue };
            let Some(&ArgumentSource::Address(parameter)) = self.sources.get(&function.operands(inst)[0]) else {
                continue;
            };
            let place = uses.binary_search_by_key(&parameter, |known| known.parameter).unwrap_or_else(|place| {
                uses.insert(place, ArrayUse { parameter, written: false, atomic: false });
                place
            });
            uses[place].written |= effect.writes();
            uses[place].atomic |= effect.is_atomic();
        }
        uses
    }

    /// The task's prints and asserts, in the order of their messages' ids.
    pub(super) fn reports(&self) -> Vec<Report> {
        let function = &self.function;
        let unreached = |message| Report { message, types: Vec::new(), location: None };
        let mut reports: Vec<_> = function.messages.values().cloned().map(unreached).collect();
        for inst in function.all_insts() {
            if let InstKind::Print(message) | InstKind::Assert(message) = function.kind(inst) {
                let (report, operands) = (&mut reports[message.as_u32() as usize], function.operands(inst));
                report.types = operands[operands.len() - report.message.holes()..]
                    .iter()
                    .map(|&value| function.ty(value))
                    .collect();
                report.location = function.location(inst).cloned();
            }
        }
        reports
    }
}
