//! Translates thread IR to an LLVM kernel. This is where the IR's tree becomes a graph of blocks.
//!
//! A `bool` is an `i1`, and a byte in memory. `bf16` and the 8-bit floats are held as their bits, and worked on as
//! `f32`, so no target is asked for an instruction that it lacks.

mod control;
mod convert;
mod externals;
mod isa;
mod memory;
mod polls;
mod scalar;

pub use control::Exit;
pub use isa::{Isa, Scope, immediate};

use cranelift_entity::SecondaryMap;
use hashbrown::HashMap;
use inkwell::AddressSpace;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::types::BasicMetadataTypeEnum;
use inkwell::values::FunctionValue;
use wavefit_ir::Scalar;
use wavefit_ir::function::{Function, Input, RegionId, ValueId};

use crate::Options;
use crate::analysis::Definitions;
use crate::llvm::{Emitter, Ty, Val, int_type};
use crate::thread::{Argument, Thread};

pub struct Translator<'a, 'c> {
    pub thread: &'a Thread,
    pub function: &'a Function,
    pub options: &'a Options,
    pub emit: &'a Emitter<'a, 'c>,
    isa: &'a dyn Isa,
    /// Those of the instructions whose operands are still at hand where their results are used.
    pub definitions: Definitions,
    /// What each value is in LLVM. For an array it is the base address.
    pub values: SecondaryMap<ValueId, Option<Val<'c>>>,
    /// Where `continue` and `break` lead in each loop.
    pub loops: HashMap<RegionId, [Exit<'c>; 2]>,
}

pub fn translate<'c>(
    context: &'c Context,
    module: &Module<'c>,
    thread: &Thread,
    isa: &dyn Isa,
    options: &Options,
    has_lines: bool,
) -> FunctionValue<'c> {
    let (function, kernel) = (&thread.function, declare(context, module, thread, isa));
    let emit = &Emitter::new(context, module, kernel);
    if has_lines {
        emit.start_lines();
    }
    let (definitions, values, loops) = Default::default();
    let mut translator = Translator { thread, function, options, emit, isa, definitions, values, loops };
    for (param, passed) in function.params.iter().zip(kernel.get_param_iter()) {
        let value =
            if passed.is_pointer_value() { passed } else { emit.decode(passed, translator.type_of(param.value)) };
        translator.values[param.value] = Some(value);
    }
    isa.translate_body(&mut translator);
    kernel
}

fn declare<'c>(context: &'c Context, module: &Module<'c>, thread: &Thread, isa: &dyn Isa) -> FunctionValue<'c> {
    let (function, pointer) = (&thread.function, context.ptr_type(AddressSpace::from(isa.global_space())));
    let params = function.params.iter().zip(&thread.arguments);
    let ty = |(param, argument): (&Input, &Argument)| match function.array(param.value) {
        Some(_) => pointer.into(),
        None => BasicMetadataTypeEnum::from(int_type(context, 8 * argument.passed.size)),
    };
    let types: Vec<_> = params.clone().map(ty).collect();
    let kernel = module.add_function(&function.name, context.void_type().fn_type(&types, false), None);
    for ((place, (param, argument)), value) in (0..).zip(params).zip(kernel.get_param_iter()) {
        value.set_name(&param.name);
        let Some(array) = function.array(param.value) else { continue };
        let attributes = [
            ("align", array.element.bytes() as u64, true),
            ("readonly", 0, !array.mutable),
            ("noalias", 0, argument.is_restricted),
        ];
        for (name, number, _) in attributes.into_iter().filter(|&(.., holds)| holds) {
            let attribute = context.create_enum_attribute(Attribute::get_named_enum_kind_id(name), number);
            kernel.add_attribute(AttributeLoc::Param(place), attribute);
        }
    }
    isa.declare_kernel(context, kernel, thread);
    kernel
}

impl<'c> Translator<'_, 'c> {
    /// The LLVM type that holds a scalar.
    pub fn ty(&self, ty: Scalar) -> Ty<'c> {
        match ty {
            Scalar::F16 => self.emit.context.f16_type().into(),
            Scalar::F32 => self.emit.f32_type(),
            Scalar::F64 => self.emit.f64_type(),
            _ => self.emit.int_type(ty.bits()),
        }
    }

    pub fn type_of(&self, value: ValueId) -> Ty<'c> {
        self.ty(self.function.ty(value))
    }

    pub fn constant(&self, ty: Scalar, bits: u64) -> Val<'c> {
        self.emit.decode(self.emit.int(ty.bits(), bits), self.ty(ty))
    }

    pub fn value(&self, value: ValueId) -> Val<'c> {
        match self.function.constant(value) {
            Some(constant) => self.constant(constant.ty(), constant.bits()),
            None => self.values[value].expect("the verifier puts definitions before uses"),
        }
    }

    pub fn all(&self, values: &[ValueId]) -> Vec<Val<'c>> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// An integer value of any type, at a width.
    pub fn integer(&self, value: ValueId, bits: u32) -> Val<'c> {
        self.emit.resize(self.value(value), bits, self.function.ty(value).is_signed())
    }
}
