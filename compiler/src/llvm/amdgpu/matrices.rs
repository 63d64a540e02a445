//! MFMA and WMMA, as LLVM's intrinsics take them.

use wavefit_amdgpu::{Family, Fp8, Processor};
use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, InstKind};
use wavefit_ir::matrix::{Instruction, Units};
use wavefit_ir::op::Op;

use crate::llvm::{Emitter, Ty, Val};

/// The registers that a loop of matrix instructions can carry and still have room for all else in 256 VGPRs.
const CARRIED_VGPRS: usize = 192;

pub fn units(processor: &Processor, wave_size: u32) -> Option<Units> {
    Some(match (processor.family, wave_size) {
        (Family::Cdna2, _) => Units::Gfx90a,
        (Family::Cdna3, _) if processor.fp8 == Some(Fp8::Fnuz) => Units::Gfx942,
        (Family::Cdna3, _) => Units::Gfx94Generic,
        (Family::Cdna4, _) => Units::Gfx950,
        (Family::Rdna3 | Family::Rdna35, 32) => Units::Gfx11,
        (Family::Rdna3 | Family::Rdna35, _) => Units::Gfx11Wave64,
        (Family::Rdna4, 32) => Units::Gfx12,
        (Family::Rdna4, _) => Units::Gfx12Wave64,
        (Family::Cdna5, _) => Units::Gfx1250,
        _ => return None,
    })
}

/// Whether some sums need accumulation registers. Given any, LLVM puts every sum there, and copies it for other uses.
pub fn needs_agprs(code: &Function) -> bool {
    code.all_insts().any(|inst| {
        let carried = code.kind(inst).regions().flat_map(|region| &code.regions[region].params);
        carried.map(|&value| code.ty(value).bytes().div_ceil(4)).sum::<usize>() > CARRIED_VGPRS
            && code.walk(&[inst]).any(|own| code.kind(own) == InstKind::Op(Op::MatrixMultiply))
    })
}

pub fn multiply<'c>(emit: &Emitter<'_, 'c>, instruction: &Instruction, operands: &[Val<'c>]) -> Vec<Val<'c>> {
    let ([left, right, addend], name) = (instruction.split(operands), instruction.name);
    let (is_mfma, is_gfx1250) = (name.starts_with("mfma"), instruction.units == [Units::Gfx1250]);
    let ty = factor_type(emit, instruction, is_mfma);
    // Exchanged, as the table's layouts are.
    let [a, b] = [right, left].map(|words| emit.reinterpret(emit.vector(words), ty));
    let (c, yes, no, plain) = (emit.vector(addend), emit.int(1, 1), emit.int(1, 0), emit.int(16, 0));
    let arguments = match instruction.input {
        // No lanes or blocks are broadcast.
        _ if is_mfma => vec![a, b, c, emit.int(32, 0), emit.int(32, 0), emit.int(32, 0)],
        // The factors are signed and the sum wraps. On gfx1250, nothing is negated or kept for the next instruction.
        Scalar::I8 if is_gfx1250 => vec![yes, a, yes, b, c, no, no, no],
        Scalar::I8 => vec![yes, a, yes, b, c, no],
        input if is_gfx1250 && input.is_storage_only() => vec![a, b, plain, c, no, no],
        _ if is_gfx1250 => vec![no, a, no, b, plain, c, no, no],
        _ => vec![a, b, c],
    };
    let overloads = if is_mfma { String::new() } else { format!(".{}.{}", emit.suffix(c.get_type()), emit.suffix(ty)) };
    emit.elements(emit.call(&format!("llvm.amdgcn.{name}{overloads}"), c.get_type(), &arguments))
}

fn factor_type<'c>(emit: &Emitter<'_, 'c>, instruction: &Instruction, is_mfma: bool) -> Ty<'c> {
    let (context, words) = (emit.context, instruction.words() as u32);
    match (instruction.input, words) {
        (Scalar::F16, _) => context.f16_type().vec_type(2 * words).into(),
        // The older instructions are from before LLVM had the type.
        (Scalar::BF16, _) if instruction.depth * instruction.shape[0] == 256 => {
            context.i16_type().vec_type(2 * words).into()
        }
        (Scalar::BF16, _) => context.bf16_type().vec_type(2 * words).into(),
        (Scalar::F32, 1) => emit.f32_type(),
        (Scalar::F32, _) => context.f32_type().vec_type(words).into(),
        (Scalar::F64, _) => emit.f64_type(),
        (_, 1) => emit.int_type(32),
        (_, 2) if is_mfma => emit.int_type(64),
        _ => context.i32_type().vec_type(words).into(),
    }
}
