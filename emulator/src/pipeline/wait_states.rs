//! The hazards of gfx8 and gfx9: pairs of instructions that need others between them.
//!
//! The rules are those of the CDNA manuals' section 4.5. Where LLVM's `GCNHazardRecognizer` asks for more, a rule says so.

use wavefit_amdgpu::Family;

use crate::fault::Fault;
use crate::isa::usage::{Class, MODE, Purpose, Span, register_name, shared_register};
use crate::isa::{Context, Usage};
use crate::pipeline::Issue;
use crate::pipeline::mfma::Mfmas;
use crate::state::sgprs;

/// The operands through which an instruction takes one of the two parts in a rule.
type Part = fn(&Usage) -> Vec<Span>;

struct Rule {
    /// What the two instructions do to the register.
    what: &'static str,
    /// On gfx8, up to gfx908, on gfx90a, on gfx942 and on gfx950.
    wait_states: [u64; 5],
    first: Part,
    then: Part,
    spares_same_opcode: bool,
}

const fn rule(what: &'static str, wait_states: [u64; 5], first: Part, then: Part) -> Rule {
    Rule { what, wait_states, first, then, spares_same_opcode: false }
}

fn pick(applies: bool, spans: &[Span], keep: impl Fn(&Span) -> bool) -> Vec<Span> {
    spans.iter().copied().filter(|span| applies && keep(span)).collect()
}

fn is_valu(usage: &Usage) -> bool {
    usage.class == Class::Valu
}

fn is_vector_memory(usage: &Usage) -> bool {
    matches!(usage.class, Class::VectorMemory { .. })
}

fn is_dot(usage: &Usage) -> bool {
    usage.name.starts_with("v_dot")
}

fn is_mfma(usage: &Usage) -> bool {
    usage.matrix_unit.is_some()
}

fn writes_agpr(usage: &Usage) -> bool {
    &*usage.name == "v_accvgpr_write_b32"
}

fn reads_agpr(usage: &Usage) -> bool {
    &*usage.name == "v_accvgpr_read_b32"
}

fn is_permlane(usage: &Usage) -> bool {
    usage.name.starts_with("v_permlane")
}

fn reads_one_lane(usage: &Usage) -> bool {
    matches!(&*usage.name, "v_readlane_b32" | "v_readfirstlane_b32")
}

fn valu_writes_sgpr(usage: &Usage) -> Vec<Span> {
    pick(is_valu(usage), &usage.writes, |span| !span.is_vector())
}

fn valu_writes_vgpr(usage: &Usage) -> Vec<Span> {
    pick(is_valu(usage), &usage.writes, Span::is_vector)
}

fn dot_writes(usage: &Usage) -> Vec<Span> {
    pick(is_dot(usage), &usage.writes, Span::is_vector)
}

fn touched_vgprs(applies: bool, usage: &Usage) -> Vec<Span> {
    [&usage.reads[..], &usage.writes].into_iter().flat_map(|spans| pick(applies, spans, Span::is_vector)).collect()
}

fn implicitly(applies: bool, first: u8, count: u8) -> Vec<Span> {
    applies.then(|| Span::sgprs(first, count)).into_iter().collect()
}

