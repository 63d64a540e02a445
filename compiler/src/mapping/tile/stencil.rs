//! Loads whose indices differ by small constants meet again in neighbouring iterations. A thread that takes those loads
//! each element once.

use wavefit_ir::function::{InstId, InstKind};
use wavefit_ir::op::Op;

use super::{BLOCK_THREADS, Tiling};
use crate::analysis::Linear;
use crate::mapping::version::arrays_named;
use crate::schedule::{Line, Neighbour, Sharing};

/// The furthest neighbour that counts.
const REACH: i64 = 4;

impl Tiling<'_, '_> {
    /// How many iterations along an axis after `load`'s own `other` comes to the same element, if it does.
    fn distance(&self, load: InstId, other: InstId, axis: usize) -> Option<i64> {
        let (function, nest) = (self.function, self.nest);
        let ((array, own, _), (same, theirs, _)) = (function.place(load), function.place(other));
        let mut found = None;
        for (&a, &b) in own.iter().zip(theirs).take_while(|_| array == same) {
            let difference = Linear::of_sum(function, &nest.definitions, &[(a, 1), (b, -1)]);
            let (factor, _) = nest.affine(function, a, nest.indices[axis]).filter(|_| difference.terms.is_empty())?;
            match (factor, difference.constant) {
                (0, 0) => {}
                (1, distance)
                    if function.ty(a).bits() >= 32
                        && function.ty(a) == function.ty(b)
                        && *found.get_or_insert(distance) == distance => {}
                _ => return None,
            }
        }
        found.filter(|&distance| distance != 0 && distance.abs() <= REACH)
    }

    pub(super) fn stencils(&mut self) {
        let (function, nest, last) = (self.function, self.nest, self.last());
        let is_load = |&inst: &InstId| {
            function.kind(inst) == InstKind::Op(Op::Load) && !nest.sees_writes(function.results(inst)[0])
        };
        let loads = Vec::from_iter(nest.insts(function).iter().copied().filter(is_load).take(128));
        let is_reused = |axis: usize| loads.iter().any(|&a| loads.iter().any(|&b| self.distance(a, b, axis).is_some()));
        let axes = Vec::from_iter((0..last).rev().filter(|&axis| is_reused(axis)).take(2));
        if axes.is_empty() || self.consecutive(&loads, nest.last()).is_empty() {
            return;
        }

        // Where a wide access must be aligned, a stencil's are not. There a second axis gains less than its registers cost.
        let (run, _) = self.run_along(nest.insts(function), last);
        let mut lines = match self.search.traits.aligns_accesses {
            true => vec![Line::new(128, 1, 1), Line::new(BLOCK_THREADS / 128, 4, 4)],
            false => vec![Line::new(32, run.min(4), run), Line::new(BLOCK_THREADS / 32, 4, 4), Line::new(1, 4, 4)],
        };
        lines.truncate(1 + axes.len());
        while lines.iter().map(|line| line.each).product::<u32>() > self.room() {
            let Some(line) = lines[1..].iter_mut().filter(|line| line.each > 2).max_by_key(|line| line.each) else {
                return;
            };
            *line = Line::new(line.threads, line.each / 2, line.run);
        }
        let lines = Vec::from_iter([last].into_iter().chain(axes).zip(lines));
        let host = &mut self.search.host;
        let wishes =
            Vec::from_iter(lines.iter().map(|&(axis, line)| host.at_least(self.extents[axis], line.length() / 4)));
        let words = format!("and a thread's share their loads of {}", arrays_named(function, &loads));
        let sharing = Sharing::Neighbours(self.neighbours(&loads, lines[0].1.run));
        self.offer(words, &lines, (sharing, false), &wishes);
    }

    /// Each load that a run's loads of another cover but for its ends. That other is the middle one of its row.
    fn neighbours(&self, loads: &[InstId], run: u32) -> Vec<Neighbour> {
        let of = |&load: &InstId| {
            let mut row = Vec::from_iter(
                loads.iter().filter_map(|&other| Some((self.distance(load, other, self.last())?, other))),
            );
            row.push((0, load));
            row.sort_unstable();
            let (distance, of) = row[row.len() / 2];
            let is_near = run > 1 && distance != 0 && distance.unsigned_abs() <= run.into();
            is_near.then_some(Neighbour { load, of, distance: distance as i32 })
        };
        let found = Vec::from_iter(loads.iter().filter_map(of));
        found.iter().copied().filter(|own| found.iter().all(|other| other.load != own.of)).collect()
    }
}
