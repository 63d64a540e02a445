//! Collects LLVM's error diagnostics, each of which would end the process if its context had no handler.

use std::cell::RefCell;
use std::ffi::{CStr, c_void};

use inkwell::context::Context;
use llvm_sys::LLVMDiagnosticSeverity;
use llvm_sys::core::{
    LLVMContextSetDiagnosticHandler, LLVMDisposeMessage, LLVMGetDiagInfoDescription, LLVMGetDiagInfoSeverity,
};
use llvm_sys::prelude::LLVMDiagnosticInfoRef;

use crate::CompileError;

/// The error diagnostics of a context.
pub struct Diagnostics<'c> {
    context: &'c Context,
    /// Boxed, because LLVM holds its address.
    errors: Box<RefCell<Vec<String>>>,
}

extern "C" fn handle_diagnostic(info: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    // SAFETY: `info` is valid during the call, and `errors` is the cell of a `Diagnostics` that is still alive.
    unsafe {
        if LLVMGetDiagInfoSeverity(info) == LLVMDiagnosticSeverity::LLVMDSError {
            let text = LLVMGetDiagInfoDescription(info);
            let message = CStr::from_ptr(text).to_string_lossy();
            let message = message.trim().trim_start_matches("<unknown>:0:0: ").to_owned();
            (*errors.cast::<RefCell<Vec<String>>>()).borrow_mut().push(message);
            LLVMDisposeMessage(text);
        }
    }
}

impl<'c> Diagnostics<'c> {
    pub fn capture(context: &'c Context) -> Self {
        let errors = Box::<RefCell<Vec<String>>>::default();
        let address = std::ptr::from_ref(&*errors).cast_mut().cast();
        // SAFETY: the cell does not move, and `drop` removes the handler before the cell goes.
        unsafe { LLVMContextSetDiagnosticHandler(context.raw(), Some(handle_diagnostic), address) };
        Diagnostics { context, errors }
    }

    pub fn check(&self) -> Result<(), CompileError> {
        self.errors.borrow().first().map_or(Ok(()), |first| Err(CompileError::llvm(first)))
    }
}

impl Drop for Diagnostics<'_> {
    fn drop(&mut self) {
        // SAFETY: the context outlives this borrow of it.
        unsafe { LLVMContextSetDiagnosticHandler(self.context.raw(), None, std::ptr::null_mut()) };
    }
}
