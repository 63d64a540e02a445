//! Calls of the user's own functions. They take flat pointers, as C's do.

use inkwell::AddressSpace;
use inkwell::values::InstructionOpcode as Opcode;
use wavefit_ir::Scalar;
use wavefit_ir::function::{FuncId, InstId};

use super::{Translator, immediate};
use crate::llvm::{Ty, Val};

impl<'c> Translator<'_, 'c> {
    fn flat_pointer(&self) -> Ty<'c> {
        self.emit.context.ptr_type(AddressSpace::default()).into()
    }

    /// The flat address of an element.
    pub fn lend(&self, inst: InstId) -> Val<'c> {
        let (own, flat) = (self.address(inst), self.flat_pointer());
        let pointer = if own.get_type() == flat { own } else { self.emit.cast(Opcode::AddrSpaceCast, own, flat) };
        self.emit.cast(Opcode::PtrToInt, pointer, self.emit.int_type(64))
    }

    /// One that returns nothing gives false.
    pub fn call_external(&self, inst: InstId) -> Val<'c> {
        let (emit, operands) = (self.emit, self.all(self.function.operands(inst)));
        let id = FuncId::from_u32(immediate(operands[0]) as u32);
        let external = self.thread.externals.as_ref().and_then(|all| all.get(id)).expect("its module declares it");
        let declared = |ty: Scalar| if ty == Scalar::BF16 { emit.context.bf16_type().into() } else { self.ty(ty) };
        let argument = |(&value, param): (&Val<'c>, &Option<Scalar>)| match *param {
            None => emit.cast(Opcode::IntToPtr, value, self.flat_pointer()),
            Some(ty) => emit.cast(Opcode::BitCast, value, declared(ty)),
        };
        let arguments = Vec::from_iter(operands[1..].iter().zip(&external.params).map(argument));
        let result = emit.invoke(&external.symbol, external.result.map(declared), &arguments);
        result.zip(external.result).map_or(emit.int(1, 0), |(value, ty)| emit.cast(Opcode::BitCast, value, self.ty(ty)))
    }
}
