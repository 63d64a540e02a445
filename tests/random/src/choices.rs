//! The source of every random decision, which records them so that they can be edited and replayed.

use std::ops::{Range, RangeInclusive};

/// What is made of a sequence of decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kind {
    /// Tasks, control flow, atomics and functions, on arrays of any layout.
    Program,
    /// One loop of the idioms that instruction selection matches.
    Formula,
    /// One loop of float arithmetic that is fused or reordered, and held to a bound on its error.
    Rounded,
    /// Plain loop nests, under each of their mappings.
    Nest,
    /// Every operation on fragments, at edges and through control flow.
    Fragment,
    /// Plain loops that multiply matrices, under each of their mappings.
    Product,
    /// Rows, slices and choices of arrays, in variables and through calls.
    View,
    /// Rounds that the device ends, over structs, vectors, temporaries, tables and views of bytes.
    Solver,
}

/// A sequence of decisions. Zero is always the simplest one, and a replay that runs out goes on with zeros.
#[derive(Debug)]
pub struct Choices {
    kind: Kind,
    source: Source,
    made: Vec<u64>,
    spans: Vec<Range<usize>>,
}

#[derive(Debug)]
enum Source {
    Random(fastrand::Rng),
    Replay(Vec<u64>),
}

impl Choices {
    /// Random decisions, the same for the same seed.
    pub fn from_seed(kind: Kind, seed: u64) -> Choices {
        Choices { kind, source: Source::Random(fastrand::Rng::with_seed(seed)), made: Vec::new(), spans: Vec::new() }
    }

    /// These decisions. One that is not possible where it falls is replaced by one that is.
    pub fn replay(kind: Kind, decisions: Vec<u64>) -> Choices {
        Choices { kind, source: Source::Replay(decisions), made: Vec::new(), spans: Vec::new() }
    }

    /// What they are for.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The decisions so far.
    pub fn made(&self) -> &[u64] {
        &self.made
    }

    /// The stretches of decisions that each made one part, such as a statement or an expression.
    pub(crate) fn spans(&self) -> &[Range<usize>] {
        &self.spans
    }

    pub(crate) fn end_span(&mut self, start: usize) {
        self.spans.push(start..self.made.len());
    }

    fn decide(&mut self, draw: impl FnOnce(&mut fastrand::Rng) -> u64, repair: impl FnOnce(u64) -> u64) -> u64 {
        let decision = match &mut self.source {
            Source::Random(random) => draw(random),
            Source::Replay(decisions) => repair(decisions.get(self.made.len()).copied().unwrap_or(0)),
        };
        self.made.push(decision);
        decision
    }

    /// A seed for data, whose many values would swamp the sequence.
    pub(crate) fn seed(&mut self) -> u64 {
        self.decide(|random| random.u32(..).into(), |decision| decision)
    }

    pub(crate) fn within(&mut self, range: RangeInclusive<usize>) -> usize {
        let most = (range.end() - range.start()) as u64;
        range.start() + self.decide(|random| random.u64(..=most), |decision| decision.min(most)) as usize
    }

    pub(crate) fn percent(&mut self, chance: u32) -> bool {
        let draw = |random: &mut fastrand::Rng| (random.u32(..100) < chance).into();
        self.decide(draw, |decision| (decision > 0 && chance > 0 || chance >= 100).into()) == 1
    }

    pub(crate) fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.within(0..=items.len() - 1)].clone()
    }

    /// One of the items, if there is any. It takes one decision either way, which keeps later ones in their places.
    pub(crate) fn pick_any<T: Clone>(&mut self, items: &[T]) -> Option<T> {
        items.get(self.within(0..=items.len().saturating_sub(1))).cloned()
    }

    /// One of the items, by weight. One of no weight is never picked.
    pub(crate) fn weighted<T: Clone>(&mut self, items: &[(u32, T)]) -> T {
        let draw = |random: &mut fastrand::Rng| {
            let mut left = random.u32(..items.iter().map(|item| item.0).sum::<u32>());
            items.iter().take_while(|item| left.checked_sub(item.0).map(|rest| left = rest).is_some()).count() as u64
        };
        let repair = |decision: u64| match items.get(decision as usize) {
            Some((1.., _)) => decision,
            _ => items.iter().take_while(|item| item.0 == 0).count() as u64,
        };
        items[self.decide(draw, repair) as usize].1.clone()
    }
}
