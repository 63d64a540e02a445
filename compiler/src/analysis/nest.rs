//! A task as a loop nest: which indices each value follows, and how each access moves with each index.

use hashbrown::{HashMap, HashSet};
use wavefit_ir::function::{Function, InstId, InstKind, RegionId, Space, ValueId, Values};
use wavefit_ir::op::{Effect, Op};

use super::{Definitions, Linear, Variance, escapes, trailing_zeros, written_arrays};

/// From this many elements apart on, lanes share nothing that memory moves in one piece.
const FAR: u64 = 8;
/// With a greater factor, two iterations' indices might wrap around to one.
const MOST_FACTOR: u64 = 1 << 16;

pub struct Nest {
    pub parallel: InstId,
    pub body: RegionId,
    /// Those of the parallel loop.
    pub indices: Values,
    pub definitions: Definitions,
    pub written: HashSet<ValueId>,
    variance: Variance,
    used: HashSet<ValueId>,
}

/// Where an access goes when an index gains one, in a row-major array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Still,
    /// This many elements on.
    Step(i64),
    /// To another row, along the axis that is this far from the array's last.
    Across(usize),
    /// Anywhere.
    Irregular,
}

/// Says that an access's index along `axis` is `factor` times a loop's index, plus what is fixed. So two iterations
/// whose accesses have one key touch different elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Key {
    axis: usize,
    factor: i64,
    rest: Linear,
}

/// The accesses among these instructions, nested ones too.
pub fn accesses<'f>(function: &'f Function, insts: &[InstId]) -> impl Iterator<Item = InstId> + use<'f> {
    function.walk(insts).filter(|&inst| function.kind(inst).effect().is_some_and(Effect::has_place))
}

/// Those accesses by array, in the order of the code.
pub fn accesses_by_array(function: &Function, insts: &[InstId]) -> Vec<(ValueId, Vec<InstId>)> {
    let (mut places, mut all) = (HashMap::new(), Vec::new());
    for access in accesses(function, insts) {
        let array = function.operands(access)[0];
        let place = *places.entry(array).or_insert_with(|| {
            all.push((array, Vec::new()));
            all.len() - 1
        });
        all[place].1.push(access);
    }
    all
}

pub fn writes(function: &Function, inst: InstId) -> bool {
    function.kind(inst).effect().is_some_and(Effect::writes)
}

pub fn is_private(function: &Function, array: ValueId) -> bool {
    function.space(array) == Some(Space::Private)
}

/// Whether an instruction, or one in it, writes what other threads can see.
pub fn writes_shared_memory(function: &Function, inst: InstId) -> bool {
    accesses(function, &[inst]).any(|own| writes(function, own) && !is_private(function, function.operands(own)[0]))
}

/// Whether a loop's body always runs to its end, which is its only jump.
pub fn runs_whole(function: &Function, body: RegionId) -> bool {
    let insts = &function.regions[body].insts;
    let (&last, others) = insts.split_last().expect("a region has a terminator");
    function.kind(last) == InstKind::Continue(body) && others.iter().all(|&inst| escapes(function, inst).is_empty())
}

/// The `for` loops among these instructions, nested ones too, each with its body.
pub fn for_loops<'f>(function: &'f Function, insts: &[InstId]) -> impl Iterator<Item = (InstId, RegionId)> + use<'f> {
    function.walk(insts).filter_map(|inst| match function.kind(inst) {
        InstKind::For(body) => Some((inst, body)),
        _ => None,
    })
}

impl Nest {
    pub fn of(function: &Function) -> Option<Nest> {
        let (parallel, body) = function.parallel_loop()?;
        let written = written_arrays(function);
        Some(Nest {
            parallel,
            body,
            indices: function.regions[body].params.clone(),
            definitions: Definitions::of(function),
            variance: Variance::by_index(function, &written),
            written,
            used: function.all_insts().flat_map(|inst| function.operands(inst)).copied().collect(),
        })
    }

    pub fn last(&self) -> ValueId {
        self.indices[self.indices.len() - 1]
    }

    /// The start and the end of each axis.
    pub fn bounds(&self, function: &Function) -> Vec<[ValueId; 2]> {
        function.parallel(self.parallel, self.body).bounds.to_vec()
    }

