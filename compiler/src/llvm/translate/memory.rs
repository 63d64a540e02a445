//! Arrays: their storage, their elements' addresses, and plain, wide and atomic accesses.

use inkwell::AddressSpace;
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, Space, ValueId};
use wavefit_ir::op::Op;

use super::{Scope, Translator};
use crate::llvm::raw::Update;
use crate::llvm::{Ty, Val};

impl<'c> Translator<'_, 'c> {
    fn stored_type(&self, array: ValueId) -> Ty<'c> {
        if self.function.ty(array) == Scalar::Bool { self.emit.int_type(8) } else { self.type_of(array) }
    }

    fn pack(&self, array: ValueId, value: Val<'c>) -> Val<'c> {
        if self.function.ty(array) == Scalar::Bool { self.emit.encode(value, 8) } else { value }
    }

    fn unpack(&self, array: ValueId, stored: Val<'c>) -> Val<'c> {
        if self.function.ty(array) == Scalar::Bool { self.emit.not(self.emit.equals(stored, 0)) } else { stored }
    }

    pub fn local_array(&self, array: ValueId, address: &[ValueId]) -> Val<'c> {
        let (emit, element) = (self.emit, self.stored_type(array));
        if let &[address] = address {
            let pointer = emit.context.ptr_type(AddressSpace::default());
            return emit.cast(inkwell::values::InstructionOpcode::IntToPtr, self.value(address), pointer.into());
        }
        let (bytes, element_bytes) = (self.function.array_bytes(array), self.function.ty(array).bytes() as u32);
        // LLVM takes a shared array of no length for one that the launch sizes.
        let length = (bytes as u32 / element_bytes).max(1);
        let shared = self.function.array(array).filter(|array| array.space == Space::Shared);
        if let Some((shared, space)) = shared.zip(self.isa.shared_space()) {
            return emit.module_array(&format!("shared.{}", shared.name), element, length, space);
        }
        let pointer = emit.stack_array(element, length);
        if shared.is_none() {
            emit.zero_memory(pointer, bytes, element_bytes);
        }
        pointer
    }

    /// The address of the element that an instruction accesses.
    pub fn address(&self, access: InstId) -> Val<'c> {
        let (emit, function) = (self.emit, self.function);
        let &[array, index, ..] = function.operands(access) else { unreachable!("an access has a place") };
        let (element, base) = (self.stored_type(array), self.value(array));
        if function.space(array) != Some(Space::Global) || function.ty(index) != Scalar::U32 {
            return emit.offset(element, base, self.value(index));
        }
        // A scalar base, 32 unsigned bits of bytes and a constant are what a global access takes in one instruction.
        let (index, constant) = match self.definitions.op(function, index) {
            Some((Op::AddExact, &[index, constant])) if function.constant(constant).is_some() => {
                (index, Some(constant))
            }
            _ => (index, None),
        };
        let bytes = emit.mul(self.value(index), emit.int(32, function.ty(array).bytes() as u64));
        let row = emit.offset(emit.int_type(8), base, emit.widen_offset(emit.never_wrapping(bytes, true)));
        constant.map_or(row, |constant| emit.offset(element, row, self.integer(constant, 64)))
    }

    fn alignment(&self, wide: InstId) -> u32 {
        self.function.constant(self.function.place(wide).2[0]).expect("an alignment is an immediate").bits() as u32
    }

    pub fn load_wide(&self, inst: InstId) -> Vec<Val<'c>> {
        let (array, count) = (self.function.operands(inst)[0], self.function.results(inst).len() as u32);
        let stored = self.emit.load_several(self.stored_type(array), count, self.address(inst), self.alignment(inst));
        stored.into_iter().map(|stored| self.unpack(array, stored)).collect()
    }

    /// The wide load that a wide store only passes on, if the two can be one asynchronous copy.
    pub fn copied_by(&self, store: InstId) -> Option<InstId> {
        let (function, values) = (self.function, &self.function.place(store).2[1..]);
        let load = self.definitions.get(values[0]).filter(|_| self.thread.copies_async)?;
        let is_whole = |access: InstId, space: Space| {
            let array = function.operands(access)[0];
            let bytes = values.len() * function.ty(array).bytes();
            function.space(array) == Some(space) && bytes == 16 && self.alignment(access) >= 16
        };
        let is_copy = function.kind(load) == InstKind::Op(Op::LoadWide) && function.results(load) == values;
        (is_copy && is_whole(load, Space::Global) && is_whole(store, Space::Shared)).then_some(load)
    }

    /// Any other access. It gives the element's old value, if the operation has a result.
    pub fn access(&self, op: Op, inst: InstId) -> Option<Val<'c>> {
        let (emit, (array, _, values)) = (self.emit, self.function.place(inst));
        let (ty, pointer, values) = (self.function.ty(array), self.address(inst), self.all(values));
        match (op, self.function.space(array)?) {
            (Op::Load, _) => return Some(self.unpack(array, emit.load(self.stored_type(array), pointer))),
            (Op::Store, _) => _ = emit.store(pointer, self.pack(array, values[0])),
            (Op::StoreWide, _) => {
                let packed: Vec<_> = values[1..].iter().map(|&value| self.pack(array, value)).collect();
                emit.store_several(pointer, &packed, self.alignment(inst));
            }
            (Op::AtomicAddWide, _) => self.isa.add_wide(emit, pointer, &values),
            (_, Space::Private | Space::Owned) => {
                let old = emit.load(self.ty(ty), pointer);
                emit.store(pointer, self.accumulate(op.facts().combiner?, ty, old, values[0]));
                return Some(old);
            }
            (_, Space::View | Space::Provided(_)) => unreachable!("a task has only parameters and its own arrays"),
            (_, Space::Shared) => return self.atomic_access(op, ty, pointer, &values, Scope::Block),
            (_, Space::Global | Space::Parameter) => {
                return self.atomic_access(op, ty, pointer, &values, Scope::Device);
            }
        }
        None
    }

    fn atomic_access(&self, op: Op, ty: Scalar, pointer: Val<'c>, values: &[Val<'c>], scope: Scope) -> Option<Val<'c>> {
        let (emit, scope_name) = (self.emit, self.isa.scope_name(scope));
        let swap = |expected: Val<'c>, value: Val<'c>| {
            let [expected, value] = [expected, value].map(|value| emit.encode(value, ty.bits()));
            emit.decode(emit.compare_and_swap(pointer, expected, value, scope_name), self.ty(ty))
        };
        Some(match (op, self.isa.has_atomic_loads(scope)) {
            (Op::AtomicCas, _) => swap(values[0], values[1]),
            (Op::AtomicLoad, false) => swap(self.constant(ty, 0), self.constant(ty, 0)),
            (Op::AtomicLoad, true) => {
                let value = emit.load(self.ty(ty), pointer);
                emit.make_atomic(value, scope_name);
                value
            }
            (Op::AtomicStore, true) => {
                emit.make_atomic(emit.store(pointer, values[0]), scope_name);
                return None;
            }
            _ => self.atomic(op, ty, pointer, values[0], scope),
        })
    }

    /// A read-modify-write. LLVM picks the chip's instruction where it has one that is right for the memory, and else
    /// a compare-and-swap loop. That compares bits, so it ends on a NaN too.
    pub fn atomic(&self, op: Op, ty: Scalar, pointer: Val<'c>, value: Val<'c>, scope: Scope) -> Val<'c> {
        let emit = self.emit;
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
        let old = emit.atomic_update(update, pointer, value, self.isa.scope_name(scope));
        if self.thread.is_coarse && scope == Scope::Device {
            self.isa.promise_coarse_memory(emit, old);
        }
        old
    }
}
