//! Checks a range of seeds on several threads.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use wavefit::Device;

use crate::{Case, Choices, Failure, Kind, Passed, check, generate, shrink};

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

/// Checks each seed, on `device` or else on emulators, and tells `report` what came of it. A failure is shrunk with at most `shrink_attempts` more runs.
pub fn run_seeds(
    kind: Kind,
    seeds: Range<u64>,
    device: Option<&Device>,
    threads: usize,
    shrink_attempts: usize,
    report: impl Fn(Result<Passed, Finding>) + Sync,
) {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        while let Some(seed) = Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed)) {
            let mut choices = Choices::from_seed(kind, seed);
            let case = generate(&mut choices).on(device);
            report(check(&case).map_err(|failure| shrunk(seed, &choices, device, failure, shrink_attempts)));
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
}

fn shrunk(seed: u64, choices: &Choices, device: Option<&Device>, first: Failure, attempts: usize) -> Finding {
    let case = shrink(choices, attempts, |case| {
        check(&case.clone().on(device)).is_err_and(|failure| failure.stage == first.stage)
    })
    .on(device);
    Finding { seed, failure: check(&case).err().unwrap_or(first), case }
}
