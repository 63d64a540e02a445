//! Line tables, by which an address in a kernel's code leads back to an instruction of the IR.

use inkwell::debug_info::{AsDIScope, DIFlags, DIFlagsConstants, DWARFEmissionKind, DWARFSourceLanguage};
use inkwell::module::FlagBehavior;
use wavefit_ir::function::InstId;

use super::Emitter;

impl Emitter<'_, '_> {
    /// Has a line table made for the function. It changes no code.
    pub fn start_lines(&self) {
        for (name, value) in [("Debug Info Version", 3), ("Dwarf Version", 4)] {
            self.module.add_basic_value_flag(name, FlagBehavior::Warning, self.int(32, value));
        }
        let (language, kind) = (DWARFSourceLanguage::C, DWARFEmissionKind::LineTablesOnly);
        let (debug, unit) = self
            .module
            .create_debug_info_builder(true, language, "ir", "", "", true, "", 0, "", kind, 0, false, false, "", "");
        let (scope, file, flags) = (unit.as_debug_info_scope(), unit.get_file(), DIFlags::ZERO);
        let ty = debug.create_subroutine_type(file, None, &[], flags);
        self.function
            .set_subprogram(debug.create_function(scope, "task", None, file, 0, ty, false, true, 0, flags, true));
        debug.finalize();
    }

    /// What is emitted from here on comes from `inst`.
    pub fn mark(&self, inst: InstId) {
        if let Some(scope) = self.function.get_subprogram() {
            let (context, line, none) = (self.context.raw(), inst.as_u32() + 1, std::ptr::null_mut());
            // SAFETY: the scope and the builder are of this context.
            unsafe {
                let place = llvm_sys::debuginfo::LLVMDIBuilderCreateDebugLocation(
                    context,
                    line,
                    0,
                    scope.as_debug_info_scope().as_mut_ptr(),
                    none,
                );
                llvm_sys::core::LLVMSetCurrentDebugLocation2(self.builder.as_mut_ptr(), place);
            }
        }
    }
}
