//! Instructions: one set of meanings for every family.
//!
//! Decoding turns LLVM's text into an [`Instruction`] with its registers, constants and modifiers resolved. Families
//! differ mostly in names, which the tables list side by side. Whatever decoding does not understand, be it a mnemonic,
//! an operand or a modifier, is a fault and never skipped.

mod context;
mod control;
mod cross_lane;
mod matrix;
pub mod memory;
mod scalar;
pub mod syntax;
pub mod usage;
mod vector;
mod wait;

use std::ops::Range;

use wavefit_runtime::driver::Executed;

use crate::fault::Fault;
use crate::memory::{GlobalRaces, Memory};
use crate::state::{Lds, Wave};

pub use context::Context;
use syntax::Statement;
pub use usage::Usage;
pub use vector::Workspace;
pub use wait::Counter;

/// What instructions reach outside their wave.
pub struct Machine<'a> {
    pub memory: &'a mut dyn Memory,
    pub lds: Lds,
    pub workspace: Box<Workspace>,
    pub executed: Executed,
    /// Where the last vector memory instruction went.
    pub reach: Reach,
    /// The address of the instruction at hand.
    pub instruction: u64,
    pub races: Option<GlobalRaces>,
    /// The kernarg segment, the dispatch packet and the queue, which are no data of the kernel's.
    pub launch_data: [Range<u64>; 3],
}

/// The lanes of a flat access can differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Memory,
    Lds,
    Both,
}

/// What a wave does after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Continue,
    Barrier,
    End,
}

pub enum Instruction {
    /// Waits, hints and cache control, which change nothing where every instruction ends before the next starts.
    Nothing(Unit),
    /// The cache control with which a fence across the device acquires.
    Acquire,
    Control(control::Control),
    Scalar(scalar::Scalar),
    ScalarLoad(memory::ScalarLoad),
    Alu(Unit, vector::Alu),
    /// Two operations that both read before either writes: dual issue, packed math and swaps.
    Pair(Box<[vector::Alu; 2]>),
    CrossLane(Unit, cross_lane::CrossLane),
    Matrix(Box<matrix::Product>),
    Memory(memory::Access),
}

/// Which count of [`Executed`] an instruction adds to.
#[derive(Clone, Copy, Debug)]
pub enum Unit {
    Scalar,
    Vector,
    Memory,
}

impl Instruction {
    pub fn decode(text: &str, context: &Context) -> Result<Self, Fault> {
        let unit = match text.split_once('_') {
            Some(("s", _)) => Unit::Scalar,
            Some(("v", _)) => Unit::Vector,
            _ => Unit::Memory,
        };
        if control::acquires_across_device(text) {
            return Ok(Instruction::Acquire);
        }
        if control::has_no_effect(text) {
            return Ok(Instruction::Nothing(unit));
        }
        if let Some((first, second)) = text.split_once(" :: ") {
            return vector::decode_dual([Statement::parse(first), Statement::parse(second)], context);
        }
        let statement = &mut Statement::parse(text);
        let instruction = if let Some(cross_lane) = cross_lane::decode(statement, context)? {
            Instruction::CrossLane(unit, cross_lane)
        } else {
            match unit {
                Unit::Scalar => Self::decode_scalar(statement, context)?,
                Unit::Vector if text.starts_with("v_mfma_") || text.starts_with("v_wmma_") => {
                    Instruction::Matrix(Box::new(matrix::decode(statement, context)?))
                }
                Unit::Vector => vector::decode(statement, context)?,
                Unit::Memory => Instruction::Memory(memory::decode(statement, context)?),
            }
        };
        statement.modifiers.finish()?;
        Ok(instruction)
    }

    fn decode_scalar(statement: &mut Statement<'_>, context: &Context) -> Result<Self, Fault> {
        Ok(if let Some(control) = control::decode(statement, context)? {
            Instruction::Control(control)
        } else if let Some(scalar) = scalar::decode(statement, context)? {
            Instruction::Scalar(scalar)
        } else if statement.name.starts_with("s_load_") {
            Instruction::ScalarLoad(memory::ScalarLoad::decode(statement, context)?)
        } else {
            Instruction::Alu(Unit::Scalar, vector::decode_scalar_float(statement, context)?)
        })
    }

    /// The wave's `pc` is already that of the next instruction.
    #[inline(always)]
    pub fn execute(&self, wave: &mut Wave, machine: &mut Machine<'_>) -> Result<Flow, Fault> {
        let mut flow = Flow::Continue;
        let unit = match self {
            Instruction::Nothing(unit) => *unit,
            Instruction::Acquire => {
                machine.races.iter_mut().for_each(|races| races.acquire(wave.index));
                Unit::Memory
            }
            Instruction::Control(control) => {
                flow = control.execute(wave)?;
                Unit::Scalar
            }
            Instruction::Scalar(scalar) => {
                scalar.execute(&mut wave.sgprs);
                Unit::Scalar
            }
            Instruction::ScalarLoad(load) => {
                load.execute(wave, machine)?;
                Unit::Scalar
            }
            Instruction::Alu(unit, alu) => {
                alu.execute(wave, &mut machine.workspace)?;
                *unit
            }
            Instruction::Pair(pair) => {
                vector::execute_pair(pair, wave, &mut machine.workspace)?;
                Unit::Vector
            }
            Instruction::CrossLane(unit, cross_lane) => {
                cross_lane.execute(wave)?;
                *unit
            }
            Instruction::Matrix(product) => {
                product.execute(wave)?;
                Unit::Vector
            }
            Instruction::Memory(access) => {
                access.execute(wave, machine)?;
                Unit::Memory
            }
        };
        match unit {
            Unit::Scalar => machine.executed.scalar += 1,
            Unit::Vector => machine.executed.vector += 1,
            Unit::Memory => machine.executed.memory += 1,
        }
        wave.check_exec()?;
        Ok(flow)
    }
}
