//! Times the mappings that are right on successive real launches, and keeps the fastest.
//!
//! Launches whose sizes lie between the same powers of two, and for which the same mappings are right, share the outcome.

use std::collections::HashMap;
use std::time::Duration;

use crate::driver::DeviceError;
use crate::{Event, Session};

/// The launches of each candidate. The first is not counted, since it compiles and loads code.
const LAUNCHES: usize = 3;
const MOST_CANDIDATES: usize = 8;

/// A launch that is being timed.
pub(super) struct Trial {
    pub key: Vec<u64>,
    /// Its candidate's.
    pub place: usize,
    /// The step at which it is over.
    pub end: usize,
    pub start: Event,
}

#[derive(Default)]
pub(super) struct Tunings {
    /// The times of each candidate so far.
    times: HashMap<Vec<u64>, Vec<Vec<Duration>>>,
    /// Trials that have ended on the host. They are read when their times are needed, so that a launch need not wait.
    ended: Vec<(Trial, Event)>,
}

impl Tunings {
    pub fn end(&mut self, trial: Trial, end: Event) {
        self.ended.push((trial, end));
    }

    /// The place of the candidate to launch, and the key of its trial unless it has won.
    pub fn next<T>(
        &mut self,
        choice: usize,
        inputs: &[u64],
        candidates: &[Option<usize>],
        session: &mut impl Session<T>,
    ) -> Result<(usize, Option<Vec<u64>>), DeviceError> {
        for (trial, end) in self.ended.drain(..) {
            let time = end.elapsed_since(&trial.start)?;
            self.times.get_mut(&trial.key).into_iter().for_each(|times| times[trial.place].push(time));
        }
        let classes = inputs.iter().map(|&input| (input as i64).unsigned_abs().leading_zeros().into());
        let numbers = candidates.iter().map(|candidate| candidate.map_or(u64::MAX, |mapping| mapping as u64));
        let key: Vec<_> = [choice as u64].into_iter().chain(classes).chain(numbers).collect();
        if !self.times.contains_key(&key)
            && let Some(place) = session.recall(&key).filter(|&place| place < candidates.len())
        {
            return Ok((place, None));
        }
        let times =
            self.times.entry(key.clone()).or_insert_with(|| vec![Vec::new(); candidates.len().min(MOST_CANDIDATES)]);
        Ok(match standing(times) {
            Standing::Next(place) => (place, Some(key)),
            Standing::Won(place) => {
                session.remember(&key, place);
                (place, None)
            }
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Standing {
    Next(usize),
    Won(usize),
}

fn standing(times: &[Vec<Duration>]) -> Standing {
    let best = |place: usize| times[place].iter().skip(1).min().copied().unwrap_or(Duration::MAX);
    let leader = (0..times.len()).min_by_key(|&place| best(place)).unwrap_or(0);
    // One count is enough to rule out a candidate that is far behind.
    let is_open =
        |&place: &usize| times[place].len() < LAUNCHES && (times[place].len() < 2 || best(place) / 2 <= best(leader));
    (0..times.len()).find(is_open).map_or(Standing::Won(leader), Standing::Next)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The candidates that are launched in turn, if each takes this long after a slow first launch, and the winner.
    fn race(micros: &[u64]) -> (Vec<usize>, usize) {
        let (mut times, mut order) = (vec![Vec::new(); micros.len()], Vec::new());
        loop {
            match standing(&times) {
                Standing::Won(place) => return (order, place),
                Standing::Next(place) => {
                    let compiling = if times[place].is_empty() { 1000 * (place as u64 + 1) } else { 0 };
                    times[place].push(Duration::from_micros(micros[place] + compiling));
                    order.push(place);
                }
            }
        }
    }

    #[test]
    fn the_fastest_wins_whatever_its_compiling_took() {
        assert_eq!(race(&[50, 40]), (vec![0, 0, 0, 1, 1, 1], 1));
    }

    #[test]
    fn a_slow_candidate_is_dropped_early_and_a_tie_goes_to_the_default() {
        assert_eq!(race(&[50, 500, 50]), (vec![0, 0, 0, 1, 1, 2, 2, 2], 0));
    }
}
