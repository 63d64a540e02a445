//! What the lowering asks of a back end. All else is written once.

use inkwell::IntPredicate;
use inkwell::context::Context;
use inkwell::values::FunctionValue;
use wavefit_ir::Scalar;
use wavefit_ir::op::Op;
use wavefit_ir::plan::Variant;

use crate::llvm::{Emitter, Val};

/// The threads that must agree on an atomic or a fence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Block,
    Device,
}

/// Combines two values of a reduction.
pub type Combine<'a, 'c> = &'a dyn Fn(Val<'c>, Val<'c>) -> Val<'c>;

/// Where a thread stands in its block.
#[derive(Clone, Copy)]
pub struct Thread<'c> {
    /// Its row-major number, an `i32`.
    pub number: Val<'c>,
    /// The threads of the block.
    pub count: u32,
}

/// Votes among those lanes of a wave that reach them together, which need not be all.
pub trait Voting {
    /// A bit for each of those lanes.
    fn present<'c>(&self, emit: &Emitter<'_, 'c>) -> Val<'c>;
    fn ballot<'c>(&self, emit: &Emitter<'_, 'c>, present: Val<'c>, condition: Val<'c>) -> Val<'c>;
    /// How many of the bits belong to lower lanes, as an `i32`.
    fn count_below<'c>(&self, emit: &Emitter<'_, 'c>, bits: Val<'c>) -> Val<'c>;
    /// The lowest lane's value.
    fn of_first<'c>(&self, emit: &Emitter<'_, 'c>, present: Val<'c>, value: Val<'c>) -> Val<'c>;
}

pub trait Backend {
    /// The address space of arrays that the host passes.
    fn global_space(&self) -> u16;
    /// The address space of shared arrays.
    fn shared_space(&self) -> u16;
    /// LLVM's name for a scope.
    fn scope_name(&self, scope: Scope) -> &'static str;
    /// The lanes of a wave, unless only the device knows whether they are 32 or 64.
    fn wave_size(&self) -> Option<u32>;
    /// The lanes of a wave, as an `i32`.
    fn lanes<'c>(&self, emit: &Emitter<'_, 'c>) -> Val<'c> {
        emit.int(32, self.wave_size().expect("a back end with no fixed wave size has its own `lanes`").into())
    }
    /// Whether the code passes through SPIR-V, which has no `bf16`, drops the order of an atomic load or store, and
    /// may be read by an LLVM that lacks the newer intrinsics.
    fn is_portable(&self) -> bool {
        false
    }
    /// Whether a float's atomic minimum or maximum is a loop of swaps, and so worth a look at whether it changes anything.
    fn looks_before_extremes(&self) -> bool {
        false
    }
    /// Whether the lowering is to unroll loops, as [`crate::analysis::Unrolling`] says.
    fn unrolls_loops(&self) -> bool {
        false
    }
    /// The shared memory that a block may fill with copies of its tables, and still leave room for all other blocks.
    fn spare_shared_bytes(&self) -> u32 {
        0
    }
    /// Whether a wide access must be aligned to its whole size.
    fn aligns_accesses(&self) -> bool {
        false
    }

    /// Makes a function the entry point of a variant.
    fn declare_kernel<'c>(&self, context: &'c Context, function: FunctionValue<'c>, variant: Variant);

