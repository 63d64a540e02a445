//! Takes values through shared memory: the block loads a box of them along the index on which they are consecutive, and
//! each thread reads those that it needs.

use hashbrown::HashMap;
use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, Space, ValueId, Values};
use wavefit_ir::op::Op;

use super::places::{Edge, Place, Span, thread_digits};
use super::tile::{Tiler, combinations};
use super::{index_at, trips};
use crate::schedule::{Line, Staged, WHOLE_ROUNDS};
use crate::transform::{Cursor, Iteration, Jam, Rules};

/// The operations that one turn of the innermost loop may have, over what the target allows a short loop.
const UNROLLING: u64 = 2;

/// The index of a box's axis, its part of that, and its edge.
type Side = (ValueId, Span, Edge);

/// A staged value's place in shared memory. A row holds those along its axis of the tile.
struct Table<'a> {
    of: &'a Staged,
    array: ValueId,
    pitch: u32,
}

/// A sum of multiples of places within their spans. The constants come last, where an access can take them in.
fn slot(cursor: &mut Cursor<'_>, mut sum: ValueId, places: &[(&Place, u32)], mut constant: u32) -> ValueId {
    for &(place, factor) in places {
        let term = cursor.mul(place.within.0, factor);
        (sum, constant) = (cursor.add(sum, term), constant + place.within.1 * factor);
    }
    cursor.add(sum, constant)
}

impl Table<'_> {
    /// The thread's share of a box: each value, with its places along the other index and along the value's axis.
    fn fetch(&self, cursor: &mut Cursor<'_>, tiler: &Tiler<'_>, jam: &Jam, other: Side) -> Vec<(ValueId, [Place; 2])> {
        let (site, axis) = (tiler.site, self.of.axis);
        let mut sides = [other, (site.nest.indices[axis], site.spans[axis], tiler.edges[axis])];
        sides.rotate_left(usize::from(!self.of.steps_along_axis));
        let run = if tiler.is_wide { self.of.run } else { 1 };
        let lines = Line::of_box(sides.map(|(_, span, _)| span.length), run, site.job.variant.threads());
        let digits = thread_digits(cursor, site.thread, &lines);
        let along = [0, 1].map(|side| sides[side].1.places(cursor, lines[side], digits[side], sides[side].2));
        let (places, is_active) = (combinations(&along), cursor.function.intern(true));
        let copy = |places: &Vec<Place>| {
            let mut values = jam.copies[0].values.clone();
            values.bind(&sides.map(|(index, ..)| index), &[places[0].index, places[1].index]);
            Iteration { values, is_active }
        };
        let mut own = Jam { copies: places.iter().map(copy).collect() };
        own.insts(cursor, site.nest, &self.of.slice);
        let in_order = |own: &Vec<Place>| if self.of.steps_along_axis { [own[0], own[1]] } else { [own[1], own[0]] };
        own.in_each(&[self.of.value]).into_iter().zip(places.iter().map(in_order)).collect()
    }

    fn put(&self, cursor: &mut Cursor<'_>, first: ValueId, fetched: &[(ValueId, [Place; 2])]) {
        for (value, [row, column]) in fetched {
            let slot = slot(cursor, first, &[(row, self.pitch), (column, 1)], 0);
            cursor.store(self.array, slot, *value);
        }
    }
}

/// Gives every copy its staged values.
pub fn transpose<'s>(cursor: &mut Cursor<'_>, tiler: &Tiler<'_>, jam: &mut Jam, staged: &'s [Staged]) {
    let (site, last, zero) = (tiler.site, tiler.edges.len() - 1, cursor.number(Scalar::I64, 0));
    let table = |of: &'s Staged| {
        // An odd pitch spreads a column over the banks.
        let pitch = site.spans[of.axis].length + 1;
        let array = cursor.local("tile", Space::Shared, cursor.ty(of.value), pitch * site.spans[last].length);
        Table { of, array, pitch }
    };
    let tables: Vec<_> = staged.iter().map(table).collect();
    let other = (site.nest.last(), site.spans[last], tiler.edges[last]);
    let fetched: Vec<_> = tables.iter().map(|table| table.fetch(cursor, tiler, jam, other)).collect();
    tables.iter().zip(&fetched).for_each(|(table, fetched)| table.put(cursor, zero, fetched));
    cursor.effect(Op::Barrier, &[]);
    for table in &tables {
        for (copy, places) in jam.copies.iter_mut().zip(&tiler.places) {
            let slot = slot(cursor, zero, &[(&places[last], table.pitch), (&places[table.of.axis], 1)], 0);
            copy.values.bind(&[table.of.value], &[cursor.load(table.array, slot)]);
        }
    }
}

/// The rules for one iteration of a loop whose operands are staged.
struct Reader<'a> {
    tiler: &'a Tiler<'a>,
    tables: &'a [Table<'a>],
    /// The iteration's row in each table: a value plus a constant.
    row: (ValueId, u32),
}

