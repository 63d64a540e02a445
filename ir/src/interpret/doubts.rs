//! What a run leaves open: the bounds of the elements in memory, and the effects of order and of doubtful branches.

use hashbrown::{HashMap, HashSet};

use super::bounds::{Bound, Bounded, Liberties};
use crate::function::{Function, InstId};
use crate::op::Op;
use crate::{Constant, Module};

/// A buffer, and an element's position in it.
pub(super) type Cell = (usize, usize);

/// The atomics of one launch of a parallel loop on one element.
#[derive(Clone, Copy)]
struct Touches {
    /// `None` once several iterations have made one.
    iteration: Option<u64>,
    /// The element's bound before them.
    initial: Bound,
    /// What the first that writes combines with.
    combiner: Option<Op>,
    commute: bool,
    /// Whether any may have changed the element.
    change: bool,
}

/// An access to an element.
pub(super) struct Access<'a> {
    pub op: Op,
    pub site: (&'a Function, InstId),
    pub cell: Cell,
    pub values: &'a [Bounded],
    /// The element before and after it.
    pub old: Constant,
    pub new: Constant,
    /// `None` outside parallel loops.
    pub iteration: Option<u64>,
}

pub(super) struct Doubts {
    pub liberties: Liberties,
    /// By buffer and position. Those past the end are exact.
    bounds: Vec<Vec<Bound>>,
    /// The buffers in which any element may hold anything.
    pub spoiled: HashSet<usize>,
    /// The buffers that are viewed at several types, so that one element's bound says nothing of another view's.
    pub punned: HashSet<usize>,
    /// The buffers whose atomics give old values that depend on the order of iterations. A run learns of one too late
    /// for its earlier iterations, so the next is told.
    pub contended: HashSet<usize>,
    /// The atomics whose old values are used, by their function's address.
    observing: HashSet<(usize, InstId)>,
    touches: HashMap<Cell, Touches>,
    /// Whether a device may print other lines.
    pub prints_vary: bool,
    /// Whether an assert that passed may fail on a device.
    pub may_fail: bool,
    /// Whether the instruction at hand may not be reached on a device, or have other operands.
    pub is_in_doubt: bool,
    pub has_failed_assert: bool,
}

impl Doubts {
    pub fn new(module: &Module, kernel: &Function, liberties: Liberties, contended: HashSet<usize>) -> Doubts {
        let mut observing = HashSet::new();
        let callees = module.functions().map(|(_, function)| function).filter(|function| !function.is_kernel);
        for function in callees.chain([kernel]) {
            let used: HashSet<_> = function.all_insts().flat_map(|inst| function.operands(inst)).collect();
            let observes = |&inst: &InstId| {
                function.kind(inst).effect().is_some_and(|effect| effect.is_atomic())
                    && function.results(inst).iter().any(|result| used.contains(result))
            };
            observing.extend(function.all_insts().filter(observes).map(|inst| (address(function), inst)));
        }
        let (bounds, spoiled, punned, touches) = Default::default();
        let [prints_vary, may_fail, is_in_doubt, has_failed_assert] = [false; 4];
        Doubts {
            liberties,
            bounds,
            spoiled,
            punned,
            contended,
            observing,
            touches,
            prints_vary,
            may_fail,
            is_in_doubt,
            has_failed_assert,
        }
    }

    pub fn uses_old_values(&self) -> bool {
        !self.observing.is_empty()
    }

    pub fn get(&self, (buffer, position): Cell) -> Bound {
        let known = || self.bounds.get(buffer)?.get(position).copied();
        if self.spoiled.contains(&buffer) { Bound::UNKNOWN } else { known().unwrap_or_default() }
    }

    fn set(&mut self, (buffer, position): Cell, bound: Bound) {
        if self.punned.contains(&buffer) {
            if !bound.is_exact() {
                self.spoil(buffer);
            }
            return;
        }
        self.bounds.resize_with(self.bounds.len().max(buffer + 1), Vec::new);
        let bounds = &mut self.bounds[buffer];
        if position < bounds.len() || !bound.is_trivial() {
            bounds.resize(bounds.len().max(position + 1), Bound::default());
            bounds[position] = bound;
        }
    }

    pub fn spoil(&mut self, buffer: usize) {
        self.spoiled.insert(buffer);
        self.contended.insert(buffer);
    }

    /// A buffer is viewed at another type from now on.
    pub fn pun(&mut self, buffer: usize) {
        let is_exact = self.bounds.get(buffer).is_none_or(|bounds| bounds.iter().all(|bound| bound.is_exact()));
        if self.punned.insert(buffer) && !is_exact {
            self.spoil(buffer);
        }
    }

    /// A private array has been zeroed.
    pub fn forget(&mut self, buffer: usize) {
        self.spoiled.remove(&buffer);
        if let Some(bounds) = self.bounds.get_mut(buffer) {
            bounds.clear();
        }
    }

    pub fn begin_parallel_loop(&mut self) {
        self.touches = HashMap::new();
    }

    /// Notes an access at exact indices, and gives the bound of the old value.
    pub fn access(&mut self, access: &Access<'_>) -> Bound {
        let Access { op, cell, values, old, new, .. } = *access;
        let before = self.get(cell);
        let Some(iteration) = access.iteration.filter(|_| op.effect().is_atomic()) else {
            if op.effect().writes() {
                self.set(cell, self.after(access, before, false));
            }
            return before;
        };

        // Only a sum whose old value nobody sees may be gathered, and so can change what none of its terms would.
        let is_observed = self.observing.contains(&(address(access.site.0), access.site.1));
        let is_sum = op.commuting() == Some(Op::Add) && old.ty().is_float();
        let first =
            Touches { iteration: Some(iteration), initial: before, combiner: None, commute: true, change: false };
        let touches = self.touches.entry(cell).or_insert(first);
        touches.iteration = touches.iteration.filter(|&own| own == iteration);
        if op.effect().writes() {
            let is_exact = touches.initial.is_exact() && values.iter().all(|(_, bound)| bound.is_exact());
            touches.commute &= op.commuting().is_some_and(|own| *touches.combiner.get_or_insert(own) == own);
            touches.change |= new != old || !is_exact || (is_sum && !is_observed);
        }
        let Touches { iteration: sole, initial, commute, change, .. } = *touches;
        let depends_on_order = sole.is_none() && change;
        if depends_on_order {
            self.contended.insert(cell.0);
        }
        if depends_on_order && !commute {
            self.set(cell, Bound::UNKNOWN);
        } else if op.effect().writes() {
            // A sum's terms count even while none has changed it, since a later one may.
            self.set(cell, self.after(access, before, true));
        }
        match self.contended.contains(&cell.0) {
            true => Bound::UNKNOWN,
            false if change => before,
            false => initial,
        }
    }

    /// The bound of the element after a write.
    fn after(&self, access: &Access<'_>, before: Bound, is_unordered: bool) -> Bound {
        let Access { op, values, old, new, .. } = *access;
        match op.commuting() {
            Some(Op::Add) if is_unordered => self.liberties.sum([(old, before), values[0]], new),
            Some(_) if op == Op::AtomicSub => self.liberties.bound(Op::Sub, &[(old, before), values[0]], new),
            Some(op) => self.liberties.bound(op, &[(old, before), values[0]], new),
            None if op != Op::AtomicCas => values[0].1,
            None if !before.is_exact() || !values[0].1.is_exact() => Bound::UNKNOWN,
            None if old == values[0].0 => values[1].1,
            None => before,
        }
    }
}

fn address(function: &Function) -> usize {
    std::ptr::from_ref(function).addr()
}