const RULES: [Rule; 23] = [
    rule("a VALU writes it, and a vector memory instruction reads it", [5; 5], valu_writes_sgpr, |then| {
        pick(is_vector_memory(then), &then.reads, |span| !span.is_vector())
    }),
    rule("a VALU writes it, and `v_div_fmas` reads it", [4; 5], valu_writes_sgpr, |then| {
        implicitly(then.name.starts_with("v_div_fmas"), sgprs::VCC, 2)
    }),
    rule("a VALU writes it, and it selects a lane", [4; 5], valu_writes_sgpr, |then| {
        pick(true, &then.reads, |span| span.purpose == Purpose::LaneSelect)
    }),
    // As LLVM does, this counts the destination, which some lanes may keep.
    rule("a VALU writes it, and DPP uses it", [2; 5], valu_writes_vgpr, |then| touched_vgprs(then.is_dpp, then)),
    rule("a VALU writes it, and DPP follows", [5; 5], valu_writes_sgpr, |then| implicitly(then.is_dpp, sgprs::EXEC, 2)),
    rule(
        "a store of more than 64 bits reads it, and a VALU overwrites it",
        [1, 1, 1, 2, 2],
        |first| {
            pick(is_vector_memory(first), &first.reads, |span| span.purpose == Purpose::StoredData && span.count > 2)
        },
        valu_writes_vgpr,
    ),
    // As LLVM does, this counts a carry.
    rule("a VALU writes it, and a VALU reads it", [0, 0, 0, 2, 2], valu_writes_sgpr, |then| {
        pick(is_valu(then), &then.reads, |span| !span.is_vector())
    }),
    rule(
        "a transcendental writes it, and another kind of VALU reads it",
        [0, 0, 0, 1, 1],
        |first| pick(first.is_transcendental(), &first.writes, Span::is_vector),
        |then| pick(is_valu(then) && !then.is_transcendental(), &then.reads, Span::is_vector),
    ),
    rule(
        "a VALU writes a part of it, and a VALU uses it",
        [0, 0, 0, 1, 1],
        |first| pick(first.selects_destination, &first.writes, Span::is_vector),
        |then| touched_vgprs(is_valu(then), then),
    ),
    rule("a VALU writes it, and one of its lanes is read", [0, 0, 0, 1, 1], valu_writes_vgpr, |then| {
        pick(reads_one_lane(then), &then.reads, Span::is_vector)
    }),
    rule("a VALU writes it, and one lane is read or written", [0, 0, 0, 4, 4], valu_writes_sgpr, |then| {
        implicitly(reads_one_lane(then) || &*then.name == "v_writelane_b32", sgprs::EXEC, 2)
    }),
    // As LLVM does, these two leave out an MFMA.
    rule("a dot product writes it, and it is read", [0, 0, 3, 3, 3], dot_writes, |then| {
        pick(!is_mfma(then), &then.reads, |span| span.is_vector() && span.purpose != Purpose::Addend)
    }),
    Rule {
        spares_same_opcode: true,
        ..rule("a dot product writes it, and another opcode uses it", [0, 0, 3, 3, 3], dot_writes, |then| {
            touched_vgprs(is_valu(then) && !is_mfma(then), then)
        })
    },
    rule("a VALU writes it, and `v_permlane` reads it", [0, 0, 0, 0, 2], valu_writes_vgpr, |then| {
        pick(is_permlane(then), &then.reads, Span::is_vector)
    }),
    rule("a VALU writes it, and `v_permlane` follows", [0, 0, 0, 0, 4], valu_writes_sgpr, |then| {
        implicitly(is_permlane(then), sgprs::EXEC, 2)
    }),
    rule(
        "a SALU writes it, and `s_movrel` reads it",
        [0, 1, 1, 1, 1],
        |first| pick(first.class == Class::Salu, &first.writes, |span| span.first == sgprs::M0.into()),
        |then| implicitly(then.name.starts_with("s_movrel"), sgprs::M0, 1),
    ),
    rule(
        "`s_setreg` writes it, and it is read or written",
        [2; 5],
        |first| pick(true, &first.writes, |span| span.first == MODE.into()),
        |then| implicitly(then.name.starts_with("s_setreg") || then.name.starts_with("s_getreg"), MODE, 1),
    ),
    rule(
        "a VALU writes it, and an MFMA reads it",
        [0, 0, 2, 2, 2],
        |first| pick(is_valu(first) && !is_mfma(first) && !is_dot(first), &first.writes, Span::is_vector),
        |then| pick(is_mfma(then), &then.reads, Span::is_vector),
    ),
    rule("a VALU writes it, and an MFMA follows", [0, 0, 4, 4, 4], valu_writes_sgpr, |then| {
        implicitly(is_mfma(then), sgprs::EXEC, 2)
    }),
    // On gfx908 the moves to and from accumulation registers go through the matrix unit.
    rule("a VALU writes it, and `v_accvgpr_write` reads it", [0, 2, 0, 0, 0], valu_writes_vgpr, |then| {
        pick(writes_agpr(then), &then.reads, Span::is_vector)
    }),
    rule("a VALU writes it, and `v_accvgpr_write` follows", [0, 4, 0, 0, 0], valu_writes_sgpr, |then| {
        implicitly(writes_agpr(then), sgprs::EXEC, 2)
    }),
    rule("`v_accvgpr_write` writes it, and it is read", [0, 3, 0, 0, 0], valu_writes_vgpr, |then| {
        pick(reads_agpr(then), &then.reads, Span::is_vector)
    }),
    rule(
        "`v_accvgpr_read` writes it, and a memory instruction reads it",
        [0, 2, 0, 0, 0],
        |first| pick(reads_agpr(first), &first.writes, Span::is_vector),
        |then| pick(!is_valu(then), &then.reads, Span::is_vector),
    ),
];

/// No rule takes more wait states, and LLVM looks no further back for the start of a clause.
const WINDOW: usize = 5;

fn wait_states(rule: usize, context: &Context) -> u64 {
    RULES[rule].wait_states[match context.processor.family {
        Family::Cdna2 => 2,
        Family::Cdna3 => 3,
        Family::Cdna4 => 4,
        Family::Gcn3 => 0,
        _ => 1,
    }]
}

/// The operands with which an instruction takes one part in the rules.
#[derive(Default)]
struct Parts {
    /// A bit for each rule that is among them.
    rules: u32,
    operands: Vec<(usize, Span)>,
}

impl Parts {
    fn of(usage: &Usage, context: &Context, part: fn(&Rule) -> Part) -> Parts {
        let rules = (0..RULES.len()).filter(|&rule| context.generation() < 10 && wait_states(rule, context) > 0);
        let operands = rules.flat_map(|rule| part(&RULES[rule])(usage).into_iter().map(move |span| (rule, span)));
        let operands: Vec<_> = operands.collect();
        Parts { rules: operands.iter().fold(0, |rules, (rule, _)| rules | 1 << rule), operands }
    }
}

pub struct Facts {
    first: Parts,
    then: Parts,
    /// The rules that it would break, for each number of wait states since their first instruction.
    too_soon: Timeline,
}

