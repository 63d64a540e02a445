//! Sets the `amdgpu-no-*` attribute of each implicit input that a kernel does not use.
//!
//! Without an attribute, LLVM reserves scalar registers for the input or adds 256 bytes of hidden arguments. With a
//! wrong one, the kernel reads a register that nothing set.

use inkwell::context::Context;
use inkwell::values::{FunctionValue, InstructionOpcode};
use wavefit_ir::function::{Function, InstKind};
use wavefit_ir::op::Op;

use crate::llvm::raw::{self, Called, set_attribute};

/// The inputs that no operation of thread IR reads.
const NEVER_READ: [&str; 14] = [
    "cluster-id-x",
    "cluster-id-y",
    "cluster-id-z",
    "dispatch-ptr",
    "dispatch-id",
    "queue-ptr",
    "lds-kernel-id",
    "implicitarg-ptr",
    "hostcall-ptr",
    "heap-ptr",
    "multigrid-sync-arg",
    "default-queue",
    "completion-action",
    "flat-scratch-init",
];

pub fn set_those_that_hold(context: &Context, kernel: FunctionValue<'_>, code: &Function) {
    if has_unknown_needs(kernel) {
        return;
    }
    let deny = |input: &str| set_attribute(context, kernel, &format!("amdgpu-no-{input}"), "");
    NEVER_READ.into_iter().for_each(deny);
    for (op, input) in [(Op::LocalId, "workitem-id"), (Op::GroupId, "workgroup-id")] {
        let reads = code.all_insts().filter(|&inst| code.kind(inst) == InstKind::Op(op));
        let axes: Vec<_> = reads.filter_map(|inst| Some(code.constant(code.operands(inst)[0])?.bits())).collect();
        for (_, name) in (0..).zip(['x', 'y', 'z']).filter(|(axis, _)| !axes.contains(axis)) {
            deny(&format!("{input}-{name}"));
        }
    }
    if !super::matrices::needs_agprs(code) {
        set_attribute(context, kernel, "amdgpu-agpr-alloc", "0");
    }
}

/// The math library is not ours, and another version of it may leave a call, a trap or a flat pointer behind.
fn has_unknown_needs(kernel: FunctionValue<'_>) -> bool {
    kernel.get_basic_block_iter().flat_map(|block| block.get_instructions()).any(|inst| match raw::called(inst) {
        Some(Called::Function(name)) => !name.starts_with("llvm.") || name.ends_with("trap"),
        Some(Called::Assembly) => false,
        None => inst.get_opcode() == InstructionOpcode::AddrSpaceCast,
    })
}

#[cfg(test)]
mod tests {
    use inkwell::memory_buffer::MemoryBuffer;

    use super::*;

    fn is_unknown(body: &str) -> bool {
        let context = Context::create();
        let text = format!(
            "declare void @other()\ndefine amdgpu_kernel void @k(ptr addrspace(3) %p) {{\n{body}\nret void\n}}\0"
        );
        let module =
            context.create_module_from_ir(MemoryBuffer::create_from_memory_range_copy(text.as_bytes(), "ir")).unwrap();
        has_unknown_needs(module.get_function("k").unwrap())
    }

    #[test]
    fn what_is_not_understood_gets_no_attribute() {
        assert!(!is_unknown("call float @llvm.fabs.f32(float 1.0)"));
        for body in ["call void @other()", "call void @llvm.trap()", "addrspacecast ptr addrspace(3) %p to ptr"] {
            assert!(is_unknown(body), "{body}");
        }
    }
}
