//! Where a thread's iterations lie along one axis, and which stand in for those past its end.

use wavefit_ir::function::ValueId;
use wavefit_ir::matrix::Side;
use wavefit_ir::op::Op;

use super::index_at;
use crate::schedule::Line;
use crate::transform::{Cursor, move_bits};

/// The part of an axis that a block covers, or of an inner loop that one round does.
#[derive(Clone, Copy)]
pub struct Span {
    /// The first index of the whole axis, and its iterations, of which there is at least one.
    pub start: ValueId,
    pub extent: ValueId,
    /// Which part this is, and how long each is.
    pub number: ValueId,
    pub length: u32,
    pub may_be_cut: bool,
}

/// Which iteration stands in for one past the end.
#[derive(Clone, Copy)]
pub enum Edge {
    /// That of the last piece of this length, which must divide the extent. All threads then agree on it.
    Repeat(u32),
    /// A run moves back until it fits, so its iterations stay neighbours. The extent must be at least one run.
    Shift,
}

#[derive(Clone, Copy)]
pub struct Place {
    pub index: ValueId,
    pub is_active: ValueId,
    /// How far into the span it would be, were that whole: a value that the thread's places share, plus a constant.
    pub within: (ValueId, u32),
}

impl Span {
    /// The places of the thread that has this number along the line.
    pub fn places(&self, cursor: &mut Cursor<'_>, line: Line, thread: ValueId, edge: Edge) -> Vec<Place> {
        self.runs(cursor, thread, (0..line.each / line.run).map(|run| run * line.threads), line.run, edge)
    }

    /// The places that a side of a layout gives to a thread of the block.
    pub fn places_by(&self, cursor: &mut Cursor<'_>, side: Side, thread: ValueId, edge: Edge) -> Vec<Place> {
        let run = side.run(self.length);
        let own_run = move_bits(cursor, thread, side.bits().map(|(own, bit)| (own - run.ilog2(), bit)));
        let laters = side.offsets(self.length).into_iter().step_by(run as usize).map(|offset| offset / run);
        self.runs(cursor, own_run, laters, run, edge)
    }

    /// The places of a thread's runs, which are so many after its first.
    fn runs(
        &self,
        cursor: &mut Cursor<'_>,
        own_run: ValueId,
        laters: impl Iterator<Item = u32>,
        run: u32,
        edge: Edge,
    ) -> Vec<Place> {
        let (earlier, own) = (cursor.mul(self.number, self.length / run), cursor.mul(own_run, run));
        let first_run = cursor.add(earlier, own_run);
        let mut places = Vec::new();
        for later in laters {
            let number = cursor.add(first_run, later);
            for (step, (offset, is_active)) in (0..).zip(self.run(cursor, number, run, edge)) {
                let index = index_at(cursor, self.start, offset);
                places.push(Place { index, is_active, within: (own, later * run + step) });
            }
        }
        places
    }

    /// The offsets of the run with this number, each with whether it is active.
    fn run(&self, cursor: &mut Cursor<'_>, number: ValueId, run: u32, edge: Edge) -> Vec<(ValueId, ValueId)> {
        let first = cursor.mul(number, run);
        let from = |cursor: &mut Cursor<'_>, first: ValueId, is_active: ValueId| {
            Vec::from_iter((0..run).map(|step| (cursor.add(first, step), is_active)))
        };
        match edge {
            _ if !self.may_be_cut => {
                let always = cursor.function.intern(true);
                from(cursor, first, always)
            }
            Edge::Shift if run > 1 => {
                let last = cursor.sub(self.extent, run);
                let last = cursor.binary(Op::Max, last, 0);
                let moved = cursor.op(Op::Min, &[first, last]);
                let offsets = from(cursor, moved, moved).into_iter();
                offsets.map(|(offset, _)| (offset, cursor.op(Op::Ge, &[offset, first]))).collect()
            }
            Edge::Repeat(piece) if piece >= run => {
                let (pieces, own) = (cursor.div(self.extent, piece), cursor.div(number, piece / run));
                let last = cursor.sub(pieces, 1);
                let last = cursor.binary(Op::Max, last, 0);
                let kept = cursor.op(Op::Min, &[own, last]);
                let (before, within) = (cursor.mul(kept, piece / run), cursor.and(number, piece / run - 1));
                let number = cursor.add(before, within);
                let (moved, is_active) = (cursor.mul(number, run), cursor.lt(first, self.extent));
                from(cursor, moved, is_active)
            }
            _ => {
                let offsets = from(cursor, first, first).into_iter();
                offsets.flat_map(|(offset, _)| self.run(cursor, offset, 1, Edge::Repeat(1))).collect()
            }
        }
    }
}

/// A thread's number along each line, of which the last is the fastest.
pub fn thread_digits(cursor: &mut Cursor<'_>, thread: ValueId, lines: &[Line]) -> Vec<ValueId> {
    let mut finer = lines.iter().map(|line| line.threads).product::<u32>();
    let digit = |line: &Line| {
        finer /= line.threads;
        let coarse = cursor.div(thread, finer);
        cursor.and(coarse, line.threads - 1)
    };
    lines.iter().map(digit).collect()
}
