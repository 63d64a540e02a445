//! Arrays: their storage, their elements' addresses, and plain, wide and atomic accesses.

use inkwell::IntPredicate;
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, Space, ValueId};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{ArgumentSource, Layout, ROW_ALIGNMENT};

use super::{Lowering, Scope};
use crate::llvm::raw::Update;
use crate::llvm::{Ty, Val};

impl<'c> Lowering<'_, 'c> {
    fn space(&self, array: ValueId) -> Option<Space> {
        self.function.array(array).map(|array| array.space)
    }

    fn scope_of(&self, array: ValueId) -> Scope {
        if self.space(array) == Some(Space::Shared) { Scope::Block } else { Scope::Device }
    }

    fn stored_type(&self, array: ValueId) -> Ty<'c> {
        if self.function.ty(array) == Scalar::Bool { self.emit.int_type(8) } else { self.type_of(array) }
    }

    fn pack(&self, array: ValueId, value: Val<'c>) -> Val<'c> {
        if self.function.ty(array) == Scalar::Bool { self.emit.encode(value, 8) } else { value }
    }

    fn unpack(&self, array: ValueId, stored: Val<'c>) -> Val<'c> {
        if self.function.ty(array) == Scalar::Bool { self.emit.not(self.emit.equals(stored, 0)) } else { stored }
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

    /// An element's place in an array with no gaps. For indices within bounds nothing wraps, and knowing that, LLVM
    /// moves constants into the access itself.
    pub(super) fn row_major_offset(&self, array: ValueId, indices: &[ValueId], bits: u32) -> Val<'c> {
        self.partial_offset(array, indices, indices.len(), bits)
    }

    /// The place with zeros for the indices from `counted` on.
    fn partial_offset(&self, array: ValueId, indices: &[ValueId], counted: usize, bits: u32) -> Val<'c> {
        let inner = self.function.dims(array).iter().zip(indices).enumerate().skip(1);
        inner.fold(self.integer(indices[0], bits), |outer, (axis, (&dim, &index))| {
            let index = if axis < counted { self.integer(index, bits) } else { self.emit.int(bits, 0) };
            self.emit.mul_add_exactly(outer, self.integer(dim, bits), index)
        })
    }

    pub(super) fn element_address(&self, array: ValueId, indices: &[ValueId]) -> Val<'c> {
        let emit = &self.emit;
        if self.space(array) != Some(Space::Parameter) {
            return emit.offset(self.stored_type(array), self.value(array), self.row_major_offset(array, indices, 32));
        }
        if let Some((row, elements)) = self.constant_part(array, indices) {
            let within = emit.int(64, elements);
            return emit.offset(self.stored_type(array), self.global_address(array, indices, row), within);
        }
        self.global_address(array, indices, indices.len())
    }

    /// Where a dense array's last indices and their dimensions are constants: how many indices come before those, and
    /// the elements that they add. Kept apart, these go into the access itself, and neighbours can become one access.
    fn constant_part(&self, array: ValueId, indices: &[ValueId]) -> Option<(usize, u64)> {
        let constant = |value: ValueId| self.function.constant(value).map(|constant| constant.bits());
        let (mut row, mut elements, mut stride) = (indices.len(), 0u64, 1u64);
        while row > 1
            && let Some((index, dim)) = constant(indices[row - 1]).zip(constant(self.function.dims(array)[row - 1]))
        {
            (row, elements, stride) =
                (row - 1, elements.wrapping_add(index.wrapping_mul(stride)), stride.wrapping_mul(dim));
        }
        (self.job.variant.layout == Layout::Dense && elements > 0).then_some((row, elements))
    }

    /// The address of an element of a parameter. In a dense array, only the first `counted` indices count.
    fn global_address(&self, array: ValueId, indices: &[ValueId], counted: usize) -> Val<'c> {
        let (emit, variant) = (&self.emit, self.job.variant);
        let dense = |bits: u32| self.partial_offset(array, indices, counted, bits);
        let (bits, offset) = match self.job.code.sources[&array] {
            ArgumentSource::Address(place) => {
                let (bits, last) = (if variant.small { 32 } else { 64 }, indices.len() - 1);
                let term = |axis: usize| match (variant.layout, self.integer(indices[axis], bits)) {
                    (Layout::Rows, index) if axis == last => index,
                    (_, index) => emit.mul(index, self.argument(ArgumentSource::Stride(place, axis))),
                };
                let strided = || (0..last).map(term).fold(term(last), |sum, term| emit.add(term, sum));
                (bits, if variant.layout == Layout::Dense { dense(bits) } else { strided() })
            }
            _ => (32, dense(32)),
        };
        // A scalar base and 32 unsigned bits of bytes are what a global access takes in one instruction.
        let size = emit.int(bits, self.function.ty(array).bytes() as u64);
        let bytes =
            if bits == 32 { emit.mul_add_exactly(offset, size, emit.int(32, 0)) } else { emit.mul(offset, size) };
        let is_own = |index: &ValueId| {
            self.function.constant(*index).is_some()
                || self.position.as_ref().is_some_and(|position| position.indices.contains(index))
        };
        let bytes = if indices.iter().all(is_own) { bytes } else { self.job.backend.computed_offset(emit, bytes) };
        emit.offset(emit.int_type(8), self.value(array), emit.resize(bytes, 64, false))
    }

    /// The array that an instruction accesses, the element's address, and the other operands.
    fn access(&self, inst: InstId) -> (ValueId, Val<'c>, Vec<Val<'c>>) {
        let (array, indices, rest) = self.function.place(inst);
        (array, self.element_address(array, indices), self.all(rest))
    }

    pub(super) fn load(&self, inst: InstId) -> Val<'c> {
        self.already_loaded(inst).unwrap_or_else(|| {
            let (array, pointer, _) = self.access(inst);
            let pointer = if self.is_early { self.job.backend.early_address(&self.emit, pointer) } else { pointer };
            self.unpack(array, self.emit.load(self.stored_type(array), pointer))
        })
    }

    pub(super) fn store(&self, inst: InstId) {
        let (array, pointer, values) = self.access(inst);
        self.emit.store(pointer, self.pack(array, values[0]));
    }

    /// What is known of the address of a thread's neighbouring elements.
    fn alignment(&self, array: ValueId) -> u32 {
        let (bytes, variant) = (self.function.ty(array).bytes() as u32, self.job.variant);
        if variant.aligned { (bytes * variant.width).min(ROW_ALIGNMENT as u32) } else { bytes }
    }

    /// The element that `inst` loads and those after it.
    pub(super) fn load_neighbours(&self, inst: InstId, count: u32) -> Vec<Val<'c>> {
        let (array, pointer, _) = self.access(inst);
        self.emit
            .load_several(self.stored_type(array), count, pointer, self.alignment(array))
            .into_iter()
            .map(|stored| self.unpack(array, stored))
            .collect()
    }

    pub(super) fn store_neighbours(&self, inst: InstId, values: &[Val<'c>]) {
        let (array, pointer, _) = self.access(inst);
        let packed: Vec<_> = values.iter().map(|&value| self.pack(array, value)).collect();
        self.emit.store_several(pointer, &packed, self.alignment(array));
    }

    /// Any atomic instruction. It gives the old value, or for a store something that nothing uses.
    pub(super) fn atomic_access(&self, op: Op, inst: InstId) -> Val<'c> {
        self.already_advanced(inst).or_else(|| self.gather(inst)).unwrap_or_else(|| {
            let (emit, (array, pointer, values)) = (&self.emit, self.access(inst));
            let (ty, scope) = (self.function.ty(array), self.scope_of(array));
            let scope_name = self.job.backend.scope_name(scope);
            let swap = |expected: Val<'c>, value: Val<'c>| {
                let [expected, value] = [expected, value].map(|value| emit.encode(value, ty.bits()));
                emit.decode(emit.compare_and_swap(pointer, expected, value, scope_name), self.ty(ty))
            };
            match (op, if self.job.backend.is_portable() { Scope::Block } else { scope }) {
                (Op::AtomicCas, _) => swap(values[0], values[1]),
                // On shared memory, LLVM's atomic loads and stores are plain instructions, which no race check can
                // tell from a race. So there they are a swap that changes nothing, and an exchange.
                (Op::AtomicLoad, Scope::Block) => swap(self.constant(ty, 0), self.constant(ty, 0)),
                (Op::AtomicLoad, Scope::Device) => {
                    let value = emit.load(self.ty(ty), pointer);
                    emit.make_atomic(value, scope_name);
                    value
                }
                (Op::AtomicStore, Scope::Device) => {
                    emit.make_atomic(emit.store(pointer, values[0]), scope_name);
                    values[0]
                }
                _ => self.atomic(op, ty, pointer, values[0], scope),
            }
        })
    }

    /// A read-modify-write. LLVM picks the chip's instruction where it has one that is right for the memory, and else
    /// a compare-and-swap loop. That compares bits, so it ends on a NaN too.
    pub(super) fn atomic(&self, op: Op, ty: Scalar, pointer: Val<'c>, value: Val<'c>, scope: Scope) -> Val<'c> {
        let emit = &self.emit;
        // The hardware ignores only a quiet NaN.
        let quiet = || emit.intrinsic("canonicalize", &[value]);
        let (update, value) = match op {
            Op::AtomicAdd if ty.is_float() => (Update::LLVMAtomicRMWBinOpFAdd, value),
            // No chip subtracts floats atomically.
            Op::AtomicSub if ty.is_float() => (Update::LLVMAtomicRMWBinOpFAdd, emit.fneg(value)),
            Op::AtomicMin if ty.is_float() => (Update::LLVMAtomicRMWBinOpFMin, quiet()),
            Op::AtomicMax if ty.is_float() => (Update::LLVMAtomicRMWBinOpFMax, quiet()),
            Op::AtomicAdd => (Update::LLVMAtomicRMWBinOpAdd, value),
            Op::AtomicSub => (Update::LLVMAtomicRMWBinOpSub, value),
            Op::AtomicMin if ty.is_signed() => (Update::LLVMAtomicRMWBinOpMin, value),
            Op::AtomicMax if ty.is_signed() => (Update::LLVMAtomicRMWBinOpMax, value),
            Op::AtomicMin => (Update::LLVMAtomicRMWBinOpUMin, value),
            Op::AtomicMax => (Update::LLVMAtomicRMWBinOpUMax, value),
            Op::AtomicAnd => (Update::LLVMAtomicRMWBinOpAnd, value),
            Op::AtomicOr => (Update::LLVMAtomicRMWBinOpOr, value),
            Op::AtomicXor => (Update::LLVMAtomicRMWBinOpXor, value),
            Op::AtomicExchange | Op::AtomicStore => (Update::LLVMAtomicRMWBinOpXchg, value),
            _ => unreachable!("`{}` is no read-modify-write", op.spelling()),
        };
        let (backend, name) = (self.job.backend, self.job.backend.scope_name(scope));
        if matches!(op, Op::AtomicMin | Op::AtomicMax) && ty.is_float() && backend.looks_before_extremes() {
            let seen = emit.load(self.ty(ty), pointer);
            emit.make_atomic(seen, name);
            let wanted = self.combine(if op == Op::AtomicMin { Op::Min } else { Op::Max }, ty, seen, value);
            let changes = emit.icmp(IntPredicate::NE, emit.encode(wanted, ty.bits()), emit.encode(seen, ty.bits()));
            return emit.choose(changes, || emit.atomic_update(update, pointer, value, name), seen);
        }
        let old = emit.atomic_update(update, pointer, value, name);
        if self.job.variant.coarse && scope == Scope::Device {
            backend.promise_coarse_memory(emit, old);
        }
        old
    }
}