    /// On a processor: the first and the end of the next span of a range's `units` that this thread is to run, all
    /// `i64`. It is empty when none is left.
    fn claim<'c>(&self, _emit: &Emitter<'_, 'c>, _units: Val<'c>) -> [Val<'c>; 2] {
        unreachable!("only a processor claims spans")
    }
    /// On a processor, after its first claim: memory for this thread's copy of an array with elements of these `bytes`,
    /// which each unit updates about `unit_updates` times. It is null if a copy does not pay.
    fn own_table<'c>(&self, _emit: &Emitter<'_, 'c>, _elements: Val<'c>, _bytes: u64, _unit_updates: u64) -> Val<'c> {
        unreachable!("only a processor claims spans")
    }
    /// On a processor: the `f32` lanes of the vectors to compute with.
    fn vector_lanes(&self) -> u32 {
        1
    }

    /// The thread's place in its block along x, y or z, an `i32`.
    fn thread_id<'c>(&self, emit: &Emitter<'_, 'c>, axis: usize) -> Val<'c>;
    /// The same in a block of this shape, which the hardware may have launched in another.
    fn place_in_block<'c>(&self, emit: &Emitter<'_, 'c>, axis: usize, block: [u32; 3]) -> Val<'c> {
        emit.known_below(self.thread_id(emit, axis), block[axis])
    }
    /// The block's place in the grid along x, y or z, an `i32`.
    fn block_id<'c>(&self, emit: &Emitter<'_, 'c>, axis: usize) -> Val<'c>;
    /// Waits for the block, and orders memory within it.
    fn barrier(&self, emit: &Emitter<'_, '_>);
    /// Ends the thread after a failed assert, and perhaps its wave with it. To LLVM, control goes on.
    fn stop(&self, emit: &Emitter<'_, '_>);
    /// Says that an atomic update is on the device's own, coarse-grained memory.
    fn promise_coarse_memory<'c>(&self, _emit: &Emitter<'_, 'c>, _update: Val<'c>) {}

    /// Sees a byte offset into a global array that comes of more than constants and the loop's own indices.
    fn computed_offset<'c>(&self, _emit: &Emitter<'_, 'c>, bytes: Val<'c>) -> Val<'c> {
        bytes
    }

    /// Sees the address of an atomic that only one thread of the block makes.
    fn lone_address<'c>(&self, _emit: &Emitter<'_, 'c>, pointer: Val<'c>) -> Val<'c> {
        pointer
    }

    /// Sees the address of a load that an unrolled loop starts ahead of its iteration.
    fn early_address<'c>(&self, _emit: &Emitter<'_, 'c>, pointer: Val<'c>) -> Val<'c> {
        pointer
    }

    /// A function of the math library, on `f32` or `f64`.
    fn math<'c>(&self, emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>]) -> Val<'c>;
    /// An `f32` within the range of an 8-bit float as that, if the hardware converts to it.
    fn narrow_to_fp8<'c>(&self, _emit: &Emitter<'_, 'c>, _value: Val<'c>, _ty: Scalar) -> Option<Val<'c>> {
        None
    }
    /// An 8-bit float as an `f32`, if the hardware converts from it.
    fn widen_fp8<'c>(&self, _emit: &Emitter<'_, 'c>, _value: Val<'c>, _ty: Scalar) -> Option<Val<'c>> {
        None
    }
    /// A float as an integer, saturated and with zero for NaN, if one instruction does that.
    fn saturate<'c>(&self, _emit: &Emitter<'_, 'c>, _value: Val<'c>, _from: Scalar, _to: Scalar) -> Option<Val<'c>> {
        None
    }

    fn voting(&self) -> Option<&dyn Voting> {
        None
    }
    /// The inclusive scan over a wave, of which the last lanes may be missing.
    fn wave_scan<'c>(
        &self,
        emit: &Emitter<'_, 'c>,
        value: Val<'c>,
        _identity: Val<'c>,
        combine: Combine<'_, 'c>,
        thread: Thread<'c>,
    ) -> Val<'c> {
        let lane = emit.and(thread.number, emit.sub(self.lanes(emit), emit.int(32, 1)));
        let steps = self.wave_size().unwrap_or(64).min(thread.count).next_power_of_two().ilog2();
        (0..steps).map(|step| emit.int(32, 1 << step)).fold(value, |sum, distance| {
            let lower = self.wave_shift_up(emit, sum, distance, thread);
            emit.select(emit.icmp(IntPredicate::UGE, lane, distance), combine(lower, sum), sum)
        })
    }
    /// The value of the lane that is this far below, where there is one.
    fn wave_shift_up<'c>(
        &self,
        emit: &Emitter<'_, 'c>,
        value: Val<'c>,
        distance: Val<'c>,
        thread: Thread<'c>,
    ) -> Val<'c> {
        let lower = emit.and(emit.sub(thread.number, distance), emit.sub(self.lanes(emit), emit.int(32, 1)));
        self.wave_shuffle(emit, value, lower, thread)
    }
    /// The value of one lane, which all name alike.
    fn wave_broadcast<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, lane: Val<'c>, thread: Thread<'c>) -> Val<'c> {
        self.wave_shuffle(emit, value, lane, thread)
    }
    /// The value of the lane that each lane names, by an `i32` below the wave size.
    fn wave_shuffle<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, lane: Val<'c>, thread: Thread<'c>) -> Val<'c>;
    /// A bit for each lane, in an integer at least as wide as the wave.
    fn wave_ballot<'c>(&self, emit: &Emitter<'_, 'c>, condition: Val<'c>) -> Val<'c>;
}
