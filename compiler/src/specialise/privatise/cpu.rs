//! The CPU's copies, which a thread keeps over all the spans that it claims.
//!
//! A thread gets a table only if its share of the updates is worth one. Without it, the updates stay atomic.

use hashbrown::HashMap;
use wavefit_ir::Scalar;
use wavefit_ir::function::{Array, Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::{Accumulator, Copies, Tabled};
use crate::analysis::Reductions;
use crate::specialise::Job;
use crate::specialise::addresses::row_major_offset;
use crate::transform::{Cursor, publish, update};

/// The iterations that a loop of unknown length is taken to have.
const LIKELY_ITERATIONS: u64 = 4;

pub struct ThreadCopies<'j> {
    job: &'j Job<'j>,
    bounds: Vec<[ValueId; 2]>,
    /// About how often one iteration updates each array.
    updates: HashMap<ValueId, u64>,
    tables: Vec<Table>,
}

struct Table {
    array: ValueId,
    length: ValueId,
    exists: ValueId,
}

impl<'j> ThreadCopies<'j> {
    pub fn new(job: &'j Job<'j>, function: &Function, reductions: &Reductions) -> Self {
        let (parallel, body) = function.parallel_loop().expect("reductions are found in a parallel loop");
        let updates = reductions.tables().map(|array| (array, updates(function, body, array))).collect();
        ThreadCopies { job, bounds: function.parallel(parallel, body).bounds.to_vec(), updates, tables: Vec::new() }
    }
}

fn updates(function: &Function, region: RegionId, array: ValueId) -> u64 {
    let of = |&inst: &InstId| match (function.kind(inst), function.operands(inst)) {
        (InstKind::For(body), &[start, end, ..]) => {
            let trips = function.constant_extent([start, end]).unwrap_or(LIKELY_ITERATIONS);
            trips.saturating_mul(updates(function, body, array))
        }
        (InstKind::Op(_), operands) => (operands.first() == Some(&array)).into(),
        (kind, _) => kind.regions().map(|nested| updates(function, nested, array)).max().unwrap_or(0),
    };
    function.regions[region].insts.iter().map(of).fold(0, u64::saturating_add)
}

impl Copies for ThreadCopies<'_> {
    fn begin(&mut self, cursor: &mut Cursor<'_>, tabled: &[Tabled<'_>]) {
        for own in tabled {
            let (element, length) = (own.element(cursor.function), own.length(cursor, Scalar::U64));
            let mut updates = cursor.number(Scalar::I64, self.updates[&own.of.array]);
            for bounds in &self.bounds {
                let [start, end] = bounds.map(|bound| cursor.cast(bound, Scalar::I64));
                let extent = cursor.sub(end, start);
                updates = cursor.mul(updates, extent);
            }
            let bytes = cursor.mul(length, element.bytes() as u64);
            let address = cursor.op(Op::ThreadMemory, &[bytes, updates]);
            let array = Array::new("table", element, &[], Space::Owned);
            let table = Table { array: cursor.function.new_array(array), length, exists: cursor.ne(address, 0) };
            cursor.push(InstKind::Local, &[address], &[table.array]);
            let identity = cursor.identity(own.of.op, element);
            table.for_each_element(cursor, |cursor, place| cursor.store(table.array, place, identity));
            self.tables.push(table);
        }
    }

    fn update(&self, cursor: &mut Cursor<'_>, table: usize, tabled: &Tabled<'_>, indices: &[ValueId], value: ValueId) {
        let (table, place) = (&self.tables[table], row_major_offset(cursor, tabled.of.array, indices, Scalar::U64));
        cursor.branch(table.exists, |cursor, exists| {
            update(cursor, tabled.of.op, &[if exists { table.array } else { tabled.flat }, place], value);
            Values::new()
        });
    }

    fn end(&self, cursor: &mut Cursor<'_>, accumulators: &[Accumulator<'_>], tabled: &[Tabled<'_>]) {
        for accumulator in accumulators {
            let total = cursor.load(accumulator.cell, 0);
            publish(cursor, accumulator.of.op, &accumulator.place(), total, self.job.options.fast_math);
        }
        for (own, table) in tabled.iter().zip(&self.tables) {
            table.for_each_element(cursor, |cursor, place| {
                let total = cursor.load(table.array, place);
                publish(cursor, own.of.op, &[own.flat, place], total, self.job.options.fast_math);
            });
        }
    }
}

impl Table {
    fn for_each_element(&self, cursor: &mut Cursor<'_>, mut visit: impl FnMut(&mut Cursor<'_>, ValueId)) {
        let first = cursor.number(Scalar::U64, 0);
        cursor.when(self.exists, |cursor| cursor.stride([first, self.length], 1, &mut visit));
    }
}
