//! Gathers the atomics of one of a processor's threads, over all the spans that it claims.
//!
//! One element is accumulated in a register. For a whole array the thread asks for a copy of its own, which it gets if
//! its share of the updates is worth one; without it, the updates stay atomic.

use llvm_sys::{LLVMFastMathAllowContract, LLVMFastMathAllowReassoc, LLVMFastMathNoSignedZeros};
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, RegionId, ValueId};
use wavefit_ir::op::Op;

use crate::analysis::Reduction;
use crate::llvm::Val;
use crate::lower::reductions::plain;
use crate::lower::{Lowering, Scope};

/// The iterations that a loop of unknown length is taken to have.
const LIKELY_ITERATIONS: u64 = 4;

impl<'c> Lowering<'_, 'c> {
    /// As `combine`, for a reduction whose order is free, so that it can be vectorised.
    pub(in crate::lower) fn accumulate(&self, op: Op, ty: Scalar, sum: Val<'c>, value: Val<'c>) -> Val<'c> {
        let fuses = if self.job.options.fuse { LLVMFastMathAllowContract } else { 0 };
        // A sum keeps its sign of zero, by which an element that nothing touched is told.
        let flags = if op == Op::Add { LLVMFastMathAllowReassoc | fuses } else { LLVMFastMathNoSignedZeros };
        self.emit.with_float_flags(self.combine(op, ty, sum, value), flags)
    }

    /// Gives, for each float sum, where its total over the gangs is kept.
    pub(super) fn begin_own_reductions(&mut self, body: RegionId, unit_iterations: u32) -> Vec<Option<Val<'c>>> {
        let (emit, variant, reductions) = (&self.emit, self.job.variant, &self.job.code.reductions.all);
        let cell = |reduction: &Reduction| {
            let cell = emit.stack_array(self.type_of(reduction.array), 1);
            emit.store(cell, self.identity_of(reduction));
            cell
        };
        let storage = |(place, reduction): (usize, &Reduction)| match reduction.indices {
            Some(_) => variant.reduces.then(|| cell(reduction)),
            None => variant
                .tabulates
                .then(|| self.own_table(reduction, self.updates(body, place).saturating_mul(unit_iterations.into()))),
        };
        let is_float_sum = |reduction: &Reduction| {
            reduction.op == Op::AtomicAdd && reduction.indices.is_some() && self.function.ty(reduction.array).is_float()
        };
        let total = |reduction| (variant.reduces && is_float_sum(reduction)).then(|| cell(reduction));
        let totals = reductions.iter().map(total).collect();
        self.gathered = reductions.iter().enumerate().map(storage).collect();
        totals
    }

    /// About how often one run of a region updates the reduction at this place.
    fn updates(&self, region: RegionId, place: usize) -> u64 {
        let function = self.function;
        let of = |&inst: &InstId| match function.kind(inst) {
            InstKind::For(body) => {
                let known = function.constant_extent([0, 1].map(|bound| function.operands(inst)[bound]));
                known.unwrap_or(LIKELY_ITERATIONS).saturating_mul(self.updates(body, place))
            }
            InstKind::Op(_) => (self.job.code.reductions.sites.get(&inst) == Some(&place)).into(),
            kind => kind.regions().map(|nested| self.updates(nested, place)).max().unwrap_or(0),
        };
        function.regions[region].insts.iter().map(of).fold(0, u64::saturating_add)
    }

    fn own_table(&self, reduction: &Reduction, unit_updates: u64) -> Val<'c> {
        let (emit, array) = (&self.emit, reduction.array);
        let element_bytes = self.function.ty(array).bytes() as u64;
        let table = self.job.backend.own_table(emit, self.elements(array), element_bytes, unit_updates);
        let identity = self.identity_of(reduction);
        self.for_each_entry(array, table, |place| {
            _ = emit.store(emit.offset(identity.get_type(), table, place), identity)
        });
        table
    }

    fn elements(&self, array: ValueId) -> Val<'c> {
        let dims = self.function.dims(array).iter();
        dims.fold(self.emit.int(64, 1), |product, &dim| self.emit.mul(product, self.value(dim)))
    }

    fn exists(&self, table: Val<'c>) -> Val<'c> {
        self.emit.builder.build_is_not_null(table.into_pointer_value(), "").expect("it is a pointer").into()
    }

    fn for_each_entry(&self, array: ValueId, table: Val<'c>, visit: impl FnOnce(Val<'c>)) {
        let emit = &self.emit;
        emit.when(self.exists(table), || {
            let stride = emit.begin_stride(emit.int(64, 0), self.elements(array));
            visit(stride.counter());
            emit.end_stride(&stride, emit.int(64, 1));
        });
    }

    /// Takes the value of the atomic `site` into the storage of its reduction.
    pub(in crate::lower) fn gather_alone(&self, site: InstId, reduction: &Reduction, storage: Val<'c>, value: Val<'c>) {
        let (emit, (array, indices, _)) = (&self.emit, self.function.place(site));
        let (op, ty, element) = (plain(reduction.op), self.function.ty(array), value.get_type());
        let update = |pointer| _ = emit.store(pointer, self.accumulate(op, ty, emit.load(element, pointer), value));
        if reduction.indices.is_some() {
            return update(storage);
        }
        let place = self.row_major_offset(array, indices, 64);
        let [own, common, after] = [(); 3].map(|()| emit.new_block());
        emit.branch(self.exists(storage), own, common);
        emit.enter(own);
        update(emit.offset(element, storage, place));
        emit.jump(after);
        emit.enter(common);
        self.atomic(reduction.op, ty, emit.offset(element, self.value(array), place), value, Scope::Device);
        emit.jump(after);
        emit.enter(after);
    }

    /// Moves a gang's float sums to their totals.
    pub(super) fn carry_sums(&self, totals: &[Option<Val<'c>>]) {
        let emit = &self.emit;
        for ((reduction, &storage), &total) in self.job.code.reductions.all.iter().zip(&self.gathered).zip(totals) {
            let (Some(sum), Some(total)) = (storage, total) else { continue };
            let element = self.type_of(reduction.array);
            emit.store(total, emit.fadd(emit.load(element, total), emit.load(element, sum)));
            emit.store(sum, self.identity_of(reduction));
        }
    }

    pub(super) fn end_own_reductions(&self, totals: &[Option<Val<'c>>]) {
        let emit = &self.emit;
        for ((reduction, &storage), &total) in self.job.code.reductions.all.iter().zip(&self.gathered).zip(totals) {
            let (Some(storage), array) = (total.or(storage), reduction.array) else { continue };
            let element = self.type_of(array);
            match &reduction.indices {
                Some(indices) => {
                    self.publish(reduction, self.element_address(array, indices), emit.load(element, storage))
                }
                None => self.for_each_entry(array, storage, |place| {
                    let value = emit.load(element, emit.offset(element, storage, place));
                    self.publish(reduction, emit.offset(element, self.value(array), place), value);
                }),
            }
        }
    }
}
