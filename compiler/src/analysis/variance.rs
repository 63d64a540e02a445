//! What varies: among which threads each value is the same, and how it moves with the parallel loop's last index.
//!
//! A value varies with its operands, and with the conditions that choose which of several it is. Memory counts as
//! holding still, since a read that races with a write may give either value. One walk makes a graph of these
//! dependences, and a second carries the causes along it, so the cost is linear.

use cranelift_entity::{EntityRef, SecondaryMap};
use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId};
use wavefit_ir::op::{Level, Op};
use wavefit_ir::plan::ROW_ALIGNMENT;

/// What can make a value vary, as bits.
type Causes = u64;
const BLOCK: Causes = 1;
const WAVE: Causes = 2;
const LANE: Causes = 4;
/// It may differ between two iterations that differ in the last index alone.
const LAST_INDEX: Causes = 8;
/// It may follow from memory that the function writes. The bits above are for loops, and the last for all further ones.
const WRITTEN: Causes = 16;

pub struct Variance {
    /// For each value, and after those for each instruction's way through its regions.
    causes: Vec<Causes>,
    values: usize,
    steps: SecondaryMap<ValueId, Option<i64>>,
    /// The bit of each loop's index and carried values, if those are followed.
    bits: HashMap<ValueId, Causes>,
}

struct Graph<'f> {
    function: &'f Function,
    causes: Vec<Causes>,
    /// Each from a node to one that depends on it.
    edges: Vec<(usize, usize)>,
    /// The instructions around the one at hand.
    open: Vec<InstId>,
}

impl Variance {
    pub fn of(function: &Function) -> Variance {
        Variance::with_bits(function, HashMap::new())
    }

    /// It also follows each loop's index, and what is read from the arrays that are `written`.
    pub fn by_index(function: &Function, written: &HashSet<ValueId>) -> Variance {
        let (mut bits, mut last) = (HashMap::from_iter(written.iter().map(|&array| (array, WRITTEN))), WRITTEN);
        for inst in function.all_insts() {
            let (InstKind::For(body) | InstKind::Loop(body) | InstKind::Parallel(body)) = function.kind(inst) else {
                continue;
            };
            for (place, &param) in function.regions[body].params.iter().enumerate() {
                if place == 0 || function.kind(inst) == InstKind::Parallel(body) {
                    last = last.max(last << 1);
                }
                bits.insert(param, last);
            }
        }
        Variance::with_bits(function, bits)
    }

    fn with_bits(function: &Function, bits: HashMap<ValueId, Causes>) -> Variance {
        let values = function.values().len();
        let causes = vec![0; values + function.inst_count()];
        let mut graph = Graph { function, causes, edges: Vec::new(), open: Vec::new() };
        graph.region(function.body);
        bits.iter().for_each(|(value, bit)| graph.causes[value.index()] |= bit);
        let mut variance = Variance { causes: graph.propagate(), values, steps: SecondaryMap::new(), bits };
        function.all_insts().for_each(|inst| variance.find_step(function, inst));
        variance
    }

    /// The threads among which a value is the same.
    pub fn level(&self, value: ValueId) -> Level {
        level(self.causes[value.index()])
    }

    /// The threads that take the same way through a branch or a loop, of those that enter it.
    pub fn control(&self, inst: InstId) -> Level {
        level(self.causes[self.values + inst.index()])
    }

    /// Whether a value may change with the last index.
    pub fn varies(&self, value: ValueId) -> bool {
        self.causes[value.index()] & LAST_INDEX != 0
    }

    /// Whether a value may change with a loop's index. It needs [`Variance::by_index`], as the next does.
    pub fn follows(&self, value: ValueId, index: ValueId) -> bool {
        self.causes[value.index()] & self.bits[&index] != 0
    }

    pub fn sees_writes(&self, value: ValueId) -> bool {
        self.causes[value.index()] & WRITTEN != 0
    }

    /// What an integer gains when the last index gains one, modulo 2^32, if that is a constant.
    pub fn step(&self, value: ValueId) -> Option<i64> {
        if self.varies(value) { self.steps[value] } else { Some(0) }
    }

