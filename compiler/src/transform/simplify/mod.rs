//! Simplification, in one walk: folding, algebra on integers, common subexpressions, repeated loads, and branches
//! whose condition is known. Float arithmetic is only folded, never rearranged. Dead code is left for the sweep.
//!
//! ```text
//! for i in 0..n { if i < n { y[i + 0] = x[i] * x[i]; } }      becomes      for i in 0..n { let v = x[i]; y[i] = v * v; }
//! ```

mod algebra;
mod comparisons;
mod memory;

use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;
use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::early_exits::remove_early_exits;
use crate::analysis::{Aliasing, Definitions, Interval, Intervals};
use memory::Epochs;

/// An operation, its operands and its type, and for a load the epoch of its array.
type Expression = (Op, Values, Scalar, u32);

/// What is known only until the end of a region.
enum Scoped {
    Expression(Expression),
    Condition(ValueId),
}

struct Simplifier<'a> {
    function: &'a mut Function,
    intervals: Intervals,
    definitions: Definitions,
    epochs: Epochs<'a>,
    replaced: SecondaryMap<ValueId, Option<ValueId>>,
    available: HashMap<Expression, ValueId>,
    scoped: Vec<Scoped>,
    /// The index, the start and the end of each open loop.
    ranges: Vec<[ValueId; 3]>,
}

/// `given` are bounds that the caller vouches for.
pub fn simplify(function: &mut Function, given: &[(ValueId, Interval)], aliasing: &Aliasing) {
    remove_early_exits(function);
    let mut simplifier = Simplifier {
        intervals: Intervals::of(function, given),
        definitions: Definitions::default(),
        epochs: Epochs::new(function, aliasing),
        replaced: SecondaryMap::new(),
        available: HashMap::new(),
        scoped: Vec::new(),
        ranges: Vec::new(),
        function,
    };
    simplifier.region(simplifier.function.body, None);
}

