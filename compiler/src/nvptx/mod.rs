//! The NVIDIA back end. Its image is PTX, which the driver compiles for the GPU at hand.

mod libdevice;
mod places;

use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::targets::{FileType, InitializationConfig, Target};
use inkwell::values::{FunctionValue, InstructionOpcode};
use wavefit_ir::Scalar;
use wavefit_ir::op::Op;
use wavefit_ir::plan::Variant;
use wavefit_targets::nvidia_block;

use crate::llvm::raw::set_attribute;
use crate::llvm::{Emitter, Machine, MachineKey, Val};
use crate::lower::{Backend, Scope, Thread, Voting};
use crate::toolchain::{PIPELINE, Profile, Toolchain};
use crate::{CompileError, Options};

const KERNEL_CALLING_CONVENTION: u32 = 71;
const LANES: u32 = 32;
/// The last line of the header that every PTX module starts with.
const HEADER_END: &str = ".address_size 64\n";

#[derive(Debug)]
pub struct Nvptx {
    capability: u32,
    fast_math: bool,
}

fn special_register<'c>(emit: &Emitter<'_, 'c>, name: &str, axis: usize) -> Val<'c> {
    emit.call(&format!("llvm.nvvm.read.ptx.sreg.{name}.{}", ['x', 'y', 'z'][axis]), emit.int_type(32), &[])
}

/// Of these, lanes that a block lacks or that have ended are not waited for.
fn whole_warp<'c>(emit: &Emitter<'_, 'c>) -> Val<'c> {
    emit.int(32, u64::MAX)
}

/// `shfl.sync`, among the `members`.
fn shuffle<'c>(emit: &Emitter<'_, 'c>, mode: &str, members: Val<'c>, value: Val<'c>, lane: Val<'c>) -> Val<'c> {
    let limit = if mode == "up" { 0 } else { u64::from(LANES) - 1 };
    let name = format!("llvm.nvvm.shfl.sync.{mode}.i32");
    emit.by_words([value], |[word]| emit.call(&name, emit.int_type(32), &[members, word, lane, emit.int(32, limit)]))
}

impl Nvptx {
    pub fn new(capability: u32, options: &Options) -> Self {
        Nvptx { capability, fast_math: options.fast_math }
    }

    /// The oldest that knows the architecture and the 8-bit floats, since a driver refuses any newer than its own.
    fn ptx_version(&self) -> u32 {
        match self.capability {
            ..=90 => 78,
            100 | 120 => 87,
            _ => 88,
        }
    }

    /// The name that the conversion instructions have for a pair of these, if they have one.
    fn fp8_name(&self, ty: Scalar) -> Option<&'static str> {
        match ty {
            _ if self.capability < 90 => None,
            Scalar::F8E4M3 => Some("e4m3x2"),
            Scalar::F8E5M2 => Some("e5m2x2"),
            _ => None,
        }
    }
}

impl Toolchain for Nvptx {
    fn profile(&self) -> Profile {
        // Four schedulers in each of an H100's multiprocessors, and the limit on shared memory that is not dynamic.
        Profile {
            lanes: 132 * 4 * u64::from(LANES),
            shared_bytes: 48 << 10,
            short_blocks: false,
            aligns_accesses: true,
        }
    }

    fn machine_key(&self) -> MachineKey {
        MachineKey {
            triple: "nvptx64-nvidia-cuda".into(),
            processor: format!("sm_{}", self.capability),
            features: format!("+ptx{}", self.ptx_version()),
        }
    }

    fn initialize(&self) {
        Target::initialize_nvptx(&InitializationConfig::default());
    }

    fn outside_inputs(&self) -> Option<wavefit_cache::Key> {
        libdevice::digest()
    }

    fn complete_module<'c>(&self, context: &'c Context, module: &Module<'c>) -> Result<(), CompileError> {
        libdevice::link(context, module, self.fast_math)
    }

    fn optimize(&self, machine: &Machine, module: &Module<'_>) -> Result<(), CompileError> {
        let unroll = "function(loop-unroll<O2;partial;runtime>,instcombine<no-verify-fixpoint>,infer-alignment)";
        machine.optimize(module, &format!("nvvm-reflect,{PIPELINE},{unroll},globaldce"))
    }

    fn complete_kernel<'c>(
        &self,
        _: &Machine,
        _: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
    ) -> Result<(), CompileError> {
        // Variants are joined as text, so no two may have a name in common.
        for (number, global) in module.get_globals().enumerate() {
            global.set_name(&format!("{}${number}", kernel.get_name().to_string_lossy()));
        }
        Ok(())
    }

    fn generate(&self, machine: &Machine, module: &Module<'_>) -> Result<Vec<u8>, CompileError> {
        machine.generate(module, FileType::Assembly)
    }

    fn link(&self, objects: &[&[u8]]) -> Result<Vec<u8>, CompileError> {
        let mut image = objects[0].to_vec();
        for object in &objects[1..] {
            let body = str::from_utf8(object).ok().and_then(|text| text.split_once(HEADER_END));
            image.extend(body.ok_or_else(|| CompileError::internal("PTX with no header"))?.1.bytes());
        }
        Ok(image)
    }
}

impl Backend for Nvptx {
    fn global_space(&self) -> u16 {
        1
    }

    fn shared_space(&self) -> u16 {
        3
    }

