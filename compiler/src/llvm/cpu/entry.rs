//! Makes an optimised kernel a function that any thread can call with a pointer to its arguments.

use inkwell::AddressSpace;
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::targets::TargetData;
use inkwell::values::{BasicValue, FunctionValue, InstructionOpcode};

use crate::llvm::{Emitter, raw};

/// The arrays that stay on the stack. The caller's may be small, and private arrays can take many megabytes.
const STACK_BYTES: u64 = 16 << 10;
const SCRATCH_ALIGNMENT: u64 = 64;

/// Moves the largest arrays of the stack to memory that the driver lends. If there is none, the kernel does nothing.
pub fn keep_frame_small<'c>(context: &'c Context, module: &Module<'c>, kernel: FunctionValue<'c>) {
    let Some(start) = kernel.get_first_basic_block() else { return };
    let layout = TargetData::create(&module.get_data_layout().as_str().to_string_lossy());
    let mut arrays: Vec<_> = start
        .get_instructions()
        .filter(|inst| inst.get_opcode() == InstructionOpcode::Alloca)
        .filter_map(|inst| Some((layout.get_abi_size(&inst.get_allocated_type().ok()?), inst)))
        .collect();
    arrays.sort_by_key(|&(bytes, _)| bytes);
    let mut stacked = 0;
    let (kept, moved): (Vec<_>, Vec<_>) = arrays.into_iter().partition(|(bytes, _)| {
        stacked += bytes;
        stacked <= STACK_BYTES
    });
    if moved.is_empty() {
        return;
    }

    context.prepend_basic_block(start, "");
    let emit = Emitter::new(context, module, kernel);
    for (_, array) in kept {
        array.remove_from_basic_block();
        emit.builder.insert_instruction(&array, None);
    }
    let total = moved.iter().map(|(bytes, _)| bytes.next_multiple_of(SCRATCH_ALIGNMENT)).sum();
    let scratch =
        emit.call("wavefit_scratch", context.ptr_type(AddressSpace::default()).into(), &[emit.int(64, total)]);
    let mut offset = 0;
    for (bytes, array) in moved {
        raw::replace(array, emit.offset(emit.int_type(8), scratch, emit.int(64, offset)));
        offset += bytes.next_multiple_of(SCRATCH_ALIGNMENT);
    }
    let failed = emit.new_block();
    let is_null = emit.builder.build_is_null(scratch.into_pointer_value(), "").expect("it is a pointer");
    emit.branch(is_null.into(), failed, start);
    emit.enter(failed);
    emit.return_void();
}

/// Gives the kernel's name to a function that reads its arguments, which follow each other with no padding.
pub fn wrap<'c>(context: &'c Context, module: &Module<'c>, kernel: FunctionValue<'c>) {
    let symbol = kernel.get_name().to_string_lossy().into_owned();
    let inner = format!("{symbol}.body");
    kernel.as_global_value().set_name(&inner);
    kernel.set_linkage(Linkage::Internal);
    let ty = context.void_type().fn_type(&[context.ptr_type(AddressSpace::default()).into()], false);
    // With the prefix, no kernel can take the name of a library's function.
    let entry = module.add_function(&format!("kernel.{symbol}"), ty, None);
    let (emit, segment, mut offset) = (Emitter::new(context, module, entry), entry.get_params()[0], 0);
    let mut arguments = Vec::new();
    for ty in kernel.get_param_iter().map(|parameter| parameter.get_type()) {
        let value = emit.load(ty, emit.offset(emit.int_type(8), segment, emit.int(64, offset)));
        value.as_instruction_value().into_iter().for_each(|load| _ = load.set_alignment(1));
        arguments.push(value);
        offset += if ty.is_pointer_type() { 8 } else { u64::from(emit.bits(ty) / 8) };
    }
    emit.invoke(&inner, None, &arguments);
    emit.return_void();
}
