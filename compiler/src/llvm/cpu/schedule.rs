//! Decides what the lanes of a batch do together, and how each value gets from one loop over them to the next.

use cranelift_entity::SecondaryMap;
use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId};
use wavefit_ir::op::{Effect, Op};
use wavefit_ir::plan::ArgumentSource;

use crate::analysis::{Variance, escapes, repeats};
use crate::thread::Thread;

/// A loop of at most this many iterations is better unrolled within each lane.
const MOST_UNROLLED: u64 = 16;
/// A body that runs in lockstep by choice is compiled twice, so it must not have more instructions.
const MOST_TWICE: usize = 600;
/// The most operations that are done again in place of a load.
const MOST_RECOMPUTED: u32 = 16;

/// Where a later loop over the lanes finds a value.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Home {
    /// It is the same in all lanes, and is worked out once, outside those loops.
    #[default]
    Uniform,
    /// It follows from the lane by this many operations. Worked out again, an index stays one that LLVM can vectorise.
    Recomputed(u32),
    /// In an array with an element for each lane.
    Slot,
}

/// Why the iterations of a loop with no block of its own run in lockstep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gain {
    /// LLVM vectorises only innermost loops, so the body's loops must go outside the one over the lanes.
    EvenLoops,
    /// As that, but lanes leave the loops at different times.
    UnevenLoops,
    /// Lanes that add to one counter can do so with one atomic.
    Counters,
}

pub struct Schedule<'a> {
    function: &'a Function,
    variance: Variance,
    /// The buffer of prints, whose counter is not worth running in lockstep for.
    reports: Option<ValueId>,
    /// Whether a value follows from the index of a long loop.
    moves: SecondaryMap<ValueId, bool>,
    homes: SecondaryMap<ValueId, Home>,
    definitions: HashMap<ValueId, InstId>,
    uses: SecondaryMap<ValueId, usize>,
    /// The instructions at which the lanes meet, and all that hold one.
    joint: HashSet<InstId>,
}

impl<'a> Schedule<'a> {
    /// `spread` says for each axis whether a batch has several lanes along it.
    pub fn new(thread: &'a Thread, body: RegionId, spread: &[bool]) -> Self {
        let function = &thread.function;
        let mut params = function.params.iter().zip(&thread.arguments);
        let reports =
            params.find(|(_, own)| own.passed.source == ArgumentSource::Reports).map(|(param, _)| param.value);
        let (variance, (moves, homes, definitions, uses, joint)) = (Variance::of(function), Default::default());
        let mut schedule = Schedule { function, variance, reports, moves, homes, definitions, uses, joint };
        let indices = &function.regions[body].params;
        for (&index, _) in indices.iter().zip(spread).filter(|(_, is_spread)| **is_spread) {
            schedule.homes[index] = Home::Recomputed(0);
        }
        function.walk(&function.regions[body].insts).for_each(|inst| schedule.classify(inst));
        schedule.join(body, &|inst| function.kind(inst).effect().is_some_and(Effect::is_cooperative));
        schedule
    }

    fn classify(&mut self, inst: InstId) {
        let function = self.function;
        let (kind, operands) = (function.kind(inst), function.operands(inst));
        operands.iter().for_each(|&operand| self.uses[operand] += 1);
        for (place, &param) in kind.regions().flat_map(|region| &function.regions[region].params).enumerate() {
            let is_counter = place == 0 && matches!(kind, InstKind::For(_));
            self.moves[param] = !is_counter || self.is_long_loop(inst);
            self.homes[param] = if is_counter && self.are_uniform(&operands[..2]) { Home::Uniform } else { Home::Slot };
        }
        for &result in function.results(inst) {
            self.homes[result] = self.home_of(kind, operands, result);
            self.moves[result] = operands.iter().any(|&operand| self.moves[operand]);
            // The loops over the lanes define the ids, as they do the indices.
            self.definitions.extend((kind.effect() != Some(Effect::Id)).then_some((result, inst)));
        }
    }

