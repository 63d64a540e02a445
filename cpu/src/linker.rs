//! Links objects into this process with LLVM's ORC. Each module has a JIT of its own, so that all of it goes with it.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{LazyLock, Mutex, PoisonError};

use llvm_sys::core::{LLVMCreateMemoryBufferWithMemoryRangeCopy, LLVMDisposeMessage};
use llvm_sys::error::{LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use llvm_sys::orc2::lljit::{self, LLVMOrcLLJITRef};
use llvm_sys::orc2::{self, LLVMJITEvaluatedSymbol, LLVMJITSymbolFlags, LLVMOrcCSymbolMapPair};
use llvm_sys::target::{LLVM_InitializeNativeAsmPrinter, LLVM_InitializeNativeTarget};
use llvm_sys::target_machine::{LLVMGetHostCPUFeatures, LLVMGetHostCPUName};

use crate::launch::Entry;
use crate::symbols;

const EXPORTED_FUNCTION: u8 = orc2::LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsExported as u8
    | orc2::LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsCallable as u8;

/// # Safety
/// `message` is one that LLVM has handed over.
unsafe fn take_message(message: *mut c_char) -> String {
    // SAFETY: it ends in NUL, and is copied before it is freed.
    unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeMessage(message);
        text
    }
}

/// LLVM's name for this processor.
pub fn host_name() -> String {
    // SAFETY: LLVM hands the string over.
    unsafe { take_message(LLVMGetHostCPUName()) }
}

pub fn host_features() -> &'static str {
    // SAFETY: LLVM hands the string over.
    static FEATURES: LazyLock<String> = LazyLock::new(|| unsafe { take_message(LLVMGetHostCPUFeatures()) });
    &FEATURES
}

/// # Safety
/// `error` is null, or one that LLVM has handed over.
unsafe fn check(error: LLVMErrorRef) -> Result<(), String> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: asking for the message consumes the error, and the message is copied before it is freed.
    unsafe {
        let message = LLVMGetErrorMessage(error);
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeErrorMessage(message);
        Err(text)
    }
}

type Causes = Mutex<Vec<String>>;

extern "C" fn note_cause(causes: *mut c_void, error: LLVMErrorRef) {
    // SAFETY: LLVM hands the error over, and `causes` belongs to a `Linked`, which outlives its JIT.
    let (cause, causes) = unsafe { (check(error).err(), &*causes.cast::<Causes>()) };
    causes.lock().unwrap_or_else(PoisonError::into_inner).extend(cause);
}

pub struct Linked {
    jit: LLVMOrcLLJITRef,
    /// Why linking failed, which ORC would otherwise print. Boxed, because LLVM holds its address.
    causes: Box<Causes>,
}

// SAFETY: ORC's sessions are made for use from many threads.
unsafe impl Send for Linked {}
// SAFETY: as above.
unsafe impl Sync for Linked {}

impl Linked {
    pub fn new(objects: &[&[u8]]) -> Result<Linked, String> {
        // SAFETY: these take no arguments, and the lock keeps them from racing on LLVM's registry.
        static MISSING: LazyLock<bool> =
            LazyLock::new(|| unsafe { LLVM_InitializeNativeTarget() != 0 || LLVM_InitializeNativeAsmPrinter() != 0 });
        if *MISSING {
            return Err("LLVM has no back end for this processor".into());
        }
        let mut jit = std::ptr::null_mut();
        // SAFETY: with no builder the defaults hold. From then on `linked` owns the JIT, which takes each buffer over.
        unsafe {
            check(lljit::LLVMOrcCreateLLJIT(&mut jit, std::ptr::null_mut()))?;
            let linked = Linked { jit, causes: Box::default() };
            let (session, causes) = (lljit::LLVMOrcLLJITGetExecutionSession(jit), &raw const *linked.causes);
            orc2::LLVMOrcExecutionSessionSetErrorReporter(session, note_cause, causes.cast_mut().cast());
            linked.define_symbols()?;
            for object in objects {
                let buffer =
                    LLVMCreateMemoryBufferWithMemoryRangeCopy(object.as_ptr().cast(), object.len(), c"".as_ptr());
                check(lljit::LLVMOrcLLJITAddObjectFile(jit, lljit::LLVMOrcLLJITGetMainJITDylib(jit), buffer))?;
            }
            Ok(linked)
        }
    }

    fn define_symbols(&self) -> Result<(), String> {
        let pair = |(name, address): (&CStr, *const ())| LLVMOrcCSymbolMapPair {
            // SAFETY: the JIT is live, and the name ends in NUL.
            Name: unsafe { lljit::LLVMOrcLLJITMangleAndIntern(self.jit, name.as_ptr()) },
            Sym: LLVMJITEvaluatedSymbol {
                Address: address as u64,
                Flags: LLVMJITSymbolFlags { GenericFlags: EXPORTED_FUNCTION, TargetFlags: 0 },
            },
        };
        let mut pairs: Vec<_> = symbols::all().into_iter().map(pair).collect();
        // SAFETY: the unit takes the names over, and the library the unit unless that fails.
        unsafe {
            let unit = orc2::LLVMOrcAbsoluteSymbols(pairs.as_mut_ptr(), pairs.len());
            check(orc2::LLVMOrcJITDylibDefine(lljit::LLVMOrcLLJITGetMainJITDylib(self.jit), unit))
                .inspect_err(|_| orc2::LLVMOrcDisposeMaterializationUnit(unit))
        }
    }

    /// A kernel's entry point, which is valid as long as this lives. Its object is linked now.
    pub fn entry(&self, symbol: &str) -> Result<Entry, String> {
        let (name, mut address) = (CString::new(format!("kernel.{symbol}")).map_err(|error| error.to_string())?, 0);
        // SAFETY: the JIT is live, and the name ends in NUL.
        let found = unsafe { check(lljit::LLVMOrcLLJITLookup(self.jit, &mut address, name.as_ptr())) };
        found.map_err(|error| self.causes.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or(error))?;
        // SAFETY: the compiler gives this type to every function whose name has the prefix.
        unsafe { std::mem::transmute::<usize, Option<Entry>>(address as usize) }
            .ok_or_else(|| "it has no address".into())
    }
}

impl Drop for Linked {
    fn drop(&mut self) {
        // SAFETY: nothing uses the JIT or its code any more. There is nobody to tell of a failure.
        _ = unsafe { check(lljit::LLVMOrcDisposeLLJIT(self.jit)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_object_and_a_missing_kernel_are_errors() {
        assert!(Linked::new(&[b"\x7fELF but no more"]).is_err());
        let error = Linked::new(&[]).unwrap().entry("absent").unwrap_err();
        assert!(error.contains("kernel.absent"), "{error}");
    }
}
