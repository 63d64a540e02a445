//! The AMDGPU back end.

mod attributes;
mod conversions;
mod matrices;
pub mod ocml;
mod packing;
pub mod wave;

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::{FlagBehavior, Module};
use inkwell::values::{BasicValue, FunctionValue};
use wavefit_amdgpu::{Family, Fp8, Processor, Target};
use wavefit_ir::Scalar;
use wavefit_ir::matrix::Instruction;
use wavefit_ir::op::Op;
use wavefit_targets::Kind;

use crate::llvm::defects::Workarounds;
use crate::llvm::raw::{self, Ordering, set_attribute};
use crate::llvm::translate::{Isa, Scope, Translator, immediate};
use crate::llvm::{Emitter, Machine, MachineKey, Val};
use crate::llvm::{growth, target};
use crate::thread::Thread;
use crate::traits::{Scans, Traits};
use crate::{CompileError, Options};

const KERNEL_CALLING_CONVENTION: u32 = 91;
pub const GLOBAL_SPACE: u16 = 1;
pub const SHARED_SPACE: u16 = 3;
/// Of two registers each at most. With all 32 user SGPRs of gfx125x in use, LLVM writes their count as zero.
const MOST_PRELOADED: u32 = 10;

#[derive(Debug)]
pub struct Amdgpu {
    target: Target,
    processor: &'static Processor,
    wave_size: u32,
    fast_math: bool,
    attributes: bool,
    preload: bool,
    workarounds: Workarounds,
}

/// `workitem` or `workgroup` along an axis.
pub fn id<'c>(emit: &Emitter<'_, 'c>, of: &str, axis: Val<'c>) -> Val<'c> {
    emit.call(&format!("llvm.amdgcn.{of}.id.{}", ['x', 'y', 'z'][immediate(axis)]), emit.int_type(32), &[])
}

pub fn barrier(emit: &Emitter<'_, '_>) {
    emit.fence(Ordering::LLVMAtomicOrderingRelease, "workgroup");
    emit.invoke("llvm.amdgcn.s.barrier", None, &[]);
    emit.fence(Ordering::LLVMAtomicOrderingAcquire, "workgroup");
}

/// It has no code, since a wave's accesses keep their order. It keeps LLVM from changing that.
pub fn wave_barrier(emit: &Emitter<'_, '_>, scope: &str) {
    emit.fence(Ordering::LLVMAtomicOrderingRelease, scope);
    emit.invoke("llvm.amdgcn.wave.barrier", None, &[]);
    emit.fence(Ordering::LLVMAtomicOrderingAcquire, scope);
}

/// Only the user's own functions take such a pointer.
fn is_flat(value: Val<'_>) -> bool {
    value.is_pointer_value() && value.into_pointer_value().get_type().get_address_space() == Default::default()
}

impl Amdgpu {
    pub fn new(target: Target, wave_size: u32, options: &Options) -> Self {
        Amdgpu {
            target,
            processor: target.processor(),
            wave_size,
            fast_math: options.fast_math,
            attributes: options.attributes,
            preload: options.preload && target.processor().preloads_arguments(),
            workarounds: Workarounds::new(Kind::Amd(target), options),
        }
    }
}

impl target::Target for Amdgpu {
    fn traits(&self) -> Traits {
        Traits {
            resident_threads: u64::from(self.processor.typical_simds() * self.wave_size),
            wave_size: Some(self.wave_size),
            shared_bytes: self.processor.lds_bytes(),
            private_bytes: self.processor.scratch_bytes(self.wave_size).into(),
            short_blocks: self.processor.launches_short_blocks(),
            scans: Scans::Native,
            votes: true,
            scalar_masks: true,
            combines_atomics: true,
            matrix_units: matrices::units(self.processor, self.wave_size),
            bank_bytes: self.processor.lds_bank_bytes(),
            ..Traits::GPU
        }
    }

    fn initialize(&self) {
        wavefit_amdgpu::llvm::initialize();
    }

    fn workarounds(&self) -> &Workarounds {
        &self.workarounds
    }

