//! Tells when no two iterations of a parallel loop access one element.

use wavefit_ir::function::{Function, InstId, ValueId};

use super::tree::Tree;
use crate::analysis::{Definitions, Linear};

/// A larger step could wrap within a range that can be launched.
const MOST_STEP: u64 = 1 << 16;

/// Whether, among these accesses to one class, an element tells the iteration. That is so if each index of the loop has
/// an axis where all of them are the same multiple of it, plus what no iteration changes, plus less than a step.
pub fn is_one_to_one(function: &Function, tree: &Tree, definitions: &Definitions, accesses: &[InstId]) -> bool {
    let Some((&first, task)) = accesses.first().and_then(|first| Some((first, tree.task(*first)?))) else {
        return false;
    };
    let array = function.operands(first)[0];
    if tree.class(array).is_none() || accesses.iter().any(|&own| function.operands(own)[0] != array) {
        return false;
    }
    let told_by = |axis: usize| -> Option<ValueId> {
        let indices = Vec::from_iter(accesses.iter().map(|&own| function.place(own).1[axis]));
        let forms = Vec::from_iter(indices.iter().map(|&index| Linear::of(function, definitions, index)));
        let mut varying = forms[0].terms.iter().filter(|&&(value, _)| tree.is_defined_in(value, task));
        let (&(index, step), None) = (varying.next()?, varying.next()) else { return None };
        let constants = forms.iter().map(|form| form.constant);
        let spread = constants.clone().max()?.abs_diff(constants.min()?);
        let most = |&own: &ValueId| match function.ty(own).bits() {
            64 => MOST_STEP,
            bits => u64::from(bits == 32),
        };
        let is_apart = spread < step.unsigned_abs() && step.unsigned_abs() <= indices.iter().map(most).min()?;
        (is_apart && forms.iter().all(|form| form.terms == forms[0].terms)).then_some(index)
    };
    let told = Vec::from_iter((0..function.rank(array)).filter_map(told_by));
    function.kind(task).regions().flat_map(|body| &function.regions[body].params).all(|index| told.contains(index))
}
