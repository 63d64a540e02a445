//! Gathers a block's atomics, as [`crate::analysis::Reductions`] allows.
//!
//! On one element, each thread accumulates in a register; then each wave combines its lanes, and the block its waves,
//! for one global atomic. On a small array, the block works on a copy in shared memory. Either way, what is still the
//! identity at the end is not written, so an element that no iteration touched is never accessed.
//!
//! Lanes that update one bank of shared memory take turns. So a block that loops, and pays for its table only once,
//! may have several copies of each element side by side, of which each lane keeps to its own.

use inkwell::IntPredicate;
use wavefit_ir::function::{InstId, InstKind, ValueId};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{Shape, TABLE_ELEMENTS};

use super::{Lowering, Scope};
use crate::analysis::Reduction;
use crate::llvm::Val;

/// The banks of shared memory.
const MOST_COPIES: u32 = 32;

/// The pure operation that an atomic applies.
pub(super) fn plain(atomic: Op) -> Op {
    match atomic {
        Op::AtomicMin => Op::Min,
        Op::AtomicMax => Op::Max,
        Op::AtomicAnd => Op::And,
        Op::AtomicOr => Op::Or,
        Op::AtomicXor => Op::Xor,
        _ => Op::Add,
    }
}

impl<'a, 'c> Lowering<'a, 'c> {
    /// The reductions that this variant makes, each with its storage.
    fn gathering(&self) -> impl Iterator<Item = (&'a Reduction, Val<'c>)> {
        self.job
            .code
            .reductions
            .all
            .iter()
            .zip(&self.gathered)
            .filter_map(|(reduction, storage)| Some((reduction, (*storage)?)))
    }

