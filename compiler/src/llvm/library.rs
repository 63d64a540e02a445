//! Links a library's bitcode. Only the functions that a kernel calls are read, and they are always inlined.

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::values::FunctionValue;

use super::raw;
use crate::CompileError;

/// The functions that a module calls and lacks, whose names start with `prefix`.
pub fn missing_functions<'c>(module: &Module<'c>, prefix: &str) -> impl Iterator<Item = FunctionValue<'c>> {
    module.get_functions().filter(move |function| {
        function.count_basic_blocks() == 0 && function.get_name().to_bytes().starts_with(prefix.as_bytes())
    })
}

pub fn link_library<'c>(
    context: &'c Context,
    module: &Module<'c>,
    name: &str,
    bitcode: &'static [u8],
) -> Result<(), CompileError> {
    let library =
        raw::lazy_module(context, bitcode).ok_or_else(|| CompileError::llvm(format_args!("it cannot read {name}")))?;
    library.set_data_layout(&module.get_data_layout());
    library.set_triple(&module.get_triple());
    link_inlined(context, module, library)
}

pub fn link_inlined<'c>(context: &'c Context, module: &Module<'c>, library: Module<'c>) -> Result<(), CompileError> {
    let defined = || module.get_functions().filter(|function| function.count_basic_blocks() > 0);
    let kernels: Vec<_> = defined().collect();
    raw::link_only_if_called(&library);
    module.link_in_module(library).map_err(CompileError::llvm)?;

    for function in defined().filter(|function| !kernels.contains(function)) {
        function.set_linkage(Linkage::Internal);
        for name in ["target-features", "target-cpu", "tune-cpu"] {
            function.remove_string_attribute(AttributeLoc::Function, name);
        }
        for name in ["noinline", "optnone"] {
            function.remove_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id(name));
        }
        function.add_attribute(
            AttributeLoc::Function,
            context.create_enum_attribute(Attribute::get_named_enum_kind_id("alwaysinline"), 0),
        );
    }
    Ok(())
}
