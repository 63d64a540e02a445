//! The wait states that must follow an MFMA, which runs on beside the instructions after it.
//!
//! The CDNA manuals list them in chapter 7. The numbers are those of LLVM's `GCNHazardRecognizer`, which also counts a
//! load as overwriting its destination. What must come before an MFMA is among the rules of `wait_states`.

use wavefit_amdgpu::Family;

use crate::fault::Fault;
use crate::isa::Usage;
use crate::isa::usage::{Class, MatrixUnit, Purpose, Span, register_name, shared_register};
use crate::pipeline::Issue;

/// No rule takes more wait states.
const LONGEST: u64 = 19;

#[derive(Clone, Copy)]
struct Running {
    index: usize,
    unit: MatrixUnit,
    /// The clock just after it.
    time: u64,
    /// The instruction before it.
    previous: Option<usize>,
}

#[derive(Default)]
pub struct Mfmas {
    running: Vec<Running>,
}

/// The wait states until a VALU, or an MFMA's A or B, may read the result.
fn until_read(first: MatrixUnit, family: Family) -> u8 {
    match first {
        MatrixUnit::Xdl { passes } => passes + 3 + u8::from(family == Family::Cdna4),
        MatrixUnit::Sgemm { passes } => passes + 2,
        _ if family == Family::Cdna4 => 19,
        _ => 11,
    }
}

/// The same for an MFMA whose C overlaps the result. One of the same kind whose C is the result needs none.
fn until_added(first: MatrixUnit, then: MatrixUnit, family: Family) -> u8 {
    match (first, then, family) {
        (MatrixUnit::Xdl { passes }, _, Family::Cdna2) => passes + u8::from(then == MatrixUnit::Dgemm),
        (MatrixUnit::Xdl { passes }, _, _) => passes + 1 + u8::from(family == Family::Cdna4),
        (_, MatrixUnit::Xdl { .. }, _) => 0,
        (MatrixUnit::Sgemm { passes }, _, _) => passes,
        (_, _, Family::Cdna4) => 17,
        _ => 9,
    }
}

impl Mfmas {
    #[inline(always)]
    pub fn may_concern(&self, usage: &Usage) -> bool {
        !self.running.is_empty() || usage.matrix_unit.is_some()
    }

    /// `clock` counts the wait states before the instruction.
    #[inline(never)]
    pub fn issue(&mut self, issue: &Issue<'_>, clock: u64, previous: Option<usize>) -> Result<(), Fault> {
        self.running.retain(|mfma| clock - mfma.time < LONGEST);
        let usage = &issue.facts.usage;
        self.check_reads(issue, clock)?;
        match usage.matrix_unit {
            Some(unit) => self.running.push(Running { index: issue.index, unit, time: clock + 1, previous }),
            None => {
                self.check_writes(issue, clock)?;
                self.check_after_doubles(issue, clock)?;
            }
        }
        Ok(())
    }

    /// The last MFMA that has a register of `span` among the operands that `part` picks, and that register. MFMAs end
    /// in order, so the earlier ones do not matter.
    fn last(&self, issue: &Issue<'_>, span: Span, part: fn(&Usage) -> &[Span]) -> Option<(Running, u16)> {
        let shared = |mfma: &Running| shared_register(part(&issue.program[mfma.index].usage), &[span]);
        self.running.iter().rev().find_map(|mfma| Some((*mfma, shared(mfma)?)))
    }

    fn check_reads(&self, issue: &Issue<'_>, clock: u64) -> Result<(), Fault> {
        let (usage, family) = (&issue.facts.usage, issue.context.processor.family);
        for &span in usage.reads.iter().filter(|span| span.is_vector()) {
            let Some((mfma, register)) = self.last(issue, span, |first| &first.writes) else { continue };
            let (needed, what) = match usage.matrix_unit {
                Some(unit) if span.purpose == Purpose::Addend => {
                    let first = &issue.program[mfma.index].usage;
                    if first.writes[0].registers() == span.registers() && first.name == usage.name {
                        continue;
                    }
                    (until_added(mfma.unit, unit, family), "an MFMA writes it, and another's C overlaps that result")
                }
                None if usage.class != Class::Valu && mfma.unit == MatrixUnit::Dgemm => {
                    (18, "an MFMA on doubles writes it, and a memory instruction reads it")
                }
                _ => (until_read(mfma.unit, family), "an MFMA writes it, and it is read"),
            };
            mfma.require(issue, clock, register, needed, what)?;
        }
        Ok(())
    }

    fn check_writes(&self, issue: &Issue<'_>, clock: u64) -> Result<(), Fault> {
        fn xdl_addend(first: &Usage) -> &[Span] {
            if matches!(first.matrix_unit, Some(MatrixUnit::Xdl { .. })) { &first.reads[2..] } else { &[] }
        }
        for &span in issue.facts.usage.writes.iter().filter(|span| span.is_vector()) {
            if let Some((mfma, register)) = self.last(issue, span, |first| &first.writes) {
                let needed = match mfma.unit {
                    MatrixUnit::Dgemm => 11,
                    unit => until_read(unit, issue.context.processor.family),
                };
                mfma.require(issue, clock, register, needed, "an MFMA writes it, and it is overwritten")?;
            }
            if let Some((mfma @ Running { unit: MatrixUnit::Xdl { passes }, .. }, register)) =
                self.last(issue, span, xdl_addend)
            {
                mfma.require(issue, clock, register, passes - 1, "an MFMA reads it as C, and it is overwritten")?;
            }
        }
        Ok(())
    }

    fn check_after_doubles(&self, issue: &Issue<'_>, clock: u64) -> Result<(), Fault> {
        let is_fresh = |mfma: &&Running| mfma.unit == MatrixUnit::Dgemm && clock - mfma.time < 2;
        let Some(mfma) = self.running.iter().rfind(is_fresh) else { return Ok(()) };
        let usage = &issue.facts.usage;
        if matches!(&*usage.name, "v_fma_f64" | "v_fmac_f64") {
            let problem = "an FMA on doubles needs 2 wait states after an MFMA on doubles";
            return Err(issue.hazard(mfma.index, problem.into()));
        }
        // gfx90a makes a memory instruction wait for a VALU's result by itself, unless such an MFMA is all between them.
        if issue.context.processor.family == Family::Cdna2
            && clock == mfma.time
            && matches!(usage.class, Class::Lds { .. } | Class::VectorMemory { .. })
            && let Some(valu) = mfma.previous.filter(|&index| issue.program[index].usage.class == Class::Valu)
            && let Some(register) = shared_register(&issue.program[valu].usage.writes, &usage.reads)
        {
            let name = register_name(register, issue.context);
            let problem = format!("{name} needs 2 wait states when a VALU writes it before an MFMA on doubles");
            return Err(issue.hazard(valu, problem));
        }
        Ok(())
    }
}

impl Running {
    fn require(self, issue: &Issue<'_>, clock: u64, register: u16, needed: u8, what: &str) -> Result<(), Fault> {
        let passed = clock - self.time;
        if passed >= needed.into() {
            return Ok(());
        }
        let name = register_name(register, issue.context);
        Err(issue
            .hazard(self.index, format!("{name} has {passed} of the {needed} wait states that it needs when {what}")))
    }
}
