//! The AMDGPU back end.

mod attributes;
mod conversions;
mod defects;
mod ocml;
mod packing;
mod spirv;
mod wave;

pub use spirv::Spirv;

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::{FlagBehavior, Module};
use inkwell::targets::FileType;
use inkwell::values::{BasicValue, FunctionValue};
use wavefit_amdgpu::{Family, Fp8, Processor, Target};
use wavefit_ir::Scalar;
use wavefit_ir::op::Op;
use wavefit_ir::plan::Variant;

use crate::llvm::raw::{self, Ordering, set_attribute};
use crate::llvm::{Emitter, Machine, MachineKey, Val};
use crate::lower::{Backend, Combine, Scope, Thread, Voting};
use crate::toolchain::{PIPELINE, Profile, Toolchain};
use crate::{CompileError, Options};

const KERNEL_CALLING_CONVENTION: u32 = 91;
const SHARED_SPACE: u16 = 3;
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
}

/// `workitem` or `workgroup` along an axis.
fn id<'c>(emit: &Emitter<'_, 'c>, of: &str, axis: usize) -> Val<'c> {
    emit.call(&format!("llvm.amdgcn.{of}.id.{}", ['x', 'y', 'z'][axis]), emit.int_type(32), &[])
}

fn barrier(emit: &Emitter<'_, '_>) {
    emit.fence(Ordering::LLVMAtomicOrderingRelease, "workgroup");
    emit.invoke("llvm.amdgcn.s.barrier", None, &[]);
    emit.fence(Ordering::LLVMAtomicOrderingAcquire, "workgroup");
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
        }
    }
}

impl Toolchain for Amdgpu {
    fn profile(&self) -> Profile {
        let lanes = u64::from(self.processor.typical_simds() * self.wave_size);
        Profile { lanes, shared_bytes: self.processor.lds_bytes(), short_blocks: true, aligns_accesses: false }
    }

    fn initialize(&self) {
        wavefit_amdgpu::llvm::initialize();
    }

    fn machine_key(&self) -> MachineKey {
        let stated = self.target.features().map(|(name, on)| format!(",{}{name}", if on { '+' } else { '-' }));
        MachineKey {
            triple: wavefit_amdgpu::llvm::TRIPLE.to_string_lossy().into_owned(),
            processor: self.processor.name.into(),
            features: format!(
                "+wavefrontsize{},{}{}",
                self.wave_size,
                defects::AVOIDED_FEATURES,
                stated.collect::<String>()
            ),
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
        machine.optimize(module, &format!("{PIPELINE},function(infer-alignment)"))
    }

    fn complete_kernel<'c>(
        &self,
        machine: &Machine,
        context: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
    ) -> Result<(), CompileError> {
        let emit = Emitter::new(context, module, kernel);
        conversions::use_native(&emit, kernel);
        defects::avoid(&emit, kernel, self.processor.generation(), self.wave_size);
        // After the workarounds, which know only scalars.
        if matches!(self.processor.family, Family::Cdna2 | Family::Cdna3 | Family::Cdna4 | Family::Cdna5) {
            packing::pair_operations(machine, module, kernel, self.fast_math)?;
        }
        if self.preload {
            // LLVM preloads as many of these as there are user SGPRs for.
            let inreg = context.create_enum_attribute(Attribute::get_named_enum_kind_id("inreg"), 0);
            (0..kernel.count_params().min(MOST_PRELOADED))
                .for_each(|place| kernel.add_attribute(AttributeLoc::Param(place), inreg));
        }
        if self.attributes {
            attributes::set_those_that_hold(context, kernel);
        }
        Ok(())
    }

    fn generate(&self, machine: &Machine, module: &Module<'_>) -> Result<Vec<u8>, CompileError> {
        machine.generate(module, FileType::Object)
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

impl Backend for Amdgpu {
    fn global_space(&self) -> u16 {
        1
    }

    fn shared_space(&self) -> u16 {
        SHARED_SPACE
    }

    fn scope_name(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Block => "workgroup",
            Scope::Device => "agent",
        }
    }

    fn wave_size(&self) -> Option<u32> {
        Some(self.wave_size)
    }

    fn declare_kernel<'c>(&self, context: &'c Context, function: FunctionValue<'c>, variant: Variant) {
        function.set_call_conventions(KERNEL_CALLING_CONVENTION);
        let threads = variant.threads();
        set_attribute(
            context,
            function,
            "amdgpu-flat-work-group-size",
            &format!("{},{threads}", if variant.short { 1 } else { threads }),
        );
        if !variant.short {
            raw::set_block_metadata(context, function, "reqd_work_group_size", variant.block);
        }
        if self.fast_math {
            set_attribute(context, function, "denormal-fp-math-f32", "preserve-sign,preserve-sign");
        }
        if self.processor.has_clusters() {
            // No launch uses clusters. Told so, a block need not work its id out from its cluster's.
            set_attribute(context, function, "amdgpu-cluster-dims", "0,0,0");
        }
    }

    fn thread_id<'c>(&self, emit: &Emitter<'_, 'c>, axis: usize) -> Val<'c> {
        id(emit, "workitem", axis)
    }

    fn block_id<'c>(&self, emit: &Emitter<'_, 'c>, axis: usize) -> Val<'c> {
        id(emit, "workgroup", axis)
    }

    fn barrier(&self, emit: &Emitter<'_, '_>) {
        barrier(emit);
    }

    fn stop(&self, emit: &Emitter<'_, '_>) {
        // As a second exit, LLVM could move this behind the wave's other lanes, and they could wait for this one.
        emit.inline_assembly("s_endpgm");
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

    fn computed_offset<'c>(&self, emit: &Emitter<'_, 'c>, bytes: Val<'c>) -> Val<'c> {
        if self.processor.family == Family::Cdna5 { defects::keep_scaling_apart(emit, bytes) } else { bytes }
    }

    fn lone_address<'c>(&self, emit: &Emitter<'_, 'c>, pointer: Val<'c>) -> Val<'c> {
        // LLVM would combine the lanes of an atomic on a uniform address, though there is only one.
        let zero = emit.pure_assembly("v_mov_b32 $0, 0", "=v", emit.int_type(32), &[]);
        emit.offset(emit.int_type(8), pointer, emit.resize(zero, 64, false))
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

    fn voting(&self) -> Option<&dyn Voting> {
        Some(self)
    }

    fn wave_scan<'c>(
        &self,
        emit: &Emitter<'_, 'c>,
        value: Val<'c>,
        identity: Val<'c>,
        combine: Combine<'_, 'c>,
        _: Thread<'c>,
    ) -> Val<'c> {
        self.scan(emit, value, identity, combine)
    }

    fn wave_broadcast<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, lane: Val<'c>, _: Thread<'c>) -> Val<'c> {
        wave::read_lane(emit, value, lane)
    }

    fn wave_shuffle<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, lane: Val<'c>, thread: Thread<'c>) -> Val<'c> {
        self.shuffle(emit, value, lane, thread)
    }

    fn wave_ballot<'c>(&self, emit: &Emitter<'_, 'c>, condition: Val<'c>) -> Val<'c> {
        emit.call(&format!("llvm.amdgcn.ballot.i{}", self.wave_size), emit.int_type(self.wave_size), &[condition])
    }
}
