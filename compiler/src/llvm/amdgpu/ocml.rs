//! Math, through ROCm's `ocml`. It is embedded at build time, because a user's ROCm may have bitcode that our LLVM
//! cannot read.

use inkwell::FloatPredicate;
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use wavefit_ir::op::Op;

use super::Amdgpu;
use crate::CompileError;
use crate::llvm::{self, Emitter, Val};

static OCML: &[u8] = include_bytes!(env!("WAVEFIT_OCML_PATH"));

pub const PREFIX: &str = "__ocml";

pub fn call<'c>(emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>], fast_math: bool) -> Val<'c> {
    let ty = arguments[0].get_type();
    let name = if op == Op::Rem { "fmod" } else { op.spelling() };
    let library = || emit.call(&format!("{PREFIX}_{name}_{}", emit.suffix(ty)), ty, arguments);
    match op {
        // LLVM's own forms of these are as accurate as ocml's, and need no linking.
        Op::Exp | Op::Exp2 | Op::Log | Op::Log2 | Op::Log10 if ty == emit.f32_type() => emit.intrinsic(name, arguments),
        Op::Rsqrt if ty == emit.f32_type() && fast_math => emit.intrinsic("amdgcn.rsq", arguments),
        // ocml loses the sign where these give zero. So near it, where they equal their argument anyway, that is taken.
        Op::Expm1 | Op::Log1p if !fast_math => {
            let tiny = emit.float_like(arguments[0], 2f64.powi(-60));
            emit.select(
                emit.fcmp(FloatPredicate::OLT, emit.intrinsic("fabs", arguments), tiny),
                arguments[0],
                library(),
            )
        }
        _ => library(),
    }
}

impl Amdgpu {
    pub(super) fn link_math<'c>(&self, context: &'c Context, module: &Module<'c>) -> Result<(), CompileError> {
        if llvm::missing_functions(module, PREFIX).next().is_none() {
            return Ok(());
        }
        llvm::link_library(context, module, "the embedded ocml", OCML)?;
        for global in module.get_globals() {
            if let Some(setting) = global.get_name().to_str().ok().and_then(|name| name.strip_prefix("__oclc_")) {
                let value = self
                    .setting(setting)
                    .ok_or_else(|| CompileError::internal(format_args!("ocml asks for `{setting}`")))?;
                global.set_initializer(&global.get_value_type().into_int_type().const_int(value, false));
            }
            global.set_linkage(Linkage::Internal);
        }
        Ok(())
    }

    /// The value of one of the constants by which the library is configured.
    fn setting(&self, name: &str) -> Option<u64> {
        Some(match name {
            "daz_opt" | "unsafe_math_opt" => self.fast_math.into(),
            "correctly_rounded_sqrt32" => (!self.fast_math).into(),
            "finite_only_opt" => 0,
            "wavefrontsize64" => (self.wave_size == 64).into(),
            // ocml asks only whether the chip is gfx9 or later, or one of a few older ones that Wavefit lacks.
            "ISA_version" => u64::from(self.processor.generation()) * 1000 + 3,
            "ABI_version" => u64::from(self.processor.code_object_version()) * 100,
            _ => return None,
        })
    }
}
