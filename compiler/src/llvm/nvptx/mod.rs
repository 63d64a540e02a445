//! The NVIDIA back end. Its image is PTX, which the driver compiles for the GPU at hand.

mod additions;
mod libdevice;
mod matrices;
mod places;

use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::targets::{FileType, InitializationConfig, Target};
use inkwell::values::{FunctionValue, InstructionOpcode};
use wavefit_ir::Scalar;
use wavefit_ir::matrix::Instruction;
use wavefit_ir::op::Op;
use wavefit_targets::{Kind, nvidia_block};

use crate::llvm::defects::Workarounds;
use crate::llvm::raw::set_attribute;
use crate::llvm::target::{self, PIPELINE};
use crate::llvm::translate::{Isa, Scope, Translator, immediate};
use crate::llvm::{Emitter, Machine, MachineKey, Val};
use crate::thread::Thread;
use crate::traits::{Scans, Traits};
use crate::{CompileError, Options};

const KERNEL_CALLING_CONVENTION: u32 = 71;
const LANES: u32 = 32;
/// The last line of the header that every PTX module starts with.
const HEADER_END: &str = ".address_size 64\n";

#[derive(Debug)]
pub struct Nvptx {
    capability: u32,
    fast_math: bool,
    workarounds: Workarounds,
}

fn special_register<'c>(emit: &Emitter<'_, 'c>, name: &str, axis: usize) -> Val<'c> {
    emit.call(&format!("llvm.nvvm.read.ptx.sreg.{name}.{}", ['x', 'y', 'z'][axis]), emit.int_type(32), &[])
}

