//! An operand of matrix instructions on its way through shared memory.
//!
//! A table has a line of terms for each row or column, as the instructions want them. Where memory has them the other
//! way round, a thread transposes a small box in its registers, unless `load_matrices` can do so.
//!
//! Lines are not padded. Instead each 16 bytes move within their row of the banks by an exclusive or with that row's
//! number, so that neither the writes nor the reads of neighbouring lanes meet in a bank.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, Space, ValueId, Values};
use wavefit_ir::matrix::{Layout, Side, packed_elements};
use wavefit_ir::op::Op;
use wavefit_ir::plan::ROW_ALIGNMENT;

use super::places::{Edge, Place, Span};
use super::tile::Tiler;
use crate::analysis::{has_effect, with_sources};
use crate::schedule::{Matrices, Operand};
use crate::transform::{Cursor, Factor, Iteration, Jam, StoredFactor, move_bits, pack};

/// The bytes of terms that a thread transposes together.
const TRANSPOSED_BYTES: u32 = 8;

pub struct Table<'a> {
    tiler: &'a Tiler<'a>,
    matrices: &'a Matrices,
    of: &'a Operand,
    array: ValueId,
    /// Its lines, and the terms of each.
    shape: [u32; 2],
    /// Whether the lines go down its columns.
    is_transposed: bool,
}

/// A thread's share of a round, with only its loads built.
pub struct Fetched {
    jam: Jam,
    /// For each copy, whether its term exists.
    exist: Values,
}

impl<'a> Table<'a> {
    pub fn new(cursor: &mut Cursor<'_>, tiler: &'a Tiler<'a>, matrices: &'a Matrices, of: &'a Operand) -> Self {
        let (input, shape) = (matrices.instruction.input, [matrices.tile[of.side], matrices.depth]);
        let is_transposed = of.steps_along_axis && tiler.site.job.traits.loads_matrices && input.bits() == 16;
        let array = cursor.local("operands", Space::Shared, input, shape[0] * shape[1]);
        Table { tiler, matrices, of, array, shape, is_transposed }
    }

    /// The elements of the widest access.
    fn chunk(&self) -> u32 {
        ROW_ALIGNMENT as u32 / self.matrices.instruction.input.bytes() as u32
    }

    /// The chunks in a row of the banks.
    fn banks(&self) -> u32 {
        self.tiler.site.job.traits.bank_bytes / ROW_ALIGNMENT as u32
    }

    fn transposes_in_registers(&self) -> bool {
        self.of.steps_along_axis && !self.is_transposed
    }

    /// Which thread fetches which line and term.
    fn fetching(&self) -> Layout {
        let (threads, [lines, terms]) = (self.tiler.site.job.variant.threads().ilog2(), self.shape.map(u32::ilog2));
        let (each, chunk) = (lines + terms - threads, self.chunk().ilog2());
        if !self.transposes_in_registers() {
            let (run, fast) = (chunk.min(each), if self.is_transposed { lines } else { terms });
            let across = (fast - run).min(threads);
            let layout = Layout::new(Side::OWN.with_range(0, across..threads), Side::OWN.with_range(run, 0..across));
            return if self.is_transposed { layout.transposed() } else { layout };
        }
        // Neighbouring lanes take a run of lines each, as many as the banks have chunks, and then fill those chunks.
        let deep = (TRANSPOSED_BYTES * self.chunk() / ROW_ALIGNMENT as u32).ilog2().min(each);
        let wide = (each - deep).min(self.of.run.ilog2());
        let first = self.banks().ilog2().min(lines - wide);
        let second = first + chunk - deep;
        let third = (second + lines - wide - first).min(threads - (terms - chunk));
        Layout::new(
            Side::OWN.with_range(wide, 0..first).with_range(wide + first, second..third),
            Side::OWN.with_range(deep, first..second).with_range(chunk, third..threads),
        )
    }

    /// The index of each of a thread's elements. `offsets` count from its first line and term.
    fn indices(&self, cursor: &mut Cursor<'_>, layout: Layout, offsets: &[[u32; 2]]) -> Values {
        let steps = if self.is_transposed { [1, self.shape[0]] } else { [self.shape[1], 1] };
        let bits = |axis: usize| layout.sides[axis].bits().map(move |(own, bit)| (own + steps[axis].ilog2(), bit));
        let (chunk, banks, mut bits) = (self.chunk(), self.banks(), Vec::from_iter(bits(0).chain(bits(1))));
        bits.sort_unstable();
        // Rows of the banks that are far apart meet too, where a thread's elements are or the table's rows are long.
        let folds = if self.of.steps_along_axis { 1..3 } else { 1..2 };
        let swizzled =
            |index: u32| folds.clone().fold(index, |own, fold| own ^ (index / chunk / banks.pow(fold) % banks * chunk));

        // The thread's part counts in units of what is surely aligned, so that the analyses can see that.
        let unit = bits.first().map_or(chunk, |&(own, _)| chunk.min(1 << own));
        let thread = cursor.cast(self.tiler.site.thread, Scalar::U32);
        let plain = move_bits(cursor, thread, bits.iter().map(|&(own, bit)| (own - unit.ilog2(), bit)));
        let own = folds.clone().fold(plain, |own, fold| {
            let row = cursor.div(plain, chunk / unit * banks.pow(fold));
            let row = cursor.and(row, banks - 1);
            let moved = cursor.mul(row, chunk / unit);
            cursor.binary(Op::Xor, own, moved)
        });
        let within_row = (banks - 1) * chunk;
        let index = |offsets: &[u32; 2]| {
            let constant = swizzled(offsets[0] * steps[0] + offsets[1] * steps[1]);
            let moved = cursor.binary(Op::Xor, own, (constant & within_row) / unit);
            let first = cursor.mul_exact(moved, unit);
            cursor.add_exact(first, constant & !within_row)
        };
        offsets.iter().map(index).collect()
    }

