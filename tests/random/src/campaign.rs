//! Checks a range of seeds on several threads.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Case, Choices, Failure, Passed, check, generate, shrink};

/// A seed that failed. It is displayed as a report that holds all that is needed to run it again.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The seed of the case before it was shrunk.
    pub seed: u64,
    /// The shrunk case.
    pub case: Case,
    /// How that fails.
    pub failure: Failure,
}

impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "seed {} failed. {}\n{}", self.seed, self.failure, self.case)
    }
}

/// Checks each seed, and tells `report` what came of it. A failure is shrunk with at most `shrink_attempts` more runs.
pub fn run_seeds(
    seeds: Range<u64>,
    threads: usize,
    shrink_attempts: usize,
    report: impl Fn(Result<Passed, Finding>) + Sync,
) {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed)) {
            let mut choices = Choices::from_seed(seed);
            let case = generate(&mut choices);
            report(check(&case).map_err(|failure| shrunk(seed, &choices, failure, shrink_attempts)));
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
}

fn shrunk(seed: u64, choices: &Choices, first: Failure, attempts: usize) -> Finding {
    let case = shrink(choices.made(), attempts, |case| check(case).is_err_and(|failure| failure.stage == first.stage));
    Finding { seed, failure: check(&case).err().unwrap_or(first), case }
}
