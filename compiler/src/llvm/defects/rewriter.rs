//! Finds instructions in a kernel's final IR, and hides values from LLVM at no cost in the code.

use std::cell::OnceCell;

use hashbrown::HashSet;
use inkwell::AddressSpace;
use inkwell::values::{BasicValue, FunctionValue, InstructionOpcode, InstructionValue};
use wavefit_amdgpu::Processor;
use wavefit_targets::Kind;

use crate::llvm::raw::{self, Called};
use crate::llvm::{Emitter, Val};

pub type Inst<'c> = InstructionValue<'c>;

pub struct Rewriter<'m, 'c> {
    pub emit: Emitter<'m, 'c>,
    pub function: FunctionValue<'c>,
    target: Kind,
    late_zero: OnceCell<Val<'c>>,
}

/// The instruction that makes a value, if it has one of these opcodes.
pub fn made_by<'c>(value: Val<'c>, opcodes: &[InstructionOpcode]) -> Option<Inst<'c>> {
    value.as_instruction_value().filter(|inst| opcodes.contains(&inst.get_opcode()))
}

/// Makes these instructions use another value.
pub fn redirect<'c>(users: &[Inst<'c>], old: Val<'c>, new: Val<'c>) {
    for user in users {
        for place in 0..user.get_num_operands() {
            if user.get_operand(place).and_then(|operand| operand.value()) == Some(old) {
                user.set_operand(place, new);
            }
        }
    }
}

/// Whether an instruction calls one of these intrinsics, at any type. The names are without `llvm.`.
pub fn is_call_of(inst: Inst<'_>, intrinsics: &[&str]) -> bool {
    let Some(Called::Function(name)) = raw::called(inst) else { return false };
    let Some(name) = name.strip_prefix("llvm.") else { return false };
    intrinsics
        .iter()
        .filter_map(|wanted| name.strip_prefix(wanted))
        .any(|types| types.is_empty() || types.starts_with('.'))
}

impl<'m, 'c> Rewriter<'m, 'c> {
    pub(super) fn new(emit: Emitter<'m, 'c>, function: FunctionValue<'c>, target: Kind) -> Self {
        Rewriter { emit, function, target, late_zero: OnceCell::new() }
    }

    /// It is for the rewrites that concern only AMD GPUs.
    pub fn processor(&self) -> &'static Processor {
        let Kind::Amd(target) = self.target else { unreachable!("the table gives this rewrite only AMD targets") };
        target.processor()
    }

    pub fn insts(&self) -> impl Iterator<Item = Inst<'c>> {
        self.function.get_basic_block_iter().flat_map(|block| block.get_instructions())
    }

    pub fn with_opcode(&self, opcodes: &[InstructionOpcode]) -> Vec<Inst<'c>> {
        self.insts().filter(|inst| opcodes.contains(&inst.get_opcode())).collect()
    }

    pub fn calls_of(&self, intrinsics: &[&str]) -> Vec<Inst<'c>> {
        self.insts().filter(|&inst| is_call_of(inst, intrinsics)).collect()
    }

    /// Some of what an AMD GPU keeps in vector registers: whatever follows from a thread's ID, other than through a call.
    pub fn surely_per_lane(&self) -> HashSet<Inst<'c>> {
        let mut found = HashSet::new();
        for inst in self.insts() {
            let mut sources = raw::operands(inst).filter_map(|operand| operand.as_instruction_value());
            let is_per_lane = match inst.get_opcode() {
                InstructionOpcode::Call => is_call_of(inst, &["amdgcn.workitem.id"]),
                _ => sources.any(|source| found.contains(&source)),
            };
            found.extend(is_per_lane.then_some(inst));
        }
        found
    }

    /// The emitter, at the place before an instruction.
    pub fn before(&self, inst: Inst<'c>) -> &Emitter<'m, 'c> {
        self.emit.builder.position_before(&inst);
        &self.emit
    }

    /// The emitter, at the place after an instruction that is neither a phi nor a terminator.
    pub fn after(&self, inst: Inst<'c>) -> &Emitter<'m, 'c> {
        self.before(inst.get_next_instruction().expect("a terminator follows"))
    }

    /// The same value, of which the passes on IR know nothing. Instruction selection sees it plainly.
    pub fn disguised(&self, value: Val<'c>) -> Val<'c> {
        let emit = &self.emit;
        if !value.is_int_value() {
            return emit.select(self.disguised(emit.int(1, 1)), value, value.get_type().const_zero());
        }
        // No pass moves an annotation or sees through it, and instruction selection drops it.
        let no_text = emit.context.ptr_type(AddressSpace::default()).const_null().into();
        let name = format!("llvm.annotation.{}.p0", emit.suffix(value.get_type()));
        emit.call(&name, value.get_type(), &[value, no_text, no_text, emit.int(32, 0)])
    }

    /// An `i32` zero that the passes on IR take to differ between the lanes of an AMD GPU.
    pub fn divergent_zero(&self) -> Val<'c> {
        let (emit, zero) = (&self.emit, self.emit.int(32, 0));
        let lane = emit.call("llvm.amdgcn.mbcnt.lo", emit.int_type(32), &[emit.int(32, u64::MAX), zero]);
        self.disguised(emit.select(self.disguised(emit.int(1, 1)), zero, lane))
    }

    /// An `i32` zero that shows only after instruction selection for an AMD GPU, in time to be folded away.
    ///
    /// It is `readfirstlane` of a constant, which is selected as a move. It moves the emitter when it is first made.
    pub fn late_zero(&self) -> Val<'c> {
        *self.late_zero.get_or_init(|| {
            let first = self.insts().find(|inst| inst.get_opcode() != InstructionOpcode::Alloca);
            let emit = self.before(first.expect("a function has a terminator"));
            emit.intrinsic("amdgcn.readfirstlane", &[self.divergent_zero()])
        })
    }

    /// The same number, of which instruction selection for an AMD GPU knows nothing. A uniform one stays uniform.
    fn hidden(&self, value: Val<'c>, user: Inst<'c>) -> Val<'c> {
        let zero = self.late_zero();
        let emit = self.before(user);
        let bits = emit.bits(value.get_type());
        let low = emit.resize(zero, bits, false);
        let zero = if bits == 64 { emit.or(emit.shl(low, emit.int(64, 32)), low) } else { low };
        emit.decode(emit.xor(emit.encode(value, bits), zero), value.get_type())
    }

    /// Whether an `i32` is one that was hidden.
    pub fn is_hidden(&self, value: Val<'c>) -> bool {
        let hiding = made_by(value, &[InstructionOpcode::Xor]);
        hiding.is_some_and(|inst| self.late_zero.get() == Some(&raw::operand(inst, 1)))
    }

    pub fn hide_operand(&self, inst: Inst<'c>, place: u32) {
        inst.set_operand(place, self.hidden(raw::operand(inst, place), inst));
    }

    /// It is for an instruction that is not a phi.
    pub fn hide_result(&self, inst: Inst<'c>) {
        let (result, users) = (raw::result(inst), raw::users(raw::result(inst)));
        let hidden = self.hidden(result, inst.get_next_instruction().expect("a terminator follows"));
        redirect(&users, result, hidden);
    }
}
