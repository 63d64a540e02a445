//! How to work out a value of a parallel loop's iteration before that loop has run.

use hashbrown::HashSet;
use wavefit_ir::function::{Function, InstId, InstKind, Provision, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use crate::transform::{Cloner, Cursor};

/// Cheap operations, and loads of what the iteration has not yet written.
pub struct Recipe {
    indices: Values,
    insts: Vec<InstId>,
    value: ValueId,
}

impl Recipe {
    /// That of a value in the loop's own body. `are_apart` says that no parameter overlaps another.
    pub fn of(function: &Function, body: RegionId, value: ValueId, are_apart: bool) -> Option<Recipe> {
        let (region, mut needed, mut insts) = (&function.regions[body], HashSet::<_>::from_iter([value]), Vec::new());
        for (place, &inst) in region.insts.iter().enumerate().rev() {
            if !function.results(inst).iter().any(|result| needed.contains(result)) {
                continue;
            }
            let is_fit = match function.kind(inst) {
                InstKind::Op(Op::Load) => {
                    !function.walk(&region.insts[..place]).any(|own| changes(function, own, inst, are_apart))
                }
                InstKind::Op(op) => op.effect() == Effect::Pure && !op.is_library_function(),
                _ => false,
            };
            if !is_fit {
                return None;
            }
            needed.extend(function.operands(inst));
            insts.push(inst);
        }
        insts.reverse();
        Some(Recipe { indices: region.params.clone(), insts, value })
    }

    pub fn operations(&self) -> usize {
        self.insts.len()
    }

    /// Gives the value that the iteration of these indices has.
    pub fn follow(&self, cursor: &mut Cursor<'_>, indices: &[ValueId]) -> ValueId {
        let mut cloner = Cloner::default();
        cloner.bind(&self.indices, indices);
        self.insts.iter().for_each(|&inst| cloner.inst(cursor, inst));
        cloner.value(self.value)
    }
}

/// Whether an instruction may change what a load gives.
fn changes(function: &Function, inst: InstId, load: InstId, are_apart: bool) -> bool {
    if !function.kind(inst).effect().is_some_and(Effect::writes) {
        return false;
    }
    let ((written, at, _), (read, indices, _)) = (function.place(inst), function.place(load));
    let may_overlap = |own| match function.space(own) {
        Some(Space::Parameter) => !are_apart,
        space => matches!(space, Some(Space::Provided(Provision::Alias | Provision::Field))),
    };
    let differ = |(&a, &b): (&ValueId, &ValueId)| {
        function.constant(a).zip(function.constant(b)).is_some_and(|(a, b)| a.integer() != b.integer())
    };
    may_overlap(written) || may_overlap(read) || (written == read && !at.iter().zip(indices).any(differ))
}
