//! `amdgcnspirv`: SPIR-V with calls of AMDGPU intrinsics and of ocml, which ROCm compiles for the GPU at hand.
//!
//! It assumes no wave size, and uses only what every AMD GPU has. ROCm optimises it, so little is done here; LLVM's
//! SPIR-V back end also takes plain code more surely.

use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::targets::FileType;
use inkwell::values::{BasicValue, FunctionValue, InstructionOpcode, InstructionValue};
use wavefit_ir::op::Op;
use wavefit_ir::plan::Variant;

use super::{ocml, wave};
use crate::llvm::{self, Diagnostics, Emitter, Isolated, Machine, MachineKey, Val, raw};
use crate::lower::{Backend, Scope, Thread};
use crate::toolchain::{Profile, Toolchain};
use crate::{CompileError, Options};

const FUNCTION_CALLING_CONVENTION: u32 = 75;
const KERNEL_CALLING_CONVENTION: u32 = 76;

#[derive(Clone, Copy, Debug)]
pub struct Spirv {
    fast_math: bool,
}

impl Spirv {
    pub fn new(options: &Options) -> Self {
        Spirv { fast_math: options.fast_math }
    }

    fn combine(self, objects: &[Vec<u8>]) -> Result<Vec<u8>, CompileError> {
        let (machine, context) = (self.lease_machine()?, Context::create());
        let diagnostics = Diagnostics::capture(&context);
        let module = machine.new_module(&context, "");
        for object in objects {
            let part =
                raw::read_module(&context, object).ok_or_else(|| CompileError::internal("unreadable bitcode"))?;
            module.link_in_module(part).map_err(CompileError::llvm)?;
        }
        // LLVM 22's SPIR-V back end works only once in a process. It keeps the labels of earlier modules in a static
        // variable, and their types in the machine, so a later module gets the same ID twice or crashes it.
        llvm::in_forked_copy(|| {
            let image = machine.generate(&module, FileType::Object);
            diagnostics.check().and(image)
        })
    }
}

impl Toolchain for Spirv {
    fn profile(&self) -> Profile {
        // The least shared memory of any AMD GPU, and the lanes of a middling one.
        Profile { lanes: 1 << 14, shared_bytes: 64 << 10, short_blocks: false, aligns_accesses: false }
    }

    fn machine_key(&self) -> MachineKey {
        MachineKey { triple: "spirv64-amd-amdhsa".into(), processor: String::new(), features: String::new() }
    }

    fn initialize(&self) {
        raw::initialize_spirv();
    }

    fn complete_module<'c>(&self, _: &'c Context, module: &Module<'c>) -> Result<(), CompileError> {
        llvm::missing_functions(module, ocml::PREFIX)
            .for_each(|function| raw::set_calling_convention(function, FUNCTION_CALLING_CONVENTION));
        Ok(())
    }

    fn optimize(&self, machine: &Machine, module: &Module<'_>) -> Result<(), CompileError> {
        machine.optimize(
            module,
            "function(mem2reg,early-cse,simplifycfg<no-simplify-cond-branch;no-speculate-blocks>,adce),globaldce",
        )
    }

    /// The back end joins two changes of an integer's width into an `and` of the wrong width, unless something is between.
    fn complete_kernel<'c>(
        &self,
        _: &Machine,
        context: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
    ) -> Result<(), CompileError> {
        use InstructionOpcode::{SExt, Trunc, ZExt};
        let emit = Emitter::new(context, module, kernel);
        let resizes = |inst: &InstructionValue<'c>| matches!(inst.get_opcode(), SExt | Trunc | ZExt);
        let insts = kernel.get_basic_block_iter().flat_map(|block| block.get_instructions());
        for inst in Vec::from_iter(insts.filter(resizes)) {
            let operand = raw::operand(inst, 0);
            if operand.as_instruction_value().as_ref().is_some_and(resizes) {
                emit.builder.position_before(&inst);
                inst.set_operand(0, emit.or(operand, emit.int_like(operand, 0)));
            }
        }
        Ok(())
    }

    /// Bitcode, since SPIR-V modules cannot simply be joined.
    fn generate(&self, _: &Machine, module: &Module<'_>) -> Result<Vec<u8>, CompileError> {
        Ok(raw::bytes(&module.write_bitcode_to_memory()).to_vec())
    }

    fn link(&self, objects: &[&[u8]]) -> Result<Vec<u8>, CompileError> {
        let (this, objects): (_, Vec<_>) = (*self, objects.iter().map(|object| object.to_vec()).collect());
        Isolated::run_alone(move || this.combine(&objects))
    }
}

impl Backend for Spirv {
    fn global_space(&self) -> u16 {
        1
    }

    fn shared_space(&self) -> u16 {
        3
    }

    fn scope_name(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Block => "workgroup",
            Scope::Device => "device",
        }
    }

    fn wave_size(&self) -> Option<u32> {
        None
    }

    fn lanes<'c>(&self, emit: &Emitter<'_, 'c>) -> Val<'c> {
        emit.call("llvm.amdgcn.wavefrontsize", emit.int_type(32), &[])
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn declare_kernel<'c>(&self, context: &'c Context, function: FunctionValue<'c>, variant: Variant) {
        function.set_call_conventions(KERNEL_CALLING_CONVENTION);
        // As clang does it: ROCm makes the flat work-group size of this.
        raw::set_block_metadata(context, function, "max_work_group_size", [variant.threads(), 1, 1]);
    }

    fn thread_id<'c>(&self, emit: &Emitter<'_, 'c>, axis: usize) -> Val<'c> {
        super::id(emit, "workitem", axis)
    }

    fn block_id<'c>(&self, emit: &Emitter<'_, 'c>, axis: usize) -> Val<'c> {
        super::id(emit, "workgroup", axis)
    }

    fn barrier(&self, emit: &Emitter<'_, '_>) {
        super::barrier(emit);
    }

    fn stop(&self, emit: &Emitter<'_, '_>) {
        // LLVM 22 writes inline assembly in a form that `spirv-val` refuses.
        emit.invoke("llvm.amdgcn.endpgm", None, &[]);
    }

    fn math<'c>(&self, emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>]) -> Val<'c> {
        ocml::call(emit, op, arguments, self.fast_math)
    }

    /// ROCm gives RDNA waves of 32 lanes, so one permute reaches all of any wave.
    fn wave_shuffle<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, lane: Val<'c>, _: Thread<'c>) -> Val<'c> {
        emit.by_words([value], |[word]| wave::permute(emit, word, lane))
    }

    fn wave_ballot<'c>(&self, emit: &Emitter<'_, 'c>, condition: Val<'c>) -> Val<'c> {
        emit.call("llvm.amdgcn.ballot.i64", emit.int_type(64), &[condition])
    }
}
