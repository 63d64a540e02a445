//! Branches and loops whose condition or bounds are not exact, so that a device may take another path.
//!
//! The paths meet again after the nearest instruction that no jump leaves. Until then anything may have happened: its
//! results are unknown, and so is every array that it may write.

use cranelift_entity::EntityRef;

use super::{Bound, Slot, Thread};
use crate::function::{InstId, InstKind, ValueId};
use crate::interpret::Machine;
use crate::interpret::doubts::Doubts;
use crate::interpret::memory::Memory;
use crate::op::Effect;

/// The callers and the open regions around an instruction.
pub(super) type Depth = (usize, usize);

/// The paths meet only after the iteration, or the kernel.
pub(super) const TO_THE_END: Depth = (0, 0);

impl Thread<'_> {
    /// To be called as an instruction starts.
    pub(super) fn note_doubts(&mut self, doubts: &mut Doubts, memory: &Memory<'_>, inst: InstId, operands: &[Slot]) {
        let (function, kind) = (self.frame.function, self.frame.function.kind(inst));
        let deciding = match kind {
            InstKind::If(..) | InstKind::Assert(_) => &operands[..1],
            InstKind::For(_) => &operands[..2],
            InstKind::Parallel(_) | InstKind::Print(_) | InstKind::View(_) | InstKind::SelectArray => operands,
            InstKind::Op(op) if op.effect().has_place() => &operands[1..=function.place(inst).1.len()],
            _ => &[],
        };
        let is_open = !deciding.iter().all(|slot| slot.is_exact());
        doubts.is_in_doubt = is_open || self.doubted.is_some();
        match kind {
            InstKind::Print(_) => doubts.prints_vary |= is_open,
            InstKind::Assert(_) => {
                doubts.may_fail |= is_open;
                doubts.has_failed_assert = operands[0].scalar() == false.into();
            }
            InstKind::Op(_) => {}
            // A device may have another view, for as long as it is used.
            _ if is_open && self.doubted.is_none() && kind.is_on_views() => self.doubt_path(doubts, memory, 0),
            _ if is_open && self.doubted.is_none() => self.doubt_path(doubts, memory, self.frame.cursors.len()),
            _ => {}
        }
    }

    /// Makes the doubted instruction's results unknown, if it has just ended.
    pub(super) fn settle_doubt(&mut self, machine: &mut Machine<'_>) {
        let here = (self.callers.len(), self.frame.cursors.len());
        if self.doubted.is_some_and(|doubted| doubted != TO_THE_END && here <= doubted) {
            self.doubted = None;
            for result in self.frame.current().iter().flat_map(|&inst| self.frame.function.results(inst)) {
                let slot = &mut self.frame.slots[result.index()];
                *slot = match *slot {
                    Slot::Fragment(known) => Slot::Fragment(machine.unknown_fragment(known)),
                    scalar => Slot::Scalar((scalar.scalar(), Bound::UNKNOWN)),
                };
            }
        }
    }

    /// `depth` counts the open regions outside the doubt, as far as is known yet.
    fn doubt_path(&mut self, doubts: &mut Doubts, memory: &Memory<'_>, mut depth: usize) {
        let (function, cursors) = (self.frame.function, &self.frame.cursors);
        let inside = |depth: usize| match depth.checked_sub(1).map(|innermost| cursors[innermost]) {
            Some((region, started)) => function.walk(&function.regions[region].insts[started - 1..started]),
            None => function.walk(&function.regions[cursors[0].0].insts),
        };
        let reach = |inst| match function.kind(inst) {
            InstKind::Break(body) | InstKind::Continue(body) => cursors.iter().position(|&(open, _)| open == body),
            kind => (kind == InstKind::Return).then_some(0),
        };
        while let Some(outer) = inside(depth).filter_map(reach).min().filter(|&outer| outer < depth) {
            depth = outer;
        }

        for inst in inside(depth) {
            let (kind, operands) = (function.kind(inst), function.operands(inst));
            let calls = matches!(kind, InstKind::Call(_));
            doubts.prints_vary |= calls || matches!(kind, InstKind::Print(_));
            doubts.may_fail |= calls || matches!(kind, InstKind::Assert(_));
            let is_written = |&&value: &&ValueId| {
                function.array(value).is_some_and(|array| array.mutable)
                    && (calls || kind.is_on_views() || kind.effect().is_some_and(Effect::writes))
            };
            for array in operands.iter().filter(is_written) {
                if let Slot::Array(view) = self.frame.slots[array.index()] {
                    doubts.spoil(memory.buffer(view));
                }
            }
        }
        self.doubted = Some(match self.callers.last() {
            Some(caller) if depth == 0 => (self.callers.len() - 1, caller.cursors.len()),
            _ => (self.callers.len(), depth),
        });
    }
}