    pub(super) fn identity_of(&self, reduction: &Reduction) -> Val<'c> {
        self.identity(plain(reduction.op), self.function.ty(reduction.array))
    }

    pub(super) fn begin_reductions(&mut self) {
        let (emit, variant) = (&self.emit, self.job.variant);
        let storage = |reduction: &Reduction| {
            let (element, identity) = (self.type_of(reduction.array), self.identity_of(reduction));
            if reduction.indices.is_some() {
                return variant
                    .reduces
                    .then(|| emit.stack_array(element, 1))
                    .inspect(|&accumulator| _ = emit.store(accumulator, identity));
            }
            let (copies, space) = (self.copies(reduction.array), self.job.backend.shared_space());
            let room = self.most_length(reduction.array) * copies;
            let table = variant.tabulates.then(|| emit.module_array("block.table", element, room, space))?;
            self.for_each_place(self.first_copy(self.length(reduction.array), copies), |place| {
                _ = emit.store(emit.offset(element, table, place), identity)
            });
            Some(table)
        };
        self.gathered = self.job.code.reductions.all.iter().map(storage).collect();
        if variant.tabulates {
            self.job.backend.barrier(&self.emit);
        }
    }

    /// Takes an atomic into its reduction, if it has one.
    pub(super) fn gather(&self, inst: InstId) -> Option<Val<'c>> {
        let place = *self.job.code.reductions.sites.get(&inst)?;
        let (emit, reduction, storage) = (&self.emit, &self.job.code.reductions.all[place], self.gathered[place]?);
        let (array, indices, values) = self.function.place(inst);
        let (ty, mut value) = (self.function.ty(array), self.value(values[0]));
        if self.function.kind(inst) == InstKind::Op(Op::AtomicSub) {
            value = self.negate(ty, value);
        }
        if self.claims_spans() {
            self.gather_alone(inst, reduction, storage, value);
        } else if reduction.indices.is_some() {
            emit.store(storage, self.combine(plain(reduction.op), ty, emit.load(value.get_type(), storage), value));
        } else {
            let place = self.own_copy(self.row_major_offset(array, indices, 32), self.copies(array), 0);
            let pointer = emit.offset(value.get_type(), storage, place);
            self.atomic(reduction.op, ty, pointer, value, Scope::Block);
        }
        // Nothing uses the result.
        Some(value)
    }

    pub(super) fn end_reductions(&self) {
        if self.gathering().next().is_none() {
            return;
        }
        let (emit, backend, thread) = (&self.emit, self.job.backend, self.position().thread);
        let mut partials = Vec::new();
        for (reduction, accumulator) in self.gathering().filter(|(reduction, _)| reduction.indices.is_some()) {
            let element = self.type_of(reduction.array);
            let scanned =
                self.wave_scan(plain(reduction.op), self.function.ty(reduction.array), emit.load(element, accumulator));
            partials.push((
                reduction,
                scanned,
                emit.module_array("block.totals", element, self.waves(), backend.shared_space()),
            ));
        }
        if !partials.is_empty() {
            emit.when(self.ends_wave(), || {
                partials.iter().for_each(|&(_, scanned, totals)| {
                    _ = emit.store(emit.offset(scanned.get_type(), totals, self.wave()), scanned)
                })
            });
        }
        backend.barrier(emit);

        emit.when(emit.equals(thread.number, 0), || {
            for &(reduction, _, totals) in &partials {
                let (op, ty) = (plain(reduction.op), self.function.ty(reduction.array));
                let totals = self.load_totals(totals, self.identity_of(reduction));
                let sum = totals[1..].iter().fold(totals[0], |sum, &total| self.combine(op, ty, sum, total));
                let element = self.element_address(reduction.array, reduction.indices.as_deref().unwrap_or_default());
                self.publish(reduction, backend.lone_address(emit, element), sum);
            }
        });
        for (reduction, table) in self.gathering().filter(|(reduction, _)| reduction.indices.is_none()) {
            let (element, copies) = (self.type_of(reduction.array), self.copies(reduction.array));
            let (op, ty) = (plain(reduction.op), self.function.ty(reduction.array));
            self.for_each_place(self.length(reduction.array), |place| {
                let copy = |later| emit.load(element, emit.offset(element, table, self.own_copy(place, copies, later)));
                let total = (1..copies).fold(copy(0), |total, later| self.combine(op, ty, total, copy(later)));
                let pointer = emit.offset(element, self.value(reduction.array), emit.resize(place, 64, false));
                self.publish(reduction, pointer, total);
            });
        }
    }

    pub(super) fn publish(&self, reduction: &Reduction, pointer: Val<'c>, value: Val<'c>) {
        let (emit, ty) = (&self.emit, self.function.ty(reduction.array));
        let [bits, identity] = [value, self.identity_of(reduction)].map(|value| emit.encode(value, ty.bits()));
        emit.when(emit.icmp(IntPredicate::NE, bits, identity), || {
            _ = self.atomic(reduction.op, ty, pointer, value, Scope::Device)
        });
    }

    /// How many elements a small array has, as an `i32`.
    fn length(&self, array: ValueId) -> Val<'c> {
        self.function
            .dims(array)
            .iter()
            .fold(self.emit.int(32, 1), |product, &dim| self.emit.mul(product, self.integer(dim, 32)))
    }

    fn most_length(&self, array: ValueId) -> u32 {
        self.length(array).into_int_value().get_zero_extended_constant().unwrap_or(TABLE_ELEMENTS).max(1) as u32
    }

    /// How many copies of each element a table has: a power of two.
    fn copies(&self, array: ValueId) -> u32 {
        if !self.job.variant.tabulates || self.job.variant.shapes[0] != Shape::Loop {
            return 1;
        }
        let room = self.job.backend.spare_shared_bytes() / self.job.code.reductions.tables().count() as u32;
        let bytes = self.most_length(array) * self.function.ty(array).bytes() as u32;
        1 << (room / bytes).clamp(1, MOST_COPIES).ilog2()
    }

    fn first_copy(&self, element: Val<'c>, copies: u32) -> Val<'c> {
        if copies == 1 { element } else { self.emit.mul(element, self.emit.int(32, copies.into())) }
    }

    /// The place of an element's copy that belongs to this thread, or to the one that is so much `later`.
    fn own_copy(&self, element: Val<'c>, copies: u32, later: u32) -> Val<'c> {
        if copies == 1 {
            return element;
        }
        let emit = &self.emit;
        let thread = emit.add(self.position().thread.number, emit.int(32, later.into()));
        emit.add(self.first_copy(element, copies), emit.urem(thread, emit.int(32, copies.into())))
    }

    /// Shares the places below `length` out among the block's threads.
    fn for_each_place(&self, length: Val<'c>, visit: impl Fn(Val<'c>)) {
        let (emit, thread) = (&self.emit, self.position().thread);
        if length.into_int_value().get_zero_extended_constant().is_some_and(|length| length <= thread.count.into()) {
            return emit.when(emit.icmp(IntPredicate::ULT, thread.number, length), || visit(thread.number));
        }
        let stride = emit.begin_stride(thread.number, length);
        visit(stride.counter());
        emit.end_stride(&stride, emit.int(32, thread.count.into()));
    }
}
