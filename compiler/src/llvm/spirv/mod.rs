//! `amdgcnspirv`: SPIR-V with calls of AMDGPU intrinsics and of ocml, which ROCm compiles for the GPU at hand.
//!
//! It assumes no wave size, and uses only what every AMD GPU has. ROCm optimises it, so little is done here; LLVM's
//! SPIR-V back end also takes plain code more surely.

use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::values::FunctionValue;
use wavefit_ir::Scalar;
use wavefit_ir::op::Op;
use wavefit_targets::Kind;

use super::amdgpu::{self, ocml, wave};
use crate::llvm::defects::Workarounds;
use crate::llvm::target::Target;
use crate::llvm::translate::{Isa, Scope, Translator, immediate};
use crate::llvm::{self, Diagnostics, Emitter, Machine, MachineKey, Val, raw};
use crate::thread::Thread;
use crate::traits::Traits;
use crate::{CompileError, Options};

const FUNCTION_CALLING_CONVENTION: u32 = 75;
const KERNEL_CALLING_CONVENTION: u32 = 76;

#[derive(Debug)]
pub struct Spirv {
    fast_math: bool,
    workarounds: Workarounds,
}

impl Spirv {
    pub fn new(options: &Options) -> Self {
        Spirv { fast_math: options.fast_math, workarounds: Workarounds::new(Kind::Spirv, options) }
    }

    fn combine(&self, objects: &[&[u8]]) -> Result<Vec<u8>, CompileError> {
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
            let image = self.workarounds.generate(&machine, &module, Vec::new());
            diagnostics.check().and(image)
        })
    }
}

impl Target for Spirv {
    fn traits(&self) -> Traits {
        // The least shared memory of any AMD GPU.
        Traits { shared_bytes: 64 << 10, ..Traits::GPU }
    }

    fn workarounds(&self) -> &Workarounds {
        &self.workarounds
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

    fn complete_kernel<'c>(
        &self,
        _: &Machine,
        context: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
        _: &Thread,
    ) -> Result<(), CompileError> {
        self.workarounds.rewrite(context, module, kernel);
        Ok(())
    }

    /// Bitcode, since SPIR-V modules cannot simply be joined.
    fn generate(&self, _: &Machine, module: &Module<'_>) -> Result<Vec<u8>, CompileError> {
        Ok(raw::bytes(&module.write_bitcode_to_memory()).to_vec())
    }

    fn link(&self, objects: &[&[u8]]) -> Result<Vec<u8>, CompileError> {
        llvm::run_alone(|| self.combine(objects))
    }
}

impl Isa for Spirv {
    fn global_space(&self) -> u16 {
        1
    }

    fn shared_space(&self) -> Option<u16> {
        Some(3)
    }

    fn scope_name(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Block => "workgroup",
            Scope::Device => "device",
        }
    }

    /// SPIR-V drops their order.
    fn has_atomic_loads(&self, _: Scope) -> bool {
        false
    }

    fn is_portable(&self) -> bool {
        true
    }

    fn declare_kernel<'c>(&self, context: &'c Context, function: FunctionValue<'c>, thread: &Thread) {
        function.set_call_conventions(KERNEL_CALLING_CONVENTION);
        // As clang does it: ROCm makes the flat work-group size of this.
        raw::set_block_metadata(context, function, "max_work_group_size", [thread.block.iter().product(), 1, 1]);
    }

    fn thread_operation<'c>(
        &self,
        to: &Translator<'_, 'c>,
        op: Op,
        _: Scalar,
        operands: &[Val<'c>],
    ) -> Option<Val<'c>> {
        let emit = to.emit;
        Some(match op {
            Op::LocalId => {
                emit.known_below(amdgpu::id(emit, "workitem", operands[0]), to.thread.block[immediate(operands[0])])
            }
            Op::GroupId => amdgpu::id(emit, "workgroup", operands[0]),
            Op::WaveSize => emit.resize(emit.call("llvm.amdgcn.wavefrontsize", emit.int_type(32), &[]), 64, false),
            Op::WaveBallot => emit.call("llvm.amdgcn.ballot.i64", emit.int_type(64), operands),
            // ROCm gives RDNA waves of 32 lanes, so one permute reaches all of any wave.
            Op::WavePermute | Op::WaveBroadcast => {
                emit.by_words([operands[0]], |[word]| wave::permute(emit, word, operands[1]))
            }
            Op::Barrier => {
                amdgpu::barrier(emit);
                return None;
            }
            Op::WaveBarrier => {
                amdgpu::wave_barrier(emit, "subgroup");
                return None;
            }
            // LLVM 22 writes inline assembly in a form that `spirv-val` refuses.
            Op::Stop => return emit.invoke("llvm.amdgcn.endpgm", None, &[]),
            _ => unreachable!("the traits rule `{}` out", op.spelling()),
        })
    }

    fn math<'c>(&self, emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>]) -> Val<'c> {
        ocml::call(emit, op, arguments, self.fast_math)
    }
}
