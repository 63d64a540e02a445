//! Builds a loop of products from matrix instructions, in rounds. In each, the waves multiply the terms that are in the
//! operands' tables while the next ones are loaded, and then put those in their place.
//!
//! Tables of two halves would save a barrier, but rounds half as deep cost more: they load only half of each cache line.

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstKind, ValueId, Values};
use wavefit_ir::op::Op;

use super::operand_tables::Table;
use super::places::{Edge, Span};
use super::tile::Tiler;
use super::trips;
use crate::schedule::{Matrices, ProductLoop, Term, WHOLE_ROUNDS};
use crate::transform::{Cursor, Jam, multiply};

struct Rounds<'a> {
    tiler: &'a Tiler<'a>,
    matrices: &'a Matrices,
    of: &'a ProductLoop,
    tables: Vec<Table<'a>>,
    /// The copies as they are before the loop.
    outer: Jam,
    /// The loop's index, and its first round.
    index: ValueId,
    span: Span,
}

/// Gives the loop's results in each copy in turn.
pub fn sum_products(
    cursor: &mut Cursor<'_>,
    tiler: &Tiler<'_>,
    jam: &Jam,
    matrices: &Matrices,
    of: &ProductLoop,
) -> Values {
    let function = &*cursor.function;
    let InstKind::For(body) = function.kind(of.inst) else { unreachable!("only a `for` sums products") };
    let (index, initial) = (function.regions[body].params[0], jam.in_each(&function.operands(of.inst)[2..]));
    let bounds = [0, 1].map(|bound| jam.copies[0].values.value(function.operands(of.inst)[bound]));
    let most = tiler.site.most_trips(function, body);
    let (zero, extent) = (cursor.number(Scalar::I64, 0), trips(cursor, bounds, most));
    let span = Span { start: bounds[0], extent, number: zero, length: matrices.depth, may_be_cut: false };
    let tables = of.operands.iter().map(|operand| Table::new(cursor, tiler, matrices, operand)).collect();
    let rounds = Rounds { tiler, matrices, of, tables, outer: jam.clone(), index, span };

    // A scale is only sure to exist where the loop runs.
    let runs = cursor.lt(zero, extent);
    cursor.branch(runs, |cursor, runs| {
        if !runs {
            return initial.clone();
        }
        let sums = rounds.start(cursor, &initial);
        let sums = rounds.run(cursor, sums);
        rounds.finish(cursor, &initial, &sums)
    })
}

impl Rounds<'_> {
    fn copies(&self) -> usize {
        self.outer.copies.len()
    }

    /// Whether a term's sum starts from the carried value, which then need not be kept. The others start from zero.
    fn takes_initial(&self, place: usize) -> bool {
        let can = |own: &Term| own.sum == self.of.terms[place].sum && own.scales.is_empty();
        self.of.terms.iter().position(can) == Some(place)
    }

    /// The sums of each term in turn, for each copy.
    fn start(&self, cursor: &mut Cursor<'_>, initial: &[ValueId]) -> Values {
        let (ty, mut sums) = (self.matrices.instruction.accumulator(), Values::new());
        for (place, term) in self.of.terms.iter().enumerate() {
            for own in initial.chunks(initial.len() / self.copies()) {
                let value =
                    if self.takes_initial(place) { cursor.cast(own[term.sum], ty) } else { cursor.function.zero(ty) };
                sums.push(if term.is_negated { cursor.op(Op::Neg, &[value]) } else { value });
            }
        }
        sums
    }

    fn finish(&self, cursor: &mut Cursor<'_>, initial: &[ValueId], sums: &[ValueId]) -> Values {
        let (ty, carried) = (self.matrices.instruction.accumulator(), initial.len() / self.copies());
        let zero = cursor.function.zero(ty);
        let mut totals = Values::from_iter(initial.iter().map(|&own| cursor.cast(own, ty)));
        let mut terms = Vec::from_iter(self.of.terms.iter().zip(sums.chunks(self.copies())).enumerate());
        terms.sort_by_key(|&(place, _)| !self.takes_initial(place));
        for (place, (term, sums)) in terms {
            let mut jam = self.outer.clone();
            jam.insts(cursor, self.tiler.site.nest, &term.scaling);
            for ((copy, &sum), totals) in jam.copies.iter().zip(sums).zip(totals.chunks_mut(carried)) {
                let scaled = copy.values.values(&term.scales).into_iter().fold(sum, |product, scale| {
                    let scale = cursor.cast(scale, ty);
                    cursor.mul(product, scale)
                });
                totals[term.sum] = match (self.takes_initial(place), term.is_negated) {
                    (true, false) => scaled,
                    // A negation would make -0 of terms that cancel.
                    (true, true) => cursor.op(Op::Sub, &[zero, scaled]),
                    (false, is_negated) => {
                        cursor.op(if is_negated { Op::Sub } else { Op::Add }, &[totals[term.sum], scaled])
                    }
                };
            }
        }
        totals.into_iter().zip(initial).map(|(total, &like)| cursor.cast(total, cursor.ty(like))).collect()
    }

    fn run(&self, cursor: &mut Cursor<'_>, sums: Values) -> Values {
        let (zero, rounds) = (self.span.number, cursor.div(self.span.extent, self.span.length));
        let knows_whole = self.tiler.site.knows(WHOLE_ROUNDS);
        let has_rounds = if knows_whole { cursor.function.intern(true) } else { cursor.lt(zero, rounds) };
        cursor.when(has_rounds, |cursor| self.stage(cursor, self.span, |_| {}));
        let last = cursor.sub(rounds, 1);
        let sums = cursor.repeat([zero, rounds], &sums, |cursor, round, sums| {
            // The last round fetches itself again, which is cheaper than a branch.
            let (next, mut sums) = (cursor.add(round, 1), Values::from(sums));
            let number = cursor.binary(Op::Min, next, last);
            self.stage(cursor, Span { number, ..self.span }, |cursor| self.multiply(cursor, &mut sums));
            sums
        });
        if knows_whole {
            return sums;
        }
        let rest = cursor.rem(self.span.extent, self.span.length);
        let has_rest = cursor.lt(zero, rest);
        cursor.branch(has_rest, |cursor, has_rest| {
            let mut sums = sums.clone();
            if has_rest {
                self.stage(cursor, Span { number: rounds, may_be_cut: true, ..self.span }, |_| {});
                self.multiply(cursor, &mut sums);
            }
            sums
        })
    }

    /// Puts a span's terms in the tables, and does other work while their loads are under way.
    fn stage(&self, cursor: &mut Cursor<'_>, span: Span, meanwhile: impl FnOnce(&mut Cursor<'_>)) {
        let terms = (self.index, span, Edge::Repeat(1));
        let fetched = Vec::from_iter(self.tables.iter().map(|table| table.fetch(cursor, &self.outer, terms)));
        meanwhile(cursor);
        self.tables.iter().zip(fetched).for_each(|(table, fetched)| table.put(cursor, fetched));
        cursor.effect(Op::Barrier, &[]);
    }

    fn multiply(&self, cursor: &mut Cursor<'_>, sums: &mut [ValueId]) {
        let lines = Vec::from_iter(self.tables.iter().map(|table| table.read(cursor)));
        for (term, sums) in self.of.terms.iter().zip(sums.chunks_mut(self.copies())) {
            multiply(cursor, self.matrices.instruction, term.operands.map(|operand| &lines[operand][..]), sums);
        }
        cursor.effect(Op::Barrier, &[]);
    }
}
