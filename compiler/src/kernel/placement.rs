//! What the host runs, and so knows.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::Effect;

use crate::analysis::{escapes, flows, free_values, has_effect, repeats};

/// Whether an instruction declares an array that the launch provides.
pub fn provides(function: &Function, inst: InstId) -> bool {
    function.kind(inst) == InstKind::Local
        && matches!(function.space(function.results(inst)[0]), Some(Space::Provided(_)))
}

/// Whether it is a parallel loop, or has inside what only the host can start.
pub fn launches(function: &Function, inst: InstId) -> bool {
    let needs_host =
        |own| matches!(function.kind(own), InstKind::Parallel(_)) || (own != inst && provides(function, own));
    function.walk(&[inst]).any(needs_host)
}

/// Whether the host must run it, whatever its operands.
pub fn steers(function: &Function, inst: InstId) -> bool {
    function.kind(inst).is_terminator() || launches(function, inst) || !escapes(function, inst).is_empty()
}

/// The values that the host's loops hand on, and that the device works out anew in each round. They stay there.
pub fn carried_on_device(kernel: &Function) -> HashSet<ValueId> {
    let mut search = Carried { kernel, flows: flows(kernel), on_device: HashSet::new(), carried: HashSet::new() };
    loop {
        let known = search.carried.len();
        search.visit(kernel.body, false);
        if search.carried.len() == known {
            return search.carried;
        }
    }
}

struct Carried<'a> {
    kernel: &'a Function,
    flows: HashMap<InstId, Values>,
    on_device: HashSet<ValueId>,
    carried: HashSet<ValueId>,
}

impl Carried<'_> {
    fn keep(&mut self, value: ValueId) {
        self.on_device.insert(value);
        self.carried.insert(value);
    }

    fn visit(&mut self, region: RegionId, is_in_loop: bool) {
        let kernel = self.kernel;
        for &inst in &kernel.regions[region].insts {
            match kernel.kind(inst) {
                InstKind::Parallel(_) => {}
                // A first value from the device is fetched once, so only the jumps count.
                kind if kind.is_terminator() => {
                    let receivers = self.flows.get(&inst).filter(|_| is_in_loop).cloned().unwrap_or_default();
                    for (value, receiver) in kernel.operands(inst).iter().zip(receivers) {
                        if self.on_device.contains(value) {
                            self.keep(receiver);
                        }
                    }
                }
                kind if steers(kernel, inst) => {
                    let goes_round =
                        matches!(kind, InstKind::For(body) | InstKind::Loop(body) if repeats(kernel, body));
                    kind.regions().for_each(|nested| self.visit(nested, is_in_loop || goes_round));
                    // A `for` has one place for each carried value and its result.
                    let InstKind::For(body) = kind else { continue };
                    for (&param, &result) in kernel.regions[body].params[1..].iter().zip(kernel.results(inst)) {
                        if self.carried.contains(&param) || self.carried.contains(&result) {
                            [param, result].into_iter().for_each(|own| self.keep(own));
                        }
                    }
                }
                _ if has_effect(kernel, &[inst], |effect| effect != Effect::Pure)
                    || free_values(kernel, &[inst]).iter().any(|value| self.on_device.contains(value)) =>
                {
                    self.on_device.extend(kernel.results(inst))
                }
                _ => {}
            }
        }
    }
}

/// Whether it is a pure operation, or a branch between such. It can neither fail nor take long.
pub fn only_computes(function: &Function, inst: InstId) -> bool {
    let is_pure = |inst| function.kind(inst).effect() == Some(Effect::Pure);
    function
        .walk(&[inst])
        .all(|inst| is_pure(inst) || matches!(function.kind(inst), InstKind::If(..) | InstKind::Yield))
}

/// Some of the values that the host has anyway: the arguments, those of its own control flow, and what follows from them.
pub fn host_values(kernel: &Function) -> HashSet<ValueId> {
    fn visit(kernel: &Function, region: RegionId, carried: &HashSet<ValueId>, on_host: &mut HashSet<ValueId>) {
        on_host.extend(kernel.regions[region].params.iter().filter(|&own| !carried.contains(own)));
        for &inst in &kernel.regions[region].insts {
            let is_hosts = launches(kernel, inst);
            if is_hosts && !matches!(kernel.kind(inst), InstKind::Parallel(_)) {
                kernel.kind(inst).regions().for_each(|nested| visit(kernel, nested, carried, on_host));
            }
            if is_hosts
                || (only_computes(kernel, inst)
                    && free_values(kernel, &[inst]).iter().all(|value| on_host.contains(value)))
            {
                on_host.extend(kernel.results(inst).iter().filter(|&own| !carried.contains(own)));
            }
        }
    }
    let mut on_host = kernel.inputs().map(|input| input.value).collect();
    visit(kernel, kernel.body, &carried_on_device(kernel), &mut on_host);
    on_host
}
