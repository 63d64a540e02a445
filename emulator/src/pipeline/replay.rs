//! gfx1250's `xcnt`. A memory instruction is issued again after a page fault, so until its address has been translated
//! nothing may overwrite its operands, or EXEC if it is a vector one, and no atomic may follow it.
//!
//! Vector instructions are translated in order, and scalar ones in any. A change from one kind to the other waits for
//! all by itself, and so do a jump (llvm-project 198823) and `s_set_vgpr_msb`. The conditions are those of LLVM's
//! `SIInsertWaitcnts`.

use crate::fault::Fault;
use crate::isa::Counter;
use crate::isa::usage::{Class, Span, register_name, shared_register};
use crate::pipeline::Issue;
use crate::pipeline::counters::{Counters, MOST_OUTSTANDING};
use crate::state::sgprs;

struct Untranslated {
    index: usize,
    counter: Counter,
    /// Its place in that counter's queue.
    number: u64,
}

#[derive(Default)]
pub struct Replay {
    pending: Vec<Untranslated>,
    /// Where the wave goes on unless it jumps.
    next: u64,
}

impl Replay {
    pub fn clear(&mut self) {
        self.pending.clear();
    }

    /// `counters` do not have the instruction yet.
    #[inline(never)]
    pub fn issue(&mut self, issue: &Issue<'_>, counters: &Counters) -> Result<(), Fault> {
        if std::mem::replace(&mut self.next, issue.facts.end) != issue.facts.address {
            self.clear();
        }
        let usage = &issue.facts.usage;
        let completed = self.pending.iter().rposition(|access| counters.has_completed(access.counter, access.number));
        self.pending.drain(..completed.map_or(0, |last| last + 1));
        let is_scalar = self.pending.first().is_some_and(|access| access.counter == Counter::Scalar);
        // Cache controls have no operands, and no address.
        let counter = match usage.class {
            _ if usage.reads.is_empty() && usage.writes.is_empty() => None,
            Class::ScalarMemory => Some(Counter::Scalar),
            Class::VectorMemory { counter } => counter,
            _ => None,
        };
        let kept = match (usage.class, counter) {
            (Class::Wait(wait), _) => wait.xcnt.filter(|&count| count == 0 || !is_scalar),
            (Class::Barrier, _) => Some(0),
            (Class::Salu, _) if &*usage.name == "s_set_vgpr_msb" => Some(0),
            (_, Some(counter)) if (counter == Counter::Scalar) != is_scalar => Some(0),
            _ => None,
        };
        self.pending.drain(..self.pending.len().saturating_sub(kept.unwrap_or(MOST_OUTSTANDING).into()));

        let overwritten = |(place, access): (usize, &Untranslated)| {
            let exec = || shared_register(&[Span::sgprs(sgprs::EXEC, 1)], &usage.writes).filter(|_| !is_scalar);
            Some((place, shared_register(&issue.program[access.index].usage.reads, &usage.writes).or_else(exec)?))
        };
        match self.pending.iter().enumerate().rev().find_map(overwritten) {
            // A vector load's result arrives after every earlier translation.
            Some((place, _)) if counter.is_some() && !is_scalar => drop(self.pending.drain(..=place)),
            Some((place, register)) => {
                let (name, count) = (register_name(register, issue.context), self.pending.len() - 1 - place);
                let count = if is_scalar { 0 } else { count };
                let problem =
                    format!("it overwrites {name}, which an access may read again: that takes `xcnt({count})`");
                return Err(issue.missing_wait(self.pending[place].index, problem));
            }
            None => {}
        }
        if let Some(access) = self.pending.last().filter(|_| counter.is_some() && usage.name.contains("_atomic_")) {
            let problem = "the atomic could be issued twice, together with an earlier access: that takes `xcnt(0)`";
            return Err(issue.missing_wait(access.index, problem.into()));
        }
        self.pending.extend(counter.map(|counter| Untranslated {
            index: issue.index,
            counter,
            number: counters.next(counter),
        }));
        Ok(())
    }
}
