//! Decides comparisons of integers, from their intervals and from the bounds of the loops around them.

use wavefit_ir::function::ValueId;
use wavefit_ir::op::Op;

use super::Simplifier;
use crate::analysis::Linear;

/// The innermost loops whose bounds are tried.
const MOST_RANGES: usize = 4;

impl Simplifier<'_> {
    pub(super) fn compare(&self, op: Op, a: ValueId, b: ValueId) -> Option<bool> {
        let are_equal = || if a == b { Some(true) } else { self.are_disjoint(a, b).then_some(false) };
        match op {
            Op::Lt => self.is_less(a, b),
            Op::Gt => self.is_less(b, a),
            Op::Ge => self.is_less(a, b).map(|is_less| !is_less),
            Op::Le => self.is_less(b, a).map(|is_less| !is_less),
            Op::Eq => are_equal(),
            Op::Ne => are_equal().map(|are_equal| !are_equal),
            _ => None,
        }
    }

    fn are_disjoint(&self, a: ValueId, b: ValueId) -> bool {
        let (least, greatest) = self.difference(a, b);
        least > 0 || greatest < 0
    }

    pub(super) fn is_less(&self, a: ValueId, b: ValueId) -> Option<bool> {
        let [a, b] = [a, b].map(|value| self.same_number(value));
        if self.exceeds(b, a, 1) { Some(true) } else { self.exceeds(a, b, 0).then_some(false) }
    }

    /// The value before any conversions that leave the number as it is.
    fn same_number(&self, mut value: ValueId) -> ValueId {
        while let Some((Op::Cast, &[source])) = self.definitions.op(self.function, value)
            && self.function.ty(source).is_integer()
            && self.fits(source, self.function.ty(value))
        {
            value = source;
        }
        value
    }

    /// The bounds of `a - b`.
    fn difference(&self, a: ValueId, b: ValueId) -> (i128, i128) {
        let [first, second] = [a, b].map(|value| self.intervals.get(self.function, value));
        if a == b { (0, 0) } else { (first.0 - second.1, first.1 - second.0) }
    }

    /// Whether `high - low` is surely at least `margin`.
    fn exceeds(&self, high: ValueId, low: ValueId, margin: i128) -> bool {
        let follows_from = |known_high: ValueId, known_low: ValueId, known_margin: i128| {
            let sum = [(high, 1), (low, -1), (known_high, -1), (known_low, 1)];
            let bits = self.function.ty(high).bits();
            if sum.iter().any(|&(value, _)| self.function.ty(value).bits() != bits) {
                return false;
            }
            let form = Linear::of_sum(self.function, &self.definitions, &sum);
            // The form is true modulo 2^bits, and so exactly if the sum cannot be that far from it.
            let (first, second) = (self.difference(high, known_high), self.difference(known_low, low));
            let is_near = |bound: i128| (bound - i128::from(form.constant)).abs() < 1 << bits;
            form.terms.is_empty()
                && known_margin + i128::from(form.constant) >= margin
                && is_near(first.0 + second.0)
                && is_near(first.1 + second.1)
        };
        let mut ranges = self.ranges.iter().rev().take(MOST_RANGES);
        self.difference(high, low).0 >= margin
            || ranges.any(|&[index, start, end]| follows_from(end, index, 1) || follows_from(index, start, 0))
    }
}
