//! Finds the inner loops that only sum products of two factors, each of which lacks one axis of a tile.
//!
//! ```text
//! sum += alpha * (a[i, p] as f32) * (b[p, j] as f32)      is      alpha * (the f16 matrix a times the f16 matrix b)
//! ```

use wavefit_ir::Scalar;
use wavefit_ir::function::{InstId, InstKind, ValueId};
use wavefit_ir::op::{Effect, Op};

use super::Tiling;
use crate::analysis::{free_values, with_sources};
use crate::mapping::sharing::body_of;
use crate::schedule::{Operand, ProductLoop, Term};

/// A product in a sum, as it is written: its factors, and whether it is subtracted.
type Written = (Vec<ValueId>, bool);

/// How deep a sum or a product is followed.
const MOST_DEPTH: u32 = 16;

struct Finder<'a, 's> {
    tiling: &'a Tiling<'a, 's>,
    axes: [usize; 2],
    inst: InstId,
    /// The loop's index, and then its carried values.
    params: &'a [ValueId],
    /// The instructions before the loop and in it.
    all: Vec<InstId>,
    /// Whether a factor that is the same in every term may be applied to their sum.
    distributes: bool,
}

/// The type in which a matrix instruction would make a sum of this type.
pub fn accumulator(sum: Scalar) -> Scalar {
    if matches!(sum, Scalar::F16 | Scalar::BF16) { Scalar::F32 } else { sum }
}

impl Tiling<'_, '_> {
    /// The loop as products of matrices along these axes, if that is all that it does.
    pub(super) fn products(&self, inst: InstId, axes: [usize; 2]) -> Option<ProductLoop> {
        let (function, body) = (self.function, &self.function.regions[body_of(self.function, inst)]);
        let (&end, insts) = body.insts.split_last()?;
        let only_reads = |own| match function.kind(own) {
            InstKind::Op(op) => matches!(op.effect(), Effect::Pure | Effect::Read),
            kind => matches!(kind, InstKind::If(..) | InstKind::Yield),
        };
        if body.params.len() == 1 || !function.walk(insts).all(only_reads) {
            return None;
        }
        let before = self.nest.insts(function).iter().take_while(|&&own| own != inst);
        let distributes = self.search.options.fast_math || function.ty(body.params[1]).is_integer();
        let all = before.chain(insts).copied().collect();
        let finder = Finder { tiling: self, axes, inst, params: &body.params, all, distributes };
        let mut found = ProductLoop { inst, operands: Vec::new(), terms: Vec::new() };
        for (sum, (&carried, &next)) in body.params[1..].iter().zip(function.operands(end)).enumerate() {
            let mut terms = Vec::new();
            finder.add_terms((vec![next], false), &mut terms, 0);
            terms.remove(terms.iter().position(|term| *term == (vec![carried], false))?);
            (!terms.is_empty()).then_some(())?;
            terms.into_iter().try_for_each(|term| finder.add_product(&mut found, sum, term))?;
        }
        Some(found)
    }
}

impl Finder<'_, '_> {
    fn follows(&self, value: ValueId, side: usize) -> bool {
        self.tiling.nest.follows(value, self.tiling.nest.indices[self.axes[side]])
    }

    fn is_invariant(&self, value: ValueId) -> bool {
        !self.tiling.nest.follows(value, self.params[0])
    }

    /// The value before any conversions that leave it as it is.
    fn source(&self, mut value: ValueId) -> ValueId {
        let Tiling { function, nest, .. } = *self.tiling;
        while let Some((Op::Cast, &[source])) = nest.definitions.op(function, value)
            && function.ty(value).holds(function.ty(source))
        {
            value = source;
        }
        value
    }

    fn add_terms(&self, (factors, is_negated): Written, terms: &mut Vec<Written>, depth: u32) {
        let Tiling { function, nest, .. } = *self.tiling;
        let defined = nest.definitions.op(function, factors[0]).filter(|_| factors.len() == 1 && depth < MOST_DEPTH);
        let parts = match defined {
            Some((Op::Add, &[a, b])) => vec![(vec![a], false), (vec![b], false)],
            Some((Op::Sub, &[a, b])) => vec![(vec![a], false), (vec![b], true)],
            Some((Op::Neg, &[a])) => vec![(vec![a], true)],
            Some((Op::Fma, &[a, b, c])) => vec![(vec![a, b], false), (vec![c], false)],
            _ => return terms.push((factors, is_negated)),
        };
        parts.into_iter().for_each(|(own, negates)| self.add_terms((own, is_negated != negates), terms, depth + 1));
    }

