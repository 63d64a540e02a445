//! The reference interpreter: the plainest reading of the language, against which compiled code is checked.
//!
//! It runs iterations in row-major order, fuses nothing, and checks every index. The threads of a block take turns,
//! each running until it must wait for the others. For a [`Reference`] it also bounds how far a device may differ.

mod bounds;
mod doubts;
mod fragments;
mod group;
mod launch;
mod memory;
mod products;
mod reference;
mod thread;

pub use bounds::Liberties;
pub use launch::Grid;
pub use memory::View;
pub use reference::{Coverage, Observed, Reference};

use smallvec::SmallVec;

use crate::function::{Function, InstId, RegionId};
use crate::op::Op;
use crate::{Constant, ErrorKind, Given, Module, Result, Scalar, Signature, eval};
use bounds::{Bound, Bounded};
use doubts::Doubts;
use memory::Memory;
use thread::{Ids, Slot, Stop, Thread};

/// An argument of a kernel.
#[derive(Clone, Debug)]
pub enum Argument {
    /// A scalar.
    Scalar(Constant),
    /// An array.
    Array(View),
}

/// Runs the kernels of a module.
#[derive(Debug)]
pub struct Interpreter<'m> {
    module: &'m Module,
    /// The lanes of a wave.
    pub wave_size: u32,
    /// The steps after which a run is stopped. An operation is one, or more where it is costly in time or memory.
    pub step_limit: u64,
    /// The steps that the last run took. They pass the limit only if that stopped it.
    pub steps: u64,
    /// The lines that were printed.
    pub printed: Vec<String>,
}

/// What the threads of one run share.
struct Machine<'a> {
    module: &'a Module,
    memory: Memory<'a>,
    wave_size: u32,
    step_limit: u64,
    steps: &'a mut u64,
    printed: &'a mut Vec<String>,
    /// The iterations of parallel loops that have been started.
    iterations: u64,
    /// All that the block at hand has made.
    fragments: Vec<fragments::Matrix>,
    /// Without these, every value counts as exact.
    doubts: Option<&'a mut Doubts>,
}

impl<'m> Interpreter<'m> {
    /// An interpreter with 64-lane waves and no limit on steps.
    pub fn new(module: &'m Module) -> Self {
        Interpreter { module, wave_size: 64, step_limit: u64::MAX, steps: 0, printed: Vec::new() }
    }

    /// Runs a kernel whose callees are in the module, and gives its results. Its arrays are views of `buffers`.
    pub fn run(&mut self, kernel: &Function, arguments: &[Argument], buffers: &mut [Vec<u8>]) -> Result<Vec<Constant>> {
        Ok(self.run_with(kernel, arguments, buffers, None)?.into_iter().map(|(value, _)| value).collect())
    }

    fn machine<'a>(&'a mut self, buffers: &'a mut [Vec<u8>], doubts: Option<&'a mut Doubts>) -> Machine<'a> {
        self.steps = 0;
        Machine {
            module: self.module,
            memory: Memory::new(buffers),
            wave_size: self.wave_size,
            step_limit: self.step_limit,
            steps: &mut self.steps,
            printed: &mut self.printed,
            iterations: 0,
            fragments: Vec::new(),
            doubts,
        }
    }

    fn run_with(
        &mut self,
        kernel: &Function,
        arguments: &[Argument],
        buffers: &mut [Vec<u8>],
        doubts: Option<&mut Doubts>,
    ) -> Result<Vec<Bounded>> {
        let given = arguments.iter().map(|argument| match argument {
            Argument::Scalar(value) => Given { ty: value.ty(), shape: None },
            Argument::Array(view) => Given { ty: view.element, shape: Some(&view.shape) },
        });
        let bound = Signature::of(kernel).bind(given, &mut vec![0; kernel.sizes.len()]);
        bound.map_err(|error| ErrorKind::Argument(error).at(None))?;

        let mut machine = self.machine(buffers, doubts);
        let mut thread = machine.enter(kernel, arguments)?;
        loop {
            match thread.run(&mut machine)? {
                Stop::Returned(results) => return Ok(results),
                Stop::Parallel(inst, body) => machine.parallel(&thread, kernel, inst, body)?,
                Stop::Waiting(_) | Stop::Mapped(_) | Stop::Ended | Stop::Failed => {
                    return Err(ErrorKind::Malformed { problem: "serial code stopped as a task does" }.at(None));
                }
            }
        }
    }
}

