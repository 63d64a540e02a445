//! Math, through ROCm's `ocml`. It is embedded at build time, because a user's ROCm may have bitcode that our LLVM
//! cannot read. Only the functions that a kernel calls are read, and they are always inlined.

use inkwell::FloatPredicate;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use wavefit_ir::op::Op;

use super::Amdgpu;
use crate::CompileError;
use crate::llvm::{Emitter, Val, raw};

static OCML: &[u8] = include_bytes!(env!("WAVEFIT_OCML_PATH"));

const PREFIX: &str = "__ocml";

impl Amdgpu {
    pub(super) fn call_math<'c>(&self, emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>]) -> Val<'c> {
        let ty = arguments[0].get_type();
        let name = if op == Op::Rem { "fmod" } else { op.spelling() };
        let library = || emit.call(&format!("{PREFIX}_{name}_{}", emit.suffix(ty)), ty, arguments);
        match op {
            // LLVM's own forms of these are as accurate as ocml's, and need no linking.
            Op::Exp | Op::Exp2 | Op::Log | Op::Log2 | Op::Log10 if ty == emit.f32_type() => {
                emit.intrinsic(name, arguments)
            }
            Op::Rsqrt if ty == emit.f32_type() && self.fast_math => emit.intrinsic("amdgcn.rsq", arguments),
            // ocml loses the sign where these give zero. So near it, where they equal their argument anyway, that is taken.
            Op::Expm1 | Op::Log1p if !self.fast_math => {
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

    pub(super) fn link_math<'c>(&self, context: &'c Context, module: &Module<'c>) -> Result<(), CompileError> {
        let is_math = |name: &std::ffi::CStr| name.to_bytes().starts_with(PREFIX.as_bytes());
        if !module.get_functions().any(|function| function.count_basic_blocks() == 0 && is_math(function.get_name())) {
            return Ok(());
        }
        let kernels: Vec<_> = module.get_functions().filter(|function| function.count_basic_blocks() > 0).collect();
        let library =
            raw::lazy_module(context, OCML).ok_or_else(|| CompileError::llvm("it cannot read the embedded ocml"))?;
        library.set_data_layout(&module.get_data_layout());
        module.link_in_module(library).map_err(CompileError::llvm)?;

        for function in
            module.get_functions().filter(|function| function.count_basic_blocks() > 0 && !kernels.contains(function))
        {
            function.set_linkage(Linkage::Internal);
            function.remove_string_attribute(AttributeLoc::Function, "target-features");
            function.remove_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id("noinline"));
            function.add_attribute(
                AttributeLoc::Function,
                context.create_enum_attribute(Attribute::get_named_enum_kind_id("alwaysinline"), 0),
            );
        }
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
