//! Atomics whose element is data. Neighbouring iterations often have the same, as with sorted keys, and then take turns.

use wavefit_ir::function::{InstId, InstKind};
use wavefit_ir::op::Op;

use super::{BLOCK_THREADS, Tiling};
use crate::analysis::{Motion, accesses_by_array};
use crate::mapping::version::arrays_named;
use crate::schedule::{Line, Sharing};

const MOST_ATOMICS: usize = 8;

impl Tiling<'_, '_> {
    pub(super) fn scatters(&mut self) {
        let (function, nest, insts) = (self.function, self.nest, self.nest.insts(self.function));
        let (mut atomics, mut wishes) = (Vec::new(), Vec::new());
        for (_, accesses) in accesses_by_array(function, &function.regions[function.body].insts) {
            let slices = |atomic: InstId| {
                function.place(atomic).1.iter().map(|&index| self.slice(insts, index)).collect::<Option<Vec<_>>>()
            };
            let scatters = |&atomic: &InstId| {
                insts.contains(&atomic) && nest.motion(function, atomic, nest.last()) == Motion::Irregular
            };
            let own = Vec::from_iter(
                accesses.iter().copied().filter(scatters).filter_map(|atomic| Some((atomic, slices(atomic)?))),
            );
            if own.is_empty() || nest.commuting(function, &accesses).is_none() {
                continue;
            }
            // The cells of particles, which come from floats, are seldom in order. Tuning can find that they are.
            let from_float = |inst| {
                function.kind(inst) == InstKind::Op(Op::Cast) && function.ty(function.operands(inst)[0]).is_float()
            };
            let has_keys = own.iter().all(|(_, slices)| !function.walk(&slices.concat()).any(from_float));
            wishes.push(has_keys.into());
            atomics.extend(own.into_iter().map(|(atomic, _)| atomic));
        }
        if (1..=MOST_ATOMICS).contains(&atomics.len()) {
            let each = if atomics.len() <= 2 && self.room() >= 16 { 4 } else { 1 };
            let (line, last) = (Line::new(BLOCK_THREADS, each, 1), self.last());
            wishes.push(self.search.host.at_least(self.extents[last], line.length() / 2));
            let words = format!(
                "and neighbouring lanes combine their atomics on one element of {}",
                arrays_named(function, &atomics)
            );
            self.offer(words, &[(last, line)], (Sharing::EqualElements(atomics), false), &wishes);
        }
    }
}
