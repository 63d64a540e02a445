//! The hazards of gfx11 and gfx12 on an SGPR that a VALU has read: once it is written again, a read must wait.
//!
//! On gfx11 that concerns only the first write after its use as the mask of 64 lanes. On RDNA 4 it concerns every pair of
//! SGPRs that a VALU has ever read. The conditions are those of LLVM's `fixVALUMaskWriteHazard` and `AMDGPUWaitSGPRHazards`.

use wavefit_amdgpu::Family;

use crate::fault::Fault;
use crate::isa::usage::{Class, Purpose, Span, register_name};
use crate::isa::{Context, Usage};
use crate::pipeline::Issue;
use crate::state::sgprs;

/// A bit for each SGPR, VCC and trap register.
type Set = u128;

const VCC: Set = 3 << sgprs::VCC;

fn set_of(spans: impl IntoIterator<Item = Span>) -> Set {
    let registers = spans.into_iter().flat_map(|span| span.registers());
    registers.filter(|&register| register < sgprs::M0.into()).fold(0, |set, register| set | 1 << register)
}

#[derive(Default)]
pub struct Facts {
    reads: Set,
    writes: Set,
    /// The registers whose next write it makes a hazard, if it is a VALU.
    exposes: Set,
    /// Whether it waits for every write of an SGPR by itself.
    drains: bool,
}

impl Facts {
    pub fn of(usage: &Usage, context: &Context) -> Facts {
        let (reads, writes) = (set_of(usage.reads.iter().copied()), set_of(usage.writes.iter().copied()));
        if context.processor.family == Family::Rdna4 {
            let pairs = usage.reads.iter().map(|span| Span { first: span.first & !1, count: 2, ..*span });
            let drains = usage.class == Class::ScalarMemory || usage.name.starts_with("buffer_");
            Facts { reads, writes, exposes: set_of(pairs), drains }
        } else if context.generation() == 11 && context.wave64 {
            let exposes = set_of(usage.reads.iter().copied().filter(|span| span.purpose == Purpose::LaneMask));
            Facts { reads, writes, exposes, drains: false }
        } else {
            Facts::default()
        }
    }
}

pub struct SgprWrites {
    exposed: Set,
    /// The exposed registers that each ALU has written, with no wait since.
    by_salu: Set,
    by_valu: Set,
    writers: [usize; Set::BITS as usize],
}

impl Default for SgprWrites {
    fn default() -> Self {
        SgprWrites { exposed: 0, by_salu: 0, by_valu: 0, writers: [0; _] }
    }
}

impl SgprWrites {
    pub fn clear(&mut self) {
        (self.exposed, self.by_salu, self.by_valu) = (0, 0, 0);
    }

    #[inline(always)]
    pub fn issue(&mut self, issue: &Issue<'_>) -> Result<(), Fault> {
        let super::Facts { usage, sgpr_writes: facts, .. } = issue.facts;
        let all_if = |condition: bool| if condition { Set::MAX } else { 0 };
        match usage.class {
            Class::Salu | Class::Valu if facts.reads | facts.writes != 0 => {
                return self.compute(issue);
            }
            Class::Wait(wait) => {
                self.by_salu &= !all_if(wait.sa_sdst);
                self.by_valu &= !(all_if(wait.va_vcc) & VCC | all_if(wait.va_sdst) & !VCC);
            }
            Class::ScalarMemory if issue.context.generation() == 11 => self.exposed &= !facts.writes,
            _ if facts.drains => (self.by_salu, self.by_valu) = (0, 0),
            _ => {}
        }
        Ok(())
    }

    fn compute(&mut self, issue: &Issue<'_>) -> Result<(), Fault> {
        let super::Facts { usage, sgpr_writes: facts, .. } = issue.facts;
        let (is_valu, is_gfx11) = (usage.class == Class::Valu, issue.context.generation() == 11);
        if !is_valu {
            // A SALU waits by itself for the VALUs that write its kind of register.
            self.by_valu &= ![VCC, !VCC].into_iter().filter(|kind| facts.reads & kind != 0).fold(0, |a, b| a | b);
        }
        if let stale @ 1.. = facts.reads & (self.by_salu | self.by_valu) {
            return Err(self.stale(issue, stale.trailing_zeros() as u16));
        }
        if is_valu && !is_gfx11 {
            self.exposed |= facts.exposes;
        }

        let mut written = facts.writes & self.exposed;
        if written & VCC != 0 {
            (self.by_salu, self.by_valu) = (self.by_salu & !VCC, self.by_valu & !VCC);
        }
        *(if is_valu { &mut self.by_valu } else { &mut self.by_salu }) |= written;
        if is_gfx11 {
            self.exposed = self.exposed & !written | if is_valu { facts.exposes } else { 0 };
        }
        while written != 0 {
            self.writers[written.trailing_zeros() as usize] = issue.index;
            written &= written - 1;
        }
        Ok(())
    }

    #[cold]
    fn stale(&self, issue: &Issue<'_>, register: u16) -> Fault {
        let counter = match 1 << register {
            bit if self.by_salu & bit != 0 => "sa_sdst",
            bit if VCC & bit != 0 => "va_vcc",
            _ => "va_sdst",
        };
        let name = register_name(register, issue.context);
        let problem = format!("it reads {name}, which was written after a VALU had read it: that takes `{counter}(0)`");
        issue.hazard(self.writers[usize::from(register)], problem)
    }
}
