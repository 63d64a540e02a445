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
use wavefit_ir::plan::{ArgumentSource, KernelArgument, Variant};

use super::{Backend, Job};
use crate::llvm::{Val, int_type, raw};

/// An argument that a kernel might take.
#[derive(Clone, Hash)]
pub struct Parameter {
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
    variant: Variant,
}

impl<'c> Lowered<'c> {
    pub(super) fn declare(context: &'c Context, module: &Module<'c>, symbol: String, job: Job<'_>) -> Self {
        let (parameters, variant) = (candidates(job), job.variant);
        let function = declare(context, module, &format!("{symbol}.draft"), &parameters, variant, job.backend);
        Lowered { symbol, function, parameters, variant }
    }

    pub(super) fn function(&self) -> FunctionValue<'c> {
        self.function
    }

    pub(super) fn arguments(&self) -> impl Iterator<Item = (ArgumentSource, Val<'c>)> {
        self.parameters.iter().map(|parameter| parameter.source).zip(self.function.get_param_iter())
    }

    /// Gives the kernel its final name and arguments, and says which of the [`candidates`] those are.
    pub fn drop_unused_arguments(
        self,
        context: &'c Context,
        module: &Module<'c>,
        backend: &dyn Backend,
    ) -> (FunctionValue<'c>, Vec<u32>) {
        let values = self.function.get_params();
        let mut used: Vec<_> = (0..values.len()).filter(|&place| values[place].get_first_use().is_some()).collect();
        used.sort_by_key(|&place| std::cmp::Reverse(self.parameters[place].bytes));
        let (parameters, values): (Vec<_>, Vec<_>) =
            used.iter().map(|&place| (self.parameters[place].clone(), values[place])).unzip();
        let function = declare(context, module, &self.symbol, &parameters, self.variant, backend);
        raw::move_body(self.function, function, &values);
        (function, used.into_iter().map(|place| place as u32).collect())
    }
}

/// The kernarg segment of a kernel that takes these of its [`candidates`]. `None` if it has no such.
pub fn lay_out(job: Job<'_>, used: &[u32]) -> Option<Vec<KernelArgument>> {
    let (candidates, mut end) = (candidates(job), 0);
    let argument = |&place: &u32| {
        let &Parameter { source, bytes, .. } = candidates.get(place as usize)?;
        end += bytes;
        Some(KernelArgument { source, offset: end - bytes, size: bytes })
    };
    used.iter().map(argument).collect()
}

fn declare<'c>(
    context: &'c Context,
    module: &Module<'c>,
    symbol: &str,
    parameters: &[Parameter],
    variant: Variant,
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
    backend.declare_kernel(context, function, variant);
    function
}

pub fn candidates(job: Job<'_>) -> Vec<Parameter> {
    let (function, variant) = (&job.code.function, job.variant);
    let number = |name: String, source, bytes| Parameter { name, source, bytes, pointer: None };
    let (intervals, length_bytes) = (job.intervals(), if variant.small { 4 } else { 8 });
    let scalar = |Input { name, value }: &Input| {
        let (ty, source) = (function.ty(*value), job.code.sources[value]);
        let is_narrow = ty.is_integer() && intervals.get(*value).is_narrow();
        let mut parts = vec![number(name.clone(), source, ty.bytes().min(if is_narrow { 4 } else { 8 }) as u32)];
        if let (ArgumentSource::Register(register), true) = (source, job.code.divisors.contains(value)) {
            parts.push(number(format!("{name}.multiplier"), ArgumentSource::Multiplier(register, ty), 4));
            parts.push(number(format!("{name}.shift"), ArgumentSource::Shift(register, ty), 4));
        }
        parts
    };
    // Across a barrier or a fence other threads change an array, which `noalias` would deny.
    let orders_memory =
        function.all_insts().any(|inst| matches!(function.kind(inst).effect(), Some(Effect::Block | Effect::Fence)));

    let mut parameters = Vec::new();
    for input @ Input { name, value } in &function.params {
        let (source, bytes) = (job.code.sources[value], function.ty(*value).bytes() as u32);
        if function.array(*value).is_none() {
            parameters.extend(scalar(input));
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
    parameters.extend(function.sizes.iter().flat_map(scalar));

    if let Some(range) = &job.task.range {
        let rank = range.axes.len();
        for axis in 0..rank {
            let bytes = variant.counting_bits(axis, rank) / 8;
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
