//! What the translation asks of a target's instruction set. All else is written once.

use inkwell::context::Context;
use inkwell::values::FunctionValue;
use wavefit_ir::Scalar;
use wavefit_ir::matrix::Instruction;
use wavefit_ir::op::Op;

use super::Translator;
use crate::analysis::Definitions;
use crate::llvm::{Emitter, Val};
use crate::thread::Thread;

/// The threads that must agree on an atomic or a fence.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Block,
    Device,
}

/// The number in an operand that the op table makes an immediate.
pub fn immediate(operand: Val<'_>) -> usize {
    operand.into_int_value().get_zero_extended_constant().expect("the verifier keeps an immediate constant") as usize
}

pub trait Isa {
    /// The address space of arrays that the host passes.
    fn global_space(&self) -> u16;
    /// That of shared arrays, unless a thread runs a whole block and so keeps them on its stack.
    fn shared_space(&self) -> Option<u16>;
    /// LLVM's name for a scope.
    fn scope_name(&self, scope: Scope) -> &'static str;
    /// Whether to use LLVM's atomic loads and stores. Else they are a swap that changes nothing, and an exchange.
    fn has_atomic_loads(&self, _scope: Scope) -> bool {
        true
    }
    /// Whether the code passes through SPIR-V, which has no `bf16`, and may be read by an LLVM that lacks the newer
    /// intrinsics.
    fn is_portable(&self) -> bool {
        false
    }
    /// Whether its loops let the host interrupt them.
    fn polls(&self) -> bool {
        false
    }

    /// Makes a function the entry point of a variant.
    fn declare_kernel<'c>(&self, context: &'c Context, function: FunctionValue<'c>, thread: &Thread);

    fn translate_body(&self, to: &mut Translator<'_, '_>) {
        to.definitions = Definitions::of(to.function);
        to.region(to.function.body, None);
    }

    /// An operation that concerns the thread's place, its wave or its block. `ty` is the type of the first operand.
    fn thread_operation<'c>(
        &self,
        to: &Translator<'_, 'c>,
        op: Op,
        ty: Scalar,
        operands: &[Val<'c>],
    ) -> Option<Val<'c>>;

    /// A row of the table of matrix instructions, and the lane's part of its sum.
    fn multiply<'c>(&self, _: &Emitter<'_, 'c>, instruction: &Instruction, _operands: &[Val<'c>]) -> Vec<Val<'c>> {
        unreachable!("the traits rule `{}` out", instruction.name)
    }

    /// Adds to the `f32` at an address of global memory and to those after it, each atomically.
    fn add_wide<'c>(&self, _: &Emitter<'_, 'c>, _first: Val<'c>, _values: &[Val<'c>]) {
        unreachable!("the traits rule `atomic_add_wide` out")
    }

    /// Starts to copy 16 aligned bytes from global to shared memory.
    fn start_copy<'c>(&self, _: &Emitter<'_, 'c>, _to: Val<'c>, _from: Val<'c>) {
        unreachable!("the traits rule asynchronous copies out")
    }

    /// Waits for the thread's copies.
    fn finish_copies(&self, _: &Emitter<'_, '_>) {}

    fn load_matrices<'c>(&self, _: &Emitter<'_, 'c>, _row: Val<'c>, _transposes: bool) -> Vec<Val<'c>> {
        unreachable!("the traits rule `load_matrices` out")
    }

    /// Says that an atomic update is on the device's own, coarse-grained memory.
    fn promise_coarse_memory<'c>(&self, _emit: &Emitter<'_, 'c>, _update: Val<'c>) {}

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
}
