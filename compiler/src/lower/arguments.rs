//! A kernel's arguments. Each travels in the kernarg segment by itself, with no structure to chase.
//!
//! The kernel is first declared with all that it might use. Once LLVM has simplified it, it is declared again with
//! those that it does use, widest first so that there is no padding.

use inkwell::AddressSpace;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::types::BasicMetadataTypeEnum;
use inkwell::values::{BasicValue, FunctionValue};
use wavefit_ir::function::Input;
use wavefit_ir::op::Effect;
use wavefit_ir::plan::{self, ArgumentSource, KernelArgument, Shape};

use super::{Backend, Job};
use crate::Entry;
use crate::llvm::{Val, int_type, raw};

#[derive(Clone)]
struct Parameter {
    name: String,
    source: ArgumentSource,
    bytes: u32,
    /// A pointer's attributes. A number has none.
    pointer: Option<Vec<(&'static str, u64)>>,
}

/// A kernel in a module.
pub struct Lowered<'c> {
    symbol: String,
    function: FunctionValue<'c>,
    parameters: Vec<Parameter>,
    block: [u32; 3],
}

impl<'c> Lowered<'c> {
    pub(super) fn declare(context: &'c Context, module: &Module<'c>, symbol: String, job: Job<'_>) -> Self {
        let (parameters, block) = (candidates(job), job.variant.block);
        let function = declare(context, module, &format!("{symbol}.draft"), &parameters, block, job.backend);
        Lowered { symbol, function, parameters, block }
    }

    pub(super) fn function(&self) -> FunctionValue<'c> {
        self.function
    }

    pub(super) fn arguments(&self) -> impl Iterator<Item = (ArgumentSource, Val<'c>)> {
        self.parameters.iter().map(|parameter| parameter.source).zip(self.function.get_param_iter())
    }

    /// Gives the kernel its final name and arguments.
    pub fn drop_unused_arguments(
        self,
        context: &'c Context,
        module: &Module<'c>,
        backend: &dyn Backend,
    ) -> (FunctionValue<'c>, Entry) {
        let all = self.parameters.into_iter().zip(self.function.get_param_iter());
        let mut used: Vec<_> = all.filter(|(_, value)| value.get_first_use().is_some()).collect();
        used.sort_by_key(|(parameter, _)| std::cmp::Reverse(parameter.bytes));
        let (parameters, values): (Vec<_>, Vec<_>) = used.into_iter().unzip();
        let function = declare(context, module, &self.symbol, &parameters, self.block, backend);
        raw::move_body(self.function, function, &values);

        let mut end = 0;
        let arguments = parameters.iter().map(|&Parameter { source, bytes, .. }| {
            end += bytes;
            KernelArgument { source, offset: end - bytes, size: bytes }
        });
        (function, Entry { symbol: self.symbol, arguments: arguments.collect() })
    }
}

fn declare<'c>(
    context: &'c Context,
    module: &Module<'c>,
    symbol: &str,
    parameters: &[Parameter],
    block: [u32; 3],
    backend: &dyn Backend,
) -> FunctionValue<'c> {
    let pointer = context.ptr_type(AddressSpace::from(backend.global_space()));
    let types = parameters.iter().map(|parameter| match parameter.pointer {
        Some(_) => pointer.into(),
        None => BasicMetadataTypeEnum::from(int_type(context, 8 * parameter.bytes)),
    });
    let function = module.add_function(symbol, context.void_type().fn_type(&types.collect::<Vec<_>>(), false), None);
    for ((place, parameter), value) in (0..).zip(parameters).zip(function.get_param_iter()) {
        value.set_name(&parameter.name);
        for &(name, number) in parameter.pointer.iter().flatten() {
            function.add_attribute(
                AttributeLoc::Param(place),
                context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), number),
            );
        }
    }
    backend.declare_kernel(context, function, block);
    function
}

fn candidates(job: Job<'_>) -> Vec<Parameter> {
    let (function, variant) = (&job.code.function, job.variant);
    let number = |name: String, source, bytes| Parameter { name, source, bytes, pointer: None };
    let length_bytes = if variant.small { 4 } else { 8 };
    // Across a barrier or a fence other threads change an array, which `noalias` would deny.
    let orders_memory =
        function.all_insts().any(|inst| matches!(function.kind(inst).effect(), Some(Effect::Block | Effect::Fence)));

    let mut parameters = Vec::new();
    for Input { name, value } in &function.params {
        let (source, bytes) = (job.code.sources[value], function.ty(*value).bytes() as u32);
        if function.array(*value).is_none() {
            parameters.push(number(name.clone(), source, bytes));
            continue;
        }
        let mut attributes = vec![("align", bytes.into())];
        if let ArgumentSource::Address(place) = source {
            let usage = job.task.arrays.iter().find(|usage| usage.parameter == place);
            let is_written = usage.is_some_and(|usage| usage.written);
            let is_shared = usage.is_some_and(|usage| usage.atomic) || (is_written && orders_memory);
            attributes.extend((!is_written).then_some(("readonly", 0)));
            attributes.extend((variant.apart && !is_shared).then_some(("noalias", 0)));
            let strides = 0..function.dims(*value).len();
            parameters.extend(
                strides.map(|axis| {
                    number(format!("{name}.stride{axis}"), ArgumentSource::Stride(place, axis), length_bytes)
                }),
            );
        } else if job.task.range.is_some() {
            attributes.extend([("readonly", 0), ("noalias", 0)]);
        }
        parameters.push(Parameter { name: name.clone(), source, bytes: 8, pointer: Some(attributes) });
    }
    parameters.extend(
        function.sizes.iter().map(|size| number(size.name.clone(), job.code.sources[&size.value], length_bytes)),
    );

    if let Some(range) = &job.task.range {
        let rank = range.axes.len();
        for axis in 0..rank {
            // Without a loop, an axis has fewer than 2^32 iterations.
            let bytes = if variant.shapes[plan::hardware_axis(axis, rank)] == Shape::Loop { 8 } else { 4 };
            parameters.push(number(format!("range.extent{axis}"), ArgumentSource::Extent(axis), bytes));
            parameters.push(number(format!("range.blocks{axis}"), ArgumentSource::Blocks(axis), bytes));
        }
        parameters.extend(
            ["x", "y", "z"]
                .into_iter()
                .enumerate()
                .map(|(axis, name)| number(format!("grid.{name}"), ArgumentSource::Grid(axis), 4)),
        );
    }
    if !job.task.reports.is_empty() {
        parameters.push(Parameter {
            name: "task.reports".into(),
            source: ArgumentSource::Reports,
            bytes: 8,
            pointer: Some(vec![("noalias", 0)]),
        });
    }
    parameters
}
