//! Finds which implicit inputs a kernel uses, and sets the `amdgpu-no-*` attribute of each that it does not.
//!
//! Without an attribute, LLVM reserves scalar registers for the input or adds 256 bytes of hidden arguments. With a
//! wrong one, the kernel reads a register that nothing set. So the analysis reads the final LLVM IR, the math library's
//! code included, and takes whatever it does not know to use everything.

use inkwell::context::Context;
use inkwell::values::{FunctionValue, InstructionOpcode};

use super::set_attribute;
use crate::llvm::raw::{self, Called};

/// Each input, with the intrinsic under `llvm.amdgcn.` that reads it.
const INPUTS: &[(&str, Option<&str>)] = &[
    ("workitem-id-x", Some("workitem.id.x")),
    ("workitem-id-y", Some("workitem.id.y")),
    ("workitem-id-z", Some("workitem.id.z")),
    ("workgroup-id-x", Some("workgroup.id.x")),
    ("workgroup-id-y", Some("workgroup.id.y")),
    ("workgroup-id-z", Some("workgroup.id.z")),
    ("cluster-id-x", Some("cluster.id.x")),
    ("cluster-id-y", Some("cluster.id.y")),
    ("cluster-id-z", Some("cluster.id.z")),
    ("dispatch-ptr", Some("dispatch.ptr")),
    ("dispatch-id", Some("dispatch.id")),
    ("queue-ptr", Some("queue.ptr")),
    ("lds-kernel-id", Some("lds.kernel.id")),
    // These are among the hidden arguments, and any of them may be read through the pointer to those.
    ("implicitarg-ptr", Some("implicitarg.ptr")),
    ("hostcall-ptr", Some("implicitarg.ptr")),
    ("heap-ptr", Some("implicitarg.ptr")),
    ("multigrid-sync-arg", Some("implicitarg.ptr")),
    ("default-queue", Some("implicitarg.ptr")),
    ("completion-action", Some("implicitarg.ptr")),
    // Needed only for a flat pointer to the stack, which takes a cast or a call.
    ("flat-scratch-init", None),
];

/// The intrinsics whose lowering reads the queue or the hidden arguments on some chips.
const INDIRECT: &[&str] =
    &["llvm.trap", "llvm.debugtrap", "llvm.ubsantrap", "llvm.amdgcn.is.", "llvm.amdgcn.addrspacecast"];

pub fn set_those_that_hold(context: &Context, kernel: FunctionValue<'_>) {
    let Some(unused) = unused_inputs(kernel) else { return };
    unused.into_iter().for_each(|input| set_attribute(context, kernel, &format!("amdgpu-no-{input}"), ""));
    // Only matrix instructions need accumulation registers, and the language has none.
    set_attribute(context, kernel, "amdgpu-agpr-alloc", "0");
}

/// `None` if the kernel does something whose needs are not known.
fn unused_inputs(kernel: FunctionValue<'_>) -> Option<Vec<&'static str>> {
    let mut unused = INPUTS.to_vec();
    for inst in kernel.get_basic_block_iter().flat_map(|block| block.get_instructions()) {
        match raw::called(inst) {
            Some(Called::Function(name))
                if !name.starts_with("llvm.") || INDIRECT.iter().any(|prefix| name.starts_with(prefix)) =>
            {
                return None;
            }
            Some(Called::Function(name)) => {
                unused.retain(|&(_, reader)| reader.is_none() || reader != name.strip_prefix("llvm.amdgcn."))
            }
            None if inst.get_opcode() == InstructionOpcode::AddrSpaceCast => return None,
            // The only assembly is our own, and it reads no implicit input.
            Some(Called::Assembly) | None => {}
        }
    }
    Some(unused.into_iter().map(|(input, _)| input).collect())
}

#[cfg(test)]
mod tests {
    use inkwell::memory_buffer::MemoryBuffer;

    use super::*;

    fn used_by(body: &str) -> Option<Vec<&'static str>> {
        let context = Context::create();
        let text = format!(
            "declare void @other()\ndefine amdgpu_kernel void @k(ptr addrspace(3) %p) {{\n{body}\nret void\n}}\0"
        );
        let module =
            context.create_module_from_ir(MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "ir")).unwrap();
        let unused = unused_inputs(module.get_function("k").unwrap())?;
        Some(INPUTS.iter().map(|&(input, _)| input).filter(|input| !unused.contains(input)).collect())
    }

    #[test]
    fn an_input_that_is_read_keeps_its_registers() {
        assert_eq!(used_by("call float @llvm.fabs.f32(float 1.0)"), Some(vec![]));
        assert_eq!(used_by("call i32 @llvm.amdgcn.workgroup.id.z()"), Some(vec!["workgroup-id-z"]));
        assert_eq!(used_by("call ptr addrspace(4) @llvm.amdgcn.dispatch.ptr()"), Some(vec!["dispatch-ptr"]));
        assert!(used_by("call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()").unwrap().contains(&"hostcall-ptr"));
    }

    #[test]
    fn what_is_not_understood_gets_no_attribute() {
        for body in ["call void @other()", "call void @llvm.trap()", "addrspacecast ptr addrspace(3) %p to ptr"] {
            assert_eq!(used_by(body), None, "{body}");
        }
    }
}
