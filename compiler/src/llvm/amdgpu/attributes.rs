//! Sets the `amdgpu-no-*` attribute of each implicit input that a kernel does not use.
//!
//! Without an attribute, LLVM reserves scalar registers for the input or adds 256 bytes of hidden arguments. With a
//! wrong one, the kernel reads a register that nothing set.

use hashbrown::HashSet;
use inkwell::context::Context;
use inkwell::values::{FunctionValue, InstructionOpcode};
use wavefit_ir::function::{Function, InstKind};
use wavefit_ir::op::Op;

use super::GLOBAL_SPACE;
use crate::llvm::Val;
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

/// The intrinsics that read one of those, after `llvm.amdgcn.`.
const READERS: [&str; 9] = [
    "cluster.",
    "dispatch.",
    "queue.",
    "lds.kernel.id",
    "implicitarg.",
    "implicit.buffer.",
    "is.shared",
    "is.private",
    "addrspacecast.",
];

/// The thread IR says what the kernel's own code reads. What a library has added is found among the calls.
pub fn set_those_that_hold(context: &Context, kernel: FunctionValue<'_>, code: &Function) {
    let Some(called) = intrinsics(kernel) else { return };
    let calls =
        |name: &str| called.iter().any(|own| own.strip_prefix("llvm.amdgcn.").is_some_and(|own| own.starts_with(name)));
    if READERS.into_iter().any(calls) {
        return;
    }
    let deny = |input: &str| set_attribute(context, kernel, &format!("amdgpu-no-{input}"), "");
    NEVER_READ.into_iter().for_each(deny);
    for (op, input) in [(Op::LocalId, "workitem"), (Op::GroupId, "workgroup")] {
        let reads = code.all_insts().filter(|&inst| code.kind(inst) == InstKind::Op(op));
        let axes: Vec<_> = reads.filter_map(|inst| Some(code.constant(code.operands(inst)[0])?.bits())).collect();
        for (axis, name) in (0..).zip(['x', 'y', 'z']) {
            if !axes.contains(&axis) && !calls(&format!("{input}.id.{name}")) {
                deny(&format!("{input}-id-{name}"));
            }
        }
    }
    let multiplies = code.all_insts().any(|inst| code.kind(inst) == InstKind::Op(Op::MatrixMultiply));
    let library_multiplies = !multiplies && (calls("mfma.") || calls("smfmac."));
    if !super::matrices::needs_agprs(code) && !library_multiplies {
        set_attribute(context, kernel, "amdgpu-agpr-alloc", "0");
    }
}

/// Those that a kernel calls. `None` if a library has left a call, a trap or a flat pointer to another space than the
/// global one behind, whose needs are unknown.
fn intrinsics(kernel: FunctionValue<'_>) -> Option<HashSet<String>> {
    let is_global = |pointer: Val<'_>| {
        pointer.is_pointer_value() && pointer.into_pointer_value().get_type().get_address_space() == GLOBAL_SPACE.into()
    };
    let mut names = HashSet::new();
    for inst in kernel.get_basic_block_iter().flat_map(|block| block.get_instructions()) {
        match raw::called(inst) {
            Some(Called::Function(name)) if !name.starts_with("llvm.") || name.ends_with("trap") => return None,
            Some(Called::Function(name)) => _ = names.insert(name),
            None if inst.get_opcode() == InstructionOpcode::AddrSpaceCast && !is_global(raw::operand(inst, 0)) => {
                return None;
            }
            // A pointer to shared memory can be made flat in a constant too.
            _ if raw::casts_constant_pointer(inst) => return None,
            _ => {}
        }
    }
    Some(names)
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
        intrinsics(module.get_function("k").unwrap()).is_none()
    }

    #[test]
    fn what_is_not_understood_gets_no_attribute() {
        assert!(!is_unknown("call float @llvm.fabs.f32(float 1.0)"));
        for body in ["call void @other()", "call void @llvm.trap()", "addrspacecast ptr addrspace(3) %p to ptr"] {
            assert!(is_unknown(body), "{body}");
        }
    }
}
