//! What an instruction asks of the pipeline: its unit, and the registers that it reads and writes.

use smallvec::SmallVec;

use crate::isa::context::Uniform;
use crate::isa::syntax::Statement;
use crate::isa::wait::{Counter, Wait};
use crate::isa::{Context, Instruction};
use crate::state::sgprs;

/// Scalar registers have their own indices, and vector registers are numbered from here.
pub const FIRST_VGPR: u16 = 256;
/// The MODE register, numbered as if it were a scalar one.
pub const MODE: u8 = 255;

/// An operand's registers.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub first: u16,
    pub count: u16,
    /// The bits of each that it concerns.
    pub bits: u32,
    pub purpose: Purpose,
}

/// The kinds of operand that some hazard singles out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Other,
    LaneMask,
    LaneSelect,
    /// The third source of an operation.
    Addend,
    StoredData,
}

impl Span {
    pub fn sgprs(first: u8, count: u8) -> Span {
        Span { first: first.into(), count: count.into(), bits: u32::MAX, purpose: Purpose::Other }
    }

    pub fn vgprs(first: u16, count: u32) -> Span {
        Span { first: FIRST_VGPR + first, count: count as u16, bits: u32::MAX, purpose: Purpose::Other }
    }

    pub fn of(uniform: Uniform) -> Option<Span> {
        if let Uniform::Sgpr { index, wide } = uniform { Some(Span::sgprs(index, 1 + u8::from(wide))) } else { None }
    }

    pub fn used_as(self, purpose: Purpose) -> Span {
        Span { purpose, ..self }
    }

    pub fn is_vector(&self) -> bool {
        self.first >= FIRST_VGPR
    }

    pub fn registers(&self) -> std::ops::Range<u16> {
        self.first..self.first + self.count
    }
}

/// The first register that two lists of operands share.
pub fn shared_register(some: &[Span], others: &[Span]) -> Option<u16> {
    let shared = |a: &Span, b: &Span| {
        let first = a.first.max(b.first);
        (first < a.registers().end.min(b.registers().end) && a.bits & b.bits != 0).then_some(first)
    };
    some.iter().find_map(|a| others.iter().find_map(|b| shared(a, b)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Salu,
    Valu,
    ScalarMemory,
    /// The permutes go through LDS without accessing its memory.
    Lds {
        accesses: bool,
    },
    /// Of the cache controls, only some are counted.
    VectorMemory {
        counter: Option<Counter>,
    },
    Wait(Wait),
    /// `s_nop`, with its wait states.
    Nop(u32),
    /// The wave tells the others that it has reached a barrier.
    Barrier,
}

/// What runs a matrix instruction, as far as its hazards differ. The names are those of AMD's manuals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixUnit {
    /// An MFMA that takes this many passes of four cycles.
    Xdl { passes: u8 },
    /// One on singles, from gfx942 on.
    Sgemm { passes: u8 },
    /// One on doubles.
    Dgemm,
    /// A WMMA, beside which this many later VALUs may run.
    Wmma { overlaps: u8 },
}

pub struct Usage {
    pub name: Box<str>,
    pub class: Class,
    pub reads: SmallVec<[Span; 4]>,
    pub writes: SmallVec<[Span; 2]>,
    pub is_dpp: bool,
    /// Whether its result is shifted or cut to a part of its register, by SDWA or `op_sel`.
    pub selects_destination: bool,
    /// Set for a matrix instruction, which is a VALU that reads A, B and then C, unless that is a constant.
    pub matrix_unit: Option<MatrixUnit>,
}

impl Usage {
    pub fn of(text: &str, instruction: &Instruction, context: &Context) -> Usage {
        let statement = Statement::parse(text);
        let mut usage = Usage {
            name: statement.name.into(),
            class: class_of(text, &statement, context),
            reads: SmallVec::new(),
            writes: SmallVec::new(),
            is_dpp: false,
            selects_destination: false,
            matrix_unit: None,
        };
        match instruction {
            Instruction::Nothing(_) | Instruction::Acquire => {}
            Instruction::Control(control) => control.note(&mut usage),
            Instruction::Scalar(scalar) => scalar.note(&mut usage),
            Instruction::ScalarLoad(load) => load.note(&mut usage),
            Instruction::Alu(_, alu) => {
                alu.note(&mut usage, context.wave64);
                usage.selects_destination = alu.selects_destination(text);
            }
            Instruction::Pair(pair) => pair.iter().for_each(|alu| alu.note(&mut usage, context.wave64)),
            Instruction::CrossLane(_, cross_lane) => cross_lane.note(&mut usage),
            Instruction::Matrix(product) => product.note(&mut usage),
            Instruction::Memory(access) => access.note(&mut usage, context),
        }
        let is_register = |span: &mut Span| span.first != sgprs::DISCARD.into() && span.first != sgprs::SCC.into();
        usage.reads.retain(is_register);
        usage.writes.retain(is_register);
        // Only from gfx11 on are the halves of a register registers of their own.
        if context.generation() < 11 {
            usage.reads.iter_mut().chain(&mut usage.writes).for_each(|span| span.bits = u32::MAX);
        }
        usage
    }

    pub fn is_transcendental(&self) -> bool {
        const STEMS: [&str; 7] = ["v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_", "v_sin_", "v_cos_"];
        STEMS.iter().any(|stem| self.name.starts_with(stem))
    }

    pub fn writes_exec(&self) -> bool {
        shared_register(&self.writes, &[Span::sgprs(sgprs::EXEC, 2)]).is_some()
    }
}

pub fn register_name(register: u16, context: &Context) -> String {
    match register.checked_sub(FIRST_VGPR) {
        Some(index) if index >= context.first_accumulator => format!("a{}", index - context.first_accumulator),
        Some(index) => format!("v{index}"),
        None if register == MODE.into() => "MODE".into(),
        None => sgprs::name(register as u8),
    }
}

/// A load, a store or an atomic corrects this, once it knows its counter.
fn class_of(text: &str, statement: &Statement<'_>, context: &Context) -> Class {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| statement.name.starts_with(prefix));
    match statement.name {
        "s_barrier" | "s_barrier_signal" => Class::Barrier,
        "s_nop" => {
            let count = statement.operands.first().and_then(|count| count.immediate().ok());
            Class::Nop(count.unwrap_or(0) as u32 % 16 + 1)
        }
        "global_inv" => Class::VectorMemory { counter: Some(Counter::Load) },
        "global_wb" | "global_wbinv" => Class::VectorMemory { counter: Some(Counter::Store) },
        _ if starts(&["s_wait"]) => Class::Wait(Wait::parse(text, context)),
        _ if starts(&["s_load_", "s_dcache_", "s_prefetch_", "s_gl1_inv"]) => Class::ScalarMemory,
        _ if starts(&["s_"]) => Class::Salu,
        _ if starts(&["v_"]) => Class::Valu,
        _ if starts(&["ds_"]) => Class::Lds { accesses: false },
        _ => Class::VectorMemory { counter: None },
    }
}
