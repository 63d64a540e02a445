//! A GPU's copies. Each wave combines its lanes' accumulators, and the block its waves, for one global atomic.
//!
//! A table is in shared memory, where lanes that update one bank take turns. So a block that loops, and pays for its
//! table only once, may have several copies of each element side by side, of which each lane keeps to its own.

use wavefit_ir::Scalar;
use wavefit_ir::function::{Space, ValueId};
use wavefit_ir::op::Op;
use wavefit_ir::plan::{Shape, TABLE_ELEMENTS};

use super::{Accumulator, Copies, Tabled};
use crate::specialise::Job;
use crate::specialise::addresses::row_major_offset;
use crate::specialise::block::{Block, alone};
use crate::transform::{Cursor, publish, update};

/// The banks of shared memory.
const MOST_COPIES: u32 = 32;

pub struct BlockCopies<'j> {
    job: &'j Job<'j>,
    tables: Vec<Table>,
}

struct Table {
    array: ValueId,
    length: ValueId,
    /// Of each element: a power of two.
    copies: u32,
    /// The thread's number in its block.
    thread: ValueId,
}

impl<'j> BlockCopies<'j> {
    pub fn new(job: &'j Job<'j>) -> Self {
        BlockCopies { job, tables: Vec::new() }
    }

    fn publish_accumulators(&self, cursor: &mut Cursor<'_>, block: Block, accumulators: &[Accumulator<'_>]) {
        let mut waves = Vec::new();
        for accumulator in accumulators {
            let own = cursor.load(accumulator.cell, 0);
            let totals = cursor.local("wave_totals", Space::Shared, cursor.ty(own), block.waves());
            waves.push((totals, block.scan(cursor, accumulator.of.op, own)));
        }
        let (ends_wave, wave) = (block.ends_wave(cursor), block.wave(cursor));
        cursor
            .when(ends_wave, |cursor| waves.iter().for_each(|&(totals, scanned)| cursor.store(totals, wave, scanned)));
        cursor.effect(Op::Barrier, &[]);

        let (is_first, start) = (cursor.eq(block.number, 0), cursor.number(Scalar::U32, 0));
        cursor.when(is_first, |cursor| {
            for (accumulator, &(totals, _)) in accumulators.iter().zip(&waves) {
                let (op, mut place) = (accumulator.of.op, accumulator.place());
                let totals = block.load_totals(cursor, totals, start, op);
                let total = totals[1..].iter().fold(totals[0], |sum, &total| cursor.op(op, &[sum, total]));
                alone(cursor, self.job, &mut place);
                publish(cursor, accumulator.of.op, &place, total, self.job.options.fast_math);
            }
        });
    }
}

impl Copies for BlockCopies<'_> {
    fn begin(&mut self, cursor: &mut Cursor<'_>, tabled: &[Tabled<'_>]) {
        let block = Block::new(cursor, self.job);
        let spare = if self.job.variant.shapes[0] == Shape::Loop { self.job.traits.spare_shared_bytes } else { 0 };
        for own in tabled {
            let (ty, length) = (own.element(cursor.function), own.length(cursor, Scalar::U32));
            let most = cursor.known(length).unwrap_or(TABLE_ELEMENTS).max(1) as u32;
            let copies = 1 << (spare / tabled.len() as u32 / (most * ty.bytes() as u32)).clamp(1, MOST_COPIES).ilog2();
            let array = cursor.local("table", Space::Shared, ty, most * copies);
            let (places, identity) = (cursor.mul(length, copies), cursor.identity(own.of.op, ty));
            share_out(cursor, block, places, |cursor, place| cursor.store(array, place, identity));
            self.tables.push(Table { array, length, copies, thread: block.number });
        }
        if !tabled.is_empty() {
            cursor.effect(Op::Barrier, &[]);
        }
    }

    fn update(&self, cursor: &mut Cursor<'_>, table: usize, tabled: &Tabled<'_>, indices: &[ValueId], value: ValueId) {
        let (table, element) = (&self.tables[table], row_major_offset(cursor, tabled.of.array, indices, Scalar::U32));
        let place = table.copy_of(cursor, element, 0);
        update(cursor, tabled.of.op, &[table.array, place], value);
    }

    fn end(&self, cursor: &mut Cursor<'_>, accumulators: &[Accumulator<'_>], tabled: &[Tabled<'_>]) {
        let block = Block::new(cursor, self.job);
        // Its barrier also completes the tables.
        self.publish_accumulators(cursor, block, accumulators);
        for (own, table) in tabled.iter().zip(&self.tables) {
            share_out(cursor, block, table.length, |cursor, element| {
                let copy = |cursor: &mut Cursor<'_>, later| {
                    let place = table.copy_of(cursor, element, later);
                    cursor.load(table.array, place)
                };
                let mut total = copy(cursor, 0);
                for later in 1..table.copies {
                    let other = copy(cursor, later);
                    total = cursor.op(own.of.op, &[total, other]);
                }
                publish(cursor, own.of.op, &[own.flat, element], total, self.job.options.fast_math);
            });
        }
    }
}

impl Table {
    /// The place of the element's copy that belongs to this thread, or to the one that is so much `later`.
    fn copy_of(&self, cursor: &mut Cursor<'_>, element: ValueId, later: u32) -> ValueId {
        let (first, thread) = (cursor.mul_exact(element, self.copies), cursor.add(self.thread, later));
        let copy = cursor.and(thread, self.copies - 1);
        cursor.add_exact(first, copy)
    }
}

/// Shares the numbers below `end` out among the block's threads.
fn share_out(cursor: &mut Cursor<'_>, block: Block, end: ValueId, mut visit: impl FnMut(&mut Cursor<'_>, ValueId)) {
    if cursor.known(end).is_some_and(|end| end <= block.threads.into()) {
        let has_one = cursor.lt(block.number, end);
        return cursor.when(has_one, |cursor| visit(cursor, block.number));
    }
    cursor.stride([block.number, end], block.threads, visit);
}