    /// Takes a product apart where it joins the two sides, or has a factor that could leave the loop.
    fn add_factors(&self, value: ValueId, factors: &mut Vec<ValueId>, depth: u32) {
        let (Tiling { function, nest, .. }, source) = (self.tiling, self.source(value));
        // A narrower integer's product wraps sooner than the sum's would.
        let is_exact = function.ty(source).is_float() || function.ty(source) == function.ty(value);
        match nest.definitions.op(function, source).filter(|_| is_exact && depth < MOST_DEPTH) {
            Some((Op::Mul, &[a, b]))
                if (self.follows(source, 0) && self.follows(source, 1))
                    || (self.distributes && self.is_invariant(a) != self.is_invariant(b)) =>
            {
                [a, b].into_iter().for_each(|own| self.add_factors(own, factors, depth + 1))
            }
            _ => factors.push(source),
        }
    }

    fn add_product(&self, found: &mut ProductLoop, sum: usize, (written, is_negated): Written) -> Option<()> {
        let mut factors = Vec::new();
        written.into_iter().for_each(|value| self.add_factors(value, &mut factors, 0));
        let (scales, factors): (Vec<_>, Vec<_>) =
            factors.into_iter().partition(|&own| self.distributes && self.is_invariant(own));
        let (right, left): (Vec<_>, Vec<_>) = factors.into_iter().partition(|&own| self.follows(own, 1));
        if left.is_empty() || right.is_empty() || right.iter().any(|&own| self.follows(own, 0)) {
            return None;
        }
        let mut operands = [0; 2];
        for (side, factors) in [left, right].into_iter().enumerate() {
            let known = found.operands.iter().position(|own| own.factors == factors);
            operands[side] = known.unwrap_or(found.operands.len());
            if known.is_none() {
                found.operands.push(self.operand(factors, side)?);
            }
        }
        let in_loop = &self.tiling.function.regions[body_of(self.tiling.function, self.inst)].insts;
        let scaling = self.slice(&scales)?.into_iter().filter(|inst| in_loop.contains(inst)).collect();
        found.terms.push(Term { sum, operands, is_negated, scales, scaling });
        Some(())
    }

    /// The instructions that give some values, if any thread could do them for any iteration.
    fn slice(&self, values: &[ValueId]) -> Option<Vec<InstId>> {
        let Tiling { function, nest, .. } = *self.tiling;
        values.iter().try_for_each(|&value| self.tiling.slice(&self.all, value).map(drop))?;
        let needed = with_sources(function, &self.all, values.iter().filter_map(|&value| nest.definitions.get(value)));
        let slice = Vec::from_iter(self.all.iter().copied().filter(|inst| needed.contains(inst)));
        let is_carried = free_values(function, &slice).iter().chain(values).any(|own| self.params[1..].contains(own));
        (!is_carried).then_some(slice)
    }

    fn operand(&self, factors: Vec<ValueId>, side: usize) -> Option<Operand> {
        let (Tiling { function, nest, .. }, slice) = (self.tiling, self.slice(&factors)?);
        let (axis, index) = (self.axes[side], self.params[0]);
        let in_loop = &function.regions[body_of(function, self.inst)].insts;
        let loads = Vec::from_iter(slice.iter().copied().filter(|inst| in_loop.contains(inst)));
        let steps_along_axis =
            nest.traffic(function, &loads, nest.indices[axis]) < nest.traffic(function, &loads, index);
        let (run, is_aligned) = match steps_along_axis {
            true => self.tiling.run_along(&loads, axis),
            false => self.tiling.run(&loads, index, function.operands(self.inst)[0]),
        };
        Some(Operand { factors, slice, side, steps_along_axis, run, is_aligned })
    }
}
