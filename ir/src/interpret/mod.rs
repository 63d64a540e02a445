//! The reference interpreter: the plainest reading of the language, against which compiled code is checked.
//!
//! It runs iterations in row-major order, fuses nothing, and checks every index. The threads of a block take turns,
//! each running until it must wait for the others.

mod group;
mod memory;
mod thread;

pub use memory::View;

use crate::function::{Function, InstId, RegionId};
use crate::{Constant, ErrorKind, Given, Module, Result, Signature, eval};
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
    /// The operations after which a run is stopped.
    pub step_limit: u64,
    /// The lines that were printed.
    pub printed: Vec<String>,
}

/// What the threads of one run share.
struct Machine<'a> {
    module: &'a Module,
    memory: Memory<'a>,
    wave_size: u32,
    steps_left: u64,
    printed: &'a mut Vec<String>,
}

impl<'m> Interpreter<'m> {
    /// An interpreter with 64-lane waves and no limit on steps.
    pub fn new(module: &'m Module) -> Self {
        Interpreter { module, wave_size: 64, step_limit: u64::MAX, printed: Vec::new() }
    }

    /// Runs a kernel whose callees are in the module, and gives its results. Its arrays are views of `buffers`.
    pub fn run(&mut self, kernel: &Function, arguments: &[Argument], buffers: &mut [Vec<u8>]) -> Result<Vec<Constant>> {
        let given = arguments.iter().map(|argument| match argument {
            Argument::Scalar(value) => Given { ty: value.ty(), shape: None },
            Argument::Array(view) => Given { ty: view.element, shape: Some(&view.shape) },
        });
        let bound = Signature::of(kernel).bind(given, &mut vec![0; kernel.sizes.len()]);
        bound.map_err(|error| ErrorKind::Argument(error).at(None))?;

        let (module, memory, printed) = (self.module, Memory::new(buffers), &mut self.printed);
        let mut machine = Machine { module, memory, wave_size: self.wave_size, steps_left: self.step_limit, printed };
        let slots: Vec<_> = arguments
            .iter()
            .map(|argument| match argument {
                Argument::Scalar(value) => Slot::Scalar(*value),
                Argument::Array(view) => Slot::Array(machine.memory.add_view(view.clone())),
            })
            .collect();
        let mut thread = Thread::new(kernel, &slots, &machine.memory).map_err(|kind| kind.at(None))?;
        loop {
            match thread.run(&mut machine)? {
                Stop::Returned(results) => return Ok(results),
                Stop::Parallel(inst, body) => machine.parallel(&thread, kernel, inst, body)?,
                Stop::Waiting(_) | Stop::Ended => {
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
    fn parallel(&mut self, outer: &Thread<'a>, kernel: &Function, inst: InstId, body: RegionId) -> Result<()> {
        let operands = kernel.parallel(inst, body);
        let bounds: Vec<_> =
            operands.bounds.iter().map(|bounds| bounds.map(|bound| outer.scalar(bound).to_i64())).collect();
        let extents: Vec<_> = bounds.iter().map(|&[start, end]| eval::extent(start, end)).collect();
        if extents.contains(&0) {
            return Ok(());
        }
        let stated = kernel.block(operands);
        self.check_launch(kernel, body, &extents, &stated).map_err(|kind| kind.at(kernel.location(inst)))?;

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
                let ids = Ids { number, thread: thread_id[unblocked..].into(), block: block_id[unblocked..].into() };
                thread.start_iteration(in_range.then_some(body), indices, ids);
                advance(&mut thread_id, &block);
            }
            group::run_block(self, &mut threads)?;
            if !advance(&mut block_id, &blocks) {
                return Ok(());
            }
        }
    }

    fn check_launch(&self, kernel: &Function, body: RegionId, extents: &[u64], block: &[u32]) -> crate::rules::Checked {
        let cooperation = self.module.cooperation(kernel, body);
        if cooperation.waves {
            ErrorKind::check_whole_waves(block.iter().product(), self.wave_size)?;
        }
        if cooperation.any() { ErrorKind::check_whole_blocks(extents, block) } else { Ok(()) }
    }
}