/// The thread's place in a block of this shape, which the hardware may have launched in another.
fn local_id<'c>(emit: &Emitter<'_, 'c>, axis: usize, block: [u32; 3]) -> Val<'c> {
    let launched = nvidia_block(block);
    let id = |axis: usize| emit.known_below(special_register(emit, "tid", axis), launched[axis]);
    match axis {
        1 if launched != block => emit.urem(id(1), emit.int(32, block[1].into())),
        2 if launched != block => emit.udiv(id(1), emit.int(32, block[1].into())),
        _ => id(axis),
    }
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
        let workarounds = Workarounds::new(Kind::Nvidia(capability), options);
        Nvptx { capability, fast_math: options.fast_math, workarounds }
    }

    /// The oldest that knows the architecture, 8-bit floats and wide atomics, since a driver refuses any newer than its own.
    fn ptx_version(&self) -> u32 {
        match self.capability {
            ..90 => 78,
            90 => 81,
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

impl target::Target for Nvptx {
    fn traits(&self) -> Traits {
        Traits {
            // Four schedulers in each of an H100's multiprocessors.
            resident_threads: 132 * 4 * u64::from(LANES),
            wave_size: Some(LANES),
            // The limit on shared memory that is not dynamic.
            shared_bytes: 48 << 10,
            // Every architecture has this much for each 256 of the threads that it runs at once, or nearly.
            spare_shared_bytes: 16 << 10,
            private_bytes: 512 << 10,
            aligns_accesses: true,
            // LLVM writes out too few loops here for private arrays to become registers.
            unrolled_operations: 800,
            scans: Scans::Shifts,
            votes: true,
            swaps_for_extremes: true,
            adds_vectors: self.capability >= 90,
            stalls_early_stores: true,
            prefetches: true,
            matrix_units: matrices::units(self.capability),
            loads_matrices: matrices::units(self.capability).is_some(),
            copies_async: self.capability >= 80,
            ..Traits::GPU
        }
    }

    fn workarounds(&self) -> &Workarounds {
        &self.workarounds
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

    /// PTX's names have only ASCII's letters and digits, and `_`.
    fn symbol(&self, name: &str) -> String {
        let spell = |letter: char| match letter {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '_' => letter.to_string(),
            _ => format!("_u{:04x}", u32::from(letter)),
        };
        name.chars().map(spell).collect()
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
        context: &'c Context,
        module: &Module<'c>,
        kernel: FunctionValue<'c>,
        _: &Thread,
    ) -> Result<(), CompileError> {
        self.workarounds.rewrite(context, module, kernel);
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

impl Isa for Nvptx {
    fn global_space(&self) -> u16 {
        1
    }

    fn shared_space(&self) -> Option<u16> {
        Some(3)
    }

    fn scope_name(&self, scope: Scope) -> &'static str {
        match scope {
            Scope::Block => "block",
            Scope::Device => "device",
        }
    }

    fn declare_kernel<'c>(&self, context: &'c Context, function: FunctionValue<'c>, thread: &Thread) {
        function.set_call_conventions(KERNEL_CALLING_CONVENTION);
        let [x, y, z] = nvidia_block(thread.block);
        set_attribute(context, function, "nvvm.reqntid", &format!("{x},{y},{z}"));
        if let Some(waves) = thread.least_waves {
            // A multiprocessor has four schedulers, and every architecture runs 1,024 threads on one.
            let blocks = (4 * LANES * waves.min(8)).div_ceil(x * y * z);
            set_attribute(context, function, "nvvm.minctasm", &blocks.to_string());
        }
        if self.fast_math {
            set_attribute(context, function, "denormal-fp-math-f32", "preserve-sign,preserve-sign");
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
        let word = |place: usize| emit.resize(operands[place], 32, false);
        let ballot = |lanes, condition| {
            emit.resize(emit.call("llvm.nvvm.vote.ballot.sync", emit.int_type(32), &[lanes, condition]), 64, false)
        };
        Some(match op {
            Op::LocalId => local_id(emit, immediate(operands[0]), to.thread.block),
            Op::GroupId => special_register(emit, "ctaid", immediate(operands[0])),
            Op::WaveBallot => ballot(whole_warp(emit), operands[0]),
            Op::WaveShiftUp => shuffle(emit, "up", whole_warp(emit), operands[0], operands[1]),
            Op::WavePermute | Op::WaveBroadcast => shuffle(emit, "idx", whole_warp(emit), operands[0], operands[1]),
            Op::ActiveLanes => emit.resize(emit.call("llvm.nvvm.activemask", emit.int_type(32), &[]), 64, false),
            Op::Vote => ballot(word(0), operands[1]),
            Op::FirstLane => {
                shuffle(emit, "idx", word(0), operands[1], emit.intrinsic("cttz", &[word(0), emit.int(1, 1)]))
            }
            Op::LanesBelow => {
                let lower = emit.call("llvm.nvvm.read.ptx.sreg.lanemask.lt", emit.int_type(32), &[]);
                emit.intrinsic("ctpop", &[emit.and(word(0), lower)])
            }
            Op::Barrier => return emit.invoke("llvm.nvvm.barrier.cta.sync.aligned.all", None, &[emit.int(32, 0)]),
            Op::WaveBarrier => return emit.invoke("llvm.nvvm.bar.warp.sync", None, &[whole_warp(emit)]),
            Op::Stop => {
                emit.inline_assembly("exit;");
                return None;
            }
            _ => unreachable!("the traits rule `{}` out", op.spelling()),
        })
    }

    fn multiply<'c>(&self, emit: &Emitter<'_, 'c>, instruction: &Instruction, operands: &[Val<'c>]) -> Vec<Val<'c>> {
        matrices::multiply(emit, instruction, operands)
    }

    fn add_wide<'c>(&self, emit: &Emitter<'_, 'c>, first: Val<'c>, values: &[Val<'c>]) {
        additions::add_wide(emit, first, values);
    }

    fn start_copy<'c>(&self, emit: &Emitter<'_, 'c>, to: Val<'c>, from: Val<'c>) {
        emit.invoke("llvm.nvvm.cp.async.cg.shared.global.16", None, &[to, from]);
    }

    fn finish_copies(&self, emit: &Emitter<'_, '_>) {
        emit.invoke("llvm.nvvm.cp.async.wait.all", None, &[]);
    }

    fn load_matrices<'c>(&self, emit: &Emitter<'_, 'c>, row: Val<'c>, transposes: bool) -> Vec<Val<'c>> {
        matrices::load(emit, row, transposes)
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
}
