//! The VALUs that must follow a WMMA. Any will do, a `v_nop` or another WMMA too, but no other kind of instruction.
//!
//! gfx11 and gfx120x have one rule, from their manuals. gfx1250 also runs VALUs beside a WMMA without comparing their
//! registers. Its numbers are those of LLVM's `GCNHazardRecognizer`.

use crate::fault::Fault;
use crate::isa::usage::{Class, MatrixUnit, register_name, shared_register};
use crate::pipeline::Issue;

struct Running {
    index: usize,
    overlaps: u8,
    /// The VALUs since.
    passed: u8,
}

#[derive(Default)]
pub struct Wmmas {
    running: Vec<Running>,
}

impl Wmmas {
    pub fn clear(&mut self) {
        self.running.clear();
    }

    #[inline(always)]
    pub fn issue(&mut self, issue: &Issue<'_>) -> Result<(), Fault> {
        let usage = &issue.facts.usage;
        if (!self.running.is_empty() || usage.matrix_unit.is_some()) && usage.class == Class::Valu {
            self.issue_valu(issue)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn issue_valu(&mut self, issue: &Issue<'_>) -> Result<(), Fault> {
        self.running.iter().rev().try_for_each(|wmma| wmma.check(issue))?;
        self.running.retain_mut(|wmma| {
            wmma.passed += 1;
            wmma.passed <= wmma.overlaps
        });
        if let Some(MatrixUnit::Wmma { overlaps }) = issue.facts.usage.matrix_unit {
            self.running.push(Running { index: issue.index, overlaps, passed: 0 });
        }
        Ok(())
    }
}

impl Running {
    fn check(&self, issue: &Issue<'_>) -> Result<(), Fault> {
        let (first, then, passed) = (&issue.program[self.index].usage, &issue.facts.usage, self.passed);
        let require = |register: Option<u16>, needed: u8, what: &str| match register {
            Some(register) if passed < needed => {
                let name = register_name(register, issue.context);
                Err(issue
                    .hazard(self.index, format!("{name} has {passed} of the {needed} VALUs that it needs when {what}")))
            }
            _ => Ok(()),
        };
        if let Some(unit) = then.matrix_unit {
            let needed = if unit == (MatrixUnit::Wmma { overlaps: 0 }) { 1 } else { self.overlaps + 1 };
            let what = "a WMMA writes it, and another reads it as A or B";
            return require(shared_register(&first.writes, &then.reads[..2]), needed, what);
        }
        let used = shared_register(&first.writes, &then.reads).or_else(|| shared_register(&first.writes, &then.writes));
        require(used, self.overlaps, "a WMMA writes it, and a VALU uses it")?;
        let overwritten = shared_register(&first.reads[..2], &then.writes);
        require(overwritten, self.overlaps, "a WMMA reads it as A or B, and a VALU overwrites it")
    }
}
