//! Takes the C library's sine and cosine off the common path.
//!
//! [`super::math`] selects between its series and those, since a branch would keep the loop from being vectorised.
//! Afterwards each call, now perhaps of a vector, goes behind a test of whether any of its arguments is that large.

use inkwell::context::ContextRef;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::Module;
use inkwell::values::FunctionValue;

use super::math::LARGE_ANGLE;
use crate::CompileError;
use crate::llvm::Machine;

pub fn call_only_when_needed(machine: &Machine, module: &Module<'_>) -> Result<(), CompileError> {
    let name = |function: FunctionValue<'_>| function.get_name().to_string_lossy().into_owned();
    let is_periodic = |&function: &_| ["llvm.sin.", "llvm.cos."].iter().any(|start| name(function).starts_with(start));
    let functions: Vec<_> = module.get_functions().filter(is_periodic).collect();
    for &function in &functions {
        let guarded = format!("guarded.{}", name(function));
        let definition = parse(module.get_context(), &guard(&guarded, &name(function), function))?;
        function.replace_all_uses_with(module.add_function(&guarded, function.get_type(), None));
        definition.set_triple(&module.get_triple());
        definition.set_data_layout(&module.get_data_layout());
        module.link_in_module(definition).map_err(CompileError::internal)?;
    }
    if functions.is_empty() { Ok(()) } else { machine.optimize(module, "always-inline,globaldce") }
}

fn parse<'c>(context: ContextRef<'c>, text: &str) -> Result<Module<'c>, CompileError> {
    let buffer = MemoryBuffer::create_from_memory_range_copy(format!("{text}\0").as_bytes(), "guard");
    context.create_module_from_ir(buffer).map_err(CompileError::internal)
}

fn guard(guarded: &str, callee: &str, function: FunctionValue<'_>) -> String {
    let result = function.get_type().get_return_type().expect("a sine has a result");
    let (ty, suffix) = (result.print_to_string().to_string(), &callee["llvm.sin.".len()..]);
    let (limit, flags, lanes) = match result.is_vector_type().then(|| result.into_vector_type()) {
        Some(vector) => {
            let (element, lanes) = (vector.get_element_type().print_to_string().to_string(), vector.get_size());
            (format!("splat ({element} {LARGE_ANGLE:.1})"), format!("<{lanes} x i1>"), lanes)
        }
        None => (format!("{LARGE_ANGLE:.1}"), "i1".into(), 1),
    };
    format!(
        "define linkonce_odr {ty} @{guarded}({ty} %x) alwaysinline {{
        start:
            %size = call {ty} @llvm.fabs.{suffix}({ty} %x)
            %large = fcmp oge {ty} %size, {limit}
            %bits = bitcast {flags} %large to i{lanes}
            %any = icmp ne i{lanes} %bits, 0
            br i1 %any, label %slow, label %done, !prof !{{!\"branch_weights\", i32 1, i32 1000}}
        slow:
            %called = call {ty} @{callee}({ty} %x)
            br label %done
        done:
            %result = phi {ty} [%called, %slow], [zeroinitializer, %start]
            ret {ty} %result
        }}"
    )
}
