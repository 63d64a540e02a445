//! `print` and `assert`: records in the buffer that [`wavefit_ir::plan::reports`] lays out. The host formats them.

use inkwell::IntPredicate;
use wavefit_ir::function::{MessageId, ValueId};
use wavefit_ir::plan::{ArgumentSource, reports};

use super::{Lowering, Scope};
use crate::llvm::Val;
use crate::llvm::raw::Update;

impl<'c> Lowering<'_, 'c> {
    fn word(&self, index: Val<'c>) -> Val<'c> {
        self.emit.offset(self.emit.int_type(64), self.argument(ArgumentSource::Reports), index)
    }

    fn header(&self, index: u64) -> Val<'c> {
        self.word(self.emit.int(64, index))
    }

    fn count(&self, counter: u64, amount: u64) -> Val<'c> {
        let (emit, scope) = (&self.emit, self.job.backend.scope_name(Scope::Device));
        emit.atomic_update(Update::LLVMAtomicRMWBinOpAdd, self.header(counter), emit.int(64, amount), scope)
    }

    fn tag(&self, message: MessageId) -> Val<'c> {
        self.emit.int(64, u64::from(message.as_u32()) + 1)
    }

    /// Volatile, since LLVM does not know that a failed assert ends the wave, and could put the store off.
    fn write(&self, index: Val<'c>, value: Val<'c>) {
        self.emit.store(self.word(index), value).set_volatile(true).expect("a store can be volatile");
    }

    fn write_values(&self, record: Val<'c>, values: &[ValueId]) {
        let emit = &self.emit;
        for (place, &value) in (1..).zip(values) {
            self.write(emit.add(record, emit.int(64, place)), emit.encode(self.value(value), 64));
        }
    }

    pub(super) fn print(&self, message: MessageId, values: &[ValueId]) {
        let (emit, length) = (&self.emit, 1 + values.len() as u64);
        let capacity = emit.load(emit.int_type(64), self.header(reports::CAPACITY));
        let start = self.count(reports::REQUESTED, length);
        let record = emit.add(start, emit.int(64, reports::PRINTS));
        let fits = emit.icmp(IntPredicate::ULE, emit.add(start, emit.int(64, length)), capacity);
        // The first record that does not fit leaves a zero tag, which ends the list.
        let tag = emit.select(fits, self.tag(message), emit.int(64, 0));
        emit.when(emit.icmp(IntPredicate::ULT, start, capacity), || self.write(record, tag));
        emit.when(fits, || self.write_values(record, values));
        emit.when(emit.not(fits), || _ = self.count(reports::DROPPED, 1));
    }

    pub(super) fn assert(&self, message: MessageId, condition: ValueId, values: &[ValueId]) {
        let (emit, backend) = (&self.emit, self.job.backend);
        emit.when(emit.not(self.value(condition)), || {
            let (failure, scope) = (self.header(reports::FAILURE), backend.scope_name(Scope::Device));
            let earlier = emit.compare_and_swap(failure, emit.int(64, 0), self.tag(message), scope);
            emit.when(emit.equals(earlier, 0), || self.write_values(emit.int(64, reports::FAILURE), values));
            backend.stop(emit);
        });
    }
}
