//! This machine's processor as a target. The functions named `wavefit_*` are those of `wavefit-cpu`, which runs the code.

use std::sync::{LazyLock, Once};

use inkwell::AddressSpace;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::targets::{FileType, InitializationConfig, Target, TargetMachine};
use inkwell::values::FunctionValue;
use wavefit_ir::op::Op;
use wavefit_ir::plan::Variant;

use super::{entry, guard, math, rounding};
use crate::CompileError;
use crate::llvm::{Emitter, Machine, MachineKey, Val};
use crate::lower::{Backend, Scope, Thread};
use crate::toolchain::{Profile, Toolchain};

/// An image is this, the processor's features, and the objects. Each but this follows its length, in eight bytes.
const MAGIC: &[u8; 8] = b"wf-cpu\0\x01";
const SHARED_BYTES: u32 = 16 << 20;

/// Short loops are unrolled first, so that the one over the lanes is innermost. Once that is one vector, slots become
/// registers.
const PIPELINE: &str = "function(\
    sroa<modify-cfg>,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,\
    loop-mssa(loop-rotate,licm),loop(indvars,loop-deletion),loop-unroll<O3;no-partial;no-runtime;no-peeling>,\
    sroa<modify-cfg>,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,\
    loop-mssa(licm,simple-loop-unswitch<nontrivial>),simplifycfg,loop(indvars,loop-deletion),\
    loop-vectorize,instcombine<no-verify-fixpoint>,simplifycfg,\
    sroa<modify-cfg>,early-cse<memssa>,vector-combine,loop-mssa(licm),instcombine<no-verify-fixpoint>,simplifycfg,adce)";

static MACHINE: LazyLock<MachineKey> = LazyLock::new(|| MachineKey {
    triple: TargetMachine::get_default_triple().as_str().to_string_lossy().into_owned(),
    processor: TargetMachine::get_host_cpu_name().to_string(),
    features: TargetMachine::get_host_cpu_features().to_string(),
});

#[derive(Debug)]
pub struct Host;

impl Toolchain for Host {
    fn profile(&self) -> Profile {
        Profile { lanes: 1, shared_bytes: SHARED_BYTES, short_blocks: false, aligns_accesses: false }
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
        machine.optimize(module, PIPELINE)?;
        guard::call_only_when_needed(machine, module)
    }

    fn complete_kernel<'c>(
        &self,
        _: &Machine,
        context: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
    ) -> Result<(), CompileError> {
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

const NO_THREADS: &str = "a processor's code claims spans, and has no threads of a block to ask about";

impl Backend for Host {
    fn global_space(&self) -> u16 {
        0
    }

    fn shared_space(&self) -> u16 {
        0
    }

    fn scope_name(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Block => "singlethread",
            Scope::Device => "",
        }
    }

    fn wave_size(&self) -> Option<u32> {
        wavefit_targets::Target::CPU.wave_size()
    }

    fn declare_kernel<'c>(&self, context: &'c Context, function: FunctionValue<'c>, _: Variant) {
        let nounwind = context.create_enum_attribute(Attribute::get_named_enum_kind_id("nounwind"), 0);
        function.add_attribute(AttributeLoc::Function, nounwind);
        // An estimate, once refined, makes a NaN of zero and of infinity, which fast math does not allow.
        for (name, value) in [("reciprocal-estimates", "none"), ("probe-stack", "inline-asm")] {
            function.add_attribute(AttributeLoc::Function, context.create_string_attribute(name, value));
        }
    }

    fn claim<'c>(&self, emit: &Emitter<'_, 'c>, units: Val<'c>) -> [Val<'c>; 2] {
        let pair = emit.context.struct_type(&[emit.int_type(64); 2], false);
        let span = emit.call("wavefit_claim", pair.into(), &[units]).into_struct_value();
        [0, 1].map(|member| emit.builder.build_extract_value(span, member, "").expect("it is a pair"))
    }

    fn own_table<'c>(&self, emit: &Emitter<'_, 'c>, elements: Val<'c>, bytes: u64, unit_updates: u64) -> Val<'c> {
        let pointer = emit.context.ptr_type(AddressSpace::default()).into();
        emit.call("wavefit_table", pointer, &[elements, emit.int(64, bytes), emit.int(64, unit_updates)])
    }

    fn vector_lanes(&self) -> u32 {
        if MACHINE.features.split(',').any(|feature| feature == "+avx512f") { 16 } else { 8 }
    }

    fn stop(&self, emit: &Emitter<'_, '_>) {
        emit.return_void();
        emit.enter(emit.new_block());
    }

    fn math<'c>(&self, emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>]) -> Val<'c> {
        math::call(emit, op, arguments)
    }

    fn thread_id<'c>(&self, _: &Emitter<'_, 'c>, _: usize) -> Val<'c> {
        unreachable!("{NO_THREADS}")
    }

    fn block_id<'c>(&self, _: &Emitter<'_, 'c>, _: usize) -> Val<'c> {
        unreachable!("{NO_THREADS}")
    }

    fn barrier(&self, _: &Emitter<'_, '_>) {
        unreachable!("{NO_THREADS}")
    }

    fn wave_shuffle<'c>(&self, _: &Emitter<'_, 'c>, _: Val<'c>, _: Val<'c>, _: Thread<'c>) -> Val<'c> {
        unreachable!("{NO_THREADS}")
    }

    fn wave_ballot<'c>(&self, _: &Emitter<'_, 'c>, _: Val<'c>) -> Val<'c> {
        unreachable!("{NO_THREADS}")
    }
}