impl Simplifier<'_> {
    fn resolve(&self, mut value: ValueId) -> ValueId {
        while let Some(other) = self.replaced[value] {
            value = other;
        }
        value
    }

    fn operands(&self, inst: InstId) -> Values {
        self.function.operands(inst).iter().map(|&value| self.resolve(value)).collect()
    }

    fn replace_results(&mut self, inst: InstId, values: &[ValueId]) {
        for (&result, &value) in self.function.results(inst).iter().zip(values) {
            self.replaced[result] = Some(value);
        }
    }

    fn truth(&self, condition: ValueId) -> Option<bool> {
        self.function.constant(condition).map(|constant| constant == true.into())
    }

    /// Takes a condition to have this value until the end of the region.
    fn assume(&mut self, condition: ValueId, holds: bool) {
        let mut pending = vec![(condition, holds)];
        while let Some((condition, holds)) = pending.pop() {
            if self.truth(self.resolve(condition)).is_some() {
                continue;
            }
            self.replaced[condition] = Some(self.function.intern(holds));
            self.scoped.push(Scoped::Condition(condition));
            match (self.definitions.op(self.function, condition), holds) {
                (Some((Op::Not, &[inverse])), _) => pending.push((inverse, !holds)),
                (Some((Op::And, &[a, b])), true) | (Some((Op::Or, &[a, b])), false) => {
                    pending.extend([(a, holds), (b, holds)])
                }
                _ => {}
            }
        }
    }

    fn region(&mut self, region: RegionId, condition: Option<(ValueId, bool)>) {
        let outer = self.scoped.len();
        condition.into_iter().for_each(|(condition, holds)| self.assume(condition, holds));
        let insts = std::mem::take(&mut self.function.regions[region].insts);
        self.insts(region, &insts);
        for fact in self.scoped.drain(outer..) {
            match fact {
                Scoped::Expression(expression) => _ = self.available.remove(&expression),
                Scoped::Condition(condition) => self.replaced[condition] = None,
            }
        }
    }

    /// Appends what is left of instructions to a region, and says whether that is still without a terminator.
    fn insts(&mut self, to: RegionId, insts: &[InstId]) -> bool {
        insts.iter().all(|&inst| self.inst(to, inst))
    }

    /// Puts a region's instructions in place of their owner, whose results come from the terminator `end`.
    fn splice(&mut self, to: RegionId, owner: InstId, region: RegionId, end: InstKind) -> bool {
        let mut insts = std::mem::take(&mut self.function.regions[region].insts);
        let last = insts.pop_if(|last| self.function.kind(*last) == end);
        let goes_on = self.insts(to, &insts);
        last.into_iter().for_each(|last| self.replace_results(owner, &self.operands(last)));
        goes_on
    }

    fn keep(&mut self, to: RegionId, inst: InstId) {
        self.definitions.add(self.function, inst);
        self.function.regions[to].insts.push(inst);
    }

    fn inst(&mut self, to: RegionId, inst: InstId) -> bool {
        let (kind, operands) = (self.function.kind(inst), self.operands(inst));
        if self.function.operands(inst) != &operands[..] {
            self.function.rewrite(inst, kind, &operands);
        }
        match kind {
            InstKind::Op(op) => self.operation(to, inst, op, operands),
            InstKind::If(then, otherwise) => match self.truth(operands[0]) {
                Some(holds) => return self.splice(to, inst, if holds { then } else { otherwise }, InstKind::Yield),
                None => self.branch(to, inst, operands[0], [then, otherwise]),
            },
            InstKind::Loop(body) if operands.is_empty() && self.runs_straight_through(body) => {
                return self.splice(to, inst, body, InstKind::Break(body));
            }
            InstKind::For(_) if self.is_less(operands[0], operands[1]) == Some(false) => {
                self.replace_results(inst, &operands[2..])
            }
            InstKind::For(body) | InstKind::Loop(body) | InstKind::Parallel(body) => {
                self.repeated(inst, body, &operands);
                self.keep(to, inst);
            }
            InstKind::Assert(_) if self.truth(operands[0]) == Some(true) => {}
            InstKind::Assert(_) => {
                self.keep(to, inst);
                self.assume(operands[0], true);
            }
            _ => self.keep(to, inst),
        }
        !kind.is_terminator()
    }

    /// Whether a loop's only jump is the `break` at its end.
    fn runs_straight_through(&self, body: RegionId) -> bool {
        let (function, insts) = (&*self.function, &self.function.regions[body].insts);
        let is_own = |&inst: &InstId| [InstKind::Break(body), InstKind::Continue(body)].contains(&function.kind(inst));
        let first = function.walk(insts).find(is_own);
        first == insts.last().copied() && first.is_some_and(|jump| function.kind(jump) == InstKind::Break(body))
    }

    fn repeated(&mut self, inst: InstId, body: RegionId, operands: &[ValueId]) {
        let (outer, params) = (self.ranges.len(), &self.function.regions[body].params);
        let axes = match self.function.kind(inst) {
            InstKind::For(_) => 1,
            InstKind::Parallel(_) => params.len(),
            _ => 0,
        };
        self.ranges.extend((0..axes).map(|axis| [params[axis], operands[2 * axis], operands[2 * axis + 1]]));
        // An earlier iteration's writes come before all of this one.
        self.function.walk(&[inst]).for_each(|nested| self.epochs.note(self.function, nested));
        self.region(body, None);
        self.ranges.truncate(outer);
    }

    fn branch(&mut self, to: RegionId, inst: InstId, condition: ValueId, arms: [RegionId; 2]) {
        self.region(arms[0], Some((condition, true)));
        self.region(arms[1], Some((condition, false)));
        let yielded = arms.map(|arm| match self.function.regions[arm].insts[..] {
            [only] if self.function.kind(only) == InstKind::Yield => Some(Values::from(self.function.operands(only))),
            _ => None,
        });
        let [Some(first), Some(second)] = yielded else { return self.keep(to, inst) };
        let at = self.function.location(inst).cloned();
        for ((result, a), b) in Values::from(self.function.results(inst)).into_iter().zip(first).zip(second) {
            let select = self.function.new_inst(InstKind::Op(Op::Select), &[condition, a, b], &[result], at.as_ref());
            self.inst(to, select);
        }
    }

    fn operation(&mut self, to: RegionId, inst: InstId, mut op: Op, mut operands: Values) {
        let &[result] = self.function.results(inst) else { return self.other_operation(to, inst, op, operands) };
        let ty = self.function.ty(result);
        let epoch = match op.effect() {
            Effect::Pure => {
                op = self.join_offsets(op, &mut operands);
                if let Some(value) = self.reduce(op, &mut operands, ty) {
                    return self.replace_results(inst, &[value]);
                }
                self.function.rewrite(inst, InstKind::Op(op), &operands);
                0
            }
            Effect::Id | Effect::Opaque => 0,
            Effect::Read if let Some(entry) = self.function.fold(op, &operands, ty) => {
                return self.replace_results(inst, &[entry]);
            }
            Effect::Read => self.epochs.of(self.function, operands[0]),
            _ => return self.other_operation(to, inst, op, operands),
        };
        let expression = (op, operands, ty, epoch);
        match self.available.get(&expression) {
            Some(&earlier) => self.replace_results(inst, &[earlier]),
            None => {
                self.make_available(expression, result);
                self.keep(to, inst);
            }
        }
    }

    /// One that cannot stand for another.
    fn other_operation(&mut self, to: RegionId, inst: InstId, op: Op, mut operands: Values) {
        self.epochs.note(self.function, inst);
        self.keep(to, inst);
        if let Some(stored) = operands.pop().filter(|_| op == Op::Store) {
            let epoch = self.epochs.of(self.function, operands[0]);
            self.make_available((Op::Load, operands, self.function.ty(stored), epoch), stored);
        }
    }

    fn make_available(&mut self, expression: Expression, value: ValueId) {
        self.available.insert(expression.clone(), value);
        self.scoped.push(Scoped::Expression(expression));
    }
}
