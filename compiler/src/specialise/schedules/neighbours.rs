//! A stencil's neighbours along the last axis come from the thread's own run, or from the next lane's.

use wavefit_ir::function::{ValueId, Values};
use wavefit_ir::op::Op;

use super::tile::Tiler;
use crate::schedule::Neighbour;
use crate::transform::{Cursor, Jam};

/// The load's value in each copy.
pub fn hand_over(cursor: &mut Cursor<'_>, tiler: &Tiler<'_>, jam: &Jam, neighbour: &Neighbour) -> Values {
    let (site, last) = (tiler.site, tiler.edges.len() - 1);
    let (run, side) = (tiler.schedule.lines[last].run as i32, neighbour.distance.signum());
    let loaded = jam.in_each(cursor.function.results(neighbour.of));
    let is_beyond = |copy: &i32| !(0..run).contains(&(copy % run + neighbour.distance));
    let beyond = Vec::from_iter((0..loaded.len() as i32).filter(is_beyond));

    // At the end of a row or a wave, and where a run has moved back, the next lane has some other run.
    let (lane, own) = (cursor.add(site.thread, side), tiler.places[0][last].index);
    let (theirs, wanted) = (cursor.op(Op::WaveShuffle, &[own, lane]), cursor.add(own, side * run));
    let has_next = cursor.eq(theirs, wanted);
    let shuffle =
        |&copy: &i32| cursor.op(Op::WaveShuffle, &[loaded[(copy + neighbour.distance - side * run) as usize], lane]);
    let handed: Values = beyond.iter().map(shuffle).collect();
    let mut edge = Jam { copies: beyond.iter().map(|&copy| jam.copies[copy as usize].clone()).collect() };
    let mut outside = cursor
        .branch(
            has_next,
            |cursor, holds| if holds { handed.clone() } else { edge.one_by_one(cursor, site.nest, neighbour.load) },
        )
        .into_iter();
    let value = |copy: i32| -> Option<ValueId> {
        if is_beyond(&copy) { outside.next() } else { Some(loaded[(copy + neighbour.distance) as usize]) }
    };
    (0..loaded.len() as i32).filter_map(value).collect()
}
