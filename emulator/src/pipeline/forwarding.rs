//! The hazards of gfx11 and gfx12 between vector ALU instructions, whose distances are counted in VALUs.
//!
//! AMD's manuals leave them out. The conditions are those of LLVM's `GCNHazardRecognizer`.

use wavefit_amdgpu::Family;

use crate::fault::Fault;
use crate::isa::Usage;
use crate::isa::usage::{Class, Span, register_name, shared_register};
use crate::pipeline::Issue;

/// No hazard reaches over more VALUs.
const WINDOW: usize = 8;

pub struct Facts {
    /// The VGPRs that it reads. With DPP that includes the destination, which some lanes may keep.
    sources: Vec<Span>,
    is_transcendental: bool,
    is_permlane: bool,
    is_nop: bool,
    writes_exec: bool,
}

impl Facts {
    pub fn of(usage: &Usage) -> Facts {
        let kept = usage.writes.iter().filter(|_| usage.is_dpp);
        Facts {
            sources: usage.reads.iter().chain(kept).copied().filter(Span::is_vector).collect(),
            is_transcendental: usage.is_transcendental(),
            is_permlane: usage.name.starts_with("v_permlane"),
            is_nop: &*usage.name == "v_nop",
            writes_exec: usage.writes_exec(),
        }
    }
}

#[derive(Default)]
pub struct Forwarding {
    /// A ring of the VALUs since all results were last known to be written. `count` is the place for the next.
    valus: [usize; WINDOW],
    count: usize,
    /// Bit `n` is set for one that `n` VALUs have followed.
    transcendentals: u8,
    scalar_exec_writes: u8,
    /// The last VALU, if it was a `v_cmpx`.
    compare: Option<usize>,
}

impl Forwarding {
    /// The VALU that this many have followed.
    fn valu(&self, later: usize) -> usize {
        self.valus[(self.count - 1 - later) % WINDOW]
    }

    #[inline(always)]
    pub fn issue(&mut self, issue: &Issue<'_>) -> Result<(), Fault> {
        let super::Facts { usage, forwarding: facts, .. } = issue.facts;
        match usage.class {
            Class::Valu => {
                if self.transcendentals != 0 && issue.context.processor.family == Family::Rdna3 {
                    self.check_transcendentals(issue)?;
                }
                if self.scalar_exec_writes > 1 && issue.context.wave64 && issue.context.generation() == 11 {
                    self.check_partial_forwarding(issue)?;
                }
                if let (Some(compare), true) = (self.compare, facts.is_permlane) {
                    let problem = "`v_permlane` follows `v_cmpx`: a VALU other than `v_nop` must come between";
                    return Err(issue.hazard(compare, problem.into()));
                }
                if !facts.is_nop {
                    self.compare = facts.writes_exec.then_some(issue.index);
                }
                self.valus[self.count % WINDOW] = issue.index;
                self.count += 1;
                self.transcendentals = self.transcendentals << 1 | u8::from(facts.is_transcendental);
                self.scalar_exec_writes <<= 1;
            }
            Class::Salu => self.scalar_exec_writes |= u8::from(facts.writes_exec),
            // These wait for every VALU by themselves.
            Class::Lds { .. } | Class::VectorMemory { .. } => self.drain(),
            Class::Wait(wait) if wait.va_vdst => self.drain(),
            _ => {}
        }
        Ok(())
    }

    fn drain(&mut self) {
        *self = Forwarding { compare: self.compare, ..Forwarding::default() };
    }

    /// A transcendental's result is safe to read after six more VALUs, or two more transcendentals.
    #[inline(never)]
    fn check_transcendentals(&self, issue: &Issue<'_>) -> Result<(), Fault> {
        for earlier in
            (0..6).filter(|later| self.transcendentals >> later & 1 != 0).take(2).map(|later| self.valu(later))
        {
            if let Some(register) =
                shared_register(&issue.program[earlier].usage.writes, &issue.facts.forwarding.sources)
            {
                let name = register_name(register, issue.context);
                let problem =
                    format!("it reads {name} too soon after a transcendental wrote it: that takes `va_vdst(0)`");
                return Err(issue.hazard(earlier, problem));
            }
        }
        Ok(())
    }

    /// Two fresh sources must not have been written on either side of a scalar write to EXEC.
    #[inline(never)]
    fn check_partial_forwarding(&self, issue: &Issue<'_>) -> Result<(), Fault> {
        let ages = issue.facts.forwarding.sources.iter().filter_map(|&span| {
            let writes =
                |&later: &usize| shared_register(&issue.program[self.valu(later)].usage.writes, &[span]).is_some();
            (0..WINDOW.min(self.count)).find(writes)
        });
        let Some(newer @ ..=4) = ages.clone().min() else { return Ok(()) };
        let Some(exec) = (newer + 1..WINDOW).find(|later| self.scalar_exec_writes >> later & 1 != 0) else {
            return Ok(());
        };
        match ages.filter(|&age| age >= exec).min() {
            Some(older) if older - newer <= 3 => {
                let problem =
                    "two of its sources were just written, before and after EXEC was: that takes `va_vdst(0)`";
                Err(issue.hazard(self.valu(older), problem.into()))
            }
            _ => Ok(()),
        }
    }
}