/// Builds a loop in rounds of `depth` iterations, and gives its results. Each table has two halves, so that the next
/// round's loads are under way during this one's arithmetic, and one barrier a round is enough.
pub fn contract<'s>(
    cursor: &mut Cursor<'_>,
    tiler: &Tiler<'_>,
    jam: &mut Jam,
    inst: InstId,
    staged: &'s [Staged],
    depth: u32,
) -> Values {
    let function = &*cursor.function;
    let InstKind::For(body) = function.kind(inst) else { unreachable!("only a `for` has staged operands") };
    let (params, carried) = (function.regions[body].params.clone(), jam.in_each(&function.operands(inst)[2..]));
    let [start, end] = [0, 1].map(|bound| jam.copies[0].values.value(function.operands(inst)[bound]));
    let operations = function.walk(&function.regions[body].insts).count().saturating_sub(staged.len() + 1).max(1);
    let room = UNROLLING * tiler.site.job.traits.unrolled_operations / (operations * jam.copies.len()) as u64;
    let together = 1 << room.clamp(1, depth.into()).ilog2();

    let table = |of: &'s Staged| {
        // The padding keeps rows aligned, and spreads a column over the banks.
        let pitch = tiler.site.spans[of.axis].length + 4;
        Table { of, array: cursor.local("operands", Space::Shared, cursor.ty(of.value), 2 * depth * pitch), pitch }
    };
    let tables: Vec<_> = staged.iter().map(table).collect();
    let most = tiler.site.most_trips(cursor.function, body);
    let (zero, extent) = (cursor.number(Scalar::I64, 0), trips(cursor, [start, end], most));
    let (rounds, outer) = (cursor.div(extent, depth), jam.clone());
    let fetch = |cursor: &mut Cursor<'_>, number| {
        let side = (params[0], Span { start, extent, number, length: depth, may_be_cut: false }, Edge::Shift);
        Vec::from_iter(tables.iter().map(|table| table.fetch(cursor, tiler, &outer, side)))
    };
    let first_row = |cursor: &mut Cursor<'_>, round| {
        let half = cursor.and(round, 1);
        cursor.mul(half, depth)
    };
    let put = |cursor: &mut Cursor<'_>, round, fetched: Vec<Vec<_>>| {
        let row = first_row(cursor, round);
        for (table, fetched) in tables.iter().zip(&fetched) {
            let first = cursor.mul(row, table.pitch);
            table.put(cursor, first, fetched);
        }
        cursor.effect(Op::Barrier, &[]);
    };

    let has_rounds = cursor.lt(zero, rounds);
    cursor.when(has_rounds, |cursor| {
        let fetched = fetch(cursor, zero);
        put(cursor, zero, fetched);
    });
    let carried = cursor.repeat([zero, rounds], &carried, |cursor, round, carried| {
        // The last round fetches itself again, which is cheaper than a branch.
        let next = cursor.add(round, 1);
        let exists = cursor.lt(next, rounds);
        let fetching = cursor.select(exists, next, round);
        let (fetched, half, done) = (fetch(cursor, fetching), first_row(cursor, round), cursor.mul(round, depth));
        let mut turn = |cursor: &mut Cursor<'_>, turn, carried: &[ValueId]| {
            let within = cursor.mul(turn, together);
            let (row, done) = (cursor.add(half, within), cursor.add(done, within));
            (0..together).fold(Values::from(carried), |carried, step| {
                let offset = cursor.add(done, step);
                jam.bind_in_all(&params[..1], &[index_at(cursor, start, offset)]);
                jam.bind(&params[1..], &carried);
                jam.region(cursor, &Reader { tiler, tables: &tables, row: (row, step) }, body)
            })
        };
        let turns = cursor.number(Scalar::I64, depth / together);
        let carried =
            if together == depth { turn(cursor, zero, carried) } else { cursor.repeat([zero, turns], carried, turn) };
        put(cursor, next, fetched);
        carried
    });
    if tiler.site.knows(WHOLE_ROUNDS) {
        return carried;
    }
    let done = cursor.mul(rounds, depth);
    let rest = index_at(cursor, start, done);
    jam.repeat(cursor, tiler.site.nest, body, [rest, end], &carried)
}

impl Rules for Reader<'_> {
    fn special(&self, _: &mut Jam, cursor: &mut Cursor<'_>, inst: InstId) -> Option<Values> {
        let table = self.tables.iter().find(|table| cursor.function.results(inst) == [table.of.value])?;
        let (first, mut loaded) = (cursor.mul(self.row.0, table.pitch), HashMap::new());
        let mut load = |place: &Place| {
            *loaded.entry(place.within.1).or_insert_with(|| {
                let slot = slot(cursor, first, &[(place, 1)], self.row.1 * table.pitch);
                cursor.load(table.array, slot)
            })
        };
        Some(self.tiler.places.iter().map(|places| load(&places[table.of.axis])).collect())
    }

    fn sees_writes(&self, value: ValueId) -> bool {
        self.tiler.sees_writes(value)
    }
}