    /// The instructions of the body, but for its terminator.
    pub fn insts<'f>(&self, function: &'f Function) -> &'f [InstId] {
        function.regions[self.body].insts.split_last().expect("a region has a terminator").1
    }

    pub fn is_used(&self, value: ValueId) -> bool {
        self.used.contains(&value)
    }

    /// Whether a value may change with a loop's index.
    pub fn follows(&self, value: ValueId, index: ValueId) -> bool {
        self.variance.follows(value, index)
    }

    /// Whether a value may follow from memory that the task writes.
    pub fn sees_writes(&self, value: ValueId) -> bool {
        self.variance.sees_writes(value)
    }

    /// Whether a value stays the same while all the loops among these instructions run.
    pub fn is_fixed(&self, function: &Function, value: ValueId, insts: &[InstId]) -> bool {
        let regions = function.walk(insts).flat_map(|inst| function.kind(inst).regions());
        let mut params = regions.flat_map(|region| &function.regions[region].params);
        !self.sees_writes(value) && params.all(|&param| !self.follows(value, param))
    }

    /// The factor of `index` in a value, and the rest of it, unless that follows the index too.
    pub fn affine(&self, function: &Function, value: ValueId, index: ValueId) -> Option<(i64, Linear)> {
        let mut form = Linear::of(function, &self.definitions, value);
        let place = form.terms.iter().position(|&(term, _)| term == index);
        let factor = place.map_or(0, |place| form.terms.remove(place).1);
        form.terms.iter().all(|&(term, _)| !self.follows(term, index)).then_some((factor, form))
    }

    pub fn motion(&self, function: &Function, access: InstId, index: ValueId) -> Motion {
        let (array, indices, _) = function.place(access);
        let (mut motion, mut length) = (Motion::Still, Some(1i64));
        for (depth, (&own, &dim)) in indices.iter().zip(function.dims(array)).rev().enumerate() {
            if self.follows(own, index) {
                let Some((factor, _)) = self.affine(function, own, index) else { return Motion::Irregular };
                motion = match (motion, length.and_then(|length| length.checked_mul(factor))) {
                    (Motion::Still, Some(step)) => Motion::Step(step),
                    _ => Motion::Across(depth),
                };
            }
            length = length.zip(function.constant(dim)).and_then(|(length, dim)| length.checked_mul(dim.to_i64()));
        }
        motion
    }

    /// About what memory must move for these instructions, if a wave's lanes follow an index. Only ratios have meaning.
    pub fn traffic(&self, function: &Function, insts: &[InstId], index: ValueId) -> u64 {
        let of = |&inst: &InstId| {
            let kind = function.kind(inst);
            if !kind.effect().is_some_and(Effect::has_place) {
                let nested =
                    kind.regions().map(|region| self.traffic(function, &function.regions[region].insts, index));
                let repeats = if matches!(kind, InstKind::If(..)) { 1 } else { 8 };
                return nested.fold(0, u64::saturating_add).saturating_mul(repeats);
            }
            let pieces = match self.motion(function, inst, index) {
                _ if is_private(function, function.operands(inst)[0]) => 0,
                Motion::Still => 0,
                Motion::Step(step) => 16 * step.unsigned_abs().min(FAR),
                // Among far axes, the later ones keep more in the caches.
                Motion::Across(depth) => 16 * FAR + depth as u64,
                Motion::Irregular => 16 * FAR,
            };
            // A cache or a tile can gather scattered loads, and not stores.
            if writes(function, inst) { 4 * pieces } else { pieces }
        };
        insts.iter().map(of).fold(0, u64::saturating_add)
    }

    /// The keys of an access for an index, whose rest is fixed within these instructions.
    pub fn keys(&self, function: &Function, access: InstId, index: ValueId, within: &[InstId]) -> Vec<Key> {
        let key = |(axis, &own): (usize, &ValueId)| {
            let (factor, rest) = self.affine(function, own, index)?;
            let is_fixed = rest.terms.iter().all(|&(term, _)| self.is_fixed(function, term, within));
            let never_wraps = function.ty(own).bits() >= 32 && (1..MOST_FACTOR).contains(&factor.unsigned_abs());
            (is_fixed && never_wraps).then_some(Key { axis, factor, rest })
        };
        function.place(access).1.iter().enumerate().filter_map(key).collect()
    }

    /// Whether accesses, each given with its loop's index, all have one key.
    pub fn share_key(&self, function: &Function, accesses: &[(InstId, ValueId)], within: &[InstId]) -> bool {
        let keys = accesses.iter().map(|&(access, index)| self.keys(function, access, index, within));
        let common = keys.reduce(|common, own| common.into_iter().filter(|key| own.contains(key)).collect());
        common.is_none_or(|common| !common.is_empty())
    }

    /// Whether these accesses of one array touch other elements in each iteration of the parallel loop.
    pub fn are_owned(&self, function: &Function, accesses: &[InstId]) -> bool {
        self.indices.iter().all(|&index| {
            self.share_key(function, &Vec::from_iter(accesses.iter().map(|&own| (own, index))), &[self.parallel])
        })
    }

    /// The combiner of accesses that are all atomics of one kind with unused results, and so may come in any order.
    pub fn commuting(&self, function: &Function, accesses: &[InstId]) -> Option<Op> {
        let combiner = |&inst: &InstId| match function.kind(inst) {
            InstKind::Op(op) => op.commuting().filter(|_| !self.is_used(function.results(inst)[0])),
            _ => None,
        };
        combiner(accesses.first()?).filter(|&first| accesses.iter().all(|own| combiner(own) == Some(first)))
    }

    /// Whether an access that steps along an index is at a multiple of `run` in its row, when that has gone a multiple
    /// of `run` from `start`.
    pub fn is_aligned(&self, function: &Function, access: InstId, [index, start]: [ValueId; 2], run: u32) -> bool {
        let last = *function.place(access).1.last().expect("an array has an axis");
        let form = Linear::of_sum(function, &self.definitions, &[(last, 1), (index, -1), (start, 1)]);
        let zeros = |&(term, factor): &(ValueId, i64)| {
            factor.trailing_zeros() + trailing_zeros(function, &self.definitions, term)
        };
        form.terms.iter().map(zeros).chain([form.constant.trailing_zeros()]).all(|zeros| zeros >= run.ilog2())
    }
}
