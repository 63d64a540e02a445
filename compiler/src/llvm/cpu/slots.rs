//! An array on the stack with a value for each lane of a batch.

use crate::llvm::{Emitter, Ty, Val};

#[derive(Clone, Copy)]
pub struct Slot<'c> {
    pub base: Val<'c>,
    ty: Ty<'c>,
    /// A `bool` is kept as an `i32`, which is the usual width of a vector's mask.
    stored: Ty<'c>,
}

impl<'c> Slot<'c> {
    pub fn new(emit: &Emitter<'_, 'c>, ty: Ty<'c>, lanes: u32) -> Self {
        let stored = if emit.bits(ty) == 1 { emit.int_type(32) } else { ty };
        Slot { base: emit.stack_array(stored, lanes), ty, stored }
    }

    fn address(&self, emit: &Emitter<'_, 'c>, lane: Val<'c>) -> Val<'c> {
        emit.offset(self.stored, self.base, emit.resize(lane, 64, false))
    }

    pub fn load(&self, emit: &Emitter<'_, 'c>, lane: Val<'c>) -> Val<'c> {
        let stored = emit.load(self.stored, self.address(emit, lane));
        if self.ty == self.stored { stored } else { emit.decode(stored, self.ty) }
    }

    pub fn store(&self, emit: &Emitter<'_, 'c>, lane: Val<'c>, value: Val<'c>) {
        emit.store(self.address(emit, lane), if self.ty == self.stored { value } else { emit.encode(value, 32) });
    }
}