    /// The elements by which an access then moves in an array with no gaps, if that is a constant.
    pub fn stride(&self, function: &Function, access: InstId) -> Option<i64> {
        let (array, indices, _) = function.place(access);
        let mut stride = indices.first().map_or(Some(0), |&first| self.step(first))?;
        for (&index, &dim) in indices.iter().zip(function.dims(array)).skip(1) {
            let outer = if stride == 0 { 0 } else { stride.checked_mul(function.constant(dim)?.to_i64())? };
            stride = outer.checked_add(self.step(index)?)?;
        }
        Some(stride)
    }

    /// For a plain access to an argument: how many neighbouring iterations' elements one wide access could cover, if several.
    pub fn wide_iterations(&self, function: &Function, inst: InstId) -> Option<u32> {
        let is_plain = matches!(function.kind(inst), InstKind::Op(Op::Load | Op::Store));
        let &array = function
            .operands(inst)
            .first()
            .filter(|&&array| is_plain && function.space(array) == Some(Space::Parameter))?;
        let bytes = self.stride(function, inst)?.unsigned_abs().checked_mul(function.ty(array).bytes() as u64)?;
        (bytes.is_power_of_two() && bytes < ROW_ALIGNMENT).then(|| (ROW_ALIGNMENT / bytes) as u32)
    }

    fn find_step(&mut self, function: &Function, inst: InstId) {
        let (operands, results) = (function.operands(inst), function.results(inst));
        let is_index = |&value: &ValueId| function.ty(value).is_integer() && function.ty(value).bits() >= 32;
        match function.kind(inst) {
            InstKind::Parallel(body) => {
                let indices = &function.regions[body].params;
                self.steps[indices[indices.len() - 1]] = Some(1);
            }
            InstKind::For(body) => self.steps[function.regions[body].params[0]] = self.step(operands[0]),
            InstKind::Op(op) if results.len() == 1 && operands.iter().chain(results).all(is_index) => {
                self.steps[results[0]] = self.step_of(function, op, operands);
            }
            _ => {}
        }
    }

    fn step_of(&self, function: &Function, op: Op, operands: &[ValueId]) -> Option<i64> {
        let number = |value: ValueId| function.constant(value).map(|constant| constant.to_i64());
        match (op, operands) {
            (Op::Add | Op::AddExact, &[a, b]) => self.step(a)?.checked_add(self.step(b)?),
            (Op::Sub | Op::SubExact, &[a, b]) => self.step(a)?.checked_sub(self.step(b)?),
            (Op::Mul | Op::MulExact, &[a, b]) => self.step(a)?.checked_mul(number(b)?),
            (Op::Neg, &[a]) => self.step(a)?.checked_neg(),
            (Op::Cast, &[a]) => self.step(a),
            _ => None,
        }
    }
}

fn level(causes: Causes) -> Level {
    let levels = [(LANE, Level::Lane), (WAVE, Level::Wave), (BLOCK, Level::Block)];
    levels.into_iter().find(|&(cause, _)| causes & cause != 0).map_or(Level::Launch, |(_, level)| level)
}