    fn machine_key(&self) -> MachineKey {
        let stated = self.target.features().map(|(name, on)| format!(",{}{name}", if on { '+' } else { '-' }));
        let disabled = self.workarounds.disabled_features().map(|name| format!(",-{name}"));
        MachineKey {
            triple: wavefit_amdgpu::llvm::TRIPLE.to_string_lossy().into_owned(),
            processor: self.processor.name.into(),
            features: format!("+wavefrontsize{}{}", self.wave_size, String::from_iter(disabled.chain(stated))),
        }
    }

    fn complete_module<'c>(&self, context: &'c Context, module: &Module<'c>) -> Result<(), CompileError> {
        self.link_math(context, module)?;
        if module.get_flag("amdhsa_code_object_version").is_none() {
            let version = context.i32_type().const_int(u64::from(100 * self.processor.code_object_version()), false);
            module.add_basic_value_flag("amdhsa_code_object_version", FlagBehavior::Error, version);
        }
        Ok(())
    }

    fn optimize(&self, machine: &Machine, module: &Module<'_>) -> Result<(), CompileError> {
        // Shared memory has wide reads too, where their alignment is known.
        let has_flat_pointers = module.get_functions().any(|own| own.get_param_iter().any(is_flat));
        let spaces = if has_flat_pointers { "infer-address-spaces,instcombine<no-verify-fixpoint>," } else { "" };
        machine.optimize(module, &format!("{},function({spaces}infer-alignment)", target::PIPELINE))
    }

    fn complete_kernel<'c>(
        &self,
        machine: &Machine,
        context: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
        thread: &Thread,
    ) -> Result<(), CompileError> {
        conversions::use_native(&self.workarounds.rewrite(context, module, kernel));
        // After the workarounds, which know only scalars.
        if matches!(self.processor.family, Family::Cdna2 | Family::Cdna3 | Family::Cdna4 | Family::Cdna5) {
            packing::pair_operations(machine, module, kernel, self.fast_math)?;
        }
        growth::cut_long_blocks(&Emitter::new(context, module, kernel), kernel);
        if self.preload {
            // LLVM preloads as many of these as there are user SGPRs for.
            let inreg = context.create_enum_attribute(Attribute::get_named_enum_kind_id("inreg"), 0);
            (0..kernel.count_params().min(MOST_PRELOADED))
                .for_each(|place| kernel.add_attribute(AttributeLoc::Param(place), inreg));
        }
        if self.attributes {
            attributes::set_those_that_hold(context, kernel, &thread.function);
        }
        Ok(())
    }

    fn generate(&self, machine: &Machine, module: &Module<'_>) -> Result<Vec<u8>, CompileError> {
        self.workarounds.generate(machine, module, growth::costly_passes(module))
    }

    fn link(&self, objects: &[&[u8]]) -> Result<Vec<u8>, CompileError> {
        wavefit_amdgpu::link(objects).map_err(CompileError::internal)
    }
}

impl Amdgpu {
    /// The name that the conversion instructions have for an 8-bit float, if they use its encoding.
    fn fp8_name(&self, ty: Scalar) -> Option<&'static str> {
        match (self.processor.fp8?, ty) {
            (Fp8::Ocp, Scalar::F8E4M3) | (Fp8::Fnuz, Scalar::F8E4M3Fnuz) => Some("fp8"),
            (Fp8::Ocp, Scalar::F8E5M2) | (Fp8::Fnuz, Scalar::F8E5M2Fnuz) => Some("bf8"),
            _ => None,
        }
    }
}

impl Isa for Amdgpu {
    fn global_space(&self) -> u16 {
        GLOBAL_SPACE
    }

    fn shared_space(&self) -> Option<u16> {
        Some(SHARED_SPACE)
    }

