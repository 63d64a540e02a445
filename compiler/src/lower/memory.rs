//! Arrays: their storage, their elements' addresses, and plain and atomic accesses.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, Space, ValueId};
use wavefit_ir::plan::{ArgumentSource, Layout};

use super::{Lowering, Scope};
use crate::llvm::raw::Update;
use crate::llvm::{Ty, Val};

impl<'c> Lowering<'_, 'c> {
    fn space(&self, array: ValueId) -> Option<Space> {
        self.function.array(array).map(|array| array.space)
    }

    fn stored_type(&self, array: ValueId) -> Ty<'c> {
        if self.function.ty(array) == Scalar::Bool { self.emit.int_type(8) } else { self.type_of(array) }
    }

    pub(super) fn local_array(&self, array: ValueId) -> Val<'c> {
        let (emit, element) = (&self.emit, self.stored_type(array));
        let (bytes, element_bytes) = (self.function.array_bytes(array), self.function.ty(array).bytes() as u32);
        // LLVM takes a shared array of no length for one that the launch sizes.
        let length = (bytes as u32 / element_bytes).max(1);
        if let Some(shared) = self.function.array(array).filter(|array| array.space == Space::Shared) {
            return emit.module_array(
                &format!("shared.{}", shared.name),
                element,
                length,
                self.job.backend.shared_space(),
            );
        }
        let pointer = emit.stack_array(element, length);
        emit.zero_memory(pointer, bytes, element_bytes);
        pointer
    }

    /// The address of the element that an instruction accesses, and its other operands.
    fn address(&self, inst: InstId) -> (Val<'c>, Vec<Val<'c>>) {
        let (emit, variant) = (&self.emit, self.job.variant);
        let (array, indices, rest) = self.function.place(inst);
        let view = match self.job.code.sources.get(&array) {
            Some(&ArgumentSource::Address(place)) => Some(place),
            _ => None,
        };
        let bits = if view.is_none() || variant.small { 32 } else { 64 };
        let index = |axis: usize| self.integer(indices[axis], bits);
        let last = indices.len() - 1;
        let offset = match view.filter(|_| variant.layout != Layout::Dense) {
            Some(place) => {
                let term = |axis: usize| emit.mul(index(axis), self.argument(ArgumentSource::Stride(place, axis)));
                (0..last)
                    .map(term)
                    .fold(if variant.layout == Layout::Rows { index(last) } else { term(last) }, |sum, term| {
                        emit.add(term, sum)
                    })
            }
            None => (1..=last).fold(index(0), |outer, axis| {
                emit.add(emit.mul(outer, self.integer(self.function.dims(array)[axis], bits)), index(axis))
            }),
        };
        let is_own = |index: &ValueId| {
            self.function.constant(*index).is_some()
                || self.position.as_ref().is_some_and(|position| position.indices.contains(index))
        };
        let pointer = if self.space(array) == Some(Space::Parameter) {
            // A scalar base and 32 unsigned bits of bytes are what a global access takes in one instruction.
            let bytes = emit.mul(offset, emit.int(bits, self.function.ty(array).bytes() as u64));
            let bytes = if indices.iter().all(is_own) { bytes } else { self.job.backend.computed_offset(emit, bytes) };
            emit.offset(emit.int_type(8), self.value(array), emit.resize(bytes, 64, false))
        } else {
            emit.offset(self.stored_type(array), self.value(array), offset)
        };
        (pointer, self.all(rest))
    }

    fn scope_of(&self, array: ValueId) -> &'static str {
        self.job.backend.scope_name(if self.space(array) == Some(Space::Shared) { Scope::Block } else { Scope::Device })
    }

    /// On shared memory, LLVM's atomic loads and stores are plain instructions, which a race check cannot tell from
    /// a race. So there they are a compare-and-swap that changes nothing, and an exchange.
    pub(super) fn load(&self, inst: InstId, is_atomic: bool) -> Val<'c> {
        let (emit, array) = (&self.emit, self.function.operands(inst)[0]);
        let pointer = self.address(inst).0;
        if is_atomic && self.space(array) == Some(Space::Shared) {
            let zero = emit.int(self.function.ty(array).bits(), 0);
            return emit.decode(emit.compare_and_swap(pointer, zero, zero, self.scope_of(array)), self.type_of(array));
        }
        let value = emit.load(self.stored_type(array), pointer);
        if is_atomic {
            emit.make_atomic(value, self.scope_of(array));
        }
        if self.function.ty(array) == Scalar::Bool { emit.not(emit.equals(value, 0)) } else { value }
    }

    pub(super) fn store(&self, inst: InstId, is_atomic: bool) {
        let (emit, array) = (&self.emit, self.function.operands(inst)[0]);
        if is_atomic && self.space(array) == Some(Space::Shared) {
            self.update(inst, Update::LLVMAtomicRMWBinOpXchg);
            return;
        }
        let (pointer, values) = self.address(inst);
        let store = emit.store(
            pointer,
            if self.function.ty(array) == Scalar::Bool { emit.encode(values[0], 8) } else { values[0] },
        );
        if is_atomic {
            emit.make_atomic(store, self.scope_of(array));
        }
    }

    /// LLVM picks the chip's instruction where it has one that is right for the memory, and else a compare-and-swap
    /// loop. That compares bits, so it ends on a NaN too.
    pub(super) fn update(&self, inst: InstId, update: Update) -> Val<'c> {
        let (emit, array) = (&self.emit, self.function.operands(inst)[0]);
        let (pointer, values) = self.address(inst);
        let (update, value) = match update {
            // No chip subtracts floats atomically.
            Update::LLVMAtomicRMWBinOpFSub => (Update::LLVMAtomicRMWBinOpFAdd, emit.fneg(values[0])),
            // The hardware ignores only a quiet NaN.
            Update::LLVMAtomicRMWBinOpFMin | Update::LLVMAtomicRMWBinOpFMax => {
                (update, emit.intrinsic("canonicalize", &values))
            }
            _ => (update, values[0]),
        };
        let old = emit.atomic_update(update, pointer, value, self.scope_of(array));
        if self.job.variant.coarse && self.space(array) == Some(Space::Parameter) {
            self.job.backend.promise_coarse_memory(emit, old);
        }
        old
    }

    pub(super) fn compare_and_swap(&self, inst: InstId) -> Val<'c> {
        let (emit, array) = (&self.emit, self.function.operands(inst)[0]);
        let (pointer, values) = self.address(inst);
        let [expected, value] = [values[0], values[1]].map(|value| emit.encode(value, self.function.ty(array).bits()));
        emit.decode(emit.compare_and_swap(pointer, expected, value, self.scope_of(array)), self.type_of(array))
    }
}