impl Graph<'_> {
    fn control(&self, inst: InstId) -> usize {
        self.function.values().len() + inst.index()
    }

    fn flow(&mut self, from: &[ValueId], to: &[ValueId]) {
        self.edges.extend(from.iter().rev().zip(to.iter().rev()).map(|(from, to)| (from.index(), to.index())));
    }

    fn choose(&mut self, inst: InstId, deciding: &[ValueId], chosen: &[ValueId]) {
        let control = self.control(inst);
        self.edges.extend(deciding.iter().map(|value| (value.index(), control)));
        self.edges.extend(chosen.iter().map(|value| (control, value.index())));
    }

    /// The causes of a result that is the same only at this level.
    fn causes_at(&self, level: Level) -> Causes {
        let is_in_range = self.open.iter().any(|&inst| matches!(self.function.kind(inst), InstKind::Parallel(_)));
        let by_index = if is_in_range { !(BLOCK | WAVE | LANE) } else { 0 };
        match level {
            Level::Launch => 0,
            Level::Block => BLOCK,
            Level::Wave => WAVE | by_index,
            Level::Lane => LANE | by_index,
        }
    }

    fn region(&mut self, region: RegionId) {
        let function = self.function;
        for &inst in &function.regions[region].insts {
            self.inst(inst);
            self.open.push(inst);
            function.kind(inst).regions().for_each(|nested| self.region(nested));
            self.open.pop();
        }
    }

    fn inst(&mut self, inst: InstId) {
        let function = self.function;
        let (operands, results) = (function.operands(inst), function.results(inst));
        let params = |region: RegionId| &function.regions[region].params[..];
        match function.kind(inst) {
            InstKind::Op(op) => {
                for result in results {
                    match op.facts().uniformity {
                        Some(level) => self.causes[result.index()] = self.causes_at(level),
                        None => self.edges.extend(operands.iter().map(|operand| (operand.index(), result.index()))),
                    }
                }
            }
            // What is read from an array varies as the array does.
            InstKind::Local => {
                self.causes[results[0].index()] = self.causes_at(match function.space(results[0]) {
                    Some(Space::Provided(_)) => Level::Launch,
                    Some(Space::Shared) => Level::Block,
                    _ => Level::Lane,
                });
            }
            InstKind::If(..) => self.choose(inst, operands, results),
            InstKind::For(body) => {
                self.choose(inst, &operands[..2], &[results, &params(body)[1..]].concat());
                self.flow(&operands[..1], &params(body)[..1]);
                self.flow(&operands[2..], params(body));
                self.flow(&params(body)[1..], results);
            }
            InstKind::Loop(body) => {
                self.choose(inst, &[], &[results, params(body)].concat());
                self.flow(operands, params(body));
            }
            InstKind::Parallel(body) => {
                params(body).iter().for_each(|index| self.causes[index.index()] = LANE);
                self.causes[params(body)[params(body).len() - 1].index()] |= LAST_INDEX;
            }
            InstKind::Yield => self.flow(operands, function.results(self.open[self.open.len() - 1])),
            InstKind::Continue(body) => {
                self.jump(body);
                self.flow(operands, params(body));
            }
            InstKind::Break(body) => {
                let target = self.jump(body);
                self.flow(operands, function.results(target));
            }
            InstKind::Map(body) => params(body).iter().for_each(|param| self.causes[param.index()] = LANE),
            InstKind::View(_) | InstKind::SelectArray | InstKind::Reinterpret | InstKind::Length(_) => {
                unreachable!("views are resolved")
            }
            InstKind::Call(_) => results.iter().for_each(|result| self.causes[result.index()] = LANE | LAST_INDEX),
            InstKind::Print(_) | InstKind::Assert(_) | InstKind::Return | InstKind::Unreachable => {}
        }
    }

    /// Whatever decides whether a jump is taken decides the way through each loop that it leaves. Gives the target.
    fn jump(&mut self, body: RegionId) -> InstId {
        let owns = |&inst: &InstId| self.function.kind(inst).regions().any(|region| region == body);
        let target = self.open.iter().rposition(owns).expect("the verifier keeps a jump inside its loop");
        let mut deciding = Vec::new();
        for &around in self.open[target..].iter().rev() {
            let control = self.control(around);
            if !matches!(self.function.kind(around), InstKind::If(..)) {
                self.edges.extend(deciding.drain(..).map(|inner| (inner, control)));
            }
            deciding.push(control);
        }
        self.open[target]
    }

    fn propagate(mut self) -> Vec<Causes> {
        self.edges.sort_unstable();
        let mut pending: Vec<_> = (0..self.causes.len()).filter(|&node| self.causes[node] != 0).collect();
        while let Some(node) = pending.pop() {
            let first = self.edges.partition_point(|&(from, _)| from < node);
            for &(_, to) in self.edges[first..].iter().take_while(|&&(from, _)| from == node) {
                if self.causes[node] & !self.causes[to] != 0 {
                    self.causes[to] |= self.causes[node];
                    pending.push(to);
                }
            }
        }
        self.causes
    }
}
