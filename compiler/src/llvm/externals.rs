//! Links the user's own bitcode into a kernel that calls it.

use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use wavefit_ir::external::Externals;

use super::{library, raw};
use crate::CompileError;

/// The flag by which a library would choose the format of the whole code object.
const VERSION_FLAG: &str = "amdhsa_code_object_version";

fn architecture(module: &Module<'_>) -> String {
    module.get_triple().as_str().to_string_lossy().split('-').next().unwrap_or_default().into()
}

fn unfit(message: String) -> CompileError {
    CompileError::External { message }
}

pub fn link_externals<'c>(
    context: &'c Context,
    module: &Module<'c>,
    externals: &Externals,
) -> Result<(), CompileError> {
    let (all, wanted) = (context.create_module("externals"), architecture(module));
    all.set_triple(&module.get_triple());
    all.set_data_layout(&module.get_data_layout());
    for (name, bitcode) in &externals.libraries {
        let unreadable = |why: inkwell::support::LLVMString| {
            unfit(format!("LLVM cannot read {name}: {}", why.to_string_lossy().trim()))
        };
        let library = raw::read_module(context, bitcode)
            .ok_or_else(|| unfit(format!("{name} is no bitcode that LLVM can read")))?;
        if ["", &wanted].contains(&architecture(&library).as_str()) {
            library.verify().map_err(unreadable)?;
            library.strip_debug_info();
            raw::rename_flag(context, &library, VERSION_FLAG, "unused_code_object_version");
            library.set_triple(&module.get_triple());
            library.set_data_layout(&module.get_data_layout());
            all.link_in_module(library)
                .map_err(|why| unfit(format!("{name} cannot be linked: {}", why.to_string_lossy())))?;
        }
    }
    for symbol in externals.functions.iter().map(|own| &own.symbol) {
        let Some(declared) = module.get_function(symbol) else { continue };
        let defined = all.get_function(symbol).filter(|own| own.count_basic_blocks() > 0);
        let defined =
            defined.ok_or_else(|| unfit(format!("no bitcode that is linked for {wanted} defines `{symbol}`")))?;
        if declared.get_type() != defined.get_type() || defined.get_call_conventions() != 0 {
            let [declared, defined] = [declared, defined].map(|own| own.get_type().print_to_string().to_string());
            return Err(unfit(format!(
                "`{symbol}` is declared as a C function `{declared}`, but the bitcode has `{defined}`"
            )));
        }
        defined.set_linkage(Linkage::External);
    }
    // Each variant gets its own copy of what is used, and several share a code object.
    let is_data = |global: &inkwell::values::GlobalValue<'_>| {
        !global.is_declaration() && !global.get_name().to_bytes().starts_with(b"llvm.")
    };
    all.get_globals().filter(is_data).for_each(|global| global.set_linkage(Linkage::Internal));
    library::link_inlined(context, module, all)
}

/// Refuses what the user's bitcode still calls, for a target whose image must be whole.
pub fn check_defined(module: &Module<'_>) -> Result<(), CompileError> {
    let names =
        library::missing_functions(module, "").map(|function| function.get_name().to_string_lossy().into_owned());
    let variables = module.get_globals().filter(|global| global.is_declaration());
    let mut names = names.chain(variables.map(|global| global.get_name().to_string_lossy().into_owned()));
    match names.find(|name| !name.starts_with("llvm.")) {
        Some(name) => Err(unfit(format!("the linked bitcode uses `{name}`, and does not define it"))),
        None => Ok(()),
    }
}
