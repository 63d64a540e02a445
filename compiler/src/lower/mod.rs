//! Lowers a variant of a task to an LLVM kernel. This is where the IR's tree becomes a graph of blocks.
//!
//! A `bool` is an `i1`, and a byte in memory. `bf16` and the 8-bit floats are held as their bits, and worked on as
//! `f32`, so no target is asked for an instruction that it lacks.

mod arguments;
mod backend;
mod control;
mod convert;
mod counters;
mod group;
mod memory;
mod narrow;
mod range;
mod reductions;
mod reports;
mod scalar;
mod wide;

pub use arguments::{Lowered, candidates, lay_out};
pub use backend::{Backend, Combine, Scope, Thread, Voting};

use std::cell::RefCell;

use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;
use inkwell::context::Context;
use inkwell::module::Module;
use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, RegionId, ValueId};
use wavefit_ir::plan::{ArgumentSource, Task, Variant};

use crate::Options;
use crate::analysis::Intervals;
use crate::llvm::{Emitter, Ty, Val, int_type};
use crate::passes::TaskCode;

/// What to lower.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub code: &'a TaskCode,
    pub task: &'a Task,
    pub variant: Variant,
    pub options: &'a Options,
    pub backend: &'a dyn Backend,
}

impl<'a> Job<'a> {
    fn intervals(&self) -> Intervals<'a> {
        Intervals::of(&self.code.function, self.code.small_intervals.iter().copied().filter(|_| self.variant.small))
    }
}

pub fn lower_task<'c>(context: &'c Context, module: &Module<'c>, symbol: String, job: Job<'_>) -> Lowered<'c> {
    let lowered = Lowered::declare(context, module, symbol, job);
    let function = &job.code.function;
    let mut lowering = Lowering {
        job,
        function,
        emit: Emitter::new(context, module, lowered.function()),
        arguments: lowered.arguments().collect(),
        values: SecondaryMap::new(),
        loops: HashMap::new(),
        position: None,
        partials: None,
        scans: RefCell::default(),
        early_scans: Vec::new(),
        is_early: false,
        intervals: job.intervals(),
        gathered: Vec::new(),
        wide_loads: Vec::new(),
        advanced: Vec::new(),
    };
    for input in function.inputs() {
        let argument = lowering.argument(job.code.sources[&input.value]);
        let is_array = function.array(input.value).is_some();
        let value = match lowering.narrow_type([input.value]) {
            _ if is_array => argument,
            Some(_) => lowering.widen_as(input.value, argument),
            None => lowering.emit.decode(argument, lowering.type_of(input.value)),
        };
        lowering.values[input.value] = Some(value);
    }
    lowering.region(function.body, None);
    lowered
}

/// The LLVM type that holds a scalar.
fn value_type(context: &Context, ty: Scalar) -> Ty<'_> {
    match ty {
        Scalar::F16 => context.f16_type().into(),
        Scalar::F32 => context.f32_type().into(),
        Scalar::F64 => context.f64_type().into(),
        _ => int_type(context, ty.bits()),
    }
}

/// What each value is in LLVM. For an array it is the base address.
type Values<'c> = SecondaryMap<ValueId, Option<Val<'c>>>;

struct Lowering<'a, 'c> {
    job: Job<'a>,
    function: &'a Function,
    emit: Emitter<'a, 'c>,
    arguments: Vec<(ArgumentSource, Val<'c>)>,
    values: Values<'c>,
    /// Where `continue` and `break` lead in each loop.
    loops: HashMap<RegionId, [control::Exit<'c>; 2]>,
    /// Where the thread stands, inside the parallel loop.
    position: Option<range::Position<'c>>,
    partials: Option<group::Partials<'c>>,
    /// The block operations of the open regions.
    scans: RefCell<Vec<group::Scan<'c>>>,
    /// The wave scans that the open unrolled loops have done ahead of time.
    early_scans: Vec<(group::Combining<'c>, Val<'c>)>,
    /// Whether the instructions at hand belong to a later iteration of an unrolled loop.
    is_early: bool,
    intervals: Intervals<'a>,
    /// The storage of each reduction that this variant makes.
    gathered: Vec<Option<Val<'c>>>,
    /// The wide loads so far of arrays that the task cannot change.
    wide_loads: Vec<InstId>,
    /// The atomics that have been made for all the iterations at hand.
    advanced: Vec<InstId>,
}

impl<'c> Lowering<'_, 'c> {
    fn ty(&self, ty: Scalar) -> Ty<'c> {
        value_type(self.emit.context, ty)
    }

    fn type_of(&self, value: ValueId) -> Ty<'c> {
        self.ty(self.function.ty(value))
    }

    fn constant(&self, ty: Scalar, bits: u64) -> Val<'c> {
        self.emit.decode(self.emit.int(ty.bits(), bits), self.ty(ty))
    }

    fn value(&self, value: ValueId) -> Val<'c> {
        match self.function.constant(value) {
            Some(constant) => self.constant(constant.ty(), constant.bits()),
            None => self.values[value].expect("the verifier puts definitions before uses"),
        }
    }

    fn all(&self, values: &[ValueId]) -> Vec<Val<'c>> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// An integer value of any type, at a width.
    fn integer(&self, value: ValueId, bits: u32) -> Val<'c> {
        self.emit.resize(self.value(value), bits, self.function.ty(value).is_signed())
    }

    fn argument(&self, source: ArgumentSource) -> Val<'c> {
        self.arguments.iter().find(|(own, _)| *own == source).expect("every argument that may be used is declared").1
    }
}