/// Steps a row-major counter, and says whether it has not yet wrapped.
fn advance(counter: &mut [u64], limits: &[u64]) -> bool {
    for (digit, &limit) in counter.iter_mut().zip(limits).rev() {
        *digit += 1;
        if *digit < limit {
            return true;
        }
        *digit = 0;
    }
    false
}

impl<'a> Machine<'a> {
    fn enter(&mut self, function: &'a Function, arguments: &[Argument]) -> Result<Thread<'a>> {
        let slot = |argument: &Argument| match argument {
            Argument::Scalar(value) => Slot::exact(*value),
            Argument::Array(view) => Slot::Array(self.memory.add_view(view.clone())),
        };
        let slots: Vec<_> = arguments.iter().map(slot).collect();
        Thread::new(function, &slots, &self.memory).map_err(|kind| kind.at(None))
    }

    fn charge(&mut self, steps: usize) -> crate::rules::Checked {
        *self.steps += steps as u64;
        if *self.steps > self.step_limit {
            return Err(ErrorKind::failed("the code ran past its limit of steps; a loop may never end".into()));
        }
        Ok(())
    }

    /// Applies a pure operation.
    fn evaluate(&self, op: Op, operands: &[Bounded], ty: Scalar) -> Option<Bounded> {
        let values: SmallVec<[_; 3]> = operands.iter().map(|&(value, _)| value).collect();
        let result = eval::evaluate(op, &values, ty)?;
        Some((
            result,
            self.doubts.as_ref().map_or_else(Bound::default, |doubts| doubts.liberties.bound(op, operands, result)),
        ))
    }

    /// The bound of what follows from the size of a wave.
    fn by_wave_size(&self, bound: Bound) -> Bound {
        if self.doubts.as_ref().is_some_and(|doubts| doubts.liberties.wave_size.is_none()) {
            Bound::UNKNOWN
        } else {
            bound
        }
    }

    fn parallel(&mut self, outer: &Thread<'a>, kernel: &Function, inst: InstId, body: RegionId) -> Result<()> {
        let operands = kernel.parallel(inst, body);
        let bounds: Vec<_> =
            operands.bounds.iter().map(|bounds| bounds.map(|bound| outer.scalar(bound).to_i64())).collect();
        let extents: Vec<_> = bounds.iter().map(|&[start, end]| eval::extent(start, end)).collect();
        if extents.contains(&0) {
            return Ok(());
        }
        let stated = Vec::from_iter(operands.block.iter().map(|&number| outer.scalar(number).to_i64()));
        let stated = crate::rules::block(&stated).map_err(|kind| kind.at(kernel.location(inst)))?;
        self.check_launch(kernel, body, &extents, &stated).map_err(|kind| kind.at(kernel.location(inst)))?;

        if let Some(doubts) = &mut self.doubts {
            doubts.begin_parallel_loop();
        }
        let unblocked = extents.len() - stated.len();
        let block: Vec<_> =
            std::iter::repeat_n(1, unblocked).chain(stated.iter().map(|&threads| u64::from(threads))).collect();
        let blocks: Vec<_> = extents.iter().zip(&block).map(|(extent, &threads)| extent.div_ceil(threads)).collect();
        let mut threads = vec![outer.clone(); block.iter().product::<u64>() as usize];
        let (mut block_id, mut thread_id) = (vec![0; block.len()], vec![0; block.len()]);
        loop {
            for (number, thread) in threads.iter_mut().enumerate() {
                let offsets = (0..block.len()).map(|axis| block_id[axis] * block[axis] + thread_id[axis]);
                let in_range = offsets.clone().zip(&extents).all(|(offset, &extent)| offset < extent);
                let indices = offsets.zip(&bounds).map(|(offset, [start, _])| start.wrapping_add_unsigned(offset));
                self.iterations += 1;
                let ids = Ids {
                    number,
                    iteration: self.iterations,
                    thread: thread_id[unblocked..].into(),
                    block: block_id[unblocked..].into(),
                };
                thread.start_iteration(outer, in_range.then_some(body), indices, ids);
                advance(&mut thread_id, &block);
            }
            group::run_block(self, &mut threads)?;
            self.fragments.clear();
            if !advance(&mut block_id, &blocks) {
                return Ok(());
            }
        }
    }

    fn check_launch(&self, kernel: &Function, body: RegionId, extents: &[u64], block: &[u32]) -> crate::rules::Checked {
        let cooperation = self.module.cooperation(kernel, body);
        if cooperation.whole_waves {
            ErrorKind::check_whole_waves(block.iter().product(), self.wave_size)?;
        }
        if cooperation.any { ErrorKind::check_whole_blocks(extents, block) } else { Ok(()) }
    }
}
