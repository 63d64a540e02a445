//! A device's work that has been given and has not run.
//!
//! Nothing runs until the host waits for it, and then only what that wait depends on, with the streams taking turns. So a
//! missing wait or a buffer that two streams share gives a wrong value every time, where a GPU would be right by luck.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use wavefit_runtime::driver::{Dispatch, LoadedFunction};
use wavefit_runtime::queues::Transfer;

#[derive(Clone)]
pub(crate) enum Work {
    /// The function is `None` for code that the emulator cannot run. The dispatch's own arguments are empty.
    Launch {
        module: usize,
        function: Option<Arc<dyn LoadedFunction>>,
        dispatch: Dispatch<'static>,
        arguments: Vec<u8>,
    },
    Transfer(Transfer),
    /// An event happens.
    Mark(Arc<OnceLock<Instant>>),
    /// A graph's replay ends.
    EndOf(usize),
    Nothing,
}

struct Pending {
    stream: usize,
    after: Vec<u64>,
    work: Work,
}

#[derive(Default)]
pub(crate) struct Queue {
    /// By number, which is the order in which it was given.
    pending: BTreeMap<u64, Pending>,
    last_number: u64,
}

impl Queue {
    /// Adds work that follows its stream's earlier work and `after`, and gives its number.
    pub fn push(&mut self, stream: usize, mut after: Vec<u64>, work: Work) -> u64 {
        after.extend(self.last_of(stream));
        self.last_number += 1;
        self.pending.insert(self.last_number, Pending { stream, after, work });
        self.last_number
    }

    pub fn last_of(&self, stream: usize) -> Option<u64> {
        self.pending.iter().rev().find(|(_, pending)| pending.stream == stream).map(|(&number, _)| number)
    }

    pub fn numbers(&self) -> Vec<u64> {
        self.pending.keys().copied().collect()
    }

    pub fn len(&self) -> usize {
        self.pending.len()
    }

    pub fn holds(&self, number: u64) -> bool {
        self.pending.contains_key(&number)
    }

    pub fn any(&self, is_it: impl Fn(&Work) -> bool) -> bool {
        self.pending.values().any(|pending| is_it(&pending.work))
    }

    /// Takes out the goals and all that they follow, in an order that they may run in.
    pub fn take(&mut self, mut goals: Vec<u64>) -> Vec<Work> {
        let mut needed = HashSet::new();
        while let Some(number) = goals.pop() {
            if let Some(pending) = self.pending.get(&number).filter(|_| needed.insert(number)) {
                goals.extend(&pending.after);
            }
        }
        let mut taken = Vec::new();
        while taken.len() < needed.len() {
            let is_ready = |(number, pending): &(&u64, &Pending)| {
                needed.contains(number) && !pending.after.iter().any(|&other| self.holds(other))
            };
            // One from each stream that can go on, the latest first.
            let round = Vec::from_iter(self.pending.iter().rev().filter(is_ready).map(|(&number, _)| number));
            taken.extend(round.iter().filter_map(|number| self.pending.remove(number)).map(|pending| pending.work));
        }
        taken
    }
}