    /// `terms` are the loop's index, its part for this round, and its edge.
    pub fn fetch(&self, cursor: &mut Cursor<'_>, outer: &Jam, terms: (ValueId, Span, Edge)) -> Fetched {
        let (site, axis, layout) = (self.tiler.site, self.matrices.axes[self.of.side], self.fetching());
        let sides = [(site.nest.indices[axis], site.spans[axis], self.tiler.edges[axis]), terms];
        let along = [0, 1].map(|own| sides[own].1.places_by(cursor, layout.sides[own], site.thread, sides[own].2));
        let place = |own: usize, offset: u32| -> Place {
            *along[own].iter().find(|place| place.within.1 == offset).expect("the layout gave both")
        };
        let (is_active, mut fetched) =
            (cursor.function.intern(true), Fetched { jam: Jam { copies: Vec::new() }, exist: Values::new() });
        for [line, term] in layout.offsets(self.shape) {
            let mut values = outer.copies[0].values.clone();
            values.bind(&sides.map(|(index, ..)| index), &[place(0, line).index, place(1, term).index]);
            fetched.jam.copies.push(Iteration { values, is_active });
            fetched.exist.push(place(1, term).is_active);
        }
        let [loads, _] = self.parts(cursor);
        fetched.jam.insts(cursor, site.nest, &loads);
        fetched
    }

    /// The operand's loads with what they need, and then the rest, which would wait for them.
    fn parts(&self, cursor: &Cursor<'_>) -> [Vec<InstId>; 2] {
        let loads =
            self.of.slice.iter().copied().filter(|&inst| has_effect(cursor.function, &[inst], |own| own.has_place()));
        let early = with_sources(cursor.function, &self.of.slice, loads);
        self.of.slice.iter().partition::<Vec<_>, _>(|&inst| early.contains(inst)).into()
    }

    pub fn put(&self, cursor: &mut Cursor<'_>, Fetched { mut jam, exist }: Fetched) {
        let ([_, rest], layout, input) = (self.parts(cursor), self.fetching(), self.matrices.instruction.input);
        jam.insts(cursor, self.tiler.site.nest, &rest);
        let indices = self.indices(cursor, layout, &layout.offsets(self.shape));
        for ((copy, exists), index) in jam.copies.iter().zip(exist).zip(indices) {
            let factors =
                Values::from_iter(copy.values.values(&self.of.factors).iter().map(|&own| cursor.cast(own, input)));
            let product = factors[1..].iter().fold(factors[0], |product, &own| cursor.mul(product, own));
            let value = cursor.select(exists, product, 0);
            cursor.store(self.array, index, value);
        }
    }

    /// The lane's lines of a round, packed.
    pub fn read(&self, cursor: &mut Cursor<'_>) -> Vec<Values> {
        let (instruction, side) = (self.matrices.instruction, self.of.side);
        let bytes = instruction.input.bytes() as u32;
        if self.tiler.site.job.traits.loads_matrices && bytes < 8 {
            return self.load_matrices(cursor);
        }
        // Any order of the terms will do, so a lane takes whole chunks.
        let lanes = Vec::from_iter(instruction.terms.bits().map(|(_, bit)| bit as u8));
        let lines = self.matrices.with_waves(instruction.sum.sides[0], side);
        let layout = Layout::new(lines, Side::OWN.with(self.chunk().ilog2(), &lanes));
        let indices = self.indices(cursor, layout, &layout.offsets(self.shape));
        let elements = Values::from_iter(indices.into_iter().map(|index| cursor.load(self.array, index)));
        let line =
            |own: &[ValueId]| own.chunks(packed_elements(instruction.input)).map(|word| pack(cursor, word)).collect();
        elements.chunks((self.shape[1] / instruction.terms.threads()) as usize).map(line).collect()
    }

    fn load_matrices(&self, cursor: &mut Cursor<'_>) -> Vec<Values> {
        let (side, chunk) = (self.of.side, self.chunk());
        let stored = StoredFactor {
            factor: [Factor::Left, Factor::Right][side],
            shape: [self.shape[0] / self.matrices.waves[side], self.shape[1] * 8 / chunk],
            is_transposed: self.is_transposed,
        };
        let named = if self.is_transposed { stored.named_rows().transposed() } else { stored.named_rows() };
        // It counts terms in 16-bit words, of which a chunk has eight.
        let terms = named.sides[1]
            .bits()
            .fold(Side::OWN, |terms, (own, bit)| terms.with(own + chunk.ilog2() - 3, &[bit as u8]));
        let layout = Layout::new(self.matrices.with_waves(named.sides[0], side), terms);
        stored.load(cursor, |cursor, [row, column]| {
            let [line, term] = if self.is_transposed { [column, row] } else { [row, column] };
            Values::from_slice(&[self.array, self.indices(cursor, layout, &[[line, term * chunk / 8]])[0]])
        })
    }
}