    fn scope_name(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Block => "block",
            Scope::Device => "device",
        }
    }

    fn wave_size(&self) -> Option<u32> {
        Some(LANES)
    }

    fn looks_before_extremes(&self) -> bool {
        true
    }

    fn unrolls_loops(&self) -> bool {
        true
    }

    /// Every architecture has this much for each 256 of the threads that it runs at once, or nearly.
    fn spare_shared_bytes(&self) -> u32 {
        16 << 10
    }

    fn aligns_accesses(&self) -> bool {
        true
    }

    fn declare_kernel<'c>(&self, context: &'c Context, function: FunctionValue<'c>, variant: Variant) {
        function.set_call_conventions(KERNEL_CALLING_CONVENTION);
        let [x, y, z] = nvidia_block(variant.block);
        set_attribute(context, function, "nvvm.reqntid", &format!("{x},{y},{z}"));
        if self.fast_math {
            set_attribute(context, function, "denormal-fp-math-f32", "preserve-sign,preserve-sign");
        }
    }

    fn thread_id<'c>(&self, emit: &Emitter<'_, 'c>, axis: usize) -> Val<'c> {
        special_register(emit, "tid", axis)
    }

    fn place_in_block<'c>(&self, emit: &Emitter<'_, 'c>, axis: usize, block: [u32; 3]) -> Val<'c> {
        let launched = nvidia_block(block);
        let id = |axis: usize| emit.known_below(self.thread_id(emit, axis), launched[axis]);
        match axis {
            1 if launched != block => emit.urem(id(1), emit.int(32, block[1].into())),
            2 if launched != block => emit.udiv(id(1), emit.int(32, block[1].into())),
            _ => id(axis),
        }
    }

    fn block_id<'c>(&self, emit: &Emitter<'_, 'c>, axis: usize) -> Val<'c> {
        special_register(emit, "ctaid", axis)
    }

    fn barrier(&self, emit: &Emitter<'_, '_>) {
        emit.invoke("llvm.nvvm.barrier.cta.sync.aligned.all", None, &[emit.int(32, 0)]);
    }

    fn stop(&self, emit: &Emitter<'_, '_>) {
        emit.inline_assembly("exit;");
    }

    /// Hides that the array is constant. NVIDIA's assembler would move such a load back past the barriers.
    fn early_address<'c>(&self, emit: &Emitter<'_, 'c>, pointer: Val<'c>) -> Val<'c> {
        emit.pure_assembly("mov.b64 $0, $1;", "=l,l", pointer.get_type(), &[pointer])
    }

    fn math<'c>(&self, emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>]) -> Val<'c> {
        libdevice::call(emit, op, arguments, self.fast_math)
    }

    fn narrow_to_fp8<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, ty: Scalar) -> Option<Val<'c>> {
        let text = format!("cvt.rn.satfinite.{}.f32 $0, $1, $1;", self.fp8_name(ty)?);
        Some(emit.resize(emit.pure_assembly(&text, "=h,f", emit.int_type(16), &[value]), 8, false))
    }

    fn widen_fp8<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, ty: Scalar) -> Option<Val<'c>> {
        let text = format!("cvt.rn.f16x2.{} $0, $1;", self.fp8_name(ty)?);
        let pair = emit.pure_assembly(&text, "=r,h", emit.int_type(32), &[emit.encode(value, 16)]);
        Some(emit.cast(InstructionOpcode::FPExt, emit.decode(pair, emit.context.f16_type().into()), emit.f32_type()))
    }

    /// The other conversions give the least integer for a NaN.
    fn saturate<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, from: Scalar, to: Scalar) -> Option<Val<'c>> {
        let name = if to.is_signed() { "llvm.nvvm.f2i.rz" } else { "llvm.nvvm.f2ui.rz" };
        (from == Scalar::F32 && to.bits() == 32).then(|| emit.call(name, emit.int_type(32), &[value]))
    }

    fn wave_shift_up<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, distance: Val<'c>, _: Thread<'c>) -> Val<'c> {
        shuffle(emit, "up", whole_warp(emit), value, distance)
    }

    fn wave_shuffle<'c>(&self, emit: &Emitter<'_, 'c>, value: Val<'c>, lane: Val<'c>, _: Thread<'c>) -> Val<'c> {
        shuffle(emit, "idx", whole_warp(emit), value, lane)
    }

    fn wave_ballot<'c>(&self, emit: &Emitter<'_, 'c>, condition: Val<'c>) -> Val<'c> {
        self.ballot(emit, whole_warp(emit), condition)
    }

    fn voting(&self) -> Option<&dyn Voting> {
        Some(self)
    }
}

impl Voting for Nvptx {
    fn present<'c>(&self, emit: &Emitter<'_, 'c>) -> Val<'c> {
        emit.call("llvm.nvvm.activemask", emit.int_type(32), &[])
    }

    fn ballot<'c>(&self, emit: &Emitter<'_, 'c>, present: Val<'c>, condition: Val<'c>) -> Val<'c> {
        emit.call("llvm.nvvm.vote.ballot.sync", emit.int_type(32), &[present, condition])
    }

    fn count_below<'c>(&self, emit: &Emitter<'_, 'c>, bits: Val<'c>) -> Val<'c> {
        let lower = emit.call("llvm.nvvm.read.ptx.sreg.lanemask.lt", emit.int_type(32), &[]);
        emit.intrinsic("ctpop", &[emit.and(bits, lower)])
    }

    fn of_first<'c>(&self, emit: &Emitter<'_, 'c>, present: Val<'c>, value: Val<'c>) -> Val<'c> {
        shuffle(emit, "idx", present, value, emit.intrinsic("cttz", &[present, emit.int(1, 1)]))
    }
}