    fn home_of(&self, kind: InstKind, operands: &[ValueId], result: ValueId) -> Home {
        if !matches!(kind.effect(), Some(Effect::Pure | Effect::Id)) {
            return Home::Slot;
        }
        if self.are_uniform(operands) && kind != InstKind::Op(Op::ThreadId) {
            return Home::Uniform;
        }
        let cost = |&operand: &ValueId| match self.homes[operand] {
            Home::Uniform => Some(0),
            Home::Recomputed(cost) => Some(cost),
            Home::Slot => None,
        };
        let is_cheap = !self.function.ty(result).is_float() && !matches!(kind, InstKind::Op(Op::Div | Op::Rem));
        match operands.iter().map(cost).sum::<Option<u32>>() {
            Some(cost) if is_cheap && cost < MOST_RECOMPUTED => Home::Recomputed(cost + 1),
            _ => Home::Slot,
        }
    }

    /// Makes the wanted instructions joint, with all that hold one, and says whether there is any.
    fn join(&mut self, region: RegionId, is_wanted: &dyn Fn(InstId) -> bool) -> bool {
        let (function, mut found) = (self.function, false);
        for &inst in &function.regions[region].insts {
            let mut is_joint = is_wanted(inst);
            function.kind(inst).regions().for_each(|nested| is_joint |= self.join(nested, is_wanted));
            self.joint.extend(is_joint.then_some(inst));
            found |= is_joint;
        }
        found
    }

    /// For a loop with no block of its own: joins what gains from it, if anything does.
    pub fn join_where_it_pays(&mut self, body: RegionId, may_vectorise: bool) -> Option<Gain> {
        let function = self.function;
        let insts: Vec<_> = function.walk(&function.regions[body].insts).collect();
        if insts.len() > MOST_TWICE || insts.iter().any(|&inst| function.kind(inst) == InstKind::Local) {
            return None;
        }
        let loops: HashSet<_> = insts.iter().copied().filter(|&inst| self.is_long_loop(inst)).collect();
        if !loops.is_empty() {
            let gain = if loops.iter().all(|&inst| self.is_even(inst)) { Gain::EvenLoops } else { Gain::UnevenLoops };
            let pays = may_vectorise && self.vectorises(body, false, false);
            return (pays && self.join(body, &|inst| loops.contains(&inst))).then_some(gain);
        }
        let counters: HashSet<_> = insts.iter().copied().filter(|&inst| self.is_counter(inst)).collect();
        self.join(body, &|inst| counters.contains(&inst)).then_some(Gain::Counters)
    }

    fn is_long_loop(&self, inst: InstId) -> bool {
        let function = self.function;
        match function.kind(inst) {
            InstKind::For(_) => {
                let bounds = [0, 1].map(|place| function.operands(inst)[place]);
                function.constant_extent(bounds).is_none_or(|extent| extent > MOST_UNROLLED)
            }
            InstKind::Loop(body) => repeats(function, body),
            _ => false,
        }
    }

    fn is_counter(&self, inst: InstId) -> bool {
        let function = self.function;
        function.kind(inst) == InstKind::Op(Op::AtomicAdd) && {
            let (array, indices, _) = function.place(inst);
            Some(array) != self.reports
                && function.ty(array).is_integer()
                && self.are_uniform(indices)
                && self.uses[function.results(inst)[0]] > 0
        }
    }

