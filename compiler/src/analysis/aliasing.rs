//! Which arrays may share memory.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, Space, ValueId};
use wavefit_ir::op::Effect;

/// By default any two arrays that the host passes may overlap.
#[derive(Clone, Debug, Default)]
pub struct Aliasing {
    /// The passed arrays that overlap no other, unless neither is written.
    pub distinct: HashSet<ValueId>,
}

impl Aliasing {
    /// Two arrays may overlap only if they have the same class.
    pub fn class(&self, function: &Function, array: ValueId) -> Option<ValueId> {
        let is_passed = matches!(function.space(array), Some(Space::Parameter | Space::Global));
        (!is_passed || self.distinct.contains(&array)).then_some(array)
    }

    pub fn may_overlap(&self, function: &Function, a: ValueId, b: ValueId) -> bool {
        self.class(function, a) == self.class(function, b)
    }
}

pub fn written_arrays(function: &Function) -> HashSet<ValueId> {
    let writes = function.all_insts().filter(|&inst| function.kind(inst).effect().is_some_and(Effect::writes));
    writes.map(|inst| function.operands(inst)[0]).collect()
}
