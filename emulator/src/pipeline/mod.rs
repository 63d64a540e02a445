//! Checks that code waits wherever the hardware would not wait by itself.
//!
//! In the emulator each instruction ends before the next starts, so no value depends on this. It only follows what
//! would still be in flight on a GPU, along the path that each wave takes.

mod counters;
mod flaws;
mod forwarding;
mod mfma;
mod replay;
mod sgpr_writes;
mod wait_states;
mod wmma;

use std::ops::Range;

use wavefit_amdgpu::Family;
use wavefit_runtime::driver::FaultKind;

use crate::fault::Fault;
use crate::isa::usage::Class;
use crate::isa::{Context, Instruction, Reach, Usage};

use counters::Counters;
use forwarding::Forwarding;
use replay::Replay;
use sgpr_writes::SgprWrites;
use wait_states::WaitStates;
use wmma::Wmmas;

/// All that the checks know of an instruction, worked out once.
pub struct Facts {
    address: u64,
    end: u64,
    usage: Usage,
    /// Whether it is arithmetic with no flaw, as most are. Then only its registers matter to the counters.
    is_plain: bool,
    /// Why it is wrong wherever it stands.
    flaw: Option<String>,
    counters: counters::Facts,
    wait_states: wait_states::Facts,
    forwarding: forwarding::Facts,
    sgpr_writes: sgpr_writes::Facts,
}

impl Facts {
    pub fn of(
        Range { start: address, end }: Range<u64>,
        text: &str,
        instruction: &Instruction,
        context: &Context,
    ) -> Facts {
        let usage = Usage::of(text, instruction, context);
        let flaw = flaws::find(text, context);
        Facts {
            address,
            end,
            is_plain: flaw.is_none() && matches!(usage.class, Class::Salu | Class::Valu),
            flaw,
            counters: counters::Facts::of(&usage),
            wait_states: wait_states::Facts::of(&usage, context),
            forwarding: forwarding::Facts::of(&usage),
            sgpr_writes: sgpr_writes::Facts::of(&usage, context),
            usage,
        }
    }
}

/// An instruction among those of its program.
pub struct Issue<'a> {
    pub program: &'a [Facts],
    pub index: usize,
    pub facts: &'a Facts,
    pub context: &'a Context,
}

impl Issue<'_> {
    /// `earlier` is the instruction that this one came too soon after.
    #[cold]
    fn hazard(&self, earlier: usize, problem: String) -> Fault {
        Fault::hazard(problem).after(self.program[earlier].address)
    }

    #[cold]
    fn missing_wait(&self, earlier: usize, problem: String) -> Fault {
        Fault::new(FaultKind::MissingWait, None, problem).after(self.program[earlier].address)
    }
}

/// What one wave has in flight.
#[derive(Default)]
pub struct Pipeline {
    counters: Counters,
    replay: Replay,
    wait_states: WaitStates,
    forwarding: Forwarding,
    sgpr_writes: SgprWrites,
    wmmas: Wmmas,
}

impl Pipeline {
    /// Empties it for a new wave.
    pub fn clear(&mut self) {
        self.counters.clear();
        self.replay.clear();
        (self.wait_states, self.forwarding) = Default::default();
        self.sgpr_writes.clear();
        self.wmmas.clear();
    }

    /// Comes before the instruction is executed.
    #[inline(always)]
    pub fn check(&mut self, issue: &Issue<'_>) -> Result<(), Fault> {
        if !issue.facts.is_plain || self.counters.may_concern(issue.facts) {
            if let Some(flaw) = &issue.facts.flaw {
                return Err(Fault::hazard(flaw.clone()));
            }
            self.counters.check(issue)?;
        }
        match issue.context.processor.family {
            Family::Gcn3 | Family::Gcn5 | Family::Cdna1 | Family::Cdna2 | Family::Cdna3 | Family::Cdna4 => {
                self.wait_states.issue(issue)
            }
            Family::Rdna1 | Family::Rdna2 => Ok(()),
            Family::Rdna3 | Family::Rdna35 | Family::Rdna4 => {
                self.forwarding.issue(issue)?;
                self.wmmas.issue(issue)?;
                self.sgpr_writes.issue(issue)
            }
            Family::Cdna5 => {
                if issue.context.may_replay {
                    self.replay.issue(issue, &self.counters)?;
                }
                self.wmmas.issue(issue)?;
                self.forwarding.issue(issue)
            }
        }
    }

    /// Comes after it, when it is known where a flat access went.
    #[inline(always)]
    pub fn count(&mut self, issue: &Issue<'_>, reach: Reach) {
        if !issue.facts.is_plain {
            self.counters.count(issue, reach);
        }
    }

    /// Whether a store may not have left the wave's compute unit, on the families that count stores apart.
    pub fn has_outstanding_stores(&self) -> bool {
        self.counters.has_outstanding_stores()
    }
}