    /// Whether the long loops of a region have only accesses that vector code makes well.
    fn vectorises(&self, region: RegionId, is_in_loop: bool, mut is_masked: bool) -> bool {
        let function = self.function;
        function.regions[region].insts.iter().all(|&inst| {
            let (kind, was_masked) = (function.kind(inst), is_masked);
            is_masked |= !escapes(function, inst).is_empty();
            // One element for all lanes, or each lane's own, which is read before the loop.
            let is_cheap = || {
                let index = function.place(inst).1[0];
                !self.variance.varies(index) || !self.moves[index]
            };
            match (kind, kind.effect()) {
                (InstKind::For(body), _) => {
                    self.vectorises(body, is_in_loop || self.is_long_loop(inst), was_masked || !self.is_even(inst))
                }
                (InstKind::If(..) | InstKind::Loop(_), _) => {
                    kind.regions().all(|nested| self.vectorises(nested, is_in_loop || self.is_long_loop(inst), true))
                }
                _ if !is_in_loop => true,
                (_, Some(Effect::Read)) => self.is_consecutive(inst) || (!was_masked && is_cheap()),
                (_, Some(Effect::Write)) => self.is_consecutive(inst),
                (_, effect) => effect == Some(Effect::Pure) || kind.is_terminator(),
            }
        })
    }

    /// Whether all lanes that enter a loop go round it equally often.
    pub fn is_even(&self, inst: InstId) -> bool {
        let function = self.function;
        let InstKind::For(body) = function.kind(inst) else { return false };
        self.are_uniform(&function.operands(inst)[..2])
            && escapes(function, inst).is_empty()
            && function.walk(&[inst]).all(|nested| function.kind(nested) != InstKind::Break(body))
    }

    fn is_consecutive(&self, access: InstId) -> bool {
        self.variance.stride(self.function, access) == Some(1)
    }

    /// Whether LLVM may be told that lanes are independent. It then also takes it that one lane's strided accesses
    /// are, and may reorder them. So a written array must have only one access, or only consecutive ones.
    pub fn may_promise_independence(&self, insts: &[InstId]) -> bool {
        let function = self.function;
        let mut arrays: HashMap<ValueId, (usize, bool, bool)> = HashMap::new();
        for inst in function.walk(insts) {
            let Some(effect) = function.kind(inst).effect().filter(|effect| effect.has_place()) else { continue };
            let array = function.operands(inst)[0];
            if !effect.is_atomic() && function.space(array) != Some(Space::Private) {
                let (accesses, is_written, is_strided) = arrays.entry(array).or_default();
                *accesses += 1;
                *is_written |= effect.writes();
                *is_strided |= !self.is_consecutive(inst);
            }
        }
        arrays.values().all(|&(accesses, is_written, is_strided)| accesses == 1 || !is_written || !is_strided)
    }

    /// Whether any of these instructions writes elements that no vector store can.
    pub fn scatters(&self, insts: &[InstId]) -> bool {
        let writes = |&inst: &InstId| self.function.kind(inst).effect().is_some_and(Effect::writes);
        self.function.walk(insts).filter(writes).any(|inst| !self.is_consecutive(inst))
    }

    pub fn is_joint(&self, inst: InstId) -> bool {
        self.joint.contains(&inst)
    }

    pub fn has_joint(&self) -> bool {
        !self.joint.is_empty()
    }

    pub fn home(&self, value: ValueId) -> Home {
        self.homes[value]
    }

    pub fn are_uniform(&self, values: &[ValueId]) -> bool {
        values.iter().all(|&value| self.homes[value] == Home::Uniform)
    }

    pub fn definition(&self, value: ValueId) -> Option<InstId> {
        self.definitions.get(&value).copied()
    }

    /// The results of these instructions that need a slot, because others use them.
    pub fn outliving(&self, insts: &[InstId]) -> Vec<ValueId> {
        let (function, mut own_uses) = (self.function, HashMap::<ValueId, usize>::new());
        for &operand in function.walk(insts).flat_map(|inst| function.operands(inst)) {
            *own_uses.entry(operand).or_default() += 1;
        }
        let outlives = |value: &ValueId| self.uses[*value] > own_uses.get(value).copied().unwrap_or(0);
        let results = insts.iter().flat_map(|&inst| function.results(inst)).copied();
        results.filter(|&value| self.homes[value] == Home::Slot).filter(outlives).collect()
    }
}
