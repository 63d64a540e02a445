//! Privatises atomics, as [`Reductions`] allows: they update a copy, which is added to the array after the loop.
//!
//! ```text
//! parallel for i in 0..n {              var sum: [f32; 1]; sum[0] = -0.0;
//!     atomic_add(y[0], x[i]);           parallel for i in 0..n { atomic_add(sum[0], x[i]); }
//! }                                     ... one thread of the block: atomic_add(y[0], total);
//! ```
//!
//! An element's copy is private, and there an atomic only says that the order of its updates is free. A whole array's
//! copy is a table. What could change nothing is not written, so an element that no iteration touched is never accessed.

mod cpu;
mod gpu;

use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstKind, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::draft::name_of;
use super::{Draft, Job};
use crate::analysis::{Reduction, Reductions};
use crate::transform::{Cursor, rewrite, update};

/// A private copy of one element.
struct Accumulator<'r> {
    of: &'r Reduction,
    cell: ValueId,
}

/// A dense array that is to have a table.
struct Tabled<'r> {
    of: &'r Reduction,
    /// The array with one index.
    flat: ValueId,
}

/// How a kind of device keeps tables, and combines its threads' copies.
trait Copies {
    fn begin(&mut self, cursor: &mut Cursor<'_>, tabled: &[Tabled<'_>]);
    fn update(&self, cursor: &mut Cursor<'_>, table: usize, tabled: &Tabled<'_>, indices: &[ValueId], value: ValueId);
    fn end(&self, cursor: &mut Cursor<'_>, accumulators: &[Accumulator<'_>], tabled: &[Tabled<'_>]);
}

pub fn privatise(Draft { function, inputs, .. }: &mut Draft, job: &Job<'_>) {
    let Some((parallel, _)) = function.parallel_loop() else { return };
    let reductions = Reductions::find(function, parallel, job.task.schedule.is_some());
    let mut copies: Box<dyn Copies> = match job.traits.claims_spans {
        true => Box::new(cpu::ThreadCopies::new(job, function, &reductions)),
        false => Box::new(gpu::BlockCopies::new(job)),
    };
    let (mut accumulators, mut tabled) = (Vec::new(), Vec::new());
    Cursor::insert(function, function.position(parallel), |cursor| {
        for of in &reductions.all {
            let (ty, name) = (cursor.ty(of.array), name_of(cursor.function, of.array));
            if of.indices.is_some() && job.variant.reduces {
                let (cell, identity) = (cursor.local("accumulator", Space::Private, ty, 1), cursor.identity(of.op, ty));
                cursor.store(cell, 0, identity);
                accumulators.push(Accumulator { of, cell });
            } else if of.indices.is_none() && job.variant.has_tables {
                let flat = inputs.memory(cursor.function, &format!("{name}_flat"), inputs.sources[&of.array], ty);
                tabled.push(Tabled { of, flat });
            }
        }
        copies.begin(cursor, &tabled);
    });

    rewrite(function, |cursor, inst| {
        let of = &reductions.all[*reductions.sites.get(&inst)?];
        let (accumulator, table) =
            (accumulators.iter().find(|own| own.of == of), tabled.iter().position(|own| own.of == of));
        let (_, indices, values) = cursor.function.place(inst);
        let (indices, mut value) = (Values::from(indices), values[0]);
        if cursor.function.kind(inst) == InstKind::Op(Op::AtomicSub) {
            value = cursor.op(Op::Neg, &[value]);
        }
        match accumulator {
            Some(accumulator) => {
                let first = cursor.number(Scalar::U32, 0);
                update(cursor, of.op, &[accumulator.cell, first], value);
            }
            None => copies.update(cursor, table?, &tabled[table?], &indices, value),
        }
        Some(Values::new())
    });
    Cursor::insert(function, function.position(parallel) + 1, |cursor| copies.end(cursor, &accumulators, &tabled));
}

impl Accumulator<'_> {
    /// The array and the indices of the element.
    fn place(&self) -> Values {
        [self.of.array].into_iter().chain(self.of.indices.iter().flatten().copied()).collect()
    }
}

impl Tabled<'_> {
    fn length(&self, cursor: &mut Cursor<'_>, ty: Scalar) -> ValueId {
        let mut length = cursor.number(ty, 1);
        for dim in Values::from(cursor.function.dims(self.of.array)) {
            let dim = cursor.cast(dim, ty);
            length = cursor.mul(length, dim);
        }
        length
    }

    fn element(&self, function: &Function) -> Scalar {
        function.ty(self.flat)
    }
}