/// A set of rules for each of the last wait states, from the latest in the lowest bits.
type Timeline = u128;
const _: () = assert!(RULES.len() * WINDOW <= Timeline::BITS as usize);

impl Facts {
    pub fn of(usage: &Usage, context: &Context) -> Facts {
        let (first, then) = (Parts::of(usage, context, |rule| rule.first), Parts::of(usage, context, |rule| rule.then));
        let bits = |&(rule, _): &(usize, Span)| {
            (0..wait_states(rule, context) as usize).map(move |passed| passed * RULES.len() + rule)
        };
        let too_soon = then.operands.iter().flat_map(bits).fold(0, |timeline, bit| timeline | 1 << bit);
        Facts { first, then, too_soon }
    }
}

#[derive(Clone, Copy, Default)]
struct Issued {
    index: usize,
    /// The clock just after it.
    time: u64,
}

#[derive(Default)]
pub struct WaitStates {
    /// The wait states so far: one for each instruction, and more for an `s_nop`.
    clock: u64,
    /// The rules in which the latest instructions came first. Most instructions need no closer look than at this.
    started: Timeline,
    /// A ring, in which `count` is the place for the next.
    recent: [Issued; WINDOW.next_power_of_two()],
    count: usize,
    mfmas: Mfmas,
}

impl WaitStates {
    /// From the latest back.
    #[inline(always)]
    fn window(&self) -> impl Iterator<Item = &Issued> + Clone {
        (1..=WINDOW.min(self.count)).map(|back| &self.recent[(self.count - back) % self.recent.len()])
    }

    #[inline(always)]
    pub fn issue(&mut self, issue: &Issue<'_>) -> Result<(), Fault> {
        let super::Facts { usage, wait_states: facts, .. } = issue.facts;
        if facts.too_soon & self.started != 0 {
            self.window().try_for_each(|earlier| check_pair(issue, earlier.index, self.clock - earlier.time))?;
        }
        if self.mfmas.may_concern(usage) {
            let previous = self.window().next().map(|earlier| earlier.index);
            self.mfmas.issue(issue, self.clock, previous)?;
        }
        match usage.class {
            Class::Nop(wait_states) => {
                self.clock += u64::from(wait_states) - 1;
                self.started = self.started.unbounded_shl((wait_states - 1) * RULES.len() as u32);
            }
            Class::ScalarMemory | Class::VectorMemory { .. } if issue.context.may_replay => self.check_clause(issue)?,
            _ => {}
        }
        self.clock += 1;
        self.started = self.started << RULES.len() | Timeline::from(facts.first.rules);
        let place = self.count % self.recent.len();
        self.recent[place] = Issued { index: issue.index, time: self.clock };
        self.count += 1;
        Ok(())
    }

    /// With XNACK, a run of scalar or of vector memory instructions is issued again after a page fault. So none of them
    /// may overwrite an operand of the run, or store what an earlier one might load.
    #[inline(never)]
    fn check_clause(&self, issue: &Issue<'_>) -> Result<(), Fault> {
        let (own, usage) = (&issue.facts.usage, |index: usize| &issue.program[index].usage);
        let is_alike =
            |&index: &usize| std::mem::discriminant(&usage(index).class) == std::mem::discriminant(&own.class);
        let earlier = self.window().map(|earlier| earlier.index).take_while(is_alike);
        let Some(load) = earlier.clone().find(|&index| !usage(index).writes.is_empty()) else { return Ok(()) };
        let cure = "with XNACK on or unspecified, another kind of instruction must come between";
        if own.reads.iter().any(|span| span.purpose == Purpose::StoredData) {
            return Err(issue.hazard(load, format!("a store follows a load in one clause: {cure}")));
        }
        let clause = earlier.chain([issue.index]);
        for writer in clause.clone() {
            let shared = clause.clone().find_map(|reader| shared_register(&usage(writer).writes, &usage(reader).reads));
            if let Some(register) = shared {
                let name = register_name(register, issue.context);
                return Err(issue.hazard(load, format!("one clause both reads and overwrites {name}: {cure}")));
            }
        }
        Ok(())
    }
}

#[inline(never)]
fn check_pair(issue: &Issue<'_>, earlier: usize, passed: u64) -> Result<(), Fault> {
    let (first, then) = (&issue.program[earlier], issue.facts);
    if first.wait_states.first.rules & then.wait_states.then.rules == 0 {
        return Ok(());
    }
    for &(rule, span) in &first.wait_states.first.operands {
        for &(_, other) in then.wait_states.then.operands.iter().filter(|(own, _)| *own == rule) {
            if let Some(register) = shared_register(&[span], &[other])
                && let needed = wait_states(rule, issue.context)
                && passed < needed
                && !(RULES[rule].spares_same_opcode && first.usage.name == then.usage.name)
            {
                let (name, what) = (register_name(register, issue.context), RULES[rule].what);
                let problem = format!("{name} has {passed} of the {needed} wait states that it needs when {what}");
                return Err(issue.hazard(earlier, problem));
            }
        }
    }
    Ok(())
}
