//! Moves loads from shared memory down to their first uses, with what follows from them alone.
//!
//! A factor is loaded whole and then multiplied piece by piece. LLVM's scheduler hoists loads while registers last, but
//! does not sink them when they run out.

use hashbrown::HashMap;
use wavefit_ir::function::{Function, InstId, RegionId, Space, ValueId};
use wavefit_ir::op::Effect;

use super::{Draft, Job};

pub fn defer_loads(Draft { function, .. }: &mut Draft, _: &Job<'_>) {
    defer_in(function, function.body);
}

/// The instructions that have been passed and not placed.
#[derive(Default)]
struct Deferred {
    in_order: Vec<InstId>,
    by_result: HashMap<ValueId, InstId>,
}

impl Deferred {
    fn takes(&self, function: &Function, inst: InstId) -> bool {
        let mut inputs = function.operands(inst).iter().filter(|&&own| function.constant(own).is_none()).peekable();
        match function.kind(inst).effect() {
            Some(Effect::Read) => function.space(function.place(inst).0) == Some(Space::Shared),
            Some(Effect::Pure) => inputs.peek().is_some() && inputs.all(|own| self.by_result.contains_key(own)),
            _ => false,
        }
    }

    /// Places an instruction after those that it needs.
    fn place(&mut self, function: &Function, inst: InstId, placed: &mut Vec<InstId>) {
        let mut pending = vec![inst];
        while let Some(&user) = pending.last() {
            if let Some(&source) = function.operands(user).iter().find_map(|own| self.by_result.get(own)) {
                pending.push(source);
            } else {
                function.results(user).iter().for_each(|own| _ = self.by_result.remove(own));
                placed.extend(pending.pop());
            }
        }
    }
}

fn defer_in(function: &mut Function, region: RegionId) {
    let (mut deferred, mut placed) = (Deferred::default(), Vec::new());
    for inst in std::mem::take(&mut function.regions[region].insts) {
        let kind = function.kind(inst);
        kind.regions().for_each(|nested| defer_in(function, nested));
        if deferred.takes(function, inst) {
            deferred.by_result.extend(function.results(inst).iter().map(|&own| (own, inst)));
            deferred.in_order.push(inst);
            continue;
        }
        if !matches!(kind.effect(), Some(Effect::Pure | Effect::Read | Effect::Wave)) {
            for own in std::mem::take(&mut deferred.in_order) {
                if deferred.by_result.contains_key(&function.results(own)[0]) {
                    deferred.place(function, own, &mut placed);
                }
            }
        }
        deferred.place(function, inst, &mut placed);
    }
    function.regions[region].insts = placed;
}
