//! `mma.sync` and `ldmatrix`.

use wavefit_ir::Scalar;
use wavefit_ir::matrix::{Instruction, Units};

use crate::llvm::{Emitter, Val};

/// The 8-bit floats of sm_89 and sm_90 would need a newer PTX than their drivers may have.
pub fn units(capability: u32) -> Option<Units> {
    match capability {
        ..75 => None,
        75..80 => Some(Units::Sm75),
        80..90 => Some(Units::Sm80),
        90..100 => Some(Units::Sm90),
        _ => Some(Units::Sm100),
    }
}

pub fn multiply<'c>(emit: &Emitter<'_, 'c>, instruction: &Instruction, operands: &[Val<'c>]) -> Vec<Val<'c>> {
    let [left, right, addend] = instruction.split(operands);
    let factor = |&word: &Val<'c>| match instruction.input {
        Scalar::F16 => emit.reinterpret(word, emit.context.f16_type().vec_type(2).into()),
        _ => word,
    };
    let arguments = Vec::from_iter(left.iter().chain(right).map(factor).chain(addend.iter().copied()));
    emit.call_for_several(&format!("llvm.nvvm.{}", instruction.name), addend[0].get_type(), addend.len(), &arguments)
}

pub fn load<'c>(emit: &Emitter<'_, 'c>, row: Val<'c>, transposes: bool) -> Vec<Val<'c>> {
    let name = format!("llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4{}.b16.p3", if transposes { ".trans" } else { "" });
    emit.call_for_several(&name, emit.int_type(32), 4, &[row])
}
