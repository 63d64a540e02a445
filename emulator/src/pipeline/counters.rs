//! The wait counters. A memory instruction is outstanding until a wait proves that it has completed.
//!
//! Vector memory and LDS each complete in order, so a wait for `n` completes all but the last `n` of its queue. That
//! holds for LDS even while scalar loads share its counter, since they can only add to the count. Scalar loads return
//! in any order, so only a wait for zero completes one.

use crate::fault::Fault;
use crate::isa::usage::{Class, FIRST_VGPR, Span, register_name, shared_register};
use crate::isa::{Counter, Reach, Usage};
use crate::pipeline::Issue;

/// No counter is wider than six bits, and a wave stalls before one would overflow.
pub const MOST_OUTSTANDING: u8 = 63;

/// A bit for each register, which several share. Most instructions need no closer look than at these.
type Footprint = u128;

fn footprint(spans: &[Span]) -> Footprint {
    let bit = |register: u16| register % 64 + if register >= FIRST_VGPR { 64 } else { 0 };
    spans.iter().flat_map(Span::registers).fold(0, |bits, register| bits | 1 << bit(register))
}

pub struct Facts {
    touched: Footprint,
    written: Footprint,
    is_flat: bool,
}

impl Facts {
    pub fn of(usage: &Usage) -> Facts {
        let written = footprint(&usage.writes);
        Facts { touched: footprint(&usage.reads) | written, written, is_flat: usage.name.starts_with("flat_") }
    }
}

struct Outstanding {
    counter: Counter,
    /// Its place in its queue, from 1.
    number: u64,
    index: usize,
    written: Footprint,
    accesses_lds: bool,
}

#[derive(Default)]
pub struct Counters {
    issued: [u64; 4],
    completed: [u64; 4],
    /// Only those that write a register or access LDS.
    outstanding: Vec<Outstanding>,
    written: Footprint,
}

impl Counters {
    pub fn clear(&mut self) {
        self.outstanding.clear();
        (self.completed, self.written) = (self.issued, 0);
    }

    /// The place that the next instruction of a queue gets.
    pub fn next(&self, counter: Counter) -> u64 {
        self.issued[counter as usize] + 1
    }

    pub fn has_completed(&self, counter: Counter, number: u64) -> bool {
        number <= self.completed[counter as usize]
    }

    pub fn has_outstanding_stores(&self) -> bool {
        self.completed[Counter::Store as usize] < self.issued[Counter::Store as usize]
    }

    #[inline(always)]
    pub fn may_concern(&self, facts: &super::Facts) -> bool {
        facts.counters.touched & self.written != 0
    }

    #[inline(always)]
    pub fn check(&self, issue: &Issue<'_>) -> Result<(), Fault> {
        let facts = issue.facts;
        if self.may_concern(facts) {
            self.check_registers(issue)
        } else if matches!(facts.usage.class, Class::Barrier) {
            self.check_barrier(issue)
        } else {
            Ok(())
        }
    }

    #[inline(never)]
    fn check_registers(&self, issue: &Issue<'_>) -> Result<(), Fault> {
        let super::Facts { usage, counters: facts, .. } = issue.facts;
        // A load may follow another into a register if their queue also writes its results in order.
        let ordered = match usage.class {
            Class::Lds { .. } => Some(Counter::Lds),
            Class::VectorMemory { counter } if !facts.is_flat && issue.context.generation() < 12 => counter,
            _ => None,
        };
        for load in self.outstanding.iter().rev().filter(|load| load.written & facts.touched != 0) {
            let loaded = &issue.program[load.index].usage.writes;
            let overwritten = shared_register(loaded, &usage.writes).filter(|_| ordered != Some(load.counter));
            let (verb, register) = match (shared_register(loaded, &usage.reads), overwritten) {
                (Some(register), _) => ("reads", register),
                (None, Some(register)) => ("overwrites", register),
                (None, None) => continue,
            };
            let problem = format!("it {verb} {}, whose load", register_name(register, issue.context));
            return Err(self.missing_wait(issue, load, &problem));
        }
        Ok(())
    }

    fn check_barrier(&self, issue: &Issue<'_>) -> Result<(), Fault> {
        let access = self.outstanding.iter().rfind(|access| access.accesses_lds);
        access.map_or(Ok(()), |access| Err(self.missing_wait(issue, access, "before this barrier, an access to LDS")))
    }

    #[cold]
    fn missing_wait(&self, issue: &Issue<'_>, earlier: &Outstanding, subject: &str) -> Fault {
        let later = self.issued[earlier.counter as usize] - earlier.number;
        let (counter, count) =
            (earlier.counter.name(issue.context), if earlier.counter == Counter::Scalar { 0 } else { later });
        let problem = format!("{subject} has not been waited for: that takes `{counter}({count})`");
        issue.missing_wait(earlier.index, problem)
    }

    #[inline(always)]
    pub fn count(&mut self, issue: &Issue<'_>, reach: Reach) {
        match issue.facts.usage.class {
            Class::Wait(wait) => self.wait(wait.counts),
            Class::ScalarMemory => self.enter(issue, Counter::Scalar, false),
            Class::Lds { accesses } => self.enter(issue, Counter::Lds, accesses),
            Class::VectorMemory { counter: Some(counter) } if issue.facts.counters.is_flat => {
                // Before gfx10, the counter of a memory that it does not reach may drop at once.
                let counts_in_both = u64::from(issue.context.generation() >= 10);
                for (counter, is_reached) in [(counter, reach != Reach::Lds), (Counter::Lds, reach != Reach::Memory)] {
                    match is_reached {
                        true => self.enter(issue, counter, counter == Counter::Lds),
                        false => self.issued[counter as usize] += counts_in_both,
                    }
                }
            }
            Class::VectorMemory { counter: Some(counter) } => self.enter(issue, counter, false),
            _ => {}
        }
    }

    fn enter(&mut self, issue: &Issue<'_>, counter: Counter, accesses_lds: bool) {
        self.issued[counter as usize] += 1;
        let (number, written) = (self.issued[counter as usize], issue.facts.counters.written);
        if written != 0 || accesses_lds {
            self.outstanding.push(Outstanding { counter, number, index: issue.index, written, accesses_lds });
            self.written |= written;
            // Scalar loads cannot pile up, since no two may have the same register.
            if self.outstanding.len() > 8 * usize::from(MOST_OUTSTANDING) {
                self.wait([Some(MOST_OUTSTANDING); 4]);
            }
        }
    }

    fn wait(&mut self, counts: [Option<u8>; 4]) {
        for counter in Counter::ALL {
            let queue = counter as usize;
            if let Some(count) = counts[queue].filter(|&count| count == 0 || counter != Counter::Scalar) {
                self.completed[queue] = self.completed[queue].max(self.issued[queue].saturating_sub(count.into()));
            }
        }
        self.outstanding.retain(|access| access.number > self.completed[access.counter as usize]);
        self.written = self.outstanding.iter().fold(0, |bits, access| bits | access.written);
    }
}
