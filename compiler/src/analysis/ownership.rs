//! Tells when no two iterations of a parallel loop access one element.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, Space, ValueId};
use wavefit_ir::op::Effect;
use wavefit_ir::{Location, Module, Result};

use super::{Definitions, Linear, accesses_by_array};

/// A larger step could wrap within a range that can be launched.
const MOST_STEP: u64 = 1 << 16;

/// A parallel loop of a whole kernel, with the values that may differ between its iterations.
pub struct Ownership<'f> {
    function: &'f Function,
    definitions: &'f Definitions,
    indices: &'f [ValueId],
    varying: HashSet<ValueId>,
}

impl<'f> Ownership<'f> {
    /// `None` for any other instruction.
    pub fn of(function: &'f Function, definitions: &'f Definitions, parallel: InstId) -> Option<Self> {
        let InstKind::Parallel(body) = function.kind(parallel) else { return None };
        let mut varying = HashSet::new();
        for inst in function.walk(&[parallel]) {
            let kind = function.kind(inst);
            if kind.effect() != Some(Effect::Pure) || function.operands(inst).iter().any(|own| varying.contains(own)) {
                varying.extend(function.results(inst));
                varying.extend(kind.regions().flat_map(|region| &function.regions[region].params));
            }
        }
        Some(Ownership { function, definitions, indices: &function.regions[body].params, varying })
    }

    /// Whether, among these accesses, an element tells the iteration. That is so if they are of one array, and each index
    /// of the loop has an axis where all of them are the same multiple of it, plus what no iteration changes, plus less
    /// than a step.
    pub fn is_one_to_one(&self, accesses: &[InstId]) -> bool {
        let (function, array) = (self.function, self.function.operands(accesses[0])[0]);
        if accesses.iter().any(|&own| function.operands(own)[0] != array) {
            return false;
        }
        let told_by = |axis: usize| -> Option<ValueId> {
            let indices = Vec::from_iter(accesses.iter().map(|&own| function.place(own).1[axis]));
            let forms = Vec::from_iter(indices.iter().map(|&index| Linear::of(function, self.definitions, index)));
            let mut varying = forms[0].terms.iter().filter(|(value, _)| self.varying.contains(value));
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
        let told = Vec::from_iter((0..function.place(accesses[0]).1.len()).filter_map(told_by));
        self.indices.iter().all(|index| told.contains(index))
    }
}

/// The atomics of a kernel's parallel loops whose elements may take another iteration's atomics too, each as its array's
/// name and its place. Where the arrays that take atomics overlap neither each other nor themselves, the others can be
/// plain accesses.
///
/// A launch finds the same by itself, but only for loops that it can map. Only the kernel's own statements are listed, and
/// in a loop with a call, or with an atomic on a view, all of them are.
pub fn contended_atomics(module: &Module, kernel: &str) -> Result<Vec<(String, Option<Location>)>> {
    let function = module.kernel(kernel)?;
    let (definitions, mut found) = (Definitions::of(function), Vec::new());
    let is_atomic = |inst: InstId| function.kind(inst).effect().is_some_and(Effect::is_atomic);
    let is_opaque = |inst: InstId| match function.kind(inst) {
        InstKind::Call(_) => true,
        _ => is_atomic(inst) && function.space(function.operands(inst)[0]) == Some(Space::View),
    };
    for parallel in function.all_insts() {
        let Some(ownership) = Ownership::of(function, &definitions, parallel) else { continue };
        let is_unknown = function.walk(&[parallel]).any(is_opaque);
        for (array, mut atomics) in accesses_by_array(function, &[parallel]) {
            atomics.retain(|&own| is_atomic(own));
            if !atomics.is_empty() && (is_unknown || !ownership.is_one_to_one(&atomics)) {
                let name = function.array(array).map_or("", |own| &own.name);
                found.extend(atomics.into_iter().map(|own| (name.into(), function.location(own).cloned())));
            }
        }
    }
    Ok(found)
}
