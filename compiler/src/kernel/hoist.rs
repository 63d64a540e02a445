//! Moves what follows from the arguments alone out of parallel loops, so that the host works it out once.
//!
//! No pure operation can fail, so one under a branch moves too. Under fast math, a division by such a value becomes a
//! product with its reciprocal.
//!
//! ```text
//! parallel for i in 0..n { y[i] = x[i] / (1 + a * a); }   becomes   let r = 1 / (1 + a * a); parallel for i in 0..n { y[i] = x[i] * r; }
//! ```

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::{Constant, Scalar};

use super::placement::host_values;

/// Each may become an argument, and so take scalar registers and time at every launch.
const MOST_OPERATIONS: usize = 32;

pub fn hoist(kernel: &mut Function, fast_math: bool) {
    let (on_host, regions) = (host_values(kernel), Vec::from_iter(kernel.all_regions()));
    let mut hoister = Hoister { kernel, fast_math, on_host, hoisted: HashMap::new(), replaced: HashMap::new() };
    regions.into_iter().for_each(|region| hoister.around_tasks(region));
}

struct Hoister<'a> {
    kernel: &'a mut Function,
    fast_math: bool,
    on_host: HashSet<ValueId>,
    /// What has been put before the current loop.
    hoisted: HashMap<(Op, Values, Scalar), ValueId>,
    replaced: HashMap<ValueId, ValueId>,
}

impl Hoister<'_> {
    fn is_known(&self, value: ValueId) -> bool {
        self.kernel.constant(value).is_some() || self.on_host.contains(&value)
    }

    fn follows_from_host(&self, inst: InstId) -> bool {
        self.kernel.kind(inst).effect() == Some(Effect::Pure)
            && self.kernel.operands(inst).iter().all(|&value| self.is_known(value))
    }

    fn around_tasks(&mut self, region: RegionId) {
        for inst in std::mem::take(&mut self.kernel.regions[region].insts) {
            if let InstKind::Parallel(body) = self.kernel.kind(inst) {
                self.hoisted.clear();
                self.inside_task(body, region);
            }
            self.kernel.regions[region].insts.push(inst);
        }
    }

    fn inside_task(&mut self, region: RegionId, outside: RegionId) {
        let mut insts = std::mem::take(&mut self.kernel.regions[region].insts);
        insts.retain(|&inst| self.stays(inst, outside));
        self.kernel.regions[region].insts = insts;
    }

    fn stays(&mut self, inst: InstId, outside: RegionId) -> bool {
        let kind = self.kernel.kind(inst);
        let operands: Values =
            self.kernel.operands(inst).iter().map(|value| *self.replaced.get(value).unwrap_or(value)).collect();
        self.kernel.rewrite(inst, kind, &operands);
        kind.regions().for_each(|nested| self.inside_task(nested, outside));
        let (InstKind::Op(op), &[result]) = (kind, self.kernel.results(inst)) else { return true };
        let ty = self.kernel.ty(result);

        // A comparison is one scalar instruction, and a `bool` argument takes more than that to unpack.
        if self.follows_from_host(inst) && ty != Scalar::Bool {
            return self.compute(op, operands, ty, outside).map(|value| self.replaced.insert(result, value)).is_none();
        }
        if op == Op::Div
            && self.fast_math
            && matches!(ty, Scalar::F32 | Scalar::F64)
            && self.on_host.contains(&operands[1])
        {
            let one = self.kernel.intern(Constant::from(1).cast(ty));
            if let Some(reciprocal) = self.compute(Op::Div, [one, operands[1]].into_iter().collect(), ty, outside) {
                self.kernel.rewrite(inst, InstKind::Op(Op::Mul), &[operands[0], reciprocal]);
            }
        }
        true
    }

    /// `None` if there is no room for another.
    fn compute(&mut self, op: Op, operands: Values, ty: Scalar, outside: RegionId) -> Option<ValueId> {
        let key = (op, operands, ty);
        if !self.hoisted.contains_key(&key) && self.hoisted.len() < MOST_OPERATIONS {
            let value = self.kernel.compute(outside, op, &key.1, ty, None);
            self.on_host.insert(value);
            self.hoisted.insert(key.clone(), value);
        }
        self.hoisted.get(&key).copied()
    }
}
