//! This machine's processor as a target. The functions named `wavefit_*` are those of `wavefit-cpu`, which runs the code.

use std::sync::{LazyLock, Once};

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::targets::{FileType, InitializationConfig, Target, TargetMachine};
use inkwell::values::FunctionValue;
use wavefit_ir::Scalar;
use wavefit_ir::op::Op;

use super::{entry, guard, invariants, math, rounding, spans};
use crate::llvm::defects::Workarounds;
use crate::llvm::target;
use crate::llvm::translate::{Isa, Scope, Translator};
use crate::llvm::{Emitter, Machine, MachineKey, Val};
use crate::thread::Thread;
use crate::traits::Traits;
use crate::{CompileError, Options};

/// An image is this, the processor's features, and the objects. Each but this follows its length, in eight bytes.
const MAGIC: &[u8; 8] = b"wf-cpu\0\x01";
const SHARED_BYTES: u32 = 16 << 20;

/// Short loops are unrolled first, so that the one over the lanes is innermost. Once that is one vector, slots become
/// registers.
const BEFORE_VECTORISING: &str = "function(\
    sroa<modify-cfg>,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,\
    loop-mssa(loop-rotate,licm),loop(indvars,loop-deletion),loop-unroll<O3;no-partial;no-runtime;no-peeling>,\
    sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,\
    loop-mssa(licm,simple-loop-unswitch<nontrivial>),simplifycfg)";
const AFTER_VECTORISING: &str = "instcombine<no-verify-fixpoint>,simplifycfg,\
    sroa<modify-cfg>,early-cse<memssa>,vector-combine,loop-mssa(licm),instcombine<no-verify-fixpoint>,simplifycfg,adce";

static MACHINE: LazyLock<MachineKey> = LazyLock::new(|| MachineKey {
    triple: TargetMachine::get_default_triple().as_str().to_string_lossy().into_owned(),
    processor: TargetMachine::get_host_cpu_name().to_string(),
    features: TargetMachine::get_host_cpu_features().to_string(),
});

#[derive(Debug)]
pub struct Host {
    workarounds: Workarounds,
}

impl Host {
    pub fn new(options: &Options) -> Host {
        Host { workarounds: Workarounds::new(wavefit_targets::Kind::Cpu, options) }
    }
}

/// The `f32` lanes of the vectors to compute with.
pub fn vector_lanes() -> u32 {
    if MACHINE.features.split(',').any(|feature| feature == "+avx512f") { 16 } else { 8 }
}

impl target::Target for Host {
    fn traits(&self) -> Traits {
        Traits {
            claims_spans: true,
            wave_size: wavefit_targets::Target::CPU.wave_size(),
            shared_bytes: SHARED_BYTES,
            private_bytes: u64::MAX,
            unrolled_operations: 64,
            ..Traits::GPU
        }
    }

    fn workarounds(&self) -> &Workarounds {
        &self.workarounds
    }

    fn machine_key(&self) -> MachineKey {
        MACHINE.clone()
    }

    fn initialize(&self) {
        static ONCE: Once = Once::new();
        // If LLVM lacks this processor, asking for its target machine says so.
        ONCE.call_once(|| _ = Target::initialize_native(&InitializationConfig::default()));
    }

    fn complete_module<'c>(&self, context: &'c Context, module: &Module<'c>) -> Result<(), CompileError> {
        rounding::round_to_bf16_in_software(context, module);
        Ok(())
    }

    fn optimize(&self, machine: &Machine, module: &Module<'_>) -> Result<(), CompileError> {
        machine.optimize(module, BEFORE_VECTORISING)?;
        let limit = if invariants::are_too_tangled(module) { "<interleave-forced-only>" } else { "" };
        // In one run, so that the vectoriser has what `indvars` has found out about the loops.
        let rest = format!("function(loop(indvars,loop-deletion),loop-vectorize{limit},{AFTER_VECTORISING})");
        machine.optimize(module, &rest)?;
        guard::call_only_when_needed(machine, module)
    }

    fn complete_kernel<'c>(
        &self,
        _: &Machine,
        context: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
        _: &Thread,
    ) -> Result<(), CompileError> {
        self.workarounds.rewrite(context, module, kernel);
        entry::keep_frame_small(context, module, kernel);
        entry::wrap(context, module, kernel);
        Ok(())
    }

    fn generate(&self, machine: &Machine, module: &Module<'_>) -> Result<Vec<u8>, CompileError> {
        machine.generate(module, FileType::Object)
    }

    fn link(&self, objects: &[&[u8]]) -> Result<Vec<u8>, CompileError> {
        // The driver needs the back end registered too, and under this lock that cannot race with another's.
        self.lease_machine()?;
        let mut image = MAGIC.to_vec();
        for part in [MACHINE.features.as_bytes()].iter().chain(objects) {
            image.extend((part.len() as u64).to_le_bytes());
            image.extend(*part);
        }
        Ok(image)
    }
}

impl Isa for Host {
    fn global_space(&self) -> u16 {
        0
    }

    fn shared_space(&self) -> Option<u16> {
        None
    }

    fn scope_name(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Block => "singlethread",
            Scope::Device => "",
        }
    }

    fn polls(&self) -> bool {
        true
    }

    fn declare_kernel<'c>(&self, context: &'c Context, function: FunctionValue<'c>, _: &Thread) {
        let nounwind = context.create_enum_attribute(Attribute::get_named_enum_kind_id("nounwind"), 0);
        function.add_attribute(AttributeLoc::Function, nounwind);
        // An estimate, once refined, makes a NaN of zero and of infinity, which fast math does not allow.
        for (name, value) in [("reciprocal-estimates", "none"), ("probe-stack", "inline-asm")] {
            function.add_attribute(AttributeLoc::Function, context.create_string_attribute(name, value));
        }
    }

    fn translate_body(&self, to: &mut Translator<'_, '_>) {
        match to.function.parallel_loop() {
            Some((parallel, body)) => spans::translate(to, parallel, body),
            None => to.region(to.function.body, None),
        }
    }

    fn thread_operation<'c>(
        &self,
        to: &Translator<'_, 'c>,
        op: Op,
        _: Scalar,
        operands: &[Val<'c>],
    ) -> Option<Val<'c>> {
        let emit = to.emit;
        match op {
            Op::ThreadMemory => Some(emit.call("wavefit_table", emit.int_type(64), operands)),
            Op::Stop => {
                emit.return_void();
                emit.enter(emit.new_block());
                None
            }
            _ => unreachable!("`{}` belongs to the loops over the lanes", op.spelling()),
        }
    }

    fn math<'c>(&self, emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>]) -> Val<'c> {
        math::call(emit, op, arguments)
    }
}