    fn scope_name(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Block => "workgroup",
            Scope::Device => "agent",
        }
    }

    /// On shared memory, LLVM's are plain instructions, which no race check can tell from a race.
    fn has_atomic_loads(&self, scope: Scope) -> bool {
        scope == Scope::Device
    }

    fn declare_kernel<'c>(&self, context: &'c Context, function: FunctionValue<'c>, thread: &Thread) {
        function.set_call_conventions(KERNEL_CALLING_CONVENTION);
        let threads = thread.block.iter().product::<u32>();
        set_attribute(
            context,
            function,
            "amdgpu-flat-work-group-size",
            &format!("{},{threads}", if thread.may_be_short { 1 } else { threads }),
        );
        if !thread.may_be_short {
            raw::set_block_metadata(context, function, "reqd_work_group_size", thread.block);
        }
        if let Some(waves) = thread.least_waves {
            let waves = waves.min(self.processor.max_waves_per_simd());
            set_attribute(context, function, "amdgpu-waves-per-eu", &waves.to_string());
        }
        if self.fast_math {
            set_attribute(context, function, "denormal-fp-math-f32", "preserve-sign,preserve-sign");
        }
        if self.processor.has_clusters() {
            // No launch uses clusters. Told so, a block need not work its id out from its cluster's.
            set_attribute(context, function, "amdgpu-cluster-dims", "0,0,0");
        }
    }

    fn thread_operation<'c>(
        &self,
        to: &Translator<'_, 'c>,
        op: Op,
        ty: Scalar,
        operands: &[Val<'c>],
    ) -> Option<Val<'c>> {
        let emit = to.emit;
        match op {
            Op::LocalId => {
                Some(emit.known_below(id(emit, "workitem", operands[0]), to.thread.block[immediate(operands[0])]))
            }
            Op::GroupId => Some(id(emit, "workgroup", operands[0])),
            Op::PerLane => {
                let zero = emit.pure_assembly("v_mov_b32 $0, 0", "=v", emit.int_type(32), &[]);
                Some(emit.add(operands[0], emit.resize(zero, ty.bits(), false)))
            }
            Op::Settle => {
                let opaque = emit.pure_assembly("", "=v,0", operands[0].get_type(), operands);
                emit.use_without_code(opaque.as_instruction_value().expect("it is a call"));
                emit.invoke("llvm.amdgcn.sched.barrier", None, &[emit.int(32, 0)]);
                Some(opaque)
            }
            Op::Barrier => {
                barrier(emit);
                None
            }
            Op::WaveBarrier => {
                wave_barrier(emit, "wavefront");
                None
            }
            Op::Stop => {
                // As a second exit, LLVM could move this behind the wave's other lanes, and they could wait for this one.
                emit.inline_assembly("s_endpgm");
                None
            }
            _ => Some(self.wave_operation(to, op, ty, operands)),
        }
    }

    fn multiply<'c>(&self, emit: &Emitter<'_, 'c>, instruction: &Instruction, operands: &[Val<'c>]) -> Vec<Val<'c>> {
        matrices::multiply(emit, instruction, operands)
    }

    fn promise_coarse_memory<'c>(&self, emit: &Emitter<'_, 'c>, update: Val<'c>) {
        // Some chips flush subnormals in an atomic sum, which only fast math allows.
        let flushing = self.fast_math.then_some("amdgpu.ignore.denormal.mode");
        for promise in ["amdgpu.no.fine.grained.memory", "amdgpu.no.remote.memory"].into_iter().chain(flushing) {
            let inst = update.as_instruction_value().expect("an atomic update is an instruction");
            inst.set_metadata(emit.context.metadata_node(&[]), emit.context.get_kind_id(promise))
                .expect("the metadata is a node");
        }
    }

    fn math<'c>(&self, emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>]) -> Val<'c> {
        ocml::call(emit, op, arguments, self.fast_math)
    }

    fn narrow_to_fp8<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, ty: Scalar) -> Option<Val<'c>> {
        let name = format!("llvm.amdgcn.cvt.pk.{}.f32", self.fp8_name(ty)?);
        Some(emit.resize(
            emit.call(&name, emit.int_type(32), &[value, value, emit.int(32, 0), emit.int(1, 0)]),
            8,
            false,
        ))
    }

    fn widen_fp8<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, ty: Scalar) -> Option<Val<'c>> {
        let name = format!("llvm.amdgcn.cvt.f32.{}", self.fp8_name(ty)?);
        Some(emit.call(&name, emit.f32_type(), &[emit.encode(value, 32), emit.int(32, 0)]))
    }
}
