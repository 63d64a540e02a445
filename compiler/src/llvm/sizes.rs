//! Finds that a kernel needs more memory than its target has.

use inkwell::module::Module;
use inkwell::targets::TargetData;
use inkwell::values::InstructionOpcode;
use wavefit_ir::function::Space;

use super::target::Target;
use crate::CompileError;
use crate::backend::Failure;

fn within(space: Space, bytes: u64, limit: u64) -> Result<(), Failure> {
    if bytes > limit { Err(Failure::TooMuchMemory { space, bytes, limit }) } else { Ok(()) }
}

/// Checks an optimised module, in which some arrays have become registers.
pub fn check(target: &dyn Target, module: &Module<'_>) -> Result<(), Failure> {
    let layout = TargetData::create(&module.get_data_layout().as_str().to_string_lossy());
    let starts = module.get_functions().filter_map(|function| function.get_first_basic_block());
    let allocas =
        starts.flat_map(|start| start.get_instructions()).filter(|inst| inst.get_opcode() == InstructionOpcode::Alloca);
    let private = allocas.filter_map(|inst| Some(layout.get_abi_size(&inst.get_allocated_type().ok()?))).sum();
    within(Space::Private, private, target.traits().private_bytes)?;

    let space = target.shared_space().map(Into::into);
    let arrays =
        module.get_globals().filter(|global| Some(global.as_pointer_value().get_type().get_address_space()) == space);
    let (mut padded, mut most_padding) = (0, 0);
    for array in arrays {
        let bytes = layout.get_abi_size(&array.get_value_type());
        let room = bytes.next_multiple_of(array.get_alignment().max(1).into());
        (padded, most_padding) = (padded + room, most_padding.max(room - bytes));
    }
    // The last array needs no padding.
    within(Space::Shared, padded - most_padding, target.traits().shared_bytes.into())
}

/// Restates LLVM's complaint about a size. Only its code generator knows the spilled registers and the final layout.
pub fn explain(error: CompileError) -> Failure {
    let restated = || {
        let CompileError::Llvm { message } = &error else { return None };
        let (used, rest) = message.split_once(") exceeds limit (")?;
        let (what, bytes) = used.rsplit_once(" (")?;
        let kinds = [("stack frame size", Space::Private), ("local memory", Space::Shared)];
        let (_, space) = kinds.into_iter().find(|(name, _)| what.ends_with(name))?;
        Some(Failure::TooMuchMemory { space, bytes: bytes.parse().ok()?, limit: rest.split_once(')')?.0.parse().ok()? })
    };
    restated().unwrap_or(error.into())
}
