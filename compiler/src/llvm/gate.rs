//! Leaves passes out of one module's code generation.
//!
//! LLVM's options would do that for the whole process, and so for every other user of a shared LLVM. A context can have
//! its own `OptPassGate`, which each optional pass asks. The C interface lacks it, so the class of
//! `llvm/IR/OptBisect.h` is laid out here as the Itanium C++ ABI has it.

use inkwell::module::Module;
use llvm_sys::prelude::LLVMContextRef;

#[repr(C)]
struct StringRef {
    start: *const u8,
    length: usize,
}

#[repr(C)]
struct VirtualMethods {
    destructors: [extern "C" fn(&Gate<'_>); 2],
    should_run_pass: extern "C" fn(&Gate<'_>, StringRef, StringRef) -> bool,
    is_enabled: extern "C" fn(&Gate<'_>) -> bool,
}

#[repr(C)]
struct Gate<'p> {
    methods: &'static VirtualMethods,
    skipped: &'p [&'p str],
}

unsafe extern "C" {
    #[link_name = "_ZNK4llvm11LLVMContext14getOptPassGateEv"]
    fn gate_of(context: LLVMContextRef) -> *const std::ffi::c_void;
    #[link_name = "_ZN4llvm11LLVMContext14setOptPassGateERNS_11OptPassGateE"]
    fn set_gate(context: LLVMContextRef, gate: *const std::ffi::c_void);
}

extern "C" fn destroy(_: &Gate<'_>) {}

extern "C" fn should_run_pass(gate: &Gate<'_>, pass: StringRef, _function: StringRef) -> bool {
    // SAFETY: the name's bytes are valid during the call, and no pass's name is empty.
    let name = unsafe { std::slice::from_raw_parts(pass.start, pass.length) };
    !gate.skipped.iter().any(|skipped| skipped.as_bytes() == name)
}

extern "C" fn is_enabled(gate: &Gate<'_>) -> bool {
    !gate.skipped.is_empty()
}

/// Does `work` with these passes left out. Their names are those that `llc -opt-bisect-limit=-1` prints.
pub fn without_passes<T>(module: &Module<'_>, skipped: &[&str], work: impl FnOnce() -> T) -> T {
    static METHODS: VirtualMethods = VirtualMethods { destructors: [destroy; 2], should_run_pass, is_enabled };
    let (context, gate) = (module.get_context().raw(), Gate { methods: &METHODS, skipped });
    // SAFETY: the context only borrows a gate, and has its own back before this one goes.
    unsafe {
        let own = gate_of(context);
        set_gate(context, std::ptr::from_ref(&gate).cast());
        let result = work();
        set_gate(context, own);
        result
    }
}
