//! Math, through NVIDIA's `libdevice`. It is embedded if the build finds it, and else looked for when it is needed.

use std::sync::OnceLock;

use inkwell::context::Context;
use inkwell::module::{FlagBehavior, Module};
use wavefit_cache::{Key, KeyBuilder};
use wavefit_ir::op::Op;

use super::places;
use crate::CompileError;
use crate::llvm::{self, Emitter, Val};

/// Empty if the build found none.
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libdevice.bc"));

const PREFIX: &str = "__nv_";

/// The library on this machine, with its digest.
fn installed() -> Option<&'static (Vec<u8>, Key)> {
    static FOUND: OnceLock<Option<(Vec<u8>, Key)>> = OnceLock::new();
    let read = || {
        let bitcode = places::libdevice().into_iter().find_map(|path| std::fs::read(path).ok())?;
        let digest = KeyBuilder::new().field(&bitcode).build();
        Some((bitcode, digest))
    };
    EMBEDDED.is_empty().then(|| FOUND.get_or_init(read).as_ref())?
}

pub fn digest() -> Option<Key> {
    installed().map(|&(_, digest)| digest)
}

pub fn call<'c>(emit: &Emitter<'_, 'c>, op: Op, arguments: &[Val<'c>], fast_math: bool) -> Val<'c> {
    let ty = arguments[0].get_type();
    let (name, is_f32) = (if op == Op::Rem { "fmod" } else { op.spelling() }, ty == emit.f32_type());
    // The quick sine and cosine are left out: their error grows with the argument.
    let is_quick = fast_math && is_f32 && matches!(op, Op::Exp | Op::Log | Op::Log2 | Op::Log10);
    emit.call(
        &format!("{PREFIX}{}{name}{}", if is_quick { "fast_" } else { "" }, if is_f32 { "f" } else { "" }),
        ty,
        arguments,
    )
}

pub fn link<'c>(context: &'c Context, module: &Module<'c>, fast_math: bool) -> Result<(), CompileError> {
    if llvm::missing_functions(module, PREFIX).next().is_none() {
        return Ok(());
    }
    let bitcode = installed().map_or(EMBEDDED, |(bitcode, _)| bitcode);
    if bitcode.is_empty() {
        let tried: Vec<_> = places::libdevice().iter().map(|path| path.display().to_string()).collect();
        return Err(CompileError::NoLibdevice { tried });
    }
    let flushes = context.i32_type().const_int(fast_math.into(), false);
    module.add_basic_value_flag("nvvm-reflect-ftz", FlagBehavior::Override, flushes);
    let precise = context.i32_type().const_int((!fast_math).into(), false);
    module.add_basic_value_flag("nvvm-reflect-prec-sqrt", FlagBehavior::Override, precise);
    llvm::link_library(context, module, "libdevice", bitcode)
}
